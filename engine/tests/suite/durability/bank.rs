//! Eight processes move amounts between accounts, feed a replica, compact and collect, and are killed at random.
//!
//! No past is retained, so only leases and the stream stand between the collector and the files in use.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use firndb::{Database, ErrorKind, Filter, Options, Result, Snapshot, Transaction};
use rand::prelude::*;

use super::child::{self, Child};
use super::ledger::{FILE_SIZED, pairs};
use crate::past::keep_no_past;
use crate::support::{batch, collect, files, integers, scaled, texts};

const PROCESSES: u64 = 8;
/// Enough for a partition to get a key index.
const ACCOUNTS: i64 = 1100;
/// These take half of all transfers, so that transactions conflict.
const BUSY_ACCOUNTS: i64 = 6;
const OPENING_BALANCE: i64 = 1000;

/// Rows of an ID, a balance, and the length of a memo.
fn accounts(rows: &[(i64, i64, usize)]) -> RecordBatch {
    batch([
        ("id", integers(rows.iter().map(|row| row.0))),
        ("value", integers(rows.iter().map(|row| row.1))),
        ("memo", texts(rows.iter().map(|row| "m".repeat(row.2)))),
    ])
}

fn values(snapshot: &Snapshot, table: &str, filter: Filter) -> BTreeMap<i64, i64> {
    let mut found = BTreeMap::new();
    for batch in collect(snapshot.scan(table).unwrap().filter(filter).unwrap()) {
        let [ids, values] = ["id", "value"].map(|name| batch[name].as_primitive::<Int64Type>().values());
        for (id, value) in ids.iter().zip(values) {
            assert!(found.insert(*id, *value).is_none(), "{table} has row {id} twice");
        }
    }
    found
}

fn value(snapshot: &Snapshot, table: &str, id: i64) -> i64 {
    values(snapshot, table, Filter::eq("id", id)).remove(&id).unwrap_or(0)
}

/// The balances, whose total never changes.
fn balances(snapshot: &Snapshot, table: &str) -> BTreeMap<i64, i64> {
    let balances = values(snapshot, table, Filter::all());
    assert_eq!(balances.values().sum::<i64>(), ACCOUNTS * OPENING_BALANCE, "the total of {table}");
    balances
}

fn set_up(db: &Database) {
    keep_no_past(db);
    let opening = accounts(&Vec::from_iter((0..ACCOUNTS).map(|n| (n * 7 % ACCOUNTS, OPENING_BALANCE, 0))));
    db.write(|tx| {
        for table in ["accounts", "replica"] {
            tx.create_table(table, &opening.schema())?;
            tx.append(table, [&opening])?;
        }
        tx.create_table("receipts", &pairs(&[]).schema())?;
        tx.create_stream("moves", "accounts")
    })
    .unwrap();
}

/// Some transfers close the account that pays, and some open the one that is paid. Each is counted in its
/// teller's receipt.
fn transfer(tx: &mut Transaction, teller: i64, rng: &mut StdRng) -> Result<()> {
    let among = if rng.random() { BUSY_ACCOUNTS } else { ACCOUNTS };
    let from = rng.random_range(0..among);
    let to = (from + rng.random_range(1..among)) % among;
    let (paying, paid) = (value(tx, "accounts", from), value(tx, "accounts", to));
    let memo = if to < BUSY_ACCOUNTS && rng.random() { FILE_SIZED } else { rng.random_range(0..100) };
    if rng.random_ratio(1, 10) {
        tx.delete("accounts", Filter::eq("id", from))?;
        tx.merge("accounts", &["id"], [accounts(&[(to, paid + paying, memo)])])?;
    } else {
        let amount = rng.random_range(1..100);
        tx.merge("accounts", &["id"], [accounts(&[(from, paying - amount, 0), (to, paid + amount, memo)])])?;
    }
    let count = value(tx, "receipts", teller) + 1;
    tx.merge("receipts", &["id"], [pairs(&[(teller, count)])]).map(drop)
}

fn replicate(tx: &mut Transaction) -> Result<()> {
    let changes = tx.consume("moves")?;
    tx.apply_changes("replica", &["id"], changes)?;
    assert!(balances(tx, "replica") == balances(tx, "accounts"), "the replica differs from its source");
    Ok(())
}

