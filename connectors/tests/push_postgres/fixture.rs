//! A table `t`, and a server to push it to.

use arrow::array::RecordBatch;
use firndb::{Database, Result};
use firndb_connectors::push::{self, PushOptions, TableStreams};
use firndb_connectors::transfer::Control;
use postgres::SimpleQueryMessage;

use crate::server::TestServer;

pub use crate::pushes::*;

pub struct Fixture {
    pub db: Database,
    pub server: TestServer,
    pub folder: tempfile::TempDir,
}

impl Fixture {
    /// `t` has three rows, and is yet to be pushed.
    pub fn new() -> Option<Self> {
        let (server, folder) = (TestServer::start()?, tempfile::tempdir().unwrap());
        let fixture = Self { db: Database::open(folder.path().join("db")).unwrap(), server, folder };
        fixture.create("t", &notes(&[(1, "a"), (2, "b"), (3, "c")]));
        Some(fixture)
    }

    pub fn pushed() -> Option<Self> {
        let fixture = Self::new()?;
        assert_eq!(fixture.push_table("t", &keyed("id")).unwrap(), 3);
        Some(fixture)
    }

    pub fn create(&self, table: &str, rows: &RecordBatch) {
        self.db
            .write(|tx| tx.create_table(table, &rows.schema()).and_then(|()| tx.append(table, [rows])))
            .unwrap();
    }

    pub fn push_to(&self, table: &str, url: &str, options: &PushOptions) -> Result<u64> {
        Ok(push::push(&self.db, &TableStreams, &table.into(), url, options, &Control::default())?.rows)
    }

    pub fn push_table(&self, table: &str, options: &PushOptions) -> Result<u64> {
        self.push_to(table, &self.server.url("postgres"), options)
    }

    pub fn push(&self) -> Result<u64> {
        self.push_table("t", &PushOptions::default())
    }

    pub fn resync(&self, table: &str, mut options: PushOptions) -> u64 {
        options.resync = true;
        self.push_table(table, &options).unwrap()
    }

    pub fn merge(&self, rows: &[(i64, &str)]) {
        self.db.write(|tx| tx.merge("t", &["id"], [notes(rows)])).unwrap();
    }

    /// Runs statements, and gives their rows as in `1|a; 2|NULL`.
    pub fn sql(&self, sql: &str) -> String {
        let messages =
            self.server.client("postgres").simple_query(&format!("SET TimeZone = 'UTC'; {sql}")).unwrap();
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|at| row.get(at).unwrap_or("NULL")).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        });
        rows.collect::<Vec<_>>().join("; ")
    }

    pub fn target(&self) -> String {
        self.sql("SELECT * FROM t ORDER BY 1")
    }
}
