//! One workload on the simulated disk, with a power cut or a fault at each of its calls.
//!
//! A new kind of work joins as a [`Step`] in the script, and what it must preserve as a check in the audit.

use std::collections::BTreeSet;
use std::ops::Range;

use firndb::testing::Disk;
use firndb::testing::internals::{Fault, Image, Op};
use firndb::{Database, ErrorKind, Result};

use super::ledger::Step::{self, Collect, Compact, Consume, Enter, Forget, Maintain};
use super::ledger::{self, FILE_SIZED, LARGE, SMALL};
use super::{Case, is_long_run, open, open_read_only};
use crate::support::scaled;

/// Each part is run by a handle of its own.
const SCRIPT: [&[Step]; 3] = [
    &[Enter(SMALL), Enter(LARGE), Consume, Enter(LARGE), Enter(FILE_SIZED), Maintain],
    &[Consume, Enter(SMALL), Maintain, Consume],
    &[Forget, Enter(SMALL), Compact, Collect, Consume, Collect, Enter(SMALL)],
];

/// What the workload was told, and so what the disk owes it.
#[derive(Default)]
struct Promises {
    /// Commits that were acknowledged or shown, and the number of calls by then.
    kept: Vec<(i64, usize)>,
    /// Commits of which it was told that nothing was written.
    refused: BTreeSet<i64>,
}

impl Promises {
    fn check(&self, db: &Database, calls: usize) -> BTreeSet<i64> {
        let found = ledger::audit(db).unwrap();
        for (id, _) in self.kept.iter().filter(|(_, since)| *since <= calls) {
            assert!(found.contains(id), "commit {id} is lost");
        }
        assert!(found.is_disjoint(&self.refused), "one of {:?} was refused and stands", self.refused);
        found
    }
}

fn start(disk: &Disk) -> Result<Database> {
    let db = open(disk)?;
    ledger::set_up(&db).map(|()| db)
}

/// Runs the script until it ends or a planned fault strikes. Gives the handle, unless it must be opened again.
fn run(disk: &Disk, promises: &mut Promises, is_over: impl Fn() -> bool) -> Option<Database> {
    let mut ids = 0..;
    for part in SCRIPT {
        let db = start(disk).inspect_err(|error| assert!(is_over(), "{error:?}")).ok()?;
        for (step, id) in part.iter().zip(&mut ids) {
            if is_over() {
                return Some(db);
            }
            match step.run(&db, id) {
                Ok(()) => promises.kept.extend(step.is_journalled().then(|| (id, disk.call_count()))),
                Err(error) if !is_over() => panic!("{error:?}"),
                Err(error) if error.kind() == ErrorKind::OutcomeUnknown => return None,
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::Io, "{error}");
                    promises.refused.insert(id);
                }
            }
        }
    }
    None
}

/// `FIRN_SEEDS=7` replays one seed, and `FIRN_SEEDS=0..50` runs many.
fn seeds(in_long_run: u64) -> Range<u64> {
    let Ok(given) = std::env::var("FIRN_SEEDS") else { return 0..scaled(1, in_long_run) };
    let number = |text: &str| text.parse::<u64>().expect("FIRN_SEEDS is a number, or a range such as 0..50");
    match given.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&given)..number(&given) + 1,
    }
}

/// Films `work`, and keeps the last moment before each call that changes the disk: between two such calls, a
/// later cut finds the same disk and owes more.
fn moments(disk: &Disk, work: impl FnOnce()) -> Vec<(usize, Image)> {
    let film = disk.film(work);
    let calls = disk.calls_since(0);
    let is_idle = |at: usize| {
        calls.get(at).is_some_and(|call| {
            matches!(call.op, Op::Open | Op::List | Op::Read | Op::Map | Op::Lock)
                || call.name.starts_with("leases/")
        })
    };
    film.into_iter().enumerate().filter(|(at, _)| !is_idle(*at)).collect()
}

#[test]
fn the_script_rolls_a_segment_compacts_checkpoints_and_collects() {
    let disk = Disk::new(0);
    run(&disk, &mut Promises::default(), || false);
    let calls = disk.calls_since(0);
    let count =
        |op, folder| calls.iter().filter(|call| call.is(op, folder) && !call.name.ends_with(".new")).count();
    assert!(count(Op::Rename, "log/") > 1 && count(Op::Rename, "checkpoints/") > 1);
    assert!(count(Op::Create, "partitions/") > 3);
    for folder in ["log/", "checkpoints/", "partitions/"] {
        assert!(count(Op::Remove, folder) > 0, "nothing in {folder} was collected");
    }
}

