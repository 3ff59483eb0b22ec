//! Firn as the store of a service, beside SQLite and redb. It is a crate of its own, so that it builds without SQL.

mod firn;
mod orders;
mod redb;
mod sqlite;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;

use orders::{Order, Store, key_of, mix};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Gets, ranges and small writes under an enforced key of random text
#[derive(Parser)]
struct Arguments {
    /// How many rows each store has
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(u64).range(1000..))]
    rows: u64,
    /// How often each workload runs. The stores take turns, and the median counts
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// Where to make the temporary folder. It should be on a real disk
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    scratch: PathBuf,
}

/// A workload's label, its operations in a round, and the work on their orders, which gives a checksum.
type Workload = (&'static str, u64, fn(&mut dyn Store, &[Order]) -> Result<u64>);

const WORKLOADS: [Workload; 6] = [
    ("get by key, in one snapshot", 100_000, |store, orders| store.get(orders)),
    ("get by key, each in its own", 20_000, |store, orders| orders.chunks(1).map(|one| store.get(one)).sum()),
    ("an ordered range of 100 rows", 4_000, |store, orders| store.ranges(orders, 100)),
    ("a durable upsert", 600, |store, orders| {
        orders.chunks(1).try_for_each(|one| store.upsert(one)).map(|()| 0)
    }),
    ("each of 10,000 upserts in one transaction", 10_000, |store, orders| store.upsert(orders).map(|()| 0)),
    ("an ordered range of 100 rows, after those writes", 4_000, |store, orders| store.ranges(orders, 100)),
];

fn main() -> Result<()> {
    let Arguments { rows, rounds, scratch } = Arguments::parse();
    let folder = tempfile::Builder::new().prefix("bench-").suffix(".firn").tempdir_in(scratch)?;
    println!("{}", run(folder.path(), rows, rounds, 1)?);
    Ok(())
}

/// The table of results. Each round has one in `thinning` of a workload's operations.
fn run(folder: &Path, rows: u64, rounds: u64, thinning: u64) -> Result<String> {
    // B-trees load far sooner in the order of their keys, and come out packed. Firn gets the rows as they were made.
    let mut by_key: Vec<u64> = (0..rows).collect();
    by_key.sort_unstable_by_key(|number| mix(*number));
    let sorted = || by_key.iter().map(|number| Order::new(*number, 0));
    let mut stores: [Box<dyn Store>; 4] = [
        Box::new(firn::Firn::load(&folder.join("clustered"), rows, true)?),
        Box::new(firn::Firn::load(&folder.join("plain"), rows, false)?),
        Box::new(sqlite::Sqlite::load(&folder.join("sqlite"), sorted())?),
        Box::new(redb::Redb::load(&folder.join("redb"), sorted())?),
    ];
    // One pass over many keys opens every store's files and checks Firn's checksums, as a running service has.
    let spread: Vec<_> = (0..rows).step_by(8).map(|number| Order::new(number, 0)).collect();
    stores.iter_mut().try_for_each(|store| store.get(&spread).map(drop))?;

    let mut table =
        "| µs | Firn, clustered | Firn, not clustered | SQLite | redb |\n|---|--:|--:|--:|--:|".to_owned();
    let mut drawn = 0..;
    for (label, count, work) in WORKLOADS {
        let mut times = [const { Vec::new() }; 4];
        for round in 1..=rounds {
            // One key in five is of no row, so that it is a miss for a get and an insert for an upsert.
            let number = |nth: u64| mix(!nth) % (rows + rows / 4);
            let orders: Vec<_> = drawn
                .by_ref()
                .take((count / thinning) as usize)
                .map(|nth| Order::new(number(nth), round))
                .collect();
            let mut checksums = Vec::new();
            for (store, times) in stores.iter_mut().zip(&mut times) {
                let start = Instant::now();
                checksums.push(work(store.as_mut(), &orders)?);
                times.push(start.elapsed().as_secs_f64() * 1e6 / orders.len() as f64);
                store.settle()?;
            }
            ensure!(
                checksums.iter().all(|sum| *sum == checksums[0]),
                "{label}: the stores disagree: {checksums:?}"
            );
        }
        table += &format!("\n| {label} |");
        for mut times in times {
            times.sort_by(f64::total_cmp);
            table += &format!(" {:.1} |", times[times.len() / 2]);
        }
    }
    ensure!(stores[0].get(&[Order::new(0, 0)])? > 0, "the key {} is gone", key_of(0));
    Ok(table)
}

#[cfg(test)]
#[test]
fn the_stores_agree_on_every_workload() -> Result<()> {
    let table = run(tempfile::tempdir()?.path(), 5000, 1, 100)?;
    ensure!(table.lines().count() == 2 + WORKLOADS.len(), "{table}");
    Ok(())
}
