//! Writes a partition: its columns in parallel, then the footer.

use std::cmp::Reverse;

use arrow_array::ArrayRef;
use rayon::prelude::*;

use super::layout::{LayoutWriter, total_length};
use super::statistics::{Rise, Statistics};
use super::{ColumnSummary, MAX_ROWS, column_writer};
use crate::values::{plain_bytes, stored_type};
use crate::wire::{Wire, put_blob};
use crate::{ColumnId, Error, FileKind, PartitionId, Result, sectors};

/// Parts shorter than this are joined, since copying them costs less than writing each alone.
const SMALL_PART: usize = 64 << 10;

/// One column's values.
#[derive(Clone, Debug)]
pub struct ColumnData {
    /// Which column this is.
    pub id: ColumnId,
    /// One or more arrays of one stored type, end to end.
    pub chunks: Vec<ArrayRef>,
}

/// How to write a partition.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// Use zstd wherever it saves space, at the cost of slower scans and much slower single values.
    pub favour_size: bool,
}

/// A partition, ready to be stored.
pub struct Written {
    /// The file is these, end to end.
    pub parts: Vec<Vec<u8>>,
    /// The checksum of the footer, which covers everything else.
    pub checksum: u32,
    /// The columns, in the order in which they were given.
    pub columns: Vec<ColumnSummary>,
}

/// Encodes `columns`, which have one length. The same input always gives the same bytes.
pub fn write(id: PartitionId, columns: &[ColumnData], options: WriteOptions) -> Result<Written> {
    let rows = check(columns)?;
    let encoded = encode_all(columns, options)?;

    let mut footer = Vec::new();
    rows.put(&mut footer);
    (columns.len() as u64).put(&mut footer);
    let mut parts = vec![FileKind::Partition.prefix().to_vec()];
    let mut summaries = Vec::with_capacity(columns.len());
    for (summary, column) in encoded {
        summary.put(&mut footer);
        (total_length(&column.parts) as u64).put(&mut footer);
        put_blob(&column.layout, &mut footer);
        summaries.push(summary);
        column.parts.into_iter().for_each(|part| push_part(&mut parts, part));
    }
    let (tail, checksum) = sectors::seal(id, &parts, &footer);
    push_part(&mut parts, tail);
    Ok(Written { parts, checksum, columns: summaries })
}

fn push_part(parts: &mut Vec<Vec<u8>>, part: Vec<u8>) {
    match parts.last_mut() {
        Some(last) if last.len().max(part.len()) < SMALL_PART => last.extend_from_slice(&part),
        _ if part.is_empty() => {}
        _ => parts.push(part),
    }
}

/// Checks that the columns make a partition, and returns its number of rows.
fn check(columns: &[ColumnData]) -> Result<u32> {
    let length = |column: &ColumnData| column.chunks.iter().map(|chunk| chunk.len()).sum::<usize>();
    let rows = columns.first().map_or(0, length);
    if rows == 0 || rows > MAX_ROWS as usize {
        return Err(Error::Invalid(format!("a partition holds 1 to {MAX_ROWS} rows, not {rows}")));
    }
    let mut ids = foldhash::HashSet::default();
    for column in columns {
        let invalid = |problem: String| Err(Error::Invalid(format!("column {} {problem}", column.id)));
        if !ids.insert(column.id) {
            return invalid("is given twice".into());
        }
        if length(column) != rows {
            return invalid(format!("has {} rows, but the first column has {rows}", length(column)));
        }
        let data_type = column.chunks[0].data_type();
        if let Some(other) = column.chunks.iter().find(|chunk| chunk.data_type() != data_type) {
            return invalid(format!("mixes the types {data_type} and {}", other.data_type()));
        }
        let stored = stored_type(data_type)?;
        if stored != *data_type {
            return invalid(format!("is given as {data_type}, but is stored as {stored}"));
        }
    }
    Ok(rows as u32)
}

/// Starts with the largest column, so that the other cores have the small ones to take while its symbols are found.
fn encode_all(columns: &[ColumnData], options: WriteOptions) -> Result<Vec<(ColumnSummary, LayoutWriter)>> {
    let size = |column: &ColumnData| column.chunks.iter().map(|chunk| plain_bytes(chunk)).sum::<usize>();
    let mut numbered: Vec<_> = columns.iter().enumerate().collect();
    numbered.sort_by_cached_key(|(_, column)| Reverse(size(column)));
    let jobs = numbered.into_par_iter().with_max_len(1);
    let mut encoded: Vec<_> = jobs.map(|(at, column)| (at, encode(column, options))).collect();
    encoded.sort_unstable_by_key(|(at, _)| *at);
    encoded.into_iter().map(|(_, column)| column).collect()
}

fn encode(column: &ColumnData, options: WriteOptions) -> Result<(ColumnSummary, LayoutWriter)> {
    let data_type = column.chunks[0].data_type().clone();
    let mut rise = Rise::default();
    column.chunks.iter().for_each(|chunk| rise.push(chunk));
    let strictly_increasing = rise.is_strict();

    let mut values = LayoutWriter { favour_size: options.favour_size, ..Default::default() };
    let written = column_writer::write(&data_type, &column.chunks, strictly_increasing, &mut values);
    let dictionary = written.map_err(|error| match error {
        Error::Invalid(reason) => Error::Invalid(format!("column {}: {reason}", column.id)),
        other => other,
    })?;
    let has_nulls = column.chunks.iter().any(|chunk| chunk.null_count() > 0);
    let statistics = dictionary.filter(|_| !has_nulls).and_then(|it| Statistics::of_dictionary(&it));
    let statistics = statistics.unwrap_or_else(|| {
        let mut statistics = Statistics::default();
        column.chunks.iter().for_each(|chunk| statistics.push(chunk));
        statistics
    });
    let stats = statistics.total().ok_or_else(|| Error::Invalid("a column has no rows".into()))?;

    let (mut out, mut blocks) = (LayoutWriter::default(), Vec::new());
    // A lone block's statistics are the column's.
    if statistics.blocks.len() > 1 {
        statistics.blocks.iter().for_each(|block| block.put(&mut blocks));
    }
    out.extent(vec![blocks]);
    out.layout.extend(values.layout);
    out.parts.extend(values.parts);
    Ok((ColumnSummary { id: column.id, data_type, stats, strictly_increasing }, out))
}
