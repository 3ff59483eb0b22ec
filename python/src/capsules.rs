//! Arrow's PyCapsule interface, in both directions. All of this crate's `unsafe` is here.
//!
//! A capsule's name is its maker's promise that it points at that C struct. Nothing can check the pointers
//! inside, but offsets, text and dictionary keys are checked before anything reads by them.
#![allow(unsafe_code)]

use arrow::array::{
    Array, ArrayRef, AsArray, GenericStringArray, OffsetSizeTrait, RecordBatch, RecordBatchReader,
    StructArray,
};
use arrow::datatypes::{DataType, Schema};
use arrow::error::ArrowError;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use firndb::layer::map_in_parallel;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{Failure, Result};

pub(crate) type Capsule<'py> = Bound<'py, PyCapsule>;

/// Takes the stream out of what `__arrow_c_stream__` gave. Its batches must pass [`validated`].
pub(crate) fn import_stream(capsule: &Capsule<'_>) -> Result<RecordBatchStreamReader> {
    let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: By its name the capsule, which is alive, points at an ArrowArrayStream. The GIL keeps other
    // threads away while this moves the stream out and leaves a released one, as the interface asks.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
    // A producer may wait for threads of its own that need the GIL.
    Ok(capsule.py().detach(|| RecordBatchStreamReader::try_new(stream))?)
}

/// Takes the batch out of what `__arrow_c_array__` gave.
pub(crate) fn import_batch(schema: &Capsule<'_>, array: &Capsule<'_>) -> Result<RecordBatch> {
    let (py, schema) = (schema.py(), take_schema(schema)?);
    let fields = Schema::try_from(&schema)?;
    let pointer = array.pointer_checked(Some(c"arrow_array"))?;
    // SAFETY: As in `import_stream`, for an ArrowArray.
    let array = unsafe { FFI_ArrowArray::from_raw(pointer.as_ptr().cast()) };
    if array.is_released() || array.num_children() != fields.fields().len() {
        return Err(Failure::input("The Arrow array is already released, or doesn't match its schema"));
    }
    // SAFETY: The array is not released, and one call gave it together with this schema.
    let data = unsafe { from_ffi(array, &schema) }?;
    py.detach(|| data.validate_full())?;
    if !matches!(data.data_type(), DataType::Struct(_)) || data.null_count() > 0 {
        return Err(Failure::input("An Arrow array of rows must be of structs, none of them NULL"));
    }
    Ok(RecordBatch::from(StructArray::from(data)).with_schema(fields.into())?)
}

/// Takes the schema out of what `__arrow_c_schema__` gave.
pub(crate) fn import_schema(capsule: &Capsule<'_>) -> Result<Schema> {
    Ok(Schema::try_from(&take_schema(capsule)?)?)
}

fn take_schema(capsule: &Capsule<'_>) -> Result<FFI_ArrowSchema> {
    let pointer = capsule.pointer_checked(Some(c"arrow_schema"))?;
    // SAFETY: As in `import_stream`, for an ArrowSchema.
    let schema = unsafe { FFI_ArrowSchema::from_raw(pointer.as_ptr().cast()) };
    match schema.release() {
        Some(_) => Ok(schema),
        None => Err(Failure::input("The Arrow schema is already released")),
    }
}

pub(crate) fn validated(batch: RecordBatch) -> Result<RecordBatch> {
    validate_all(std::slice::from_ref(&batch), false).map(|()| batch)
}

/// Checks every column of every batch, on all cores if `in_parallel`.
pub(crate) fn validate_all(batches: &[RecordBatch], in_parallel: bool) -> Result<()> {
    let columns = batches.iter().flat_map(|batch| batch.schema_ref().fields().iter().zip(batch.columns()));
    let outcomes = map_in_parallel(columns, in_parallel, |(field, column)| Ok((field, validate(column))))?;
    outcomes.into_iter().try_for_each(|(field, outcome)| {
        outcome
            .map_err(|error| Failure::input(format!("Column {} is not valid Arrow: {error}", field.name())))
    })
}

fn validate(column: &ArrayRef) -> Result<(), ArrowError> {
    let data = column.to_data();
    data.validate()?;
    data.validate_nulls()?;
    if column.as_string_opt::<i32>().is_some_and(is_ascii)
        || column.as_string_opt::<i64>().is_some_and(is_ascii)
    {
        return Ok(());
    }
    data.validate_full()
}

/// A quick proof that text is valid: it is ASCII, and its offsets rise. Arrow's own check goes value by value, and
/// reads the whole array that a slice was cut from.
fn is_ascii<O: OffsetSizeTrait>(texts: &GenericStringArray<O>) -> bool {
    let offsets = texts.value_offsets();
    let (Some(first), Some(last)) = (offsets.first(), offsets.last()) else { return false };
    offsets.iter().zip(&offsets[1..]).fold(true, |rises, (start, end)| rises & (start <= end))
        && texts.value_data().get(first.as_usize()..last.as_usize()).is_some_and(<[u8]>::is_ascii)
}

/// Wraps a reader in a capsule. A capsule drops its struct, which releases it unless a consumer has moved it out.
pub(crate) fn export_stream(
    py: Python<'_>,
    reader: impl RecordBatchReader + Send + 'static,
) -> Result<Capsule<'_>> {
    let stream = FFI_ArrowArrayStream::new(Box::new(reader));
    Ok(PyCapsule::new_with_value(py, stream, c"arrow_array_stream")?)
}

pub(crate) fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> Result<Capsule<'py>> {
    Ok(PyCapsule::new_with_value(py, FFI_ArrowSchema::try_from(schema)?, c"arrow_schema")?)
}

pub(crate) fn export_array<'py>(py: Python<'py>, batch: &RecordBatch) -> Result<Capsule<'py>> {
    let array = FFI_ArrowArray::new(&StructArray::from(batch.clone()).into_data());
    Ok(PyCapsule::new_with_value(py, array, c"arrow_array")?)
}
