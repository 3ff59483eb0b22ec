//! Crashes and failures, each staged at the one moment where it hurts.

use firndb::ErrorKind;
use firndb::testing::Disk;
use firndb::testing::internals::{Fault, Op, SECTOR};
use firndb_format::Sequence;
use firndb_format::log::{Commit, Header, Payload};

use super::ledger::Step::{Enter, Maintain};
use super::ledger::{self, FILE_SIZED, LARGE, SMALL};
use super::{
    FIRST_SEGMENT, assert_names, first_segment_id, ledger_after, open, open_read_only, records, shown,
};

/// A disk with commit 0 acknowledged, and the record of commit 1 written by a process that died before its sync.
fn with_unsynced_record(length: usize) -> Disk {
    let (disk, db) = ledger_after(0, &[Enter(SMALL)]);
    disk.plan(Fault::Death, |_, call| call.is(Op::Sync, "log/"));
    Enter(length).run(&db, 1).unwrap_err();
    drop(db);
    assert!(disk.revive());
    disk
}

fn after_power_cut(disk: &Disk) -> Vec<i64> {
    shown(&open(&disk.image().lose_unsynced()).unwrap())
}

#[test]
fn a_torn_tail_is_dropped_and_cleared() {
    for (start, end) in [(0, 8), (8, 32), (32, 40), (512, 1024), (0, 2048)] {
        let disk = with_unsynced_record(LARGE);
        let torn = records(&disk).pop().unwrap();
        disk.edit(FIRST_SEGMENT, |bytes| bytes[torn.start + start..torn.start + end].fill(0));
        let db = open(&disk).unwrap();
        assert_eq!(shown(&db), [0]);
        Enter(SMALL).run(&db, 2).unwrap();
        assert_eq!(after_power_cut(&disk), [0, 2]);
        let end = records(&disk).pop().unwrap().end;
        assert!(disk.read(FIRST_SEGMENT)[end..].iter().all(|byte| *byte == 0));
    }
}

#[test]
fn looking_at_a_torn_tail_wakes_no_waiter() {
    let disk = with_unsynced_record(SMALL);
    let torn = records(&disk).pop().unwrap();
    disk.edit(FIRST_SEGMENT, |bytes| bytes[torn.end - 9] ^= 1);
    let (db, start) = (open(&disk).unwrap(), disk.call_count());
    assert_eq!(shown(&db), [0]);
    assert!(!disk.calls_since(start).iter().any(|call| call.is(Op::Write, "head")));
}

#[test]
fn a_dead_writers_record_is_synced_before_it_is_shown() {
    assert_eq!(after_power_cut(&with_unsynced_record(SMALL)), [0]);
    for opener in [open, open_read_only] {
        let disk = with_unsynced_record(SMALL);
        let db = opener(&disk).unwrap();
        assert_eq!(shown(&db), [0, 1]);
        assert_eq!(after_power_cut(&disk), [0, 1]);
    }
}

#[test]
fn open_handles_learn_of_a_dead_writers_record() {
    for is_opened_later in [false, true] {
        let (disk, dying) = ledger_after(0, &[Enter(SMALL)]);
        let (reader, rival) = (open_read_only(&disk).unwrap(), open(&disk).unwrap());
        disk.plan(Fault::Death, |_, call| call.is(Op::Sync, "log/"));
        Enter(SMALL).run(&dying, 1).unwrap_err();
        drop(dying);
        disk.revive();
        assert_eq!(shown(&reader), [0]);
        let rival = if is_opened_later { open(&disk).unwrap() } else { rival };
        assert_eq!(shown(&rival), [0, 1]);
        assert_eq!(shown(&reader), [0, 1]);
        assert_eq!(after_power_cut(&disk), [0, 1]);
    }
}

#[test]
fn a_failed_sync_is_never_retried_and_its_record_is_written_again() {
    for seed in 0..8 {
        let (disk, db) = ledger_after(seed, &[Enter(SMALL)]);
        disk.plan(Fault::Io, |_, call| call.is(Op::Sync, "log/"));
        assert_names(&Enter(2000).run(&db, 1).unwrap_err(), ErrorKind::OutcomeUnknown, FIRST_SEGMENT);

        let failed = disk.call_count();
        assert_names(&Enter(SMALL).run(&db, 2).unwrap_err(), ErrorKind::Io, "Open the database again");
        assert_eq!(shown(&db), [0]);
        drop(db);
        assert!(!disk.calls_since(failed).iter().any(|call| call.is(Op::Sync, "log/")));

        assert_eq!(shown(&open(&disk).unwrap()), [0, 1]);
        assert_eq!(after_power_cut(&disk), [0, 1]);
    }
}

