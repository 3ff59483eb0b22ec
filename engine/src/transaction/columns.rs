//! Changing a table's columns. No row is rewritten: partitions know columns by ID, and are read as today's.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::{DataType, Field};
use bytes::Bytes;
use firndb_format::log::{Alteration, Column, Definition, Object, Operations, TableDefinition};
use firndb_format::{ColumnId, inline};

use super::Transaction;
use super::indexes::fit_indexes;
use crate::base::code;
use crate::changes::check_streamable;
use crate::conform::{check_columns, new_column};
use crate::state::Table;
use crate::values::widens;
use crate::write::OWN_COMMIT;
use crate::{Error, Filter, Name, Result, Value, column, property};

/// How many changes of its columns a table remembers for its consumers.
const REMEMBERED_ALTERATIONS: usize = 1000;

/// Changing columns. Each change gives the table a new version, and streams, the feed and time travel then show all
/// rows with the new columns.
impl Transaction {
    /// Adds a last column. The rows that are there, and those that are later inserted without it, have `default`.
    pub fn add_column(
        &mut self,
        table: impl Into<Name>,
        field: &Field,
        default: Option<Value>,
    ) -> Result<()> {
        let table = self.resolve_table(&table.into())?;
        let mut definition = TableDefinition::clone(&table.definition);
        let mut column = new_column(definition.next_column, field)?;
        column.default = stored_default(&column, &table, default)?;
        column.fill = column.default.clone();
        column.was_nullable = !field.is_nullable() && column.fill.is_none();
        if (column.was_nullable || field.metadata().contains_key(column::IDENTITY))
            && table.rows.sizes.rows > 0
        {
            let message = format!(
                "Column {} would have no value in the rows that table {} has: give it a default, or allow NULL.",
                field.name(),
                table.object.name
            );
            return Err(Error::invalid(message).with_code(code::NULL_NOT_ALLOWED));
        }
        definition.next_column = ColumnId(
            definition
                .next_column
                .0
                .checked_add(1)
                .ok_or_else(|| Error::invalid("The table has run out of column IDs"))?,
        );
        definition.columns.push(column);
        check_columns(&definition.columns)?;
        self.redefine(&table, definition)
    }

    /// Drops a column, with any declared key, secondary index or clustering key that it is part of. A column of an enforced
    /// key can't be dropped. Its values leave the disk as partitions are compacted.
    pub fn drop_column(&mut self, table: impl Into<Name>, column: &str) -> Result<()> {
        let table = self.resolve_table(&table.into())?;
        let mut definition = TableDefinition::clone(&table.definition);
        definition.columns.remove(table.column(column)?.0);
        check_columns(&definition.columns)?;
        self.redefine(&table, definition)
    }

    /// Renames a column.
    pub fn rename_column(&mut self, table: impl Into<Name>, column: &str, new_name: &str) -> Result<()> {
        self.edit_column(&table.into(), column, |column, _| {
            column.field = Arc::new(Field::clone(&column.field).with_name(new_name));
            Ok(())
        })
    }

    /// Gives a column a type that holds every value of its present one, and raises or lifts its
    /// [`MAX_LENGTH`](column::MAX_LENGTH).
    pub fn widen_column(
        &mut self,
        table: impl Into<Name>,
        column: &str,
        data_type: &DataType,
        max_length: Option<usize>,
    ) -> Result<()> {
        self.edit_column(&table.into(), column, |column, _| {
            let (name, from) = (column.field.name(), column.field.data_type());
            if !widens(from, data_type) {
                return Err(Error::invalid(format!("Column {name} can't change from {from} to {data_type}, which doesn't hold all its values.")));
            }
            if let Some(new) = max_length
                && column::max_length(&column.field)?.is_none_or(|old| new < old)
            {
                return Err(Error::invalid(format!("Column {name} can't be shortened to {new}.")));
            }
            column.is_guessed = false;
            retype(column, data_type, max_length)
        })
    }

