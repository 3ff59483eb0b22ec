//! Copying tables, and applying each kind of change.

use firndb::ObjectKind;
use firndb_connectors::pull::{PullOptions, pull, remove};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::fixture::Fixture;

#[test]
fn tables_are_copied_in_one_commit_then_followed_and_the_pull_removed() {
    let Some(mut f) = Fixture::new(
        r#"CREATE TABLE t (id int, region text, v text, PRIMARY KEY (region, id)); INSERT INTO t VALUES (1, 'n', 'a'), (2, 'n', 'b');
           CREATE SCHEMA sales; CREATE TABLE sales."o'dd ""t" ("i;d" int PRIMARY KEY); INSERT INTO sales."o'dd ""t" VALUES (7)"#,
    ) else {
        return;
    };
    assert_eq!(f.pull(), 3);
    let tables = f.db.snapshot().unwrap().tables();
    assert_eq!(tables[0].changed(), tables[1].changed());
    assert_eq!(f.db.snapshot().unwrap().table("t").unwrap().key(), ["id", "region"]);
    assert_eq!(f.rows(r#"sales."o'dd ""t""#), ["7"]);
    f.watch("t");
    f.sql("UPDATE t SET v = 'x' WHERE id = 1; UPDATE t SET id = 9, v = 'y' WHERE id = 1; DELETE FROM t WHERE id = 2");
    f.sql("SET synchronous_commit = off; INSERT INTO t VALUES (3, 's', NULL), (4, 's', ''); DELETE FROM t WHERE id = 4");
    assert_eq!(f.pull(), 3);
    assert_eq!(
        f.changes(),
        ["1|n|a|DELETE|true", "2|n|b|DELETE|false", "3|s|NULL|INSERT|false", "9|n|y|INSERT|true"]
    );
    assert_eq!((f.pull(), f.stored().1.rows), (0, 6));

    f.sql("INSERT INTO t VALUES (5, 'e', 'lost'); TRUNCATE t; INSERT INTO t VALUES (9, 'n', 'new')");
    f.pull();
    assert_eq!(f.rows("t"), ["9|n|new"]);
    assert!(firndb::verify(f.folder.path().join("db")).unwrap().damage.is_empty());

    remove(&f.db, &f.url, false).unwrap();
    assert!(f.slots().is_empty() && f.source("SELECT 1 FROM pg_publication").is_empty());
    assert!(f.db.snapshot().unwrap().objects(ObjectKind::Pull).is_empty());
    f.assert_equal("t");
}

#[test]
fn large_values_that_an_update_leaves_out_are_kept() {
    let Some(mut f) = Fixture::new(
        "CREATE TABLE t (id text PRIMARY KEY, n int, a text, b text);
         ALTER TABLE t ALTER id SET STORAGE EXTERNAL, ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
         INSERT INTO t SELECT i, i, repeat('a' || i, 3000), repeat('b' || i, 3000) FROM generate_series(1, 4) i;
         INSERT INTO t VALUES (repeat('k', 2500), 7, 'a', 'b')",
    ) else { return };
    f.pull();
    f.sql("UPDATE t SET n = 10 WHERE id = '1'; UPDATE t SET id = '20' WHERE id = '2'; UPDATE t SET id = '2' WHERE id = '3';
           UPDATE t SET a = repeat('z', 9000) WHERE id = '4'; UPDATE t SET n = 0 WHERE id = '4'; UPDATE t SET n = 8 WHERE n = 7;
           INSERT INTO t VALUES (5, 5, repeat('c', 9000), NULL); UPDATE t SET id = '50' WHERE id = '5'");
    f.pull();
    f.assert_equal("t");
}

#[test]
fn random_changes_keep_tables_of_every_identity_equal() {
    let Some(mut f) = Fixture::new(
        "CREATE TABLE keyed (id int PRIMARY KEY, v int);
         CREATE TABLE whole (id int PRIMARY KEY, v int); ALTER TABLE whole REPLICA IDENTITY FULL;
         CREATE TABLE bag (id int, v int); ALTER TABLE bag REPLICA IDENTITY FULL;
         CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, v int); ALTER TABLE deferred REPLICA IDENTITY FULL;
         CREATE TABLE indexed (id int NOT NULL, v int); CREATE UNIQUE INDEX i ON indexed (id) INCLUDE (v);
         ALTER TABLE indexed REPLICA IDENTITY USING INDEX i",
    ) else { return };
    let (tables, mut random) = (["keyed", "whole", "bag", "deferred", "indexed"], StdRng::seed_from_u64(17));
    f.pull();
    for _ in 0..3 {
        for _ in 0..400 {
            let table = tables[random.random_range(0..5)];
            let (id, other) = (random.random_range(0..6), random.random_range(0..6));
            let value = ["NULL", "1"][random.random_range(0..2)];
            let one = format!("ctid = (SELECT min(ctid) FROM {table} WHERE id = {id})");
            let statement = match random.random_range(0..41) {
                0..16 => format!("INSERT INTO {table} VALUES ({id}, {value})"),
                16..22 => format!("UPDATE {table} SET v = {value} WHERE {one}"),
                22..29 => format!("UPDATE {table} SET id = {other} WHERE {one}"),
                29..33 => format!("UPDATE {table} SET id = 5 - id"),
                33..40 => format!("DELETE FROM {table} WHERE {one}"),
                _ => format!("TRUNCATE {table}"),
            };
            if let Err(error) = f.client.batch_execute(&statement) {
                assert_eq!(error.code(), Some(&postgres::error::SqlState::UNIQUE_VIOLATION), "{error:?}");
            }
        }
        f.pull();
        tables.iter().for_each(|table| f.assert_equal(table));
    }
    assert!(!f.has_copied_again());
    assert_eq!(f.resync(), 0);
}

#[test]
fn a_transaction_that_is_written_in_several_chunks_commits_once() {
    let Some(mut f) = Fixture::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
         INSERT INTO t VALUES (0, 0, 'old')",
    ) else {
        return;
    };
    f.pull();
    f.sql("UPDATE t SET n = 1; INSERT INTO t SELECT i, 0, repeat('x', 100000) || i FROM generate_series(1, 360) i;
           UPDATE t SET id = -id, n = n + 1; DELETE FROM t WHERE id < -3");
    f.pull();
    f.assert_equal("t");
    assert_eq!(f.db.snapshot().unwrap().table("t").unwrap().version(), 1);
    assert_eq!(f.pull(), 0);
}

#[test]
fn a_table_that_is_added_later_commits_at_the_same_position_as_the_others() {
    let Some(mut f) =
        Fixture::new("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    else {
        return;
    };
    f.try_pull(&["a"], false).unwrap();
    f.sql("INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)");
    assert_eq!(f.try_pull(&["public.b"], false).unwrap(), 2);
    let tables = f.db.snapshot().unwrap().tables();
    assert_eq!(tables[0].changed(), tables[1].changed());
    f.sql("INSERT INTO a VALUES (2); INSERT INTO b VALUES (2); ALTER TABLE b RENAME TO c; INSERT INTO c VALUES (3)");
    assert_eq!(f.pull(), 3);
    assert_eq!(f.rows("b"), ["1", "2", "3"]);

    let mut options = PullOptions::default();
    (options.name, options.into) = (Some("second".into()), Some("copies".into()));
    assert_eq!(pull(&f.db, &f.url, &options, &f.control).unwrap().name.object(), "second");
    assert_eq!(f.rows("copies.a"), ["1", "2"]);
    f.assert_fails("Several pulls");
    assert_eq!(pull(&f.db, "second", &PullOptions::default(), &f.control).unwrap().rows, 0);
}

#[test]
fn partitions_are_one_table_even_when_they_come_and_go() {
    let Some(mut f) = Fixture::new(
        "CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
         CREATE TABLE high (v text, id int PRIMARY KEY); ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
         INSERT INTO t VALUES (1, 'a'), (2, 'b'), (11, 'c')",
    ) else { return };
    assert_eq!(f.pull(), 3);
    let steps = [
        (
            "UPDATE t SET id = 12 WHERE id = 1; CREATE TABLE next PARTITION OF t FOR VALUES FROM (20) TO (30)",
            false,
        ),
        ("INSERT INTO t VALUES (21, 'd'); DELETE FROM t WHERE id = 11", false),
        ("TRUNCATE low; INSERT INTO t VALUES (2, 'again')", true),
        ("ALTER TABLE t DETACH PARTITION high", true),
        (
            "CREATE TABLE brief PARTITION OF t FOR VALUES FROM (30) TO (40); INSERT INTO t VALUES (31, 'e'); DROP TABLE brief",
            true,
        ),
        ("ALTER TABLE t ADD n int DEFAULT 4", true),
    ];
    for (step, is_copied) in steps {
        f.sql(step);
        f.pull();
        f.assert_equal("t");
        assert_eq!(f.has_copied_again(), is_copied, "{step}");
    }
}
