//! Opens a partition and reads its columns.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef};

use super::column_reader::Node;
use super::encodings::{Selection, cached};
use super::layout::{Extent, LayoutPart, LayoutReader};
use super::statistics::{Rise, Statistics, holds};
use super::{BLOCK_ROWS, ColumnSummary, MAX_ROWS, search};
use crate::sectors::SealedFile;
use crate::values::Stats;
use crate::wire::Cursor;
use crate::{ColumnId, Error, FileKind, PREFIX_BYTES, PartitionId, Result, Source};

/// An open partition.
pub struct Reader {
    file: SealedFile,
    rows: u32,
    /// By ascending ID.
    columns: Vec<StoredColumn>,
}

struct StoredColumn {
    summary: ColumnSummary,
    /// The bytes of the file that its extents fill.
    body: Range<u64>,
    /// The bytes of the file that its layout fills.
    layout: Range<u64>,
    /// Parsed on first use, so that a wide partition opens quickly.
    parsed: OnceLock<Box<Parsed>>,
}

struct Parsed {
    statistics: Extent,
    root: Node,
    decoded_bytes: u64,
    /// The blocks' statistics, kept once the column has been searched.
    fences: OnceLock<Vec<Stats>>,
}

/// How one column is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnDescription {
    /// Its encodings, outermost first, such as `dictionary(plain(packed), packed)`.
    pub encodings: String,
    /// Its bytes in the file's body.
    pub stored_bytes: u64,
    /// About the bytes that all its rows decode to.
    pub decoded_bytes: u64,
}

impl Reader {
    /// Reads the footer. This and every later call add the file bytes that they touch to `bytes_read`.
    /// Dictionaries and symbol tables stay in memory, so they count once.
    pub fn open(source: Source, bytes_read: Arc<AtomicU64>) -> Result<Self> {
        let file = SealedFile::open(source, FileKind::Partition, bytes_read)?;
        let mut footer = file.footer();
        let rows = footer.get::<u32>()?;
        if rows == 0 || rows > MAX_ROWS {
            return Err(footer.corrupt(format!("a partition declares {rows} rows")));
        }
        let mut columns = Vec::new();
        let mut position = PREFIX_BYTES as u64;
        for _ in 0..footer.count()? {
            let summary = footer.get::<ColumnSummary>()?;
            if summary.stats.rows != rows {
                return Err(footer.corrupt("a column's number of rows is not the partition's"));
            }
            let body = position..position.saturating_add(footer.get()?);
            let layout_bytes = footer.blob()?.len() as u64;
            let layout = footer.offset() - layout_bytes..footer.offset();
            position = body.end;
            columns.push(StoredColumn { summary, body, layout, parsed: OnceLock::new() });
        }
        if position != file.body_end() {
            return Err(footer.corrupt("the columns don't fill the file's body"));
        }
        columns.sort_unstable_by_key(|column| column.summary.id);
        if !columns.is_sorted_by(|a, b| a.summary.id < b.summary.id) {
            return Err(footer.corrupt("two columns have one ID"));
        }
        footer.finish()?;
        Ok(Self { file, rows, columns })
    }

    /// The ID that the partition was written under.
    pub fn id(&self) -> PartitionId {
        self.file.id()
    }

    /// The checksum that [`write`](super::write) returned.
    pub fn checksum(&self) -> u32 {
        self.file.checksum()
    }

    /// The number of rows.
    pub fn rows(&self) -> u32 {
        self.rows
    }

