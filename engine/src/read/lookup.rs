//! Finding rows by key, without reading the key column.
//!
//! | the partition | how its rows are found |
//! |---|---|
//! | its range of keys holds none of those wanted | it isn't opened |
//! | many keys are wanted, and lie in blocks that have far fewer rows | by reading those blocks' keys |
//! | a key column strictly increases | by searching that column |
//! | it is small, or about as many keys are wanted as it has rows | by reading its keys |
//! | otherwise | by its key index |
//!
//! The rows that are still in the log have [an index in memory](super::inline_rows).

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take;
use firndb_format::key_index::KeyIndex;
use firndb_format::log::{Column, LivePartition};
use firndb_format::partition::BLOCK_ROWS;
use firndb_format::values::{Bound, Stats, hash_keys};
use roaring::RoaringBitmap;

use super::search::search;
use super::{KeySet, inline_rows};
use crate::Result;
use crate::base::parallel;
use crate::partitions::{Fetch, SCANNED_ROWS, Selection, Store, batched, fingerprint, unless_unindexable};
use crate::state::{InlineKey, TableRows, is_live, live_rows};

/// From this many keys on, a lookup runs on all cores.
const PARALLEL_KEYS: usize = 512;

/// The rows that a lookup found, each with the index of the key or row ID that it matches.
#[derive(Default)]
pub(crate) struct Found {
    pub selections: Vec<Selection>,
    /// For each row of the selections, in order, the index of the key or row ID that it matches.
    pub matched: Vec<u32>,
}

impl Found {
    /// Adds rows of one partition, leaving out the deleted ones. Each row is a position and the index that it matches,
    /// in ascending order of position.
    pub fn push(&mut self, live: &LivePartition, rows: impl IntoIterator<Item = (u32, u32)>) {
        let rows = rows.into_iter().filter(|(position, _)| is_live(live, *position));
        let positions = rows.map(|(position, index)| {
            self.matched.push(index);
            position
        });
        let selection = Selection::at(Arc::clone(&live.partition), positions);
        self.selections.extend(Some(selection).filter(|selection| !selection.ranges.is_empty()));
    }

    /// The found rows for whose index `keep` is true.
    pub fn narrow(&self, keep: impl Fn(usize) -> bool) -> Self {
        let matched = self.matched.iter().enumerate().filter(|(row, _)| keep(*row)).map(|(_, index)| *index);
        Self { matched: matched.collect(), selections: Selection::narrow(&self.selections, keep) }
    }

    fn extend(&mut self, other: Self) {
        self.selections.extend(other.selections);
        self.matched.extend(other.matched);
    }
}

/// The live rows that have one of `keys` in the columns `key`.
pub(crate) fn lookup(store: &Store, rows: &TableRows, key: &[Column], keys: &KeySet) -> Result<Found> {
    let mut found = Found::default();
    match keys.firsts.len() {
        0 => return Ok(found),
        1 => {
            return by_reading(
                store,
                candidates_for_one(store, rows, key, &keys.columns)?.into_iter(),
                key,
                keys,
            );
        }
        _ => {}
    }
    let (print, is_large) = (fingerprint(key), keys.firsts.len() >= PARALLEL_KEYS);
    for more in parallel::map(rows.files(), is_large, |live| in_file(store, live, (key, print), keys))? {
        found.extend(more);
    }
    let inline = inline_rows::candidates(store, rows, (InlineKey::Hash(print), key), &keys.hashes)?;
    found.extend(by_reading(store, inline.into_iter(), key, keys)?);
    Ok(found)
}

