//! What breaks the bond between a slot and its tables, and the resync that mends it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::record_batch;
use firndb::{Database, ObjectKind};
use firndb_connectors::pull::{PullOptions, pull, remove};
use firndb_connectors::transfer::{Control, Step};

use crate::fixture::Fixture;
use crate::server::TestServer;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)";

#[test]
fn after_a_lost_slot_streams_see_only_real_differences() {
    let Some(mut f) = Fixture::new(TABLE) else { return };
    f.pull();
    f.watch("t");
    let slot = f.stored().0.slot;
    f.sql(&format!("SELECT pg_drop_replication_slot('{slot}')"));
    f.sql("UPDATE t SET v = 9 WHERE id = 1; DELETE FROM t WHERE id = 2");
    f.assert_fails("is gone");
    assert_eq!(f.resync(), 2);
    assert_eq!(f.changes(), ["1|1|DELETE|true", "1|9|INSERT|true", "2|2|DELETE|false"]);
    f.sql("INSERT INTO t VALUES (4, 4)");
    assert_eq!(f.pull(), 1);
}

#[test]
fn a_database_that_was_restored_from_a_backup_is_noticed() {
    let Some(mut f) = Fixture::new(TABLE) else { return };
    f.pull();
    f.db.backup(f.folder.path().join("backup")).unwrap();
    f.sql("DELETE FROM t WHERE id = 1");
    f.pull();
    f.settle();
    f.db = Database::open(f.folder.path().join("backup")).unwrap();
    f.assert_fails("restored from a backup");
    assert_eq!(f.resync(), 1);
    f.assert_equal("t");
}

#[test]
fn tables_that_were_written_to_or_dropped_on_either_side_are_noticed() {
    let Some(mut f) = Fixture::new(&format!("{TABLE}; CREATE TABLE other (id int PRIMARY KEY)")) else {
        return;
    };
    f.pull();
    f.db.write(|tx| tx.set_property(ObjectKind::Table, "t", "comment", Some("harmless"))).unwrap();
    f.pull();
    let rows = record_batch!(("id", Int32, [1, 8]), ("v", Int32, [0, 0])).unwrap();
    f.db.write(|tx| tx.append("t", [&rows])).unwrap();
    f.assert_fails("was written to in Firn");
    f.resync();
    f.assert_equal("t");

    f.db.write(|tx| tx.drop_table("t")).unwrap();
    f.assert_fails("was dropped in Firn");
    assert_eq!(f.resync(), 3);

    f.sql("DROP TABLE other, t; CREATE TABLE t (v int, id int PRIMARY KEY); INSERT INTO t VALUES (1, 1), (7, 2)");
    f.assert_fails("was dropped in PostgreSQL");
    assert_eq!(f.resync(), 2);
    assert_eq!(
        (f.rows("t"), f.stored().0.tables.len(), f.pull()),
        (vec!["1|1".to_owned(), "2|7".to_owned()], 1, 0)
    );
}

#[test]
fn a_copy_that_is_cut_short_leaves_no_slot_and_starts_again() {
    let Some(mut f) = Fixture::new(TABLE) else { return };
    let mut control = Control::default();
    let stop = Arc::clone(&control.stop);
    control.listener = Arc::new(move |step| stop.store(matches!(step, Step::Copying { .. }), Relaxed));
    assert_eq!(pull(&f.db, &f.url, &PullOptions::default(), &control).unwrap().rows, 0);
    f.settle();
    assert!(f.slots().is_empty() && f.db.snapshot().unwrap().tables().is_empty());
    assert_eq!(f.pull(), 3);
}

#[test]
fn a_pull_whose_server_is_gone_is_removed_only_by_force() {
    let Some(mut server) = TestServer::start() else { return };
    let f = Fixture::on(&server, TABLE);
    f.pull();
    server.kill();
    assert!(remove(&f.db, &f.url, false).unwrap_err().to_string().contains(&f.stored().0.slot));
    remove(&f.db, &f.url, true).unwrap();
    assert!(f.db.snapshot().unwrap().objects(ObjectKind::Pull).is_empty());
}

#[test]
fn another_server_is_noticed() {
    let Some(mut f) = Fixture::new(TABLE) else { return };
    f.pull();
    // The tests' servers are copies of one folder and share its identifier, so the record is what changes here.
    let mut stored = f.stored().0;
    stored.server = Some("1".to_owned());
    let object = f.db.snapshot().unwrap().objects(ObjectKind::Pull).remove(0);
    f.db.write(|tx| firndb::layer::definitions::replace(tx, &object, &stored)).unwrap();
    f.assert_fails("another server");
    assert_eq!(f.resync(), 0);
    f.assert_equal("t");
}

#[test]
fn changes_that_the_log_leaves_out_are_noticed_though_the_catalog_looks_as_before() {
    let Some(mut f) = Fixture::new(TABLE) else { return };
    f.pull();
    let publication = format!("ALTER PUBLICATION {}", f.stored().0.publication);
    let detours = [
        [
            &format!("{publication} DROP TABLE t"),
            "INSERT INTO t VALUES (4, 4)",
            &format!("{publication} ADD TABLE t"),
        ],
        [
            &format!("{publication} SET (publish = 'insert')"),
            "DELETE FROM t WHERE id = 1",
            &format!("{publication} SET (publish = 'insert, update, delete, truncate')"),
        ],
        ["ALTER TABLE t ALTER v TYPE bigint USING v * 10", "ALTER TABLE t ALTER v TYPE int", "SELECT"],
        ["ALTER TABLE t ALTER v TYPE int USING v + 1", "UPDATE t SET v = 0 WHERE id = 2", "SELECT"],
    ];
    for detour in detours {
        detour.iter().for_each(|statement| f.sql(statement));
        f.pull();
        f.assert_equal("t");
        assert!(f.has_copied_again(), "{detour:?}");
    }
    f.sql("VACUUM FULL t");
    f.pull();
    assert!(!f.has_copied_again());
}

#[test]
fn another_option_in_the_url_finds_the_same_pull() {
    let Some(f) = Fixture::new(TABLE) else { return };
    f.pull();
    let url = format!("{}&connect_timeout=7", f.stored().0.url);
    assert_eq!(pull(&f.db, &url, &PullOptions::default(), &Control::default()).unwrap().rows, 0);
    assert_eq!(f.db.snapshot().unwrap().objects(ObjectKind::Pull).len(), 1);
}
