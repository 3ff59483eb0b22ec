//! The database as of one commit, in memory.
//!
//! A [`State`] is built from persistent maps, so the next one shares nearly all of it: a commit costs what it
//! changed, and a snapshot is a pointer.

mod inline_indexes;
mod rows;
mod table;

use std::sync::Arc;

use firndb_format::log::{
    Address, Checkpoint, Commit, Definition, Edit, Link, SEGMENT_HEADER_BYTES, SavedTable, TableChange,
};
use firndb_format::{ObjectId, RowId, SegmentNumber, Sequence, Timestamp};
use rpds::RedBlackTreeMapSync;

pub(crate) use inline_indexes::{InlineEntry, InlineKey};
pub(crate) use rows::{
    PARTITION_PLAIN_BYTES, PARTITION_ROWS, TableRows, changed_rows, dead_bytes, is_live, is_small, is_sparse,
    live_positions, live_rows, retirement,
};
pub use table::LINEAGE_COLUMN;
pub(crate) use table::{Table, has_columns};

use crate::Result;
use crate::catalog::Catalog;

/// Why a commit can't follow from a state. Only a damaged log has such a commit.
pub(crate) type Inconsistency = &'static str;

/// The fixed cost of replaying one commit, as the bytes of log that take as long to read.
const COMMIT_WEIGHT: u64 = 256;

#[derive(Clone, Debug)]
pub(crate) struct State {
    pub sequence: Sequence,
    pub time: Timestamp,
    /// Where the next record starts.
    pub end: Address,
    pub next_row_id: RowId,
    pub catalog: Catalog,
    tables: RedBlackTreeMapSync<ObjectId, Arc<TableRows>>,
    /// The commit of the checkpoint that this state grew from, and what it costs to replay the log from there.
    pub base_sequence: Sequence,
    pub replay_weight: u64,
    /// The last commit that may have ended the retention of anything.
    pub expired_at: Sequence,
}

impl State {
    /// The state before the first commit.
    pub fn initial(created: Timestamp) -> Self {
        Self {
            sequence: Sequence(0),
            time: created,
            end: Address { segment: SegmentNumber(1), offset: SEGMENT_HEADER_BYTES },
            next_row_id: RowId(0),
            catalog: Catalog::initial(created),
            tables: RedBlackTreeMapSync::new_sync(),
            base_sequence: Sequence(0),
            replay_weight: 0,
            expired_at: Sequence(0),
        }
    }

    pub fn restore(checkpoint: Checkpoint) -> Result<Self, Inconsistency> {
        let Checkpoint { sequence, time, end, next_row_id, objects, tables } = checkpoint;
        let catalog = Catalog::of(objects);
        let mut state = Self {
            sequence,
            time,
            end,
            next_row_id,
            catalog,
            base_sequence: sequence,
            expired_at: sequence,
            ..Self::initial(time)
        };
        for SavedTable { id, head, partitions } in tables {
            state.tables.insert_mut(id, Arc::new(TableRows::restore(head, partitions)?));
        }
        Ok(state)
    }

    pub fn to_checkpoint(&self) -> Checkpoint {
        let tables = self.tables.iter().map(|(id, rows)| SavedTable {
            id: *id,
            head: rows.head.clone(),
            partitions: rows.partitions().cloned().collect(),
        });
        Checkpoint {
            sequence: self.sequence,
            time: self.time,
            end: self.end,
            next_row_id: self.next_row_id,
            objects: self.catalog.objects().cloned().collect(),
            tables: tables.collect(),
        }
    }

    pub fn rows(&self, table: ObjectId) -> Option<&Arc<TableRows>> {
        self.tables.get(&table)
    }

    pub fn tables(&self) -> impl Iterator<Item = (ObjectId, &Arc<TableRows>)> {
        self.tables.iter().map(|(id, rows)| (*id, rows))
    }

    /// A table's rows, to be changed. A new table starts with none.
    pub fn rows_mut(&mut self, table: ObjectId) -> Result<&mut TableRows, Inconsistency> {
        if !self.tables.contains_key(&table) {
            match self.catalog.get(table).map(|object| &object.definition) {
                Some(Definition::Table(_)) => self.tables.insert_mut(table, Arc::default()),
                _ => return Err("it changes a table that doesn't exist"),
            }
        }
        self.tables.get_mut(&table).map(Arc::make_mut).ok_or("it changes a table that doesn't exist")
    }

    /// Moves on by one commit, whose record starts at `link` and ends at `end`.
    pub fn apply(&mut self, commit: &Commit, link: Link, end: Address) -> Result<(), Inconsistency> {
        if commit.time <= self.time || commit.next_row_id < self.next_row_id {
            return Err("its time or its row IDs go backwards");
        }
        if commit.next_row_id >= RowId::PROVISIONAL {
            return Err("it runs out of row IDs");
        }
        commit.edits.iter().try_for_each(|edit| self.apply_edit(edit, link, commit.time))?;
        (self.sequence, self.time, self.next_row_id) = (link.sequence, commit.time, commit.next_row_id);
        self.replay_weight += COMMIT_WEIGHT + (end.offset - link.address.offset);
        self.end = end;
        Ok(())
    }

    /// The state as it would be after edits that end retention, with no commit.
    pub fn after_edits(&self, edits: &[Edit]) -> Self {
        let (mut state, link) = (self.clone(), Link { sequence: self.sequence, address: self.end });
        for edit in edits {
            let _ = state.apply_edit(edit, link, self.time);
        }
        state
    }

    fn apply_edit(&mut self, edit: &Edit, link: Link, time: Timestamp) -> Result<(), Inconsistency> {
        match edit {
            Edit::Put(object) => self.catalog.put(Arc::clone(object)),
            Edit::Purge(id) => {
                self.catalog.purge(*id);
                self.tables.remove_mut(id);
                self.expired_at = link.sequence;
            }
            Edit::Change(change) => self.apply_change(change, link, time)?,
            Edit::Expire(table, horizon) => {
                self.rows_mut(*table)?.head.horizon = **horizon;
                self.expired_at = link.sequence;
            }
            Edit::Count(table, column, given) => {
                self.rows_mut(*table)?.head.counters.insert(*column, *given);
            }
        }
        Ok(())
    }

    fn apply_change(
        &mut self,
        change: &TableChange,
        link: Link,
        time: Timestamp,
    ) -> Result<(), Inconsistency> {
        let rows = self.rows_mut(change.table)?;
        for partition in &change.added {
            rows.add(Arc::clone(partition))?;
        }
        for removal in &change.removed {
            rows.remove(removal.key, &removal.positions)?;
        }
        rows.record(change, link, time)
    }
}
