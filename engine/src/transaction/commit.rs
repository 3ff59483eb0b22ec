//! Turning a transaction into one log record.
//!
//! All that takes time happens before the write lock: old images are stored and file names synced. Under the
//! lock, the transaction is checked against the latest state and its rows get their IDs.

use std::collections::BTreeMap;
use std::sync::Arc;

use firndb_format::log::{
    Body, Definition, Edit, NewVersion, Object, Operations, Partition, PartitionKey, Removal, RetiredFile,
    Retirement, RowIds, TableChange,
};
use firndb_format::{ObjectId, PartitionId, RowId, Version};
use foldhash::HashSet;
use parking_lot::Mutex;

use super::conflicts::{Files, Removed, TableWrite, settle_catalog};
use super::writer::INLINE_BYTES;
use super::{Draft, OWN_COMMIT, Transaction};
use crate::catalog::{Table, stream_of};
use crate::changes::{changed_rows, in_row_id_order};
use crate::engine::Pin;
use crate::log::{Proposed, Slot};
use crate::partitions::{Part, Placement, Sink};
use crate::retention::{Retention, expire_before_settings_change};
use crate::state::{State, TableRows, live_rows};
use crate::{Error, ErrorKind, Feature, Result, features, property};

impl Transaction {
    /// Makes the transaction durable and visible, all at once.
    ///
    /// It fails with [`ErrorKind::Conflict`], having written nothing, if a transaction that committed since
    /// this one began changed one of the same rows, merged one of the same keys, merged into or overwrote a table that
    /// this one overwrote, consumed one of the same streams, or changed the definition of a table that this one wrote to.
    pub fn commit(mut self) -> Result<()> {
        self.move_offsets();
        if self.pending.objects.is_empty() && self.pending.tables.is_empty() {
            self.end_permits();
            return Ok(());
        }
        let (pin, engine) = (Arc::clone(&self.pin), self.database.engine());
        engine.refuse_fork()?;
        let frees_space = self.frees_space();
        let tables = self.pending.tables.iter().map(|(id, draft)| self.prepare(*id, draft, frees_space));
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let unchanged = self.pending.lookups.keys().filter(|id| !self.pending.tables.contains_key(id));
        let only_read =
            unchanged.map(|id| self.prepare(*id, &Draft::default(), false)).collect::<Result<_>>()?;
        let files: HashSet<PartitionId> = match pin.has_drafts() {
            true => tables
                .iter()
                .flat_map(|table| table.added.iter().chain(&table.old_images))
                .map(|p| p.id)
                .collect(),
            false => HashSet::default(),
        };
        if !files.is_empty() {
            engine.store.files.sync_names()?;
        }
        let objects =
            self.pending.objects.iter().filter_map(|id| self.state.catalog.get(*id).cloned()).collect();
        let ready = Ready {
            objects,
            tables,
            only_read,
            transaction: self.id,
            inserted_rows: self.pending.inserted_rows,
            features: self.pending.features.clone(),
            frees_space,
        };
        let outcome = ready.commit(&pin);
        if outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::OutcomeUnknown) {
            pin.keep_drafts(|id| files.contains(&id));
            self.end_permits();
        }
        let changed: Vec<_> =
            self.pending.tables.keys().chain(self.pending.objects.iter()).copied().collect();
        self.database.maintainer().after_commit(&pin.state, &*outcome?, &changed);
        Ok(())
    }

    /// Whether the commit adds nothing, and drops, truncates or changes a retention. On a full disk, such a commit may use
    /// the room that the log sets aside.
    fn frees_space(&self) -> bool {
        let (before, after) = (&self.pin.state.catalog, &self.state.catalog);
        let (objects, tables) = (&self.pending.objects, &self.pending.tables);
        let adds = objects.iter().any(|id| before.get(*id).is_none())
            || tables.values().any(|draft| !draft.added.is_empty());
        let lets_go = |id: &ObjectId| {
            after.get_live(*id).is_none()
                || Retention::in_force(before, *id) != Retention::in_force(after, *id)
        };
        !adds
            && (objects.iter().any(lets_go)
                || tables.values().any(|draft| draft.operations.meets(Operations::TRUNCATE)))
    }

    /// Ends the timed leases of rows that others wrote. A failure is harmless: a leftover lease expires by itself.
    fn end_permits(&self) {
        self.permits.iter().for_each(|(lease, _)| drop(lease.end(&self.pin.engine.folder)));
    }

    /// Moving an offset over nothing is no reason for a commit of its own.
    fn move_offsets(&mut self) {
        let has_writes = !(self.pending.objects.is_empty() && self.pending.tables.is_empty());
        for (id, end) in &self.pending.offsets.clone() {
            let Some(object) = self.state.catalog.get(*id) else { continue };
            let Some(mut stream) = stream_of(object).filter(|stream| stream.offset != OWN_COMMIT) else {
                continue;
            };
            let has_versions = self
                .pin
                .state
                .rows(stream.source)
                .is_some_and(|rows| rows.head.latest.sequence > stream.offset);
            if has_writes || has_versions || stream.initial_rows {
                (stream.offset, stream.initial_rows) = (stream.offset.max(*end), false);
                self.put(Object { definition: Definition::Stream(stream), ..Object::clone(object) });
            }
        }
    }

    fn prepare(&self, id: ObjectId, draft: &Draft, frees_space: bool) -> Result<TableWrite> {
        let object =
            self.state.catalog.get(id).ok_or_else(|| Error::invalid("A table of the transaction is gone"))?;
        let (table, seen) = (Table::of(object, &self.state)?, self.pin.state.rows(id).cloned());
        // Updated rows that were all updated again were never seen by anyone. First births always count.
        let matters =
            |partition: &Partition| partition.is_fresh() || table.rows.get(partition.key()).is_some();
        let write_time = property::is_on(object, property::WRITE_TIME_FEED);
        let (mut own_removed, mut removed, mut imaged) = (Vec::new(), Vec::new(), Vec::new());
        for (key, (partition, positions)) in &draft.removed {
            let mut positions = positions.clone();
            positions.optimize();
            match seen.as_ref().and_then(|seen| seen.get(*key)) {
                None if matters(partition) => {
                    own_removed.push(Removal { key: *key, positions, source: None })
                }
                None => {}
                Some(live) => {
                    // An inline partition may outlive the segment that it was written to, so no reader is sent there.
                    let has_images =
                        partition.is_inline() || (write_time && positions.len() < live_rows(live));
                    imaged.extend(has_images.then(|| Part::of(Arc::clone(partition), &positions)));
                    removed.push(Removed { partition: Arc::clone(partition), positions, has_images });
                }
            }
        }
        let old_images = match self.store_images(&table, &imaged, INLINE_BYTES) {
            // With no room for a file, they go into the log, which has some set aside.
            Err(error) if frees_space && error.kind() == ErrorKind::Io => {
                self.store_images(&table, &imaged, usize::MAX)?
            }
            stored => stored?,
        };
        let lookups = self.pending.lookups.get(&id).cloned().unwrap_or_default();
        Ok(TableWrite {
            added: draft.added.iter().filter(|partition| matters(partition)).cloned().collect(),
            old_images,
            is_dropped: !self.state.catalog.is_live(object),
            table,
            seen,
            // Others must see that a merge or a truncation came first, even one that changed no row.
            operations: draft.operations | lookups.operations(),
            counts: draft.counts,
            lookups,
            sought: None,
            counters: draft.counters.clone(),
            own_removed,
            removed,
        })
    }

    fn store_images(
        &self,
        table: &Table,
        parts: &[Part],
        inline_bytes: usize,
    ) -> Result<Vec<Arc<Partition>>> {
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        // No key is ever looked up among old images.
        let mut table = table.clone();
        Arc::make_mut(&mut table.definition).key.clear();
        let mut images = Sink::with_ids(&self.pin, &table, Placement::InlineUpTo(inline_bytes));
        for window in in_row_id_order(&self.pin.engine.store, parts.to_vec()) {
            let rows = window?.read(&self.pin.engine.store, table.columns(), &[])?;
            images.push(&rows.columns, &rows.ids)?;
        }
        Ok(images.finish()?.iter().map(without_summary).collect())
    }
}

