//! Rows as structs, by serde. This needs the cargo feature `serde`.
//!
//! Fields and columns match by name. A struct that is written may lack columns, which then get their defaults, and one that
//! is read may take only some. Dates, times and decimals are text to serde, as `chrono`'s types are.
//!
//! ```
//! use firndb::{Database, TableOptions, structs};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Debug, PartialEq, Serialize, Deserialize)]
//! struct Order {
//!     id: i64,
//!     note: Option<String>,
//! }
//!
//! # fn main() -> Result<(), firndb::Error> {
//! # let folder = tempfile::tempdir().unwrap();
//! let db = Database::open(folder.path())?;
//! db.write(|tx| {
//!     tx.create_table_with("orders", &structs::schema::<Order>()?, TableOptions::default().primary_key(&["id"]))?;
//!     tx.append("orders", [structs::to_batch(&tx.table("orders")?, &[Order { id: 7, note: None }])])
//! })?;
//! let now = db.snapshot()?;
//! assert_eq!(structs::from_row(now.get("orders", 7)?)?, Some(Order { id: 7, note: None }));
//! assert_eq!(structs::from_batches::<Order>(now.scan("orders")?)?.len(), 1);
//! # Ok(())
//! # }
//! ```

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::schema::{SchemaLike, TracingOptions};

use crate::read::{in_column_type, parsed};
use crate::{Error, IntoBatch, Result, TableInfo};

fn tracing() -> TracingOptions {
    let options = TracingOptions::default().allow_null_fields(true).enums_without_data_as_strings(true);
    options.strings_as_large_utf8(false).sequence_as_large_list(false).bytes_as_large_binary(false)
}

fn misfit<T>(error: serde_arrow::Error) -> Error {
    Error::invalid(format!("{} and the columns don't fit: {error}", std::any::type_name::<T>()))
        .caused_by(error)
}

/// The columns for a table of `T`. A field that is an `Option` allows NULL, and an enum without data is text.
pub fn schema<T: DeserializeOwned>() -> Result<Schema> {
    Vec::<FieldRef>::from_type::<T>(tracing()).map(Schema::new).map_err(misfit::<T>)
}

/// Structs as a batch in the types of a table's columns, for any write to that table. A field that the table lacks is an
/// error.
pub fn to_batch<T: Serialize>(table: &TableInfo, rows: &[T]) -> Result<RecordBatch> {
    if rows.is_empty() {
        return Ok(RecordBatch::new_empty(table.schema()));
    }
    let given = Vec::<FieldRef>::from_samples(rows, tracing().coerce_numbers(true)).map_err(misfit::<T>)?;
    let typed = |given: &FieldRef| {
        let column = &table.table.column(given.name())?.1.field;
        // serde_arrow would round a number or a time to fit. The engine's own cast refuses to, so that is left to it.
        let (own, wanted) = (given.data_type(), column.data_type());
        let is_cast_later =
            (own.is_numeric() && wanted.is_numeric()) || (own.is_string() && wanted.is_primitive());
        let data_type = if is_cast_later { own } else { wanted };
        Ok(Arc::new(given.as_ref().clone().with_data_type(data_type.clone()).with_nullable(true)))
    };
    let fields = given.iter().map(typed).collect::<Result<Vec<_>>>()?;
    let batch = serde_arrow::to_record_batch(&fields, &rows).map_err(misfit::<T>)?;
    let exact = fields.iter().zip(batch.columns()).map(|(field, values)| {
        let column = table.table.column(field.name())?.1;
        Ok((
            field.name(),
            in_column_type(&with_whole_fractions(values, column.field.data_type()), column)?,
            true,
        ))
    });
    Ok(RecordBatch::try_from_iter_with_nullable(exact.collect::<Result<Vec<_>>>()?)?)
}

/// Text for a column of timestamps, as nanoseconds where it fits them. Parsing it to a coarser unit would cut it silently.
fn with_whole_fractions(values: &ArrayRef, wanted: &DataType) -> ArrayRef {
    let (DataType::Timestamp(_, zone), true) = (wanted, values.data_type().is_string()) else {
        return Arc::clone(values);
    };
    parsed(values, &DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()))
        .unwrap_or_else(|_| Arc::clone(values))
}

/// The rows of a scan, of a stream's changes or of any batches, as structs.
pub fn from_batches<T: DeserializeOwned>(
    batches: impl IntoIterator<Item = impl IntoBatch>,
) -> Result<Vec<T>> {
    let mut rows = Vec::new();
    for batch in batches {
        rows.extend(serde_arrow::from_record_batch::<Vec<T>>(&batch.into_batch()?).map_err(misfit::<T>)?);
    }
    Ok(rows)
}

/// The row that [`get`](crate::Snapshot::get) found, as a struct.
pub fn from_row<T: DeserializeOwned>(row: Option<RecordBatch>) -> Result<Option<T>> {
    Ok(from_batches(row)?.pop())
}
