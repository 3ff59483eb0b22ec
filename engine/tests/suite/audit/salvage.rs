//! Salvage copies what can be read, and lists exactly what can't.

use firndb::{Filter, Loss, Salvage, Snapshot, salvage, verify};
use tempfile::TempDir;

use super::*;

fn rescued(db: &Fixture) -> (Salvage, Snapshot, TempDir) {
    let out = tempfile::tempdir().unwrap();
    let done = salvage(db.path(), out.path()).unwrap();
    assert!(verify(out.path()).unwrap().damage.is_empty());
    (done, open(out.path()).snapshot().unwrap(), out)
}

/// `t` has the rows 0 to 2,999 in a file, and 3,000 in the log. Gives the ID of its first row.
fn in_a_file() -> (Fixture, u64) {
    let db = Fixture::empty();
    db.create(&many(0..3000));
    db.commit(|tx| tx.append("t", [many(3000..3001)]));
    let first = row_id(&db.now(), 0);
    (db, first)
}

#[test]
fn a_damaged_sector_costs_only_the_rows_in_it() {
    let (db, first) = in_a_file();
    let file = only_file(db.path(), "partitions");
    flip(&file, fs::metadata(&file).unwrap().len() / 2);
    let (done, copy, _out) = rescued(&db);
    let [Loss::Rows { rows, row_ids, cause, .. }] = &done.losses[..] else { panic!("{done:?}") };
    let lost: Vec<_> = row_ids.iter().cloned().flatten().map(|id| (id - first) as i64).collect();
    assert!((1..=1024).contains(rows) && lost.len() as u64 == *rows, "{done:?}");
    assert!(cause.contains(file.to_str().unwrap()));
    let kept = (0..3001).filter(|id| !lost.contains(id)).map(|id| Ok(many(id..id + 1)));
    assert_eq!(table(&copy, "t"), spell(kept));
    assert_eq!(done.tables[0].1, 3001 - rows);
}

#[test]
fn a_deleted_partition_costs_its_live_rows() {
    let (db, first) = in_a_file();
    db.commit(|tx| tx.delete("t", Filter::eq("id", 10)));
    consume(&db, "s");
    fs::remove_file(only_file(db.path(), "partitions")).unwrap();
    let (done, copy, _out) = rescued(&db);
    let [Loss::Rows { rows: 2999, row_ids, .. }] = &done.losses[..] else { panic!("{done:?}") };
    assert_eq!(row_ids[..], [first..=first + 9, first + 11..=first + 2999]);
    assert_eq!(ids(copy.scan("t").unwrap()), [3000]);
}

#[test]
fn a_damaged_record_costs_its_commit_and_the_pending_changes() {
    let db = Fixture::with_table(Stage::Log);
    db.commit(|tx| tx.append("t", [pairs([(4, "d")])]));
    db.commit(|tx| tx.append("t", [pairs([(5, "e")])]));
    db.commit(|tx| set_v(tx, Filter::eq("id", 1), "x"));
    let file = only_file(db.path(), "log");
    flip(&file, span(&file, "commit 2: payload").start + 3);
    let (done, copy, _out) = rescued(&db);
    assert!(
        matches!(&done.losses[..], [Loss::Commits(lost), Loss::Changes { .. }, Loss::Changes { .. }] if *lost == (2..=2)),
        "{done:?}"
    );
    assert_eq!(table(&copy, "t"), "1x 2b 3c 5e");
}

#[test]
fn a_lost_identity_costs_nothing() {
    let db = Fixture::with_table(Stage::Mixed);
    db.commit(|tx| tx.delete("t", Filter::eq("id", 2)));
    fs::create_dir_all(db.path().join("stages/01")).unwrap();
    fs::write(db.path().join("stages/01/a.csv"), "1,a").unwrap();
    fs::remove_file(db.path().join("database")).unwrap();
    let (done, copy, out) = rescued(&db);
    assert_eq!(done.losses, []);
    let [(_, pending)] = &done.pending[..] else { panic!("{done:?}") };
    assert_eq!(
        [table(&copy, "t"), spell(copy.scan(pending).unwrap()), stream(&copy, "s")],
        ["1a 3c", "-2b", ""]
    );
    assert_eq!(fs::read(out.path().join("stages/01/a.csv")).unwrap(), b"1,a");
    assert!(salvage(db.path(), out.path()).unwrap_err().to_string().contains("already holds a database"));
}
