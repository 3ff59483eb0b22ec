//! The three things that any statement does to rows: insert, update and delete.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::ArrayRef;
use firndb_format::log::{Counts, Partition, PartitionKey};
use firndb_format::{ColumnId, ObjectId, RowId};
use roaring::RoaringBitmap;

use super::{OwnCounters, counters};
use crate::base::code;
use crate::conform::{InputRows, complete};
use crate::engine::{Pin, defaults};
use crate::partitions::{Fetch, Placement, Selection, Sink, repeated};
use crate::state::Table;
use crate::{Error, Result};

/// Collects one statement's writes to one table. Nothing shows until the transaction takes them.
pub(crate) struct TableWriter {
    pub table: Table,
    pin: Arc<Pin>,
    inserts: Sink,
    updates: Sink,
    touched: BTreeMap<PartitionKey, Touched>,
    counts: Counts,
    revived: u64,
    counters: OwnCounters,
    /// The columns that an update or a restore has given new values.
    assigned: BTreeSet<ColumnId>,
}

struct Touched {
    partition: Arc<Partition>,
    updated: RoaringBitmap,
    deleted: RoaringBitmap,
}

/// What a [`TableWriter`] has done.
pub(crate) struct Written {
    pub table: ObjectId,
    pub added: Vec<Arc<Partition>>,
    pub removed: Vec<(Arc<Partition>, RoaringBitmap)>,
    pub counts: Counts,
    /// How many of the inserted rows need an ID. A row that a restore brings back has one already.
    pub new_row_ids: u64,
    pub counters: OwnCounters,
    pub assigned: BTreeSet<ColumnId>,
}

impl TableWriter {
    /// New rows get the IDs from `first_row` on.
    pub fn new(
        pin: &Arc<Pin>,
        table: Table,
        placement: Placement,
        first_row: RowId,
        counters: OwnCounters,
    ) -> Self {
        Self {
            inserts: Sink::fresh(pin, &table, placement, first_row),
            updates: Sink::with_ids(pin, &table, placement),
            table,
            pin: Arc::clone(pin),
            touched: BTreeMap::new(),
            counts: Counts::default(),
            revived: 0,
            assigned: BTreeSet::new(),
            counters,
        }
    }

    /// Writes the last partitions, and waits for all.
    pub fn finish(self) -> Result<Written> {
        let mut added = self.inserts.finish()?;
        added.extend(self.updates.finish()?);
        let removed =
            self.touched.into_values().map(|touched| (touched.partition, touched.updated | touched.deleted));
        let mut counts = self.counts;
        counts.inserted += self.revived;
        Ok(Written {
            table: self.table.object.id,
            added,
            removed: removed.collect(),
            counts,
            new_row_ids: self.counts.inserted,
            counters: self.counters,
            assigned: self.assigned,
        })
    }

    /// Inserts rows. A column that they lack gets its next identity values, its default or NULL.
    pub fn insert(&mut self, rows: &InputRows) -> Result<()> {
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

    /// Gives the rows of `selections` new values, and says what their IDs are. A column that wasn't given stays.
    pub fn update(&mut self, selections: &[Selection], values: &InputRows) -> Result<Vec<u64>> {
        self.update_known(selections, values, &[])
    }

    /// The same, where the caller may have read the rows' `old` values already, in every column.
    pub fn update_known(
        &mut self,
        selections: &[Selection],
        values: &InputRows,
        old: &[ArrayRef],
    ) -> Result<Vec<u64>> {
        if selections.is_empty() {
            return Ok(Vec::new());
        }
        let mut values = values.clone();
        for (at, (column, given)) in self.table.columns().iter().zip(&mut values.columns).enumerate() {
            match given {
                Some(_) => _ = self.assigned.insert(column.id),
                None => *given = old.get(at).cloned(),
            }
        }
        for selection in selections {
            let (positions, touched) = (selection.to_bitmap(), self.touch(selection));
            if !(positions.is_disjoint(&touched.updated) && positions.is_disjoint(&touched.deleted)) {
                return Err(changed_twice(&self.table));
            }
            touched.updated |= positions;
        }
        let fetch = Fetch::new(&self.pin.engine.store, selections)?;
        let (columns, ids) =
            (complete(&self.table, &values, |column| fetch.column(column))?, fetch.row_ids()?);
        self.updates.push(&columns, &ids)?;
        self.counts.updated += ids.len() as u64;
        Ok(ids)
    }

    /// Inserts rows that were deleted, under the IDs that they had.
    pub fn revive(&mut self, rows: &InputRows, ids: &[u64]) -> Result<()> {
        self.updates.push(&complete(&self.table, rows, |column| repeated(None, column, rows.rows))?, ids)?;
        self.revived += ids.len() as u64;
        self.assigned.extend(self.table.columns().iter().map(|column| column.id).filter(|_| !ids.is_empty()));
        Ok(())
    }

    /// Deletes rows. A row that is named twice counts once.
    pub fn delete(&mut self, selections: &[Selection]) -> Result<()> {
        for selection in selections.iter().filter(|selection| !selection.ranges.is_empty()) {
            let (positions, touched) = (selection.to_bitmap(), self.touch(selection));
            if !positions.is_disjoint(&touched.updated) {
                return Err(changed_twice(&self.table));
            }
            let newly = positions.difference_len(&touched.deleted);
            touched.deleted |= positions;
            self.counts.deleted += newly;
        }
        Ok(())
    }

    fn touch(&mut self, selection: &Selection) -> &mut Touched {
        self.touched.entry(selection.partition.key()).or_insert_with(|| Touched {
            partition: Arc::clone(&selection.partition),
            updated: RoaringBitmap::new(),
            deleted: RoaringBitmap::new(),
        })
    }
}

pub(crate) fn changed_twice(table: &Table) -> Error {
    let message = format!(
        "Duplicate row detected during DML action: one row of {} would change twice",
        table.object.name
    );
    Error::invalid(message).with_code(code::DUPLICATE_ROW)
}
