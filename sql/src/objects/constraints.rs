//! A table's keys, by the names of their columns. The enforced ones are the engine's indexes, and are stored nowhere else.
//!
//! A primary key that is only declared is also the engine's key, which speeds up merges. One without a name is stored as nothing else, so a table
//! that has no other constraint stays a plain one.

use std::collections::BTreeMap;

use firndb::layer::definitions::{self, Constraint, Constraints, ObjectId};
use firndb::{IndexKind, Name, ObjectInfo, ObjectKind, Snapshot, TableInfo, Transaction};
use firndb_query::syntax::ConstraintKind;

use super::property_keys::REFERRED_COLUMNS;
use crate::Result;

const KINDS: [(ConstraintKind, definitions::ConstraintKind); 3] = [
    (ConstraintKind::Primary, definitions::ConstraintKind::Primary),
    (ConstraintKind::Unique, definitions::ConstraintKind::Unique),
    (ConstraintKind::Foreign, definitions::ConstraintKind::Foreign),
];

/// A constraint of a table.
pub(crate) struct Declared {
    pub name: String,
    /// Whether `name` was only made up for showing.
    pub is_unnamed: bool,
    pub is_enforced: bool,
    pub kind: ConstraintKind,
    pub columns: Vec<String>,
    /// A foreign key's table, if that is another.
    pub references: Option<ObjectId>,
    pub referred: Referred,
}

/// The columns that a foreign key refers to.
pub(crate) enum Referred {
    /// None were named, so they are those of the primary key.
    Key,
    /// Columns of the key's own table, which may have yet to be created.
    Own(Vec<String>),
    /// Columns of another table, by their IDs.
    Other(Vec<u64>),
}

pub(crate) fn column_ids(table: &TableInfo) -> Vec<u64> {
    definitions::column_ids(table).into_iter().map(|id| id.0.into()).collect()
}

/// Absent if one of the columns has been dropped.
fn column_names(table: &TableInfo, wanted: &[u64]) -> Option<Vec<String>> {
    let (schema, ids) = (table.schema(), column_ids(table));
    wanted.iter().map(|id| Some(schema.field(ids.iter().position(|it| it == id)?).name().clone())).collect()
}

impl Declared {
    /// The table and the columns that a foreign key of `table` refers to, if they are still there.
    pub fn parent(&self, snapshot: &Snapshot, table: &ObjectInfo) -> Option<(TableInfo, Vec<String>)> {
        let parent = match self.references {
            _ if self.kind != ConstraintKind::Foreign => return None,
            Some(id) => definitions::referent(snapshot, id)?.as_table()?,
            None => table.as_table()?,
        };
        let columns = match &self.referred {
            Referred::Key => primary_key(&of(&parent).ok()?).into_iter().map(str::to_owned).collect(),
            Referred::Own(names) => names.clone(),
            Referred::Other(ids) => column_names(&parent, ids)?,
        };
        (columns.len() == self.columns.len()).then_some((parent, columns))
    }
}

pub(crate) fn generated_name(number: u64) -> String {
    format!("SYS_CONSTRAINT_{number:016x}")
}

pub(crate) fn enforced(table: &TableInfo) -> Vec<Declared> {
    let key = |index: firndb::IndexInfo| {
        let kind = match index.kind {
            IndexKind::PrimaryKey => ConstraintKind::Primary,
            IndexKind::Unique => ConstraintKind::Unique,
            _ => return None,
        };
        let (name, columns) = (index.name, index.columns);
        Some(Declared {
            name,
            is_unnamed: false,
            is_enforced: true,
            kind,
            columns,
            references: None,
            referred: Referred::Key,
        })
    };
    definitions::declared_indexes(table).into_iter().filter_map(key).collect()
}

