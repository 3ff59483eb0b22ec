//! What a partition costs the one machine that has the log, whatever its size and wherever its file is.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arrow::array::RecordBatch;
use firndb::{Database, Filter, Options, TableOptions, property};

use crate::child;
use crate::orders::{self, KEY, TABLE};
use crate::workloads::{median, megabytes, timed};

const PARTITION_ROWS: usize = 16;
const PARTITIONS_A_COMMIT: usize = 1000;
const REPEATS: usize = 21;

#[derive(clap::Args)]
pub struct Metadata {
    /// The numbers of partitions to try
    #[arg(long, value_delimiter = ',', default_value = "2000,200000", value_parser = clap::value_parser!(u32).range(1..))]
    partitions: Vec<u32>,
    #[arg(long, hide = true)]
    only_open: Option<PathBuf>,
}

/// Maintenance would fold these small partitions, which stand for full ones.
fn open(folder: &Path) -> Result<Database> {
    Ok(Database::open_with(folder, Options::default().background_maintenance(false))?)
}

impl Metadata {
    pub fn run(self, scratch: &Path) -> Result<()> {
        if let Some(folder) = self.only_open {
            let (seconds, _db) = timed(|| open(&folder))?;
            println!("{seconds}");
            // Long enough for its memory to be sampled.
            std::thread::sleep(Duration::from_millis(20));
            return Ok(());
        }
        println!(
            "| partitions | checkpoint, MB | uncompressed, MB | open, ms | peak memory, MB | append a row, ms \
             | merge a row, ms | read that change, ms | plan a scan, ms | collect, ms |\n{}|",
            "|--:".repeat(10)
        );
        self.partitions
            .iter()
            .try_for_each(|count| measure(&scratch.join(count.to_string()), *count as usize))
    }
}

fn load(db: &Database, partitions: usize) -> Result<RecordBatch> {
    let sample = orders::generate(orders::BATCH_ROWS).next().context("there are no orders")??;
    let rows = |nth: usize| {
        let start = nth * PARTITION_ROWS % sample.num_rows();
        orders::with_later_keys(&sample.slice(start, PARTITION_ROWS), (nth as i64) << 21)
    };
    // With no history to keep, a vacuum saves a checkpoint.
    let options = TableOptions::default().property(property::RETENTION_DAYS, "0");
    db.write(|tx| tx.create_table_with(TABLE, &sample.schema(), options.clone()))?;
    for first in (0..partitions).step_by(PARTITIONS_A_COMMIT) {
        let permit = db.snapshot()?.permit(TABLE, Duration::from_secs(3600))?;
        let receipts =
            (first..partitions.min(first + PARTITIONS_A_COMMIT)).map(|nth| permit.write([rows(nth)]));
        let receipts = receipts.collect::<Result<Vec<_>, _>>()?;
        db.write(|tx| tx.append_written(TABLE, &receipts))?;
    }
    db.write(|tx| tx.create_stream(orders::STREAM, TABLE))?;
    Ok(rows(partitions / 2)?.slice(0, 1))
}

fn measure(folder: &Path, partitions: usize) -> Result<()> {
    let db = open(folder)?;
    let row = load(&db, partitions)?;
    db.vacuum()?;
    let checkpoint = megabytes(&folder.join("checkpoints"))?;
    let mut child = Command::new(std::env::current_exe()?);
    let (usage, opening) =
        child::run(child.arg("--scratch").arg(folder).args(["metadata", "--only-open"]).arg(folder))?;
    let described =
        db.snapshot()?.scan(TABLE)?.pieces(u64::MAX)?.iter().map(|it| it.to_bytes().len()).sum::<usize>();

    let repeated = |work: &dyn Fn() -> Result<()>| {
        Ok::<_, anyhow::Error>(median((0..REPEATS).map(|_| Ok(timed(work)?.0)).collect::<Result<_>>()?) * 1e3)
    };
    let changed = orders::with_clerk(&row, "merged")?;
    let merge = repeated(&|| Ok(db.write(|tx| tx.merge(TABLE, &[KEY], [&changed]).map(drop))?))?;
    let read = repeated(&|| {
        let changes =
            db.snapshot()?.read_stream(orders::STREAM)?.into_iter().collect::<Result<Vec<_>, _>>()?;
        ensure!(orders::count(&changes) == 2, "the change is wrong");
        Ok(())
    })?;
    let append = repeated(&|| Ok(db.write(|tx| tx.append(TABLE, [&row]).map(drop))?))?;
    let plan =
        repeated(&|| Ok(db.snapshot()?.scan(TABLE)?.filter(Filter::lt(KEY, 0))?.pieces(1).map(drop)?))?;
    let collect = timed(|| Ok(db.vacuum_dry_run()?))?.0 * 1e3;
    println!(
        "| {partitions} | {checkpoint:.2} | {:.2} | {:.1} | {:.0} | {append:.2} | {merge:.2} | {read:.2} | {plan:.1} | {collect:.0} |",
        described as f64 / 1e6,
        opening.trim().parse::<f64>()? * 1e3,
        usage.anonymous,
    );
    Ok(())
}
