//! A rule is the same whether a program comes through SQL or through the engine's calls.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use firndb::{ErrorKind, ObjectKind, StreamOptions, Token};
use firndb_sql::{Connection, StreamChanges};

use crate::cases::spell;
use crate::support::{open, prepared, run};

/// Each row's first value and action, as in `1 INSERT`, sorted.
fn changed(changes: StreamChanges) -> String {
    let action = changes.schema().index_of("METADATA$ACTION").unwrap();
    let rows = changes.into_iter().flat_map(|batch| spell(&batch.unwrap()));
    let mut rows: Vec<_> = rows.map(|row| format!("{} {}", row[0], row[action])).collect();
    rows.sort();
    rows.join(", ")
}

fn put(connection: &mut Connection, name: &str) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), format!("{name}\n")).unwrap();
    run(connection, &format!("put file://{}/{name} @files auto_compress = false", folder.path().display()));
    run(connection, "alter stage files refresh; alter external table lines refresh");
}

#[test]
fn a_stream_on_any_source_is_read_followed_acknowledged_and_consumed() {
    let sources = "create table t (name text); create table known (name text); insert into known values ('a'), ('b'), ('c');
        create view joined as select t.name from t join known using (name);
        create stage files directory = (enable = true);
        create external table lines (name text as (value:c1::text)) location = @files file_format = (type = csv)";
    for (source, column) in [("t", "name"), ("joined", "name"), ("files", "relative_path"), ("lines", "name")]
    {
        let (_folder, database, mut sql) = prepared(sources);
        let add = |sql: &mut Connection, name: &str| {
            run(sql, &format!("insert into t values ('{name}')"));
            put(sql, name);
        };
        let (now, shown) = (
            || database.snapshot().unwrap(),
            |changes: StreamChanges| changed(changes.columns(&[column]).unwrap()),
        );
        database.write(|tx| Ok(sql.create_stream_with(tx, "s", source, StreamOptions::default())?)).unwrap();
        add(&mut sql, "a");
        add(&mut sql, "b");

        let first = sql.read_stream_up_to(&now(), "s", 1).unwrap();
        let token: Token = first.token().to_string().parse().unwrap();
        assert_eq!(shown(first), "a INSERT", "{source}");
        assert_eq!(shown(sql.read_stream_after(&now(), &token).unwrap()), "b INSERT", "{source}");
        let whole = sql.read_stream(&now(), "s").unwrap();
        assert!(!database.wait_for_data_after(&whole.token(), Some(Duration::ZERO)).unwrap(), "{source}");
        add(&mut sql, "c");
        assert!(database.wait_for_data_after(&whole.token(), Some(Duration::ZERO)).unwrap(), "{source}");
        assert_eq!([shown(whole.clone()), shown(whole)], ["a INSERT, b INSERT"; 2], "{source}");

        for _ in 0..2 {
            database.acknowledge(&token).unwrap();
        }
        assert_eq!(run(&mut sql, &format!("select {column} from s order by 1")), "b, c", "{source}");
        let (mut winner, mut loser) = (database.begin().unwrap(), database.begin().unwrap());
        assert_eq!(shown(sql.consume_up_to(&mut winner, "s", 1).unwrap()), "b INSERT", "{source}");
        sql.consume(&mut loser, "s").unwrap();
        winner.commit().unwrap();
        assert_eq!(loser.commit().unwrap_err().kind(), ErrorKind::Conflict, "{source}");
        assert_eq!(run(&mut sql, &format!("select {column} from s")), "c", "{source}");
    }
}

#[test]
fn a_replica_of_a_join_that_is_fed_in_steps_equals_the_view_of_each_step() {
    let (_folder, database, mut sql) = prepared(
        "create table a (id int, x int); create table b (id int, y int); create table replica (id int, x int, y int);
         insert into a values (1, 0), (2, 0); insert into b values (1, 0), (2, 0), (3, 0);
         create view v as select a.id, x, y from a join b on a.id = b.id;
         create stream s on view v show_initial_rows = true",
    );
    let mut states = vec![run(&mut sql, "select * from v order by 1")];
    for change in [
        "update a set x = 1",
        "update b set y = 2 where id = 1",
        "insert into a values (3, 3)",
        "delete from b where id = 2",
    ] {
        states.push(run(&mut sql, &format!("{change}; select * from v order by 1")));
    }
    for state in states {
        database
            .write(|tx| {
                sql.consume_up_to(tx, "s", 1).map(|changes| tx.apply_changes("replica", &["id"], changes))?
            })
            .unwrap();
        assert_eq!(run(&mut sql, "select * from replica order by 1"), state);
    }
    assert!(!database.has_data("s").unwrap());
}

