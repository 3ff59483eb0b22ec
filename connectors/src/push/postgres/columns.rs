//! The table's columns: defining them, following the source's changes, and mending those of others.

use std::collections::HashSet;

use firndb::Result;
use postgres::Transaction;

use super::position::RELATION;
use super::table::{Table, name_fault};
use super::values::{ColumnText, refusal, sql_type};
use crate::postgres::{identifier, literal};
use crate::push::target::{Column, ColumnChange, Layout};

/// The columns as CREATE TABLE lists them. It fails for a name or a type that PostgreSQL lacks.
pub(super) fn definitions(layout: &Layout) -> Result<String> {
    let definitions = layout.columns.iter().map(|column| match name_fault(column.field.name()) {
        Some(fault) => Err(refusal(&column.field, fault)),
        None => Ok(format!("{} {}", quoted(column), sql_type(&column.field)?)),
    });
    Ok(definitions.collect::<Result<Vec<_>>>()?.join(", "))
}

pub(super) fn quoted(column: &Column) -> String {
    identifier(column.field.name())
}

pub(super) fn change(
    transaction: &mut Transaction<'_>,
    table: &Table,
    changes: &[ColumnChange],
) -> Result<()> {
    let (mut drops, mut set_aside, mut renames, mut others) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for change in changes {
        match change {
            ColumnChange::Dropped(column) => drops.push(format!("DROP COLUMN {}", quoted(column))),
            // Each goes by way of a spare name, since another column may still have its new one.
            ColumnChange::Renamed { from, column } => {
                let spare = format!("_firn_renamed_{}", column.id);
                set_aside.push(format!("RENAME COLUMN {} TO {spare}", identifier(from)));
                renames.push(format!("RENAME COLUMN {spare} TO {}", quoted(column)));
            }
            ColumnChange::Retyped { from, column } => {
                let (name, to) = (quoted(column), sql_type(&column.field)?);
                if sql_type(&column.field.as_ref().clone().with_data_type(from.clone()))? != to {
                    others.push(format!("ALTER COLUMN {name} TYPE {to} USING {name}::{to}"));
                }
            }
            ColumnChange::Added { column, value } => {
                let (name, to, mut text) = (quoted(column), sql_type(&column.field)?, String::new());
                let has_value = ColumnText::new(&column.field, value)?.write(0, &mut text)?;
                let default = if has_value { literal(&text) } else { "NULL".to_owned() };
                // A constant default fills the old rows without a rewrite, and they keep it when it is dropped.
                others.push(format!("ADD COLUMN {name} {to} DEFAULT {default}"));
                others.push(format!("ALTER COLUMN {name} DROP DEFAULT"));
            }
        }
    }
    [drops, set_aside, renames, others]
        .iter()
        .flatten()
        .try_for_each(|action| alter(transaction, table, action))
}

fn alter(transaction: &mut Transaction<'_>, table: &Table, action: &str) -> Result<()> {
    table.run(transaction, &format!("ALTER TABLE {table} {action}"))
}

/// A column that the table has.
struct Found {
    name: String,
    sql_type: String,
    is_required: bool,
    /// The name of the primary key, if the column is in it.
    key: Option<String>,
}

fn found_columns(transaction: &mut Transaction<'_>, table: &Table) -> Result<Vec<Found>> {
    let query = format!(
        "SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), a.attnotnull, k.conname::text FROM {RELATION} \
         JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped \
         LEFT JOIN pg_catalog.pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p' AND a.attnum = ANY (k.conkey)"
    );
    let rows = table.query(transaction, &query, &[&table.schema, &table.name])?;
    let found = rows.iter().map(|row| Found {
        name: row.get(0),
        sql_type: row.get(1),
        is_required: row.get(2),
        key: row.get(3),
    });
    Ok(found.collect())
}

/// Gives the table just the layout's columns and types. Returns whether it has the layout's key; if not, it is left with none.
pub(super) fn conform(transaction: &mut Transaction<'_>, table: &Table, layout: &Layout) -> Result<bool> {
    let found = found_columns(transaction, table)?;
    let wanted_key = layout.key.iter().map(|at| &layout.columns[*at].field);
    let wanted_key =
        wanted_key.map(|field| Ok((field.name(), sql_type(field)?))).collect::<Result<HashSet<_>>>()?;
    let found_key = found.iter().filter(|column| column.key.is_some());
    let has_key = wanted_key == found_key.map(|column| (&column.name, column.sql_type.clone())).collect();
    if let Some(key) = found.iter().find_map(|column| column.key.as_ref()).filter(|_| !has_key) {
        alter(transaction, table, &format!("DROP CONSTRAINT {}", identifier(key)))?;
    }
    for old in found.iter().filter(|old| layout.columns.iter().all(|column| *column.field.name() != old.name))
    {
        alter(transaction, table, &format!("DROP COLUMN {}", identifier(&old.name)))?;
    }
    for column in &layout.columns {
        let (name, to) = (quoted(column), sql_type(&column.field)?);
        let Some(old) = found.iter().find(|old| old.name == *column.field.name()) else {
            alter(transaction, table, &format!("ADD COLUMN {name} {to}"))?;
            continue;
        };
        if old.is_required && !(has_key && old.key.is_some()) {
            alter(transaction, table, &format!("ALTER COLUMN {name} DROP NOT NULL"))?;
        }
        if old.sql_type != to {
            // The rows are compared next, so a cast need not be exact. One that works only spares writes.
            let retype = format!("ALTER COLUMN {name} DROP DEFAULT, ALTER COLUMN {name} TYPE {to} USING");
            table.run(transaction, "SAVEPOINT retype")?;
            if alter(transaction, table, &format!("{retype} {name}::{to}")).is_err() {
                table.run(transaction, "ROLLBACK TO retype")?;
                alter(transaction, table, &format!("{retype} NULL"))?;
            }
        }
    }
    Ok(has_key)
}
