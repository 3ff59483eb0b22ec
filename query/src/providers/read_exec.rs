//! The step of a plan that reads from Firn.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use firndb::Scan;
use firndb::layer::planning::column_statistics;
use parking_lot::Mutex;

use super::BATCH_ROWS;
use super::sieve::{self, JoinKeys, SievedColumn};
use crate::values::floats::with_plain_nans;

/// Fewer rows aren't worth a second thread.
pub const PARALLEL_ROWS: usize = 64 << 10;

/// One thread's part of a read.
pub type Share = Box<dyn Iterator<Item = crate::Result<RecordBatch>> + Send>;

/// Starts a read, in so many shares.
pub(super) type Open = Arc<dyn Fn(usize) -> Vec<Share> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Read {
    pub label: String,
    pub rows: Precision<usize>,
    /// The columns to take from each batch.
    pub picks: Vec<usize>,
    pub open: Open,
    /// The scan that `open` starts, if it is one of a table whose rows a join may sieve.
    pub table: Option<Scan>,
}

pub(super) struct ReadExec {
    read: Read,
    limit: Option<usize>,
    properties: Arc<PlanProperties>,
    sieves: Vec<SievedColumn>,
    shares: Mutex<Vec<Option<Share>>>,
}

/// The step, now free to drop the rows whose value at `column` isn't among the keys, if it is a scan of a table.
pub fn with_sieve(
    step: &dyn ExecutionPlan,
    column: usize,
    keys: &Arc<JoinKeys>,
) -> Option<Arc<dyn ExecutionPlan>> {
    let exec = step.downcast_ref::<ReadExec>().filter(|exec| exec.limit.is_none())?;
    let (scan, field) = (exec.read.table.as_ref()?, Arc::clone(exec.schema().fields().get(column)?));
    // Row IDs are no column of the table.
    let is_stored = column_statistics(scan, field.name()).is_ok();
    if !is_stored || !JoinKeys::takes(field.data_type()) {
        return None;
    }
    let (name, data_type) = (field.name().clone(), field.data_type().clone());
    let sieves =
        exec.sieves.iter().cloned().chain([SievedColumn { name, data_type, keys: Arc::clone(keys) }]);
    Some(Arc::new(ReadExec {
        read: exec.read.clone(),
        limit: None,
        properties: Arc::clone(&exec.properties),
        sieves: sieves.collect(),
        shares: Mutex::default(),
    }))
}

impl ReadExec {
    pub fn new(schema: SchemaRef, mut read: Read, limit: Option<usize>, threads: usize) -> Self {
        let is_large = limit.is_none() && read.rows.get_value().is_none_or(|rows| *rows >= PARALLEL_ROWS);
        read.rows = limit.map_or(read.rows, |limit| read.rows.map(|rows| rows.min(limit)));
        let partitioning = Partitioning::UnknownPartitioning(if is_large { threads.max(1) } else { 1 });
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        )
        .with_scheduling_type(SchedulingType::Cooperative);
        Self { read, limit, properties: Arc::new(properties), sieves: Vec::new(), shares: Mutex::default() }
    }
}

impl ExecutionPlan for ReadExec {
    fn name(&self) -> &str {
        "FirnScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let shares = partition.map_or(1, |_| self.properties.partitioning.partition_count());
        let rows =
            if shares == 1 { self.read.rows } else { self.read.rows.map(|rows| rows / shares).to_inexact() };
        let schema = self.schema();
        let width: usize =
            schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(24)).sum();
        let bytes = rows.map(|rows| rows.saturating_mul(width)).to_inexact();
        Ok(Arc::new(Statistics::new_unknown(&schema).with_num_rows(rows).with_total_byte_size(bytes)))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut shares = self.shares.lock();
        // A share that is gone means that the plan runs again, as in a recursive query.
        if shares.get(partition).is_none_or(Option::is_none) {
            let count = self.properties.partitioning.partition_count();
            let opened = match &self.read.table {
                Some(scan) if !self.sieves.is_empty() => sieve::open(scan, &self.sieves, count),
                _ => (self.read.open)(count),
            };
            *shares = opened.into_iter().map(Some).collect();
        }
        let share = shares.get_mut(partition).and_then(Option::take);
        let mut share = share.ok_or_else(|| internal_datafusion_err!("a scan has no share {partition}"))?;
        let (schema, picks, mut left) =
            (self.schema(), self.read.picks.clone(), self.limit.unwrap_or(usize::MAX));
        let mut rest = RecordBatch::new_empty(Arc::clone(&schema));
        // The engine's batches are larger than those that keep DataFusion's operators in cache.
        let mut next = move || {
            while rest.num_rows() == 0 {
                let Some(batch) = (left > 0).then(|| share.next()).flatten().transpose()? else {
                    return Ok(None);
                };
                let columns = picks
                    .iter()
                    .map(|pick| with_plain_nans(batch.column(*pick)))
                    .collect::<crate::Result<_>>()?;
                let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
                rest = RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?
                    .slice(0, batch.num_rows().min(left));
                left -= rest.num_rows();
            }
            let taken = rest.slice(0, rest.num_rows().min(BATCH_ROWS));
            rest = rest.slice(taken.num_rows(), rest.num_rows() - taken.num_rows());
            Ok(Some(taken))
        };
        let batches = futures::stream::iter(std::iter::from_fn(move || next().transpose()));
        // A read that never yields can't be cancelled, and DataFusion doesn't see to that below an exchange.
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }
}

impl DisplayAs for ReadExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.schema();
        let columns: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "FirnScan: {}, columns=[{}]", self.read.label, columns.join(", "))?;
        if !self.sieves.is_empty() {
            let sieved: Vec<_> = self.sieves.iter().map(|column| column.name.as_str()).collect();
            write!(f, ", sieved=[{}]", sieved.join(", "))?;
        }
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}

impl fmt::Debug for ReadExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
