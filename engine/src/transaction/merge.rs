//! Merging and mirroring rows by key.

use std::sync::Arc;

use arrow_schema::DataType;
use firndb_format::log::{Column, Counts, Operations};

use super::Transaction;
use crate::conform::InputRows;
use crate::state::Table;
use crate::values::shape::is_text;
use crate::write::{Merge, unique};
use crate::{Error, IntoBatch, MergeOptions, Merged, Name, Result};

/// Merging by key. Keys match if they are not distinct: NULL matches NULL, except that a unique key refuses it.
///
/// Two transactions that merge the same key conflict, so that only one inserts it. A mirror conflicts with any merge or
/// overwrite that committed before it.
impl Transaction {
    /// Updates the rows whose key is among `rows`, and inserts the rest of `rows`. A column that they lack
    /// keeps its value in an update. It fails if `rows` has a key twice.
    pub fn merge(
        &mut self,
        table: impl Into<Name>,
        key: &[&str],
        rows: impl IntoIterator<Item = impl IntoBatch>,
    ) -> Result<Counts> {
        Ok(self.merge_with(table, key, rows, &MergeOptions::default())?.counts)
    }

    /// Makes the table equal to `rows` with the fewest changes: like [`merge`](Self::merge), but it leaves
    /// equal rows alone and deletes those whose key `rows` lacks. It fails if that is more than the table's
    /// [limit](crate::property::MAX_DELETE).
    pub fn mirror(
        &mut self,
        table: impl Into<Name>,
        key: &[&str],
        rows: impl IntoIterator<Item = impl IntoBatch>,
    ) -> Result<Counts> {
        Ok(self.merge_with(table, key, rows, &MergeOptions::default().mirror(true))?.counts)
    }

    /// A [`merge`](Self::merge) or a [`mirror`](Self::mirror), with a choice of what to do about repeated keys and about
    /// deletes.
    pub fn merge_with(
        &mut self,
        table: impl Into<Name>,
        key: &[&str],
        rows: impl IntoIterator<Item = impl IntoBatch>,
        options: &MergeOptions,
    ) -> Result<Merged> {
        let (before, engine) = (self.target(&table.into())?, Arc::clone(&self.pin.engine));
        let key = before.key(key)?;
        if !options.mirror {
            self.refuse_respelled_key(&before, &key)?;
        }
        let mut batches = rows.into_iter().map(|batch| {
            let rows = InputRows::of(&batch.into_batch()?, &before)?;
            unique::refuse_null_match(&before, &key, &rows).map(|()| rows)
        });
        self.atomically(|tx| {
            let (mut writer, first_row) = (tx.writer(&before)?, tx.next_row_id());
            let mut merge = Merge::new(&engine, &before, &key, options);
            let mut merged = merge.write(&mut writer, &mut batches)?;
            merged.counts = tx.finish(writer, Operations::MERGE, Some(&key))?;
            merge.refuse_repeated_inserts(&Table::of(&before.object, &tx.state)?, first_row)?;
            if options.mirror {
                tx.note_whole_table(before.object.id, Operations::MERGE);
            }
            Ok(merged)
        })
    }

    /// A load that has just made a key text spells its stored values in one way, as `1.0`, and its rows perhaps in another, as `1`. A
    /// merge would then keep both.
    fn refuse_respelled_key(&self, table: &Table, key: &[Column]) -> Result<()> {
        for column in key.iter().filter(|column| column.is_guessed && is_text(column.field.data_type())) {
            let committed = self
                .pin
                .state
                .catalog
                .get(table.object.id)
                .and_then(|it| Table::of(it, &self.pin.state).ok());
            let mut before =
                committed.iter().filter(|table| table.rows.sizes.rows > 0).flat_map(Table::columns);
            let has_spellings =
                |it: &DataType| !(is_text(it) || it.is_integer() || it.is_null() || *it == DataType::Date32);
            if let Some(old) = before.find(|old| old.id == column.id && has_spellings(old.field.data_type()))
            {
                return Err(Error::invalid(format!(
                    "The key's column {} would change from {} to text, and its stored values might then be spelled otherwise than \
                     the rows' and not match. Correct the value that doesn't fit, or mirror the rows",
                    column.field.name(),
                    old.field.data_type()
                )));
            }
        }
        Ok(())
    }
}
