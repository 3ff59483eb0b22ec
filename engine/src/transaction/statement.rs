//! Starting a statement's write to a table, and making the result part of the transaction.

use std::sync::Arc;

use firndb_format::ObjectId;
use firndb_format::log::{Column, Counts, Index, Operations, Partition};
use roaring::RoaringBitmap;

use super::{PendingTable, Transaction};
use crate::base::code;
use crate::partitions::{INLINE_BYTES, Placement};
use crate::state::Table;
use crate::write::{Lookups, OwnCounters, TableWriter, Written, unique};
use crate::{Error, Name, ObjectKind, Result};

/// Once a transaction has put `INLINE_BUDGET` bytes in the log, only statements of up to `TINY_BYTES` go there. Past
/// `TINY_BUDGET`, all go into files.
const INLINE_BUDGET: u64 = 1 << 20;
const TINY_BYTES: usize = 4 << 10;
const TINY_BUDGET: u64 = 256 << 20;

impl Transaction {
    /// The table that a statement is to write to.
    pub(super) fn target(&self, name: &Name) -> Result<Table> {
        self.pin.engine.refuse_fork()?;
        self.pin.engine.log.refuse_read_only()?;
        let table =
            self.resolve_table(name).map_err(|missing| match self.object(ObjectKind::Stream, name) {
                Ok(stream) => {
                    let message =
                        format!("Stream '{}' can't be written to: write to its table.", stream.name());
                    Error::invalid(message).with_code(code::WRITE_TO_STREAM)
                }
                Err(_) => missing,
            })?;
        self.refuse_dynamic(&table)?;
        if self.pending.tables.get(&table.object.id).is_some_and(|pending| pending.is_sealed) {
            return Err(Error::invalid(format!(
                "This transaction wrote to {name} and then created a stream on it. Commit before writing more."
            )));
        }
        Ok(table)
    }

    pub(super) fn refuse_on_event_table(&self, table: ObjectId, cause: &str) -> Result<()> {
        let catalog = &self.state.catalog;
        match catalog.get(table).filter(|table| crate::property::is_on(table, crate::property::EVENT)) {
            Some(table) => {
                Err(Error::invalid(format!("{} is an event table, so {cause}", catalog.full_name(table))))
            }
            None => Ok(()),
        }
    }

    /// A writer for `table` as it is now.
    pub(super) fn writer(&self, table: &Table) -> Result<TableWriter> {
        let table = Table::of(&table.object, &self.state)?;
        let placement = match self.pending.inline_bytes {
            ..INLINE_BUDGET => Placement::InlineUpTo(INLINE_BYTES),
            INLINE_BUDGET..TINY_BUDGET => Placement::InlineUpTo(TINY_BYTES),
            TINY_BUDGET.. => Placement::Files,
        };
        let counters = self.pending.tables.get(&table.object.id).map(|pending| pending.counters.clone());
        Ok(TableWriter::new(&self.pin, table, placement, self.next_row_id(), counters.unwrap_or_default()))
    }

    /// Makes a writer's work part of the transaction, and checks the table's enforced keys. `merge_key` is the key by which
    /// its rows were looked for, if they were.
    pub(super) fn finish(
        &mut self,
        writer: TableWriter,
        operations: Operations,
        merge_key: Option<&[Column]>,
    ) -> Result<Counts> {
        let (table, written) = (writer.table.clone(), writer.finish()?);
        // A merge can't repeat the key that it matches on, nor an update one whose columns it leaves alone.
        let may_repeat = |index: &&Index| {
            let is_merged = merge_key.is_some_and(|key| {
                key.len() == index.columns.len()
                    && key.iter().all(|column| index.columns.contains(&column.id))
            });
            !is_merged
                && (written.counts.inserted > 0
                    || index.columns.iter().any(|id| written.assigned.contains(id)))
        };
        let keys: Vec<_> = table.enforced_keys().filter(may_repeat).collect();
        let first = self.partitions_added(written.table);
        let counts = self.take_written(written, operations, merge_key)?;
        self.check_keys(&table, keys, first).map(|()| counts)
    }

    /// How many partitions the transaction has added to a table so far.
    pub(super) fn partitions_added(&self, table: ObjectId) -> usize {
        self.pending.tables.get(&table).map_or(0, |pending| pending.added.len())
    }

    /// The partitions that the transaction has added to a table, after the first `skipped`.
    pub(super) fn added_after(&self, table: ObjectId, skipped: usize) -> Vec<Arc<Partition>> {
        let Some(PendingTable { added, .. }) = self.pending.tables.get(&table) else { return Vec::new() };
        (skipped..added.len()).filter_map(|at| added.get(at).cloned()).collect()
    }

