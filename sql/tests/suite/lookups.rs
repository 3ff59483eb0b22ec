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
fn a_source_too_large_for_a_lookup_is_joined() {
    let script = "merge into t using (select id + 3000 as id from t where id >= 0) s on t.id = s.id
        when matched then update set a = -1 when not matched then insert (id, a) values (s.id, -2);
        select count_if(a = -1), count_if(a = -2), count(*) from t";
    assert_eq!(cost(&tables(8000), script).0, "5000 3000 11001");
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
