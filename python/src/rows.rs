//! Results, which are computed as they are read.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use firndb::Scan;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::capsules::{self, Capsule};
use crate::error::{Failure, Result};
use crate::guarded::{Guarded, Origin};
use crate::interrupt::{self, CHECK_INTERVAL, released};
use crate::objects::{objects_of, sql_type};
use crate::replay::{Batches, ReplayBuffer, read_only_once};
use crate::selection::{borrowed, predicate_of};

type StartReader = Box<dyn Fn() -> Result<Batches> + Send>;
/// A name, Arrow's type, Snowflake's, whether it may be NULL, and a number's precision and scale.
type ColumnDescription = (String, String, &'static str, bool, Option<u8>, Option<i8>);

#[pyclass(frozen, module = "firndb._native")]
pub(crate) struct Rows {
    schema: SchemaRef,
    /// Whether every read can start over, however many rows there are.
    pub can_repeat: bool,
    source: Guarded<Source>,
}

struct Source {
    start: StartReader,
    /// The scan that `start` runs, if it is one, so that it can be narrowed further.
    scan: Option<Scan>,
    count: Option<u64>,
}

impl Source {
    fn repeatable<R>(read: R) -> Self
    where
        R: IntoIterator<Item = firndb::Result<RecordBatch>, IntoIter: Send> + Clone + Send + 'static,
    {
        let start = move || Ok(Box::new(read.clone().into_iter().map(|batch| Ok(batch?))) as Batches);
        Self { start: Box::new(start), scan: None, count: None }
    }

    fn of_batches(batches: Vec<RecordBatch>) -> Self {
        let count = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        let start = move || Ok(Box::new(batches.clone().into_iter().map(Ok)) as Batches);
        Self { start: Box::new(start), scan: None, count: Some(count) }
    }
}

fn collected(batches: Batches) -> Result<Source> {
    Ok(Source::of_batches(batches.map(|batch| interrupt::check().and(batch)).collect::<Result<_>>()?))
}

impl Rows {
    /// Rows that each reader gets from its own copy of `read`.
    pub fn repeatable<R>(schema: SchemaRef, read: R) -> Self
    where
        R: IntoIterator<Item = firndb::Result<RecordBatch>, IntoIter: Send> + Clone + Send + 'static,
    {
        Self::new(schema, Source::repeatable(read))
    }

    /// Rows that each reader gets from its own call of `start`.
    pub fn computed(schema: SchemaRef, start: impl Fn() -> Batches + Send + 'static) -> Self {
        Self::new(schema, Source { start: Box::new(move || Ok(start())), scan: None, count: None })
    }

    pub fn of_batch(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), Source::of_batches(vec![batch]))
    }

    /// `count` is how many rows the scan gives, if that is known.
    pub fn of_scan(scan: Scan, count: Option<u64>) -> Self {
        Self::new(scan.schema(), Source { scan: Some(scan.clone()), count, ..Source::repeatable(scan) })
    }

    pub fn of_statement(rows: firndb_sql::Rows) -> Self {
        Self::once(rows.schema(), Box::new(rows.map(|batch| Ok(batch?))))
    }

    /// Rows that are computed only once.
    pub fn once(schema: SchemaRef, batches: Batches) -> Self {
        let buffer = Arc::new(parking_lot::Mutex::new(ReplayBuffer::new(batches)));
        let start = move || -> Result<Batches> {
            let (buffer, mut position) = (Arc::clone(&buffer), 0);
            let next = move || buffer.lock().read(&mut position, read_only_once).transpose();
            Ok(Box::new(std::iter::from_fn(next)))
        };
        let mut rows = Self::new(schema, Source { start: Box::new(start), scan: None, count: None });
        rows.can_repeat = false;
        rows
    }

    fn new(schema: SchemaRef, source: Source) -> Self {
        Self { schema, can_repeat: true, source: Guarded::new(source, "These rows are closed") }
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    pub fn start(&self, py: Python<'_>) -> Result<Batches> {
        released(py, || self.read())
    }

    /// As [`Self::start`], for a caller that has released the GIL.
    pub fn read(&self) -> Result<Batches> {
        self.source.with(|source| (source.start)())
    }
}

#[pymethods]
impl Rows {
    fn columns(&self) -> Vec<ColumnDescription> {
        let column = |field: &arrow::datatypes::FieldRef| {
            let data_type = field.data_type();
            let digits = match *data_type {
                DataType::Decimal32(precision, scale)
                | DataType::Decimal64(precision, scale)
                | DataType::Decimal128(precision, scale)
                | DataType::Decimal256(precision, scale) => Some((precision, scale)),
                _ => data_type.is_integer().then_some((38, 0)),
            };
            let (name, (precision, scale)) = (field.name().clone(), digits.unzip());
            (name, data_type.to_string(), sql_type(data_type), field.is_nullable(), precision, scale)
        };
        self.schema.fields().iter().map(column).collect()
    }

    fn reader(&self, py: Python<'_>) -> Result<Reader> {
        Ok(Reader(Guarded::new(self.start(py)?, "These rows are closed")))
    }

