//! One table's partitions, and which of their positions are deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use firndb_format::log::{
    Counts, Link, LivePartition, Operations, Partition, PartitionKey, Removal, RetiredFile, Retirement,
    Stamp, TableChange, TableHead,
};
use firndb_format::{RowId, Timestamp};
use roaring::RoaringBitmap;
use rpds::RedBlackTreeMapSync;

use super::Inconsistency;
use super::inline_indexes::InlineIndexes;
use crate::Result;

/// A partition is full at this many rows or this much Arrow memory, which is about 16 MB on disk.
pub(crate) const PARTITION_ROWS: usize = 1 << 20;
pub(crate) const PARTITION_PLAIN_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub(crate) struct TableRows {
    pub head: TableHead,
    /// The two kinds are kept apart, so that a lookup can visit the files without passing the partitions in the log.
    files: RedBlackTreeMapSync<PartitionKey, LivePartition>,
    inline: RedBlackTreeMapSync<PartitionKey, LivePartition>,
    pub inline_indexes: InlineIndexes,
    pub sizes: Sizes,
}

/// Sums over the partitions, kept up to date so that no commit has to walk them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sizes {
    pub rows: u64,
    pub inline_partitions: u64,
    pub inline_rows: u64,
    pub inline_bytes: u64,
    pub files: u64,
    pub file_bytes: u64,
    pub small_files: u64,
    pub sparse_files: u64,
}

impl Sizes {
    /// Adds a partition to the sums or takes it out of them, as `step` adds or subtracts.
    fn count(&mut self, live: &LivePartition, step: fn(u64, u64) -> u64) {
        let bytes = live.partition.stored_bytes();
        self.rows = step(self.rows, live_rows(live));
        if live.partition.is_inline() {
            self.inline_partitions = step(self.inline_partitions, 1);
            self.inline_rows = step(self.inline_rows, live_rows(live));
            self.inline_bytes = step(self.inline_bytes, bytes);
        } else {
            self.files = step(self.files, 1);
            self.file_bytes = step(self.file_bytes, bytes);
            self.small_files = step(self.small_files, is_small(live).into());
            self.sparse_files = step(self.sparse_files, is_sparse(live).into());
        }
    }
}

impl Default for TableRows {
    fn default() -> Self {
        Self {
            head: TableHead::default(),
            files: RedBlackTreeMapSync::new_sync(),
            inline: RedBlackTreeMapSync::new_sync(),
            inline_indexes: InlineIndexes::default(),
            sizes: Sizes::default(),
        }
    }
}

impl TableRows {
    pub fn restore(head: TableHead, partitions: Vec<LivePartition>) -> Result<Self, Inconsistency> {
        if head.spine.len() != head.latest.version.0.count_ones() as usize + 1 {
            return Err("a table's links don't fit its version");
        }
        Ok(Self { head, ..Self::of(partitions)? })
    }

    /// A table's rows from its partitions alone, with no history.
    pub fn of(partitions: Vec<LivePartition>) -> Result<Self, Inconsistency> {
        let mut rows = Self::default();
        for LivePartition { partition, deleted } in partitions {
            let key = partition.key();
            rows.add(partition)?;
            if let Some(deleted) = deleted {
                rows.remove(key, &deleted)?;
            }
        }
        Ok(rows)
    }

    /// The table's partitions, in the order of their first row IDs.
    pub fn partitions(&self) -> impl Iterator<Item = &LivePartition> {
        let (mut files, mut inline) = (self.files.iter().peekable(), self.inline.iter().peekable());
        std::iter::from_fn(move || {
            let is_first =
                |(file, _): &(&PartitionKey, _)| inline.peek().is_none_or(|(other, _)| file < other);
            files.next_if(is_first).or_else(|| inline.next()).map(|(_, live)| live)
        })
    }

    /// Those of the partitions that are files.
    pub fn files(&self) -> impl Iterator<Item = &LivePartition> {
        self.files.values()
    }

    /// Those of the partitions that are in the log.
    pub fn inline(&self) -> impl Iterator<Item = &LivePartition> {
        self.inline.values()
    }

    /// The partitions whose range of row IDs meets `first..=last`.
    pub fn overlapping(&self, first: RowId, last: RowId) -> impl Iterator<Item = &LivePartition> {
        let begun = self.partitions().take_while(move |live| live.partition.key().first <= last);
        begun.filter(move |live| live.partition.last() >= first)
    }

    pub fn get(&self, key: PartitionKey) -> Option<&LivePartition> {
        self.files.get(&key).or_else(|| self.inline.get(&key))
    }

    pub fn add(&mut self, partition: Arc<Partition>) -> Result<(), Inconsistency> {
        let key = partition.key();
        if self.get(key).is_some() {
            return Err("it adds a partition twice");
        }
        let live = LivePartition { partition, deleted: None };
        self.sizes.count(&live, u64::wrapping_add);
        if live.partition.is_inline() {
            self.inline_indexes.note(key, self.sizes.inline_partitions);
            self.inline.insert_mut(key, live);
        } else {
            self.files.insert_mut(key, live);
        }
        Ok(())
    }