#[test]
fn a_seed_gives_the_same_calls_and_the_same_bytes_after_a_cut() {
    let replay = |seed| {
        let disk = Disk::new(seed);
        let film = disk.film(|| drop(run(&disk, &mut Promises::default(), || false)));
        let contents = |disk: Disk| Vec::from_iter(disk.names("").iter().map(|name| disk.read(name)));
        let cuts: Vec<_> = film.iter().step_by(50).map(|image| contents(image.cut_power(seed))).collect();
        (disk.calls_since(0), cuts)
    };
    let first = replay(1);
    assert!(first == replay(1) && first != replay(2));
}

#[test]
fn the_power_fails_at_every_call_and_again_during_recovery() {
    const AFTERWARDS: i64 = 100;
    let (mut first_cuts, mut second_cuts) = (0, 0);
    for seed in seeds(40) {
        let (disk, mut promises) = (Disk::new(seed), Promises::default());
        for (call, image) in moments(&disk, || drop(run(&disk, &mut promises, || false))) {
            let _case = Case(format!("seed {seed} and a cut before call {call}"));
            promises.check(&open(&image.lose_unsynced()).unwrap(), call);
            // One disk with nothing unsynced on it, and one with some.
            first_cuts += 2;

            let (disk, mut again) = (image.cut_power(seed << 16 | call as u64), Promises::default());
            let recovery = moments(&disk, || {
                let db = start(&disk).unwrap();
                let opened = disk.call_count();
                again.kept.extend(promises.check(&db, call).into_iter().map(|id| (id, opened)));
                Enter(SMALL).run(&db, AFTERWARDS).unwrap();
                again.kept.push((AFTERWARDS, disk.call_count()));
            });
            // A short run takes every third second cut, and a different third each time.
            let (first, stride) = if is_long_run() { (0, 1) } else { (call % 3, 3) };
            for (second, image) in recovery.into_iter().skip(first).step_by(stride) {
                let _case = Case(format!("a second cut before call {second}"));
                let db = open(&image.cut_power((call << 16 | second) as u64)).unwrap();
                let found = again.check(&db, second);
                assert!(promises.kept.iter().all(|(id, since)| *since > call || found.contains(id)));
                second_cuts += 1;
            }
        }
    }
    println!(
        "{} crash points: {first_cuts} in the workload, {second_cuts} in recovery",
        first_cuts + second_cuts
    );
}

/// Strikes each call that `is_target` picks. The work goes on, and only then does the power fail.
fn strike_each_call(fault: Fault, is_target: impl Fn(Op) -> bool) {
    let mut faults = 0;
    for seed in seeds(5) {
        let rehearsal = Disk::new(seed);
        run(&rehearsal, &mut Promises::default(), || false);
        let calls = rehearsal.calls_since(0);
        for (target, call) in calls.iter().enumerate().filter(|(_, call)| is_target(call.op)) {
            // The middle of a run of like calls, such as the pages of a new segment, adds little.
            if !is_long_run()
                && target > 0
                && calls[target - 1] == *call
                && calls.get(target + 1) == Some(call)
            {
                continue;
            }
            let _case = Case(format!("seed {seed} and {fault:?} at call {target}, {call:?}"));
            let (disk, mut promises) = (Disk::new(seed), Promises::default());
            disk.plan(fault, move |number, _| number == target);
            let survivor = run(&disk, &mut promises, || disk.has_struck()).filter(|_| !disk.is_dead());
            assert!(disk.has_struck(), "the run strayed from its rehearsal");
            disk.revive();

            let db = match survivor.map(|db| Consume.run(&db, 100).map(|()| db)) {
                Some(Ok(db)) => {
                    promises.kept.push((100, 0));
                    db
                }
                Some(Err(error)) if !error.to_string().contains("Open the database again") => {
                    panic!("{error:?}")
                }
                _ => start(&disk).unwrap(),
            };
            Enter(SMALL).run(&db, 101).unwrap();
            let shown = promises.check(&db, usize::MAX);
            assert!(shown.contains(&101));
            let after_cut = open_read_only(&disk.image().lose_unsynced()).unwrap();
            assert_eq!(ledger::audit(&after_cut).unwrap(), shown);
            faults += 1;
        }
    }
    assert!(faults > 0);
    println!("{faults} faults");
}

#[test]
fn each_call_fails_with_an_io_error() {
    strike_each_call(Fault::Io, |op| !matches!(op, Op::Sync | Op::SyncFolder));
}

#[test]
fn each_sync_fails() {
    strike_each_call(Fault::Io, |op| matches!(op, Op::Sync | Op::SyncFolder));
}

#[test]
fn each_call_that_needs_space_finds_none() {
    strike_each_call(Fault::Full, |op| {
        matches!(op, Op::Create | Op::Write | Op::Rename | Op::Sync | Op::SyncFolder)
    });
}

#[test]
fn the_process_dies_at_each_call_that_changes_the_disk() {
    strike_each_call(Fault::Death, |op| !matches!(op, Op::Open | Op::List | Op::Read | Op::Map | Op::Lock));
}