/// How often a commit gives the lock up to read files, before it leaves its turn to the others.
const MOST_ROUNDS: u32 = 20;

/// A transaction that only lacks its place in the log.
struct Ready {
    objects: Vec<Arc<Object>>,
    tables: Vec<TableWrite>,
    /// The tables that merges or overwrites decided by and left as they were. They are checked, and get no version.
    only_read: Vec<TableWrite>,
    transaction: firndb_format::TransactionId,
    inserted_rows: u64,
    features: Vec<Feature>,
    frees_space: bool,
}

impl Ready {
    /// Checks the transaction before the lock, which leaves little to check under it. If that little takes partition
    /// files, the lock is given up and they are read first. Each such round follows another's commit.
    fn commit(mut self, pin: &Arc<Pin>) -> Result<Arc<State>> {
        let (engine, mut files) = (&pin.engine, Files::Forbidden);
        for _ in 0..MOST_ROUNDS {
            if self.tables.iter().chain(&self.only_read).any(TableWrite::can_meet_others) {
                self.rebase(pin, &*engine.log.refresh()?, Files::Allowed)?;
            }
            let put_back = Arc::new(Mutex::new(None));
            let (pin, unsettled) = (Arc::clone(pin), Arc::clone(&put_back));
            let state = engine.log.commit(move |state, slot| {
                if self.rebase(&pin, state, files)? {
                    return self.settle(&pin, state, slot);
                }
                *unsettled.lock() = Some(self);
                Ok(Proposed::default())
            })?;
            match put_back.lock().take() {
                Some(ready) => self = ready,
                None => return Ok(state),
            }
            // Local files are quick enough that a writer shouldn't lose its turn over them twice.
            if !engine.store.files.is_remote() {
                files = Files::Allowed;
            }
        }
        Err(Error::conflict(
            "Other merges kept committing to the table while this one was checked against them",
        ))
    }

