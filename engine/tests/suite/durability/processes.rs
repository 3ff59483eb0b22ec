//! Real writer processes on a real folder, killed at random moments.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use firndb::{Database, Options};
use rand::prelude::*;

use super::child::{self, Child};
use super::is_long_run;
use super::ledger::{self, FILE_SIZED, LARGE, SMALL, Step};

const IDS_PER_WRITER: i64 = 100_000;

/// What the other tests here start, by running the test binary again.
#[test]
#[ignore = "the body of a child process"]
fn writer() {
    let Some((folder, number)) = child::assignment() else { return };
    let (mut rng, number) = (StdRng::seed_from_u64(number), number as i64);
    let db = Database::open(folder).unwrap();
    ledger::set_up(&db).unwrap();
    for id in number * IDS_PER_WRITER..(number + 1) * IDS_PER_WRITER {
        let step = match rng.random_range(0..12) {
            0 => Step::Maintain,
            1 | 2 => Step::Enter(FILE_SIZED),
            3 | 4 => Step::Enter(LARGE),
            5..8 => Step::Consume,
            _ => Step::Enter(SMALL),
        };
        step.run(&db, id).unwrap();
        if step.is_journalled() {
            child::report(id);
        }
    }
}

fn start(folder: &Path, number: u64) -> Child {
    Child::start("processes::writer", folder, number)
}

/// Gives every commit that it had acknowledged.
fn kill_soon(writer: Child, rng: &mut StdRng) -> Vec<i64> {
    std::thread::sleep(Duration::from_micros(rng.random_range(0..8000)));
    writer.kill().iter().map(|id| id.parse().unwrap()).collect()
}

/// Checks that all that is owed stands, and owes from now on all that does.
fn settle(db: &Database, owed: &mut BTreeSet<i64>) {
    let found = ledger::audit(db).unwrap();
    assert!(found.is_superset(owed), "lost: {:?}", owed.difference(&found).collect::<Vec<_>>());
    *owed = found;
}

#[test]
fn a_writer_is_killed_200_times() {
    let (folders, kills) = if is_long_run() { (20, 100) } else { (10, 20) };
    for seed in 0..folders {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed));
        let mut owed = BTreeSet::new();
        for kill in 0..kills {
            let mut writer = start(folder.path(), seed * kills + kill);
            writer.await_reports(if kill == 0 { 0 } else { rng.random_range(0..4) });
            owed.extend(kill_soon(writer, &mut rng));
            // A read-only handle mends nothing, and so leaves the recovery to the next writer.
            let options = Options::default().read_only(!owed.is_empty() && rng.random_bool(0.7));
            settle(&Database::open_with(folder.path(), options).unwrap(), &mut owed);
        }
        assert!(owed.len() as u64 > kills / 2);
    }
    println!("{} kills", folders * kills);
}

#[test]
fn several_writers_share_a_folder_and_are_killed_in_turn() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(0));
    // They also race to create the database.
    let mut writers: Vec<_> = (0..3).map(|number| start(folder.path(), number)).collect();
    writers[0].await_reports(1);
    let (onlooker, mut owed) = (Database::open(folder.path()).unwrap(), BTreeSet::new());
    for number in 3..if is_long_run() { 100 } else { 10 } {
        let mut victim = writers.remove(0);
        victim.await_reports(3);
        writers.push(start(folder.path(), number));
        owed.extend(kill_soon(victim, &mut rng));
        settle(&onlooker, &mut owed);
    }
    writers.into_iter().for_each(|writer| owed.extend(kill_soon(writer, &mut rng)));
    settle(&onlooker, &mut owed);
    assert_eq!(ledger::audit(&Database::open(folder.path()).unwrap()).unwrap(), owed);
}
