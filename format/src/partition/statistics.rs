//! A column's statistics: counts and bounds for each block, and whether its values only ever rise.

use std::cmp::Ordering;

use arrow_array::{Array, ArrayRef, downcast_primitive_array};
use arrow_schema::DataType;

use super::BLOCK;
use super::encodings::Distinct;
use super::shape::push_strings;
use crate::values::{Bound, Stats};

/// Gathers the statistics of a column's blocks from its arrays, in order.
#[derive(Default)]
pub(super) struct Statistics {
    pub blocks: Vec<Stats>,
}

impl Statistics {
    /// The statistics of strings without NULLs, from their dictionary. Comparing ranks is faster than comparing strings, but
    /// only pays for sorting the entries if they are few.
    pub fn of_dictionary(Distinct { entries, codes }: &Distinct) -> Option<Self> {
        const ROWS_PER_ENTRY: usize = 128;
        if entries.len() * ROWS_PER_ENTRY > codes.len() {
            return None;
        }
        let mut sorted: Vec<_> = (0..entries.len()).map(|code| (entries.get(code), code)).collect();
        sorted.sort_unstable();
        let mut ranks = vec![0; sorted.len()];
        sorted.iter().enumerate().for_each(|(rank, (_, code))| ranks[*code] = rank);
        let of_block = |codes: &[u16]| {
            let ranks = codes.iter().map(|&code| ranks[usize::from(code)]);
            let (min, max) = ranks.fold((usize::MAX, 0), |(min, max), rank| (min.min(rank), max.max(rank)));
            Stats::of_strings(codes.len(), sorted[min].0, sorted[max].0)
        };
        Some(Self { blocks: codes.chunks(BLOCK).map(of_block).collect() })
    }

    pub fn push(&mut self, array: &dyn Array) {
        let mut start = 0;
        while start < array.len() {
            let open = self.blocks.pop_if(|block| (block.rows as usize) < BLOCK);
            let room = BLOCK - open.as_ref().map_or(0, |block| block.rows as usize);
            let chunk = array.slice(start, room.min(array.len() - start));
            start += chunk.len();
            let stats = Stats::of(&chunk);
            self.blocks.push(match open {
                Some(block) => block.merge(&stats),
                None => stats,
            });
        }
    }

    /// The statistics of all rows, if there are any.
    pub fn total(&self) -> Option<Stats> {
        let (first, rest) = self.blocks.split_first()?;
        Some(rest.iter().fold(first.clone(), |total, block| total.merge(block)))
    }
}

/// Finds out whether the values of a column's arrays only ever rise.
#[derive(Default)]
pub(super) struct Rise {
    has_ended: bool,
    /// The last rows so far, while the values rise.
    last: Option<ArrayRef>,
}

impl Rise {
    pub fn push(&mut self, array: &dyn Array) {
        for start in (0..array.len()).step_by(BLOCK) {
            if self.has_ended {
                return;
            }
            let chunk = array.slice(start, BLOCK.min(array.len() - start));
            self.has_ended = !(rises(&chunk) && self.last.as_ref().is_none_or(|last| follows(last, &chunk)));
            self.last = Some(chunk);
        }
    }

    pub fn is_strict(&self) -> bool {
        !self.has_ended
    }
}

fn rises(array: &dyn Array) -> bool {
    use DataType::*;
    match array.data_type() {
        _ if array.null_count() > 0 => false,
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
            let mut values = Vec::with_capacity(array.len());
            push_strings(array, &mut values);
            values.is_sorted_by(|a, b| a < b)
        }
        _ if !matches!(Bound::of(array, 0), Some(Bound::Int(_))) => false,
        _ => downcast_primitive_array!(
            array => array.values().is_sorted_by(|a, b| a < b),
            _ => false
        ),
    }
}

fn follows(earlier: &dyn Array, later: &dyn Array) -> bool {
    let ends = Bound::of(earlier, earlier.len() - 1).zip(Bound::of(later, 0));
    ends.is_some_and(|(last, first)| last.compare(&first) == Some(Ordering::Less))
}

/// Whether `stored` is true of rows whose statistics are `actual`.
pub(super) fn holds(stored: &Stats, actual: &Stats) -> bool {
    let within = |stored: &Option<Bound>, actual: &Option<Bound>, wrong| match (stored, actual) {
        (Some(stored), Some(actual)) => stored.compare(actual).is_some_and(|order| order != wrong),
        _ => true,
    };
    (stored.rows, stored.nulls) == (actual.rows, actual.nulls)
        && within(&stored.min, &actual.min, Ordering::Greater)
        && within(&stored.max, &actual.max, Ordering::Less)
}
