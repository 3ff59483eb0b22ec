//! A stream's rows in the form that targets take.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, Schema, UInt64Type};
use firndb::{Error, Result, code};

use super::columns::{METADATA_COLUMNS, has_row_ids};
use super::target::{ChangeBatch, ChangeKind, Layout};

/// A batch of a stream, in the layout's columns.
pub(super) fn change_batch(layout: &Layout, batch: &RecordBatch) -> Result<ChangeBatch> {
    let malformed = || Error::coded(code::INTERNAL, "A stream's rows lack their metadata.");
    let (own, [actions, is_update, row_ids]) =
        batch.columns().split_last_chunk::<METADATA_COLUMNS>().ok_or_else(malformed)?;
    let mut columns = own.to_vec();
    if has_row_ids(layout) {
        columns.push(row_keys(row_ids)?);
    }
    let fields: Vec<_> = layout.columns.iter().map(|column| Arc::clone(&column.field)).collect();
    let rows = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).map_err(Error::external)?;
    if let Some(at) = layout.key.iter().find(|at| rows.column(**at).logical_null_count() > 0) {
        let name = layout.columns[*at].field.name();
        return Err(Error::coded(
            code::NULL_NOT_ALLOWED,
            format!(
                "A row has NULL in column '{name}' of the push's key. Mend the row, or remove the push and give it another key."
            ),
        ));
    }
    let actions = actions.as_string_opt::<i32>().ok_or_else(malformed)?;
    let is_update = is_update.as_boolean_opt().ok_or_else(malformed)?;
    let kind = |row| match (actions.value(row) == "DELETE", is_update.value(row)) {
        (false, false) => ChangeKind::Insert,
        (true, false) => ChangeKind::Delete,
        (true, true) => ChangeKind::BeforeUpdate,
        (false, true) => ChangeKind::AfterUpdate,
    };
    Ok(ChangeBatch { kinds: (0..rows.num_rows()).map(kind).collect(), rows })
}

/// Row IDs in a type that every target has. A table's keep their bits.
fn row_keys(row_ids: &ArrayRef) -> Result<ArrayRef> {
    match row_ids.as_primitive_opt::<UInt64Type>() {
        Some(numbers) => Ok(Arc::new(numbers.unary::<_, Int64Type>(|id| id as i64))),
        None => cast(row_ids, &DataType::Utf8).map_err(Error::external),
    }
}
