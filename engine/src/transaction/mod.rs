//! Transactions: optimistic, over any number of tables, with snapshot isolation.
//!
//! A statement writes its partitions at once and applies them to the transaction's private state, so reads
//! need nothing special to see them. The commit checks what others did meanwhile, and logs one record.

mod apply;
mod clone;
mod columns;
mod commit;
mod committed;
mod create;
mod definitions;
mod dynamic;
mod edit;
mod evolving;
mod following;
mod indexes;
mod merge;
mod replace;
mod restore;
mod rows;
mod statement;
mod streams;
mod written;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use firndb_format::log::{Counts, Object, Operations, Partition, PartitionKey, StreamDefinition};
use firndb_format::{ColumnId, ObjectId, RowId, Sequence, Timestamp, TransactionId};
use roaring::RoaringBitmap;
use rpds::{RedBlackTreeMapSync, RedBlackTreeSetSync, VectorSync};

pub use committed::Committed;
pub use create::TableOptions;
pub use rows::RowEdit;
pub use streams::StreamOptions;

use crate::catalog::{Feature, with_tracking};
use crate::engine::TimedLease;
use crate::maintenance::Handle;
use crate::state::State;
use crate::storage::OpenFile;
use crate::storage::layout::IndexFile;
use crate::write::{Lookups, OWN_COMMIT, OwnCounters};
use crate::{Error, Result, Snapshot, StatementId};
use apply::Origins;

/// Reads and writes that commit together or not at all. Dropping it rolls it back.
///
/// It is also a [`Snapshot`]: the database at its start, plus its own writes. A call that fails undoes only
/// itself, and the transaction can go on.
pub struct Transaction {
    view: Snapshot,
    id: TransactionId,
    /// How many statement IDs the transaction has given out.
    statements: u32,
    pending: Pending,
    /// The dynamic table that a refresh is writing to at this moment.
    refreshing: Option<ObjectId>,
    /// The timed leases of the files that other processes wrote for this transaction, each with its locked file.
    permits: Vec<(TimedLease, OpenFile)>,
    /// This field is dropped last, so that the handle closes only after the snapshot is released.
    handle: Arc<Handle>,
}

/// All that the transaction has done. Persistent collections make it cheap to save before each statement.
#[derive(Clone, Default)]
struct Pending {
    /// The catalog objects that it created or changed.
    objects: RedBlackTreeSetSync<ObjectId>,
    tables: RedBlackTreeMapSync<ObjectId, PendingTable>,
    /// What the transaction's merges and overwrites read to decide their writes, also in tables that they left
    /// unchanged.
    lookups: RedBlackTreeMapSync<ObjectId, Lookups>,
    /// The new offsets of the streams that it consumed.
    offsets: RedBlackTreeMapSync<ObjectId, Sequence>,
    features: Vec<Feature>,
    /// The tables and fingerprints of the indexes that it dropped. Their files are removed after the commit.
    dropped_indexes: VectorSync<(ObjectId, u64, IndexFile)>,
    inserted_rows: u64,
    inline_bytes: u64,
}

/// What the transaction has done to one table.
#[derive(Clone, Default)]
struct PendingTable {
    operations: Operations,
    counts: Counts,
    added: VectorSync<Arc<Partition>>,
    removed: RedBlackTreeMapSync<PartitionKey, (Arc<Partition>, RoaringBitmap)>,
    /// The columns that updates have given values. In all others, a row's old image equals its new one.
    assigned: BTreeSet<ColumnId>,
    origins: Origins,
    counters: OwnCounters,
    /// Whether a new stream starts after these writes, so that there can be no more.
    is_sealed: bool,
}

/// Puts a transaction back as it was saved, when this is dropped.
struct Undo<'a> {
    transaction: &'a mut Transaction,
    saved: Option<(Arc<State>, Pending)>,
    refreshing: Option<ObjectId>,
}

impl Drop for Undo<'_> {
    fn drop(&mut self) {
        if let Some(saved) = self.saved.take() {
            (self.transaction.view.state, self.transaction.pending) = saved;
            self.transaction.refreshing = self.refreshing;
        }
    }
}

