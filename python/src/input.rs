//! The rows that a write is given: a frame, an Arrow stream, batch or schema, or a list of dicts.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use firndb::ErrorKind;
use firndb::layer::evolution::SOURCE_COLUMNS;
use parking_lot::Mutex;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::arrays::guides_values;
use crate::capsules::{self, Capsule};
use crate::error::{Failure, Result};
use crate::imported::{Origin, frame_helpers, stream_of, with_named_index};
use crate::interrupt::{self, released};
use crate::loose::{Column, Destination, LooseRows, first_types};
use crate::replay::ReplayBuffer;
use crate::rows::Rows;
use crate::values::{Record, Value, record_of};

type Any<'py> = Bound<'py, PyAny>;

/// A batch goes to the engine in slices, so that Ctrl-C is seen between them.
const SLICE_ROWS: usize = 1 << 20;

pub(crate) struct Input {
    /// The columns that a new table for these rows starts with.
    pub schema: SchemaRef,
    /// Whether there may be Python's objects among the rows, whose arrays depend on the table's types.
    pub has_objects: bool,
    /// Whether the types are those of a table or a view of Firn's, and not what another library made of them.
    pub has_table_types: bool,
    source: Source,
}

enum Source {
    /// A schema alone.
    Nothing,
    Memory(Vec<RecordBatch>),
    /// One of Firn's own reads, which can start over.
    Own(Py<Rows>),
    Stream(Mutex<ReplayBuffer>),
}

impl Input {
    fn new(schema: SchemaRef, source: Source) -> Self {
        let has_table_types = schema.metadata().contains_key(SOURCE_COLUMNS);
        Self { schema, has_objects: false, has_table_types, source }
    }

    fn of_objects(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { has_objects: true, ..Self::new(schema, Source::Memory(batches)) }
    }

    pub fn of(data: &Any<'_>, destination: &Destination) -> Result<Self> {
        let py = data.py();
        if data.is_instance_of::<PyList>() || data.is_instance_of::<PyTuple>() {
            return Self::of_records(&records(data)?, destination);
        }
        let of = |schema, source| Ok(Self::new(schema, source));
        let streamed = |batches| Source::Stream(Mutex::new(ReplayBuffer::new(batches)));
        // pandas answers for any attribute that names a column.
        if data.get_type().hasattr(intern!(py, "_firn_rows"))? {
            let own = data.getattr(intern!(py, "_firn_rows"))?.cast_into::<Rows>().map_err(PyErr::from)?;
            let (rows, schema) = (own.get(), own.get().schema());
            let source = if rows.can_repeat { Source::Own(own.unbind()) } else { streamed(rows.start(py)?) };
            return Ok(Self { has_table_types: true, ..Self::new(schema, source) });
        }
        let guided = destination.columns.iter().filter(|field| guides_values(field.data_type()));
        let guided: Vec<_> = guided.map(|field| field.name().to_uppercase()).collect();
        let frame = frame_helpers(py)?.call_method1(intern!(py, "exported"), (data, guided))?;
        if !frame.is_none() {
            let (arrow, objects, holds_objects): (Any<'_>, BTreeMap<usize, Any<'_>>, bool) =
                frame.extract()?;
            return Ok(Self { has_objects: holds_objects, ..Self::of_frame(&arrow, &objects, destination)? });
        }
        if data.hasattr(intern!(py, "__arrow_c_stream__"))? {
            let (schema, batches) = with_named_index(py, stream_of(data, Origin::Producer)?, None)?;
            return of(schema, streamed(batches));
        }
        if let Some(export) = data.getattr_opt(intern!(py, "__arrow_c_array__"))? {
            let pair = export.call0()?;
            let (schema, array): (Capsule<'_>, Capsule<'_>) = pair.extract()?;
            let batch = capsules::import_batch(&schema, &array)?;
            let (schema, rows) = (batch.schema(), Some(batch.num_rows() as u64));
            let (schema, batches) =
                with_named_index(py, (schema, Box::new(std::iter::once(Ok(batch)))), rows)?;
            return of(schema, Source::Memory(batches.collect::<Result<_>>()?));
        }
        if let Some(export) = data.getattr_opt(intern!(py, "__arrow_c_schema__"))? {
            let schema = capsules::import_schema(export.call0()?.cast().map_err(PyErr::from)?)?;
            let (schema, _) = with_named_index(py, (Arc::new(schema), Box::new(std::iter::empty())), None)?;
            return of(schema, Source::Nothing);
        }
        let given = data.get_type().name()?;
        Err(Failure::input(format!("Rows must be a list of dicts or offer Arrow's interface; got {given}")))
    }

