//! A mirror whose temporary files fail it changes nothing, and leaves nothing behind.

use std::sync::Arc;

use firndb::layer::storage;
use firndb::testing::Disk;
use firndb::testing::internals::{Fault, Op};
use firndb::{Duplicates, ErrorKind, MergeOptions};

use super::options;
use crate::support::{pairs, table, tally};

#[test]
fn a_fault_in_a_temporary_file_keeps_nothing() {
    let rows = |value| pairs((0..200).map(|nth| (nth * 7919 % 200, value)));
    let mirror = MergeOptions::default().mirror(true).duplicates(Duplicates::KeepLast);
    for op in [Op::Create, Op::Remove, Op::Write, Op::Read] {
        for fault in [Fault::Io, Fault::Death] {
            let disk = Disk::new(0);
            let open =
                || storage::open(Arc::new(disk.clone()), options().merge_memory_bytes(4 << 10)).unwrap();
            let db = open();
            db.write(|tx| tx.create_table("t", &rows("a").schema()).and(tx.append("t", [rows("a")])))
                .unwrap();
            let before = table(&db.snapshot().unwrap(), "t");

            disk.plan(fault, move |_, call| call.is(op, "indexes/"));
            let error = db.write(|tx| tx.merge_with("t", &["id"], [rows("b")], &mirror)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Io, "{op:?}, {fault:?}");
            drop(db);
            disk.revive();

            let db = open();
            assert_eq!(table(&db.snapshot().unwrap(), "t"), before);
            db.vacuum().unwrap();
            assert_eq!(disk.names("indexes/"), Vec::<String>::new());
            let merged = db.write(|tx| tx.merge_with("t", &["id"], [rows("b")], &mirror)).unwrap();
            assert_eq!(tally(merged.counts), (0, 200, 0));
        }
    }
}
