//! The model's rows, and their way into and out of Arrow.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray};

use crate::{ACTION_COLUMN, IS_UPDATE_COLUMN, ROW_ID_COLUMN, Result};

/// The columns are `id`, `tag`, `v` and `note`. `tag` is a second key, in no order, that follows from `id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub id: i64,
    pub v: Option<i64>,
    /// The length of `note`, which decides how many rows fit in the log.
    pub width: usize,
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Insert,
    Delete,
    BeforeUpdate,
    AfterUpdate,
}

fn tag(id: i64) -> String {
    format!("{:016x}", id.cast_unsigned().wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

pub fn to_batch(rows: &[Row]) -> RecordBatch {
    let columns: [(_, ArrayRef); 4] = [
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.id)))),
        ("tag", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| tag(row.id))))),
        ("v", Arc::new(rows.iter().map(|row| row.v).collect::<Int64Array>())),
        ("note", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| "n".repeat(row.width))))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true))).unwrap()
}

pub fn collect(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Vec<RecordBatch> {
    batches.into_iter().collect::<Result<_>>().unwrap()
}

/// The rows in two batches, so that statements meet a boundary.
pub fn to_batches(rows: &[Row]) -> [RecordBatch; 2] {
    let (first, second) = rows.split_at(rows.len() / 3);
    [to_batch(first), to_batch(second)]
}

pub fn from_batch(batch: &RecordBatch) -> Vec<Row> {
    let (ids, values) = (batch["id"].as_primitive::<Int64Type>(), batch["v"].as_primitive::<Int64Type>());
    let (tags, notes) = (batch["tag"].as_string::<i32>(), batch["note"].as_string::<i32>());
    let row = |at| {
        assert_eq!(tags.value(at), tag(ids.value(at)), "a row has another's tag");
        Row {
            id: ids.value(at),
            v: values.is_valid(at).then(|| values.value(at)),
            width: notes.value(at).len(),
        }
    };
    (0..batch.num_rows()).map(row).collect()
}

/// Rows with their row IDs.
pub fn identified(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Vec<(u64, Row)> {
    let of = |batch: &RecordBatch| {
        batch[ROW_ID_COLUMN].as_primitive::<UInt64Type>().values().to_vec().into_iter().zip(from_batch(batch))
    };
    collect(batches).iter().flat_map(of).collect()
}

/// Changes with their row IDs. The two rows of an update must be neighbours in one batch.
pub fn changes(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Vec<(u64, Action, Row)> {
    let mut changes = Vec::new();
    for batch in collect(batches) {
        let (actions, updates) =
            (batch[ACTION_COLUMN].as_string::<i32>(), batch[IS_UPDATE_COLUMN].as_boolean());
        let mut open_update = None;
        for (at, (id, row)) in identified([Ok(batch.clone())]).into_iter().enumerate() {
            let action = match (actions.value(at), updates.value(at)) {
                ("INSERT", false) => Action::Insert,
                ("DELETE", false) => Action::Delete,
                ("DELETE", true) => Action::BeforeUpdate,
                ("INSERT", true) => Action::AfterUpdate,
                (other, _) => panic!("{other} is no action"),
            };
            assert_eq!(open_update, (action == Action::AfterUpdate).then_some(id), "an update is split");
            open_update = (action == Action::BeforeUpdate).then_some(id);
            changes.push((id, action, row));
        }
        assert_eq!(open_update, None, "a batch ends inside an update");
    }
    changes
}

/// Like `assert_eq!` in any order, but shows only the first few rows that differ.
#[track_caller]
pub fn assert_same<T: Ord + std::fmt::Debug>(mut actual: Vec<T>, mut expected: Vec<T>, what: &str) {
    actual.sort_unstable();
    expected.sort_unstable();
    let only = |these: &[T], those: &[T]| {
        format!(
            "{:?}",
            these.iter().filter(|row| those.binary_search(row).is_err()).take(5).collect::<Vec<_>>()
        )
    };
    assert!(
        actual == expected,
        "{what} has {} rows for {}\nunexpected: {}\nmissing: {}",
        actual.len(),
        expected.len(),
        only(&actual, &expected),
        only(&expected, &actual)
    );
}
