//! The rows, options and checks that the tests of pushes to SQLite and PostgreSQL share.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use firndb::Result;
use firndb_connectors::push::PushOptions;

pub fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))
        .unwrap()
}

pub fn notes(rows: &[(i64, &str)]) -> RecordBatch {
    batch(vec![
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)))),
        ("note", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1)))),
    ])
}

pub fn options(change: impl FnOnce(&mut PushOptions)) -> PushOptions {
    let mut options = PushOptions::default();
    change(&mut options);
    options
}

pub fn keyed(column: &str) -> PushOptions {
    options(|options| options.key = vec![column.to_owned()])
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, words: &[&str]) -> String {
    let message = outcome.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    message
}
