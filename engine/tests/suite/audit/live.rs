//! Verify and backup beside a writer, a compactor and a collector.

use firndb::{Filter, verify};

use super::*;
use crate::past::keep_no_past;

#[test]
fn busy_files_are_not_taken_for_damage() {
    let (db, out) = (Fixture::empty(), tempfile::tempdir().unwrap());
    db.create(&many(0..600));
    keep_no_past(&db);
    let (writer, maintainer) = (db.other_handle(), db.other_handle());
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| {
            for round in 1..scaled(40, 2000) {
                let rewrite = writer.write(|tx| {
                    tx.delete("t", Filter::eq("id", round % 600))?;
                    tx.overwrite("t", [many(round..round + 600)])
                });
                rewrite.unwrap();
            }
        });
        let maintaining = scope.spawn(move || {
            while !writing.is_finished() {
                maintainer.maintain().unwrap();
            }
        });
        loop {
            let is_last = maintaining.is_finished();
            let damage = verify(db.path()).unwrap().damage;
            assert!(damage.is_empty(), "{damage:?}");
            db.backup(out.path()).unwrap();
            let damage = verify(out.path()).unwrap().damage;
            assert!(damage.is_empty(), "{damage:?}");
            assert_eq!(count(open(out.path()).snapshot().unwrap().scan("t").unwrap()), 600);
            if is_last {
                break;
            }
        }
    });
}
