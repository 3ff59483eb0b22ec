//! Pairing each row's first old image with its last new one, by row ID and in bounded memory.
//!
//! Every run is sorted by row ID, so this is a merge. The run that is furthest behind reads its next few IDs. A row
//! whose ID is below what every run has reached has all its images, and goes out in a [`Window`]. A run that overlaps
//! no other needs no matching, and goes out whole.
//!
//! A clustered partition is in the order of its key instead. Its run is sorted first, which takes four bytes a row.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use firndb_format::Sequence;
use firndb_format::log::Partition;
use foldhash::{HashMap, HashMapExt};

use super::Side;
use super::runs::Run;
use super::window::{Pair, Window};
use crate::Result;
use crate::partitions::{Fetch, Selection, Store, batch_rows, batched};

/// A run with fewer rows shares a window with others, even if it needs no matching.
const STANDALONE_ROWS: usize = 1024;

/// The most IDs that all runs together have read ahead, unless there are very many runs.
const READ_AHEAD_IDS: usize = 1 << 20;

pub(crate) struct Matcher {
    store: Arc<Store>,
    runs: Vec<Cursor>,
    /// The runs with rows left, by the lowest ID that each can still give.
    frontier: BinaryHeap<Reverse<(u64, u32)>>,
    /// The images whose IDs have been read, and that are in no window yet.
    images: Vec<Image>,
    step: usize,
    window_rows: usize,
    ready: VecDeque<Window>,
}

struct Cursor {
    partition: Arc<Partition>,
    /// The positions whose IDs have yet to be read, last first.
    unread: Vec<std::ops::Range<u32>>,
    /// Where IDs don't rise, the unread positions move here, from the highest ID to the lowest.
    by_id: Vec<u32>,
    side: Side,
}

/// One version of one row. Runs are numbered in the order of history, so images sort that way too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Image {
    id: u64,
    run: u32,
    position: u32,
}

impl Matcher {
    pub fn new(store: &Arc<Store>, mut runs: Vec<Run>) -> Self {
        runs.sort_by_key(|run| (run.since, run.side, run.selection.partition.key()));
        let window_rows = runs.iter().map(|run| batch_rows(&run.selection.partition)).min().unwrap_or(1);
        let step = (READ_AHEAD_IDS / runs.len().max(1)).clamp(64, 16 << 10);
        let frontier = (0..)
            .zip(&runs)
            .map(|(index, run)| Reverse((run.selection.partition.key().first.0, index)))
            .collect();
        let runs =
            runs.into_iter().map(|Run { selection: Selection { partition, mut ranges }, side, .. }| {
                ranges.reverse();
                Cursor { partition, unread: ranges, by_id: Vec::new(), side }
            });
        Self {
            store: Arc::clone(store),
            runs: runs.collect(),
            frontier,
            images: Vec::new(),
            step,
            window_rows,
            ready: VecDeque::new(),
        }
    }

    /// The lowest ID that some run can still give.
    fn complete_below(&self) -> u64 {
        self.frontier.peek().map_or(u64::MAX, |Reverse((id, _))| *id)
    }

    /// Reads IDs until there are enough to make windows of, or until a run is found that needs no matching.
    fn advance(&mut self) -> Result<()> {
        let enough = self.images.len() + self.window_rows.max(self.images.len());
        let mut highest = self.images.last().map(|image| image.id);
        while self.images.len() < enough
            && let Some(Reverse((lowest, index))) = self.frontier.pop()
        {
            let (next_lowest, run) = (self.complete_below(), &mut self.runs[index as usize]);
            let is_apart = highest.is_none_or(|id| id < lowest) && run.partition.last().0 < next_lowest;
            if is_apart && run.partition.has_rising_ids() && run.has_at_least(STANDALONE_ROWS) {
                let (side, rest) = (run.side, run.take(usize::MAX));
                self.release(u64::MAX);
                for selections in batched(std::iter::once(Ok(rest))) {
                    self.ready.push_back(Window::whole(selections?, side));
                }
                return Ok(());
            }
            let selection = [run.take_lowest(&self.store, self.step)?];
            let ids = Fetch::new(&self.store, &selection)?.row_ids()?;
            let last = ids.iter().copied().max();
            highest = highest.max(last);
            if let Some(last) = last.filter(|_| !(run.unread.is_empty() && run.by_id.is_empty())) {
                self.frontier.push(Reverse((last.saturating_add(1), index)));
            }
            self.images.extend(ids.into_iter().zip(selection[0].positions()).map(|(id, position)| Image {
                id,
                run: index,
                position,
            }));
        }
        self.release(self.complete_below());
        Ok(())
    }

