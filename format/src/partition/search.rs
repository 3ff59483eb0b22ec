//! Finds values in a strictly increasing column.
//!
//! The blocks' bounds narrow each needle to a block. Then all needles advance together: a round reads
//! a small window of rows for each, in one call. Integers put their first windows where the value
//! would be if the block rose evenly, which usually ends the search; after that, windows bisect.

use std::cmp::Ordering;
use std::ops::Range;

use arrow_array::{Array, ArrayRef};

use super::BLOCK_ROWS;
use super::encodings::Selection;
use crate::values::{Bound, Stats};
use crate::{Error, Result};

const INTEGER_WINDOW: u32 = 16;
const STRING_WINDOW: u32 = 2;

/// The search for one needle.
struct Probe {
    index: usize,
    needle: Bound,
    /// The rows that may still hold it.
    candidates: Range<u32>,
    /// The rows to look at next.
    window: Range<u32>,
}

impl Probe {
    fn aim(&mut self, row: u32) {
        let width = if matches!(self.needle, Bound::Int(_)) { INTEGER_WINDOW } else { STRING_WINDOW };
        let start = row.saturating_sub(width / 2).max(self.candidates.start);
        self.window = start..self.candidates.end.min(start + width);
    }

    fn bisect(&mut self) {
        self.aim(self.candidates.start.midpoint(self.candidates.end));
    }

    /// Looks for the needle in its window, which starts at `first` in `values`, and narrows the candidates.
    fn look(&mut self, values: &dyn Array, first: usize) -> Option<u32> {
        let (mut low, mut high) = (self.window.start, self.window.end);
        while low < high {
            let row = low.midpoint(high);
            let value = Bound::of(values, first + (row - self.window.start) as usize);
            match value.and_then(|value| value.compare(&self.needle)) {
                Some(Ordering::Equal) => return Some(row),
                Some(Ordering::Less) => (low, self.candidates.start) = (row + 1, row + 1),
                _ => (high, self.candidates.end) = (row, row),
            }
        }
        None
    }
}

pub(super) fn search(
    blocks: &[Stats],
    needles: &dyn Array,
    read: impl Fn(&Selection) -> Result<ArrayRef>,
) -> Result<Vec<Option<u32>>> {
    let mut probes = Vec::with_capacity(needles.len());
    for index in 0..needles.len() {
        let needle =
            Bound::of(needles, index).ok_or_else(|| Error::Invalid("NULL can't be searched for".into()))?;
        probes.extend(start(blocks, index, needle));
    }
    let mut found = vec![None; needles.len()];
    while !probes.is_empty() {
        probes.sort_unstable_by_key(|probe| probe.window.start);
        let rows: Selection = probes.iter().map(|probe| probe.window.clone()).collect();
        let values = read(&rows)?;
        let (mut ranges, mut passed) = (rows.ranges(), 0);
        probes.retain_mut(|probe| {
            while ranges[0].end <= probe.window.start {
                passed += ranges[0].len();
                ranges = &ranges[1..];
            }
            found[probe.index] =
                probe.look(&values, passed + (probe.window.start - ranges[0].start) as usize);
            probe.bisect();
            found[probe.index].is_none() && !probe.candidates.is_empty()
        });
    }
    Ok(found)
}

/// The probe for `needle`, unless the blocks' bounds rule it out.
fn start(blocks: &[Stats], index: usize, needle: Bound) -> Option<Probe> {
    let is =
        |bound: &Option<Bound>, order| bound.as_ref().and_then(|bound| bound.compare(&needle)) == Some(order);
    let first = blocks.partition_point(|block| is(&block.max, Ordering::Less));
    // Bounds of long strings are cut, so several blocks may have the same ones.
    let count = blocks[first..].iter().take_while(|block| !is(&block.min, Ordering::Greater)).count();
    let last = blocks[first..first + count].last()?;
    let candidates = first as u32 * BLOCK_ROWS..(first + count - 1) as u32 * BLOCK_ROWS + last.rows;
    let fraction = match (&blocks[first].min, &needle, &last.max) {
        (Some(Bound::Int(min)), Bound::Int(value), Some(Bound::Int(max))) => {
            (value.abs_diff(*min) as f64 / (max.abs_diff(*min) as f64 + 1.0)).min(1.0)
        }
        _ => 0.5,
    };
    let row = candidates.start + (fraction * (candidates.len() - 1) as f64) as u32;
    let mut probe = Probe { index, needle, candidates, window: 0..0 };
    probe.aim(row);
    Some(probe)
}
