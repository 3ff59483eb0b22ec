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

#[test]
fn a_statement_that_waits_for_the_lock_can_be_cancelled() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), "create table t (n int)");
    let mut connection = Connection::new(&Database::open(folder.path()).unwrap()).unwrap();
    let (canceller, stuck) =
        (connection.canceller(), std::fs::File::open(folder.path().join("write.lock")).unwrap());
    stuck.lock().unwrap();
    thread::scope(|scope| {
        let insert = scope.spawn(|| connection.execute("insert into t values (1)", &[]).unwrap_err());
        while !insert.is_finished() {
            thread::sleep(Duration::from_millis(500));
            canceller.cancel();
        }
        assert!(insert.join().unwrap().is_cancelled());
    });
    stuck.unlock().unwrap();
    connection.execute("insert into t values (2)", &[]).unwrap();
    assert_eq!(run(folder.path(), "select n from t"), ["2"]);
}

const ROWS: &str = "select k, z from t order by k, z";

/// Overlaps two statements on `t`, and says whether both committed at once. The rows must be those of one of the two
/// serial orders.
fn both_commit(set_up: &str, earlier: &str, later: &str) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let serial = [[earlier, later], [later, earlier]]
        .map(|[first, second]| run(folder.path(), &format!("{set_up}; {first}; {second}; {ROWS}")));
    run(folder.path(), set_up);
    let mut connection = Connection::new(&Database::open(folder.path()).unwrap()).unwrap();
    connection.execute("begin", &[]).unwrap();
    connection.execute(later, &[]).unwrap();
    run(folder.path(), earlier);
    let committed = connection.execute("commit", &[]);
    if let Err(error) = &committed {
        assert_eq!(error.kind(), firndb::ErrorKind::Conflict, "{later}: {error}");
        connection.execute(later, &[]).unwrap();
    }
    let rows = run(folder.path(), ROWS);
    assert!(serial.contains(&rows), "{earlier} beside {later} gave {rows:?}");
    committed.is_ok()
}

fn upsert(on: &str, key: &str, inserted: &str) -> String {
    format!(
        "merge into t using (select {key} k, 0 z) s on {on} \
         when matched then update set z = t.z + 1 when not matched then insert values ({inserted}, s.z)"
    )
}

#[test]
fn overlapping_merges_are_serial_however_on_is_spelled() {
    let texts = "create or replace table t (k text, z int)";
    for (on, first, second, inserted) in [
        ("equal_null(t.k, s.k)", "null", "null", "s.k"),
        ("t.k = s.k or (t.k is null and s.k is null)", "'a'", "'a'", "s.k"),
        ("nvl(t.k, '') = nvl(s.k, '')", "null", "''", "s.k"),
        ("nvl(t.k, '') = nvl(s.k, '')", "''", "null", "s.k"),
        ("t.k = 'a'", "'a'", "'a'", "s.k"),
        ("(t.k, t.z) = (s.k, s.z)", "'a'", "'a'", "s.k"),
        ("lower(t.k) = lower(s.k)", "'a'", "'A'", "s.k"),
        ("t.k = s.k", "'1'", "1.0", "s.k"),
        ("t.k ilike s.k", "'a'", "'A'", "s.k"),
        ("t.k in (s.k, 'b')", "'b'", "'c'", "s.k"),
        ("t.k = s.k", "'a'", "'A'", "iff(s.k = 'a', 'A', 'a')"),
    ] {
        assert!(!both_commit(texts, &upsert(on, first, inserted), &upsert(on, second, inserted)), "{on}");
    }
}

#[test]
fn merges_of_different_keys_both_commit_whatever_types_are_compared() {
    for (column, on, first, second) in [
        ("text", "s.k = t.k and t.z = 0", "'a'", "'b'"),
        ("varchar(5)", "t.k is not distinct from s.k", "'a'", "null"),
        ("text", "t.k = upper(s.k)", "'A'", "'B'"),
        ("text", "(t.k, t.z) = (s.k, s.z)", "'a'", "'b'"),
        ("int", "t.k = s.k", "1::number(10, 2)", "2::number(10, 2)"),
        ("number(10, 2)", "t.k = s.k", "1::int", "2::int"),
        ("float", "t.k = s.k", "1.5::float", "2.5::float"),
        ("date", "t.k = s.k", "'2026-01-01'::date", "'2026-01-02'::date"),
    ] {
        let set_up = format!("create or replace table t (k {column}, z int)");
        assert!(both_commit(&set_up, &upsert(on, first, "s.k"), &upsert(on, second, "s.k")), "{column} {on}");
        assert!(
            !both_commit(&set_up, &upsert(on, second, "s.k"), &upsert(on, second, "s.k")),
            "{column} {on}"
        );
    }
}

