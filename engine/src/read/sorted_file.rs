//! One partition file's rows in the order of a key. A row's *rank* is its place in that order.

use std::ops::Range;
use std::sync::Arc;

use firndb_format::log::{Column, LivePartition, Partition};
use firndb_format::order_index::OrderIndex;
use firndb_format::partition::BLOCK_ROWS;
use firndb_format::values::{AFTER_ALL, NULL_KEY, SortKeys, Stats, has_order};

use super::constraints::{KeyRange, sort_key};
use crate::partitions::{Fetch, Selection, Store, fingerprint, is_sorted_by, unless_unindexable};
use crate::state::Table;
use crate::{Error, Result};

/// A search reads this many rows at a time, since each read has a cost of its own.
const SAMPLES: u32 = 12;

pub(crate) const NO_ORDER: &str =
    "nested values, intervals, 256-bit decimals and TIMESTAMP_TZ have none. TIMESTAMP_LTZ has";

/// The columns that rows are ordered by, the most significant first.
#[derive(Clone)]
pub(crate) struct OrderKey {
    pub columns: Vec<Column>,
    pub print: u64,
}

impl OrderKey {
    pub fn new(columns: Vec<Column>) -> Result<Self> {
        if let Some(column) = columns.iter().find(|column| !has_order(column.field.data_type())) {
            return Err(Error::invalid(format!(
                "Rows can't be ordered by {}: {NO_ORDER}",
                column.field.name()
            )));
        }
        if columns.is_empty() {
            return Err(Error::invalid("An order needs one or more columns"));
        }
        Ok(Self { print: fingerprint(&columns), columns })
    }

    pub(super) fn read(&self, store: &Store, selections: &[Selection]) -> Result<SortKeys> {
        Ok(SortKeys::of(&Fetch::new(store, selections)?.columns(&self.columns)?)?)
    }

    /// A range that holds all of a file's keys. It opens no file.
    pub(super) fn span_of(&self, store: &Store, partition: &Partition) -> Result<KeyRange> {
        let first = &self.columns[0];
        let span = match store.if_open(partition.id) {
            Some(file) => file.summary(first).map(|summary| span(&summary.stats)),
            None => Store::logged_summary(partition, first)?.map(|summary| span(&summary.stats)),
        };
        Ok(span.unwrap_or_else(KeyRange::all))
    }
}

/// A range that holds every key whose first column has these statistics.
fn span(stats: &Stats) -> KeyRange {
    let start = match &stats.min {
        _ if stats.nulls == stats.rows => vec![NULL_KEY],
        min => min.as_ref().map_or_else(Vec::new, |min| sort_key(min, false)),
    };
    let max = stats.max.as_ref().filter(|_| stats.nulls == 0);
    KeyRange { start, end: max.map_or_else(|| vec![AFTER_ALL], |max| sort_key(max, true)) }
}

pub(super) struct SortedFile {
    partition: Arc<Partition>,
    way: Way,
}

enum Way {
    /// The rows lie in the key's order, so ranks are positions.
    AsStored,
    Indexed,
    /// The keys and positions of the live rows, where the file can't have an index.
    Listed(SortKeys, Vec<u32>),
}

impl SortedFile {
    pub fn open(store: &Store, table: &Table, live: &LivePartition, key: &OrderKey) -> Result<Self> {
        let (partition, file) = (Arc::clone(&live.partition), store.open(&live.partition)?);
        let first = &key.columns[0];
        // A search would read deleted rows too, whose values a changed type need not hold.
        let is_searchable = key
            .columns
            .iter()
            .all(|column| column.earlier_types.is_empty() || file.summary(column).is_some());
        if is_searchable && is_sorted_by(table, &partition, &key.columns, file.summary(first)) {
            return Ok(Self { partition, way: Way::AsStored });
        }
        let indexed = store.read_index(&partition, (&key.columns, key.print), |_: &OrderIndex| Ok(()));
        if unless_unindexable(indexed)?.is_some() {
            return Ok(Self { partition, way: Way::Indexed });
        }
        let live = [Selection::live(live)];
        let (unsorted, positions) = (key.read(store, &live)?, live[0].positions().collect::<Vec<_>>());
        let (order, mut keys) = (unsorted.order(), SortKeys::default());
        order.iter().for_each(|row| keys.push(unsorted.get(*row as usize)));
        Ok(Self {
            partition,
            way: Way::Listed(keys, order.iter().map(|row| positions[*row as usize]).collect()),
        })
    }