    /// For a table that exists, dicts with different keys go in different batches, so that the engine decides what a missing
    /// key means.
    pub fn of_records(records: &[Record], destination: &Destination) -> Result<Self> {
        if destination.columns.is_empty() {
            let batches = LooseRows::of_records(records).into_batches(destination)?;
            let schema = Arc::new(Schema::new(first_types(&batches)));
            return Ok(Self::of_objects(schema, batches));
        }
        let mut batches = Vec::new();
        for alike in records.chunk_by(|a, b| a.iter().map(|it| &it.0).eq(b.iter().map(|it| &it.0))) {
            batches.extend(LooseRows::of_records(alike).into_batches(destination)?);
        }
        let schema = batches.first().map_or_else(|| Arc::new(Schema::empty()), RecordBatch::schema);
        Ok(Self::of_objects(schema, batches))
    }

    /// `objects` has the values of the columns for which `arrow` has only placeholders, by their places.
    fn of_frame(
        arrow: &Any<'_>,
        objects: &BTreeMap<usize, Any<'_>>,
        destination: &Destination,
    ) -> Result<Self> {
        let (given, batches) = stream_of(arrow, Origin::Frame)?;
        let mut loose = BTreeMap::new();
        for (at, objects) in objects {
            let value = |object: PyResult<Any<'_>>| {
                arrow.py().check_signals()?;
                let mut value = Value::of(&object?)?;
                value.clear_nan();
                Ok(value)
            };
            loose.insert(
                given.field(*at).name().clone(),
                objects.try_iter()?.map(value).collect::<Result<Vec<_>>>()?,
            );
        }
        let (schema, batches) = with_named_index(arrow.py(), (given, batches), Some(arrow.len()? as u64))?;
        released(arrow.py(), move || {
            let batches: Vec<_> =
                batches.map(|batch| interrupt::check().and(batch)).collect::<Result<_>>()?;
            if loose.is_empty() {
                return Ok(Self::new(schema, Source::Memory(batches)));
            }
            let whole = arrow::compute::concat_batches(&schema, &batches)?;
            let columns = schema.fields().iter().zip(whole.columns()).map(|(field, array)| {
                match loose.get(field.name()) {
                    Some(values) => Column::Values(field.name(), values.iter().collect()),
                    None => Column::Arrow(Arc::clone(field), Arc::clone(array)),
                }
            });
            let batches =
                LooseRows { columns: columns.collect(), rows: whole.num_rows() }.into_batches(destination)?;
            let schema =
                Arc::new(Schema::new_with_metadata(first_types(&batches), schema.metadata().clone()));
            Ok(Self::of_objects(schema, batches))
        })
    }

    pub fn is_schema_alone(&self) -> bool {
        matches!(self.source, Source::Nothing)
    }

    /// Whether the rows can be read several times. To tell that of a stream, this reads as much of it as is kept.
    pub fn can_repeat(&self) -> Result<bool> {
        match &self.source {
            Source::Stream(buffer) => buffer.lock().keep_all(),
            _ => Ok(true),
        }
    }

    /// Reads the rows from their start. The GIL must be released.
    pub fn batches(&self) -> impl Iterator<Item = firndb::Result<RecordBatch>> {
        let batches: Box<dyn Iterator<Item = Result<RecordBatch>>> = match &self.source {
            Source::Nothing => Box::new(std::iter::empty()),
            Source::Memory(batches) => Box::new(batches.iter().cloned().map(Ok)),
            Source::Own(rows) => {
                rows.get().read().unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
            }
            Source::Stream(buffer) => {
                let mut position = 0;
                let next = move || buffer.lock().read(&mut position, too_many_to_repeat).transpose();
                Box::new(std::iter::from_fn(next))
            }
        };
        let slices = batches.flat_map(|batch| match batch {
            Ok(batch) if batch.num_rows() > SLICE_ROWS => {
                let slice = |start| Ok(batch.slice(start, SLICE_ROWS.min(batch.num_rows() - start)));
                (0..batch.num_rows()).step_by(SLICE_ROWS).map(slice).collect()
            }
            other => vec![other],
        });
        slices.map(|slice| Ok(interrupt::check().and(slice)?))
    }
}

fn too_many_to_repeat() -> Failure {
    let message = "Another transaction changed the same rows or table first. Nothing was written: try again";
    Failure::new(ErrorKind::Conflict, message.into(), None)
}

fn records(data: &Any<'_>) -> Result<Vec<Record>> {
    let record = |(at, row): (usize, PyResult<Any<'_>>)| {
        data.py().check_signals()?;
        record_of(row?.cast::<PyDict>().map_err(|_| Failure::input(format!("Row {at} is not a dict")))?, 0)
    };
    data.try_iter()?.enumerate().map(record).collect()
}
