//! Some rows of one partition: the unit in which reads are planned.

use std::ops::Range;
use std::sync::Arc;

use firndb_format::log::{LivePartition, Partition};
use firndb_format::partition::BLOCK_ROWS;
use roaring::RoaringBitmap;

use crate::Result;

const BATCH_ROWS: u64 = 64 << 10;
const BATCH_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub partition: Arc<Partition>,
    /// Positions, ascending and disjoint.
    pub ranges: Vec<Range<u32>>,
}

impl Selection {
    pub fn of(partition: Arc<Partition>, positions: &RoaringBitmap) -> Self {
        let mut positions = positions.iter();
        let ranges = std::iter::from_fn(|| {
            positions.next_range().map(|run| *run.start()..run.end().saturating_add(1))
        });
        Self { partition, ranges: ranges.collect() }
    }

    /// Every row, deleted or not.
    pub fn whole(partition: Arc<Partition>) -> Self {
        Self::live(&LivePartition { partition, deleted: None })
    }

    /// The rows that aren't deleted.
    pub fn live(live: &LivePartition) -> Self {
        let (mut ranges, mut start) = (Vec::new(), 0);
        let mut deleted = live.deleted.as_ref().map(|deleted| deleted.iter());
        while let Some(hole) = deleted.as_mut().and_then(|deleted| deleted.next_range()) {
            ranges.push(start..*hole.start());
            start = hole.end() + 1;
        }
        ranges.push(start..live.partition.rows);
        ranges.retain(|range| !range.is_empty());
        Self { partition: Arc::clone(&live.partition), ranges }
    }

    /// The rows at `positions`, which ascend.
    pub fn at(partition: Arc<Partition>, positions: impl IntoIterator<Item = u32>) -> Self {
        let mut ranges = Vec::new();
        for position in positions {
            push_position(&mut ranges, position);
        }
        Self { partition, ranges }
    }

    pub fn rows(&self) -> usize {
        self.ranges.iter().map(ExactSizeIterator::len).sum()
    }

    pub fn positions(&self) -> impl Iterator<Item = u32> + '_ {
        self.ranges.iter().cloned().flatten()
    }

    pub fn to_bitmap(&self) -> RoaringBitmap {
        let mut positions = RoaringBitmap::new();
        for range in &self.ranges {
            if range.len() < 8 {
                positions.extend(range.clone());
            } else {
                positions.insert_range(range.clone());
            }
        }
        positions
    }

    /// The rows of `selections` for whose index `keep` is true. Indexes run on from one selection to the next.
    pub fn narrow(selections: &[Self], mut keep: impl FnMut(usize) -> bool) -> Vec<Self> {
        let mut row = 0..;
        let mut kept = |selection: &Self| {
            Self::at(
                Arc::clone(&selection.partition),
                selection.positions().filter(|_| row.next().is_some_and(&mut keep)),
            )
        };
        selections.iter().map(&mut kept).filter(|selection| !selection.ranges.is_empty()).collect()
    }

    /// The rows of `selections` at these indexes, which ascend. Unlike [`narrow`](Self::narrow), it costs what it keeps.
    pub fn keep(selections: &[Self], indexes: impl Iterator<Item = usize>) -> Vec<Self> {
        let (mut indexes, mut first, mut kept) = (indexes.peekable(), 0, Vec::new());
        for selection in selections {
            let mut ranges = Vec::new();
            for range in &selection.ranges {
                while let Some(index) = indexes.next_if(|index| *index < first + range.len()) {
                    push_position(&mut ranges, range.start + (index - first) as u32);
                }
                first += range.len();
            }
            if !ranges.is_empty() {
                kept.push(Self { partition: Arc::clone(&selection.partition), ranges });
            }
        }
        kept
    }

    /// Cuts the selection into chunks of about `rows` rows, at block boundaries if a chunk spans several blocks.
    fn split(self, rows: usize) -> Vec<Self> {
        let grain = if rows >= 4 * BLOCK_ROWS as usize { BLOCK_ROWS } else { 1 };
        let (mut chunks, mut ranges, mut count) = (Vec::new(), Vec::new(), 0);
        let mut cut = u32::MAX;
        for mut range in self.ranges {
            while !range.is_empty() {
                if range.start >= cut {
                    chunks.push(std::mem::take(&mut ranges));
                    (count, cut) = (0, u32::MAX);
                }
                if cut == u32::MAX && count + range.len() >= rows {
                    cut = (range.start + (rows - count) as u32).next_multiple_of(grain);
                }
                let taken = range.start..range.end.min(cut);
                (range.start, count) = (taken.end, count + taken.len());
                ranges.push(taken);
            }
        }
        chunks.push(ranges);
        chunks.into_iter().map(|ranges| Self { partition: Arc::clone(&self.partition), ranges }).collect()
    }
}

/// Adds a position that is past all others.
pub(crate) fn push_position(ranges: &mut Vec<Range<u32>>, position: u32) {
    match ranges.last_mut() {
        Some(last) if last.end == position => last.end += 1,
        _ => ranges.push(position..position + 1),
    }
}

/// How many of the partition's rows make a batch.
pub(crate) fn batch_rows(partition: &Partition) -> usize {
    let row_bytes = partition.plain_bytes.div_ceil(partition.rows.into()).max(1);
    (BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS) as usize
}

/// Regroups selections into batches, keeping the rows in order. Large selections are cut up and small ones put
/// together.
pub(crate) fn batched(
    selections: impl Iterator<Item = Result<Selection>>,
) -> impl Iterator<Item = Result<Vec<Selection>>> {
    batched_up_to(selections, usize::MAX)
}

/// Like [`batched`], with no more than about `most` rows in a batch.
pub(crate) fn batched_up_to(
    selections: impl Iterator<Item = Result<Selection>>,
    most: usize,
) -> impl Iterator<Item = Result<Vec<Selection>>> {
    let batch_rows = move |partition: &Partition| batch_rows(partition).min(most);
    let share =
        move |selection: &Selection| selection.rows() as f64 / batch_rows(&selection.partition) as f64;
    let is_small = move |selection: &Selection| share(selection) < 1.0 / 8.0;
    let chunks = selections.flat_map(move |selection| match selection {
        Ok(selection) if selection.ranges.is_empty() => Vec::new(),
        Ok(selection) if selection.rows() <= batch_rows(&selection.partition) => vec![Ok(selection)],
        Ok(selection) => {
            let rows = batch_rows(&selection.partition);
            selection.split(rows).into_iter().map(Ok).collect()
        }
        Err(error) => vec![Err(error)],
    });
    let mut chunks = chunks.peekable();
    std::iter::from_fn(move || {
        Some(chunks.next()?.map(|first| {
            let mut filled = if is_small(&first) { share(&first) } else { 1.0 };
            let mut batch = vec![first];
            while filled < 1.0
                && let Some(Ok(next)) = chunks.next_if(|next| next.as_ref().is_ok_and(is_small))
            {
                filled += share(&next);
                batch.push(next);
            }
            batch
        }))
    })
}
