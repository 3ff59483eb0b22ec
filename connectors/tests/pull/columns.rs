//! Columns that are added, dropped, renamed and given other types.

use crate::fixture::Fixture;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, a varchar(5), b varchar(5), price numeric(5, 2));
                     INSERT INTO t VALUES (1, 'a1', 'b1', 1.5), (2, 'a2', 'b2', NULL)";

#[test]
fn plain_changes_of_columns_need_no_copy_and_change_no_row() {
    let Some(mut f) = Fixture::new(TABLE) else { return };
    f.pull();
    f.watch("t");
    f.sql("ALTER TABLE t ADD c text DEFAULT 'it''s, {x}', ADD d int, ALTER price TYPE numeric(9, 2), ALTER a TYPE text;
           ALTER TABLE t ALTER c SET DEFAULT 'later'");
    assert_eq!(f.pull(), 0);
    f.assert_equal("t");
    assert!(f.changes().is_empty());
    f.sql("UPDATE t SET a = 'before' WHERE id = 1; ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b;
           ALTER TABLE t DROP d; INSERT INTO t VALUES (3, 'p', 'q', 1234567.89)");
    assert_eq!(f.pull(), 2);
    f.assert_equal("t");
    assert_eq!(f.columns("t"), ["id Int32", "b Utf8", "a Utf8", "price Decimal128(9, 2)", "c Utf8"]);
    assert!(!f.has_copied_again());
}

#[test]
fn changes_that_the_log_does_not_tell_are_copied() {
    let Some(mut f) = Fixture::new(TABLE) else { return };
    f.pull();
    for step in [
        "ALTER TABLE t ADD n serial; UPDATE t SET a = 'x' WHERE id = 1",
        "UPDATE t SET n = 50; ALTER TABLE t DROP n; ALTER TABLE t ADD n int; INSERT INTO t (id, n) VALUES (3, 3)",
        "ALTER TABLE t ALTER id TYPE bigint USING id * 10; INSERT INTO t VALUES (5000000000)",
        "ALTER TABLE t ADD e int DEFAULT 1; UPDATE t SET e = 2 WHERE id = 10; ALTER TABLE t ADD f int; DELETE FROM t WHERE id = 20",
        "ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL; INSERT INTO t SELECT * FROM t",
    ] {
        f.sql(step);
        f.pull();
        f.assert_equal("t");
        assert!(f.has_copied_again(), "{step}");
    }
    f.sql("ALTER TABLE t ADD g int DEFAULT 7; DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t)");
    assert_eq!(f.pull(), 1);
    f.assert_equal("t");
}

#[test]
fn a_narrowed_column_stops_the_pull_until_a_resync() {
    let Some(mut f) = Fixture::new(TABLE) else { return };
    f.pull();
    f.sql("ALTER TABLE t ALTER price TYPE int");
    f.assert_fails("Column price of public.t became integer");
    assert!(f.stored().1.error.unwrap().message.contains("price"));
    f.resync();
    f.assert_equal("t");
    assert_eq!(f.stored().1.error, None);
}