/// What to report of one attempt at a transaction.
fn attempt(
    db: &Database,
    name: &'static str,
    work: impl FnOnce(&mut Transaction) -> Result<()>,
) -> &'static str {
    let mut tx = db.begin().unwrap();
    match work(&mut tx).and_then(|()| tx.commit()) {
        Ok(()) => name,
        Err(error) if error.kind() == ErrorKind::Conflict => "conflicts",
        Err(error) => panic!("{error:?}"),
    }
}

#[test]
#[ignore = "the body of a child process"]
fn teller() {
    let Some((folder, number)) = child::assignment() else { return };
    let mut rng = StdRng::seed_from_u64(number);
    let options = Options::default().plain_reads(rng.random()).background_maintenance(rng.random());
    let db = Database::open_with(folder, options).unwrap();
    loop {
        let pause = Duration::from_millis(rng.random_range(0..100));
        child::report(match rng.random_range(0..16) {
            0 => db.optimize(["accounts", "replica"][rng.random_range(0..2)]).map(|_| "compactions").unwrap(),
            1 => db.maintain().map(|()| "compactions").unwrap(),
            2 => db.vacuum().map(|_| "collections").unwrap(),
            3 | 4 => attempt(&db, "consumptions", replicate),
            5 | 6 => {
                // The others get time to retire and collect what the snapshot has yet to open.
                let snapshot = db.snapshot().unwrap();
                std::thread::sleep(pause * 3);
                _ = ["accounts", "replica"].map(|table| balances(&snapshot, table));
                "snapshots"
            }
            _ => attempt(&db, "transfers", |tx| transfer(tx, number as i64, &mut rng)),
        });
        std::thread::sleep(pause / 4);
    }
}

#[test]
fn eight_processes_keep_the_total_and_the_replica_while_being_killed() {
    const KINDS: [&str; 5] = ["transfers", "consumptions", "compactions", "collections", "snapshots"];
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(0));
    let db = Database::open_with(folder.path(), Options::default().background_maintenance(false)).unwrap();
    set_up(&db);
    let start = |number| (number, Child::start("bank::teller", folder.path(), number));
    let mut tellers: Vec<_> = (0..PROCESSES).map(start).collect();
    let end = Instant::now() + Duration::from_secs(scaled(3, 600));
    let (mut counts, mut receipts) = (BTreeMap::<String, u64>::new(), BTreeMap::new());
    let mut numbers = PROCESSES..;
    while !tellers.is_empty() {
        let (number, mut victim) = tellers.swap_remove(rng.random_range(0..tellers.len()));
        // However slow the machine, most get some work done.
        victim.await_reports(rng.random_range(0..3));
        std::thread::sleep(Duration::from_micros(rng.random_range(0..scaled(100_000, 400_000))));
        let reports = victim.kill();
        let acknowledged = reports.iter().filter(|report| *report == "transfers").count() as i64;
        reports.into_iter().for_each(|report| *counts.entry(report).or_default() += 1);
        if Instant::now() < end || !KINDS.iter().all(|kind| counts.contains_key(*kind)) {
            tellers.extend(numbers.next().map(start));
        }

        let snapshot = Database::open(folder.path()).unwrap().snapshot().unwrap();
        let standing = value(&snapshot, "receipts", number as i64);
        assert!([0, 1].contains(&(standing - acknowledged)), "{standing} of {acknowledged} transfers stand");
        receipts.insert(number as i64, acknowledged);
        balances(&snapshot, "accounts");
    }

    db.write(replicate).unwrap();
    db.maintain().unwrap();
    db.vacuum().unwrap();
    let snapshot = db.snapshot().unwrap();
    assert_eq!(balances(&snapshot, "replica"), balances(&snapshot, "accounts"));
    let standing = values(&snapshot, "receipts", Filter::all());
    for (teller, acknowledged) in &receipts {
        assert!([0, 1].contains(&(standing.get(teller).unwrap_or(&0) - acknowledged)), "teller {teller}");
    }
    assert_eq!(files(folder.path(), "leases").len(), 1);
    println!(
        "{} kills, {counts:?}, {} partitions left",
        receipts.len(),
        files(folder.path(), "partitions").len()
    );
}
