//! Rows that come through Arrow's interface, less what only their library needs.

use std::sync::Arc;

use arrow::array::{ArrayData, RecordBatch, RecordBatchReader, make_array};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use firndb_files::pandas_index::Adjustment;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::capsules;
use crate::error::{Failure, Result};
use crate::replay::Batches;

/// The key of a schema's metadata under which pandas describes its frame.
const PANDAS_NOTES: &str = "pandas";

/// A frame's batches are checked this many at a time, so that Ctrl-C is seen in between.
const CHECKED_TOGETHER: usize = 16;
/// From this many values on, checking them is worth waking other cores.
const PARALLEL_VALUES: usize = 256 << 10;

/// Where a stream's batches come from.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// A frame that is wholly in memory, so that reading ahead costs nothing.
    Frame,
    /// A producer that may compute each batch when it is asked for.
    Producer,
}

/// The module `firndb._frames`.
pub(crate) fn frame_helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("firndb._frames").map(Bound::unbind))?.bind(py))
}

/// The stream of an object that has `__arrow_c_stream__`.
pub(crate) fn stream_of(data: &Bound<'_, PyAny>, origin: Origin) -> Result<(SchemaRef, Batches)> {
    let (schema, batches) = exported(data, origin)?;
    if !schema.fields().iter().any(|field| has_null_type(field.data_type())) {
        return Ok((schema, batches));
    }
    // Polars exports the type Null with a buffer, which Arrow refuses. So such values are imported as booleans, and then
    // replaced.
    let frame = frame_helpers(data.py())?.call_method1("polars_without_null_type", (data,))?;
    if frame.is_none() {
        return Ok((schema, batches));
    }
    let wanted = Arc::clone(&schema);
    let restored = exported(&frame, origin)?.1.map(move |batch| {
        let batch = batch?;
        let columns = batch.columns().iter().zip(wanted.fields());
        let columns =
            columns.map(|(it, field)| with_null_types(it.to_data(), field.data_type()).map(make_array));
        Ok(RecordBatch::try_new(Arc::clone(&wanted), columns.collect::<Result<_>>()?)?)
    });
    Ok((schema, Box::new(restored)))
}

fn exported(data: &Bound<'_, PyAny>, origin: Origin) -> Result<(SchemaRef, Batches)> {
    let capsule = data.call_method0(intern!(data.py(), "__arrow_c_stream__"))?;
    let reader = capsules::import_stream(capsule.cast().map_err(PyErr::from)?)?;
    let schema = reader.schema();
    let batches: Batches = match origin {
        Origin::Frame => Box::new(validated_together(reader)),
        Origin::Producer => Box::new(reader.map(|batch| capsules::validated(batch?))),
    };
    Ok((schema, batches))
}

/// Checks several batches at a time on all cores. A frame is checked before its write starts, while they are idle.
fn validated_together(reader: impl RecordBatchReader) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut reader = reader.fuse();
    let mut next_group = move || -> Result<Option<Vec<RecordBatch>>> {
        let group = reader.by_ref().take(CHECKED_TOGETHER).collect::<Result<Vec<_>, _>>()?;
        let values: usize = group.iter().map(|batch| batch.num_rows() * batch.num_columns()).sum();
        capsules::validate_all(&group, values >= PARALLEL_VALUES)?;
        Ok((!group.is_empty()).then_some(group))
    };
    std::iter::from_fn(move || next_group().transpose()).flat_map(|group| match group {
        Ok(batches) => batches.into_iter().map(Ok).collect::<Vec<_>>(),
        Err(failure) => vec![Err(failure)],
    })
}

/// Applies the rule for a pandas index: a named one is a column, and an unnamed one is not. `rows` is how many there are,
/// if that is known.
pub(crate) fn with_named_index(
    py: Python<'_>,
    (given, mut batches): (SchemaRef, Batches),
    rows: Option<u64>,
) -> Result<(SchemaRef, Batches)> {
    let Some(notes) = given.metadata().get(PANDAS_NOTES) else { return Ok((given, batches)) };
    let adjustment = match rows {
        Some(rows) => Adjustment::of(&given).for_rows(rows),
        None => Adjustment::of(&given),
    };
    // A new table keeps pandas' notes, by which `to_pandas` gives its columns their dtypes back.
    let mut schema = Schema::clone(&adjustment.schema());
    let names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let kept: Option<String> =
        frame_helpers(py)?.call_method1("notes_for_table", (notes, names))?.extract()?;
    if let Some(kept) = kept {
        schema.metadata.insert(PANDAS_NOTES.to_owned(), kept);
    }
    let mut rows_read = 0;
    let mut next = move || {
        let refused = |error: firndb_files::Error| Failure::input(error.to_string());
        let Some(batch) = batches.next().transpose()? else {
            return adjustment.finish(rows_read).map(|()| None).map_err(refused);
        };
        let batch = adjustment.batch(batch, rows_read).map_err(refused)?;
        rows_read += batch.num_rows() as u64;
        Ok(Some(batch))
    };
    Ok((Arc::new(schema), Box::new(std::iter::from_fn(move || next().transpose()))))
}

fn children(data_type: &DataType) -> &[FieldRef] {
    use DataType::{FixedSizeList, LargeList, List, Struct};
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) => std::slice::from_ref(item),
        Struct(fields) => fields,
        _ => &[],
    }
}

fn has_null_type(data_type: &DataType) -> bool {
    data_type.is_null() || children(data_type).iter().any(|child| has_null_type(child.data_type()))
}

/// The same array, with the type Null wherever `wanted` has it.
fn with_null_types(data: ArrayData, wanted: &DataType) -> Result<ArrayData> {
    if wanted.is_null() {
        return Ok(ArrayData::new_null(wanted, data.len()));
    }
    if !has_null_type(wanted) {
        return Ok(data);
    }
    let parts = data.child_data().iter().zip(children(wanted));
    let parts = parts.map(|(part, field)| with_null_types(part.clone(), field.data_type()));
    let parts = parts.collect::<Result<_>>()?;
    Ok(data.into_builder().data_type(wanted.clone()).child_data(parts).build()?)
}
