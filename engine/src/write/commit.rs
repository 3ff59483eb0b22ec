//! Giving a transaction's writes their place in the log.
//!
//! Under the write lock, they are checked against the latest state and their rows get their IDs.

use std::sync::Arc;

use firndb_format::log::{Body, Edit, NewVersion, Object, Partition, Removal, RowIds, TableChange};
use firndb_format::{RowId, Sequence, Version};
use parking_lot::Mutex;

use super::conflicts::{FileAccess, check_earlier_hidden_tables, merge_catalog};
use super::{Removed, TableWrite};
use crate::catalog::{Feature, check_references, features};
use crate::engine::Pin;
use crate::log::{Proposed, Slot};
use crate::retention::expire_before_settings_change;
use crate::state::{State, TableRows, changed_rows, retirement};
use crate::{Error, Result};

/// Stands for the sequence number that the transaction's commit will get.
pub(crate) const OWN_COMMIT: Sequence = Sequence(u64::MAX);

/// How often a commit may release the write lock to read files, before it fails with a conflict.
const MOST_ROUNDS: u32 = 20;

/// A transaction whose files are written, and which now needs only its conflict check and its log record.
pub(crate) struct PreparedCommit {
    pub objects: Vec<Arc<Object>>,
    pub tables: Vec<TableWrite>,
    /// The tables that merges or overwrites read and left unchanged. They are checked for conflicts, and get no new
    /// version.
    pub only_read: Vec<TableWrite>,
    pub transaction: firndb_format::TransactionId,
    pub inserted_rows: u64,
    pub features: Vec<Feature>,
    pub frees_space: bool,
}

impl PreparedCommit {
    /// Commits the transaction. Conflicts are checked before the write lock is taken, so that little is left to check
    /// under it. If that check needs partition files, the lock is released, the files are read, and the commit tries
    /// again.
    pub fn commit(mut self, pin: &Arc<Pin>) -> Result<Arc<State>> {
        let (engine, mut files) = (&pin.engine, FileAccess::Forbidden);
        for _ in 0..MOST_ROUNDS {
            if self.tables.iter().chain(&self.only_read).any(TableWrite::can_conflict) {
                self.rebase(pin, &*engine.log.refresh()?, FileAccess::Allowed)?;
            }
            let put_back = Arc::new(Mutex::new(None));
            let (pin, returned) = (Arc::clone(pin), Arc::clone(&put_back));
            let state = engine.log.commit(move |state, slot| {
                if self.rebase(&pin, state, files)? {
                    return self.into_proposed(&pin, state, slot);
                }
                *returned.lock() = Some(self);
                Ok(Proposed::default())
            })?;
            match put_back.lock().take() {
                Some(prepared) => self = prepared,
                None => return Ok(state),
            }
            // Local files are quick to read, so the second round reads them under the lock rather than risk another.
            if !engine.store.files.is_remote() {
                files = FileAccess::Allowed;
            }
        }
        Err(Error::conflict(
            "Other merges kept committing to the table while this one was checked against them",
        ))
    }

    fn rebase(&mut self, pin: &Pin, latest: &State, files: FileAccess) -> Result<bool> {
        for table in self.tables.iter_mut().chain(&mut self.only_read) {
            if !table.rebase(&pin.engine, latest, files)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn into_proposed(mut self, pin: &Pin, state: &State, slot: Slot) -> Result<Proposed> {
        let (puts, catalog) = merge_catalog(&self.objects, &pin.state.catalog, state, slot.sequence)?;
        check_earlier_hidden_tables(&self.objects, &pin.state, state)?;
        check_references(&self.objects, [&pin.state.catalog, &state.catalog, &catalog])?;
        self.features.extend(self.objects.iter().flat_map(|object| features::needed_by(&catalog, object)));
        if self.tables.iter().flat_map(|table| &table.old_images).any(|images| images.rest.is_some()) {
            self.features.push(Feature::PartialImages);
        }
        let now = pin.engine.now(state);
        let mut edits = expire_before_settings_change(&pin.engine.log, state, &self.objects, &catalog, now)?;
        edits.extend(puts);
        edits.extend(features::record(&catalog, &self.features).map(Edit::Put));
        for mut table in self.tables {
            table.check_exists(&catalog)?;
            let (id, counters) = (table.table.object.id, std::mem::take(&mut table.counters));
            edits.push(Edit::Change(Arc::new(table.into_change(state, slot))));
            edits.extend(counters.into_iter().map(|(column, given)| Edit::Count(id, column, given)));
        }
        Ok(Proposed {
            edits,
            transaction: self.transaction,
            new_row_ids: self.inserted_rows,
            frees_space: self.frees_space,
        })
    }
}

impl TableWrite {
    fn into_change(self, state: &State, slot: Slot) -> TableChange {
        let new_table = TableRows::default();
        let rows = state.rows(self.table.object.id).map_or(&new_table, Arc::as_ref);
        let mut totals = rows.head.latest.totals;
        if changed_rows(self.counts) > 0 {
            (totals.last_change, totals.changed) =
                (slot.sequence, totals.changed.saturating_add(changed_rows(self.counts)));
        }
        totals.inserted = totals.inserted.saturating_add(self.counts.inserted);
        // A row that a restore brings back keeps its ID and is not a new row, so append-only streams don't give it.
        if self.counts.inserted > 0 && self.added.iter().any(|partition| partition.is_fresh()) {
            totals.last_insert = slot.sequence;
        }
        let added: Vec<_> =
            self.added.into_iter().map(|partition| with_final_ids(partition, state.next_row_id)).collect();
        let own = self.own_removed.into_iter().map(|mut removal| {
            removal.key.first = final_id(removal.key.first, state.next_row_id);
            removal
        });
        let others = self.removed.into_iter().map(|Removed { partition, positions, has_images }| Removal {
            key: partition.key(),
            positions,
            source: (!has_images).then(|| without_summary(&partition)),
        });
        let removed: Vec<_> = own.chain(others).collect();
        let (number, earlier) = rows.next_version();
        TableChange {
            table: self.table.object.id,
            retirement: retirement(rows, &added, &removed, &self.old_images),
            version: Some(NewVersion {
                number: Version(number),
                earlier: earlier.to_vec(),
                operations: self.operations,
                counts: self.counts,
                totals,
                old_images: self.old_images,
            }),
            added,
            removed,
        }
    }
}

fn final_id(id: RowId, base: RowId) -> RowId {
    id.0.checked_sub(RowId::PROVISIONAL.0).map_or(id, |nth| RowId(base.0 + nth))
}

fn with_final_ids(partition: Arc<Partition>, base: RowId) -> Arc<Partition> {
    if partition.last() < RowId::PROVISIONAL {
        return partition;
    }
    let row_ids = match partition.row_ids {
        RowIds::Fresh { first } => RowIds::Fresh { first: final_id(first, base) },
        RowIds::Stored { first, last, .. } => {
            RowIds::Stored { first: final_id(first, base), last: final_id(last, base), base }
        }
    };
    Arc::new(Partition { row_ids, ..Arc::unwrap_or_clone(partition) })
}

/// The partition without its statistics. A reader of changes never skips by value, so they would only make the record
/// longer.
pub(super) fn without_summary(partition: &Arc<Partition>) -> Arc<Partition> {
    let Body::File { length, checksum, .. } = partition.body else { return Arc::clone(partition) };
    let body = Body::File { length, checksum, summary: bytes::Bytes::new() };
    Arc::new(Partition { body, ..Partition::clone(partition) })
}
