//! Changes to a table's definition that touch no rows. Each gives the table a new version.

use std::sync::Arc;

use firndb_format::log::{Definition, Object, Operations, TableDefinition};

use super::Table;
use crate::{Error, Name, Result, Transaction, column, property};

/// Changing a table's definition.
impl Transaction {
    /// Declares a table's [key](crate::TableOptions::key), or with no columns says that it has none.
    pub fn set_key(&mut self, table: impl Into<Name>, columns: &[&str]) -> Result<()> {
        let table = self.resolve_table(&table.into())?;
        let key = if columns.is_empty() { Vec::new() } else { table.key(columns)? };
        let key = key.iter().map(|column| column.id).collect();
        self.redefine(&table, TableDefinition { key, ..(*table.definition).clone() })
    }

    /// Sets one entry of a column's metadata, or with `None` removes it.
    ///
    /// Those that bind the rows already there, [`column::MAX_LENGTH`] and [`column::IDENTITY`], are refused.
    #[doc(hidden)]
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

    pub(super) fn redefine(&mut self, table: &Table, definition: TableDefinition) -> Result<()> {
        if property::is_on(&table.object, property::CHANGE_TRACKING) {
            super::check_streamable(&definition.columns)?;
        }
        if definition != *table.definition {
            self.touch_table(table.object.id, Operations::ALTER)?;
            self.put(Object {
                definition: Definition::Table(Arc::new(definition)),
                ..(*table.object).clone()
            });
        }
        Ok(())
    }
}