#[test]
fn a_file_is_synced_then_its_name_and_then_its_commit() {
    let (disk, db) = ledger_after(0, &[]);
    let start = disk.call_count();
    Enter(FILE_SIZED).run(&db, 0).unwrap();
    let calls = disk.calls_since(start);
    let mut steps: Vec<_> =
        calls.iter().map(|call| (call.op, call.name.split('/').next().unwrap())).collect();
    steps.retain(|(op, place)| matches!(op, Op::Write | Op::Sync | Op::SyncFolder) && *place != "leases");
    steps.dedup();
    let expected = [
        (Op::Write, "partitions"),
        (Op::Sync, "partitions"),
        (Op::SyncFolder, "partitions"),
        (Op::Write, "log"),
        (Op::Sync, "log"),
        (Op::Write, "head"),
    ];
    assert_eq!(steps, expected);
}

#[test]
fn a_new_database_is_durable_before_its_first_commit() {
    let disk = Disk::new(0);
    let _db = open(&disk).unwrap();
    assert!(shown(&open_read_only(&disk.image().lose_unsynced()).unwrap()).is_empty());
}

#[test]
fn a_creator_dies_before_the_identitys_name_is_durable() {
    let (disk, mut is_renamed) = (Disk::new(0), false);
    disk.plan(Fault::Death, move |_, call| {
        std::mem::replace(&mut is_renamed, call.is(Op::Rename, "database"))
    });
    open(&disk).unwrap_err();
    disk.revive();
    let db = open(&disk).unwrap();
    ledger::set_up(&db).unwrap();
    Enter(SMALL).run(&db, 0).unwrap();
    assert_eq!(after_power_cut(&disk), [0]);
}

/// Two commits shared a write, and only the second landed. A new commit then takes exactly the first's place.
fn crash_again_over_leftovers(length: usize) {
    let (disk, db) = ledger_after(0, &[Enter(SMALL)]);
    let head = disk.read("head");
    [1, 2].into_iter().for_each(|id| Enter(length).run(&db, id).unwrap());
    drop(db);
    let (id, [.., lost, leftover]) = (first_segment_id(&disk), <[_; 4]>::try_from(records(&disk)).unwrap());
    disk.replace("head", head);
    disk.edit(FIRST_SEGMENT, |bytes| {
        let (record, offset, mut framed) = (&bytes[leftover.clone()], leftover.start as u64, Vec::new());
        let commit: Commit = Header::parse(record, id, offset).unwrap().decode(record, offset).unwrap();
        Payload::of(&commit).unwrap().frame(id, offset, Sequence(4), Sequence(2), &mut framed);
        bytes[leftover.clone()].copy_from_slice(&framed);
        bytes[lost.clone()].fill(0);
    });

    let db = open(&disk).unwrap();
    let film = disk.film(|| Enter(length).run(&db, 5).unwrap());
    assert_eq!(records(&disk).pop().unwrap(), lost);
    for (image, seed) in film.iter().flat_map(|image| [image; 16]).zip(0..) {
        let found = shown(&open(&image.cut_power(seed)).unwrap());
        assert!(found == [0] || found == [0, 5], "{found:?}");
    }
}

#[test]
fn leftovers_of_a_torn_write_stay_dead_after_a_second_crash() {
    crash_again_over_leftovers(SMALL);
    // Where the new commit ends with a sector, writing it clears nothing of the leftover.
    let ends_a_sector = |length: &usize| {
        let disk = ledger_after(0, &[Enter(SMALL), Enter(*length)]).0;
        records(&disk).pop().unwrap().end.is_multiple_of(SECTOR)
    };
    crash_again_over_leftovers((SMALL..2 * SECTOR).step_by(8).find(ends_a_sector).unwrap());
}

#[test]
fn a_full_disk_fails_the_commit_whole_and_reads_go_on() {
    let (disk, db) = ledger_after(0, &[Enter(LARGE)]);
    let names = disk.names("");
    disk.set_full(true);
    assert_names(&Enter(FILE_SIZED).run(&db, 1).unwrap_err(), ErrorKind::Io, "partitions/");
    assert_names(&Enter(LARGE).run(&db, 2).unwrap_err(), ErrorKind::Io, "log/");
    assert_eq!(Maintain.run(&db, 0).unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(shown(&open(&disk).unwrap()), [0]);
    Enter(SMALL).run(&db, 4).unwrap();
    assert_eq!(disk.names(""), names);

    disk.set_full(false);
    for op in [Op::Write, Op::Sync, Op::SyncFolder] {
        disk.plan(Fault::Full, move |_, call| call.is(op, "partitions"));
        assert_names(&Enter(FILE_SIZED).run(&db, 5).unwrap_err(), ErrorKind::Io, "partitions");
        assert_eq!(disk.names(""), names);
    }
    Enter(FILE_SIZED).run(&db, 6).unwrap();
    assert_eq!(after_power_cut(&disk), [0, 4, 6]);
}
