//! The table of positions, and noticing the writes of others.
//!
//! Triggers mark a target's row there whenever its rows change, and a push clears the mark before it commits. The row also has the
//! SQL of the table and of those triggers, so that a change to either shows.

use rusqlite::{Connection, OptionalExtension};

use super::sql::{Result, quoted};
use crate::push::target::{Position, State};

pub(super) const POSITIONS: &str = "_firn_pushes";
const EVENTS: [&str; 3] = ["insert", "update", "delete"];

fn trigger_name(table: &str, event: &str) -> String {
    format!("_firn_{event}_{table}")
}

fn has_table(connection: &Connection, table: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM sqlite_schema WHERE type IN ('table', 'view') AND name = ?1 COLLATE NOCASE";
    Ok(connection.prepare_cached(sql)?.exists([table])?)
}

fn definition(connection: &Connection, table: &str) -> Result<String> {
    let sql = "SELECT coalesce(group_concat(sql, '; ' ORDER BY name), '') FROM sqlite_schema
        WHERE tbl_name = ?1 COLLATE NOCASE AND (type = 'table' OR name COLLATE NOCASE IN (?2, ?3, ?4))";
    let [insert, update, delete] = EVENTS.map(|event| trigger_name(table, event));
    Ok(connection.prepare_cached(sql)?.query_row([table, &insert, &update, &delete], |row| row.get(0))?)
}

pub(super) fn state(connection: &Connection, table: &str) -> Result<State> {
    if !has_table(connection, table)? {
        return Ok(State::Missing);
    }
    if !has_table(connection, POSITIONS)? {
        return Ok(State::Foreign);
    }
    let sql =
        format!("SELECT push, token, columns, definition, is_changed FROM {POSITIONS} WHERE target = ?1");
    let saved = connection.prepare_cached(&sql)?.query_row([table], |row| {
        let position = Position { push: row.get(0)?, token: row.get(1)?, columns: row.get(2)? };
        Ok((position, row.get::<_, String>(3)?, row.get(4)?))
    });
    Ok(match saved.optional()? {
        None => State::Foreign,
        Some((position, saved, _)) if saved != definition(connection, table)? => {
            State::ChangedByOthers(position, "its columns or its triggers were changed".to_owned())
        }
        Some((position, _, true)) => State::ChangedByOthers(position, "its rows were changed".to_owned()),
        Some((position, _, false)) => State::At(position),
    })
}

/// Drops the triggers, which speeds up a write of many rows. If the table was renamed, they went with it.
pub(super) fn unwatch(connection: &Connection, table: &str) -> Result<()> {
    for event in EVENTS {
        connection.execute(&format!("DROP TRIGGER IF EXISTS {}", quoted(&trigger_name(table, event))), [])?;
    }
    Ok(())
}

/// Creates the triggers, and the table of positions if need be.
pub(super) fn watch(connection: &Connection, table: &str) -> Result<()> {
    let create = format!(
        "CREATE TABLE IF NOT EXISTS {POSITIONS} (target TEXT PRIMARY KEY COLLATE NOCASE, push TEXT NOT NULL,
            token TEXT NOT NULL, columns TEXT NOT NULL, definition TEXT NOT NULL, is_changed INTEGER NOT NULL)"
    );
    connection.execute(&create, [])?;
    for event in EVENTS {
        let create = format!(
            "CREATE TRIGGER {} AFTER {event} ON {} BEGIN UPDATE {POSITIONS} SET is_changed = 1 WHERE target = '{}' AND NOT is_changed; END",
            quoted(&trigger_name(table, event)),
            quoted(table),
            table.replace('\'', "''")
        );
        connection.execute(&create, [])?;
    }
    Ok(())
}

pub(super) fn save(
    connection: &Connection,
    table: &str,
    Position { push, token, columns }: &Position,
) -> Result<()> {
    let sql = format!("INSERT OR REPLACE INTO {POSITIONS} VALUES (?1, ?2, ?3, ?4, ?5, 0)");
    connection.prepare_cached(&sql)?.execute([
        table,
        push,
        token,
        columns,
        &definition(connection, table)?,
    ])?;
    Ok(())
}
