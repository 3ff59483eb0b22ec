//! How time and memory grow with the work.
//!
//! This process prepares files and tables. Each measured step runs in a child, so that its peak
//! memory is its own.

mod steps;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use arrow::array::RecordBatch;
use arrow::ipc::writer::FileWriter;
use clap::{Args, ValueEnum};
use firndb::{Database, TableOptions};

use crate::child::{self, Usage};
use crate::orders::{self, KEY, STREAM, TABLE};
use crate::workloads::{load, megabytes, merge_rows};
use steps::NEW_CLERK;
pub use steps::Step;

#[derive(Args)]
pub struct Scaling {
    /// The built `firn` command, which the imports need
    #[arg(long, value_name = "PATH")]
    firn: Option<PathBuf>,
    /// Rows in the table of the deltas and merges
    #[arg(long, default_value_t = crate::FULL_ROWS, value_parser = crate::row_count())]
    rows: usize,
    /// Rows in the smaller file to import [default: a quarter of --rows]
    #[arg(long, value_name = "ROWS", value_parser = crate::row_count())]
    import_rows: Option<usize>,
    /// The parts to run
    #[arg(long, value_delimiter = ',', default_value = "import,delta,text-keys")]
    only: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Import CSV and Parquet, and then files ten times larger
    Import,
    /// Read a delta in which every row changed
    Delta,
    /// Merge by a key of random text
    TextKeys,
}

impl Scaling {
    /// Prints a Markdown table, a row as each step ends.
    pub fn run(&self, scratch: &Path) -> Result<()> {
        let firn = self.only.contains(&Part::Import).then(|| {
            self.firn.as_deref().context("the imports need --firn, the path of the built `firn` command")
        });
        let firn = firn.transpose()?;
        println!("| step | seconds | peak anonymous, MB | peak resident, MB |\n|---|--:|--:|--:|");
        if let Some(firn) = firn {
            let rows = self.import_rows.unwrap_or(self.rows / 4);
            imports(firn, &scratch.join("orders.csv"), orders::write_csv, rows)?;
            imports(firn, &scratch.join("orders.parquet"), orders::write_parquet, rows)?;
        }
        let table = || orders::generate(self.rows).collect::<Result<Vec<_>, _>>();
        if self.only.contains(&Part::Delta) {
            full_deltas(&table()?, &scratch.join("delta.firn"))?;
        }
        if self.only.contains(&Part::TextKeys) {
            let table = table()?.iter().map(orders::with_text_keys).collect::<Result<Vec<_>, _>>()?;
            text_key_merges(&table, &scratch.join("text-keys.firn"))?;
        }
        Ok(())
    }
}

fn print_row(step: &str, Usage { seconds, anonymous, resident }: Usage) {
    println!("| {step} | {seconds:.4} | {anonymous:.0} | {resident:.0} |");
}

/// Runs a [`Step`] in a child. Its time leaves out starting the process and opening the database.
fn run_step(step: &str, folder: &Path, argument: impl AsRef<OsStr>) -> Result<Usage> {
    let mut command = Command::new(std::env::current_exe()?);
    let (usage, output) = child::run(command.args(["step", step]).arg(folder).arg(argument))?;
    Ok(Usage { seconds: output.trim().parse()?, ..usage })
}

fn imports(firn: &Path, file: &Path, write: fn(&Path, usize) -> Result<()>, rows: usize) -> Result<()> {
    let (folder, name) = (file.with_extension("firn"), file.file_name().unwrap_or_default().display());
    let import = |rows| -> Result<Usage> {
        write(file, rows)?;
        // Otherwise the file would be written back while the import syncs its own.
        File::open(file)?.sync_all()?;
        let (usage, _) = child::run(Command::new(firn).arg("import").arg(&folder).arg(TABLE).arg(file))?;
        let imported = Database::open(&folder)?.snapshot()?.table(TABLE)?.rows();
        ensure!(imported == rows as u64, "importing {rows} rows gave {imported}");
        print_row(&format!("import {name}: {rows} rows, {:.0} MB", megabytes(file)?), usage);
        fs::remove_dir_all(&folder)?;
        fs::remove_file(file)?;
        Ok(usage)
    };
    let (small, large) = (import(rows)?, import(10 * rows)?);
    println!(
        "| the larger {name} against the smaller | {:.1}× | {:.2}× | {:.2}× |",
        large.seconds / small.seconds,
        large.anonymous / small.anonymous,
        large.resident / small.resident
    );
    Ok(())
}

/// Random order is the hard case: no new image lies near those of its row's neighbours.
fn full_deltas(table: &[RecordBatch], folder: &Path) -> Result<()> {
    let rows = orders::count(table);
    for (order, positions) in [("table", Vec::from_iter(0..rows)), ("random", orders::scattered(rows, rows))]
    {
        let db = load(folder, table, TableOptions::default())?;
        db.write(|tx| tx.create_stream(STREAM, TABLE))?;
        let changed = |positions| orders::with_clerk(&orders::pick(table, positions)?, NEW_CLERK);
        db.write(|tx| tx.merge(TABLE, &[KEY], positions.chunks(orders::BATCH_ROWS).map(changed)))?;
        drop(db);
        let usage = run_step("read-delta", folder, rows.to_string())?;
        print_row(&format!("read a delta of all {rows} rows, updated in {order} order"), usage);
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}

/// The first merge pays for whatever index the load did not build.
fn text_key_merges(table: &[RecordBatch], folder: &Path) -> Result<()> {
    let (rows, file) = (orders::count(table), folder.with_extension("arrow"));
    let keys = merge_rows(rows);
    let positions = orders::scattered(rows, 2 * keys);
    for (key, options) in
        [("declared", TableOptions::default().key(&[KEY])), ("undeclared", TableOptions::default())]
    {
        drop(load(folder, table, options)?);
        for (turn, positions) in ["first", "second"].into_iter().zip(positions.chunks(keys)) {
            let batch = orders::with_clerk(&orders::pick(table, positions)?, NEW_CLERK)?;
            let mut writer = FileWriter::try_new(File::create(&file)?, batch.schema_ref())?;
            writer.write(&batch)?;
            writer.finish()?;
            let usage = run_step("merge", folder, &file)?;
            print_row(&format!("{turn} merge of {keys} random text keys, key {key}"), usage);
        }
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}