#[test]
fn merges_are_serial_also_over_the_rows_that_they_leave_alone() {
    let two_rows = "create or replace table t (k int, z int); insert into t values (1, 0), (2, 0)";
    let delete_one = |key| {
        format!(
            "merge into t using (select column1 k from values (1), (2)) s on t.k = s.k \
             when matched and s.k = {key} then delete when not matched then insert values (s.k, 1)"
        )
    };
    assert!(!both_commit(two_rows, &delete_one(1), &delete_one(2)));
    let renumber = |from, to| {
        format!(
            "merge into t using (select column1 k from values ({from}), (13 - {to})) s on t.k = s.k \
             when matched then update set k = {to}, z = z + 1"
        )
    };
    assert!(!both_commit(two_rows, &renumber(1, 6), &renumber(2, 7)));
}

#[test]
fn of_two_overlapping_replacements_one_stands() {
    let empty = "create or replace table t (k int, z int)";
    let overwrite = |key| format!("insert overwrite into t values ({key}, 0)");
    let mirror =
        |key: &str| format!("{} when not matched by source then delete", upsert("t.k = s.k", key, "s.k"));
    assert!(!both_commit(empty, &overwrite(1), &overwrite(2)));
    assert!(!both_commit(empty, &mirror("1"), &mirror("2")));
    assert!(!both_commit(empty, &upsert("t.k = s.k", "1", "s.k"), &overwrite(1)));
}

#[test]
fn a_merge_that_reads_its_table_again_meets_every_merge() {
    let two_rows = "create or replace table t (k int, z int); insert into t values (1, 0), (2, 0)";
    let forms: [fn(i32) -> String; 3] = [
        |k| {
            format!(
                "using (select {k} k) s on t.k = s.k and (select count(*) from t) > 1 when matched then delete"
            )
        },
        |k| {
            format!(
                "using (select {k} k) s on t.k = s.k when matched and (select count(*) from t) > 1 then delete"
            )
        },
        |k| {
            format!(
                "using (select {k} + 5 k where 9 not in (select z from t)) s on t.k = s.k when not matched then insert values (k, 9)"
            )
        },
    ];
    for form in forms {
        assert!(!both_commit(
            two_rows,
            &format!("merge into t {}", form(1)),
            &format!("merge into t {}", form(2))
        ));
    }
}

#[test]
fn a_merge_that_finds_nothing_to_delete_guards_the_insert_after_it() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), "create table t (k int)");
    let replace = [
        "begin",
        "merge into t using (select 1 k) s on t.k = s.k when matched then delete",
        "insert into t values (1)",
    ];
    let mut sessions = [(); 2].map(|()| Connection::new(&Database::open(folder.path()).unwrap()).unwrap());
    for (at, statement) in [0, 1].into_iter().flat_map(|at| replace.map(|statement| (at, statement))) {
        sessions[at].execute(statement, &[]).unwrap();
    }
    assert_eq!(sessions.map(|mut session| session.execute("commit", &[]).is_ok()), [true, false]);
}

#[test]
fn a_merge_that_only_updates_works_out_no_source_row_that_on_rules_out() {
    let folder = tempfile::tempdir().unwrap();
    run(
        folder.path(),
        "create table raw (kind text, x text); insert into raw values ('n', '1'), ('s', 'abc')",
    );
    for rest in [
        "s.kind = 'n'",
        "s.kind = 'n' and exists (select 1 from raw where raw.x = t.z::text and raw.kind = s.kind)",
    ] {
        let script = format!(
            "create or replace table t (k int, z int); insert into t values (1, 1);
             merge into t using (select kind, x::int k from raw) s on t.k = s.k and {rest} when matched then update set z = 2"
        );
        assert_eq!(run(folder.path(), &script)[0], "1");
    }
}
