//! Declaring and dropping a table's enforced keys, secondary indexes and clustering key.

use std::sync::Arc;

use arrow_schema::Field;
use firndb_format::log::{Column, Index, IndexRole, TableDefinition};
use firndb_format::values::has_order;

use super::Transaction;
use crate::base::{NameMatch, check_name, code};
use crate::catalog::not_found;
use crate::read::NO_ORDER;
use crate::snapshot::{CLUSTERING_NAME, files_of_index, listed_indexes};
use crate::state::{Table, has_columns};
use crate::write::unique;
use crate::{Error, IndexKind, Name, Result};

/// Keys and indexes. Each change gives the table a new version, and conflicts with any write that overlaps it.
impl Transaction {
    /// Gives a table an enforced key or a secondary index, and builds it.
    ///
    /// A key is refused if two rows have one value of it, and a primary key makes its columns NOT NULL.
    pub fn create_index(
        &mut self,
        table: impl Into<Name>,
        name: &str,
        kind: IndexKind,
        columns: &[&str],
    ) -> Result<()> {
        let role = match kind {
            IndexKind::PrimaryKey => IndexRole::Primary,
            IndexKind::Unique => IndexRole::Unique,
            IndexKind::Secondary => IndexRole::Secondary,
            _ => return Err(Error::invalid("An index is a primary key, a unique key or a secondary one")),
        };
        let table = table.into();
        check_name(name)?;
        self.atomically(|tx| {
            if role == IndexRole::Primary {
                columns.iter().try_for_each(|column| tx.set_nullable(&table, column, false))?;
            }
            let before = tx.resolve_table(&table)?;
            let mut definition = TableDefinition::clone(&before.definition);
            let is_rival =
                |other: &&Index| other.name == name || (role == IndexRole::Primary && other.role == role);
            if let Some(other) = definition.indexes.iter().find(is_rival) {
                let what = if other.name == name { "an index" } else { "the primary key" };
                return Err(Error::coded(
                    code::ALREADY_EXISTS,
                    format!("Table {table} already has {what} '{}'.", other.name),
                ));
            }
            if role == IndexRole::Primary {
                definition.key = before.key(columns)?.iter().map(|column| column.id).collect();
            }
            definition.indexes.push(index_of(&before, name, role, columns)?);
            tx.redefine(&before, definition)?;
            tx.pin.engine.store.build_declared_indexes(&tx.resolve_table(&table)?)
        })
    }

    /// Has compaction keep a table sorted by these columns, or with none stops that. The rows that are there are sorted in
    /// the background, or by [`Database::optimize`](crate::Database::optimize).
    pub fn cluster_by(&mut self, table: impl Into<Name>, columns: &[&str]) -> Result<()> {
        let table = self.resolve_table(&table.into())?;
        let mut definition = TableDefinition::clone(&table.definition);
        let old = definition.indexes.iter().position(|index| index.role == IndexRole::Clustering);
        let new =
            (!columns.is_empty()).then(|| index_of(&table, CLUSTERING_NAME, IndexRole::Clustering, columns));
        let place = old.map_or(definition.indexes.len()..definition.indexes.len(), |at| at..at + 1);
        definition.indexes.splice(place, new.transpose()?);
        self.redefine(&table, definition)
    }

    /// Drops any of the indexes that [`TableInfo::indexes`](crate::TableInfo::indexes) lists. Its files go with the commit.
    /// An implicit one comes back when a read needs it again.
    pub fn drop_index(&mut self, table: impl Into<Name>, name: &str) -> Result<()> {
        let table = self.resolve_table(&table.into())?;
        let listed = listed_indexes(&self.pin.engine, &table)?;
        let named = listed.iter().map(|index| (index.name.as_str(), index));
        let Some(dropped) = NameMatch::first(name, named, Name::same_but_for_case) else {
            return Err(not_found(format!("Index '{name}' does not exist on table {}.", table.object.name)));
        };
        let mut definition = TableDefinition::clone(&table.definition);
        if matches!(dropped.kind, IndexKind::PrimaryKey | IndexKind::DeclaredKey) {
            definition.key.clear();
        }
        let place = definition
            .indexes
            .iter()
            .position(|it| it.name == dropped.name && IndexKind::of(it.role) == dropped.kind);
        definition.indexes.drain(place.map_or(0..0, |at| at..at + 1));
        self.redefine(&table, definition)?;
        // Another index may have the same columns, and so the same files.
        let kept: Vec<_> = listed.iter().filter(|other| *other != dropped).flat_map(files_of_index).collect();
        for (print, kind) in files_of_index(dropped).into_iter().filter(|file| !kept.contains(file)) {
            self.pending.dropped_indexes.push_back_mut((table.object.id, print, kind));
        }
        Ok(())
    }

