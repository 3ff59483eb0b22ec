//! One table is loaded, scanned and changed in four ways, and each change is read from a stream.
//!
//! `workloads.py` does the same from Python, under the same labels. Settings are the defaults and
//! every commit is durable. A figure is the median of a step's commits, or of five reads, each with its
//! whole result in memory. Inputs are made before the first step and values are checked after the
//! last, so that background work gets no pauses to hide in.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use arrow::array::RecordBatch;
use firndb::{Database, TableOptions};

use crate::check::{self, Change};
use crate::orders::{self, KEY, STREAM, TABLE};

const READS: usize = 5;
const SMALL_MERGES: usize = 20;
const SINGLE_COMMITS: usize = 200;
pub const MIN_ROWS: usize = 1000;

/// Seconds by label, or megabytes where the label ends in `MB`.
pub type Figures = Vec<(&'static str, f64)>;

/// The rows of the large merge. Like the other amounts, it shrinks only for a trial on a small table.
pub fn merge_rows(table_rows: usize) -> usize {
    (table_rows / 4).min(6000)
}

/// What each step writes, one batch to a commit.
struct Inputs {
    merge: Change,
    small_merges: Change,
    append: Change,
    singles: Change,
}

impl Inputs {
    fn new(table: &[RecordBatch]) -> Result<Self> {
        let rows = orders::count(table);
        let small_merge_rows = (rows / 80).min(100);
        let scattered = orders::scattered(rows, merge_rows(rows) + SMALL_MERGES * small_merge_rows);
        let (large, small) = scattered.split_at(merge_rows(rows));
        let leading = |amount: usize| Vec::from_iter(0..amount.min(rows));
        let pick = |positions: &[usize], each: usize| -> Result<Vec<_>> {
            positions.chunks(each).map(|positions| Ok(orders::pick(table, positions)?)).collect()
        };
        let updates = |old: Vec<RecordBatch>, clerk| -> Result<Change> {
            let new = old.iter().map(|batch| orders::with_clerk(batch, clerk)).collect::<Result<_, _>>()?;
            Ok(Change { old, new })
        };
        let inserts = |models: Vec<RecordBatch>, shift| -> Result<Change> {
            let new = models.iter().map(|batch| orders::with_later_keys(batch, shift));
            Ok(Change { old: Vec::new(), new: new.collect::<Result<_, _>>()? })
        };
        Ok(Self {
            merge: updates(pick(large, rows)?, "merged")?,
            small_merges: updates(pick(small, small_merge_rows)?, "churned")?,
            append: inserts(pick(&leading(100_000), rows)?, 1_000_000_000)?,
            singles: inserts(pick(&leading(SINGLE_COMMITS), 1)?, 2_000_000_000)?,
        })
    }
}

/// Runs every workload, in folders under `scratch`.
pub fn run(table: &[RecordBatch], scratch: &Path) -> Result<Figures> {
    let rows = orders::count(table);
    ensure!(rows >= MIN_ROWS, "the workloads need at least {MIN_ROWS} orders, not {rows}");
    let inputs = Inputs::new(table)?;
    let folder = scratch.join("workloads.firn");

    let (load_seconds, db) = timed(|| load(&folder, table, TableOptions::default()))?;
    let loaded_size = megabytes(&folder)?;
    let mut figures = vec![("load", load_seconds), ("size, MB", loaded_size)];
    figures.push(("scan", median_read(rows, || scan(&db))?));
    db.write(|tx| tx.create_stream(STREAM, TABLE))?;

    let merged = step(&db, &inputs.merge)?;
    figures.extend([
        ("merge 6,000 scattered rows", merged.commit_seconds),
        ("growth from that merge, MB", megabytes(&folder)? - loaded_size),
        ("read those changes", merged.read_seconds),
        ("that merge and that read", merged.commit_seconds + merged.read_seconds),
    ]);
    let mut deltas = vec![merged.delta];
    for (change, write_label, read_label) in [
        (&inputs.small_merges, "merge 100 rows", "read 20 such merges"),
        (&inputs.append, "append 100,000 rows", "read that append"),
        (&inputs.singles, "commit one row", "read 200 such commits"),
    ] {
        let done = step(&db, change)?;
        figures.extend([(write_label, done.commit_seconds), (read_label, done.read_seconds)]);
        deltas.push(done.delta);
    }

    let (close_seconds, reopen_seconds, db) = reopen(db, &folder)?;
    let rows = rows + orders::count(&inputs.append.new) + SINGLE_COMMITS;
    figures.extend([("reopen", reopen_seconds), ("scan after all that", median_read(rows, || scan(&db))?)]);
    let unmaintained = scan(&db)?;
    figures.extend([("close", close_seconds), ("deferred work", timed(|| Ok(db.maintain()?))?.0)]);

    let changes = [&inputs.merge, &inputs.small_merges, &inputs.append, &inputs.singles];
    deltas.iter().zip(changes).try_for_each(|(delta, change)| check::delta(delta, change))?;
    check::table(&unmaintained, table, &changes)?;
    drop(unmaintained);
    check::table(&scan(&db)?, table, &changes).context("after maintenance")?;

    let folder = scratch.join("small.firn");
    let db = load(&folder, table, TableOptions::default().favour_size(true))?;
    figures.push(("size when favouring size, MB", megabytes(&folder)?));
    check::table(&scan(&db)?, table, &[]).context("when favouring size")?;
    Ok(figures)
}

pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let start = Instant::now();
    let result = work()?;
    Ok((start.elapsed().as_secs_f64(), result))
}

