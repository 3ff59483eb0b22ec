//! Bytes that changed at rest, and whole files in the wrong place.

use firndb::testing::Disk;
use firndb::testing::internals::Op;
use firndb::{Error, ErrorKind, Result};

use super::ledger::Step::{self, Enter, Maintain};
use super::ledger::{self, FILE_SIZED, LARGE, SMALL};
use super::{FIRST_SEGMENT, SECOND_SEGMENT, assert_names, ledger_after, open, records, shown};

/// Two segments, two checkpoints, and commits after the last of them.
const HISTORY: [Step; 7] =
    [Enter(LARGE), Enter(LARGE), Maintain, Enter(SMALL), Maintain, Enter(FILE_SIZED), Enter(SMALL)];
const COMMITS: [i64; 5] = [0, 1, 3, 5, 6];

fn closed_after(seed: u64, steps: &[Step]) -> Disk {
    ledger_after(seed, steps).0
}

fn copy(disk: &Disk) -> Disk {
    disk.image().lose_unsynced()
}

fn read_all(disk: &Disk) -> Result<Vec<i64>> {
    Ok(ledger::audit(&open(disk)?)?.into_iter().collect())
}

/// The error from opening, which must have changed nothing.
fn refusal(disk: &Disk) -> Error {
    let start = disk.call_count();
    let error = open(disk).unwrap_err();
    let calls = disk.calls_since(start);
    assert!(!calls.iter().any(|call| matches!(call.op, Op::Write | Op::Rename | Op::Remove)), "{calls:?}");
    error
}

#[test]
fn damage_that_a_later_record_vouches_for_refuses_to_open() {
    let whole = closed_after(0, &[Enter(SMALL), Enter(SMALL)]);
    let record = records(&whole).swap_remove(1);
    for damaged in [record.start..record.start + 8, record.start + 32..record.start + 40, record.clone()] {
        let disk = copy(&whole);
        disk.replace("head", Vec::new());
        disk.edit(FIRST_SEGMENT, |bytes| bytes[damaged].fill(0));
        let place = format!("{FIRST_SEGMENT} is damaged at byte {}", record.start);
        assert_names(&refusal(&disk), ErrorKind::Corrupt, &place);
    }
}

#[test]
fn a_clean_close_vouches_for_the_last_commit() {
    let disk = copy(&closed_after(0, &[Enter(SMALL)]));
    let last = records(&disk).pop().unwrap();
    disk.edit(FIRST_SEGMENT, |bytes| bytes[last.clone()].fill(0));
    assert_names(
        &refusal(&disk),
        ErrorKind::Corrupt,
        &format!("{FIRST_SEGMENT} is damaged at byte {}", last.start),
    );
}

#[test]
fn the_next_segment_vouches_for_a_lost_roll() {
    let disk = closed_after(0, &[Enter(LARGE), Enter(LARGE)]);
    let roll = records(&disk).pop().unwrap();
    disk.replace("head", Vec::new());
    disk.edit(FIRST_SEGMENT, |bytes| bytes[roll.clone()].fill(0));
    assert_names(
        &refusal(&disk),
        ErrorKind::Corrupt,
        &format!("{FIRST_SEGMENT} is damaged at byte {}", roll.start),
    );
}

#[test]
fn a_truncated_segment_is_not_taken_for_a_torn_tail() {
    let whole = closed_after(0, &[Enter(SMALL)]);
    let last = records(&whole).pop().unwrap();
    for length in [0, 20, last.start, last.start + 40, last.end] {
        let disk = copy(&whole);
        disk.replace("head", Vec::new());
        disk.edit(FIRST_SEGMENT, |bytes| bytes.truncate(length));
        assert_names(&refusal(&disk), ErrorKind::Corrupt, FIRST_SEGMENT);
    }
}

/// The file cut short, its sibling in its place, and its counterpart from another database.
fn impostors(disk: &Disk, folder: &str, name: &str) -> [Vec<u8>; 3] {
    let (own, foreign) = (disk.read(name), closed_after(1, &HISTORY));
    let names = disk.names(folder);
    let sibling = names.iter().rfind(|other| *other != name).unwrap();
    let counterpart = &foreign.names(folder)[names.iter().position(|other| other == name).unwrap()];
    [own[..own.len().min(1000) - 1].to_vec(), disk.read(sibling), foreign.read(counterpart)]
}

#[test]
fn a_truncated_swapped_foreign_or_missing_file_is_named() {
    let whole = closed_after(0, &HISTORY);
    let partition = whole.names("partitions/").pop().unwrap();
    for (folder, name) in [("partitions/", partition.as_str()), ("log/", SECOND_SEGMENT)] {
        for bytes in impostors(&whole, folder, name) {
            let disk = copy(&whole);
            disk.replace(name, bytes);
            assert_names(&read_all(&disk).unwrap_err(), ErrorKind::Corrupt, name);
        }
        let disk = copy(&whole);
        firndb::layer::storage::Storage::remove(&disk, name).unwrap();
        assert_names(&read_all(&disk).unwrap_err(), ErrorKind::Corrupt, name);
    }
}

#[test]
fn the_log_makes_up_for_a_truncated_swapped_or_foreign_checkpoint() {
    let whole = closed_after(0, &HISTORY);
    let names = whole.names("checkpoints/");
    for bytes in impostors(&whole, "checkpoints/", &names[1]) {
        let disk = copy(&whole);
        disk.replace(&names[1], bytes);
        assert_eq!(read_all(&disk).unwrap(), COMMITS);

        // With nothing left to make up for it, it is named.
        for name in [names[0].as_str(), FIRST_SEGMENT] {
            firndb::layer::storage::Storage::remove(&disk, name).unwrap();
        }
        assert_names(&refusal(&disk), ErrorKind::Corrupt, &names[1]);
    }
}

#[test]
fn stray_files_among_the_checkpoints_are_passed_over() {
    let disk = closed_after(0, &[Enter(SMALL)]);
    for name in ["1-1.checkpoint", "2-2.checkpoint", "notes.txt"] {
        disk.replace(&format!("checkpoints/{name}"), Vec::new());
    }
    assert_eq!(shown(&open(&disk).unwrap()), [0]);
}

#[test]
fn a_lost_identity_is_no_reason_to_start_again() {
    let disk = closed_after(0, &[Enter(SMALL)]);
    firndb::layer::storage::Storage::remove(&disk, "database").unwrap();
    assert_names(&refusal(&disk), ErrorKind::Corrupt, "database is missing");
}

#[test]
fn a_newer_version_of_each_kind_of_file_is_refused_by_name() {
    let whole = closed_after(0, &HISTORY);
    for kind in ["database", "head", "log/0", "checkpoints/", "partitions/"] {
        let (disk, name) = (copy(&whole), whole.names(kind).pop().unwrap());
        disk.edit(&name, |bytes| bytes[8] = 3);
        let message = format!("{name} is written in format version 3");
        assert_names(&read_all(&disk).unwrap_err(), ErrorKind::NewerVersion, &message);
    }
}
