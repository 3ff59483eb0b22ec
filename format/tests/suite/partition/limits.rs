//! The largest things that a partition holds, and the requests that it refuses.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::*;
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use firndb_format::partition::{self, ColumnData, MAX_ROWS, WriteOptions};
use firndb_format::{ColumnId, Error};

use super::{FIRST, ID, columns, file_of, open};

fn ints(values: std::ops::Range<i32>) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(values))
}

fn list_of(items: ArrayRef) -> ArrayRef {
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Arc::new(LargeListArray::new(item, OffsetBuffer::from_lengths([items.len()]), items, None))
}

#[test]
fn two_thousand_columns() {
    let arrays: Vec<_> = (0..2000).map(|column| ints(column..column + 5)).collect();
    let reader = open(file_of(&arrays, false)).unwrap();
    for (id, array) in (1..).zip(&arrays) {
        assert_eq!(&reader.read(ColumnId(id), &[0..5]).unwrap(), array);
    }
}

#[test]
fn a_value_of_100_megabytes() {
    let huge = (0..=250).collect::<Vec<u8>>().repeat(400_000);
    let array = BinaryArray::from_iter_values([&b"small"[..], &huge, b"last"]);
    let file = file_of(&[Arc::new(array.clone())], false);
    assert!(file.len() < huge.len() / 10);
    let reader = open(file).unwrap();
    assert!(reader.read(FIRST, &[0..3]).unwrap().to_data() == array.to_data());
    assert_eq!(reader.read(FIRST, &[2..3]).unwrap().to_data(), array.slice(2, 1).to_data());
}

#[test]
fn the_deepest_nesting() {
    let array = (0..firndb_format::values::MAX_NESTING).fold(ints(0..3), |items, _| list_of(items));
    assert_eq!(
        &open(file_of(std::slice::from_ref(&array), false)).unwrap().read(FIRST, &[0..1]).unwrap(),
        &array
    );
}

#[test]
fn columns_that_make_no_partition_are_refused() {
    let column = |chunks| ColumnData { id: FIRST, chunks };
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["a"]));
    let dictionary: ArrayRef = Arc::new(DictionaryArray::<Int32Type>::from_iter(["a"]));
    for (columns, expected) in [
        (vec![], "not 0"),
        (vec![column(vec![])], "not 0"),
        (columns(&[Arc::new(NullArray::new(MAX_ROWS as usize + 1))]), "not 16777217"),
        (columns(&[ints(0..2), ints(0..3)]), "column 2 has 3 rows"),
        (vec![column(vec![ints(0..1)]), column(vec![ints(0..1)])], "given twice"),
        (vec![column(vec![ints(0..1), texts])], "mixes the types"),
        (columns(&[dictionary]), "is stored as Utf8"),
        (columns(&[list_of(new_null_array(&DataType::Null, 1 << 31))]), "2 GiB"),
    ] {
        match partition::write(ID, &columns, WriteOptions::default()).err() {
            Some(Error::Invalid(reason)) => assert!(reason.contains(expected), "{reason}"),
            other => panic!("{other:?} instead of {expected}"),
        }
    }
}

#[test]
fn rows_and_columns_that_a_partition_lacks_are_refused() {
    let reader = open(file_of(&[ints(0..10)], false)).unwrap();
    for (column, rows) in [(FIRST, vec![5..11]), (FIRST, vec![3..5, 4..6]), (ColumnId(2), vec![0..1])] {
        assert!(matches!(reader.read(column, &rows), Err(Error::Invalid(_))));
    }
}