    /// Makes windows of the rows with IDs below `end`.
    fn release(&mut self, end: u64) {
        // The images are a few sorted runs, which this sort merges.
        self.images.sort();
        let complete = self.images.partition_point(|image| image.id < end);
        let side = |image: &Image| self.runs[image.run as usize].side;
        let rows = self.images[..complete].chunk_by(|a, b| a.id == b.id).filter_map(|history| {
            let old = history.first().filter(|first| side(first) == Side::Removed).copied();
            let new = history.last().filter(|last| side(last) == Side::Added).copied();
            old.or(new).map(|image| (image.id, old, new))
        });
        let rows: Vec<_> = rows.collect();
        let windows: Vec<_> = rows.chunks(self.window_rows).map(|rows| self.window(rows)).collect();
        self.ready.extend(windows);
        self.images.drain(..complete);
    }

    fn window(&self, rows: &[(u64, Option<Image>, Option<Image>)]) -> Window {
        let images = || rows.iter().flat_map(|(_, old, new)| [old, new]).flatten();
        // First the wanted rows of each run are gathered. Then each image gets its index among all the rows that are
        // fetched.
        let (mut slots, mut wanted) = (HashMap::new(), Vec::<(&Arc<Partition>, Vec<u32>)>::new());
        for image in images() {
            let slot = *slots.entry(image.run).or_insert_with(|| {
                wanted.push((&self.runs[image.run as usize].partition, Vec::new()));
                wanted.len() - 1
            });
            wanted[slot].1.push(image.position);
        }
        for (_, positions) in wanted.iter_mut().filter(|(partition, _)| !partition.has_rising_ids()) {
            positions.sort_unstable();
        }
        let selections =
            wanted.iter().map(|(partition, at)| Selection::at(Arc::clone(partition), at.iter().copied()));
        // Inline partitions of one kind are decoded together if they are neighbours, so they are sorted that way.
        let mut selections: Vec<_> = selections.enumerate().collect();
        selections.sort_by_key(|(_, selection)| {
            selection.partition.is_inline().then(|| selection.partition.is_fresh())
        });
        let (mut next, mut start) = (vec![0; selections.len()], 0);
        for (slot, selection) in &selections {
            next[*slot] = start;
            start += selection.rows() as u32;
        }
        let mut number = |image: Image| {
            let slot = slots[&image.run];
            let ((partition, positions), next) = (&wanted[slot], &mut next[slot]);
            match partition.has_rising_ids() {
                true => std::mem::replace(next, *next + 1),
                false => *next + positions.partition_point(|position| *position < image.position) as u32,
            }
        };
        let pairs = rows.iter().map(|(id, old, new)| Pair {
            id: *id,
            old: old.map(&mut number),
            new: new.map(&mut number),
        });
        let pairs = pairs.collect();
        Window::paired(selections.into_iter().map(|(_, selection)| selection).collect(), pairs)
    }
}

impl Cursor {
    fn has_at_least(&self, rows: usize) -> bool {
        self.unread.iter().take(rows).map(ExactSizeIterator::len).sum::<usize>() >= rows
    }

    /// Takes the unread rows with the lowest IDs.
    fn take_lowest(&mut self, store: &Store, rows: usize) -> Result<Selection> {
        if self.partition.has_rising_ids() {
            return Ok(self.take(rows));
        }
        if !self.unread.is_empty() {
            let all = [self.take(usize::MAX)];
            let mut by_id: Vec<_> =
                Fetch::new(store, &all)?.row_ids()?.into_iter().zip(all[0].positions()).collect();
            by_id.sort_unstable();
            self.by_id = by_id.iter().rev().map(|(_, position)| *position).collect();
        }
        let mut lowest = self.by_id.split_off(self.by_id.len().saturating_sub(rows));
        lowest.sort_unstable();
        Ok(Selection::at(Arc::clone(&self.partition), lowest))
    }

    fn take(&mut self, mut rows: usize) -> Selection {
        let mut ranges = Vec::new();
        while rows > 0
            && let Some(next) = self.unread.pop()
        {
            let end = next.start + next.len().min(rows) as u32;
            rows -= (end - next.start) as usize;
            ranges.push(next.start..end);
            if end < next.end {
                self.unread.push(end..next.end);
            }
        }
        Selection { partition: Arc::clone(&self.partition), ranges }
    }
}

impl Iterator for Matcher {
    type Item = Result<Window>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && !self.frontier.is_empty() {
            if let Err(error) = self.advance() {
                self.frontier.clear();
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

/// The rows of `selections`, which have no row ID in common, in windows that ascend by row ID.
pub(crate) fn in_row_id_order(
    store: &Arc<Store>,
    selections: Vec<Selection>,
) -> impl Iterator<Item = Result<Window>> + use<> {
    let selections = selections.into_iter().filter(|selection| !selection.ranges.is_empty());
    Matcher::new(
        store,
        selections.map(|selection| Run { selection, side: Side::Added, since: Sequence(0) }).collect(),
    )
}
