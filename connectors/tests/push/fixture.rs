//! A table `t (id, note)`, and a SQLite file to push it to.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use firndb::layer::definitions::{self, TransferProgress};
use firndb::{Database, Filter, ManualClock, ObjectKind, Options, Result};
use firndb_connectors::push::{self, PushOptions, Pushed, TableStreams};
use firndb_connectors::transfer::Control;
use rusqlite::types::ValueRef;

pub use crate::pushes::*;

pub struct Fixture {
    pub db: Database,
    pub clock: Arc<ManualClock>,
    pub folder: tempfile::TempDir,
}

impl Fixture {
    pub fn of(rows: RecordBatch) -> Self {
        let (folder, clock) = (tempfile::tempdir().unwrap(), Arc::new(ManualClock::new(SystemTime::now())));
        let db =
            Database::open_with(folder.path().join("db"), Options::default().clock(clock.clone())).unwrap();
        db.write(|tx| tx.create_table("t", &rows.schema())).unwrap();
        db.write(|tx| tx.append("t", [&rows])).unwrap();
        Self { db, clock, folder }
    }

    pub fn new() -> Self {
        Self::of(notes(&[(1, "a"), (2, "b"), (3, "c")]))
    }

    /// With a first push done, by the key `id`.
    pub fn pushed() -> Self {
        let fixture = Self::new();
        assert_eq!(fixture.push_with(&keyed("id")).unwrap().rows, 3);
        fixture
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("out.db")
    }

    pub fn url(&self) -> String {
        format!("sqlite:{}", self.file().display())
    }

    pub fn run(&self, options: &PushOptions, control: &Control) -> Result<Pushed> {
        push::push(&self.db, &TableStreams, &"t".into(), &self.url(), options, control)
    }

    pub fn push_with(&self, options: &PushOptions) -> Result<Pushed> {
        self.run(options, &Control::default())
    }

    pub fn push(&self) -> Result<u64> {
        Ok(self.push_with(&PushOptions::default())?.rows)
    }

    pub fn resync(&self) -> u64 {
        self.push_with(&options(|options| options.resync = true)).unwrap().rows
    }

    pub fn merge(&self, rows: &[(i64, &str)]) {
        self.db.write(|tx| tx.merge("t", &["id"], [notes(rows)])).unwrap();
    }

    pub fn delete(&self, id: i64) {
        self.db.write(|tx| tx.delete("t", Filter::eq("id", id))).unwrap();
    }

    pub fn progress(&self) -> TransferProgress {
        let push = self.db.snapshot().unwrap().object(ObjectKind::Push, "t_to_sqlite").unwrap();
        definitions::attached(&push).unwrap().unwrap_or_default()
    }

    pub fn sqlite(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.file()).unwrap()
    }

    pub fn execute(&self, sql: &str) {
        self.sqlite().execute_batch(sql).unwrap();
    }

    /// A query's rows, as in `1 'a'; 2 NULL`.
    pub fn query(&self, sql: &str) -> String {
        let shown = |value: ValueRef<'_>| match value {
            ValueRef::Null => "NULL".to_owned(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => format!("{number:?}"),
            ValueRef::Text(text) => format!("'{}'", String::from_utf8_lossy(text)),
            ValueRef::Blob(bytes) => format!("{bytes:?}"),
        };
        let connection = self.sqlite();
        let mut statement = connection.prepare(sql).unwrap();
        let columns = 0..statement.column_count();
        let line = |row: &rusqlite::Row<'_>| {
            Ok(columns.clone().map(|at| shown(row.get_ref_unwrap(at))).collect::<Vec<_>>().join(" "))
        };
        statement.query_map([], line).unwrap().map(|line| line.unwrap()).collect::<Vec<_>>().join("; ")
    }

    pub fn target(&self) -> String {
        self.query("SELECT * FROM t ORDER BY 1")
    }
}