    /// Marks positions deleted, and retires the partition if that leaves none.
    pub fn remove(&mut self, key: PartitionKey, positions: &RoaringBitmap) -> Result<(), Inconsistency> {
        let partitions = if self.files.contains_key(&key) { &mut self.files } else { &mut self.inline };
        let live = partitions.get_mut(&key).ok_or("it deletes from a partition that isn't there")?;
        if positions.max().is_none_or(|last| last >= live.partition.rows)
            || live.deleted.as_ref().is_some_and(|deleted| !deleted.is_disjoint(positions))
        {
            return Err("it deletes rows that aren't there");
        }
        self.sizes.count(live, u64::wrapping_sub);
        if positions.len() == live_rows(live) {
            partitions.remove_mut(&key);
        } else {
            *Arc::make_mut(live.deleted.get_or_insert_default()) |= positions;
            self.sizes.count(live, u64::wrapping_add);
        }
        Ok(())
    }

    /// Whether any commit has given the table a version yet.
    pub fn is_committed(&self) -> bool {
        !self.head.spine.is_empty()
    }

    /// The next version's number, and the earlier versions that its record must link to.
    pub fn next_version(&self) -> (u64, &[Link]) {
        if !self.is_committed() {
            return (0, &[]);
        }
        let next = self.head.latest.version.0.saturating_add(1);
        (next, self.head.spine.get(..=next.trailing_zeros() as usize).unwrap_or_default())
    }

    /// Notes a change in the table's history.
    pub(super) fn record(
        &mut self,
        change: &TableChange,
        link: Link,
        time: Timestamp,
    ) -> Result<(), Inconsistency> {
        if change.retirement.is_some() {
            self.head.last_retirement = Some(link);
        }
        let Some(version) = &change.version else {
            self.head.maintained_at = link.sequence;
            return Ok(());
        };
        if (version.number.0, version.earlier.as_slice()) != self.next_version() {
            return Err("it doesn't follow the table's last version");
        }
        self.head.spine.splice(..version.earlier.len().saturating_sub(1), [link]);
        self.head.latest =
            Stamp { version: version.number, sequence: link.sequence, time, totals: version.totals };
        if version.operations.meets(Operations::CREATE | Operations::CLONE | Operations::ALTER) {
            self.head.defined_at = link.sequence;
        }
        Ok(())
    }
}

pub(crate) fn live_rows(live: &LivePartition) -> u64 {
    u64::from(live.partition.rows) - live.deleted.as_ref().map_or(0, |deleted| deleted.len())
}

pub(crate) fn is_live(live: &LivePartition, position: u32) -> bool {
    live.deleted.as_ref().is_none_or(|deleted| !deleted.contains(position))
}

pub(crate) fn live_positions(live: &LivePartition) -> RoaringBitmap {
    let mut positions = RoaringBitmap::new();
    positions.insert_range(0..live.partition.rows);
    if let Some(deleted) = &live.deleted {
        positions -= &**deleted;
    }
    positions
}

/// The share of the partition's stored bytes that its deleted rows take.
pub(crate) fn dead_bytes(live: &LivePartition) -> u64 {
    let rows = u128::from(live.partition.rows);
    (u128::from(live.partition.stored_bytes()) * (rows - u128::from(live_rows(live))) / rows) as u64
}

/// Whether the partition is under a quarter of the full size.
pub(crate) fn is_small(live: &LivePartition) -> bool {
    let partition = &live.partition;
    (partition.rows as usize) < PARTITION_ROWS / 4 && partition.plain_bytes < PARTITION_PLAIN_BYTES as u64 / 4
}

/// Whether at least a fifth of the partition is deleted, and the deleted rows take enough space to be worth a rewrite.
pub(crate) fn is_sparse(live: &LivePartition) -> bool {
    live_rows(live) * 5 <= u64::from(live.partition.rows) * 4 && dead_bytes(live) >= 32 << 10
}

/// The files that a change takes out of `rows`, so that only earlier versions need them from then on.
pub(crate) fn retirement(
    rows: &TableRows,
    added: &[Arc<Partition>],
    removed: &[Removal],
    old_images: &[Arc<Partition>],
) -> Option<Retirement> {
    // One partition may lose rows in two removals: some with old images, and some without.
    let mut lost: BTreeMap<PartitionKey, u64> = BTreeMap::new();
    for removal in removed {
        *lost.entry(removal.key).or_default() += removal.positions.len();
    }
    let old = lost.iter().filter_map(|(key, lost)| rows.get(*key).filter(|live| live_rows(live) == *lost));
    let new = added.iter().filter(|added| lost.get(&added.key()) == Some(&added.rows.into()));
    let emptied = old.map(|live| &live.partition).chain(new);
    let files = emptied.chain(old_images).filter(|partition| !partition.is_inline());
    let files: Vec<_> = files.map(|file| RetiredFile { id: file.id, length: file.stored_bytes() }).collect();
    (!files.is_empty()).then_some(Retirement { files, previous: rows.head.last_retirement })
}

/// How many rows a stream gives for these counts, if no change cancels another. An update gives two.
pub(crate) fn changed_rows(counts: Counts) -> u64 {
    counts.inserted.saturating_add(counts.deleted).saturating_add(counts.updated.saturating_mul(2))
}
