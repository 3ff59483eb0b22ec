//! A month in the life of a very long, narrow table, of which a few rows change each day.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use arrow::array::{ArrayRef, AsArray, Date32Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use firndb::{ACTION_COLUMN, Database, ManualClock, Options};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::child;
use crate::orders::{BATCH_ROWS, Batch, STREAM};
use crate::workloads::{median, timed};

const TABLE: &str = "accounts";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(clap::Args)]
pub struct Dimension {
    /// How many rows the table has
    #[arg(long, default_value_t = 500_000_000, value_parser = crate::row_count())]
    rows: usize,
    /// How many days to run
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u8).range(1..))]
    days: u8,
}

/// A number that looks random, and is the same for one row on one day.
fn noise(id: i64, day: u8) -> u64 {
    let mixed = (id as u64 ^ u64::from(day) << 56).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16
}

fn balance(id: i64, day: u8) -> i64 {
    (noise(id, day) % 10_000_000) as i64
}

fn accounts(ids: Vec<i64>, day: u8) -> Batch {
    const TIERS: [&str; 4] = ["free", "basic", "plus", "firm"];
    let fixed = || ids.iter().map(|id| noise(*id, u8::MAX));
    let tiers = StringArray::from_iter_values(fixed().map(|noise| TIERS[noise as usize % TIERS.len()]));
    let opened = Date32Array::from_iter_values(fixed().map(|noise| 16_000 + (noise >> 8) as i32 % 2000));
    let balances = Int64Array::from_iter_values(ids.iter().map(|id| balance(*id, day)));
    let ids: ArrayRef = Arc::new(Int64Array::from(ids));
    RecordBatch::try_from_iter([
        ("id", ids),
        ("tier", Arc::new(tiers)),
        ("opened", Arc::new(opened)),
        ("balance", Arc::new(balances)),
    ])
}

impl Dimension {
    pub fn run(self, scratch: &Path) -> Result<()> {
        println!("| figure | value |\n|---|--:|");
        let usage = child::watch_own(|| self.month(scratch))?;
        println!("| peak anonymous memory, the load included | {:.0} MB |", usage.anonymous);
        Ok(())
    }

    /// A day's bytes are all that the handle read, so background work counts too.
    fn month(&self, folder: &Path) -> Result<()> {
        let clock = Arc::new(ManualClock::new(SystemTime::now()));
        let db = Database::open_with(folder, Options::default().clock(clock.clone()))?;
        let (load, ()) = timed(|| self.load(&db))?;
        let table_bytes = db.snapshot()?.table(TABLE)?.bytes() as f64;
        println!("| load {} rows, {:.0} MB | {load:.1} s |", self.rows, table_bytes / 1e6);

        let (mut random, mut changed_on) = (StdRng::seed_from_u64(1), HashMap::new());
        let (mut shares, mut seconds, mut counted) = (Vec::new(), Vec::new(), db.io_stats().bytes_read);
        for day in 1..=self.days {
            clock.advance(DAY);
            let ids = rand::seq::index::sample(&mut random, self.rows, 5000.min(self.rows / 4));
            let ids: Vec<_> = ids.into_iter().map(|id| id as i64).collect();
            let changed = accounts(ids.clone(), day)?;
            let (spent, delta) = timed(|| {
                db.write(|tx| tx.merge(TABLE, &["id"], [&changed]))?;
                Ok(db.write(|tx| tx.consume(STREAM)?.into_iter().collect::<Result<Vec<_>, _>>())?)
            })?;
            let before = |id: i64| balance(id, changed_on.get(&id).copied().unwrap_or(0));
            let differing = ids.iter().filter(|id| before(**id) != balance(**id, day));
            let mut expected: Vec<_> =
                differing.flat_map(|&id| [(id, false, before(id)), (id, true, balance(id, day))]).collect();
            expected.sort_unstable();
            ensure!(images(&delta)? == expected, "the changes of day {day} are wrong");
            changed_on.extend(ids.into_iter().map(|id| (id, day)));
            let earlier = std::mem::replace(&mut counted, db.io_stats().bytes_read);
            shares.push((counted - earlier) as f64 / table_bytes * 100.0);
            seconds.push(spent);
        }
        let worst = shares.iter().copied().fold(0.0, f64::max);
        println!("| a day's merge and consumption, median | {:.1} ms |", median(seconds) * 1e3);
        println!(
            "| the share of the table that a day reads, median and most | {:.2}%, {worst:.2}% |",
            median(shares)
        );
        Ok(())
    }

    fn load(&self, db: &Database) -> Result<()> {
        let batch =
            |start: usize| accounts((start as i64..self.rows.min(start + BATCH_ROWS) as i64).collect(), 0);
        let mut tx = db.begin()?;
        tx.create_table(TABLE, &accounts(vec![0], 0)?.schema())?;
        tx.append(TABLE, (0..self.rows).step_by(BATCH_ROWS).map(batch))?;
        tx.commit()?;
        Ok(db.write(|tx| tx.create_stream(STREAM, TABLE))?)
    }
}

/// Each row's ID, whether it is the new image, and its balance, in order.
fn images(delta: &[RecordBatch]) -> Result<Vec<(i64, bool, i64)>> {
    let mut images = Vec::new();
    for batch in delta {
        let numbers = |column: usize| batch.column(column).as_primitive::<Int64Type>();
        let actions = batch.column(batch.schema().index_of(ACTION_COLUMN)?).as_string::<i32>();
        images.extend(
            (0..batch.num_rows())
                .map(|row| (numbers(0).value(row), actions.value(row) == "INSERT", numbers(3).value(row))),
        );
    }
    images.sort_unstable();
    Ok(images)
}
