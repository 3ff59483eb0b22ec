//! CREATE OR ALTER of a table that exists: the ALTERs that bring it to the new definition.

use arrow::datatypes::Field;
use firndb::{Name, ObjectInfo, Transaction, column};
use firndb_query::Raise;
use firndb_query::binder::Binder;
use firndb_query::syntax::{ColumnChange, ColumnDefinition, NewColumn, TableBody};
use firndb_query::values::Type;
use sqlparser::ast::Ident;

use super::constraints::{self, Declared};
use super::{NewTable, column_changes};
use crate::objects::clustering;
use crate::session::Session;
use crate::{Error, Result};

pub(crate) fn run(
    session: &Session,
    binder: &mut Binder,
    transaction: &mut Transaction,
    (object, body): (&ObjectInfo, &TableBody),
    new: NewTable,
) -> Result<()> {
    let name = &object.name();
    let table = transaction.table(name)?;
    let old: Vec<Field> = table.schema().fields().iter().map(|field| Field::clone(field)).collect();
    let places = places(name, &old, &new.fields, &body.columns)?;

    let declared = constraints::of(object)?;
    for key in declared.iter().filter(|key| !new.constraints.iter().any(|new| is_same(key, new))) {
        constraints::remove(session, transaction, name, &key.name, |other| other.name == key.name)?;
    }
    let is_reclustered = clustering::text(&table) != new.cluster_by;
    if is_reclustered {
        clustering::set(session, transaction, name, None)?;
    }
    for ((definition, field), place) in body.columns.iter().zip(&new.fields).zip(&places) {
        let Some(place) = place else {
            let column =
                NewColumn { definition: definition.clone(), constraints: Vec::new(), if_not_exists: false };
            column_changes::add(binder, transaction, name, &[column])?;
            continue;
        };
        for change in changes(&old[*place], field, definition) {
            column_changes::alter(binder, transaction, object, &(definition.name.clone(), change))?;
        }
    }
    for (_, field) in old.iter().enumerate().filter(|(at, _)| !places.contains(&Some(*at))) {
        column_changes::remove(transaction, name, &[Ident::with_quote('"', field.name())], false)?;
        session.notice(format!("The column {} of {name} was dropped, with its values.", field.name()));
    }
    for (constraint, key) in body.constraints.iter().zip(&new.constraints) {
        if !declared.iter().any(|old| is_same(old, key)) {
            constraints::add(binder, transaction, name, constraint)?;
        }
    }
    if is_reclustered {
        clustering::set(session, transaction, name, new.cluster_by.as_deref())?;
    }
    Ok(())
}

/// Which of the old columns each new one is. Those that stay keep their order, and come before any that are added.
fn places(
    table: &Name,
    old: &[Field],
    new: &[Field],
    written: &[ColumnDefinition],
) -> Result<Vec<Option<usize>>> {
    let place = |(field, column): (&Field, &ColumnDefinition)| {
        // An unquoted name finds a column in any case, as in a query. Dropping that column would lose its values.
        let is_alike =
            |old: &Field| column.name.quote_style != Some('"') && old.name().to_uppercase() == *field.name();
        old.iter().position(|old| old.name() == field.name()).or_else(|| old.iter().position(is_alike))
    };
    let places: Vec<_> = new.iter().zip(written).map(place).collect();
    let is_misplaced =
        |pair: &[Option<usize>]| pair[1].is_some() && (pair[0].is_none() || pair[0] >= pair[1]);
    match places.windows(2).position(is_misplaced) {
        Some(at) => Err(Error::compilation(format!(
            "CREATE OR ALTER can't move the column {} of {table}. Name each once, in its order, and add new ones at the end.",
            new[at + 1].name()
        ))),
        None => Ok(places),
    }
}

fn is_same(old: &Declared, new: &Declared) -> bool {
    let has_same_columns = old.columns.len() == new.columns.len()
        && old.columns.iter().zip(&new.columns).all(|(old, new)| Name::same_but_for_case(old, new));
    (old.kind, old.references) == (new.kind, new.references)
        && has_same_columns
        && (new.is_unnamed || old.name == new.name)
}

fn changes(old: &Field, new: &Field, definition: &ColumnDefinition) -> Vec<ColumnChange> {
    let differs = |key: &str| old.metadata().get(key) != new.metadata().get(key);
    let has_new_default = differs(column::DEFAULT) || differs(column::IDENTITY);
    // Types that SQL spells alike are the same, though a program may have stored a narrower one.
    let has_new_type = Type::of(old).to_string() != Type::of(new).to_string();
    let changes = [
        // The old default may not suit the new type.
        (has_new_default && has_new_type).then_some(ColumnChange::Default(None)),
        definition.data_type.clone().filter(|_| has_new_type).map(ColumnChange::Type),
        has_new_default.then(|| ColumnChange::Default(definition.default.clone())),
        (old.is_nullable() != new.is_nullable()).then(|| ColumnChange::Nullable(new.is_nullable())),
        differs(column::COMMENT).then(|| ColumnChange::Comment(definition.comment.clone())),
    ];
    changes.into_iter().flatten().collect()
}
