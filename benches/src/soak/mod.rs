//! Disk use over 60 simulated days of steady updates, with one prompt consumer and one that stops.
//!
//! Nothing here asks for maintenance. Each round opens the folder and closes it, as a short command would.

mod plot;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use arrow::array::{RecordBatch, record_batch};
use firndb::{Database, ManualClock, Options, TableOptions};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::check::{self, Change};
use crate::orders::{self, KEY, TABLE};
use crate::row_count;
use crate::workloads::{load, megabytes, scan};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const DAYS: u32 = 60;
/// The last day on which the second consumer runs.
const STOP_DAY: u32 = 20;
/// Long enough for the last update, and then the compaction that followed it, to pass out of retention.
const REST_DAYS: u32 = 3;

const PROMPT: &str = "prompt";
const STOPPING: &str = "stopping";
/// Only a handle that commits tidies up, so on a day of rest this table gets a row.
const HEARTBEAT: &str = "heartbeat";

#[derive(clap::Args)]
pub struct Soak {
    /// How many orders to generate
    #[arg(long, default_value_t = 1_500_000, value_parser = row_count())]
    rows: usize,
    /// How many merges to commit each day
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=1440))]
    commits: u32,
    /// How many of each hundred rows to update each day
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=100))]
    percent: u32,
    /// Draw disk use against day in this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

/// What a soak measured, in megabytes.
struct Course {
    /// After the load, and at the end of each day.
    sizes: Vec<f64>,
    /// A fresh load of the rows that the table ends with.
    fresh: f64,
    /// The first day at whose end the stopped stream was stale.
    stale_day: u32,
}

impl Soak {
    pub fn run(self, scratch: &Path) -> Result<()> {
        let course = self.simulate(scratch)?;
        let at_rest = course.sizes.last().context("no day was measured")?;
        println!(
            "\nAt rest {at_rest:.1} MB, and a fresh load {:.1} MB: {:.2}× (target: at most 1.3×)",
            course.fresh,
            at_rest / course.fresh
        );
        let Some(file) = &self.plot else { return Ok(()) };
        fs::write(file, plot::svg(&course)).with_context(|| format!("can't write {}", file.display()))
    }

    fn simulate(&self, scratch: &Path) -> Result<Course> {
        let folder = scratch.join("soak.firn");
        let clock = Arc::new(ManualClock::new(SystemTime::UNIX_EPOCH + 20_000 * DAY));
        let open = || Database::open_with(&folder, Options::default().clock(clock.clone()));
        let mut model = Model::new(self.rows)?;
        let beat = record_batch!(("alive", Boolean, [true]))?;
        open()?.write(|tx| {
            tx.create_table(TABLE, model.written[0].schema_ref())?;
            tx.append(TABLE, &model.written)?;
            tx.create_table(HEARTBEAT, beat.schema_ref())
        })?;
        open()?.write(|tx| [PROMPT, STOPPING].iter().try_for_each(|name| tx.create_stream(*name, TABLE)))?;

        let (mut sizes, mut stale_day) = (vec![megabytes(&folder)?], None);
        println!("| day | MB | |\n|--:|--:|---|\n| 0 | {:.1} | loaded |", sizes[0]);
        let each = (self.rows * self.percent as usize).div_ceil(100 * self.commits as usize);
        for day in 1..=DAYS {
            for _ in 0..self.commits {
                clock.advance(DAY / self.commits);
                let streams = if day <= STOP_DAY { &[PROMPT, STOPPING][..] } else { &[PROMPT] };
                round(&open()?, &model.update(each)?, streams).with_context(|| format!("on day {day}"))?;
            }
            let is_stale = open()?.snapshot()?.stream(STOPPING)?.status()?.problem.is_some();
            let note = match stale_day {
                None if is_stale => "its stream goes stale",
                _ if day == STOP_DAY => "one consumer stops",
                _ => "",
            };
            stale_day = stale_day.or(is_stale.then_some(day));
            sizes.push(measure(&folder, day, note)?);
        }
        for day in DAYS + 1..=DAYS + REST_DAYS {
            clock.advance(DAY);
            open()?.write(|tx| tx.append(HEARTBEAT, [&beat]))?;
            sizes.push(measure(&folder, day, "no updates")?);
        }

        let (rows, fresh) = (model.rows()?, scratch.join("fresh.firn"));
        check::table(&scan(&open()?)?, &rows, &[])?;
        drop(load(&fresh, &rows, TableOptions::default())?);
        let stale_day = stale_day.context("the stopped stream never went stale")?;
        Ok(Course { sizes, fresh: megabytes(&fresh)?, stale_day })
    }
}

/// Commits a change, which each of these streams must then deliver exactly.
fn round(db: &Database, change: &Change, streams: &[&str]) -> Result<()> {
    db.write(|tx| tx.merge(TABLE, &[KEY], &change.new))?;
    for stream in streams {
        let delta: Vec<_> = db.write(|tx| tx.consume(*stream)?.into_iter().collect())?;
        check::delta(&delta, change).with_context(|| format!("in stream {stream}"))?;
    }
    Ok(())
}

fn measure(folder: &Path, day: u32, note: &str) -> Result<f64> {
    let size = megabytes(folder)?;
    println!("| {day} | {size:.1} | {note} |");
    Ok(size)
}

/// What the table must hold.
struct Model {
    /// The load, and then every update.
    written: Vec<RecordBatch>,
    /// Where among those each order's present values are.
    places: Vec<usize>,
    random: StdRng,
}

impl Model {
    fn new(rows: usize) -> Result<Self> {
        let written: Vec<_> = orders::generate(rows).collect::<Result<_, _>>()?;
        ensure!(orders::count(&written) == rows, "the generator didn't give {rows} orders");
        Ok(Self { written, places: (0..rows).collect(), random: StdRng::seed_from_u64(1) })
    }

    /// Gives `amount` orders, chosen at random, to a new clerk.
    fn update(&mut self, amount: usize) -> Result<Change> {
        let chosen = rand::seq::index::sample(&mut self.random, self.places.len(), amount);
        let moves = chosen.iter().zip(orders::count(&self.written)..);
        let old_places: Vec<_> =
            moves.map(|(order, place)| std::mem::replace(&mut self.places[order], place)).collect();
        let old = orders::pick(&self.written, &old_places)?;
        let new = orders::with_clerk(&old, &format!("Clerk#9{:08}", self.written.len()))?;
        self.written.push(new.clone());
        Ok(Change { old: vec![old], new: vec![new] })
    }

    fn rows(&self) -> Result<Vec<RecordBatch>> {
        self.places
            .chunks(orders::BATCH_ROWS)
            .map(|places| Ok(orders::pick(&self.written, places)?))
            .collect()
    }
}
