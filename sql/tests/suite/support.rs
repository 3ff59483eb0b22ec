//! What the tests share: a connection on a temporary folder, with results as text.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use firndb::{Database, Options};
use firndb_sql::{Connection, Result, Rows};
use tempfile::TempDir;

use crate::cases::spell;

/// A handle that does no maintenance unless asked to.
pub fn open(folder: &TempDir) -> Database {
    Database::open_with(folder.path(), Options::default().background_maintenance(false)).unwrap()
}

pub fn cells(rows: Rows) -> Result<Vec<Vec<String>>> {
    Ok(rows.collect::<Result<Vec<_>>>()?.iter().flat_map(spell).collect())
}

/// The rows, as in `1 a, 2 b`.
pub fn text(rows: Rows) -> String {
    cells(rows).unwrap().iter().map(|row| row.join(" ")).collect::<Vec<_>>().join(", ")
}

/// Runs statements, and gives the last one's rows as [`text`].
pub fn run(connection: &mut Connection, script: &str) -> String {
    let one = |sql| text(connection.execute(sql, &[]).unwrap_or_else(|error| panic!("{sql}: {error}")));
    script.split(';').map(one).collect::<Vec<_>>().pop().unwrap()
}

/// A new database, after `script`.
pub fn prepared(script: &str) -> (TempDir, Database, Connection) {
    let folder = tempfile::tempdir().unwrap();
    let database = open(&folder);
    let mut connection = Connection::new(&database).unwrap();
    run(&mut connection, script);
    (folder, database, connection)
}

/// Copies a folder. `time` gives the time of a copy by that of its source.
pub fn copy_folder(from: &Path, to: &Path, time: fn(SystemTime) -> SystemTime) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target, time);
        } else {
            fs::copy(entry.path(), &target).unwrap();
            set_time(&target, time(entry.metadata().unwrap().modified().unwrap()));
        }
    }
}

pub fn set_time(file: &Path, time: SystemTime) {
    fs::File::open(file).unwrap().set_modified(time).unwrap();
}
