//! Indexes in memory of the rows that are still in the log.
//!
//! Each small commit or statement leaves a partition of its own there. Without these, every lookup would read them all.
//! An index is brought up to date when it is used, and each state hands its indexes on to the next.

use std::sync::Arc;

use firndb_format::log::PartitionKey;
use parking_lot::{Mutex, MutexGuard};
use rpds::{ListSync, RedBlackTreeSetSync};

/// A row: its key in some form, its partition and its position there. It may have been deleted since.
pub(crate) type InlineEntry = (Arc<[u8]>, PartitionKey, u32);

/// What the keys of an index are made of. The number is the fingerprint of their columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InlineKey {
    Hash(u64),
    Order(u64),
    RowId,
}

#[derive(Clone, Debug)]
pub(crate) struct InlineIndex {
    pub key: InlineKey,
    /// How often it has been asked for.
    pub uses: u32,
    /// Absent until the index is built, and after it has been given up.
    pub entries: Option<RedBlackTreeSetSync<InlineEntry>>,
    /// The partitions that were added after `entries` was last brought up to date.
    pub unindexed: ListSync<PartitionKey>,
}

#[derive(Debug, Default)]
pub(crate) struct InlineIndexes(Mutex<Vec<InlineIndex>>);

impl Clone for InlineIndexes {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

impl InlineIndexes {
    /// Locks the index of a key, which starts unbuilt.
    pub fn lock(&self, key: InlineKey) -> parking_lot::MappedMutexGuard<'_, InlineIndex> {
        MutexGuard::map(self.0.lock(), |indexes| {
            let at = indexes.iter().position(|index| index.key == key).unwrap_or(indexes.len());
            if at == indexes.len() {
                indexes.push(InlineIndex { key, uses: 0, entries: None, unindexed: ListSync::new_sync() });
            }
            &mut indexes[at]
        })
    }

    /// Notes a new partition of a table that has this many in the log.
    pub(super) fn note(&mut self, added: PartitionKey, inline_partitions: u64) {
        // An index that has fallen so far behind is no longer in use, and would only hold memory.
        self.0.get_mut().retain(|index| index.unindexed.len() as u64 <= 2 * inline_partitions + 64);
        for index in self.0.get_mut().iter_mut().filter(|index| index.entries.is_some()) {
            index.unindexed.push_front_mut(added);
        }
    }
}
