//! What clients ask of a prepared statement: its columns, its kind, and a run for many sets of parameters.

use firndb::code;
use firndb_sql::{ScalarValue, StatementKind};

use crate::support::{prepared, run, text};

const TABLES: &str =
    "CREATE TABLE t (id INT NOT NULL, name TEXT DEFAULT 'none', n NUMBER(9, 2)); CREATE TABLE u LIKE t";

#[test]
fn a_description_has_the_columns_of_the_run_and_changes_nothing() {
    let (_folder, _database, mut sql) = prepared(TABLES);
    for statement in [
        "SELECT id, n * 2 AS twice, NULL FROM t",
        "INSERT INTO t (id) VALUES (1)",
        "INSERT ALL INTO t INTO u INTO t SELECT 2, 'a', 1",
        "UPDATE t SET n = 1",
        "MERGE INTO t USING u ON t.id = u.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (u.id)",
        "DELETE FROM t",
        "SHOW TABLES",
        "DESCRIBE TABLE t",
        "EXPLAIN SELECT 1",
        "DROP TABLE u",
    ] {
        let before = run(&mut sql, "SELECT * FROM t, u ORDER BY 1, 2, 3");
        let id = sql.execute("SELECT 1", &[]).unwrap().statement_id().to_owned();
        let described = sql.describe(statement, &[]).unwrap();
        assert_eq!(run(&mut sql, "SELECT LAST_QUERY_ID()"), id);
        assert_eq!(run(&mut sql, "SELECT * FROM t, u ORDER BY 1, 2, 3"), before);
        assert_eq!(described, sql.execute(statement, &[]).unwrap().schema(), "{statement}");
    }
    for marks in ["SELECT ?, id FROM t WHERE id = ? LIMIT ?", "SELECT :1, id FROM t WHERE id = :3"] {
        assert!(sql.describe(marks, &[1.5.into()]).unwrap().field(0).data_type().is_floating());
    }
    assert_eq!(sql.describe("SELECT absent FROM t", &[]).unwrap_err().class(), code::UNKNOWN_COLUMN);
}

#[test]
fn many_sets_insert_what_each_would_in_one_version() {
    let numbers = [ScalarValue::Null, 7.into(), 2.5.into(), "1.25".into()];
    let sets: Vec<Vec<ScalarValue>> = (0..40)
        .map(|n| vec![n.into(), format!("{{\"a\": {n}}}").into(), numbers[n as usize % 4].clone()])
        .collect();
    for values in [
        "VALUES (?, ?, ?)",
        "VALUES (:1 * 2, PARSE_JSON(:2):a::TEXT || :1, IFF(:1 > 9, :3, NULL))",
        "VALUES (:1, DEFAULT, ROUND(1.55, :1 % 2))",
        "(n, id) VALUES ((SELECT COUNT(*) FROM VALUES (1), (20) WHERE column1 < :1), :1)",
    ] {
        let (_folder, database, mut sql) = prepared(TABLES);
        let rows = sql.execute_many(&format!("INSERT INTO t {values}"), &sets).unwrap();
        assert_eq!((rows.kind(), rows.rows_affected()), (StatementKind::Insert, Some(40)));
        assert_eq!(database.snapshot().unwrap().table("t").unwrap().version(), 1);
        for set in &sets {
            sql.execute(&format!("INSERT INTO u {values}"), set).unwrap();
        }
        assert_eq!(
            run(&mut sql, "SELECT * FROM t ORDER BY id"),
            run(&mut sql, "SELECT * FROM u ORDER BY id")
        );
    }
}

#[test]
fn each_set_gets_its_own_random_values() {
    let (_folder, _database, mut sql) = prepared("CREATE TABLE t (a TEXT, b TEXT DEFAULT UUID_STRING())");
    sql.execute_many("INSERT INTO t (a) VALUES (UUID_STRING())", &vec![Vec::new(); 5]).unwrap();
    assert_eq!(run(&mut sql, "SELECT COUNT(DISTINCT a), COUNT(DISTINCT b) FROM t"), "5 5");
}

#[test]
fn other_writes_see_the_earlier_sets_and_fail_together() {
    let (_folder, _database, mut sql) = prepared(TABLES);
    let merge = "MERGE INTO t USING (SELECT ? AS id) s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id, 1)";
    let sets = [1, 2, 1].map(|id| vec![ScalarValue::from(id)]);
    assert_eq!(text(sql.execute_many(merge, &sets).unwrap()), "2 1");
    assert_eq!(text(sql.execute_many(merge, &[]).unwrap()), "0 0");

    run(&mut sql, "BEGIN");
    for statement in [merge, "INSERT INTO t (id) VALUES (?)"] {
        for bad in [vec![ScalarValue::Null], vec!["x".into()], Vec::new()] {
            sql.execute_many(statement, &[vec![3.into()], bad]).unwrap_err();
        }
    }
    assert_eq!(run(&mut sql, "COMMIT; SELECT id, n::INT FROM t ORDER BY id"), "1 2, 2 1");

    sql.execute_many("TRUNCATE TABLE IDENTIFIER(?)", &[vec!["t".into()], vec!["absent".into()]]).unwrap_err();
    assert!(!sql.in_transaction());
    assert_eq!(run(&mut sql, "SELECT COUNT(*) FROM t"), "2");
}

#[test]
fn a_result_tells_its_kind() {
    use StatementKind::*;
    let (_folder, _database, mut sql) = prepared(TABLES);
    for (statement, kind) in [
        ("/* first */ (select 1)", Select),
        ("insert overwrite all into t select * from u", MultiInsert),
        ("update t set n = 1", Update),
        ("delete from t", Delete),
        ("use schema public", Use),
        ("show tables", Show),
        ("desc table t", Describe),
        ("begin", Transaction),
        ("rollback", Transaction),
        ("truncate table t", Definition),
        ("alter session set timezone = 'UTC'", Other),
    ] {
        assert_eq!(sql.execute(statement, &[]).unwrap().kind(), kind, "{statement}");
    }
}
