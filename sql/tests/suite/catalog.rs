//! What SQL's objects look like to the engine and to other sessions.

use firndb::Database;
use firndb_sql::{Connection, ScalarValue};

use crate::cases::spell;

fn run(connection: &mut Connection, sql: &str) -> Vec<Vec<String>> {
    connection.execute(sql, &[]).unwrap().flat_map(|batch| spell(&batch.unwrap())).collect()
}

#[test]
fn temporary_objects_are_one_sessions_and_end_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let database = crate::support::open(&folder);
    let [mut first, mut second] = [(); 2].map(|()| Connection::new(&database).unwrap());
    run(&mut first, "CREATE TEMPORARY TABLE t AS SELECT 1 AS a");
    run(&mut first, "CREATE TEMPORARY VIEW v AS SELECT a FROM t");
    assert_eq!(run(&mut first, "SHOW OBJECTS").len(), 2);
    assert_eq!(run(&mut second, "SHOW OBJECTS").len(), 0);
    assert!(Database::open(folder.path()).unwrap().snapshot().unwrap().tables().is_empty());

    run(&mut second, "CREATE TEMPORARY TABLE t AS SELECT 2 AS a");
    run(&mut first, "BEGIN");
    run(&mut first, "INSERT INTO t VALUES (3)");
    drop(first);
    let snapshot = database.snapshot().unwrap();
    assert!(snapshot.tables().is_empty() && snapshot.find("t").unwrap().is_none());
    run(&mut second, "SHOW TABLES");
    assert_eq!(
        run(&mut second, r#"SELECT "retention_time" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))"#),
        [["0"]]
    );
    assert_eq!(run(&mut second, "SELECT a FROM t"), [["2"]]);
    drop(second);
    let mut drops = Vec::new();
    let note_drops = |commit: firndb::CommitInfo| {
        let actions = commit.actions.into_iter().filter(|action| action.what == "drop (temporary)");
        drops.extend(actions.map(|action| action.name.to_string()));
        true
    };
    database.snapshot().unwrap().read_log(0, note_drops).unwrap();
    drops.sort();
    assert_eq!(drops, ["MAIN.PUBLIC.T", "MAIN.PUBLIC.T", "MAIN.PUBLIC.V"]);
}

#[test]
fn a_primary_key_is_the_engines_key_and_each_change_is_a_version() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path()).unwrap();
    let mut connection = Connection::new(&database).unwrap();
    let mut after = |sql: &str| {
        run(&mut connection, sql);
        let table = database.snapshot().unwrap().table("t").unwrap();
        (table.key().join(" "), table.version())
    };
    assert_eq!(after("CREATE TABLE t (a INT PRIMARY KEY, b INT) COMMENT = 'new'"), ("A".into(), 0));
    assert_eq!(after("ALTER TABLE t DROP PRIMARY KEY"), (String::new(), 1));
    assert_eq!(after("ALTER TABLE t ADD PRIMARY KEY (b)"), ("B".into(), 2));
    assert_eq!(after("COMMENT ON COLUMN t.a IS 'first'"), ("B".into(), 3));
    assert_eq!(after("COMMENT ON COLUMN t.a IS 'first'"), ("B".into(), 3));
}

#[test]
fn stored_text_takes_no_parameter() {
    let folder = tempfile::tempdir().unwrap();
    let mut connection = Connection::new(&Database::open(folder.path()).unwrap()).unwrap();
    for sql in ["CREATE VIEW v AS SELECT ? AS a", "CREATE TABLE t (a INT DEFAULT ?)"] {
        assert_eq!(connection.execute(sql, &[ScalarValue::from(1_i64)]).unwrap_err().code(), "002049");
    }
}

#[test]
fn a_programs_rows_get_the_defaults() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path()).unwrap();
    let mut connection = Connection::new(&database).unwrap();
    run(
        &mut connection,
        "CREATE TABLE model (id INT, a INT DEFAULT -(1 + 2), b INT DEFAULT SIGN(YEAR(CURRENT_DATE)))",
    );
    run(&mut connection, "CREATE TABLE t LIKE model");
    run(&mut connection, "ALTER TABLE t ADD c VARCHAR DEFAULT 'x', d INT DEFAULT 4");
    run(&mut connection, "ALTER TABLE t ALTER d DROP DEFAULT");
    let row = arrow::array::record_batch!(("ID", Int64, [1])).unwrap();
    database.write(|transaction| transaction.append("t", [&row])).unwrap();
    assert_eq!(run(&mut connection, "SELECT * FROM t"), [["1", "-3", "1", "x", "NULL"]]);
}

#[test]
fn a_backup_has_the_files_of_the_users_stage_and_a_tables() {
    let [folder, backup] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let database = crate::support::open(&folder);
    let fill = "CREATE TABLE t AS SELECT 7 AS a; COPY INTO @%t FROM t; COPY INTO @~ FROM t";
    crate::support::run(&mut Connection::new(&database).unwrap(), fill);
    database.backup(backup.path()).unwrap();
    let mut copy = Connection::new(&Database::open(backup.path()).unwrap()).unwrap();
    assert_eq!(
        crate::support::run(&mut copy, "COPY INTO t; COPY INTO t FROM @~; SELECT SUM(a) FROM t"),
        "21"
    );
}
