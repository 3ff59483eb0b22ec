//! A chunk as an Arrow stream.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Decimal128Type, Field, Int64Type, Schema};
use arrow::ipc::writer::StreamWriter;
use firndb_query::values::Kind;

use super::columns::Column;
use crate::fault::Result;

pub(super) fn write(columns: &[Column], arrays: &[ArrayRef]) -> Result<Vec<u8>> {
    let arrays: Vec<_> = arrays.iter().map(narrowed).collect();
    let fields: Vec<_> = columns.iter().zip(&arrays).map(|(column, array)| field(column, array)).collect();
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?;
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

/// Decimals go as scaled integers where they fit, as Snowflake's do. Only then does pandas get numbers and not objects.
fn narrowed(array: &ArrayRef) -> ArrayRef {
    let decimals = array.as_primitive_opt::<Decimal128Type>();
    let integers = decimals.and_then(|all| all.try_unary::<_, Int64Type, _>(i64::try_from).ok());
    integers.map_or_else(|| Arc::clone(array), |integers| Arc::new(integers))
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
