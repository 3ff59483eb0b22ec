//! A table in a SQLite file as a target.

mod position;
mod rows;
mod sql;
mod table;
mod values;

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use arrow::datatypes::DataType;
use firndb::{Error, Result};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use self::sql::{Failure, quoted};
use super::address::invalid;
use super::target::{Delivery, Layout, Outcome, Position, Resync, State, Target};
use crate::transfer::outage;

/// How long another writer's lock is waited for before that counts as an outage.
const BUSY_WAIT: Duration = Duration::from_secs(1);

struct Sqlite {
    path: String,
    table: String,
    connection: Connection,
    /// The device and the inode of the file that is open.
    file: Option<(u64, u64)>,
}

pub(super) fn open(path: &str, table: &str) -> Result<Box<dyn Target>> {
    if table.is_empty() || table.contains('\0') || table.eq_ignore_ascii_case(position::POSITIONS) {
        return Err(invalid(format!("A target in SQLite can't be called {table:?}. Give it another name.")));
    }
    let connection = connect(path).map_err(|failure| placed(failure, path, table))?;
    Ok(Box::new(Sqlite { path: path.to_owned(), table: table.to_owned(), connection, file: file_at(path) }))
}

fn file_at(path: &str) -> Option<(u64, u64)> {
    std::fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

fn connect(path: &str) -> sql::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_WAIT)?;
    // A delivery must outlast a cut of power, since the stream then lets go of its changes. With foreign keys on, making a table anew
    // would delete rows of other tables.
    connection
        .execute_batch("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = OFF; PRAGMA cache_size = -65536")?;
    // In this mode readers and the push don't wait for each other. An existing file keeps the mode that its owner chose.
    if connection.query_row("PRAGMA page_count", [], |row| row.get::<_, i64>(0))? == 0 {
        connection.query_row("PRAGMA journal_mode = WAL", [], |_| Ok(()))?;
    }
    Ok(connection)
}

fn placed(failure: Failure, path: &str, table: &str) -> Error {
    use ErrorCode::{DatabaseBusy, DatabaseLocked, DiskFull, FileLockingProtocolFailed, SystemIoFailure};
    let error = match failure {
        Failure::Firn(error) => return error,
        Failure::Sqlite(error) => error,
    };
    let message = format!("Could not write table {table:?} of sqlite:{path}: {error}.");
    match error.sqlite_error_code() {
        Some(DatabaseBusy | DatabaseLocked | DiskFull | FileLockingProtocolFailed | SystemIoFailure) => {
            outage(message)
        }
        _ => Error::external(message),
    }
}

/// Fails for names that SQLite can't have, or can't tell apart.
fn check_names(layout: &Layout) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    let mut names = layout.columns.iter().map(|column| column.field.name());
    match names.find(|name| name.contains('\0') || !seen.insert(name.to_ascii_lowercase())) {
        None => Ok(()),
        Some(name) => Err(Error::coded(
            firndb::code::DUPLICATE_COLUMN,
            format!(
                "SQLite can't have a column {name:?}: its names have no NUL, and differ by more than case. Rename it."
            ),
        )),
    }
}

impl Sqlite {
    /// In one transaction, runs `write` and saves `next`, if `is_expected` accepts the state.
    fn write(
        &mut self,
        is_expected: impl FnOnce(&State) -> bool,
        next: &Position,
        write: impl FnOnce(&Connection, &str, &State) -> sql::Result<u64>,
    ) -> Result<Outcome> {
        let attempt = || {
            let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let state = position::state(&transaction, &self.table)?;
            if !is_expected(&state) {
                return Ok(Outcome::Lost);
            }
            let rows = write(&transaction, &self.table, &state)?;
            position::save(&transaction, &self.table, next)?;
            transaction.commit()?;
            Ok(Outcome::Written(rows))
        };
        attempt().map_err(|failure| placed(failure, &self.path, &self.table))
    }
}

impl Target for Sqlite {
    fn state(&mut self) -> Result<State> {
        let mut read = || {
            // A file that was removed or replaced would take writes that nobody sees.
            if file_at(&self.path) != self.file {
                self.connection = Connection::open_in_memory()?;
                self.connection = connect(&self.path)?;
                self.file = file_at(&self.path);
            }
            position::state(&*self.connection.transaction()?, &self.table)
        };
        read().map_err(|failure| placed(failure, &self.path, &self.table))
    }

    fn deliver(
        &mut self,
        Delivery { expected, next, layout, columns, rows }: Delivery<'_>,
    ) -> Result<Outcome> {
        check_names(layout)?;
        let is_expected = |state: &State| *state == expected.cloned().map_or(State::Missing, State::At);
        self.write(is_expected, next, |connection, name, state| {
            let table = format!("main.{}", quoted(name));
            if *state != State::Missing {
                table::alter(connection, &table, columns)?;
                return rows::apply(connection, &table, layout, rows);
            }
            position::unwatch(connection, name)?;
            table::create(connection, &table, layout)?;
            let count = rows::load(connection, &table, layout, rows.map(|batch| Ok(batch?.rows)))?;
            position::watch(connection, name)?;
            Ok(count)
        })
    }

    fn resync(&mut self, Resync { expected, next, layout, rows }: Resync<'_>) -> Result<Outcome> {
        check_names(layout)?;
        let is_expected = |state: &State| match state {
            State::At(position) | State::ChangedByOthers(position, _) => expected == Some(position),
            State::Missing | State::Foreign => expected.is_none(),
        };
        self.write(is_expected, next, |connection, name, state| {
            let table = format!("main.{}", quoted(name));
            position::unwatch(connection, name)?;
            match state {
                State::Missing => table::create(connection, &table, layout)?,
                _ => table::reshape(connection, name, layout)?,
            }
            let count = rows::mirror(connection, &table, layout, rows)?;
            position::watch(connection, name)?;
            Ok(count)
        })
    }

    fn can_widen(&self, from: &DataType, to: &DataType) -> bool {
        values::are_stored_alike(from, to)
    }
}
