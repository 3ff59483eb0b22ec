//! Small commits: from many threads, beside a compaction, and on their way to a consumer in another process.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use arrow::array::RecordBatch;
use firndb::{Database, Filter, Options, TableOptions};

use crate::orders::{self, STREAM, TABLE};
use crate::workloads::{load, median, timed};

const THREADS: usize = 8;
const ROUNDS: usize = 5;
const EVENTS: &str = "events";

#[derive(clap::Args)]
pub struct Commits {
    /// How many orders the table that is compacted has
    #[arg(long, default_value_t = crate::FULL_ROWS, value_parser = crate::row_count())]
    rows: usize,
    /// How many commits a figure is made of
    #[arg(long, default_value_t = 4000, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(16..))]
    commits: usize,
}

fn print_row(figure: &str, seconds: f64, beside: &str, its_seconds: f64) {
    let (own, other) = (seconds * 1e6, its_seconds * 1e6);
    println!("| {figure} | {own:.2} µs | {beside} | {other:.2} µs | {:.4} |", own / other);
}

fn percentile_99(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() * 99 / 100]
}

/// A table of events with a stream, and one row to append to it.
struct Events {
    db: Database,
    row: RecordBatch,
}

impl Events {
    fn new(db: Database, row: RecordBatch) -> Result<Self> {
        db.write(|tx| {
            tx.create_table(EVENTS, &row.schema()).and_then(|()| tx.create_stream(STREAM, EVENTS))
        })?;
        Ok(Self { db, row })
    }

    fn commit(&self) -> Result<f64> {
        Ok(timed(|| Ok(self.db.write(|tx| tx.append(EVENTS, [&self.row]))?))?.0)
    }

    /// The seconds for each commit, when `threads` share the work.
    fn pace(&self, threads: usize, commits: usize) -> Result<f64> {
        let (each, rows) =
            (commits / threads, || Ok::<_, firndb::Error>(self.db.snapshot()?.table(EVENTS)?.rows()));
        let before = rows()?;
        let (seconds, ()) = timed(|| {
            thread::scope(|scope| {
                let work = || (0..each).try_for_each(|_| self.commit().map(drop));
                let writers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
                writers
                    .into_iter()
                    .try_for_each(|writer| writer.join().map_err(|_| anyhow!("a writer failed"))?)
            })
        })?;
        ensure!(rows()? - before == (each * threads) as u64, "commits were lost");
        Ok(seconds / (each * threads) as f64)
    }
}

impl Commits {
    pub fn run(self, scratch: &Path) -> Result<()> {
        let table: Vec<_> = orders::generate(self.rows).collect::<Result<_, _>>()?;
        let (folder, row) = (scratch.join("events.firn"), orders::pick(&table, &[0])?);
        let events = Events::new(Database::open(&folder)?, row.clone())?;
        println!("| figure | time | beside | its time | ratio |\n|---|--:|---|--:|--:|");

        let (mut alone, mut together) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            alone.push(events.pace(1, self.commits)?);
            together.push(events.pace(THREADS, self.commits)?);
        }
        let alone = median(alone);
        print_row("a commit from one thread", alone, "from one of 8", median(together));

        events.db.write(|tx| tx.consume(STREAM).map(drop))?;
        let has_data = |_| Ok::<_, firndb::Error>(usize::from(events.db.has_data(STREAM)?));
        let (seconds, found) =
            timed(|| Ok((0..10 * self.commits).map(has_data).sum::<Result<usize, _>>()?))?;
        ensure!(found == 0, "an idle stream has data");
        print_row("has-data on an idle stream", seconds / (10 * self.commits) as f64, "a commit", alone);

        let (wake, sync) = self.wakes(&events, &folder, &scratch.join("synced"))?;
        print_row("from a commit's start to a consumer in another process", wake, "a bare `fdatasync`", sync);
        drop(events);
        self.beside_compaction(&table, row, &scratch.join("compacted.firn"))
    }

    /// The consumer is asleep when each commit starts. The bare sync comes after the same pause.
    fn wakes(&self, events: &Events, folder: &Path, file: &Path) -> Result<(f64, f64)> {
        const PAUSE: Duration = Duration::from_millis(2);
        let rounds = self.commits / 8;
        let mut consumer = Command::new(std::env::current_exe()?);
        let mut consumer = consumer
            .args(["step", "await"])
            .arg(folder)
            .arg(rounds.to_string())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(consumer.stdout.take().context("the consumer has no output")?).lines();
        let mut woken =
            || -> Result<u128> { Ok(lines.next().context("the consumer ended early")??.parse()?) };
        woken()?;
        let file = File::create(file)?;
        file.write_all_at(&[0; 4096], 0)?;
        file.sync_all()?;
        let (mut wakes, mut syncs) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            thread::sleep(PAUSE);
            let start = nanoseconds()?;
            events.commit()?;
            wakes.push(woken()?.saturating_sub(start) as f64 / 1e9);
            thread::sleep(PAUSE);
            syncs.push(timed(|| Ok(file.write_all_at(&[1; 256], 0).and_then(|()| file.sync_data())?))?.0);
        }
        ensure!(consumer.wait()?.success(), "the consumer failed");
        Ok((median(wakes), median(syncs)))
    }

    /// With half of its rows deleted, every partition is written again by the background thread.
    fn beside_compaction(&self, table: &[RecordBatch], row: RecordBatch, folder: &Path) -> Result<()> {
        let events = Events::new(load(folder, table, TableOptions::default())?, row)?;
        let quiet = (0..self.commits).map(|_| events.commit()).collect::<Result<_>>()?;
        events.db.write(|tx| tx.delete(TABLE, Filter::eq("o_orderstatus", "O")))?;
        let bytes = || Ok::<_, firndb::Error>(events.db.snapshot()?.table(TABLE)?.bytes());
        let (before, mut busy) = (bytes()?, Vec::new());
        thread::scope(|scope| {
            let compaction = scope.spawn(|| events.db.optimize(TABLE));
            while busy.is_empty() || !compaction.is_finished() {
                busy.push(events.commit()?);
            }
            anyhow::Ok(compaction.join().map_err(|_| anyhow!("the compaction failed"))??)
        })?;
        ensure!(bytes()? < before, "nothing was compacted");
        let figure = format!("the 99th percentile of {} commits during a compaction", busy.len());
        print_row(&figure, percentile_99(busy), "without", percentile_99(quiet));
        Ok(())
    }
}

fn nanoseconds() -> Result<u128> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos())
}

/// The consumer. It prints the time when it is ready, and each time that it wakes.
pub fn await_commits(folder: &Path, commits: usize) -> Result<()> {
    let db = Database::open_with(folder, Options::default().read_only(true))?;
    let mut token = db.snapshot()?.read_stream(STREAM)?.token();
    println!("{}", nanoseconds()?);
    for _ in 0..commits {
        ensure!(db.wait_for_data_after(&token, Some(Duration::from_secs(60)))?, "no commit came");
        let woken = nanoseconds()?;
        token = db.snapshot()?.read_stream_after(&token)?.token();
        println!("{woken}");
    }
    Ok(())
}
