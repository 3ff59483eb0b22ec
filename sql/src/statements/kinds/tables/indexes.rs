//! CREATE INDEX, DROP INDEX and SHOW INDEXES.

use firndb::layer::NameMatch;
use firndb::layer::definitions::declared_indexes;
use firndb::{IndexInfo, IndexKind, Name, ObjectKind, TableInfo, Transaction, code};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Environment, Input, spelled};
use firndb_query::syntax::{IfTaken, IndexDefinition};
use firndb_query::values::Type;
use sqlparser::ast::{Ident, ObjectName};

use crate::execution::Rows;
use crate::execution::listing::{Listing, either};
use crate::objects::clustering::{borrowed, is_sortable};
use crate::objects::lookup;
use crate::session::Session;
use crate::statements::listings::entry::{Entry, OWNER};
use crate::{Error, Result};

/// A secondary index that is about to be created.
pub(super) struct NewIndex {
    pub name: String,
    pub columns: Vec<String>,
}

impl NewIndex {
    /// `names` are those of the table's columns.
    pub fn of(index: &IndexDefinition, names: &[String]) -> Result<Self> {
        let column = |column| Ok(names[lookup::column_index(names.iter(), column)?].clone());
        Ok(Self {
            name: spelled(&index.name),
            columns: index.columns.iter().map(column).collect::<Result<_>>()?,
        })
    }
}

pub(super) fn secondary(table: &TableInfo) -> Vec<NewIndex> {
    let indexes = declared_indexes(table).into_iter().filter(|index| index.kind == IndexKind::Secondary);
    indexes.map(|index| NewIndex { name: index.name, columns: index.columns }).collect()
}

fn table_named(session: &Session, transaction: &Transaction, name: &Name) -> Result<TableInfo> {
    Ok(transaction.table(lookup::get(session, transaction, [ObjectKind::Table], name)?.name())?)
}

pub(crate) fn create(
    session: &mut Session,
    input: Input,
    table: &ObjectName,
    index: &IndexDefinition,
    if_taken: IfTaken,
) -> Result<Rows> {
    let status = session.define(|session, transaction| {
        let table = Binder::new(session, transaction, input).name(ObjectKind::Table, table)?;
        let table = table_named(session, transaction, &table)?;
        let (schema, indexes) = (table.schema(), declared_indexes(&table));
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
        let NewIndex { name, columns } = NewIndex::of(index, &names)?;
        for (column, written) in columns.iter().zip(&index.columns) {
            let ty = Type::of(schema.field_with_name(column)?);
            if !is_sortable(&ty) {
                let message =
                    format!("Column {column} can't be indexed: an index can't sort values of type {ty}.");
                return Err(Error::compilation(message).at(written.span.start));
            }
        }
        match (indexes.iter().find(|old| old.name == name), if_taken) {
            (Some(_), IfTaken::Keep) => return Ok(format!("{name} already exists, statement succeeded.")),
            (Some(old), IfTaken::Replace) => remove(transaction, &table, old)?,
            _ => {}
        }
        transaction.create_index(table.name(), &name, IndexKind::Secondary, &borrowed(&columns))?;
        Ok(format!("Index {name} successfully created."))
    })?;
    Rows::status(status)
}

pub(crate) fn drop(
    session: &mut Session,
    input: Input,
    table: &ObjectName,
    index: &Ident,
    if_exists: bool,
) -> Result<Rows> {
    let name = spelled(index);
    let already_gone = || format!("Drop statement executed successfully ({name} already dropped).");
    let status = session.define(|session, transaction| {
        let table = Binder::new(session, transaction, input).name(ObjectKind::Table, table)?;
        if if_exists && session.find(transaction, ObjectKind::Table, &table)?.is_none() {
            return Ok(already_gone());
        }
        let table = table_named(session, transaction, &table)?;
        let indexes = table.indexes()?;
        let named = indexes.iter().map(|index| (index.name.as_str(), index));
        match NameMatch::first(&name, named, Name::same_but_for_case) {
            Some(old) => {
                remove(transaction, &table, old).map(|()| format!("{} successfully dropped.", old.name))
            }
            None if if_exists => Ok(already_gone()),
            None => {
                let message = format!("Index '{name}' does not exist on table {}.", table.name());
                Err(Error::new(code::NOT_FOUND, message).at(index.span.start))
            }
        }
    })?;
    Rows::status(status)
}

/// Dropping an index only ever costs speed, so that of a key stays with its key.
fn remove(transaction: &mut Transaction, table: &TableInfo, index: &IndexInfo) -> Result<()> {
    let (table, name) = (table.name(), &index.name);
    let change = match index.kind {
        IndexKind::PrimaryKey | IndexKind::DeclaredKey => "PRIMARY KEY".to_owned(),
        IndexKind::Unique => format!("CONSTRAINT {}", Name::from_parts([name])),
        IndexKind::Clustering => "CLUSTERING KEY".to_owned(),
        _ => return Ok(transaction.drop_index(table, name)?),
    };
    Err(Error::compilation(format!(
        "Index '{name}' belongs to a key. Use ALTER TABLE {table} DROP {change}."
    )))
}

/// Every index of these tables.
pub(crate) fn all(tables: &[Entry]) -> Result<Vec<(&Entry, IndexInfo)>> {
    let mut all = Vec::new();
    for (entry, table) in tables.iter().filter_map(|entry| Some((entry, entry.object.as_table()?))) {
        let mut indexes = table.indexes()?;
        indexes.sort_by(|first, second| first.name.cmp(&second.name));
        all.extend(indexes.into_iter().map(|index| (entry, index)));
    }
    Ok(all)
}

pub(crate) fn show(session: &Session, indexes: &[(&Entry, IndexInfo)], is_terse: bool) -> Result<Rows> {
    let is_unique = |index: &IndexInfo| matches!(index.kind, IndexKind::PrimaryKey | IndexKind::Unique);
    Listing::of(indexes)
        .time("created_on", |(table, _)| table.created())
        .text("name", |(_, index)| index.name.clone())
        .text("kind", |(_, index)| index.kind.to_string().to_uppercase())
        .when(!is_terse, |listing| {
            listing
                .text("is_unique", |(_, index)| either(is_unique(index), "Y", "N"))
                .text("columns", |(_, index)| format!("[{}]", index.columns.join(", ")))
                .same(&["included_columns"], "[]")
                .same(&["status"], "ACTIVE")
                .text("table", |(table, _)| table.name())
        })
        .text("database_name", |(table, _)| table.database())
        .text("schema_name", |(table, _)| table.schema())
        .when(!is_terse, |listing| {
            listing
                .same(&["owner"], OWNER)
                .same(&["owner_role_type"], "ROLE")
                .null(&["status_info"])
                .number("bytes", |(_, index)| index.bytes)
        })
        .rows(session)
}
