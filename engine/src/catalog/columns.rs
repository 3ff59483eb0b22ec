//! Changing a table's columns. No row is rewritten: partitions know columns by ID, and are read as today's.

use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::{DataType, Field};
use bytes::Bytes;
use firndb_format::log::{Column, TableDefinition};
use firndb_format::{ColumnId, inline};

use super::Table;
use super::create::{check_columns, new_column};
use crate::conform::{is_binary, is_text};
use crate::error::code;
use crate::{Error, Filter, Name, Result, Transaction, Value, column};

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

    /// Drops a column, and the declared key if it is part of that. Its values leave the disk as partitions are compacted.
    pub fn drop_column(&mut self, table: impl Into<Name>, column: &str) -> Result<()> {
        let table = self.resolve_table(&table.into())?;
        let mut definition = TableDefinition::clone(&table.definition);
        let dropped = definition.columns.remove(table.column(column)?.0);
        if definition.key.contains(&dropped.id) {
            definition.key.clear();
        }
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
            let mut field = Field::clone(&column.field).with_data_type(data_type.clone());
            match max_length {
                Some(length) => field.metadata_mut().insert(column::MAX_LENGTH.to_owned(), length.to_string()),
                None => field.metadata_mut().remove(column::MAX_LENGTH),
            };
            column.field = new_column(column.id, &field)?.field;
            Ok(())
        })
    }

    /// Allows NULL in a column, or forbids it if no row has it now. The table's past may still hold it.
    pub fn set_nullable(&mut self, table: impl Into<Name>, column: &str, nullable: bool) -> Result<()> {
        let table = table.into();
        if !nullable
            && self
                .scan(&table)?
                .columns(&[])?
                .filter(Filter::is_null(column))?
                .into_iter()
                .next()
                .transpose()?
                .is_some()
        {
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

/// Whether every value of one type is exactly a value of the other.
fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256, FixedSizeBinary};
    let bits = |data_type: &DataType| {
        8 * data_type.primitive_width().unwrap_or(0) - usize::from(data_type.is_signed_integer())
    };
    // Those before the point, and those after.
    let digits = |data_type: &DataType| match data_type {
        Decimal32(all, after) | Decimal64(all, after) | Decimal128(all, after) | Decimal256(all, after) => {
            Some((i16::from(*all) - i16::from(*after), *after))
        }
        integer if integer.is_integer() => Some(((1_u128 << bits(integer)).ilog10() as i16 + 1, 0)),
        _ => None,
    };
    match (digits(from), digits(to)) {
        _ if from == to => true,
        _ if to.is_integer() => {
            from.is_integer()
                && bits(from) <= bits(to)
                && (to.is_signed_integer() || from.is_unsigned_integer())
        }
        _ if to.is_floating() => {
            (from.is_floating() && bits(from) <= bits(to))
                || (from.is_integer() && 2 * bits(from) <= bits(to))
        }
        (Some(from), Some(to)) => from.0 <= to.0 && from.1 <= to.1,
        _ => {
            (is_text(from) && is_text(to))
                || (is_binary(from) && is_binary(to) && !matches!(to, FixedSizeBinary(_)))
        }
    }
}
