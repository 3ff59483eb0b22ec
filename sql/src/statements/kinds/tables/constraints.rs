//! Declaring and dropping a table's constraints.

use firndb::layer::definitions::ObjectId;
use firndb::{IndexKind, Name, ObjectKind, Snapshot, TableInfo, Transaction};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Environment, spelled};
use firndb_query::syntax::{Constraint, ConstraintKind};

use crate::objects::clustering::borrowed;
pub(super) use crate::objects::constraints::{Declared, of, primary_key, save};
use crate::objects::constraints::{Referred, column_ids, enforced, generated_name};
use crate::objects::{lookup, property_keys};
use crate::{Error, Result};

/// Checks a new constraint of the table that has this name, these columns and the `others`.
pub(crate) fn declare(
    binder: &mut Binder,
    snapshot: &Snapshot,
    (table, names): (&Name, &[String]),
    others: &[Declared],
    constraint: &Constraint,
) -> Result<Declared> {
    let (kind, is_unnamed) = (constraint.kind, constraint.name.is_none());
    let name = constraint.name.as_ref().map_or_else(|| generated_name(rand::random()), spelled);
    if others.iter().any(|other| other.name == name) {
        return Err(Error::compilation(format!("The table {table} already has a constraint '{name}'.")));
    }
    if kind == ConstraintKind::Primary && !primary_key(others).is_empty() {
        return Err(Error::compilation(format!("primary key already exists for table '{table}'")));
    }
    let columns = constraint
        .columns
        .iter()
        .map(|column| Ok(names[lookup::column_index(names.iter(), column)?].clone()));
    let mut declared = Declared {
        name,
        is_unnamed,
        is_enforced: false,
        kind,
        columns: columns.collect::<Result<_>>()?,
        references: None,
        referred: Referred::Key,
    };
    if let Some((parent, parent_columns)) = &constraint.references {
        let (parent, mut names) = (binder.name(ObjectKind::Table, parent)?, names.to_vec());
        let mut ids = None;
        if parent.parts() != table.parts() {
            let parent = snapshot
                .table(lookup::get(binder.environment, snapshot, [ObjectKind::Table], &parent)?.name())?;
            names = parent.schema().fields().iter().map(|field| field.name().clone()).collect();
            (declared.references, ids) = (Some(ObjectId(parent.id())), Some(column_ids(&parent)));
        }
        let places = parent_columns.iter().map(|column| lookup::column_index(names.iter(), column));
        let places = places.collect::<Result<Vec<_>>>()?.into_iter();
        declared.referred = match ids {
            _ if parent_columns.is_empty() => Referred::Key,
            Some(ids) => Referred::Other(places.map(|place| ids[place]).collect()),
            None => Referred::Own(places.map(|place| names[place].clone()).collect()),
        };
        if !parent_columns.is_empty() && parent_columns.len() != declared.columns.len() {
            return Err(Error::compilation("A foreign key must have as many columns as it refers to."));
        }
    }
    Ok(declared)
}

/// Refuses a constraint that asks a hybrid table not to enforce it.
pub(super) fn refuse_waiver(constraint: &Constraint) -> Result<()> {
    constraint.waiver.map_or(Ok(()), |waiver| {
        Err(Error::compilation(format!(
            "A hybrid table checks its keys at the end of each statement, so none can be {waiver}."
        )))
    })
}

/// Has the engine enforce a key. One without a name gets the name that it would get from a program.
pub(super) fn enforce(transaction: &mut Transaction, table: &Name, key: &Declared) -> Result<()> {
    let (kind, usual_name) = match key.kind {
        ConstraintKind::Primary => (IndexKind::PrimaryKey, "primary_key".to_owned()),
        ConstraintKind::Unique => (IndexKind::Unique, format!("unique_{}", key.columns.join("_"))),
        ConstraintKind::Foreign => {
            let message = format!(
                "Firn doesn't enforce a FOREIGN KEY, so the hybrid table {table} can't have one. Leave it out."
            );
            return Err(Error::new(firndb::code::UNSUPPORTED, message));
        }
    };
    // A renamed column's key keeps its name, which a new column may then call for.
    let taken: Vec<_> = enforced(&transaction.table(table)?).into_iter().map(|other| other.name).collect();
    let numbered = (2..).map(|nth| format!("{usual_name}_{nth}"));
    let free = std::iter::once(usual_name.clone()).chain(numbered).find(|name| !taken.contains(name));
    let name = free.as_ref().filter(|_| key.is_unnamed).unwrap_or(&key.name);
    Ok(transaction.create_index(table, name, kind, &borrowed(&key.columns))?)
}

/// Adds a constraint, which is enforced if the table is hybrid.
pub(crate) fn add(
    binder: &mut Binder,
    transaction: &mut Transaction,
    name: &Name,
    new: &Constraint,
) -> Result<()> {
    let table = transaction.table(name)?;
    let names: Vec<_> = table.schema().fields().iter().map(|field| field.name().clone()).collect();
    let mut declared = of(&table)?;
    let key = declare(binder, transaction, (name, &names), &declared, new)?;
    if !enforced(&table).is_empty() || property_keys::is_on(&table, property_keys::WAS_HYBRID) {
        return refuse_waiver(new).and_then(|()| enforce(transaction, name, &key));
    }
    declared.push(key);
    save(transaction, name, &declared)
}

/// Drops the constraint that `is_meant` picks. `described` is for the error if there is none.
pub(crate) fn remove(
    environment: &dyn Environment,
    transaction: &mut Transaction,
    name: &Name,
    described: &str,
    is_meant: impl Fn(&Declared) -> bool,
) -> Result<()> {
    let mut declared = of(&*transaction.table(name)?)?;
    let Some(place) = declared.iter().position(is_meant) else {
        return Err(Error::compilation(format!("constraint '{described}' does not exist on table {name}")));
    };
    let removed = declared.remove(place);
    if removed.is_enforced {
        transaction.drop_index(name, &removed.name)?;
        if declared.iter().all(|key| !key.is_enforced) {
            transaction.set_property(ObjectKind::Table, name, property_keys::WAS_HYBRID, Some("true"))?;
            environment.notice(format!(
                "That was the last enforced key of {name}. A key that you add is enforced again."
            ));
        }
        return Ok(());
    }
    save(transaction, name, &declared)
}

/// Comes before a column is renamed or dropped. The first release's constraints know columns by name, so they are saved in
/// today's form, which knows them by ID.
pub(crate) fn before_column_changes(
    transaction: &mut Transaction,
    table: &TableInfo,
    column: &str,
) -> Result<()> {
    let declared = of(table)?;
    if declared
        .iter()
        .filter(|it| !it.is_enforced)
        .flat_map(|constraint| &constraint.columns)
        .any(|name| name == column)
    {
        save(transaction, &table.name(), &declared)?;
    }
    Ok(())
}
