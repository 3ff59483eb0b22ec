//! What a statement gives back.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader,
    StringArray,
};
use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;

use super::{Executor, StatementKind};
use crate::Result;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A statement's result, as Arrow batches. A large one is computed as it is read, and keeps its snapshot.
pub struct Rows {
    schema: SchemaRef,
    batches: Batches,
    pub(crate) statement_id: String,
    pub(crate) notices: Vec<String>,
    pub(crate) kind: StatementKind,
    affected: Option<u64>,
}

impl Rows {
    /// The schema of every batch. Two columns may have one name.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// The statement's ID, as `LAST_QUERY_ID()` gives it. `AT (STATEMENT => …)` takes it, in any process.
    pub fn statement_id(&self) -> &str {
        &self.statement_id
    }

    /// What the user should know, such as that the statement had no effect or broke a stream.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// How many rows the statement inserted, updated and deleted, if it is one that does.
    pub fn rows_affected(&self) -> Option<u64> {
        self.affected
    }

    /// What sort of statement it was.
    pub fn kind(&self) -> StatementKind {
        self.kind
    }

    /// The same batches behind Arrow's own trait.
    pub fn into_reader(self) -> impl RecordBatchReader + Send + 'static {
        let schema = self.schema();
        RecordBatchIterator::new(self.map(|batch| Ok(batch?)), schema)
    }

    pub(crate) fn new(
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self {
            schema,
            batches: Box::new(batches),
            statement_id: String::new(),
            notices: Vec::new(),
            kind: StatementKind::default(),
            affected: None,
        }
    }

    /// Starts a plan, whose columns get the names in `schema`.
    pub(crate) fn of_plan(executor: &Executor, plan: LogicalPlan, schema: SchemaRef) -> Result<Self> {
        let named = Arc::clone(&schema);
        let batches = executor.run(plan)?.map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&named), columns, &options)?)
        });
        Ok(Self::new(schema, batches))
    }

    pub(crate) fn of_columns<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Result<Self> {
        let columns = columns.into_iter().map(|(name, values)| (name, values, true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?.into())
    }

    pub(crate) fn status(line: impl Into<String>) -> Result<Self> {
        Self::of_columns([("status", Arc::new(StringArray::from(vec![line.into()])) as ArrayRef)])
    }

    pub(crate) fn executed() -> Result<Self> {
        Self::status("Statement executed successfully.")
    }

    pub(crate) fn counts(counts: &[(&str, u64)], affected: u64) -> Result<Self> {
        let column = |count: u64| Arc::new(Int64Array::from(vec![count as i64])) as ArrayRef;
        let rows = Self::of_columns(counts.iter().map(|(name, count)| (*name, column(*count))))?;
        Ok(Self { affected: Some(affected), ..rows })
    }

    pub(crate) fn affecting(self, rows: u64) -> Self {
        Self { affected: Some(rows), ..self }
    }

    /// Computes up to about `bytes` of the result now. If that is all of it, gives it.
    pub(crate) fn prefetch(&mut self, bytes: usize) -> Result<Option<Vec<RecordBatch>>> {
        let (mut fetched, mut size) = (Vec::new(), 0);
        while size <= bytes
            && let Some(batch) = self.batches.next().transpose()?
        {
            size += super::batch_bytes(&batch);
            fetched.push(batch);
        }
        let whole = (size <= bytes).then(|| fetched.clone());
        let rest = std::mem::replace(&mut self.batches, Box::new(std::iter::empty()));
        self.batches = match whole {
            Some(_) => Box::new(fetched.into_iter().map(Ok)),
            None => Box::new(fetched.into_iter().map(Ok).chain(rest)),
        };
        Ok(whole)
    }
}

impl From<RecordBatch> for Rows {
    fn from(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), std::iter::once(Ok(batch)))
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next()
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("schema", &self.schema).finish_non_exhaustive()
    }
}
