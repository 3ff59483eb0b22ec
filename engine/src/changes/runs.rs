//! A range of versions, summed up as rows added and rows removed.

use std::sync::Arc;

use firndb_format::log::Partition;
use firndb_format::{PartitionId, Sequence};
use foldhash::{HashMap, HashMapExt};
use roaring::RoaringBitmap;

use crate::Result;
use crate::partitions::Selection;
use crate::past::Entry;

/// Within a commit, a row's old image comes before its new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Side {
    Removed,
    Added,
}

/// Rows of one partition that were all added or all removed.
pub(crate) struct Run {
    pub selection: Selection,
    pub side: Side,
    /// The commit by which runs that share a row are ordered. For removals it is the first commit of the range that
    /// removed from the partition. That commit is after every row came into the partition, and no later than any of
    /// them moved to the next.
    pub since: Sequence,
}

/// The runs of `entries`, which go from newest to oldest. A row that was added and removed again at one
/// position is in neither.
pub(crate) fn net_runs(entries: impl Iterator<Item = Result<Entry>>) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    let mut removed: HashMap<PartitionId, (Option<Arc<Partition>>, RoaringBitmap, Sequence)> = HashMap::new();
    for entry in entries {
        let entry = entry?;
        let (change, since) = (&entry.change, entry.link.sequence);
        for removal in &change.removed {
            // With no source, the old values are among the old images, or were added by this very commit.
            if removal.source.is_some() || change.added.iter().any(|added| added.id == removal.key.id) {
                let (source, positions, first) = removed.entry(removal.key.id).or_default();
                *source = source.take().or_else(|| removal.source.clone());
                *positions |= &removal.positions;
                *first = since;
            }
        }
        for partition in &change.added {
            let deleted = removed.remove(&partition.id).map(|(_, positions, _)| Arc::new(positions));
            let live = firndb_format::log::LivePartition { partition: Arc::clone(partition), deleted };
            runs.push(Run { selection: Selection::live(&live), side: Side::Added, since });
        }
        let images = entry.version().flat_map(|version| &version.old_images);
        runs.extend(images.map(|images| Run {
            selection: Selection::whole(Arc::clone(images)),
            side: Side::Removed,
            since,
        }));
    }
    runs.extend(removed.into_values().filter_map(|(source, positions, since)| {
        Some(Run { selection: Selection::of(source?, &positions), side: Side::Removed, since })
    }));
    runs.retain(|run| !run.selection.ranges.is_empty());
    Ok(runs)
}

/// Every row that `entries` inserted, with the values that it was inserted with, oldest first.
pub(super) fn births(entries: impl Iterator<Item = Result<Entry>>) -> Result<Vec<Selection>> {
    let mut selections = Vec::new();
    for entry in entries {
        let fresh = entry?.change;
        selections
            .extend(fresh.added.iter().rev().filter(|added| added.is_fresh()).cloned().map(Selection::whole));
    }
    selections.reverse();
    Ok(selections)
}
