//! The write lock: what is done under it, and how others wait for it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use firndb::layer::storage::{self, Access, Storage};
use firndb::testing::Disk;
use firndb::testing::internals::{Call, Fault, Op};
use firndb::{Database, ErrorKind, Filter, Notice, cancellable};

use super::ledger::SMALL;
use super::ledger::Step::Enter;
use super::{FIRST_SEGMENT, ledger_after, open, options, shown};
use crate::support::{pairs, set_v, spell};

/// Rows enough for a file.
fn many(first: i64) -> arrow_array::RecordBatch {
    pairs((first..first + 100).map(|id| (id, format!("a{}", " ".repeat(1000)))))
}

/// Runs `work` on a handle that reads its files call by call, with `rival` on another just before `work` takes the lock.
/// No partition may be touched while the lock is held, since it could be in a bucket.
fn raced(work: impl FnOnce(&Database), rival: impl Fn(&Database) + Send + 'static) -> String {
    let disk = Disk::new(0);
    let (db, other) =
        (storage::open(Arc::new(disk.clone()), options().plain_reads(true)).unwrap(), open(&disk).unwrap());
    db.write(|tx| tx.create_table("t", &many(0).schema()).and(tx.append("t", [many(0)]))).unwrap();
    db.write(|tx| tx.merge("t", &["id"], [many(20)])).unwrap();
    let (watched, has_raced) = (disk.clone(), Arc::new(AtomicBool::new(false)));
    let racing = Arc::clone(&has_raced);
    disk.before_calls(move |call| {
        if call.is(Op::Open, "write.lock") && !racing.swap(true, Relaxed) {
            rival(&other);
        }
        assert!(!(call.name.starts_with("partitions/") && watched.is_locked("write.lock")), "{call:?}");
        false
    });
    work(&db);
    assert!(has_raced.load(Relaxed));
    let some = Filter::is_in("id", crate::support::integers([1, 30, 31, 200, 300]));
    spell(db.snapshot().unwrap().scan("t").unwrap().filter(some).unwrap())
}

#[test]
fn no_partition_is_read_under_the_lock() {
    let merge =
        |first| move |db: &Database| _ = db.write(|tx| tx.merge("t", &["id"], [many(first)])).unwrap();
    let update = |db: &Database| {
        _ = db.write(|tx| set_v(tx, Filter::eq("id", 1).or(Filter::eq("id", 30)), "b")).unwrap()
    };
    let optimize = |db: &Database| assert!(db.optimize("t").unwrap().files_written > 0);
    assert_eq!(raced(merge(200), merge(300)), "1a 30a 31a 200a 300a");
    assert_eq!(raced(merge(200), merge(200)), "1a 30a 31a 200a");
    assert_eq!(raced(update, optimize), "1b 30b 31a");
    assert_eq!(raced(optimize, update), "1b 30b 31a");
}

#[test]
fn a_long_wait_is_told_and_can_be_cancelled() {
    let (disk, _) = ledger_after(0, &[]);
    let told = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&told);
    let listening = options().on_notice(move |notice| {
        assert!(matches!(notice, Notice::WaitingForLock(file) if file.ends_with("write.lock")));
        counter.fetch_add(1, Relaxed);
    });
    let db = storage::open(Arc::new(disk.clone()), listening).unwrap();
    let stuck = Storage::open(&disk, "write.lock", Access::Write).unwrap();
    stuck.lock().unwrap();
    std::thread::scope(|scope| {
        // One of the three leads and the others queue behind it. Each gives up by itself, and the patient one commits.
        let [first, second] = [1, 2].map(|id| {
            let (db, told) = (&db, Arc::clone(&told));
            scope.spawn(move || cancellable(move || told.load(Relaxed) == 3, || Enter(SMALL).run(db, id)))
        });
        let patient = scope.spawn(|| Enter(SMALL).run(&db, 0));
        for cancelled in [first, second] {
            assert_eq!(cancelled.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
        }
        drop(stuck);
        patient.join().unwrap().unwrap();
    });
    assert_eq!((shown(&db), told.load(Relaxed)), (vec![0], 3));
}

#[test]
fn the_check_of_a_wait_may_itself_commit() {
    let (disk, db) = ledger_after(0, &[]);
    let stuck = Storage::open(&disk, "write.lock", Access::Write).unwrap();
    stuck.lock().unwrap();
    let (stuck, inner) = (std::cell::Cell::new(Some(stuck)), db.clone());
    let handler = move || {
        if stuck.take().is_some() {
            Enter(SMALL).run(&inner, 1).unwrap();
        }
        false
    };
    cancellable(handler, || Enter(SMALL).run(&db, 0)).unwrap();
    assert_eq!(shown(&db), [0, 1]);
}

#[test]
fn a_wait_for_maintenance_can_be_cancelled() {
    let (disk, db) = ledger_after(0, &[]);
    let stuck = Storage::open(&disk, "maintenance.lock", Access::Create).unwrap();
    stuck.lock().unwrap();
    assert_eq!(cancellable(|| true, || db.vacuum()).unwrap_err().kind(), ErrorKind::Cancelled);
    drop(stuck);
    db.vacuum().unwrap();
    assert_eq!(db.maintenance_failure(), None);
}

#[test]
fn adopting_writes_the_bytes_that_were_checked() {
    // The pages of a record whose sync failed may go at any moment, so they go before each call of the adopter in turn.
    let mut adopted = 0;
    for moment in 0..60 {
        let (disk, db) = ledger_after(moment, &[Enter(SMALL)]);
        disk.plan(Fault::Io, |_, call| call.is(Op::Sync, "log/"));
        assert_eq!(Enter(SMALL).run(&db, 1).unwrap_err().kind(), ErrorKind::OutcomeUnknown);
        drop(db);
        let (evicting, mut calls) = (disk.clone(), 0..moment % 20);
        disk.before_calls(move |_: &Call| {
            calls.next().is_none() && {
                evicting.evict(FIRST_SEGMENT);
                true
            }
        });
        let db = open(&disk).unwrap();
        disk.before_calls(|_| true);
        Enter(SMALL).run(&db, 2).unwrap();
        adopted += usize::from(shown(&db).contains(&1));
        assert_eq!(shown(&open(&disk.image().lose_unsynced()).unwrap()), shown(&db));
    }
    assert!(adopted > 0);
}
