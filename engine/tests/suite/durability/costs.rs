//! What durability costs, in syncs, files and bytes.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use firndb::layer::storage;
use firndb::testing::internals::Op;

use super::handles::stall_in_sync;
use super::ledger::Step::Enter;
use super::ledger::{SMALL, pairs};
use super::{ledger_after, open, options, shown};

#[test]
fn a_small_commit_is_one_sync_and_no_new_file() {
    let (disk, db) = ledger_after(0, &[]);
    let (start, syncs) = (disk.call_count(), db.io_stats().syncs);
    (0..20).for_each(|id| Enter(SMALL).run(&db, id).unwrap());
    let count = |op| disk.calls_since(start).iter().filter(|call| call.op == op).count();
    assert_eq!([Op::Sync, Op::SyncFolder, Op::Create].map(count), [20, 0, 0]);
    assert_eq!(db.io_stats().syncs - syncs, 20);
}

#[test]
fn threads_share_a_sync() {
    const THREADS: usize = 8;
    let (disk, db) = ledger_after(0, &[]);
    let (syncs, ready) = (db.io_stats().syncs, Barrier::new(THREADS + 1));
    std::thread::scope(|scope| {
        stall_in_sync(&disk, || scope.spawn(|| Enter(SMALL).run(&db, 0).unwrap()));
        for id in 1..=THREADS as i64 {
            let (mut tx, ready) = (db.begin().unwrap(), &ready);
            tx.append("journal", [pairs(&[(id, -1)])]).unwrap();
            scope.spawn(move || {
                ready.wait();
                tx.commit().unwrap();
            });
        }
        ready.wait();
        // Nothing shows that a thread has joined the queue, so the bound below leaves room for stragglers.
        std::thread::sleep(Duration::from_millis(300));
        disk.hold_syncs(false);
    });
    assert!(db.io_stats().syncs - syncs <= THREADS as u64 / 2);
    assert_eq!(shown(&open(&disk.image().lose_unsynced()).unwrap()).len(), THREADS + 1);
}

#[test]
fn opening_reads_a_bounded_amount_however_long_the_history() {
    // The unused end of one segment is read, to look for records that vouch.
    const BOUND: u64 = (1 << 20) + (256 << 10);
    let disk = ledger_after(0, &[]).0;
    let noise: Vec<_> = (0..1500i64).map(|n| (n, n.wrapping_mul(0x5851_f42d_4c95_7f2d))).collect();
    for _ in 0..4 {
        let db = storage::open(Arc::new(disk.clone()), options().background_maintenance(true)).unwrap();
        for _ in 0..30 {
            db.write(|tx| tx.overwrite("journal", [pairs(&noise)])).unwrap();
        }
        drop(db);
        let start = disk.call_count();
        let read = open(&disk).unwrap().io_stats().bytes_read;
        assert!(read < BOUND, "{read}");
        assert!(!disk.calls_since(start).iter().any(|call| call.op == Op::List));
    }
    let history: usize = disk.names("log/").iter().map(|name| disk.read(name).len()).sum();
    assert!(history as u64 > 2 * BOUND, "{history}");
}
