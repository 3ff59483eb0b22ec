//! Handles that share a folder, and the clocks that they go by.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use firndb::layer::storage;
use firndb::testing::Disk;
use firndb::testing::internals::Op;
use firndb::{Database, ErrorKind, ManualClock, Options};

use super::ledger::Step::{Consume, Enter, Maintain};
use super::ledger::{self, FILE_SIZED, LARGE, SMALL};
use super::{assert_names, ledger_after, open, open_read_only, options, shown};

const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Holds all syncs, runs `start`, and returns once a sync of the log is waiting.
pub fn stall_in_sync<T>(disk: &Disk, start: impl FnOnce() -> T) -> T {
    let before = disk.call_count();
    disk.hold_syncs(true);
    let started = start();
    while !disk.calls_since(before).iter().any(|call| call.is(Op::Sync, "log/")) {
        std::thread::sleep(Duration::from_millis(1));
    }
    started
}

#[test]
fn two_handles_in_one_process_exclude_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let handles = [(); 2].map(|()| Database::open(folder.path()).unwrap());
    ledger::set_up(&handles[0]).unwrap();
    std::thread::scope(|scope| {
        for (db, first) in handles.iter().cycle().zip([0, 20, 40, 60]) {
            let (steps, folder) = ([Enter(SMALL), Enter(LARGE), Consume, Enter(SMALL)], &folder);
            scope.spawn(move || {
                for (step, id) in steps.iter().cycle().zip(first..first + 20) {
                    step.run(db, id).unwrap();
                    // Closing another descriptor of the lock's file must not end anyone's lock.
                    drop(std::fs::File::open(folder.path().join("write.lock")).unwrap());
                }
            });
        }
    });
    handles.iter().for_each(|db| assert_eq!(shown(db), Vec::from_iter(0..80)));
}

#[test]
fn a_reader_neither_waits_for_a_writer_nor_sees_its_unsynced_commit() {
    let (disk, db) = ledger_after(0, &[Enter(SMALL)]);
    let readers = [db.clone(), open(&disk).unwrap(), open_read_only(&disk).unwrap()];
    let writing = stall_in_sync(&disk, || std::thread::spawn(move || Enter(SMALL).run(&db, 1)));
    readers.iter().for_each(|reader| assert_eq!(shown(reader), [0]));
    disk.hold_syncs(false);
    writing.join().unwrap().unwrap();
    readers.iter().for_each(|reader| assert_eq!(shown(reader), [0, 1]));
}

#[test]
fn a_read_only_handle_creates_no_database() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().to_owned(), folder.path().join("missing")] {
        let error = Database::open_with(&path, Options::default().read_only(true)).unwrap_err();
        assert_names(&error, ErrorKind::NotFound, path.to_str().unwrap());
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_read_only_handle_writes_only_a_lease_and_can_do_without() {
    let disk = ledger_after(0, &[Enter(FILE_SIZED), Enter(SMALL)]).0;
    let (names, start) = (disk.names(""), disk.call_count());
    for is_full in [false, true] {
        disk.set_full(is_full);
        let db = open_read_only(&disk).unwrap();
        assert_eq!(shown(&db), [0, 1]);
        for step in [Enter(SMALL), Enter(FILE_SIZED), Consume, Maintain] {
            assert_names(&step.run(&db, 2).unwrap_err(), ErrorKind::InvalidInput, "read-only");
        }
    }
    let mut changes = disk.calls_since(start);
    changes.retain(|call| {
        !matches!(call.op, Op::Open | Op::List | Op::Read | Op::Map) && !call.name.starts_with("leases/")
    });
    assert_eq!(changes, []);
    assert_eq!(disk.names(""), names);
}

#[test]
fn a_clock_that_steps_back_changes_nothing() {
    let (disk, start) = (Disk::new(0), SystemTime::UNIX_EPOCH + 50 * YEAR);
    let clock = Arc::new(ManualClock::new(start));
    for id in [0, 4, 8] {
        let db = storage::open(Arc::new(disk.clone()), options().clock(clock.clone())).unwrap();
        ledger::set_up(&db).unwrap();
        clock.set(start - YEAR * (id as u32 * 10 + 1));
        Consume.run(&db, id).unwrap();
        Enter(SMALL).run(&db, id + 1).unwrap();
        Maintain.run(&db, 0).unwrap();
        let status = db.snapshot().unwrap().stream("feed").unwrap().status().unwrap();
        assert!(status.oldest_pending.unwrap() > start && status.problem.is_none());
    }
    assert_eq!(shown(&open(&disk).unwrap()), [0, 1, 4, 5, 8, 9]);
}

#[test]
fn looking_with_a_clock_that_jumped_ahead_loses_nothing() {
    let disk = ledger_after(0, &[Enter(SMALL)]).0;
    let ahead = options().clock(Arc::new(ManualClock::new(SystemTime::UNIX_EPOCH + 50 * YEAR)));
    let db = storage::open(Arc::new(disk.clone()), ahead).unwrap();
    assert_eq!(ledger::audit(&db).unwrap_err().kind(), ErrorKind::Stale);
    drop(db);
    assert_eq!(shown(&open(&disk).unwrap()), [0]);
}
