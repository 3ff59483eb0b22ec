//! Inserting, updating and deleting rows.

use std::sync::Arc;

use arrow_array::{RecordBatch, UInt64Array};
use firndb_format::log::{Counts, Operations};
use firndb_format::objects::hidden_tables::LOADS;

use super::Transaction;
use crate::conform::InputRows;
use crate::partitions::{Fetch, Selection, Store, batched};
use crate::read::{Access, Predicate, assemble, find_by_ids};
use crate::state::Table;
use crate::write::{TableWriter, changed_twice, hashes_of_given};
use crate::{Error, Filter, IntoBatch, Name, Result};

/// One step of [`Transaction::edit_rows`]. Row IDs come from [`Scan::with_row_ids`](crate::Scan::with_row_ids).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RowEdit {
    /// Inserts these rows.
    Insert(RecordBatch),
    /// Gives the rows with these IDs the values in the batch, row for row. Columns that it lacks stay.
    Update(UInt64Array, RecordBatch),
    /// Deletes the rows with these IDs.
    Delete(UInt64Array),
    /// Says that the merge looked for these values of its key, whatever it did then: one for each row of its join. The
    /// columns have the key's names, and any types that can be cast to the key's.
    LookedUp(RecordBatch),
}

/// Writing rows.
///
/// Batches are pulled one at a time, so any number fit in bounded memory. Their columns match the table's by
/// name. Values are cast where nothing is lost, and refused where something would be.
impl Transaction {
    /// Inserts rows. A column that they lack gets its default, or else NULL. Appends conflict with each other only
    /// over a value of an enforced key.
    pub fn append(
        &mut self,
        table: impl Into<Name>,
        rows: impl IntoIterator<Item = impl IntoBatch>,
    ) -> Result<Counts> {
        self.statement(&table.into(), Operations::INSERT, |writer, _| insert_all(writer, rows))
    }

    /// [Appends](Self::append) rows, and gives back some of their columns as they were stored, row for row. This is how to
    /// learn the values that an identity column or a default gave them.
    pub fn append_returning(
        &mut self,
        table: impl Into<Name>,
        rows: impl IntoIterator<Item = impl IntoBatch>,
        columns: &[&str],
    ) -> Result<RecordBatch> {
        let name = table.into();
        let table = self.target(&name)?;
        let (columns, first) = (table.select(columns)?, self.partitions_added(table.object.id));
        self.atomically(|tx| {
            tx.append(&name, rows)?;
            let added: Vec<_> =
                tx.added_after(table.object.id, first).into_iter().map(Selection::whole).collect();
            let fetch = Fetch::new(&tx.pin.engine.store, &added)?;
            assemble(&table.schema_of(&columns, None), fetch.columns(&columns)?, fetch.rows)
        })
    }

    /// Deletes every row and inserts these. Of two concurrent overwrites of a table, the later to commit conflicts.
    pub fn overwrite(
        &mut self,
        table: impl Into<Name>,
        rows: impl IntoIterator<Item = impl IntoBatch>,
    ) -> Result<Counts> {
        self.statement(&table.into(), Operations::OVERWRITE, |writer, _| {
            delete_all(writer)?;
            insert_all(writer, rows)
        })
    }

    /// Deletes every row, and forgets which files COPY has loaded into the table.
    pub fn truncate(&mut self, table: impl Into<Name>) -> Result<Counts> {
        let table = table.into();
        let catalog = &self.state.catalog;
        let records = catalog.hidden_tables(self.target(&table)?.object.id, LOADS.label);
        let records: Vec<_> = records.map(|(record, _)| catalog.full_name(record)).collect();
        self.atomically(|tx| {
            for record in &records {
                tx.statement(record, Operations::TRUNCATE, |writer, _| delete_all(writer))?;
            }
            tx.statement(&table, Operations::TRUNCATE, |writer, _| delete_all(writer))
        })
    }

    /// Deletes the rows for which `filter` is true.
    pub fn delete(&mut self, table: impl Into<Name>, filter: Filter) -> Result<Counts> {
        self.statement(&table.into(), Operations::DELETE, |writer, store| {
            for_each_match(&writer.table.clone(), store, &filter, |selections| writer.delete(selections))
        })
    }

    /// Updates the rows for which `filter` is true. `set` gets them a batch at a time, and gives back the
    /// columns that are to change, row for row.
    pub fn update(
        &mut self,
        table: impl Into<Name>,
        filter: Filter,
        mut set: impl FnMut(&RecordBatch) -> Result<RecordBatch>,
    ) -> Result<Counts> {
        self.statement(&table.into(), Operations::UPDATE, |writer, store| {
            let table = writer.table.clone();
            let schema = table.schema_of(table.columns(), None);
            for_each_match(&table, store, &filter, |selections| {
                let fetch = Fetch::new(store, selections)?;
                let old = assemble(&schema, fetch.columns(table.columns())?, fetch.rows)?;
                let new = InputRows::of(&set(&old)?, &table)?;
                same_length(new.rows, old.num_rows())?;
                writer.update_known(selections, &new, old.columns()).map(drop)
            })
        })
    }