/// The live rows that may have one key, which is the only row of `values`. Where a file and its index are open already,
/// this takes no more than a probe.
pub(crate) fn candidates_for_one(
    store: &Store,
    rows: &TableRows,
    key: &[Column],
    values: &[ArrayRef],
) -> Result<Vec<Selection>> {
    let (print, hashes) = (fingerprint(key), hash_keys(values)?);
    let bounds: Vec<_> = values.iter().map(|value| Bound::of(value, 0)).collect();
    let mut candidates = inline_rows::candidates(store, rows, (InlineKey::Hash(print), key), &hashes)?;
    let mut keys = None;
    for live in rows.files() {
        if let Some(file) = store.if_open(live.partition.id) {
            let is_outside = |(column, value): (&Column, &Option<Bound>)| {
                file.summary(column)
                    .zip(value.as_ref())
                    .is_some_and(|(summary, value)| excludes(&summary.stats, value))
            };
            if key.iter().zip(&bounds).any(is_outside) {
                continue;
            }
            if let Some(Ok(positions)) = file.index::<KeyIndex>(print).map(|index| index.probe_one(hashes[0]))
            {
                if positions.iter().any(|position| is_live(live, *position)) {
                    let positions = positions.into_iter().filter(|position| is_live(live, *position));
                    candidates.push(Selection::at(Arc::clone(&live.partition), positions));
                }
                continue;
            }
        }
        let made = keys.take().map_or_else(|| KeySet::new(values.to_vec()), Ok)?;
        candidates.extend(in_file(store, live, (key, print), keys.insert(made))?.selections);
    }
    Ok(candidates)
}

/// Whether no row with these statistics has the value.
fn excludes(stats: &Stats, value: &Bound) -> bool {
    let lies = |end: &Option<Bound>, side| end.as_ref().is_some_and(|end| value.compare(end) == Some(side));
    lies(&stats.min, std::cmp::Ordering::Less) || lies(&stats.max, std::cmp::Ordering::Greater)
}

/// About how many keys a [`lookup`] would try or read, summed over the partitions.
pub(crate) fn lookup_cost(store: &Store, rows: &TableRows, key: &[Column], keys: &KeySet) -> Result<u64> {
    let mut cost = 0;
    for live in rows.partitions() {
        let mut tried = live_rows(live).min(keys.firsts.len() as u64);
        for (index, column) in key.iter().enumerate() {
            if let Some(summary) = store.summary(&live.partition, column)? {
                let (within, nulls) = keys.within(index, &summary.stats);
                let blocks = few_blocks(store, live, column, index, keys, within.len())?;
                tried = tried.min(blocks.map_or(within.len() + nulls.len(), |blocks| blocks.rows()) as u64);
            }
        }
        cost += 1 + tried;
    }
    Ok(cost)
}

fn in_file(
    store: &Store,
    live: &LivePartition,
    (key, print): (&[Column], u64),
    keys: &KeySet,
) -> Result<Found> {
    let partition = &live.partition;
    // Picks the key column to search by: one that strictly increases, or else the one whose statistics rule out the
    // most keys.
    let mut best: Option<(bool, usize, &[u32], &[u32])> = None;
    for (index, column) in key.iter().enumerate() {
        let Some(summary) = store.summary(partition, column)? else { continue };
        let (within, nulls) = keys.within(index, &summary.stats);
        if within.is_empty() && nulls.is_empty() {
            return Ok(Found::default());
        }
        if best.is_none_or(|(increases, _, others, _)| {
            !increases && (summary.strictly_increasing || within.len() < others.len())
        }) {
            best = Some((summary.strictly_increasing, index, within, nulls));
        }
    }
    if let Some((_, index, within, _)) = best
        && let Some(blocks) = few_blocks(store, live, &key[index], index, keys, within.len())?
    {
        return by_reading(store, std::iter::once(blocks), key, keys);
    }
    // An enforced key of text has an index even where it increases, which finds one value sooner than a search.
    let has_index = |at: usize| {
        keys.firsts.len() == 1
            && !key[at].field.data_type().is_primitive()
            && store
                .open(partition)
                .is_ok_and(|file| store.existing_index::<KeyIndex>(partition, &file, print).is_some())
    };
    if let Some((true, index, within, _)) = best
        && !has_index(index)
    {
        let needles = take(&keys.columns[index], &UInt32Array::from(within.to_vec()), None)?;
        let positions = search(store, partition, &key[index], &needles)?;
        let hits = positions.into_iter().zip(within).filter_map(|(position, key)| Some((position?, *key)));
        return if key.len() == 1 {
            Ok(exactly(live, hits))
        } else {
            confirmed(store, live, hits, key, keys)
        };
    }
    let wanted: Vec<u32> = best.map_or_else(|| keys.distinct().collect(), |(_, _, a, b)| [a, b].concat());
    if partition.rows <= SCANNED_ROWS || wanted.len() as u64 * 2 >= live_rows(live) {
        return by_reading(store, std::iter::once(Selection::live(live)), key, keys);
    }
    let hashes: Vec<u64> = wanted.iter().map(|key| keys.hashes[*key as usize]).collect();
    match unless_unindexable(
        store.read_index(partition, (key, print), |index: &KeyIndex| index.probe(&hashes)),
    )? {
        Some(hits) => {
            confirmed(store, live, hits.into_iter().map(|(at, position)| (position, at)), key, keys)
        }
        None => by_reading(store, std::iter::once(Selection::live(live)), key, keys),
    }
}