pub fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

/// The time includes freeing the result, as it does for the peers.
fn median_read(expected_rows: usize, read: impl Fn() -> Result<Vec<RecordBatch>>) -> Result<f64> {
    let checked = |_| {
        let (seconds, rows) = timed(|| Ok(orders::count(&read()?)))?;
        ensure!(rows == expected_rows, "a read gave {rows} rows, not {expected_rows}");
        Ok(seconds)
    };
    Ok(median((0..READS).map(checked).collect::<Result<_>>()?))
}

/// Creates a database and its table, in one commit.
pub fn load(folder: &Path, table: &[RecordBatch], options: TableOptions) -> Result<Database> {
    let db = Database::open(folder)?;
    let mut tx = db.begin()?;
    tx.create_table_with(TABLE, table.first().context("there are no orders")?.schema_ref(), options)?;
    tx.append(TABLE, table)?;
    tx.commit()?;
    Ok(db)
}

pub fn scan(db: &Database) -> Result<Vec<RecordBatch>> {
    Ok(db.snapshot()?.scan(TABLE)?.into_iter().collect::<Result<_, _>>()?)
}

struct Step {
    commit_seconds: f64,
    read_seconds: f64,
    delta: Vec<RecordBatch>,
}

/// Commits a change, reads it from the stream, and moves the stream past it.
fn step(db: &Database, change: &Change) -> Result<Step> {
    let commit = |batch| match change.old.is_empty() {
        true => db.write(|tx| tx.append(TABLE, [batch])),
        false => db.write(|tx| tx.merge(TABLE, &[KEY], [batch])),
    };
    let commits = change.new.iter().map(|batch| Ok(timed(|| Ok(commit(batch)?))?.0));
    let commit_seconds = median(commits.collect::<Result<_>>()?);
    let read = || Ok(db.snapshot()?.read_stream(STREAM)?.into_iter().collect::<Result<_, _>>()?);
    let read_seconds = median_read(orders::count(&change.old) + orders::count(&change.new), read)?;
    let delta = db.write(|tx| tx.consume(STREAM)?.into_iter().collect())?;
    Ok(Step { commit_seconds, read_seconds, delta })
}

/// The seconds of the slowest close and of the median opening, which ends on finding the table.
fn reopen(mut db: Database, folder: &Path) -> Result<(f64, f64, Database)> {
    let rows = db.snapshot()?.table(TABLE)?.rows();
    let (mut close, mut open) = (0.0, Vec::new());
    for _ in 0..READS {
        let start = Instant::now();
        drop(db);
        close = start.elapsed().as_secs_f64().max(close);
        let seconds;
        (seconds, db) = timed(|| {
            let db = Database::open(folder)?;
            ensure!(db.snapshot()?.table(TABLE)?.rows() == rows, "reopening changed the number of rows");
            Ok(db)
        })?;
        open.push(seconds);
    }
    Ok((close, median(open), db))
}

/// The size of everything in a folder, the log and its unused room included.
pub fn megabytes(path: &Path) -> Result<f64> {
    if path.is_dir() {
        return fs::read_dir(path)?.map(|entry| megabytes(&entry?.path())).sum();
    }
    match fs::metadata(path) {
        Ok(file) => Ok(file.len() as f64 / 1e6),
        // Background work may have just renamed it.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(0.0),
        Err(error) => Err(error.into()),
    }
}