    pub(super) fn remove_dropped_indexes(&self) {
        for (table, print, kind) in &self.pending.dropped_indexes {
            for live in self.state.rows(*table).into_iter().flat_map(|rows| rows.files()) {
                self.pin.engine.store.remove_index(live.partition.id, *print, *kind);
            }
        }
    }

    /// Checks the rows against each enforced key that a new definition adds, or whose values it may make equal.
    pub(super) fn check_new_keys(&self, before: &Table, after: &Table) -> Result<()> {
        let conversions = |table: &Table, index: &Index| -> Vec<_> {
            table.columns_of(&index.columns).iter().map(|column| column.earlier_types.len()).collect()
        };
        for index in after.enforced_keys().filter(|_| after.rows.sizes.rows > 1) {
            let was_enforced = before.enforced_keys().any(|old| has_columns(old, &index.columns));
            if !was_enforced || conversions(before, index) != conversions(after, index) {
                unique::check_all(&self.pin.engine, after, index)?;
            }
        }
        Ok(())
    }
}

fn index_of(table: &Table, name: &str, role: IndexRole, columns: &[&str]) -> Result<Index> {
    table.key(columns)?;
    Ok(Index {
        name: name.to_owned(),
        role,
        columns: table.select(columns)?.iter().map(|column| column.id).collect(),
    })
}

/// Brings the key and the indexes of a table's new definition in step with its columns, or says which key forbids the change.
pub(super) fn fit_indexes(table: &Table, definition: &mut TableDefinition) -> Result<()> {
    let TableDefinition { columns, key, indexes, .. } = definition;
    let find = |id| columns.iter().find(|column: &&Column| column.id == id);
    let name_of = |id| {
        find(id).or_else(|| table.columns().iter().find(|it| it.id == id)).map_or("", |it| it.field.name())
    };
    indexes.retain(|index| index.role.is_enforced() || index.columns.iter().all(|id| find(*id).is_some()));
    for index in indexes.iter() {
        let refuse = |id, cause: &str| {
            let (column, name, table) = (name_of(id), &index.name, &table.object.name);
            let (kind, remedy) =
                if index.role.is_enforced() { ("key", " Drop the key first.") } else { ("index", "") };
            let message = format!(
                "Column {column} is part of the {kind} {name} of table {table}, so it {cause}.{remedy}"
            );
            Err(Error::coded(code::COMPILATION, message))
        };
        for id in index.columns.iter().copied() {
            let field: &Arc<Field> = match find(id) {
                Some(column) => &column.field,
                None => return refuse(id, "can't be dropped"),
            };
            if !index.role.is_enforced() && !has_order(field.data_type()) {
                return refuse(id, &format!("needs an order, and {NO_ORDER}"));
            }
            let was_required = table.columns().iter().any(|old| old.id == id && !old.field.is_nullable());
            if index.role == IndexRole::Primary && field.is_nullable() && was_required {
                return refuse(id, "can't allow NULL");
            }
        }
        if index.role == IndexRole::Primary && !has_columns(index, key) {
            let (index, table) = (&index.name, &table.object.name);
            return Err(Error::invalid(format!(
                "Table {table} has the enforced primary key {index}: drop that first."
            )));
        }
    }
    if key.iter().any(|id| find(*id).is_none()) {
        key.clear();
    }
    Ok(())
}