    /// Gives a column any type that its values allow, and sets or lifts its [`MAX_LENGTH`](column::MAX_LENGTH). The
    /// type is declared from then on.
    ///
    /// Every value must stay the same, in the rows of today and in those that time travel or a stream can still read. A
    /// value of any type can become text or a VARIANT, and text can become the number, boolean, date or time that it
    /// spells. This reads the column, unless the new type holds all of the old. It writes no row, so no stream gives one.
    pub fn change_column_type(
        &mut self,
        table: impl Into<Name>,
        column: &str,
        data_type: &DataType,
        max_length: Option<usize>,
    ) -> Result<()> {
        let name = table.into();
        self.atomically(|tx| {
            let had = column::max_length(&tx.resolve_table(&name)?.column(column)?.1.field)?;
            tx.convert_column(&name, column, data_type, max_length)?;
            tx.edit_column(&name, column, |column, _| {
                column.is_guessed = false;
                Ok(())
            })?;
            if max_length.is_some_and(|new| had.is_none_or(|old| new < old)) {
                let table = tx.resolve_table(&name)?;
                for batch in tx.scan(&name)?.columns(&[column])? {
                    column::check_length(batch?.column(0), table.column(column)?.1, &table)?;
                }
            }
            Ok(())
        })
    }

    /// Changes a column's type, if its values allow it.
    pub(super) fn convert_column(
        &mut self,
        name: &Name,
        column: &str,
        to: &DataType,
        max_length: Option<usize>,
    ) -> Result<()> {
        let table = self.resolve_table(name)?;
        let (_, own) = table.column(column)?;
        let to = new_column(own.id, &Field::new(column, to.clone(), true))?.field.data_type().clone();
        if let Some(cause) = self.stored_values(&table).obstacle(own, &to)? {
            let (column, from) = (own.field.name(), own.field.data_type());
            let message = format!("Column {column} can't change from {from} to {to}: {cause}");
            return Err(Error::invalid(message).with_code(code::TYPE_CHANGE));
        }
        self.edit_column(name, column, |column, _| retype(column, &to, max_length))
    }

    /// Allows NULL in a column, or forbids it if no row has it now. The table's past may still hold it.
    pub fn set_nullable(&mut self, table: impl Into<Name>, column: &str, nullable: bool) -> Result<()> {
        let table = table.into();
        if !nullable && self.has_null(&table, column)? {
            let message = format!("Column {column} of table {table} can't be made NOT NULL: it holds NULL.");
            return Err(Error::invalid(message).with_code(code::NULL_NOT_ALLOWED));
        }
        self.edit_column(&table, column, |column, _| {
            column.was_nullable = !nullable && (column.was_nullable || column.field.is_nullable());
            column.field = Arc::new(Field::clone(&column.field).with_nullable(nullable));
            Ok(())
        })
    }

    /// Sets or drops the value of a column in rows that are inserted without it, in place of any default that SQL gave it.
    /// The rows that are there stay.
    pub fn set_default(
        &mut self,
        table: impl Into<Name>,
        column: &str,
        default: Option<Value>,
    ) -> Result<()> {
        self.edit_column(&table.into(), column, |column, table| {
            column.default = stored_default(column, table, default)?;
            Arc::make_mut(&mut column.field).metadata_mut().remove(column::DEFAULT);
            Ok(())
        })
    }

    fn has_null(&self, table: &Name, column: &str) -> Result<bool> {
        let nulls = self.scan(table)?.columns(&[])?.filter(Filter::is_null(column))?;
        Ok(nulls.into_iter().next().transpose()?.is_some())
    }

    pub(super) fn edit_column(
        &mut self,
        table: &Name,
        column: &str,
        edit: impl FnOnce(&mut Column, &Table) -> Result<()>,
    ) -> Result<()> {
        let table = self.resolve_table(table)?;
        let mut definition = TableDefinition::clone(&table.definition);
        edit(&mut definition.columns[table.column(column)?.0], &table)?;
        check_columns(&definition.columns)?;
        self.redefine(&table, definition)
    }

    /// Declares a table's [key](crate::TableOptions::key), or with no columns says that it has none. An enforced primary key
    /// must be [dropped](Self::drop_index) first.
    pub fn set_key(&mut self, table: impl Into<Name>, columns: &[&str]) -> Result<()> {
        let table = self.resolve_table(&table.into())?;
        let key = if columns.is_empty() { Vec::new() } else { table.key(columns)? };
        let key = key.iter().map(|column| column.id).collect();
        self.redefine(&table, TableDefinition { key, ..(*table.definition).clone() })
    }