    /// Inserts, updates and deletes rows by their IDs, as one statement. It fails if an ID is not in the table,
    /// or if a row would be updated twice, or both updated and deleted.
    ///
    /// If the edits were decided by looking rows up, name the key: the commit then conflicts with any other merge that
    /// writes one of the keys that this one wrote or [looked up](RowEdit::LookedUp). An empty key stands for a match that no
    /// columns describe, which conflicts with every other merge.
    pub fn edit_rows(
        &mut self,
        table: impl Into<Name>,
        merge_key: Option<&[&str]>,
        edits: impl IntoIterator<Item = Result<RowEdit>>,
    ) -> Result<Counts> {
        let table = self.target(&table.into())?;
        let key = merge_key.filter(|key| !key.is_empty()).map(|key| table.key(key)).transpose()?;
        self.atomically(|tx| {
            let (mut writer, store) = (tx.writer(&table)?, &tx.pin.engine.store);
            let (mut operations, mut looked_up) = (Operations::default(), Vec::new());
            for edit in edits {
                operations |= match edit? {
                    RowEdit::Insert(rows) => insert_all(&mut writer, [rows]).map(|()| Operations::INSERT)?,
                    RowEdit::Delete(ids) => writer
                        .delete(&find_by_ids(&table, store, &ids)?.selections)
                        .map(|()| Operations::DELETE)?,
                    RowEdit::Update(ids, values) => {
                        same_length(values.num_rows(), ids.len())?;
                        let found = find_by_ids(&table, store, &ids)?;
                        if found.matched.len() < ids.len() {
                            return Err(changed_twice(&table));
                        }
                        writer.update(
                            &found.selections,
                            &InputRows::of(&values, &table)?.take(&found.matched)?,
                        )?;
                        Operations::UPDATE
                    }
                    RowEdit::LookedUp(keys) => {
                        let key = key
                            .as_deref()
                            .ok_or_else(|| Error::invalid("Only a merge with a key looks rows up"))?;
                        looked_up.extend(hashes_of_given(&table, key, &keys)?);
                        Operations::MERGE
                    }
                };
            }
            if merge_key.is_none() {
                return tx.finish(writer, operations, None);
            }
            let counts = tx.finish(writer, Operations::MERGE, None)?;
            tx.edit_lookups(table.object.id, |lookups| match &key {
                None => lookups.of_whole_table |= Operations::MERGE,
                Some(key) => {
                    if looked_up.len() as u64 > counts.inserted + counts.updated + counts.deleted {
                        lookups.note_rows_left_alone();
                    }
                    lookups.note_key(key, looked_up);
                }
            });
            Ok(counts)
        })
    }

    fn statement(
        &mut self,
        table: &Name,
        operation: Operations,
        work: impl FnOnce(&mut TableWriter, &Arc<Store>) -> Result<()>,
    ) -> Result<Counts> {
        let mut writer = self.writer(&self.target(table)?)?;
        work(&mut writer, &self.pin.engine.store)?;
        let id = writer.table.object.id;
        let counts = self.atomically(|tx| tx.finish(writer, operation, None))?;
        if operation.meets(Operations::OVERWRITE | Operations::TRUNCATE) {
            self.note_whole_table(id, operation);
        }
        Ok(counts)
    }
}

fn insert_all(writer: &mut TableWriter, rows: impl IntoIterator<Item = impl IntoBatch>) -> Result<()> {
    rows.into_iter().try_for_each(|batch| writer.insert(&InputRows::of(&batch.into_batch()?, &writer.table)?))
}

fn delete_all(writer: &mut TableWriter) -> Result<()> {
    writer.delete(&writer.table.rows.partitions().map(Selection::live).collect::<Vec<_>>())
}

fn for_each_match(
    table: &Table,
    store: &Arc<Store>,
    filter: &Filter,
    mut work: impl FnMut(&[Selection]) -> Result<()>,
) -> Result<()> {
    let predicate = Arc::new(Predicate::bind(filter, table)?);
    let access = Access::choose(table, Some(&predicate))?;
    for selections in
        batched(access.candidates(Arc::clone(store), table.clone(), Some(Arc::clone(&predicate))))
    {
        let matches = predicate.select(store, selections?)?;
        if !matches.is_empty() {
            work(&matches)?;
        }
    }
    Ok(())
}

fn same_length(values: usize, rows: usize) -> Result<()> {
    if values == rows {
        Ok(())
    } else {
        Err(Error::invalid(format!("An update has {values} new rows for {rows} old ones")))
    }
}
