//! What the tests share: a database in a temporary folder, and the table `t(id, v)` in plain values.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use firndb::{
    ACTION_COLUMN, Changes, Counts, Database, Filter, IS_UPDATE_COLUMN, IoStats, Options, ROW_ID_COLUMN,
    Result, Snapshot, StreamOptions, Transaction,
};
use tempfile::TempDir;

/// `quick`, or `long` if `FIRN_LONG_TESTS=1`.
pub fn scaled<T>(quick: T, long: T) -> T {
    if std::env::var_os("FIRN_LONG_TESTS").is_some_and(|value| value == "1") { long } else { quick }
}

/// Where a test's rows are when it looks at them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Log,
    /// The rows are made too wide for the log, so that each statement writes files.
    Partitions,
    /// The rows that the test starts with are in a file, and its changes in the log.
    Mixed,
    Compacted,
    Reopened,
}

/// Runs `test` at each stage, on `t` holding (1,a), (2,b), (3,c), with the standard stream `s` and the
/// append-only stream `appends`.
pub fn at_every_stage(test: impl Fn(&mut Fixture)) {
    for stage in [Stage::Log, Stage::Partitions, Stage::Mixed, Stage::Compacted, Stage::Reopened] {
        println!("at the stage {stage:?}");
        test(&mut Fixture::with_table(stage));
    }
}

/// A database that does no maintenance unless asked to, and is removed with its folder.
pub struct Fixture {
    db: Option<Database>,
    folder: TempDir,
    options: Options,
    stage: Stage,
}

impl Fixture {
    pub fn empty() -> Self {
        Self::with_options(Options::default().background_maintenance(false))
    }

    pub fn with_options(options: Options) -> Self {
        let mut fixture = Self { db: None, folder: tempfile::tempdir().unwrap(), options, stage: Stage::Log };
        fixture.reopen();
        fixture
    }

    pub fn with_table(stage: Stage) -> Self {
        let mut db = Self { stage, ..Self::empty() };
        db.create(&db.rows(&[(1, "a"), (2, "b"), (3, "c")]));
        if stage == Stage::Mixed {
            db.maintain().unwrap();
        }
        db.settle();
        db
    }

    /// Creates `t` with these rows, and then its streams `s` and `appends`.
    pub fn create(&self, rows: &RecordBatch) {
        self.commit(|tx| {
            tx.create_table("t", &rows.schema())?;
            tx.append("t", [rows])?;
            tx.create_stream("s", "t")?;
            tx.create_stream_with("appends", "t", StreamOptions::default().append_only(true))
        });
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A handle that shares only the folder with this one, as another process would.
    pub fn other_handle(&self) -> Database {
        Database::open_with(self.path(), self.options.clone()).unwrap()
    }

    pub fn reopen(&mut self) {
        self.db = None;
        self.db = Some(self.other_handle());
    }

    /// Brings what has been committed to the fixture's stage.
    pub fn settle(&mut self) {
        match self.stage {
            Stage::Compacted => self.maintain().unwrap(),
            Stage::Reopened => self.reopen(),
            Stage::Log | Stage::Partitions | Stage::Mixed => {}
        }
    }

    pub fn commit<T>(&self, work: impl FnMut(&mut Transaction) -> Result<T>) -> T {
        self.write(work).unwrap()
    }

    /// Commits, and settles.
    pub fn step<T>(&mut self, work: impl FnMut(&mut Transaction) -> Result<T>) -> T {
        let outcome = self.commit(work);
        self.settle();
        outcome
    }

    pub fn now(&self) -> Snapshot {
        self.snapshot().unwrap()
    }

    /// Rows for `t`, as wide as the stage needs.
    pub fn rows(&self, rows: &[(i64, &str)]) -> RecordBatch {
        let padding = " ".repeat(if self.stage == Stage::Partitions { 66 << 10 } else { 0 });
        pairs(rows.iter().map(|(id, v)| (*id, format!("{v}{padding}"))))
    }

    /// What `work` adds to the handle's counts.
    pub fn cost(&self, work: impl FnOnce()) -> IoStats {
        let before = self.io_stats();
        work();
        let mut cost = self.io_stats();
        cost.bytes_read -= before.bytes_read;
        cost.bytes_written -= before.bytes_written;
        cost.syncs -= before.syncs;
        cost.partitions_opened -= before.partitions_opened;
        cost
    }
}

impl Deref for Fixture {
    type Target = Database;

