//! Constraints as SHOW IMPORTED KEYS, SHOW EXPORTED KEYS and the system's views list them.

use arrow::array::RecordBatch;
use firndb::{ObjectInfo, ObjectKind};
use firndb_query::syntax::ConstraintKind;

use super::entry::{Entry, Scope};
use crate::Result;
use crate::execution::Rows;
use crate::execution::listing::{Listing, either};
use crate::objects::constraints::{self, Declared};

/// A foreign key, and what it refers to.
pub(crate) struct ForeignKey {
    child: Entry,
    key: Declared,
    pub parent: Entry,
    parent_columns: Vec<String>,
    /// The name of the parent's primary or unique key on those columns, if it has one.
    parent_key: Option<String>,
}

fn constraints_of(tables: &[Entry]) -> Result<Vec<(&Entry, Declared)>> {
    let mut all = Vec::new();
    for table in tables {
        all.extend(constraints::of(&table.object)?.into_iter().map(|constraint| (table, constraint)));
    }
    Ok(all)
}

/// The foreign keys that these tables declare, but for those whose parents are gone.
pub(crate) fn foreign_keys(scope: Scope, tables: &[Entry]) -> Result<Vec<ForeignKey>> {
    let mut keys = Vec::new();
    for (child, key) in constraints_of(tables)? {
        let Some((parent, parent_columns)) = key.parent(scope.snapshot, &child.object) else { continue };
        let is_referred = |it: &Declared| it.kind != ConstraintKind::Foreign && it.columns == parent_columns;
        let parent_key = constraints::of(&parent)?.into_iter().find(is_referred).map(|it| it.name);
        let parent = Entry::of(ObjectInfo::clone(&parent));
        keys.push(ForeignKey { child: child.clone(), key, parent, parent_columns, parent_key });
    }
    Ok(keys)
}

/// A row for each column of each key.
pub(crate) fn show(scope: Scope, keys: &[ForeignKey]) -> Result<Rows> {
    let parts: Vec<_> =
        keys.iter().flat_map(|it| (0..it.key.columns.len()).map(move |at| (it, at))).collect();
    Listing::of(&parts)
        .time("created_on", |(it, _)| it.child.created())
        .text("pk_database_name", |(it, _)| it.parent.database())
        .text("pk_schema_name", |(it, _)| it.parent.schema())
        .text("pk_table_name", |(it, _)| it.parent.name())
        .text("pk_column_name", |(it, at)| it.parent_columns[*at].clone())
        .text("fk_database_name", |(it, _)| it.child.database())
        .text("fk_schema_name", |(it, _)| it.child.schema())
        .text("fk_table_name", |(it, _)| it.child.name())
        .text("fk_column_name", |(it, at)| it.key.columns[*at].clone())
        .number("key_sequence", |(_, at)| *at as u64 + 1)
        .same(&["update_rule", "delete_rule"], "NO ACTION")
        .text("fk_name", |(it, _)| it.key.name.clone())
        .text("pk_name", |(it, _)| it.parent_key.clone())
        .same(&["deferrability"], "NOT DEFERRABLE")
        .same(&["rely"], "false")
        .null(&["comment"])
        .rows(scope.session)
}

pub(crate) fn kind_phrase(kind: ConstraintKind) -> &'static str {
    match kind {
        ConstraintKind::Primary => "PRIMARY KEY",
        ConstraintKind::Unique => "UNIQUE",
        ConstraintKind::Foreign => "FOREIGN KEY",
    }
}

pub(super) fn table_constraints(scope: Scope) -> Result<RecordBatch> {
    Listing::of(&constraints_of(&scope.entries(&[ObjectKind::Table]))?)
        .text("CONSTRAINT_CATALOG", |(table, _)| table.database())
        .text("CONSTRAINT_SCHEMA", |(table, _)| table.schema())
        .text("CONSTRAINT_NAME", |(_, it)| it.name.clone())
        .text("TABLE_CATALOG", |(table, _)| table.database())
        .text("TABLE_SCHEMA", |(table, _)| table.schema())
        .text("TABLE_NAME", |(table, _)| table.name())
        .text("CONSTRAINT_TYPE", |(_, it)| kind_phrase(it.kind).to_owned())
        .same(&["IS_DEFERRABLE", "INITIALLY_DEFERRED"], "NO")
        .text("ENFORCED", |(_, it)| either(it.is_enforced, "YES", "NO"))
        .null(&["COMMENT"])
        .time("CREATED", |(table, _)| table.created())
        .time("LAST_ALTERED", |(table, _)| table.altered())
        .same(&["RELY"], "NO")
        .batch()
}

pub(super) fn referential_constraints(scope: Scope) -> Result<RecordBatch> {
    Listing::of(&foreign_keys(scope, &scope.entries(&[ObjectKind::Table]))?)
        .text("CONSTRAINT_CATALOG", |it| it.child.database())
        .text("CONSTRAINT_SCHEMA", |it| it.child.schema())
        .text("CONSTRAINT_NAME", |it| it.key.name.clone())
        .text("UNIQUE_CONSTRAINT_CATALOG", |it| it.parent.database())
        .text("UNIQUE_CONSTRAINT_SCHEMA", |it| it.parent.schema())
        .text("UNIQUE_CONSTRAINT_NAME", |it| it.parent_key.clone())
        .same(&["MATCH_OPTION"], "FULL")
        .same(&["UPDATE_RULE", "DELETE_RULE"], "NO ACTION")
        .null(&["COMMENT"])
        .time("CREATED", |it| it.child.created())
        .time("LAST_ALTERED", |it| it.child.altered())
        .batch()
}