    /// Every column, by ascending ID.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &ColumnSummary> {
        self.columns.iter().map(|column| &column.summary)
    }

    /// One column, if the partition has it.
    pub fn column(&self, id: ColumnId) -> Option<&ColumnSummary> {
        self.find(id).map(|column| &column.summary)
    }

    /// How a column is stored.
    pub fn describe(&self, id: ColumnId) -> Result<ColumnDescription> {
        let (column, parsed) = self.parsed(id)?;
        Ok(ColumnDescription {
            encodings: parsed.root.to_string(),
            stored_bytes: column.body.end - column.body.start,
            decoded_bytes: parsed.decoded_bytes,
        })
    }

    /// The statistics of each [`BLOCK_ROWS`] rows.
    pub fn block_stats(&self, id: ColumnId) -> Result<Vec<Stats>> {
        let (column, parsed) = self.parsed(id)?;
        if self.rows <= BLOCK_ROWS {
            return Ok(vec![column.summary.stats.clone()]);
        }
        let bytes = parsed.statistics.fetch_all(&self.file)?;
        let mut input = Cursor::new(bytes.get(0), parsed.statistics.start);
        let blocks = (0..self.rows).step_by(BLOCK_ROWS as usize).map(|start| match input.get::<Stats>()? {
            block if block.rows == BLOCK_ROWS.min(self.rows - start) => Ok(block),
            _ => Err(input.corrupt("a block's statistics count the wrong number of rows")),
        });
        let blocks = blocks.collect::<Result<_>>()?;
        input.finish().map(|()| blocks)
    }

    /// The same statistics, kept in memory from the first call on. They suit a column that is searched again and again.
    pub fn fences(&self, id: ColumnId) -> Result<&[Stats]> {
        cached(&self.parsed(id)?.1.fences, || self.block_stats(id)).map(Vec::as_slice)
    }

    /// The values of `rows`, which are ascending and disjoint. The array owns its memory.
    pub fn read(&self, id: ColumnId, rows: &[Range<u32>]) -> Result<ArrayRef> {
        let mut end = 0;
        for range in rows {
            if range.start < end || range.end < range.start || range.end > self.rows {
                let problem = format!("are out of order, or past the partition's {} rows", self.rows);
                return Err(Error::Invalid(format!("the rows {range:?} {problem}")));
            }
            end = range.end;
        }
        self.parsed(id)?.1.root.read(&self.file, &rows.iter().cloned().collect())
    }

    /// Brings these columns of a mapped file into memory, and waits for that. It checks and decodes nothing.
    pub fn page_in(&self, ids: &[ColumnId]) {
        ids.iter().filter_map(|id| self.find(*id)).for_each(|column| self.file.touch(&column.body));
    }

    /// The row of each needle in a strictly increasing column. Needles are of its type, ascending and not NULL.
    pub fn search(&self, id: ColumnId, needles: &dyn Array) -> Result<Vec<Option<u32>>> {
        let (StoredColumn { summary, .. }, parsed) = self.parsed(id)?;
        if !summary.strictly_increasing {
            return Err(Error::Invalid(format!(
                "column {id} is not strictly increasing, so it can't be searched"
            )));
        }
        if *needles.data_type() != summary.data_type {
            let (stored, sought) = (&summary.data_type, needles.data_type());
            return Err(Error::Invalid(format!("column {id} holds {stored}, not {sought}")));
        }
        if needles.null_count() > 0 {
            return Err(Error::Invalid("NULL can't be searched for".into()));
        }
        if let Some(found) = search::among_consecutive(&summary.stats, needles)? {
            return Ok(found);
        }
        search::search(self.fences(id)?, needles, |rows| parsed.root.read(&self.file, rows))
    }

    /// Checks every checksum, and decodes nothing.
    pub fn verify_checksums(&self) -> Result<()> {
        self.file.verify()
    }

    /// Checks every checksum, decodes every value, and compares the statistics with the values.
    pub fn verify(&self) -> Result<()> {
        const STEP: u32 = 64 * BLOCK_ROWS;
        self.verify_checksums()?;
        for StoredColumn { summary, body, .. } in &self.columns {
            let root = &self.parsed(summary.id)?.1.root;
            let (mut actual, mut rise) = (Statistics::default(), Rise::default());
            for start in (0..self.rows).step_by(STEP as usize) {
                let values = root.read(&self.file, &Selection::one(start..self.rows.min(start + STEP)))?;
                actual.push(&values);
                rise.push(&values);
            }
            let blocks = self.block_stats(summary.id)?;
            if !blocks.iter().zip(&actual.blocks).all(|(stored, actual)| holds(stored, actual))
                || !actual.total().is_some_and(|total| holds(&summary.stats, &total))
                || (summary.strictly_increasing && !rise.is_strict())
            {
                let reason = format!("the statistics of column {} are not true of its values", summary.id);
                return Err(Error::corrupt(body.start, reason));
            }
        }
        Ok(())
    }

    /// The tree of a column's encodings and extents, and the bytes of the footer that hold its layout.
    pub fn layout(&self, id: ColumnId) -> Result<(Vec<LayoutPart>, Range<u64>)> {
        let (column, _) = self.parsed(id)?;
        let mut input = self.layout_of(column)?;
        input.parts = Some(Vec::new());
        input.part("block statistics", LayoutReader::extent)?;
        Node::parse(&column.summary.data_type, self.rows.into(), &mut input)?;
        Ok((input.parts.unwrap_or_default(), column.layout.clone()))
    }

    fn layout_of(&self, column: &StoredColumn) -> Result<LayoutReader<'_>> {
        let mut footer = self.file.footer();
        footer.take((column.layout.start - footer.offset()) as usize)?;
        let layout = footer.take((column.layout.end - column.layout.start) as usize)?;
        Ok(LayoutReader::new(Cursor::new(layout, column.layout.start), column.body.clone()))
    }

    fn find(&self, id: ColumnId) -> Option<&StoredColumn> {
        self.columns
            .binary_search_by_key(&id, |column| column.summary.id)
            .ok()
            .map(|index| &self.columns[index])
    }

    fn parsed(&self, id: ColumnId) -> Result<(&StoredColumn, &Parsed)> {
        let column =
            self.find(id).ok_or_else(|| Error::Invalid(format!("the partition has no column {id}")))?;
        let parsed = cached(&column.parsed, || {
            let mut input = self.layout_of(column)?;
            let statistics = input.extent()?;
            let root = Node::parse(&column.summary.data_type, self.rows.into(), &mut input)?;
            Ok(Box::new(Parsed { statistics, root, decoded_bytes: input.finish()?, fences: OnceLock::new() }))
        })?;
        Ok((column, parsed))
    }
}
