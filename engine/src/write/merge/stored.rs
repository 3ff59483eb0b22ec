//! The rows that a table had when a merge began, and which of them it has matched.

use std::sync::{Arc, OnceLock};

use firndb_format::log::{LivePartition, Partition};

use crate::partitions::{Selection, push_position};
use crate::state::Table;

/// A set of numbers, at one bit for each up to the largest.
#[derive(Clone, Default)]
pub(super) struct Bits(Vec<u64>);

impl Bits {
    #[inline]
    pub fn contains(&self, number: u64) -> bool {
        self.0.get((number / 64) as usize).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }

    /// Adds a number, and says whether it is new.
    #[inline]
    pub fn insert(&mut self, number: u64) -> bool {
        let (at, bit) = ((number / 64) as usize, 1 << (number % 64));
        if at >= self.0.len() {
            self.0.resize(at + 1, 0);
        }
        let is_new = self.0[at] & bit == 0;
        self.0[at] |= bit;
        is_new
    }

    /// Whether the set has `start` and the 63 numbers after it, where `start` is a multiple of 64.
    fn has_word_from(&self, start: u32) -> bool {
        start.is_multiple_of(64) && self.0.get(start as usize / 64) == Some(&u64::MAX)
    }
}

/// A stored row: the number of its partition in the high half, and its position in the low half.
pub(super) type Place = u64;

pub(super) struct StoredRows<'a> {
    table: &'a Table,
    /// In the order of their keys. They are listed at the first need, which a merge of a few rows never has.
    partitions: OnceLock<Vec<&'a LivePartition>>,
    /// For each partition, the positions that were matched. Of several stored rows with one key, only one is.
    matched: Vec<Bits>,
}

impl<'a> StoredRows<'a> {
    pub fn of(table: &'a Table) -> Self {
        Self { table, partitions: OnceLock::new(), matched: Vec::new() }
    }

    fn listed(&self) -> &[&'a LivePartition] {
        self.partitions.get_or_init(|| self.table.rows.partitions().collect())
    }

    pub fn rows(&self) -> u64 {
        self.table.rows.sizes.rows
    }

    pub fn partitions(&self) -> impl Iterator<Item = &'a LivePartition> + use<'a, '_> {
        self.listed().iter().copied()
    }

    /// The places of the rows of a selection.
    pub fn places<'s>(&self, selection: &'s Selection) -> impl Iterator<Item = Place> + use<'s> {
        let first = self.first_place(&selection.partition);
        selection.positions().map(move |position| first | u64::from(position))
    }

    fn first_place(&self, partition: &Partition) -> Place {
        (self.listed().partition_point(|live| live.partition.key() < partition.key()) as u64) << 32
    }

    /// The rows at `places`, which may be in any order and repeat.
    pub fn select(&self, mut places: Vec<Place>) -> Vec<Selection> {
        places.sort_unstable();
        places.dedup();
        let in_one_partition = |places: &[Place]| {
            let partition = &self.listed()[(places[0] >> 32) as usize].partition;
            Selection::at(Arc::clone(partition), places.iter().map(|place| *place as u32))
        };
        places.chunk_by(|a, b| a >> 32 == b >> 32).map(in_one_partition).collect()
    }

    #[inline]
    pub fn is_matched(&self, place: Place) -> bool {
        self.matched
            .get((place >> 32) as usize)
            .is_some_and(|matched| matched.contains(u64::from(place as u32)))
    }

    /// Notes a match, and says whether it is the row's first.
    #[inline]
    pub fn note_match(&mut self, place: Place) -> bool {
        let partition = (place >> 32) as usize;
        if partition >= self.matched.len() {
            self.matched.resize(partition + 1, Bits::default());
        }
        self.matched[partition].insert(u64::from(place as u32))
    }

    pub fn unmatched(&self) -> impl Iterator<Item = Selection> + '_ {
        self.listed().iter().enumerate().map(|(at, live)| {
            let Some(matched) = self.matched.get(at) else { return Selection::live(live) };
            let mut ranges = Vec::new();
            for mut range in Selection::live(live).ranges {
                while !range.is_empty() {
                    if matched.has_word_from(range.start) {
                        range.start += 64;
                        continue;
                    }
                    if !matched.contains(range.start.into()) {
                        push_position(&mut ranges, range.start);
                    }
                    range.start += 1;
                }
            }
            Selection { partition: Arc::clone(&live.partition), ranges }
        })
    }
}
