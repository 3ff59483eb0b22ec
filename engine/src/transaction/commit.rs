//! Turning a transaction into one log record.
//!
//! All that takes time happens before the write lock: old images are stored and file names synced. Under the
//! lock, the transaction is checked against the latest state and its rows get their IDs.

use std::sync::Arc;

use firndb_format::log::{Definition, Object, Operations, Partition, Removal};
use firndb_format::{ObjectId, PartitionId};
use foldhash::HashSet;

use super::{Committed, PendingTable, Transaction};
use crate::catalog::{Retention, stream_of};
use crate::state::Table;
use crate::write::{Contested, OWN_COMMIT, PreparedCommit, Removals, TableWrite, wait_for_holder};
use crate::{Error, ErrorKind, Result};

impl Transaction {
    /// Makes the transaction durable and visible, all at once.
    ///
    /// It fails with [`ErrorKind::Conflict`], having written nothing, if a transaction that committed since
    /// this one began changed one of the same rows, merged one of the same keys, wrote one of the same values of an
    /// enforced key, merged into or overwrote a table that this one overwrote, consumed one of the same streams, or changed
    /// the definition of a table that this one wrote to.
    pub fn commit(self) -> Result<()> {
        self.commit_returning().map(drop)
    }

    /// [Commits](Self::commit), and gives the commit's time and the versions that it made.
    pub fn commit_returning(self) -> Result<Committed> {
        self.commit_contesting(&mut Vec::new())
    }

    /// Commits, and lists in `contested` the objects at which it may lose to another transaction.
    pub(crate) fn commit_contesting(mut self, contested: &mut Vec<Contested>) -> Result<Committed> {
        self.move_offsets();
        if self.pending.objects.is_empty() && self.pending.tables.is_empty() {
            self.end_permits();
            self.remove_dropped_indexes();
            return Ok(Committed::default());
        }
        let (pin, engine) = (Arc::clone(&self.pin), &self.handle.engine);
        engine.refuse_fork()?;
        *contested = self.contested();
        for Contested { object, only_appends, .. } in contested.iter() {
            wait_for_holder(engine, *object, *only_appends)?;
        }
        let frees_space = self.frees_space();
        let tables = self.pending.tables.iter().map(|(id, pending)| self.prepare(*id, pending, frees_space));
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let unchanged = self.pending.lookups.keys().filter(|id| !self.pending.tables.contains_key(id));
        let only_read =
            unchanged.map(|id| self.prepare(*id, &PendingTable::default(), false)).collect::<Result<_>>()?;
        let files: HashSet<PartitionId> = match pin.has_uncommitted_files() {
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
        let prepared = PreparedCommit {
            objects,
            tables,
            only_read,
            transaction: self.id,
            inserted_rows: self.pending.inserted_rows,
            features: self.pending.features.clone(),
            frees_space,
        };
        let outcome = prepared.commit(&pin);
        if outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::OutcomeUnknown) {
            pin.keep_files(|id| files.contains(&id));
            self.end_permits();
        }
        let changed: Vec<_> =
            self.pending.tables.keys().chain(self.pending.objects.iter()).copied().collect();
        let state = outcome?;
        self.handle.maintainer.after_commit(&pin.state, &state, &changed);
        self.remove_dropped_indexes();
        Ok(Committed { state: Some(state), tables: self.pending.tables.keys().copied().collect() })
    }

    /// The committed objects that the transaction writes, in the order of their IDs.
    fn contested(&self) -> Vec<Contested> {
        let pending = &self.pending;
        let mut ids: Vec<_> =
            pending.tables.keys().chain(pending.lookups.keys()).chain(&pending.objects).copied().collect();
        ids.sort_unstable();
        ids.dedup();
        let contested = |id: ObjectId| {
            let object = self.pin.state.catalog.get(id)?;
            let operations = pending.tables.get(&id).map(|table| table.operations).unwrap_or_default();
            let has_keys = matches!(&object.definition, Definition::Table(table) if table.indexes.iter().any(|it| it.role.is_enforced()));
            Some(Contested {
                object: id,
                only_appends: operations == Operations::INSERT
                    && !has_keys
                    && !pending.lookups.contains_key(&id),
                loses_to_appends: operations.meets(Operations::ALTER | Operations::RESTORE),
            })
        };
        ids.into_iter().filter_map(contested).collect()
    }

    /// Whether the commit adds nothing, and drops, truncates or changes a retention. On a full disk, such a commit may use
    /// the room that the log sets aside.
    fn frees_space(&self) -> bool {
        let (before, after) = (&self.pin.state.catalog, &self.state.catalog);
        let (objects, tables) = (&self.pending.objects, &self.pending.tables);
        let adds = objects.iter().any(|id| before.get(*id).is_none())
            || tables.values().any(|pending| !pending.added.is_empty());
        let lets_go = |id: &ObjectId| {
            after.get_live(*id).is_none()
                || Retention::in_force(before, *id) != Retention::in_force(after, *id)
        };
        !adds
            && (objects.iter().any(lets_go)
                || tables.values().any(|pending| pending.operations.meets(Operations::TRUNCATE)))
    }

    /// Ends the timed leases of rows that others wrote. A failure is harmless: a leftover lease expires by itself.
    fn end_permits(&self) {
        for (lease, _) in &self.permits {
            let _ = lease.end(&self.pin.engine.folder);
        }
    }

    /// Writes the new offsets of the consumed streams into the catalog. An offset that passes no version is left alone,
    /// unless the transaction commits something anyway.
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

    fn prepare(&self, id: ObjectId, pending: &PendingTable, frees_space: bool) -> Result<TableWrite> {
        let object =
            self.state.catalog.get(id).ok_or_else(|| Error::invalid("A table of the transaction is gone"))?;
        let (table, seen) = (Table::of(object, &self.state)?, self.pin.state.rows(id).cloned());
        // A partition of updated rows that were all updated again is left out, since no reader can have seen it. A
        // partition of new rows always stays, because append-only streams give rows as they were first inserted.
        let matters =
            |partition: &Partition| partition.is_fresh() || table.rows.get(partition.key()).is_some();
        let (mut own_removed, mut others) = (Vec::new(), Vec::new());
        for (key, (partition, positions)) in &pending.removed {
            let mut positions = positions.clone();
            positions.optimize();
            match seen.as_ref().and_then(|seen| seen.get(*key)) {
                None if matters(partition) => {
                    own_removed.push(Removal { key: *key, positions, source: None })
                }
                None => {}
                Some(live) => others.push((live, positions)),
            }
        }
        let is_untouched = |partition: &&Arc<Partition>| !pending.removed.contains_key(&partition.key());
        let (removed, old_images) = Removals {
            pin: &self.pin,
            catalog: &self.state.catalog,
            table: &table,
            rows: others,
            untouched: pending.added.iter().filter(is_untouched).collect(),
            assigned: &pending.assigned,
            frees_space,
        }
        .store_old_images()?;
        let lookups = self.pending.lookups.get(&id).cloned().unwrap_or_default();
        Ok(TableWrite {
            added: pending.added.iter().filter(|partition| matters(partition)).cloned().collect(),
            old_images,
            is_dropped: !self.state.catalog.is_live(object),
            table,
            seen,
            // A merge or a truncation is logged even if it changed no row, so that concurrent ones conflict with it.
            operations: pending.operations | lookups.operations(),
            counts: pending.counts,
            lookups,
            sought: None,
            claims: None,
            counters: pending.counters.clone(),
            own_removed,
            removed,
        })
    }
}
