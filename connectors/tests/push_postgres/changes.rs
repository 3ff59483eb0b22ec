//! Rows and columns that change, here and there, and runs that meet or are cut short.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arrow::array::{Int64Array, StringArray};
use arrow::datatypes::{DataType, Field};
use firndb::Filter;
use firndb_connectors::push::{self, PushOptions, TableStreams};
use firndb_connectors::transfer::{Control, Step};

use crate::fixture::{Fixture, assert_fails, batch, keyed, notes};

#[test]
fn changes_arrive_and_an_update_is_no_delete() {
    let Some(f) = Fixture::pushed() else { return };
    f.sql("CREATE TABLE child (id bigint REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (2), (3)");
    f.merge(&[(2, "B"), (4, "d")]);
    f.db.write(|tx| tx.delete("t", Filter::eq("id", 3))).unwrap();
    assert_eq!((f.push().unwrap(), f.push().unwrap()), (3, 0));
    assert_eq!((f.target(), f.sql("TABLE child")), ("1|a; 2|B; 4|d".into(), "2".into()));

    let mirrored = |rows: &arrow::array::RecordBatch| {
        let ids = rows.column(0).as_any().downcast_ref::<Int64Array>().unwrap();
        Ok(batch(vec![("id", Arc::new(ids.iter().map(|id| id.map(|id| 5 - id)).collect::<Int64Array>()))]))
    };
    f.db.write(|tx| tx.update("t", Filter::gt("id", 0), mirrored)).unwrap();
    f.push().unwrap();
    assert_eq!(f.target(), "1|d; 3|B; 4|a");
}

#[test]
fn a_repeated_key_is_refused_and_nothing_is_written() {
    let Some(f) = Fixture::pushed() else { return };
    f.db.write(|tx| tx.append("t", [notes(&[(9, "z"), (2, "again")])])).unwrap();
    assert_fails(f.push(), &["two rows have the value 2", "(id)"]);
    f.db.write(|tx| tx.append("t", [notes(&[(9, "again")])])).unwrap();
    assert_fails(f.push(), &["two rows have the value 9"]);
    assert_eq!(f.target(), "1|a; 2|b; 3|c");

    f.create("twice", &notes(&[(7, "a"), (7, "a")]));
    assert_fails(f.push_table("twice", &keyed("id")), &["two rows have the value 7"]);
    assert_eq!(f.sql("SELECT to_regclass('twice')"), "NULL");
    assert_eq!(f.push_table("twice", &PushOptions::default()).unwrap(), 2);
    assert_eq!(f.sql("SELECT count(DISTINCT _firn_row_id) FROM twice"), "2");
}

#[test]
fn columns_are_added_widened_renamed_and_dropped() {
    let Some(f) = Fixture::pushed() else { return };
    f.db.write(|tx| tx.add_column("t", &Field::new("n", DataType::Int32, true), Some(7.into()))).unwrap();
    f.db.write(|tx| tx.add_column("t", &Field::new("s", DataType::Utf8, true), Some("it's \\".into())))
        .unwrap();
    assert_eq!(f.push().unwrap(), 0);
    assert_eq!(f.sql("SELECT n, s FROM t WHERE id = 1"), "7|it's \\");
    f.db.write(|tx| tx.widen_column("t", "n", &DataType::Int64, None)).unwrap();
    f.db.write(|tx| tx.drop_column("t", "s")).unwrap();
    f.merge(&[(2, "B")]);
    for (from, to) in [("id", "s"), ("note", "id"), ("s", "note")] {
        f.db.write(|tx| tx.rename_column("t", from, to)).unwrap();
    }
    assert_eq!(f.push().unwrap(), 1);
    assert_eq!(
        f.sql("SELECT note, id, n, pg_typeof(n) FROM t ORDER BY 1"),
        "1|a|7|bigint; 2|B|7|bigint; 3|c|7|bigint"
    );
    assert_eq!(f.resync("t", PushOptions::default()), 0);
}