    /// The same rows in memory. An error here keeps its class, which it can't through Arrow's interface.
    fn collect(&self, py: Python<'_>) -> Result<Self> {
        released(py, || Ok(Self::new(self.schema(), collected(self.read()?)?)))
    }

    /// Rows that must be read to be counted are kept, since `list` asks for their number and then reads them.
    fn count(&self, py: Python<'_>) -> Result<u64> {
        let count = |source: &mut Source| {
            if source.count.is_none() {
                *source = collected((source.start)()?)?;
            }
            Ok(source.count.unwrap_or(0))
        };
        released(py, || self.source.with(count))
    }

    /// The first rows, in memory.
    fn head(&self, py: Python<'_>, count: usize) -> Result<Self> {
        let first = || {
            let (mut batches, mut kept, mut left) = (self.read()?, Vec::new(), count);
            while left > 0
                && let Some(batch) = interrupt::check().and_then(|()| batches.next().transpose())?
            {
                kept.push(batch.slice(0, left.min(batch.num_rows())));
                left = left.saturating_sub(batch.num_rows());
            }
            Ok(kept)
        };
        let kept = if count == 0 { Vec::new() } else { released(py, first)? };
        Ok(Self::new(self.schema(), Source::of_batches(kept)))
    }

    /// Rows that have at least these columns, and at least the rows of which all predicates are true.
    fn narrowed<'py>(
        this: Bound<'py, Self>,
        columns: Option<Vec<String>>,
        predicates: Vec<Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, Self>> {
        let (py, rows) = (this.py(), this.get());
        let Some(mut scan) = released(py, || rows.source.with(|source| Ok(source.scan.clone())))? else {
            return Ok(this);
        };
        // A value that its column's type doesn't hold makes no filter. The caller tests every row anyway.
        for filter in predicates.iter().filter_map(|predicate| predicate_of(predicate).ok()) {
            scan = scan.clone().filter(filter).unwrap_or(scan);
        }
        if let Some(columns) = columns {
            scan = scan.columns(&borrowed(&columns))?;
        }
        Ok(Bound::new(py, Self::of_scan(scan, None))?)
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        released(py, || self.source.close())
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> Result<Capsule<'py>> {
        capsules::export_schema(py, &self.schema)
    }

    /// Ignores the schema that is asked for, as the interface allows.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> Result<Capsule<'py>> {
        drop(requested_schema);
        let (mut batches, origin) = (self.start(py)?, Origin::here());
        let (caller, mut due) = (thread::current().id(), Instant::now() + CHECK_INTERVAL);
        let next = move || {
            let mut next =
                || origin.check().and_then(|()| interrupt::check()).and_then(|()| batches.next().transpose());
            // A consumer's own threads have no signals to handle.
            let batch =
                if thread::current().id() == caller { interrupt::watched(&mut due, next) } else { next() };
            batch.map_err(for_consumer).transpose()
        };
        capsules::export_stream(py, RecordBatchIterator::new(std::iter::from_fn(next), self.schema()))
    }
}

/// Converts an error for Arrow's stream interface, which carries only a message. A `KeyboardInterrupt` is signalled
/// again, so that the consumer's caller still gets it.
fn for_consumer(failure: Failure) -> ArrowError {
    let message = Python::try_attach(|py| {
        let message = failure.0.to_string().replace('\0', " ");
        if failure.0.is_instance_of::<PyKeyboardInterrupt>(py) {
            let _ = py.import("_thread").and_then(|module| module.call_method0("interrupt_main"));
        }
        message
    });
    ArrowError::ExternalError(message.unwrap_or_default().into())
}

#[pyclass(frozen, module = "firndb._native")]
pub(crate) struct Reader(Guarded<Batches>);

#[pymethods]
impl Reader {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Result<Option<Batch>> {
        released(py, || self.0.with(|batches| Ok(batches.next().transpose()?.map(Batch))))
    }
}

/// Some rows in memory. It offers Arrow's array and stream interfaces.
#[pyclass(frozen, module = "firndb")]
pub(crate) struct Batch(RecordBatch);

#[pymethods]
impl Batch {
    fn __len__(&self) -> usize {
        self.0.num_rows()
    }

    /// Up to `count` of its rows from `start`, without a copy.
    fn slice(&self, start: usize, count: usize) -> Self {
        let start = start.min(self.0.num_rows());
        Self(self.0.slice(start, count.min(self.0.num_rows() - start)))
    }

    /// Its rows as tuples of Python's values.
    fn to_tuples<'py>(&self, py: Python<'py>) -> Result<Vec<Bound<'py, PyTuple>>> {
        let columns = self.0.columns().iter().map(|it| objects_of(py, it)).collect::<Result<Vec<_>>>()?;
        let tuple = |row: usize| PyTuple::new(py, columns.iter().map(|column| &column[row]));
        Ok((0..self.0.num_rows()).map(tuple).collect::<PyResult<_>>()?)
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> Result<(Capsule<'py>, Capsule<'py>)> {
        drop(requested_schema);
        Ok((capsules::export_schema(py, self.0.schema_ref())?, capsules::export_array(py, &self.0)?))
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> Result<Capsule<'py>> {
        drop(requested_schema);
        capsules::export_stream(py, RecordBatchIterator::new([Ok(self.0.clone())], self.0.schema()))
    }
}