    fn rebase(&mut self, pin: &Pin, latest: &State, files: Files) -> Result<bool> {
        for table in self.tables.iter_mut().chain(&mut self.only_read) {
            if !table.rebase(&pin.engine, latest, files)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn settle(self, pin: &Pin, state: &State, slot: Slot) -> Result<Proposed> {
        let (puts, catalog) = settle_catalog(&self.objects, &pin.state.catalog, state, slot.sequence)?;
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
        // A row that a restore brings back is not born again, so no append-only stream waits for it.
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

/// The files that only the past will need, once this is done to `rows`.
pub(crate) fn retirement(
    rows: &TableRows,
    added: &[Arc<Partition>],
    removed: &[Removal],
    old_images: &[Arc<Partition>],
) -> Option<Retirement> {
    // One partition may lose rows in two removals: some with old images, and some without.
    let mut lost: BTreeMap<PartitionKey, u64> = BTreeMap::new();
    removed.iter().for_each(|removal| *lost.entry(removal.key).or_default() += removal.positions.len());
    let old = lost.iter().filter_map(|(key, lost)| rows.get(*key).filter(|live| live_rows(live) == *lost));
    let new = added.iter().filter(|added| lost.get(&added.key()) == Some(&added.rows.into()));
    let emptied = old.map(|live| &live.partition).chain(new);
    let files = emptied.chain(old_images).filter(|partition| !partition.is_inline());
    let files: Vec<_> = files.map(|file| RetiredFile { id: file.id, length: file.stored_bytes() }).collect();
    (!files.is_empty()).then_some(Retirement { files, previous: rows.head.last_retirement })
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

/// A reader of changes skips nothing by value, so statistics would only make the record longer.
fn without_summary(partition: &Arc<Partition>) -> Arc<Partition> {
    let Body::File { length, checksum, .. } = partition.body else { return Arc::clone(partition) };
    Arc::new(Partition { body: Body::File { length, checksum, summary: bytes::Bytes::new() }, ..**partition })
}
