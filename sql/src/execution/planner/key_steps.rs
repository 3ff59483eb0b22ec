//! The steps of a plan that collect the keys of a join's left side, and that drop the rows without one of those keys.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use firndb_query::providers::JoinKeys;
use futures::{StreamExt, stream};
use parking_lot::Mutex;

type Step = Arc<dyn ExecutionPlan>;

#[derive(Clone, Debug)]
pub(super) struct KeyStep {
    input: Step,
    column: usize,
    keys: Arc<JoinKeys>,
    /// Absent in a step that sifts.
    collected: Option<Arc<Mutex<Collected>>>,
}

#[derive(Debug)]
struct Collected {
    /// Absent once there are too many, or the input has failed.
    arrays: Option<Vec<ArrayRef>>,
    /// How many more keys may be collected.
    room: usize,
    open_shares: usize,
}

impl KeyStep {
    /// Passes all rows on, and makes the values of `column` known as `keys` when they end, if there are at most `room`.
    pub fn collecting(input: Step, column: usize, keys: Arc<JoinKeys>, room: usize) -> Step {
        let open_shares = input.properties().partitioning.partition_count();
        let collected = Arc::new(Mutex::new(Collected { arrays: Some(Vec::new()), room, open_shares }));
        Arc::new(Self { input, column, keys, collected: Some(collected) })
    }

    /// Drops every row that a scan's sieve could have dropped by its value in `column`.
    pub fn sifting(input: Step, column: usize, keys: Arc<JoinKeys>) -> Step {
        Arc::new(Self { input, column, keys, collected: None })
    }

    fn pass(&self, batch: Result<RecordBatch>) -> Result<RecordBatch> {
        let Some(collected) = &self.collected else {
            let batch = batch?;
            let passed = BooleanArray::new(self.keys.may_have(batch.column(self.column)), None);
            return Ok(filter_record_batch(&batch, &passed)?);
        };
        let mut collected = collected.lock();
        let room = collected.room.checked_sub(batch.as_ref().map_or(0, RecordBatch::num_rows));
        collected.room = room.unwrap_or(0);
        match batch.as_ref().ok().filter(|_| room.is_some()).zip(collected.arrays.as_mut()) {
            Some((batch, arrays)) => arrays.push(Arc::clone(batch.column(self.column))),
            None => collected.arrays = None,
        }
        batch
    }

    fn end_share(&self) {
        let Some(mut collected) = self.collected.as_ref().map(|collected| collected.lock()) else { return };
        collected.open_shares = collected.open_shares.saturating_sub(1);
        if collected.open_shares == 0
            && let Some(arrays) = collected.arrays.take()
        {
            self.keys.set(&arrays);
        }
    }
}

impl ExecutionPlan for KeyStep {
    fn name(&self) -> &str {
        if self.collected.is_some() { "FirnKeys" } else { "FirnSieve" }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Step> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Step>) -> Result<Step> {
        Ok(Arc::new(Self { input: inputs.swap_remove(0), ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (step, last) = (self.clone(), self.clone());
        let batches = self.input.execute(partition, context)?.map(move |batch| step.pass(batch));
        let end = stream::iter(std::iter::once_with(move || last.end_share()).filter_map(|()| None));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.chain(end))))
    }
}

impl DisplayAs for KeyStep {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.schema().field(self.column).name())
    }
}
