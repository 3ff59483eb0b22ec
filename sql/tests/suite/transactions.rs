//! The rules of transactions that a case file can't show, since they need threads or the engine's own view.

use std::path::Path;
use std::thread;
use std::time::Duration;

use firndb::Database;
use firndb_sql::{Connection, Script};

use crate::cases::spell;

const WRITERS: usize = 3;
const ROUNDS: usize = 8;

/// Runs a script on a handle of its own, and gives the values of its last result.
fn run(folder: &Path, script: &str) -> Vec<String> {
    let mut connection = Connection::new(&Database::open(folder).unwrap()).unwrap();
    let mut last = None;
    for statement in Script::new(script) {
        last = Some(connection.execute_statement(&statement).unwrap());
    }
    last.unwrap().flat_map(|batch| spell(&batch.unwrap()).concat()).collect()
}

fn race(folder: &Path, script: &str) {
    thread::scope(|scope| {
        for _ in 0..WRITERS {
            scope.spawn(|| run(folder, &script.repeat(ROUNDS)));
        }
    });
}

#[test]
fn statements_outside_a_transaction_retry_so_all_increments_count() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), "create table t as select 0::int as n");
    race(folder.path(), "update t set n = n + 1;");
    assert_eq!(run(folder.path(), "select n from t"), [(WRITERS * ROUNDS).to_string()]);
}

#[test]
fn racing_consumers_deliver_each_change_once() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), "create table t (n int); create stream s on table t; create table sink (id varchar)");
    race(folder.path(), "insert into t values (1); insert into sink select metadata$row_id from s;");
    let all = (WRITERS * ROUNDS).to_string();
    assert_eq!(run(folder.path(), "select count(*), count(distinct id) from sink"), [&*all, &*all]);
}

#[test]
fn a_version_rises_by_one_with_each_commit_that_changes_the_table() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path()).unwrap();
    for (script, version) in [
        ("create table t (n int)", 0),
        ("insert into t values (1)", 1),
        ("begin; insert into t values (2); update t set n = n + 1; commit", 2),
        ("begin; delete from t; rollback", 2),
        ("delete from t where n = 99; select * from t", 2),
        ("alter table t set data_retention_time_in_days = 3", 3),
    ] {
        run(folder.path(), script);
        database.maintain().unwrap();
        assert_eq!(database.snapshot().unwrap().table("T").unwrap().version(), version, "{script}");
    }
}

#[test]
fn a_cancelled_query_frees_its_threads_and_the_transaction_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), "create table t (n int)");
    let mut connection = Connection::new(&Database::open(folder.path()).unwrap()).unwrap();
    connection.execute("begin", &[]).unwrap();
    let canceller = connection.canceller();
    for endless in [
        "select max(seq8()) from table(generator(rowcount => 1000000000000000))",
        "with g as (select seq8() n from table(generator(rowcount => 1000000))) select max(a.n * b.n) from g a, g b",
    ] {
        thread::scope(|scope| {
            let query = scope.spawn(|| connection.execute(endless, &[]).unwrap_err());
            while !query.is_finished() {
                thread::sleep(Duration::from_millis(200));
                canceller.cancel();
            }
            assert!(query.join().unwrap().is_cancelled());
        });
    }
    connection.execute("insert into t select seq8() from table(generator(rowcount => 3))", &[]).unwrap();
    connection.execute("commit", &[]).unwrap();
    assert_eq!(run(folder.path(), "select count(*) from t"), ["3"]);
}
