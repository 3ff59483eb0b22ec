//! A table as reads and writes need it: its definition and its rows together.

use std::sync::Arc;

use arrow_schema::{Field, FieldRef, Fields, Schema, SchemaRef};
use firndb_format::ColumnId;
use firndb_format::log::{Column, Definition, Index, Object, TableDefinition};

use super::{State, TableRows};
use crate::base::{Name, NameMatch, code};
use crate::catalog::property;
use crate::{Error, Result};

/// A dynamic table's last column, which no read shows. It is a hash of the source rows or the group that each row was made
/// from, so that a refresh finds the row again, and knows an update from a delete and an insert.
pub const LINEAGE_COLUMN: &str = "METADATA$LINEAGE";

#[derive(Clone)]
pub(crate) struct Table {
    pub object: Arc<Object>,
    pub definition: Arc<TableDefinition>,
    pub rows: Arc<TableRows>,
}

impl Table {
    /// The table that `object` is, with its rows in `state`.
    pub fn of(object: &Arc<Object>, state: &State) -> Result<Self> {
        Self::with_rows(object, state.rows(object.id).cloned().unwrap_or_default())
    }

    pub fn with_rows(object: &Arc<Object>, rows: Arc<TableRows>) -> Result<Self> {
        let Definition::Table(definition) = &object.definition else {
            return Err(Error::invalid(format!("{} is not a table", object.name)));
        };
        Ok(Self { object: Arc::clone(object), definition: Arc::clone(definition), rows })
    }

    pub fn columns(&self) -> &[Column] {
        &self.definition.columns
    }

    /// The column called `name`, and its index.
    pub fn column(&self, name: &str) -> Result<(usize, &Column)> {
        let columns = self.columns().iter().enumerate().map(|found| (found.1.field.name().as_str(), found));
        NameMatch::first(name, columns, Name::same_but_for_case).ok_or_else(|| {
            let message =
                format!("invalid identifier '{name}': table {} has no such column", self.object.name);
            Error::invalid(message).with_code(code::UNKNOWN_COLUMN)
        })
    }

    pub fn select(&self, names: &[&str]) -> Result<Vec<Column>> {
        names.iter().map(|name| Ok(self.column(name)?.1.clone())).collect()
    }

    /// The columns of a key, in the table's order, so that one key has one index however it is spelled.
    pub fn key(&self, names: &[&str]) -> Result<Vec<Column>> {
        let mut key = names.iter().map(|name| self.column(name)).collect::<Result<Vec<_>>>()?;
        key.sort_by_key(|(index, _)| *index);
        key.dedup_by_key(|(index, _)| *index);
        if key.is_empty() || key.len() < names.len() {
            return Err(Error::invalid("A key needs one or more columns, each named once"));
        }
        Ok(key.into_iter().map(|(_, column)| column.clone()).collect())
    }

    pub fn declared_key(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns().iter().enumerate().filter(|(_, column)| self.definition.key.contains(&column.id))
    }

    /// The columns with these IDs, in this order.
    pub fn columns_of(&self, ids: &[ColumnId]) -> Vec<Column> {
        ids.iter().filter_map(|id| self.columns().iter().find(|column| column.id == *id)).cloned().collect()
    }

    /// The columns with these IDs as a [key](Self::key), which is in the table's order.
    pub fn key_of(&self, ids: &[ColumnId]) -> Vec<Column> {
        self.columns().iter().filter(|column| ids.contains(&column.id)).cloned().collect()
    }

    pub fn enforced_keys(&self) -> impl Iterator<Item = &Index> {
        self.definition.indexes.iter().filter(|index| index.role.is_enforced())
    }

    /// The keys that a value of each column finds its rows by, the enforced ones first.
    pub fn lookup_keys(&self) -> impl Iterator<Item = &[ColumnId]> {
        let is_enforced = |key: &[ColumnId]| self.enforced_keys().any(|index| has_columns(index, key));
        let declared =
            Some(self.definition.key.as_slice()).filter(|key| !key.is_empty() && !is_enforced(key));
        self.enforced_keys().map(|index| index.columns.as_slice()).chain(declared)
    }

    /// The table for reading or writing partitions that no index is built for.
    pub fn without_indexes(mut self) -> Self {
        if !(self.definition.key.is_empty() && self.definition.indexes.is_empty()) {
            let definition = Arc::make_mut(&mut self.definition);
            (definition.key, definition.indexes) = Default::default();
        }
        self
    }

    pub fn schema_of(&self, columns: &[Column], more: impl IntoIterator<Item = Field>) -> SchemaRef {
        let fields: Fields =
            columns.iter().map(|c| Arc::clone(&c.field)).chain(more.into_iter().map(Arc::new)).collect();
        Arc::new(Schema::new_with_metadata(fields, self.definition.metadata.clone()))
    }

    pub fn is_dynamic(&self) -> bool {
        property::is_on(&self.object, property::DYNAMIC)
    }

    /// The table as reads show it, which is without its [`LINEAGE_COLUMN`].
    pub fn shown(mut self) -> Self {
        if self.is_dynamic() && self.columns().last().is_some_and(|last| last.field.name() == LINEAGE_COLUMN)
        {
            let definition = Arc::make_mut(&mut self.definition);
            definition.columns.pop();
            definition.key.clear();
        }
        self
    }

    /// The table for reading its past, where a column that forbids NULL today may hold it.
    pub fn allowing_old_nulls(mut self) -> Self {
        if self.columns().iter().any(|column| column.was_nullable) {
            for column in Arc::make_mut(&mut self.definition).columns.iter_mut().filter(|c| c.was_nullable) {
                column.field = FieldRef::new(Field::clone(&column.field).with_nullable(true));
            }
        }
        self
    }
}

/// Whether the index has just these columns, in any order.
pub(crate) fn has_columns(index: &Index, ids: &[ColumnId]) -> bool {
    index.columns.len() == ids.len() && ids.iter().all(|id| index.columns.contains(id))
}
