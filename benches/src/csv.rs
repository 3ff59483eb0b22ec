//! Importing a CSV file, beside DuckDB loading it into a table.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use firndb::Database;

use crate::child::{self, Usage};
use crate::orders::{self, TABLE};
use crate::workloads::{median, megabytes};

const ROUNDS: usize = 3;

#[derive(clap::Args)]
pub struct Csv {
    /// How many orders the file has. The default makes a gigabyte
    #[arg(long, default_value_t = 8_800_000, value_parser = crate::row_count())]
    rows: usize,
    /// The built `firn` command
    #[arg(long, value_name = "FILE")]
    firn: PathBuf,
    /// DuckDB's own program and no script that starts it
    #[arg(long, value_name = "FILE")]
    duckdb: PathBuf,
}

impl Csv {
    /// Both work out the file's dialect and types for themselves, and both end with a durable table.
    pub fn run(self, scratch: &Path) -> Result<()> {
        let file = scratch.join("orders.csv");
        orders::write_csv(&file, self.rows)?;
        File::open(&file)?.sync_all()?;
        let (mut own, mut other) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            own.push(self.import(&file)?);
            other.push(self.load_with_duckdb(&file)?);
        }
        println!("| {:.0} MB of CSV | seconds | peak anonymous, MB |\n|---|--:|--:|", megabytes(&file)?);
        let [own, other] = [("`firn import`", own), ("DuckDB", other)].map(|(name, runs)| {
            let seconds = median(runs.iter().map(|usage| usage.seconds).collect());
            println!(
                "| {name} | {seconds:.2} | {:.0} |",
                median(runs.iter().map(|usage| usage.anonymous).collect())
            );
            seconds
        });
        println!("| DuckDB / Firn | {:.2}× | |", other / own);
        Ok(())
    }

    fn import(&self, file: &Path) -> Result<Usage> {
        let folder = file.with_extension("firn");
        let (usage, _) =
            child::run(Command::new(&self.firn).arg("import").arg(&folder).arg(TABLE).arg(file))?;
        let imported = Database::open(&folder)?.snapshot()?.table(TABLE)?.rows();
        ensure!(imported == self.rows as u64, "Firn imported {imported} rows");
        fs::remove_dir_all(folder)?;
        Ok(usage)
    }

    fn load_with_duckdb(&self, file: &Path) -> Result<Usage> {
        let (database, quoted) =
            (file.with_extension("duckdb"), file.display().to_string().replace('\'', "''"));
        let sql = format!("CREATE TABLE {TABLE} AS FROM read_csv('{quoted}'); SELECT count(*) FROM {TABLE}");
        let (usage, count) =
            child::run(Command::new(&self.duckdb).arg(&database).args(["-csv", "-noheader", "-c", &sql]))?;
        ensure!(count.trim() == self.rows.to_string(), "DuckDB loaded {count} rows");
        fs::remove_file(database)?;
        Ok(usage)
    }
}