    /// Whether neighbours in the order are neighbours in the file.
    pub fn is_as_stored(&self) -> bool {
        matches!(self.way, Way::AsStored)
    }

    /// The number of ranks.
    pub fn len(&self) -> u32 {
        if let Way::Listed(keys, _) = &self.way { keys.len() as u32 } else { self.partition.rows }
    }

    /// How many rows have a key that is less than `sought`.
    pub fn rank(&self, store: &Store, key: &OrderKey, sought: &[u8]) -> Result<u32> {
        match &self.way {
            _ if sought.is_empty() => Ok(0),
            _ if sought == [AFTER_ALL] => Ok(self.len()),
            Way::AsStored => self.search(store, key, sought),
            Way::Indexed => {
                store.read_index(&self.partition, (&key.columns, key.print), |index: &OrderIndex| {
                    index.rank(sought)
                })
            }
            Way::Listed(keys, _) => Ok(keys.rank(sought) as u32),
        }
    }

    fn search(&self, store: &Store, key: &OrderKey, sought: &[u8]) -> Result<u32> {
        let (file, rows, first) = (store.open(&self.partition)?, self.partition.rows, &key.columns[0]);
        // The rank is at least `start` and at most `end`.
        let (mut start, mut end) = (0, rows);
        if file.summary(first).is_some() {
            let blocks = file.named(file.reader.fences(first.id))?;
            let passed = blocks.partition_point(|block| span(block).end.as_slice() <= sought);
            let is_met = |block: &Stats| span(block).start.as_slice() < sought;
            let met = match &blocks[passed..] {
                [_, second, ..] if !is_met(second) => 1,
                rest => rest.partition_point(is_met),
            };
            (start, end) =
                (rows.min(passed as u32 * BLOCK_ROWS), rows.min((passed + met) as u32 * BLOCK_ROWS));
        }
        while start < end {
            let step = (end - start).div_ceil(SAMPLES);
            let samples: Vec<u32> = (start + step / 2..end).step_by(step as usize).collect();
            let selection = Selection::at(Arc::clone(&self.partition), samples.iter().copied());
            let less = key.read(store, &[selection])?.rank(sought);
            start = less.checked_sub(1).map_or(start, |last| samples[last] + 1);
            end = samples.get(less).copied().unwrap_or(end);
        }
        Ok(start)
    }

    /// The keys and the positions of the rows with these ranks, deleted ones included.
    pub fn read(&self, store: &Store, key: &OrderKey, ranks: Range<u32>) -> Result<(SortKeys, Vec<u32>)> {
        match &self.way {
            Way::AsStored => {
                let selection =
                    Selection { partition: Arc::clone(&self.partition), ranges: vec![ranks.clone()] };
                Ok((key.read(store, &[selection])?, ranks.collect()))
            }
            Way::Indexed => {
                store.read_index(&self.partition, (&key.columns, key.print), |index: &OrderIndex| {
                    let (mut keys, mut positions) =
                        (SortKeys::with_capacity(ranks.len()), Vec::with_capacity(ranks.len()));
                    index.read(ranks.clone(), |key, position| {
                        keys.push(key);
                        positions.push(position);
                    })?;
                    Ok((keys, positions))
                })
            }
            Way::Listed(all, positions) => {
                let (ranks, mut keys) = (ranks.start as usize..ranks.end as usize, SortKeys::default());
                ranks.clone().for_each(|rank| keys.push(all.get(rank)));
                Ok((keys, positions[ranks].to_vec()))
            }
        }
    }
}
