//! The table of positions, one for each schema, and how others' changes are noticed.
//!
//! A trigger marks a table's position before any statement that writes to the table, unless a push runs that statement. A push locks
//! the position's row, so the two take turns without a lock on the table, which would hold up its vacuum. The position also has the
//! table's *shape*: its columns, its key and the state of that trigger.

use firndb::Result;
use postgres::{Client, GenericClient, Transaction};
use xxhash_rust::xxh3::xxh3_64;

use super::table::{BOOKKEEPING, Table};
use crate::postgres::literal;
use crate::push::target::{Position, State};

/// The setting in which a push's transaction names its table.
const WRITING: &str = "firn.pushing";

/// The catalog's row of the table `$2` in the schema `$1`, as `c`.
pub(super) const RELATION: &str = "pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n \
    ON n.oid = c.relnamespace AND n.nspname = $1::text::name AND c.relname = $2::text::name";

/// The shape of `c`.
const SHAPE: &str = "md5(concat_ws('; ', \
    (SELECT string_agg(concat_ws(' ', attnum, quote_ident(attname), atttypid, atttypmod), ', ' ORDER BY attnum) \
        FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped), \
    (SELECT conkey FROM pg_catalog.pg_constraint WHERE conrelid = c.oid AND contype = 'p'), \
    (SELECT tgenabled FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND tgname = '_firn_pushes')))";

/// Whether the table exists, and whether the table of positions does.
fn existence(client: &mut impl GenericClient, table: &Table) -> Result<(bool, bool)> {
    let query = "SELECT c.relname::text FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace \
        WHERE n.nspname = $1::text::name AND c.relname IN ($2::text::name, $3::text::name)";
    let rows = table.query(client, query, &[&table.schema, &table.name, &BOOKKEEPING])?;
    let has = |name: &str| rows.iter().any(|row| row.get::<_, &str>(0) == name);
    Ok((has(&table.name), has(BOOKKEEPING)))
}

/// The statement that makes other pushes wait for this transaction at the same statement for the same name.
fn take_turn(name: &str) -> String {
    format!("SELECT pg_advisory_xact_lock({})", xxh3_64(name.as_bytes()) >> 1)
}

/// Creates the table of positions if need be. That is committed at once, so that first pushes of other tables need not wait.
pub(super) fn prepare(client: &mut Client, table: &Table) -> Result<()> {
    let (bookkeeping, mut transaction) = (table.bookkeeping(), table.begin(client)?);
    table.run(&mut transaction, &take_turn(&bookkeeping))?;
    if !existence(&mut transaction, table)?.1 {
        let body = literal(&format!(
            "BEGIN UPDATE {bookkeeping} SET changed_by = session_user WHERE table_name = TG_TABLE_NAME; RETURN NULL; END"
        ));
        // The function runs as its owner, since those who may write to the table may have no right to the positions.
        let statements = format!(
            "CREATE TABLE {bookkeeping} (table_name text PRIMARY KEY, push text NOT NULL, token text NOT NULL, \
                columns text NOT NULL, shape text NOT NULL, changed_by text); \
             CREATE OR REPLACE FUNCTION {bookkeeping}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER \
                SET search_path = pg_catalog, pg_temp AS {body}; \
             REVOKE ALL ON FUNCTION {bookkeeping}() FROM PUBLIC"
        );
        table.run(&mut transaction, &statements)?;
    }
    transaction.commit().map_err(|error| table.failure(&error))
}

pub(super) fn state(client: &mut impl GenericClient, table: &Table) -> Result<State> {
    match existence(client, table)? {
        (false, _) => Ok(State::Missing),
        (true, false) => Ok(State::Foreign),
        (true, true) => saved_state(client, table, ""),
    }
}

/// Waits for other pushes and writers, keeps them out until the transaction ends, and returns the state.
pub(super) fn lock(transaction: &mut Transaction<'_>, table: &Table) -> Result<State> {
    let turn = take_turn(&table.to_string());
    table.run(transaction, &format!("{turn}; SET LOCAL {WRITING} = {}", literal(&table.name)))?;
    match existence(transaction, table)? {
        (false, _) => Ok(State::Missing),
        (true, false) => Ok(State::Foreign),
        (true, true) => {
            // This lock only keeps out changes of the table's shape.
            table.run(transaction, &format!("LOCK TABLE {table} IN ROW EXCLUSIVE MODE"))?;
            saved_state(transaction, table, "FOR UPDATE OF p")
        }
    }
}

fn saved_state(client: &mut impl GenericClient, table: &Table, locking: &str) -> Result<State> {
    let query = format!(
        "SELECT p.push, p.token, p.columns, p.changed_by, p.shape = {SHAPE} \
         FROM {RELATION} JOIN {} p ON p.table_name = $2::text {locking}",
        table.bookkeeping()
    );
    let rows = table.query(client, &query, &[&table.schema, &table.name])?;
    let Some(row) = rows.first() else { return Ok(State::Foreign) };
    let read = || {
        let position = Position { push: row.try_get(0)?, token: row.try_get(1)?, columns: row.try_get(2)? };
        Ok(match (row.try_get::<_, Option<&str>>(3)?, row.try_get(4)?) {
            (Some(role), _) => State::ChangedByOthers(position, format!("the role {role:?} wrote to it")),
            (None, false) => {
                State::ChangedByOthers(position, "its columns, its key or its trigger were changed".into())
            }
            (None, true) => State::At(position),
        })
    };
    read().map_err(|error| table.failure(&error))
}

/// Gives the table its trigger, in place of any that it has.
pub(super) fn watch(transaction: &mut Transaction<'_>, table: &Table) -> Result<()> {
    let condition = format!("current_setting('{WRITING}', true) IS DISTINCT FROM {}", literal(&table.name));
    let statements = format!(
        "DROP TRIGGER IF EXISTS {BOOKKEEPING} ON {table}; \
         CREATE TRIGGER {BOOKKEEPING} BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON {table} \
            FOR EACH STATEMENT WHEN ({condition}) EXECUTE FUNCTION {}(); \
         ALTER TABLE {table} ENABLE ALWAYS TRIGGER {BOOKKEEPING}",
        table.bookkeeping()
    );
    table.run(transaction, &statements)
}

/// Saves the position with the table's present shape, and commits.
pub(super) fn commit(mut transaction: Transaction<'_>, table: &Table, next: &Position) -> Result<()> {
    let statement = format!(
        "INSERT INTO {} (table_name, push, token, columns, shape) SELECT $2::text, $3::text, $4::text, $5::text, {SHAPE} \
         FROM {RELATION} ON CONFLICT (table_name) DO UPDATE SET push = excluded.push, token = excluded.token, \
            columns = excluded.columns, shape = excluded.shape, changed_by = NULL",
        table.bookkeeping()
    );
    table.query(
        &mut transaction,
        &statement,
        &[&table.schema, &table.name, &next.push, &next.token, &next.columns],
    )?;
    transaction.commit().map_err(|error| table.failure(&error))
}