/// The object's constraints. Only a table has any. A constraint that has lost a column is left out.
pub(crate) fn of(object: &ObjectInfo) -> Result<Vec<Declared>> {
    let Some(table) = object.as_table() else { return Ok(Vec::new()) };
    let (schema, ids) = (table.schema(), definitions::column_ids(&table));
    let column_name = |id| Some(schema.field(ids.iter().position(|known| *known == id)?).name().clone());
    let referred = object.properties().get(REFERRED_COLUMNS).and_then(|text| serde_json::from_str(text).ok());
    let referred: BTreeMap<String, Vec<u64>> = referred.unwrap_or_default();
    let by_names = |stored: &Constraint| {
        let Constraint { name, kind, columns, references } = stored;
        Some(Declared {
            name: name.clone(),
            is_unnamed: false,
            is_enforced: false,
            kind: KINDS.into_iter().find(|(_, stored)| stored == kind)?.0,
            columns: columns.iter().copied().map(column_name).collect::<Option<_>>()?,
            references: *references,
            referred: match (referred.get(name), references) {
                (None, _) => Referred::Key,
                (Some(ids), None) => Referred::Own(column_names(&table, ids)?),
                (Some(ids), Some(_)) => Referred::Other(ids.clone()),
            },
        })
    };
    let stored: Constraints = definitions::attached(object)?.unwrap_or_default();
    let mut declared: Vec<_> = stored.declared.iter().filter_map(by_names).collect();
    // The engine's key is the one that counts, and a program may have set it without SQL.
    let columns = table.key();
    let is_key = |named: &[String]| named.len() == columns.len() && named.iter().all(|c| columns.contains(c));
    declared.retain(|constraint| constraint.kind != ConstraintKind::Primary || is_key(&constraint.columns));
    let enforced = enforced(&table);
    declared.retain(|it| enforced.iter().all(|key| (key.kind, &key.columns) != (it.kind, &it.columns)));
    declared.retain(|it| it.kind != ConstraintKind::Primary || primary_key(&enforced).is_empty());
    declared.extend(enforced);
    if primary_key(&declared).is_empty() && !columns.is_empty() {
        let (name, kind) = (generated_name(table.id()), ConstraintKind::Primary);
        declared.push(Declared {
            name,
            is_unnamed: true,
            is_enforced: false,
            kind,
            columns,
            references: None,
            referred: Referred::Key,
        });
    }
    Ok(declared)
}

pub(crate) fn primary_key(constraints: &[Declared]) -> Vec<&str> {
    let keys = constraints.iter().filter(|constraint| constraint.kind == ConstraintKind::Primary);
    keys.flat_map(|key| &key.columns).map(String::as_str).collect()
}

/// Stores those of a table's constraints that are only declared, and makes the primary key the engine's key.
pub(crate) fn save(transaction: &mut Transaction, name: &Name, constraints: &[Declared]) -> Result<()> {
    transaction.set_key(name, &primary_key(constraints))?;
    let table = transaction.table(name)?;
    let (schema, ids) = (table.schema(), definitions::column_ids(&table));
    let by_ids = |constraint: &Declared| {
        let columns = constraint.columns.iter().map(|name| Some(ids[schema.index_of(name).ok()?]));
        Some(Constraint {
            name: constraint.name.clone(),
            kind: KINDS.into_iter().find(|(kind, _)| *kind == constraint.kind)?.1,
            columns: columns.collect::<Option<_>>()?,
            references: constraint.references,
        })
    };
    let is_only_the_key = |it: &&Declared| it.kind == ConstraintKind::Primary && it.is_unnamed;
    let mut declared: Vec<_> =
        constraints.iter().filter(|it| !it.is_enforced && !is_only_the_key(it)).filter_map(by_ids).collect();
    declared.sort_by(|first, second| first.name.cmp(&second.name));
    if !declared.is_empty() || definitions::attached::<Constraints>(&table)?.is_some() {
        definitions::attach(transaction, &table, &Constraints { declared })?;
    }
    save_referred(transaction, &table, constraints)
}

fn save_referred(transaction: &mut Transaction, table: &TableInfo, constraints: &[Declared]) -> Result<()> {
    let (schema, ids) = (table.schema(), column_ids(table));
    let ids_of = |constraint: &Declared| match &constraint.referred {
        Referred::Key => None,
        Referred::Own(names) => names.iter().map(|name| Some(ids[schema.index_of(name).ok()?])).collect(),
        Referred::Other(ids) => Some(ids.clone()),
    };
    let referred: BTreeMap<_, _> =
        constraints.iter().filter_map(|it| Some((&it.name, ids_of(it)?))).collect();
    let text = (!referred.is_empty()).then(|| serde_json::json!(referred).to_string());
    if table.properties().get(REFERRED_COLUMNS) != text.as_ref() {
        transaction.set_property(ObjectKind::Table, table.name(), REFERRED_COLUMNS, text.as_deref())?;
    }
    Ok(())
}