#[test]
fn the_changes_of_others_are_noticed_and_a_resync_writes_only_the_difference() {
    let Some(f) = Fixture::pushed() else { return };
    f.sql("CREATE ROLE clerk; GRANT ALL ON t TO clerk; CREATE INDEX ON t (note)");
    assert_eq!(f.push().unwrap(), 0);
    let untouched = || f.sql("SELECT xmin FROM t WHERE id = 1");
    let before = untouched();
    for (meddling, difference) in [
        ("SET ROLE clerk; UPDATE t SET note = NULL WHERE id = 2", 1),
        ("DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (8, 'x')", 2),
        ("SET session_replication_role = replica; DELETE FROM t WHERE id = 3", 1),
        ("ALTER TABLE t DISABLE TRIGGER ALL; DELETE FROM t WHERE id = 3", 1),
        ("ALTER TABLE t ADD extra int", 0),
        ("ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (2, 'b')", 1),
    ] {
        f.sql(meddling);
        assert_fails(f.push(), &["Someone else changed", "--resync"]);
        assert_eq!(f.resync("t", PushOptions::default()), difference, "{meddling}");
        assert_eq!((f.target(), untouched()), ("1|a; 2|b; 3|c".into(), before.clone()));
    }
    for meddling in [
        "TRUNCATE t",
        "DROP TABLE t",
        "DROP TABLE t; CREATE TABLE t (id bigint PRIMARY KEY, note text)",
        "DROP TABLE t; CREATE TABLE t (id text, note int NOT NULL DEFAULT 1); INSERT INTO t VALUES ('x'), (NULL)",
        "DROP TABLE _firn_pushes",
    ] {
        f.sql(meddling);
        assert_fails(f.push(), &["--resync"]);
        f.resync("t", PushOptions::default());
        assert_eq!((f.push().unwrap(), f.target()), (0, "1|a; 2|b; 3|c".into()), "{meddling}");
    }
}

#[test]
fn names_and_values_stay_data() {
    let Some(f) = Fixture::new() else { return };
    let (key, name) = ("k\"; DROP TABLE x; --", "it's a \\ $1 \"table\".é");
    let texts = ["\\N", "\\.", "a\tb\nc\rd", "'); DROP TABLE x; --", ""];
    let rows = |texts: Vec<&str>| {
        batch(vec![
            (key, Arc::new(StringArray::from(texts.clone()))),
            ("_firn_removal_0", Arc::new(StringArray::from(texts))),
        ])
    };
    f.create("odd", &rows(texts[..2].to_vec()));
    let mut options = keyed(key);
    options.target_table = Some(name.to_owned());
    f.push_table("odd", &options).unwrap();
    f.db.write(|tx| tx.overwrite("odd", [rows(texts.to_vec())])).unwrap();
    f.push_table("odd", &options).unwrap();
    let (quoted, mut sorted) =
        (format!("\"{}\"", name.replace('"', "\"\"")), texts.map(|text| format!("{text}|{text}")));
    sorted.sort_by_key(|line| line.split('|').next().map(str::to_owned));
    assert_eq!(f.sql(&format!("SELECT * FROM {quoted} ORDER BY 1")), sorted.join("; "));
    f.sql(&format!("DELETE FROM {quoted}"));
    assert_fails(f.push_table("odd", &options), &["Someone else changed"]);
    assert_eq!(f.resync("odd", options), 5);
}

#[test]
fn two_pushers_deliver_each_change_once() {
    let Some(f) = Fixture::new() else { return };
    let both = || {
        std::thread::scope(|scope| {
            let runs = [(); 2].map(|()| scope.spawn(|| f.push_table("t", &keyed("id")).unwrap()));
            runs.map(|run| run.join().unwrap()).iter().sum::<u64>()
        })
    };
    assert_eq!(both(), 3);
    for id in 4..10 {
        f.merge(&[(1, &id.to_string()), (id, "new")]);
        assert_eq!(both(), 2);
    }
    assert_eq!(f.sql("SELECT count(*), min(note) FROM t"), "9|9");
}

#[test]
fn a_server_that_is_killed_in_a_delivery_is_waited_for() {
    let Some(mut f) = Fixture::pushed() else { return };
    // The delivery will stop at this row, with its delete done.
    let mut blocker = f.server.client("postgres");
    blocker.batch_execute("BEGIN; SELECT FROM t WHERE id = 2 FOR UPDATE").unwrap();
    f.db.write(|tx| {
        tx.delete("t", Filter::eq("id", 1)).and_then(|_| tx.merge("t", &["id"], [notes(&[(2, "B")])]))
    })
    .unwrap();
    let (db, url, has_waited) = (f.db.clone(), f.server.url("postgres"), Arc::new(AtomicBool::new(false)));
    let heard = has_waited.clone();
    let run = std::thread::spawn(move || {
        let mut control = Control::default();
        control.listener = Arc::new(move |step| {
            heard.fetch_or(matches!(step, Step::Waiting(_)), Relaxed);
        });
        push::push(&db, &TableStreams, &"t".into(), &url, &PushOptions::default(), &control)
    });
    while f.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") == "0" && !run.is_finished() {
        std::thread::sleep(Duration::from_millis(10));
    }
    f.server.restart();
    assert_eq!((run.join().unwrap().unwrap().rows, has_waited.load(Relaxed)), (2, true));
    assert_eq!(f.target(), "2|B; 3|c");
}
