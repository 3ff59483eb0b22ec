//! What a reader does to stay safe from mappings, from the limits of a process, and from the collector.

use std::sync::Arc;

use firndb::layer::storage;
use firndb::testing::Disk;
use firndb::testing::internals::Op;
use firndb::{Database, ErrorKind};

use super::ledger::Step::{Collect, Compact, Consume, Enter, Forget};
use super::ledger::{self, FILE_SIZED, SMALL};
use super::{assert_names, ledger_after, open, options, shown};

fn open_plainly(disk: &Disk) -> Database {
    storage::open(Arc::new(disk.clone()), options().plain_reads(true)).unwrap()
}

fn mapped_since(disk: &Disk, start: usize) -> Vec<String> {
    disk.calls_since(start).into_iter().filter(|call| call.op == Op::Map).map(|call| call.name).collect()
}

#[test]
fn only_sealed_files_of_the_right_length_are_mapped() {
    let disk = ledger_after(0, &[Enter(FILE_SIZED), Enter(SMALL)]).0;
    assert_eq!(shown(&open(&disk).unwrap()), [0, 1]);
    let partitions = disk.names("partitions/");
    assert_eq!(mapped_since(&disk, 0), partitions);

    let start = disk.call_count();
    assert_eq!(shown(&open_plainly(&disk)), [0, 1]);
    disk.edit(&partitions[0], |bytes| _ = bytes.pop());
    assert_names(&ledger::audit(&open(&disk).unwrap()).unwrap_err(), ErrorKind::Corrupt, &partitions[0]);
    assert_eq!(mapped_since(&disk, start), [""; 0]);
}

#[test]
fn a_handle_keeps_a_bounded_number_of_files_open() {
    const FILES: usize = 100;
    let disk = ledger_after(0, &[Enter(FILE_SIZED); FILES]).0;
    let db = open_plainly(&disk);
    assert_eq!(shown(&db).len(), FILES);
    // 64 partitions, the head, the lock, the lease and a segment.
    assert!(db.io_stats().partitions_opened > 68 && disk.open_files() <= 68, "{}", disk.open_files());
}

#[test]
fn a_reader_publishes_its_lease_and_only_then_picks_its_snapshot() {
    let (disk, db) = ledger_after(0, &[Forget, Enter(FILE_SIZED)]);
    let (reader, known) = (open(&disk).unwrap(), disk.names("partitions/"));
    for (step, id) in [Enter(FILE_SIZED), Consume, Compact, Collect].into_iter().zip(4..) {
        step.run(&db, id).unwrap();
    }
    assert!(!disk.names("partitions/").contains(&known[0]));

    let start = disk.call_count();
    assert_eq!(shown(&reader), [1, 4, 5]);
    let calls = disk.calls_since(start);
    let first = |op, folder| calls.iter().position(|call| call.is(op, folder)).unwrap();
    assert!(first(Op::Write, "leases/") < first(Op::Read, "log/"));
}
