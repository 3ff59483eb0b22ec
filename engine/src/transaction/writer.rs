//! The three things that any statement does to rows: insert, update and delete.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use firndb_format::ObjectId;
use firndb_format::log::{Column, Counts, Operations, Partition, PartitionKey};
use roaring::RoaringBitmap;

use super::Transaction;
use super::counters::{self, OwnCounters};
use crate::catalog::Table;
use crate::column::check_values;
use crate::conform::Given;
use crate::engine::Pin;
use crate::error::code;
use crate::partitions::{Fetch, Part, Placement, Sink, repeated};
use crate::{Error, Name, ObjectKind, Result, defaults};

/// A statement's rows stay in the log up to this size.
pub(super) const INLINE_BYTES: usize = 64 << 10;

/// Once a transaction has put this much in the log, only rows too few for a file follow, up to a last limit.
const INLINE_BUDGET: u64 = 1 << 20;
const TINY_BYTES: usize = 4 << 10;
const TINY_BUDGET: u64 = 256 << 20;

/// Collects one statement's writes to one table. Nothing shows until [`Transaction::finish`].
pub(super) struct TableWriter {
    pub table: Table,
    pin: Arc<Pin>,
    inserts: Sink,
    updates: Sink,
    touched: BTreeMap<PartitionKey, Touched>,
    counts: Counts,
    revived: u64,
    counters: OwnCounters,
}

struct Touched {
    partition: Arc<Partition>,
    updated: RoaringBitmap,
    deleted: RoaringBitmap,
}

impl TableWriter {
    /// A column that wasn't given gets its next numbers, its default or NULL.
    pub fn insert(&mut self, rows: &Given) -> Result<()> {
        if rows.rows > 0 {
            let columns = complete(&self.table, rows, |column| {
                let numbers = counters::draw(&self.pin, &self.table, &mut self.counters, column, rows.rows)?;
                numbers.map_or_else(|| defaults::values(&self.pin, &self.table, column, rows.rows), Ok)
            })?;
            self.inserts.push(&columns, &[])?;
            self.counts.inserted += rows.rows as u64;
        }
        Ok(())
    }

    /// Gives the rows of `parts` new values, and says what their IDs are. A column that wasn't given stays.
    pub fn update(&mut self, parts: &[Part], values: &Given) -> Result<Vec<u64>> {
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        for part in parts {
            let (positions, touched) = (part.to_bitmap(), self.touch(part));
            if !(positions.is_disjoint(&touched.updated) && positions.is_disjoint(&touched.deleted)) {
                return Err(changed_twice(&self.table));
            }
            touched.updated |= positions;
        }
        let fetch = Fetch::new(&self.pin.engine.store, parts)?;
        let (columns, ids) =
            (complete(&self.table, values, |column| fetch.column(column))?, fetch.row_ids()?);
        self.updates.push(&columns, &ids)?;
        self.counts.updated += ids.len() as u64;
        Ok(ids)
    }

    /// Inserts rows that were deleted, under the IDs that they had.
    pub fn revive(&mut self, rows: &Given, ids: &[u64]) -> Result<()> {
        self.updates.push(&complete(&self.table, rows, |column| repeated(None, column, rows.rows))?, ids)?;
        self.revived += ids.len() as u64;
        Ok(())
    }

    /// A row that is deleted twice is deleted once.
    pub fn delete(&mut self, parts: &[Part]) -> Result<()> {
        for part in parts.iter().filter(|part| !part.ranges.is_empty()) {
            let (positions, touched) = (part.to_bitmap(), self.touch(part));
            if !positions.is_disjoint(&touched.updated) {
                return Err(changed_twice(&self.table));
            }
            let newly = positions.difference_len(&touched.deleted);
            touched.deleted |= positions;
            self.counts.deleted += newly;
        }
        Ok(())
    }

    fn touch(&mut self, part: &Part) -> &mut Touched {
        self.touched.entry(part.partition.key()).or_insert_with(|| Touched {
            partition: Arc::clone(&part.partition),
            updated: RoaringBitmap::new(),
            deleted: RoaringBitmap::new(),
        })
    }
}

