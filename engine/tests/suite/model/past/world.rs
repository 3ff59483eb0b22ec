//! The engine and the oracle side by side, and the bookkeeping that the steps share.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use arrow_array::{ArrayRef, Int32Array, RecordBatch};
use firndb::{Clock, Database, ManualClock, Options, Result, Snapshot, Transaction};

use super::check::{self, padding};
use super::oracle::{Column, DAY, Oracle, Rows, Table, Version};
use crate::support::{Fixture, batch, files, integers, texts};

/// What an open transaction will do when it commits.
pub enum Pending {
    Append { table: usize, definitions: usize, rows: Rows },
    Clone(Table),
}

pub struct World {
    pub readers: Vec<(Snapshot, Oracle)>,
    pub writers: Vec<(Transaction, Pending)>,
    pub other: Database,
    pub fixture: Fixture,
    pub clock: Arc<ManualClock>,
    /// The bits that pick the handles of the present operation.
    pub handles: u8,
    pub oracle: Oracle,
    /// The source of IDs, values and names.
    counter: i64,
    pub may_clone: bool,
    files_removed: u64,
}

impl World {
    pub fn new(may_clone: bool) -> Self {
        let now = SystemTime::UNIX_EPOCH + 20_000 * DAY;
        let clock = Arc::new(ManualClock::new(now));
        let fixture =
            Fixture::with_options(Options::default().background_maintenance(false).clock(clock.clone()));
        let mut world = Self {
            readers: Vec::new(),
            writers: Vec::new(),
            other: fixture.other_handle(),
            fixture,
            clock,
            handles: 0,
            oracle: Oracle { now, settings: Default::default(), tables: Vec::new(), streams: Vec::new() },
            counter: 0,
            may_clone,
            files_removed: 0,
        };
        world.create_table();
        world
    }

    pub fn next(&mut self) -> i64 {
        self.counter += 1;
        self.counter
    }

    /// Either handle.
    pub fn db(&mut self) -> Database {
        self.handles = self.handles.rotate_right(1);
        if self.handles & 1 == 1 { self.other.clone() } else { self.fixture.clone() }
    }

    pub fn look(&mut self) -> Snapshot {
        let db = self.db();
        let snapshot = db.snapshot().unwrap();
        self.oracle.now = db.now();
        snapshot
    }

    /// Lets all run out, and gives the number of files that were collected on the way.
    pub fn finish(mut self) -> u64 {
        self.collect();
        self.close_readers();
        while !self.writers.is_empty() {
            self.commit_open();
        }
        self.collect();
        self.clock.advance(200 * DAY);
        self.collect();
        for file in files(self.fixture.path(), "partitions") {
            let hidden = file.with_extension("hidden");
            std::fs::rename(&file, &hidden).unwrap();
            let tables = self.fixture.other_handle().snapshot().unwrap().tables();
            let is_missed = tables.iter().any(|table| table.scan().into_iter().any(|batch| batch.is_err()));
            assert!(is_missed, "nothing needs {}", file.display());
            std::fs::rename(&hidden, &file).unwrap();
        }
        self.files_removed
    }

    fn partition_files(&self) -> u64 {
        files(self.fixture.path(), "partitions").len() as u64
    }

    pub fn collect(&mut self) {
        self.look();
        let (needed, trial) = (self.oracle.files_needed(), self.db().vacuum_dry_run().unwrap());
        let done = self.db().vacuum().unwrap();
        assert_eq!(
            (trial.files_removed, trial.bytes_freed, &trial.kept),
            (done.files_removed, done.bytes_freed, &done.kept)
        );
        self.files_removed += done.files_removed;
        if self.readers.is_empty() && self.writers.is_empty() {
            let left = self.partition_files();
            assert_eq!(left, done.kept.iter().map(|holding| holding.files).sum::<u64>());
            assert!(
                left == needed || (self.may_clone && left < needed),
                "{left} files for {needed}: {done:?}"
            );
        }
        // A new handle has no file open, and no commit in memory.
        let fresh = self.fixture.other_handle();
        let snapshot = fresh.snapshot().unwrap();
        self.oracle.now = fresh.now();
        check::everything(&snapshot, &self.oracle);
    }

    pub fn close_readers(&mut self) {
        self.readers.drain(..).for_each(|(snapshot, oracle)| check::everything(&snapshot, &oracle));
    }

    /// A file that `work` wrote, or that the table had, is either in the table afterwards or retired.
    pub fn counting_files(&mut self, index: usize, work: impl FnOnce(&mut Self)) {
        let before = self.partition_files();
        work(self);
        let (written, snapshot) = (self.partition_files() - before, self.look());
        let table = &mut self.oracle.tables[index];
        let files = snapshot.table(table.name.as_str()).unwrap().files();
        table.versions.last_mut().unwrap().retired += table.files + written - files;
        table.files = files;
    }

    pub fn add_version(&mut self, index: usize, rows: Rows, updated: BTreeSet<i64>) {
        let snapshot = self.look();
        let table = &mut self.oracle.tables[index];
        let info = snapshot.table(table.name.as_str()).unwrap();
        assert_eq!(info.version(), table.versions.len() as u64);
        assert!(
            info.changed() >= self.clock.now() && table.versions.iter().all(|old| old.time < info.changed())
        );
        table.versions.push(Version { time: info.changed(), rows, updated, retired: 0 });
    }

    pub fn latest_rows(&self, table: usize) -> Rows {
        self.oracle.tables[table].versions.last().unwrap().rows.clone()
    }

    pub fn commit<T>(&mut self, table: usize, mut work: impl FnMut(&mut Transaction, &str) -> Result<T>) {
        let name = self.oracle.tables[table].name.clone();
        self.db().write(|tx| work(tx, &name)).unwrap();
    }

    pub fn redefine(&mut self, table: usize, work: impl FnMut(&mut Transaction, &str) -> Result<()>) {
        self.commit(table, work);
        self.oracle.tables[table].definitions += 1;
        self.add_version(table, self.latest_rows(table), BTreeSet::new());
    }

    pub fn create_table(&mut self) {
        let (name, table) = (format!("t{}", self.next()), self.oracle.tables.len());
        let columns = vec![Column { number: 0, name: "v".into(), fill: None, is_wide: false }];
        self.oracle.tables.push(Table { name, columns, ..Table::default() });
        let schema = self.new_rows(table, 1).1.schema();
        self.commit(table, |tx, name| tx.create_table(name, &schema));
        self.add_version(table, Rows::new(), BTreeSet::new());
    }

    pub fn new_rows(&mut self, table: usize, count: usize) -> (Rows, RecordBatch) {
        let ids: Vec<i64> = (0..count).map(|_| self.next()).collect();
        let columns = &self.oracle.tables[table].columns;
        let value = |id: &i64, column: &Column| id * 1000 + column.number;
        let row = |id| columns.iter().map(|column| (column.number, value(id, column))).collect();
        let values = columns.iter().map(|column| {
            let values = Int32Array::from_iter_values(ids.iter().map(|id| value(id, column) as i32));
            (column.name.as_str(), Arc::new(values) as ArrayRef)
        });
        let own =
            [("id", integers(ids.clone())), ("pad", texts(ids.iter().map(|id| " ".repeat(padding(*id)))))];
        (ids.iter().map(|id| (*id, row(id))).collect(), batch(own.into_iter().chain(values)))
    }
}
