//! How long after a commit a triggered task starts.

use std::path::Path;
use std::sync::mpsc::channel;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use firndb::Database;
use firndb_sql::{Connection, Runner, Script};

/// The body's own reading of the clock is the task's start. The writer's, taken before it commits, is the commit.
const PIPELINE: &str = "
    CREATE TABLE source (written TIMESTAMP_LTZ);
    CREATE TABLE delays (micros INT);
    CREATE STREAM changes ON TABLE source;
    CREATE TASK measure WHEN SYSTEM$STREAM_HAS_DATA('changes') AS
        INSERT INTO delays SELECT DATEDIFF('microsecond', written, CURRENT_TIMESTAMP()) FROM changes;
    ALTER TASK measure RESUME;";
/// Long enough for the runner to fall asleep.
const PAUSE: Duration = Duration::from_millis(30);
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Latency {
    /// How many commits to time
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    commits: u32,
}

impl Latency {
    pub fn run(self, scratch: &Path) -> Result<()> {
        let mut writer = Connection::new(&Database::open(scratch)?)?;
        Script::new(PIPELINE).try_for_each(|statement| writer.execute_statement(&statement).map(drop))?;
        // With a handle of its own, it hears of commits as another process would.
        let runner = Runner::new(&Database::open(scratch)?);
        let (stopper, (sender, events)) = (runner.stopper(), channel());
        let thread = std::thread::spawn(move || runner.run(|event| drop(sender.send(event.clone()))));
        for _ in 0..self.commits {
            std::thread::sleep(PAUSE);
            writer.execute("INSERT INTO source SELECT CURRENT_TIMESTAMP()", &[])?;
            let event = events.recv_timeout(PATIENCE).context("the task didn't run")?;
            ensure!(event.error.is_none(), "{event}");
        }
        stopper.stop();
        thread.join().ok().context("the runner panicked")??;

        let mut micros = Vec::<i64>::new();
        for batch in writer.execute("SELECT micros FROM delays ORDER BY micros", &[])? {
            micros.extend(batch?.column(0).as_primitive::<Int64Type>().values());
        }
        ensure!(micros.len() == self.commits as usize, "the task saw {} rows", micros.len());
        println!("| from the start of an INSERT to the start of the task | time |\n|---|--:|");
        for (label, percent) in [("median", 50), ("99th percentile", 99), ("slowest", 100)] {
            println!("| {label} | {:.1} ms |", micros[(micros.len() - 1) * percent / 100] as f64 / 1e3);
        }
        Ok(())
    }
}