/// Every column, checked: those that were given, and for the others what `otherwise` says.
pub(crate) fn complete(
    table: &Table,
    given: &Given,
    mut otherwise: impl FnMut(&Column) -> Result<ArrayRef>,
) -> Result<Vec<ArrayRef>> {
    let columns = table.columns().iter().zip(&given.columns).map(|(column, values)| {
        let values = values.clone().map_or_else(|| otherwise(column), Ok)?;
        check_values(&values, column, table).map(|()| values)
    });
    columns.collect()
}

pub(super) fn changed_twice(table: &Table) -> Error {
    let message = format!(
        "Duplicate row detected during DML action: one row of {} would change twice",
        table.object.name
    );
    Error::invalid(message).with_code(code::DUPLICATE_ROW)
}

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
        if self.pending.tables.get(&table.object.id).is_some_and(|draft| draft.is_sealed) {
            return Err(Error::invalid(format!(
                "This transaction wrote to {name} and then created a stream on it. Commit before writing more."
            )));
        }
        Ok(table)
    }

    /// A writer for `table` as it is now.
    pub(super) fn writer(&self, table: &Table) -> Result<TableWriter> {
        let table = Table::of(&table.object, &self.state)?;
        let placement = match self.pending.inline_bytes {
            ..INLINE_BUDGET => Placement::InlineUpTo(INLINE_BYTES),
            INLINE_BUDGET..TINY_BUDGET => Placement::InlineUpTo(TINY_BYTES),
            TINY_BUDGET.. => Placement::Files,
        };
        Ok(TableWriter {
            inserts: Sink::fresh(&self.pin, &table, placement, self.next_row_id()),
            updates: Sink::with_ids(&self.pin, &table, placement),
            counters: self
                .pending
                .tables
                .get(&table.object.id)
                .map(|draft| draft.counters.clone())
                .unwrap_or_default(),
            table,
            pin: Arc::clone(&self.pin),
            touched: BTreeMap::new(),
            counts: Counts::default(),
            revived: 0,
        })
    }

    /// Makes a writer's work part of the transaction. `merge_key` is the key by which its rows were looked for, if
    /// they were.
    pub(super) fn finish(
        &mut self,
        writer: TableWriter,
        operations: Operations,
        merge_key: Option<&[Column]>,
    ) -> Result<Counts> {
        let TableWriter { table, inserts, updates, touched, mut counts, revived, counters, .. } = writer;
        self.pending.inserted_rows += counts.inserted;
        counts.inserted += revived;
        if counts == Counts::default() {
            return Ok(counts);
        }
        let mut added = inserts.finish()?;
        added.extend(updates.finish()?);
        let removed =
            touched.into_values().map(|touched| (touched.partition, touched.updated | touched.deleted));
        self.change_rows(table.object.id, added, removed.collect())?;
        self.edit_draft(table.object.id, |draft| {
            draft.operations |= operations;
            draft.counts += counts;
            draft.counters = counters;
        });
        if let Some(key) = merge_key {
            self.edit_lookups(table.object.id, |lookups| lookups.note_key(key, Vec::new()));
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
        // Numbers are reserved outside any snapshot, so those that this transaction drew are only in the latest state.
        let counters = self.pin.engine.log.known().rows(source).map(|rows| rows.head.counters.clone());
        let counters =
            counters.or_else(|| self.pending.tables.get(&source).map(|draft| draft.counters.clone()));
        self.edit_draft(table, |draft| {
            (draft.operations, draft.counts.inserted, draft.counters) =
                (Operations::CLONE, rows, counters.unwrap_or_default());
        });
        Ok(())
    }

    /// Says how many numbers the identity columns of a new table have given out.
    pub(crate) fn set_counters(&mut self, table: ObjectId, counters: OwnCounters) {
        self.edit_draft(table, |draft| draft.counters = counters);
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
        self.edit_draft(table, |draft| {
            draft.added.extend(added);
            for (partition, mut positions) in removed {
                draft.removed.get(&partition.key()).into_iter().for_each(|(_, earlier)| positions |= earlier);
                draft.removed.insert_mut(partition.key(), (partition, positions));
            }
        });
        Ok(())
    }
}