/// The live rows of the blocks that may have one of `keys`, if they are far fewer than the `wanted` keys. `column` is
/// the key's column at `index`.
///
/// The partition of an earlier merge's updates spans the table's keys, but has few rows beside any one chunk of a dump.
fn few_blocks(
    store: &Store,
    live: &LivePartition,
    column: &Column,
    index: usize,
    keys: &KeySet,
    wanted: usize,
) -> Result<Option<Selection>> {
    // With few keys or many blocks, going through the blocks' statistics takes longer than it is likely to save.
    if wanted < 2 * BLOCK_ROWS as usize || live.partition.rows as usize > 8 * wanted {
        return Ok(None);
    }
    let (file, rows) = (store.open(&live.partition)?, live.partition.rows);
    let (mut positions, mut count) = (RoaringBitmap::new(), 0);
    let blocks = file.named(file.reader.block_stats(column.id))?;
    for (stats, start) in blocks.iter().zip((0..rows).step_by(BLOCK_ROWS as usize)) {
        let (within, nulls) = keys.within(index, stats);
        if !(within.is_empty() && nulls.is_empty()) {
            count += positions.insert_range(start..rows.min(start + BLOCK_ROWS));
            if 2 * count > wanted as u64 {
                return Ok(None);
            }
        }
    }
    if let Some(deleted) = &live.deleted {
        positions -= &**deleted;
    }
    Ok(Some(Selection::of(Arc::clone(&live.partition), &positions)))
}

fn exactly(live: &LivePartition, hits: impl IntoIterator<Item = (u32, u32)>) -> Found {
    let mut found = Found::default();
    found.push(live, hits);
    found
}

/// Reads the keys at the positions of `hits` and keeps the real matches, since a hit may be a false positive.
fn confirmed(
    store: &Store,
    live: &LivePartition,
    hits: impl Iterator<Item = (u32, u32)>,
    key: &[Column],
    keys: &KeySet,
) -> Result<Found> {
    let mut hits: Vec<_> = hits.collect();
    hits.sort_unstable();
    hits.dedup_by_key(|(position, _)| *position);
    by_reading(store, exactly(live, hits).selections.into_iter(), key, keys)
}

/// The rows of `selections` that have one of `keys`.
pub(crate) fn by_reading(
    store: &Store,
    selections: impl Iterator<Item = Selection>,
    key: &[Column],
    keys: &KeySet,
) -> Result<Found> {
    let mut found = Found::default();
    for selections in batched(selections.map(Ok)) {
        let selections = selections?;
        let matched = keys.find(&Fetch::new(store, &selections)?.columns(key)?)?;
        found.selections.extend(Selection::narrow(&selections, |row| matched[row].is_some()));
        found.matched.extend(matched.into_iter().flatten());
    }
    Ok(found)
}
