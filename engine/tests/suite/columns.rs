//! The rules that a field's metadata sets: greatest lengths, and numbers that a column gives out.

use std::sync::Arc;
use std::thread;

use arrow_array::{BinaryArray, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use firndb::column::{IDENTITY, MAX_LENGTH};
use firndb::{Result, Transaction};

use crate::support::{Fixture, batch, ids, pairs, table, texts};

fn field(name: &str, data_type: DataType, key: &str, value: &str) -> Field {
    let metadata = std::collections::HashMap::from([(key.to_owned(), value.to_owned())]);
    Field::new(name, data_type, true).with_metadata(metadata)
}

fn create(tx: &mut Transaction, identity: &str) -> Result<()> {
    let fields =
        [field("id", DataType::Int64, IDENTITY, identity), field("v", DataType::Utf8, MAX_LENGTH, "2")];
    tx.create_table("t", &Schema::new(fields.to_vec())).map(drop)
}

fn unnumbered(values: &[&str]) -> RecordBatch {
    batch([("v", texts(values))])
}

#[test]
fn numbers_start_in_the_creating_transaction_and_never_repeat_after_reopening() {
    let mut db = Fixture::empty();
    db.commit(|tx| {
        create(tx, "10,5")?;
        tx.append("t", [&unnumbered(&["a", "b"])])?;
        tx.append("t", [&pairs([(1, "c")])])?;
        tx.append("t", [&unnumbered(&["d"])])
    });
    assert_eq!(table(&db.now(), "t"), "1c 10a 15b 20d");
    for rows in 5..8 {
        db.maintain().unwrap();
        db.reopen();
        db.commit(|tx| tx.append("t", [&unnumbered(&["e"])]));
        let mut ids = ids(db.now().scan("t").unwrap());
        ids.dedup();
        assert_eq!(ids.len(), rows);
        assert!(ids[4..].iter().all(|id| *id > 20 && id % 5 == 0), "{ids:?}");
    }
}

#[test]
fn racing_handles_get_different_numbers_and_never_conflict() {
    let db = Fixture::empty();
    db.commit(|tx| create(tx, "1,1"));
    thread::scope(|scope| {
        for handle in [db.other_handle(), db.other_handle(), db.other_handle()] {
            scope.spawn(move || {
                for _ in 0..10 {
                    let mut tx = handle.begin().unwrap();
                    tx.append("t", [&unnumbered(&["a", "b"])]).unwrap();
                    tx.commit().unwrap();
                }
            });
        }
    });
    let mut ids = ids(db.now().scan("t").unwrap());
    ids.dedup();
    assert_eq!(ids.len(), 60);
}

#[test]
fn a_length_counts_the_characters_of_text_and_the_bytes_of_binary() {
    let db = Fixture::empty();
    db.commit(|tx| create(tx, "1,1"));
    db.commit(|tx| tx.append("t", [&unnumbered(&["éé"])]));
    db.commit(|tx| tx.create_table("b", &Schema::new(vec![field("v", DataType::Binary, MAX_LENGTH, "2")])));
    let bytes = batch([("v", Arc::new(BinaryArray::from_iter_values(["éé"])) as _)]);
    for (name, rows) in [("t", unnumbered(&["a", "abc"])), ("b", bytes)] {
        let error = db.write(|tx| tx.append(name, [&rows])).unwrap_err().to_string();
        assert!(error.contains("too long"), "{error}");
    }
    assert_eq!(table(&db.now(), "t"), "1éé");
}

#[test]
fn an_identity_that_makes_no_sense_is_refused() {
    let db = Fixture::empty();
    for identity in ["1", "1,0", "a,b"] {
        let error = db.write(|tx| create(tx, identity)).unwrap_err().to_string();
        assert!(error.contains("firn.identity of column id"), "{error}");
    }
}
