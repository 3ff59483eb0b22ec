//! Creating a target's table, and changing its columns.

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::sql::{Result, names, quoted};
use super::values::{Storage, Values};
use crate::push::target::{Column, ColumnChange, Layout};

fn declared_type(column: &Column) -> &'static str {
    Storage::of(column.field.data_type()).declared()
}

fn declaration(column: &Column) -> String {
    format!("{} {}", quoted(column.field.name()), declared_type(column))
}

/// Creates a table. Here and below, `table` is SQL.
pub(super) fn create(connection: &Connection, table: &str, layout: &Layout) -> Result<()> {
    let declare =
        |(at, column)| declaration(column) + if layout.key.contains(&at) { " NOT NULL" } else { "" };
    let columns: Vec<_> = layout.columns.iter().enumerate().map(declare).collect();
    let key = names(layout).1.join(", ");
    connection.execute(&format!("CREATE TABLE {table} ({}, PRIMARY KEY ({key}))", columns.join(", ")), [])?;
    Ok(())
}

pub(super) fn alter(connection: &Connection, table: &str, changes: &[ColumnChange]) -> Result<()> {
    let alter = |action: String| connection.execute(&format!("ALTER TABLE {table} {action}"), []);
    // A renamed column goes by way of a name of its own, so that two can swap theirs.
    let passing = |column: &Column| format!("_firn_renamed_{}", column.id);
    for change in changes {
        match change {
            ColumnChange::Dropped(column) => alter(format!("DROP COLUMN {}", quoted(column.field.name())))?,
            ColumnChange::Renamed { from, column } => {
                alter(format!("RENAME COLUMN {} TO {}", quoted(from), passing(column)))?
            }
            ColumnChange::Retyped { .. } | ColumnChange::Added { .. } => 0,
        };
    }
    for change in changes {
        match change {
            ColumnChange::Renamed { column, .. } => {
                alter(format!("RENAME COLUMN {} TO {}", passing(column), quoted(column.field.name())))?;
            }
            ColumnChange::Added { column, value } => {
                let (name, value) = (column.field.name(), Values::of(column.field.name(), value)?);
                alter(format!("ADD COLUMN {}", declaration(column)))?;
                if value.get(0) != ValueRef::Null {
                    connection
                        .execute(&format!("UPDATE {table} SET {} = ?1", quoted(name)), [value.get(0)])?;
                }
            }
            // The target takes only those changes of type that leave the stored values as they are.
            ColumnChange::Dropped(_) | ColumnChange::Retyped { .. } => {}
        }
    }
    Ok(())
}

/// Gives an existing table of this name just the layout's columns. It keeps its rows unless its key or a type has to change, which
/// SQLite allows only by making the table anew.
pub(super) fn reshape(connection: &Connection, name: &str, layout: &Layout) -> Result<()> {
    let table = format!("main.{}", quoted(name));
    let mut listing =
        connection.prepare("SELECT name, upper(type), pk FROM pragma_table_xinfo(?1, 'main')")?;
    let present =
        listing.query_map([name], |row| Ok((row.get(0)?, row.get(1)?, row.get::<_, i64>(2)? > 0)))?;
    let present: Vec<(String, String, bool)> = present.collect::<rusqlite::Result<_>>()?;
    let place =
        |name: &str| layout.columns.iter().position(|column| column.field.name().eq_ignore_ascii_case(name));
    let fits = |(name, declared, is_key): &(String, String, bool)| match place(name) {
        Some(at) => declared == declared_type(&layout.columns[at]) && *is_key == layout.key.contains(&at),
        None => !is_key,
    };
    if !present.iter().all(fits)
        || present.iter().filter(|(_, _, is_key)| *is_key).count() != layout.key.len()
    {
        return recreate(connection, name, layout);
    }
    let alter = |action: String| connection.execute(&format!("ALTER TABLE {table} {action}"), []);
    for (name, ..) in &present {
        match place(name).map(|at| layout.columns[at].field.name()) {
            None => alter(format!("DROP COLUMN {}", quoted(name)))?,
            Some(wanted) if wanted != name => {
                alter(format!("RENAME COLUMN {} TO {}", quoted(name), quoted(wanted)))?
            }
            Some(_) => 0,
        };
    }
    for column in &layout.columns {
        if !present.iter().any(|(name, ..)| name.eq_ignore_ascii_case(column.field.name())) {
            alter(format!("ADD COLUMN {}", declaration(column)))?;
        }
    }
    Ok(())
}

/// Replaces the table by an empty one, with the indexes and the triggers that its readers gave it.
fn recreate(connection: &Connection, name: &str, layout: &Layout) -> Result<()> {
    let mut listing = connection.prepare(
        "SELECT sql FROM sqlite_schema WHERE tbl_name = ?1 COLLATE NOCASE AND type IN ('index', 'trigger') AND sql IS NOT NULL",
    )?;
    let additions: Vec<String> =
        listing.query_map([name], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
    let table = format!("main.{}", quoted(name));
    connection.execute(&format!("DROP TABLE {table}"), [])?;
    create(connection, &table, layout)?;
    for sql in additions {
        connection.execute(&sql, [])?;
    }
    Ok(())
}
