//! Firn's benchmarks. `run` sets Firn beside other systems, from Python.

mod check;
mod child;
mod commits;
mod csv;
mod dimension;
mod dynamic;
mod history;
mod large;
mod latency;
mod metadata;
mod orders;
mod scaling;
mod soak;
mod sql;
mod views;
mod workloads;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::RangedU64ValueParser;
use clap::{Parser, Subcommand};
use serde_json::Value;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// TPC-H `orders` at scale factor 4.
const FULL_ROWS: usize = 6_000_000;

/// Firn's benchmarks, on TPC-H orders
#[derive(Parser)]
struct Arguments {
    /// Where to make the temporary folder. It should be on a real disk [default: the current folder]
    #[arg(long, global = true, value_name = "FOLDER")]
    scratch: Option<PathBuf>,
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Time loads, scans, merges, appends and reads of their changes
    Workloads {
        /// A Parquet file of orders to use
        #[arg(long, value_name = "FILE", conflicts_with = "rows")]
        orders: Option<PathBuf>,
        /// How many orders to generate
        #[arg(long, default_value_t = FULL_ROWS, value_parser = row_count())]
        rows: usize,
        /// Print one JSON object, not a table
        #[arg(long)]
        json: bool,
    },
    /// Show how the time and memory of imports, deltas and merges grow
    Scaling(scaling::Scaling),
    /// Time a SQL merge, the start of `firn sql`, and a join beyond the memory limit
    Sql(sql::Sql),
    /// Time a stream on a join of orders with customers, beside running the view
    Views(views::Views),
    /// Time the refreshes of dynamic tables, beside DuckDB running their queries again
    Dynamic(dynamic::Dynamic),
    /// Follow disk use through 60 simulated days of updates, with a consumer that stops
    Soak(soak::Soak),
    /// Time opening, and reading an old version's changes, with a thousand retained commits and with a million
    History(history::History),
    /// Time the import of a CSV file, beside DuckDB
    Csv(csv::Csv),
    /// Time the same changes in a table and in one ten times larger
    Large(large::Large),
    /// Change 5,000 of 500,000,000 narrow rows each day for a month, and count the bytes read
    Dimension(dimension::Dimension),
    /// Time small commits from many threads, beside a compaction, and to a waiting consumer
    Commits(commits::Commits),
    /// Time how soon after a commit a triggered task starts
    Latency(latency::Latency),
    /// Show what thousands of partitions cost to open, commit to, plan and collect
    Metadata(metadata::Metadata),
    /// Write a Parquet file of orders
    Generate {
        /// The file to write
        file: PathBuf,
        /// How many orders to generate
        #[arg(long, default_value_t = FULL_ROWS, value_parser = row_count())]
        rows: usize,
        /// Write their customers instead, a tenth as many
        #[arg(long)]
        customers: bool,
    },
    #[command(subcommand, hide = true)]
    Step(scaling::Step),
}

fn row_count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(workloads::MIN_ROWS as u64..)
}

fn main() -> Result<()> {
    let Arguments { scratch, benchmark } = Arguments::parse();
    // Not the system's temporary folder, which is often in memory, where a sync costs nothing.
    let parent = scratch.unwrap_or_else(|| ".".into());
    let scratch = || {
        let folder = tempfile::Builder::new().prefix("bench-").suffix(".firn").tempdir_in(&parent);
        folder.with_context(|| format!("can't make a folder in {}", parent.display()))
    };
    if cfg!(debug_assertions) && !matches!(benchmark, Benchmark::Generate { .. } | Benchmark::Step(_)) {
        eprintln!("This is a debug build. For figures that mean something, build with --release.");
    }
    match benchmark {
        Benchmark::Workloads { orders, rows, json } => {
            let table: Result<Vec<_>, _> = match orders {
                Some(file) => orders::read_parquet(&file)?.collect(),
                None => orders::generate(rows).collect(),
            };
            print_figures(workloads::run(&table?, scratch()?.path())?, json);
            Ok(())
        }
        Benchmark::Scaling(scaling) => scaling.run(scratch()?.path()),
        Benchmark::Sql(sql) => sql.run(scratch()?.path()),
        Benchmark::Views(views) => views.run(scratch()?.path()),
        Benchmark::Dynamic(dynamic) => dynamic.run(scratch()?.path()),
        Benchmark::Soak(soak) => soak.run(scratch()?.path()),
        Benchmark::History(history) => history.run(scratch()?.path()),
        Benchmark::Csv(csv) => csv.run(scratch()?.path()),
        Benchmark::Large(large) => large.run(scratch()?.path()),
        Benchmark::Dimension(dimension) => dimension.run(scratch()?.path()),
        Benchmark::Commits(commits) => commits.run(scratch()?.path()),
        Benchmark::Generate { file, rows, customers: false } => orders::write_parquet(&file, rows),
        Benchmark::Generate { file, rows, customers: true } => {
            orders::write_batches(&file, orders::customers(rows))
        }
        Benchmark::Latency(latency) => latency.run(scratch()?.path()),
        Benchmark::Metadata(metadata) => metadata.run(scratch()?.path()),
        Benchmark::Step(step) => step.run(),
    }
}

fn print_figures(figures: workloads::Figures, json: bool) {
    if json {
        return println!("{}", Value::from_iter(figures));
    }
    println!("| workload | Firn |\n|---|--:|");
    for (label, value) in figures {
        if label.ends_with("MB") {
            println!("| {label} | {value:.2} |");
        } else {
            println!("| {label} | {:.3} ms |", value * 1e3);
        }
    }
}