    fn deref(&self) -> &Database {
        self.db.as_ref().unwrap()
    }
}

/// The files in one of a database's folders, but for the spare segment, which holds nothing.
pub fn files(database: &Path, folder: &str) -> Vec<PathBuf> {
    std::fs::read_dir(database.join(folder))
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .filter(|path| !path.ends_with("log/spare"))
        .collect()
}

/// A batch whose columns all allow NULL.
pub fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    let columns = columns.into_iter().map(|(name, values)| (name, values, true));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

pub fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Some).collect::<StringArray>())
}

/// A batch of `id` and `v`.
pub fn pairs(rows: impl IntoIterator<Item = (i64, impl AsRef<str>)>) -> RecordBatch {
    let (ids, values): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    batch([("id", integers(ids)), ("v", texts(values))])
}

/// Sets `v` in the rows of `t` that pass `filter`.
pub fn set_v(tx: &mut Transaction, filter: Filter, v: &str) -> Result<Counts> {
    tx.update("t", filter, |old| Ok(batch([("v", texts(vec![v; old.num_rows()]))])))
}

/// Inserted, updated and deleted.
pub fn tally(counts: Counts) -> (u64, u64, u64) {
    (counts.inserted, counts.updated, counts.deleted)
}

pub fn collect(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Vec<RecordBatch> {
    batches.into_iter().collect::<Result<_>>().unwrap()
}

pub fn count(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> usize {
    batches.into_iter().map(|batch| batch.unwrap().num_rows()).sum()
}

/// The column `id` of all the batches, sorted.
pub fn ids(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Vec<i64> {
    let of = |batch: &RecordBatch| batch["id"].as_primitive::<Int64Type>().values().to_vec();
    let mut ids: Vec<i64> = collect(batches).iter().flat_map(of).collect();
    ids.sort_unstable();
    ids
}

/// The row ID of the row of `t` with this `id`.
pub fn row_id(snapshot: &Snapshot, id: i64) -> u64 {
    let found = collect(snapshot.scan("t").unwrap().filter(Filter::eq("id", id)).unwrap().with_row_ids());
    found.iter().flat_map(|batch| batch[ROW_ID_COLUMN].as_primitive::<UInt64Type>()).flatten().next().unwrap()
}

/// Rows of `id` and `v` by `id`, as in `1a 2b`. Changes are signed: `+4d` is an insert, `-1a` a delete, and
/// `<2b >2x` an update.
pub fn spell(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> String {
    let mut rows = Vec::new();
    for batch in collect(batches) {
        for row in 0..batch.num_rows() {
            let sign = batch.column_by_name(ACTION_COLUMN).map_or("", |actions| {
                match (actions.as_string::<i32>().value(row), batch[IS_UPDATE_COLUMN].as_boolean().value(row))
                {
                    ("INSERT", false) => "+",
                    ("DELETE", false) => "-",
                    ("DELETE", true) => "<",
                    ("INSERT", true) => ">",
                    (other, _) => panic!("{other} is no action"),
                }
            });
            let id = batch["id"].as_primitive::<Int64Type>().value(row);
            rows.push((id, format!("{sign}{id}{}", batch["v"].as_string::<i32>().value(row).trim_end())));
        }
    }
    rows.sort();
    rows.into_iter().map(|(_, row)| row).collect::<Vec<_>>().join(" ")
}

/// A table's rows, [spelled](spell).
pub fn table(snapshot: &Snapshot, name: &str) -> String {
    spell(snapshot.scan(name).unwrap())
}

/// A stream's rows, [spelled](spell).
pub fn stream(snapshot: &Snapshot, name: &str) -> String {
    spell(snapshot.read_stream(name).unwrap())
}

/// Consumes a stream in a transaction of its own.
pub fn consume(db: &Database, name: &str) -> Changes {
    db.write(|tx| tx.consume(name)).unwrap()
}