    /// Sets one entry of a column's metadata, or with `None` removes it.
    ///
    /// The keys that constrain existing rows, [`column::MAX_LENGTH`] and [`column::IDENTITY`], are refused.
    pub fn set_column_metadata(
        &mut self,
        table: impl Into<Name>,
        column: &str,
        key: &str,
        value: Option<&str>,
    ) -> Result<()> {
        if [column::MAX_LENGTH, column::IDENTITY].contains(&key) {
            return Err(Error::invalid(format!("The {key} of column {column} can't be changed")));
        }
        self.edit_column(&table.into(), column, |column, _| {
            let metadata = Arc::make_mut(&mut column.field).metadata_mut();
            match value {
                Some(value) => metadata.insert(key.to_owned(), value.to_owned()),
                None => metadata.remove(key),
            };
            Ok(())
        })
    }

    pub(super) fn redefine(&mut self, table: &Table, mut definition: TableDefinition) -> Result<()> {
        let is_fixed = table.is_dynamic() || property::is_on(&table.object, property::EVENT);
        if is_fixed && !keeps_columns_and_keys(&table.definition, &definition) {
            self.refuse_dynamic(table)?;
            self.refuse_on_event_table(table.object.id, "its columns can't change")?;
        }
        fit_indexes(table, &mut definition)?;
        if property::is_on(&table.object, property::CHANGE_TRACKING) {
            check_streamable(&definition.columns)?;
            remember_alterations(table.columns(), &mut definition);
        }
        if definition != *table.definition {
            let object =
                Object { definition: Definition::Table(Arc::new(definition)), ..(*table.object).clone() };
            self.check_new_keys(table, &Table::of(&Arc::new(object.clone()), &self.state)?)?;
            self.touch_table(table.object.id, Operations::ALTER)?;
            self.put(object);
        }
        Ok(())
    }
}

pub(super) fn retype(column: &mut Column, to: &DataType, max_length: Option<usize>) -> Result<()> {
    let mut field = Field::clone(&column.field).with_data_type(to.clone());
    match max_length {
        Some(length) => field.metadata_mut().insert(column::MAX_LENGTH.to_owned(), length.to_string()),
        None => field.metadata_mut().remove(column::MAX_LENGTH),
    };
    let old = std::mem::replace(&mut column.field, new_column(column.id, &field)?.field);
    // Widenings alone give the same values in one step as in many, so they need no record.
    let is_plain = column.earlier_types.is_empty() && widens(old.data_type(), to);
    if !is_plain && old.data_type() != column.field.data_type() {
        column.earlier_types.push(old.data_type().clone());
    }
    Ok(())
}

/// Whether two definitions differ only in comments, and in indexes that no write must keep to.
fn keeps_columns_and_keys(before: &TableDefinition, after: &TableDefinition) -> bool {
    let essence = |definition: &TableDefinition| {
        let mut definition = definition.clone();
        definition.indexes.retain(|index| index.role.is_enforced());
        for column in
            definition.columns.iter_mut().filter(|it| it.field.metadata().contains_key(column::COMMENT))
        {
            Arc::make_mut(&mut column.field).metadata_mut().remove(column::COMMENT);
        }
        definition
    };
    essence(before) == essence(after)
}

/// Records in `definition` how its columns differ from those `before`, in what a consumer can see.
fn remember_alterations(before: &[Column], definition: &mut TableDefinition) {
    let mut before: BTreeMap<_, _> =
        before.iter().map(|column| (column.id, Arc::clone(&column.field))).collect();
    let looks = |field: &Field| (field.name().clone(), field.data_type().clone(), field.is_nullable());
    let altered = |column, before| Alteration { commit: OWN_COMMIT, column, before };
    for column in &definition.columns {
        match before.remove(&column.id) {
            Some(old) if Arc::ptr_eq(&old, &column.field) || looks(&old) == looks(&column.field) => {}
            old => definition.alterations.push(altered(column.id, old)),
        }
    }
    definition.alterations.extend(before.into_iter().map(|(id, field)| altered(id, Some(field))));
    // A transaction's own alterations all stay, since a consumer must get them whole.
    let excess = definition.alterations.len().saturating_sub(REMEMBERED_ALTERATIONS);
    if let Some(first_kept) = definition.alterations.get(excess).map(|alteration| alteration.commit) {
        definition.alterations.retain(|alteration| alteration.commit >= first_kept);
    }
}

/// A default as one inline row, unless it is NULL.
fn stored_default(column: &Column, table: &Table, default: Option<Value>) -> Result<Option<Bytes>> {
    let Some(value) = default
        .map(|value| value.into_one_of(column))
        .transpose()?
        .filter(|value| value.logical_null_count() == 0)
    else {
        return Ok(None);
    };
    column::check_values(&value, column, table)?;
    Ok(Some(inline::encode(&[(column.id, value)])?))
}
