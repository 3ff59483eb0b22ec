//! A chunk as an Arrow stream.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Decimal128Type, Field, Int64Type, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use firndb_query::values::Kind;

use super::columns::Column;
use crate::fault::{Fault, Result};

/// Decimals go as scaled integers where they fit, as Snowflake's do. Only then does pandas get numbers and not objects.
/// `wide` marks the columns that have had a value that doesn't fit, which stay decimals from then on.
pub(super) fn write(columns: &[Column], arrays: &[ArrayRef], wide: &mut [bool]) -> Result<Vec<u8>> {
    let arrays = arrays.iter().zip(wide).map(|(array, is_wide)| narrowed(array, is_wide));
    stream(columns, arrays.collect())
}

/// A chunk that [`write`] gave, with decimals in all the `wide` columns.
pub(super) fn widen(columns: &[Column], chunk: &[u8], wide: &[bool]) -> Result<Vec<u8>> {
    let batch = StreamReader::try_new(chunk, None)?.next();
    let batch = batch.ok_or_else(|| Fault::internal("a chunk of a result has no rows."))??;
    let mut arrays = batch.columns().to_vec();
    for ((array, column), is_wide) in arrays.iter_mut().zip(columns).zip(wide) {
        if *is_wide && let Some(integers) = array.as_primitive_opt::<Int64Type>() {
            let decimals = integers.unary::<_, Decimal128Type>(i128::from);
            *array = Arc::new(decimals.with_precision_and_scale(38, column.scale.unwrap_or(0))?);
        }
    }
    stream(columns, arrays)
}

fn stream(columns: &[Column], arrays: Vec<ArrayRef>) -> Result<Vec<u8>> {
    let fields: Vec<_> = columns.iter().zip(&arrays).map(|(column, array)| field(column, array)).collect();
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?;
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

fn narrowed(array: &ArrayRef, is_wide: &mut bool) -> ArrayRef {
    if !*is_wide && let Some(decimals) = array.as_primitive_opt::<Decimal128Type>() {
        match decimals.try_unary::<_, Int64Type, _>(i64::try_from) {
            Ok(integers) => return Arc::new(integers),
            Err(_) => *is_wide = true,
        }
    }
    Arc::clone(array)
}

fn field(column: &Column, array: &ArrayRef) -> Field {
    let length = column.length.unwrap_or(0);
    // Drivers tell a zoned timestamp's layout by its width.
    let bytes = if column.kind == Kind::TimestampTz { 16 } else { length };
    let metadata = [
        ("logicalType", column.type_name().to_uppercase()),
        ("precision", column.precision.unwrap_or(38).to_string()),
        ("scale", column.scale.unwrap_or(0).to_string()),
        ("charLength", length.to_string()),
        ("byteLength", bytes.to_string()),
    ];
    let metadata: HashMap<_, _> = metadata.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    Field::new(&column.name, array.data_type().clone(), true).with_metadata(metadata)
}
