//! Keeping a clustered table sorted: which of its large files to merge, and the merge itself.
//!
//! Every file that compaction writes is sorted. Files whose ranges overlap are merged once a value can lie in several of them,
//! so a range is read from a few places at most, and after a full compaction from one.

use std::collections::BTreeMap;
use std::sync::Arc;

use firndb_format::PartitionId;
use firndb_format::log::{Column, LivePartition, Partition};
use firndb_format::values::Bound;

use super::plan::{Effort, one_round};
use crate::base::parallel;
use crate::engine::Pin;
use crate::partitions::{Fetch, Sink, Store, batch_rows};
use crate::read::{InOrder, KeyRange, OrderKey};
use crate::state::{Table, TableRows, is_small};
use crate::storage::layout::IndexFile;
use crate::{Error, Result};

/// Large files are merged in the background once this many of them overlap at some value.
const DUE_DEPTH: usize = 8;

/// Statistics cut a longer text short and round its last byte, so only this much of it tells ranges apart.
const COMPARED_BYTES: usize = 31;

/// A file's range in the first column of the clustering key, as sort keys.
struct Span<'a> {
    live: &'a LivePartition,
    start: Vec<u8>,
    end: Vec<u8>,
}

/// The files to rewrite for the sake of the order alone: those that aren't sorted, or else some that overlap.
pub(super) fn choose(table: &Table, effort: Effort) -> Result<Vec<LivePartition>> {
    let Some((index, print)) = table.definition.clustering() else { return Ok(Vec::new()) };
    // Small files are soon rewritten for their size, but a table may consist of a single one.
    let files = || {
        table
            .rows
            .files()
            .filter(|live| effort == Effort::Full || !is_small(live) || is_bulky(live, &table.rows))
    };
    let is_sorted = |live: &LivePartition| live.partition.order.is_some_and(|order| order.key == print);
    let unsorted = one_round(files().filter(|live| !is_sorted(live)));
    if !unsorted.is_empty() {
        return Ok(unsorted);
    }
    let first = &table.columns_of(&index.columns)[0];
    let mut spans = files().filter_map(|live| span(live, first).transpose()).collect::<Result<Vec<_>>>()?;
    spans.sort_by(|a, b| a.start.cmp(&b.start));
    let chosen = match effort {
        Effort::Full => first_chain(&spans),
        Effort::Due | Effort::Closing => {
            Some(deepest(&spans)).filter(|deepest| deepest.len() >= DUE_DEPTH).unwrap_or_default()
        }
    };
    Ok(one_round(chosen.into_iter()))
}

/// Whether a small file has so much of the table that it should not wait to be sorted.
fn is_bulky(live: &LivePartition, rows: &TableRows) -> bool {
    live.partition.rows > crate::partitions::SCANNED_ROWS
        && u64::from(live.partition.rows) * 8 >= rows.sizes.rows
}

/// A file with one value, or with no known range, has no span, since no merge would narrow it.
fn span<'a>(live: &'a LivePartition, column: &Column) -> Result<Option<Span<'a>>> {
    let key = |bound: Bound| {
        let mut key = Vec::new();
        match bound {
            Bound::Bytes(bytes) => key.extend(bytes.iter().take(COMPARED_BYTES)),
            other => other.put_sort_key(&mut key),
        }
        key
    };
    let ends = Store::logged_summary(&live.partition, column)?
        .and_then(|summary| summary.stats.min.zip(summary.stats.max));
    Ok(ends
        .map(|(min, max)| Span { live, start: key(min), end: key(max) })
        .filter(|span| span.start < span.end))
}

/// The first files of which each overlaps one before it. Files that only share an end don't overlap.
fn first_chain<'a>(spans: &[Span<'a>]) -> Vec<&'a LivePartition> {
    let (mut chain, mut end): (Vec<_>, &[u8]) = (Vec::new(), &[]);
    for span in spans {
        if span.start.as_slice() >= end {
            if chain.len() > 1 {
                break;
            }
            chain.clear();
        }
        chain.push(span.live);
        end = end.max(&span.end);
    }
    if chain.len() > 1 { chain } else { Vec::new() }
}

/// The most files that overlap at any one value.
fn deepest<'a>(spans: &[Span<'a>]) -> Vec<&'a LivePartition> {
    let (mut open, mut deepest) = (Vec::<&Span<'a>>::new(), Vec::new());
    for span in spans {
        open.retain(|earlier| earlier.end > span.start);
        open.push(span);
        if open.len() > deepest.len() {
            deepest = open.iter().map(|span| span.live).collect();
        }
    }
    deepest
}

/// For each input and each of its positions, where the row stands among all that were written.
pub(super) type Ordinals = BTreeMap<PartitionId, Vec<u32>>;

/// Writes the live rows of `inputs` in the order of the table's clustering key.
pub(super) fn merge(
    pin: &Arc<Pin>,
    table: &Table,
    inputs: &[LivePartition],
) -> Result<(Vec<Arc<Partition>>, Ordinals)> {
    let store = &pin.engine.store;
    let key = table.definition.clustering().map(|(index, _)| table.columns_of(&index.columns));
    let key = OrderKey::new(key.unwrap_or_default())?;
    let rows = Arc::new(TableRows::of(inputs.to_vec()).map_err(Error::invalid)?);
    let mut sorted = InOrder::new(
        Arc::clone(store),
        Table { rows, ..table.clone() },
        key.clone(),
        KeyRange::all(),
        false,
    )?;
    let most = inputs.iter().map(|live| batch_rows(&live.partition)).min().unwrap_or(1);
    let mut ordinals: Ordinals =
        inputs.iter().map(|live| (live.partition.id, vec![0; live.partition.rows as usize])).collect();
    let (mut sink, mut written) = (Sink::clustered(pin, table), 0..);
    while let Some(batch) = sorted.next(most)? {
        let fetch = Fetch::new(store, &batch.selections)?;
        let columns = parallel::map(table.columns(), fetch.is_large(table.columns().len()), |column| {
            batch.arrange(fetch.column(column)?)
        })?;
        sink.push(&columns, &batch.arrange_list(fetch.row_ids()?))?;
        let mut as_fetched = vec![0; fetch.rows];
        batch
            .arrange_list((0..fetch.rows).collect())
            .into_iter()
            .zip(&mut written)
            .for_each(|(row, nth)| as_fetched[row] = nth);
        let mut as_fetched = as_fetched.into_iter();
        for selection in &batch.selections {
            if let Some(of_input) = ordinals.get_mut(&selection.partition.id) {
                selection
                    .positions()
                    .zip(&mut as_fetched)
                    .for_each(|(position, nth)| of_input[position as usize] = nth);
            }
        }
    }
    // The order indexes that the merge has built are of files that are about to be retired.
    for live in inputs.iter().filter(|live| !live.partition.is_inline()) {
        store.remove_index(live.partition.id, key.print, IndexFile::Order);
    }
    Ok((sink.finish()?, ordinals))
}
