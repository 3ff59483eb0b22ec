//! Statements about a few rows cost those rows, and the rest of a query is pushed down to the scan.

use firndb_sql::Connection;
use tempfile::TempDir;

use crate::support::{open, prepared, run};

const LARGE: u64 = 100_000;

/// `t`, in files, with one row whose keys are NULL, and `s`, with three of its keys, a new one and a NULL.
fn tables(rows: u64) -> TempDir {
    let columns = "id, md5(id::text) as tag, id % 10 as a, floor(id / 10)::int as b, md5(id || 'x') as note";
    let (folder, database, _) = prepared(&format!(
        "create table t (id int, tag text, a int, b int, note text);
         insert into t select {columns} from (select seq8() as id from table(generator(rowcount => {rows})));
         insert into t (note) values ('none');
         create table s as select {columns}, id::number(12, 2) as exact, id::number(5, 0) as short
           from (select column1::int as id from values (7), (8), (19), (-5), (null))"
    ));
    database.maintain().unwrap();
    folder
}

/// A script's last result and the bytes that it read, on a new handle. Its writes are rolled back.
fn cost(folder: &TempDir, script: &str) -> (String, u64) {
    let database = open(folder);
    let mut connection = Connection::new(&database).unwrap();
    run(&mut connection, "begin");
    let before = database.io_stats().bytes_read;
    (run(&mut connection, script), database.io_stats().bytes_read - before)
}

#[test]
fn writes_of_a_few_rows_look_their_keys_up() {
    let (small, large) = (tables(50), tables(LARGE));
    let whole = cost(&large, "select max(note) from t").1;
    // The first lookup by a key that is neither declared nor in order builds its index.
    assert_eq!(cost(&large, "update t set note = t.note from s where t.tag = s.tag").0, "3 0");
    let mut costly = Vec::new();
    let mut check = |sql: String, expected: String| {
        assert_eq!(cost(&small, &sql).0, expected, "{sql}");
        let (result, bytes) = cost(&large, &sql);
        assert_eq!(result, expected, "{sql}");
        costly.extend((bytes > whole / 4).then(|| format!("{bytes} of {whole} bytes: {sql}")));
    };
    for (on, found) in [
        ("t.id = s.id", 3),
        ("t.tag = s.tag", 3),
        ("t.a = s.a and t.b = s.b", 3),
        ("t.id = s.exact", 3),
        ("t.id = s.short", 3),
        ("t.id = s.exact + 0.5", 0),
        ("equal_null(t.id, s.id)", 4),
        ("t.tag is not distinct from s.tag", 4),
    ] {
        // Each reads `note`, so that a scan would cost at least `whole`.
        let merge = "when matched then update set note = t.note || '!' when not matched then insert (id) values (s.id)";
        check(format!("merge into t using s on {on} {merge}"), format!("{} {found}", 5 - found));
        check(format!("update t set note = t.note || '!' from s where {on}"), format!("{found} 0"));
        check(format!("delete from t using s where ({on}) and length(t.note) > 1"), found.to_string());
    }
    for key in ["id", "tag"] {
        check(format!("delete from t where {key} in (select {key} from s) and length(note) > 1"), "3".into());
        check(format!("update t set note = note || '!' where {key} in (select {key} from s)"), "3 0".into());
    }
    assert!(costly.is_empty(), "{costly:#?}");
}

#[test]
fn a_source_too_large_for_a_lookup_is_joined() {
    let script = "merge into t using (select id + 3000 as id from t where id >= 0) s on t.id = s.id
        when matched then update set a = -1 when not matched then insert (id, a) values (s.id, -2);
        select count_if(a = -1), count_if(a = -2), count(*) from t";
    assert_eq!(cost(&tables(8000), script).0, "5000 3000 11001");
}

#[test]
fn filters_projections_and_limits_reach_the_scan() {
    let folder = tables(LARGE);
    let whole = cost(&folder, "select max(note), max(tag), max(id) from t").1;
    for (sql, expected, share) in [
        ("select length(note), length(tag) from t where id = 77", "32 32", 8),
        ("select max(a) from t", "9", 8),
        ("select count(*) from t", "100001", 100),
        ("select count(note || tag) from (select * from t where id >= 0 limit 3)", "3", 2),
    ] {
        let (result, bytes) = cost(&folder, sql);
        assert_eq!(result, expected);
        assert!(bytes < whole / share, "{bytes} of {whole} bytes: {sql}");
    }
    let plan = cost(&folder, "explain select a from t limit 3").0;
    assert!(plan.contains("columns=[A], limit=3"), "{plan}");
}

#[test]
fn two_merges_that_insert_one_key_conflict_however_on_compares_it() {
    for (on, key) in [
        ("t.id = s.id", "1"),
        ("s.id = t.id and t.v > 0", "1"),
        ("equal_null(t.id, s.id)", "1"),
        ("equal_null(t.id, s.id)", "null"),
        ("t.id::text = s.id::text", "1"),
        ("t.id = s.id::float", "1"),
        ("nvl(t.id, 0) = nvl(s.id, 0)", "1"),
    ] {
        for (other, conflicts) in [(key, true), ("2", false)] {
            let (folder, _, mut first) = prepared("create table t (id int, v int)");
            let mut second = Connection::new(&open(&folder)).unwrap();
            for (connection, key, v) in [(&mut first, key, 1), (&mut second, other, 2)] {
                let insert = format!("when not matched then insert values (s.id, {v})");
                run(
                    connection,
                    &format!("begin; merge into t using (select {key}::int as id) s on {on} {insert}"),
                );
            }
            run(&mut first, "commit");
            let code = second.execute("commit", &[]).err().map(|error| error.code());
            assert_eq!(code, conflicts.then_some("000625"), "{on} with {key} and {other}");
            assert_eq!(run(&mut first, "select count(*) from t"), if conflicts { "1" } else { "2" });
        }
    }
}

#[test]
fn explain_shows_the_partitions_skipped() {
    let folder = tables(LARGE);
    let counts = |filter: &str| {
        let plan = cost(&folder, &format!("explain select note from t where {filter}")).0;
        ["partitions=", "partitions_skipped="].map(|name| {
            let rest = plan.split_once(&format!(", {name}")).unwrap_or_else(|| panic!("{plan}")).1;
            rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse::<u64>().unwrap()
        })
    };
    let [all, skipped] = counts("a >= 0");
    assert!(all > 0 && skipped < all);
    assert!(counts("id < 0")[1] >= all - skipped);
}
