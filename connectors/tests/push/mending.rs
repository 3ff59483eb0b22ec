//! Each way in which a target and its stream can part is an error, which a resync mends.

use std::time::Duration;

use firndb::Database;

use crate::fixture::{Fixture, assert_fails, notes, options};

/// Expects a push to fail for `cause`, a resync to write so many rows, and later changes to flow again.
#[track_caller]
fn mend(f: &Fixture, cause: &str, written: u64, rows: &str) {
    assert_fails(f.push(), &[cause, "--resync"]);
    assert_eq!(f.resync(), written);
    f.merge(&[(9, "z")]);
    assert_eq!(f.push().unwrap(), 1);
    assert_eq!(f.target(), format!("{rows}; 9 'z'"));
}

#[test]
fn someone_else_changed_the_target() {
    for (sql, cause, written) in [
        ("UPDATE t SET note = 'A' WHERE id = 1", "its rows", 1),
        ("INSERT INTO t VALUES (7, 'g')", "its rows", 1),
        ("DELETE FROM t", "its rows", 3),
        ("ALTER TABLE t ADD COLUMN extra", "its columns", 0),
        ("DROP TRIGGER _firn_delete_t; DELETE FROM t WHERE id = 2", "its triggers", 1),
        ("ALTER TABLE t RENAME TO u", "is gone", 3),
        ("DROP TABLE t; CREATE TABLE t (other)", "its columns", 3),
        ("DROP TABLE _firn_pushes", "no push wrote it", 0),
    ] {
        let f = Fixture::pushed();
        f.execute(sql);
        mend(&f, cause, written, "1 'a'; 2 'b'; 3 'c'");
    }
}

#[test]
fn the_target_was_restored_from_its_backup() {
    let f = Fixture::pushed();
    let backup = std::fs::read(f.file()).unwrap();
    f.delete(2);
    f.push().unwrap();
    std::fs::write(f.file(), backup).unwrap();
    mend(&f, "lacks changes", 1, "1 'a'; 3 'c'");
}

#[test]
fn the_database_was_restored_from_its_backup() {
    let mut f = Fixture::pushed();
    let backup = f.folder.path().join("backup");
    f.db.backup(&backup).unwrap();
    f.delete(2);
    f.push().unwrap();
    f.db = Database::open(backup).unwrap();
    assert_fails(f.push(), &["restore of the database"]);
    for note in ["x", "y", "z"] {
        f.merge(&[(1, note)]);
    }
    mend(&f, "restore of the database", 2, "1 'z'; 2 'b'; 3 'c'");
}

#[test]
fn the_stream_went_stale_or_was_dropped() {
    let f = Fixture::pushed();
    f.delete(2);
    f.clock.advance(Duration::from_secs(100 * 86_400));
    mend(&f, "stale", 1, "1 'a'; 3 'c'");
    f.delete(9);
    f.db.write(|tx| tx.drop_stream("t_to_sqlite_stream")).unwrap();
    mend(&f, "The stream", 1, "1 'a'; 3 'c'");
}

#[test]
fn the_source_was_replaced() {
    let (f, rows) = (Fixture::pushed(), notes(&[(1, "a"), (2, "B")]));
    f.db.write(|tx| {
        tx.drop_table("t")?;
        tx.create_table("t", &rows.schema())?;
        tx.append("t", [&rows])
    })
    .unwrap();
    mend(&f, "dropped or replaced", 2, "1 'a'; 2 'B'");
    assert_eq!(f.db.snapshot().unwrap().streams().len(), 1);
}

#[test]
fn the_table_was_there_before() {
    let f = Fixture::new();
    f.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, note TEXT COLLATE NOCASE); INSERT INTO t VALUES (1, 'a'), (2, 'B'), (5, 'e')");
    assert_fails(f.push(), &["no push wrote it", "--resync"]);
    let resync = options(|options| (options.key, options.resync) = (vec!["id".into()], true));
    assert_eq!(f.push_with(&resync).unwrap().rows, 3);
    assert_eq!(f.target(), "1 'a'; 2 'b'; 3 'c'");
}