#[test]
fn no_batch_of_a_views_changes_parts_an_update() {
    let (_folder, database, sql) = prepared(
        "create table t as select seq8() id, 0 x from table(generator(rowcount => 10000)); create view v as select * from t;
         create stream s on view v; delete from t where id = 0; update t set x = 1",
    );
    let batches: Vec<_> = sql
        .read_stream(&database.snapshot().unwrap(), "s")
        .unwrap()
        .into_iter()
        .map(|batch| spell(&batch.unwrap()))
        .collect();
    assert!(batches.len() > 1 && batches.concat().len() == 19_999);
    for batch in batches {
        let updates: Vec<_> = batch.iter().filter(|row| row[0] != "0").collect();
        assert!(
            updates
                .chunks(2)
                .all(|pair| pair.len() == 2 && pair[0][0] == pair[1][0] && pair[0][2] == "DELETE")
        );
    }
}

#[test]
fn a_views_token_from_a_history_that_a_restore_undid_is_refused() {
    let (_folder, database, mut sql) = prepared(
        "create table a (n int); create table b (n int); create view v as select * from a union all select * from b;
         create stream s on view v",
    );
    let backup = tempfile::tempdir().unwrap();
    database.backup(backup.path()).unwrap();
    run(&mut sql, "insert into b values (1)");
    let (token, restored) =
        (sql.read_stream(&database.snapshot().unwrap(), "s").unwrap().token(), open(&backup));
    run(&mut Connection::new(&restored).unwrap(), "insert into b values (2); insert into b values (3)");
    assert!(restored.acknowledge(&token).unwrap_err().to_string().contains("restore"));
}

fn ids(ids: std::ops::Range<i64>) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef)]).unwrap()
}

#[test]
fn a_default_that_is_an_expression_fills_a_programs_rows() {
    let (_folder, database, mut sql) = prepared(
        "create table t (id int, loaded timestamp_ntz not null default current_timestamp(), tag text default uuid_string(),
         home varchar(6) default current_schema())",
    );
    database.write(|tx| tx.append("t", [ids(0..2), ids(2..3)])).unwrap();
    let summary = "select count(*), count(distinct loaded), count(distinct tag), max(home) from t";
    assert_eq!(run(&mut sql, summary), "3 1 3 PUBLIC");
    // The rows that a merge updates keep their values.
    database.write(|tx| tx.merge("t", &["id"], [ids(2..4)])).unwrap();
    assert_eq!(run(&mut sql, "select id from t where loaded > (select min(loaded) from t)"), "3");

    let permit = || database.snapshot().unwrap().permit("t", Duration::from_secs(60)).unwrap();
    assert!(permit().write([ids(4..6)]).err().unwrap().to_string().contains("TAG differs from row to row"));
    database.write(|tx| tx.set_default("t", "tag", Some("plain".into()))).unwrap();
    let receipts = [permit().write([ids(4..6)]).unwrap()];
    database.write(|tx| tx.append_written("t", &receipts)).unwrap();
    run(&mut sql, "insert into t (id) values (6)");
    assert_eq!(
        run(&mut sql, "select count(loaded), min(tag), max(tag), max(home) from t where id > 3"),
        "3 plain plain PUBLIC"
    );
}

#[test]
fn the_engines_truncate_and_clone_forget_the_loaded_files() {
    let (_folder, database, mut sql) = prepared(
        "create table t (name text); create stage files directory = (enable = true);
         create external table lines location = @files file_format = (type = csv)",
    );
    put(&mut sql, "a");
    run(&mut sql, "copy into t from @files");
    database.write(|tx| tx.clone_object(ObjectKind::Table, "copied", "t", None)).unwrap();
    assert_eq!(run(&mut sql, "copy into copied from @files; select count(*) from copied"), "2");
    assert_eq!(run(&mut sql, "copy into t from @files; select count(*) from t"), "1");
    database.write(|tx| tx.truncate("t")).unwrap();
    assert_eq!(run(&mut sql, "copy into t from @files; select count(*) from t"), "1");
}
