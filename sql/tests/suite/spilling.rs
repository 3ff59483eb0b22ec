//! Joins, and the statements that are planned as joins, finish though they are larger than MEMORY_LIMIT.

use firndb_sql::Connection;

use crate::support::{prepared, run};

/// Each table is about 2 MB. Half of the keys of `s` are in `t`, in another order, and some are NULL.
const TABLES: &str = "
    create table t as select seq8() as id, repeat('t', 80) || seq8() as note from table(generator(rowcount => 20000));
    insert into t values (null, 'no key');
    create table s as select iff(n % 50 = 0, null, 10000 + n * 7 % 20000) as id, repeat('s', 80) || n as note, n
      from (select seq8() as n from table(generator(rowcount => 20000)))";
const LIMIT: &str = "alter session set memory_limit = '200KB'";
const CONTENTS: &str = "select count(*), count(id), sum(hash(id, note) % 1000003) from t";

/// A statement's result, and what it leaves in `t`. It is rolled back.
fn outcome(sql: &mut Connection, statement: &str) -> [String; 2] {
    let outcome = [run(sql, &format!("begin; {statement}")), run(sql, CONTENTS)];
    run(sql, "rollback");
    outcome
}

fn assert_same_under(limit: &str, sql: &mut Connection, statement: &str) -> String {
    run(sql, "alter session unset memory_limit");
    let expected = outcome(sql, statement);
    run(sql, limit);
    assert_eq!(outcome(sql, statement), expected, "{statement}");
    expected[0].clone()
}

#[test]
fn writes_larger_than_the_limit_leave_the_same_rows() {
    let (_folder, _, mut sql) = prepared(TABLES);
    let upsert = "when matched and s.n % 3 = 0 then delete when matched then update set note = s.note
        when not matched then insert values (s.id, s.note)";
    for statement in [
        format!("merge into t using s on t.id = s.id {upsert}"),
        format!(
            "merge into t using s on t.id = s.id and t.id <> s.n + 10006 {upsert} when not matched by source then delete"
        ),
        format!(
            "merge into t using (select a.* from s a join s b on a.note = b.note) s on t.id = s.id {upsert}"
        ),
        "update t set note = s.note from s where t.id = s.id".to_owned(),
        "update t set note = t.note || 'x' from s where t.id = s.n - s.n % 2 and t.note <> s.note".to_owned(),
        "delete from t using s where t.id is not distinct from s.id and t.note <> s.note".to_owned(),
    ] {
        let counts = assert_same_under(LIMIT, &mut sql, &statement);
        assert!(counts.split(' ').any(|count| count.parse::<u64>().unwrap() > 9000), "{counts}: {statement}");
    }
}

#[test]
fn a_merge_of_a_sorted_source_spills_too() {
    let (_folder, _, mut sql) = prepared(TABLES);
    run(&mut sql, "update t set note = repeat(note, 12)");
    let merge = "merge into t using (select id, n from s, (values (1), (2))
          qualify row_number() over (partition by id order by n) = 1) s on t.id = s.id
        when matched then update set note = t.note || s.n";
    assert_eq!(assert_same_under("alter session set memory_limit = '16MB'", &mut sql, merge), "9800");
}

#[test]
fn a_merge_that_spills_and_fails_changes_nothing() {
    let (_folder, _, mut sql) =
        prepared(&format!("{TABLES}; insert into s values (10007, 'again', 0); {LIMIT}"));
    let (before, merge) = (
        run(&mut sql, CONTENTS),
        "merge into t using s on t.id = s.id when matched then update set note = s.note when not matched then insert values (s.id, s.note)",
    );
    let error = sql.execute(merge, &[]).unwrap_err();
    assert!(error.to_string().contains("Duplicate row"), "{error}");
    assert_eq!(run(&mut sql, CONTENTS), before);
    assert_eq!(run(&mut sql, &format!("delete from s where note = 'again'; {merge}")), "10200 9800");
    assert_eq!(run(&mut sql, "select count(*), count_if(note like 's%') from t"), "30201 20000");
}

#[test]
fn every_kind_of_join_gives_the_same_rows() {
    let (_folder, _, mut sql) = prepared(TABLES);
    let summary = "select count(*), sum(hash(t.note, s.note) % 1000003)";
    let mut queries = ["join", "left join", "right join", "full join"]
        .map(|join| format!("{summary} from t {join} s on t.id = s.id and t.note <> s.note"))
        .to_vec();
    queries.extend([
        // One key has most of one side's rows, and then most keys of both are NULL.
        format!("{summary} from t full join s on t.id = iff(s.n % 9 = 0, s.n, 5)"),
        format!("{summary} from s full join t on s.n = iff(t.id % 9 = 0, t.id, 5)"),
        format!("{summary} from t full join s on iff(t.id < 9, t.id, null) = iff(s.n < 9, s.n, null)"),
    ]);
    let partner = "exists (select 1 from s where s.id = t.id and s.note <> t.note)";
    for test in [partner.to_owned(), format!("not {partner}"), format!("id < 5 or {partner}")] {
        queries.push(format!("select count(*), sum(hash(note) % 1000003) from t where {test}"));
    }
    for query in queries {
        assert_same_under(LIMIT, &mut sql, &query);
    }
}

#[test]
fn a_join_on_several_threads_spills_under_a_grouping_by_its_key() {
    // The limit affords two threads, and each side is 120 MB. The groups are right only if each key keeps to its thread.
    let (_folder, _, mut sql) = prepared("alter session set memory_limit = '210MB'");
    let side = "(select seq8() as n, repeat('x', 800) as note from table(generator(rowcount => 150000)))";
    let groups = format!(
        "select b.n, count(*) as size from {side} a join {side} b on a.n - a.n % 2 = b.n and a.note <= b.note group by b.n"
    );
    assert_eq!(run(&mut sql, &format!("select count(*), min(size) from ({groups})")), "75000 2");
}

#[test]
fn one_key_that_is_too_large_on_both_sides_names_the_limit() {
    let (_folder, _, mut sql) = prepared(&format!("{TABLES}; {LIMIT}"));
    let update = "update t set note = s.note from s where left(t.note, 1) = replace(left(s.note, 1), 's', 't') and t.note > s.note";
    let error = sql.execute(update, &[]).unwrap_err();
    assert!(error.to_string().contains("MEMORY_LIMIT"), "{error}");
}