impl Transaction {
    pub(crate) fn new(handle: Arc<Handle>, view: Snapshot) -> Result<Self> {
        let id = TransactionId(handle.engine.folder.random()?);
        Ok(Self {
            view,
            id,
            statements: 0,
            pending: Pending::default(),
            refreshing: None,
            permits: Vec::new(),
            handle,
        })
    }

    /// Runs several calls as one: if `work` fails or panics, all of them are undone.
    pub fn atomically<T, E>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let saved = Some((Arc::clone(&self.view.state), self.pending.clone()));
        let mut undo = Undo { refreshing: self.refreshing, saved, transaction: self };
        let outcome = work(undo.transaction);
        if outcome.is_ok() {
            undo.saved = None;
        }
        outcome
    }

    /// A new ID for a statement that has just run in this transaction, for [`Point::statement`](crate::Point::statement).
    /// If the transaction has written anything so far, the ID stands for its commit.
    pub fn next_statement_id(&mut self) -> Result<StatementId> {
        if self.pending.objects.is_empty() && self.pending.tables.is_empty() {
            return self.statement_id();
        }
        self.statements = self.statements.wrapping_add(1);
        Ok(StatementId::of_write(self.pin.state.sequence, self.id, self.statements))
    }

    pub(crate) fn require_feature(&mut self, feature: Feature) {
        if !self.pending.features.contains(&feature) {
            self.pending.features.push(feature);
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.pin.engine.now(&self.pin.state)
    }

    fn state_mut(&mut self) -> &mut State {
        Arc::make_mut(&mut self.view.state)
    }

    /// Creates or replaces a catalog object.
    pub(crate) fn put(&mut self, object: Object) -> Arc<Object> {
        let object = Arc::new(object);
        self.pending.objects.insert_mut(object.id);
        self.state_mut().catalog.put(Arc::clone(&object));
        object
    }

    /// Gives a table a new version when the transaction commits.
    pub(crate) fn touch_table(&mut self, table: ObjectId, operations: Operations) -> Result<()> {
        self.state_mut().rows_mut(table).map_err(Error::invalid)?;
        self.edit_pending_table(table, |pending| pending.operations |= operations);
        Ok(())
    }

    fn edit_pending_table(&mut self, table: ObjectId, edit: impl FnOnce(&mut PendingTable)) {
        let mut pending = self.pending.tables.get(&table).cloned().unwrap_or_default();
        edit(&mut pending);
        self.pending.tables.insert_mut(table, pending);
    }

    pub(crate) fn has_written(&self, table: ObjectId) -> bool {
        self.pending.tables.get(&table).is_some_and(|pending| pending.counts != Counts::default())
    }

    /// Turns change tracking on for a new stream's table, in the private state only. The commit does so again on the
    /// latest state, so that another's change to the table is no conflict.
    pub(crate) fn start_stream(&mut self, stream: StreamDefinition) {
        if let Some(table) = self.state.catalog.get(stream.source).and_then(|table| with_tracking(table)) {
            self.state_mut().catalog.put(table);
        }
        if stream.offset == OWN_COMMIT {
            self.edit_pending_table(stream.source, |pending| pending.is_sealed = true);
        }
    }

    /// Notes a stream's new offset. The stream itself changes only at the commit, so that every read of it in this
    /// transaction gives the same rows.
    pub(crate) fn move_offset(&mut self, stream: ObjectId, to: Sequence) {
        let furthest = self.pending.offsets.get(&stream).map_or(to, |earlier| to.max(*earlier));
        self.pending.offsets.insert_mut(stream, furthest);
    }

    /// The provisional ID of the next row that the transaction inserts.
    fn next_row_id(&self) -> RowId {
        RowId(RowId::PROVISIONAL.0 + self.pending.inserted_rows)
    }
}

impl Deref for Transaction {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.view
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("snapshot", &self.view).finish_non_exhaustive()
    }
}