    /// Fails if a row that was written after the first `skipped` added partitions repeats a value of one of `keys`.
    pub(super) fn check_keys<'a>(
        &self,
        table: &Table,
        keys: impl IntoIterator<Item = &'a Index>,
        skipped: usize,
    ) -> Result<()> {
        for index in keys {
            let (table, added) =
                (Table::of(&table.object, &self.state)?, self.added_after(table.object.id, skipped));
            unique::check_added(&self.pin.engine, &table, index, &added)?;
        }
        Ok(())
    }

    /// Makes what a writer wrote part of the transaction. The caller checks the keys.
    pub(super) fn take_written(
        &mut self,
        Written { table, added, removed, counts, new_row_ids, counters, assigned }: Written,
        operations: Operations,
        merge_key: Option<&[Column]>,
    ) -> Result<Counts> {
        if counts.updated > 0 {
            self.refuse_on_event_table(table, "its rows can't be updated")?;
        }
        self.pending.inserted_rows += new_row_ids;
        if counts == Counts::default() {
            return Ok(counts);
        }
        self.change_rows(table, added, removed)?;
        self.edit_pending_table(table, |pending| {
            pending.operations |= operations;
            pending.counts += counts;
            pending.counters = counters;
            pending.assigned.extend(assigned);
        });
        if let Some(key) = merge_key {
            self.edit_lookups(table, |lookups| lookups.note_key(key, Vec::new()));
        }
        Ok(counts)
    }

    /// Gives a new table the partitions of its source, each with its deleted positions.
    pub(crate) fn inherit(
        &mut self,
        table: ObjectId,
        source: ObjectId,
        partitions: Vec<(Arc<Partition>, Option<Arc<RoaringBitmap>>)>,
    ) -> Result<()> {
        let removed = partitions.iter().filter_map(|(partition, deleted)| {
            Some((Arc::clone(partition), RoaringBitmap::clone(deleted.as_ref()?)))
        });
        let removed = removed.collect();
        self.change_rows(table, partitions.into_iter().map(|(partition, _)| partition).collect(), removed)?;
        let rows = self.state.rows(table).map_or(0, |rows| rows.sizes.rows);
        // Identity values are reserved by commits of their own, so those that this transaction drew show only in the
        // latest state.
        let counters = self.pin.engine.log.known().rows(source).map(|rows| rows.head.counters.clone());
        let counters =
            counters.or_else(|| self.pending.tables.get(&source).map(|pending| pending.counters.clone()));
        self.edit_pending_table(table, |pending| {
            (pending.operations, pending.counts.inserted, pending.counters) =
                (Operations::CLONE, rows, counters.unwrap_or_default());
        });
        Ok(())
    }

    /// Says how many numbers the identity columns of a new table have given out.
    pub(crate) fn set_counters(&mut self, table: ObjectId, counters: OwnCounters) {
        self.edit_pending_table(table, |pending| pending.counters = counters);
    }

    /// Adds partitions and deletes positions, in the private state and in what will be committed.
    pub(crate) fn change_rows(
        &mut self,
        table: ObjectId,
        added: Vec<Arc<Partition>>,
        removed: Vec<(Arc<Partition>, RoaringBitmap)>,
    ) -> Result<()> {
        let rows = self.state_mut().rows_mut(table).map_err(Error::invalid)?;
        added.iter().try_for_each(|partition| rows.add(Arc::clone(partition))).map_err(Error::invalid)?;
        let mut remove =
            |(partition, positions): &(Arc<Partition>, _)| rows.remove(partition.key(), positions);
        removed.iter().try_for_each(&mut remove).map_err(Error::invalid)?;
        self.pending.inline_bytes +=
            added.iter().filter(|p| p.is_inline()).map(|p| p.stored_bytes()).sum::<u64>();
        self.edit_pending_table(table, |pending| {
            pending.added.extend(added);
            for (partition, mut positions) in removed {
                if let Some((_, earlier)) = pending.removed.get(&partition.key()) {
                    positions |= earlier;
                }
                pending.removed.insert_mut(partition.key(), (partition, positions));
            }
        });
        Ok(())
    }

    pub(super) fn edit_lookups(&mut self, table: ObjectId, edit: impl FnOnce(&mut Lookups)) {
        let mut lookups = self.pending.lookups.get(&table).cloned().unwrap_or_default();
        edit(&mut lookups);
        self.pending.lookups.insert_mut(table, lookups);
    }

    pub(super) fn note_whole_table(&mut self, table: ObjectId, operation: Operations) {
        self.edit_lookups(table, |lookups| lookups.of_whole_table |= operation);
    }
}
