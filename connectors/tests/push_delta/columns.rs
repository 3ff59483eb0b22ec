//! Types, names, and changes of columns.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int32Array, Int64Array, RecordBatch, Time32SecondArray, TimestampNanosecondArray, UInt64Array,
};
use arrow::datatypes::{DataType, Field};

use crate::lake::Lake;

fn one_row(name: &str, value: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1])) as ArrayRef), (name, value)])
        .unwrap()
}

#[test]
fn values_are_held_exactly_or_refused_by_their_column() {
    let nanoseconds = |value: i64| Arc::new(TimestampNanosecondArray::from(vec![value])) as ArrayRef;
    for value in [Arc::new(UInt64Array::from(vec![u64::MAX])), nanoseconds(-5000)] {
        let lake = Lake::with(&one_row("x", value), true);
        lake.push().unwrap();
        lake.assert_equal();
    }
    let refused = [
        ("x", nanoseconds(5001)),
        ("x", Arc::new(Time32SecondArray::from(vec![1]))),
        ("a b", nanoseconds(0)),
        ("_commit_version", nanoseconds(0)),
    ];
    for (name, value) in refused {
        let lake = Lake::with(&one_row(name, value), false);
        let error = lake.push().unwrap_err().to_string();
        assert!(error.contains(&format!("column '{name}'")), "{error}");
        assert!(lake.files("").is_empty());
    }
}

#[test]
fn a_new_empty_column_rewrites_nothing() {
    let lake = Lake::pushed(5, false);
    lake.db.write(|tx| tx.add_column("t", &Field::new("note", DataType::Utf8, true), None)).unwrap();
    lake.push().unwrap();
    assert!(lake.actions(1, "add").is_empty());
    lake.assert_equal();
}

#[test]
fn renamed_dropped_and_filled_columns_are_followed_along_with_rows() {
    for is_plain in [false, true] {
        let lake = Lake::pushed(9, is_plain);
        lake.delete([0]);
        lake.push().unwrap();
        lake.set([1], "paid");
        let size = Field::new("size", DataType::Int64, true);
        lake.db.write(|tx| tx.add_column("t", &size, Some(7i64.into()))).unwrap();
        lake.db.write(|tx| tx.rename_column("t", "status", "state")).unwrap();
        lake.push().unwrap();
        lake.assert_equal();
        assert_eq!(lake.changes(2), ["1 open 7 update_preimage", "1 paid 7 update_postimage"]);
        assert_eq!(lake.snapshot().schema.field(1).name(), "state");

        lake.db
            .write(|tx| tx.drop_column("t", "size").and_then(|()| tx.add_column("t", &size, None)))
            .unwrap();
        lake.push().unwrap();
        lake.assert_equal();
    }
}

#[test]
fn a_widened_key_still_finds_its_rows() {
    let ids: ArrayRef = Arc::new(Int32Array::from(vec![1, 2, 3]));
    let lake = Lake::with(&RecordBatch::try_from_iter([("id", ids)]).unwrap(), false);
    lake.push().unwrap();
    lake.db.write(|tx| tx.widen_column("t", "id", &DataType::Int64, None)).unwrap();
    lake.delete([2]);
    lake.push().unwrap();
    assert_eq!(lake.read(), ["1", "3"]);
    assert_eq!(lake.snapshot().schema.field(0).data_type(), &DataType::Int64);
}
