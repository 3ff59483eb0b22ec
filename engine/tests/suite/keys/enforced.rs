//! Enforced keys hold for every write, and between transactions.

use std::sync::Arc;

use arrow_array::{RecordBatch, StringArray};
use arrow_schema::DataType;
use firndb::{
    Error, ErrorKind, Filter, IndexKind, ObjectKind, Point, Result, TableOptions, Transaction, code,
};

use crate::support::*;

/// Gives `t` the primary key `id` and the unique key `v`.
fn enforce(db: &mut Fixture) {
    db.step(|tx| {
        tx.create_index("t", "by_id", IndexKind::PrimaryKey, &["id"])?;
        tx.create_index("t", "by_v", IndexKind::Unique, &["v"])
    });
}

fn keyed(rows: &RecordBatch) -> Fixture {
    let mut db = Fixture::empty();
    db.create(rows);
    enforce(&mut db);
    db
}

fn refusal<T: std::fmt::Debug>(db: &Fixture, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Error {
    let mut tx = db.begin().unwrap();
    let before = table(&tx, "t");
    let error = work(&mut tx).unwrap_err();
    assert_eq!((error.kind(), error.class()), (ErrorKind::InvalidInput, Some(code::KEY_EXISTS)), "{error}");
    assert_eq!(table(&tx, "t"), before);
    error
}

fn without_v(ids: &[i64]) -> RecordBatch {
    batch([("id", integers(ids.iter().copied())), ("v", Arc::new(StringArray::new_null(ids.len())) as _)])
}

#[test]
fn every_write_is_refused_a_repeated_value() {
    at_every_stage(|db| {
        enforce(db);
        let error = refusal(db, |tx| tx.append("t", [db.rows(&[(4, "d"), (2, "e")])]));
        assert_eq!(error.violated_key(), Some("by_id"));
        assert!(
            error.to_string().contains("primary key \"by_id\" of table t: two rows would have id = 2"),
            "{error}"
        );
        refusal(db, |tx| tx.append("t", [db.rows(&[(4, "d")]), db.rows(&[(4, "e")])]));
        refusal(db, |tx| tx.overwrite("t", [db.rows(&[(7, "x"), (7, "y")])]));
        refusal(db, |tx| tx.overwrite_where("t", Filter::eq("id", 1), [db.rows(&[(1, "b")])]));
        refusal(db, |tx| tx.update("t", Filter::eq("id", 1), |_| Ok(batch([("id", integers([3]))]))));
        refusal(db, |tx| tx.merge("t", &["v"], [db.rows(&[(1, "new")])]));
        let error = refusal(db, |tx| tx.merge("t", &["id"], [db.rows(&[(9, "a")])]));
        assert_eq!(error.violated_key(), Some("by_v"));
        refusal(db, |tx| tx.mirror("t", &["id"], [db.rows(&[(1, "x"), (2, "x")])]));
    });
}

#[test]
fn a_key_is_checked_at_the_end_of_a_statement() {
    at_every_stage(|db| {
        enforce(db);
        let shifted =
            |old: &RecordBatch| Ok(batch([("id", integers(ids_as_given(old).iter().map(|id| id + 1)))]));
        db.step(|tx| tx.update("t", Filter::all(), shifted));
        let swapped = db.rows(&[(2, "b"), (3, "a")]);
        db.step(|tx| tx.merge("t", &["id"], [&swapped]));
        assert_eq!(table(&db.now(), "t"), "2b 3a 4c");
    });
}

fn ids_as_given(rows: &RecordBatch) -> Vec<i64> {
    use arrow_array::cast::AsArray;
    rows["id"].as_primitive::<arrow_array::types::Int64Type>().values().to_vec()
}

#[test]
fn a_replica_takes_a_value_that_passes_from_one_row_to_another() {
    let db = keyed(&pairs([(1, "a"), (2, "b")]));
    db.commit(|tx| tx.clone_object(ObjectKind::Table, "replica", "t", None));
    db.commit(|tx| tx.merge("t", &["id"], [pairs([(1, "b"), (2, "a")])]));
    db.commit(|tx| {
        let changes = collect(tx.consume("s")?);
        let one_by_one: Vec<_> =
            changes.iter().flat_map(|all| (0..all.num_rows()).map(|at| all.slice(at, 1))).collect();
        tx.apply_changes("replica", &["id"], one_by_one)
    });
    assert_eq!(table(&db.now(), "replica"), "1b 2a");
    let error = db.write(|tx| tx.append("replica", [pairs([(3, "a")])])).unwrap_err();
    assert_eq!(error.violated_key(), Some("by_v"));
}

#[test]
fn a_large_load_is_checked_against_itself_and_the_table() {
    let rows = |ids: std::ops::Range<i64>| pairs(ids.map(|id| (id, format!("v{id}"))));
    let db = keyed(&rows(0..30_000));
    let error = refusal(&db, |tx| tx.append("t", [rows(29_999..90_000)]));
    assert!(error.to_string().ends_with("id = 29999"), "{error}");
    refusal(&db, |tx| tx.append("t", [rows(40_000..90_000), pairs([(-1, "v50000")])]));
    db.commit(|tx| tx.append("t", [rows(30_000..90_000)]));
}

#[test]
fn null_repeats_in_a_unique_key_and_is_refused_in_a_primary_one() {
    let db = Fixture::empty();
    let options = TableOptions::default().primary_key(&["id"]).unique_key(&["v"]);
    db.commit(|tx| tx.create_table_with("t", &without_v(&[1]).schema(), options.clone()));
    let (mut first, mut second) = (db.begin().unwrap(), db.begin().unwrap());
    first.append("t", [without_v(&[1, 2])]).unwrap();
    second.append("t", [without_v(&[3])]).unwrap();
    first.commit().and_then(|()| second.commit()).unwrap();
    let error = db.write(|tx| tx.append("t", [batch([("v", texts(["a"]))])])).unwrap_err();
    assert_eq!(error.class(), Some(code::NULL_NOT_ALLOWED));
    let error = db.write(|tx| tx.merge("t", &["v"], [without_v(&[4])])).unwrap_err();
    assert!(error.to_string().contains("can't tell which row"), "{error}");
    assert_eq!(ids(db.now().scan("t").unwrap()), [1, 2, 3]);
}

#[test]
fn of_two_transactions_that_write_one_value_the_later_conflicts() {
    type Write = fn(&mut Transaction, &Fixture) -> Result<firndb::Counts>;
    let writes: [Write; 3] = [
        |tx, db| tx.append("t", [db.rows(&[(7, "z")])]),
        |tx, db| tx.merge("t", &["id"], [db.rows(&[(8, "z")])]),
        |tx, db| tx.update("t", Filter::eq("id", 1), |_| Ok(db.rows(&[(1, "z")]))),
    ];
    for (first, second) in [(0, 0), (0, 1), (1, 0), (0, 2), (2, 0), (1, 2)] {
        at_every_stage(|db| {
            enforce(db);
            let other = db.other_handle();
            let (mut late, mut apart) = (other.begin().unwrap(), other.begin().unwrap());
            writes[second](&mut late, db).unwrap();
            apart.append("t", [db.rows(&[(20, "other")])]).unwrap();
            db.commit(|tx| writes[first](tx, db));
            db.maintain().unwrap();
            assert_eq!(late.commit().unwrap_err().kind(), ErrorKind::Conflict);
            apart.commit().unwrap();
            refusal(db, |tx| writes[second](tx, db));
        });
    }
}

#[test]
fn a_key_is_not_added_over_repeated_values_nor_broken_by_their_return() {
    let mut db = Fixture::empty();
    db.create(&pairs([(1, "a"), (2, "a")]));
    refusal(&db, |tx| tx.create_index("t", "by_v", IndexKind::Unique, &["v"]));
    db.commit(|tx| tx.delete("t", Filter::eq("id", 2)));
    let mut overlapping = db.begin().unwrap();
    overlapping.append("t", [pairs([(3, "a")])]).unwrap();
    enforce(&mut db);
    assert_eq!(overlapping.commit().unwrap_err().kind(), ErrorKind::Conflict);
    refusal(&db, |tx| tx.restore("t", Point::version(0)));
    refusal(&db, |tx| tx.clone_object(ObjectKind::Table, "old", "t", Some(Point::version(0))));
}

#[test]
fn a_keys_columns_stay_until_it_is_dropped() {
    let db = keyed(&pairs([(1, "a")]));
    for (outcome, cause) in [
        (db.write(|tx| tx.drop_column("t", "v")), "can't be dropped"),
        (db.write(|tx| tx.set_nullable("t", "id", true)), "can't allow NULL"),
        (db.write(|tx| tx.set_key("t", &["v"])), "drop that first"),
        (
            db.write(|tx| tx.create_index("t", "second", IndexKind::PrimaryKey, &["v"])),
            "already has the primary key",
        ),
    ] {
        assert!(outcome.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{outcome:?}");
    }
    db.commit(|tx| {
        tx.rename_column("t", "v", "w")?;
        tx.change_column_type("t", "id", &DataType::Utf8, None)
    });
    let again = batch([("id", texts(["1"])), ("w", texts(["b"]))]);
    assert_eq!(db.write(|tx| tx.append("t", [&again])).unwrap_err().violated_key(), Some("by_id"));
    db.commit(|tx| {
        tx.drop_index("t", "by_id")?;
        tx.append("t", [&again])
    });
    let error = db.now().get_by("t", &["id"], "1").unwrap_err();
    assert!(error.to_string().contains("2 rows with id = 1"), "{error}");
}

#[test]
fn keys_come_through_a_backup_and_a_salvage() {
    let db = keyed(&pairs([(1, "a"), (2, "b")]));
    let (backup, salvaged) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    db.backup(backup.path()).unwrap();
    assert_eq!(firndb::salvage(db.path(), salvaged.path()).unwrap().losses, []);
    for copy in [backup, salvaged] {
        let copy = firndb::Database::open(copy.path()).unwrap();
        assert_eq!(
            copy.write(|tx| tx.append("t", [pairs([(3, "b")])])).unwrap_err().violated_key(),
            Some("by_v")
        );
        assert_eq!(spell(copy.snapshot().unwrap().get("t", 2).transpose()), "2b");
    }
}
