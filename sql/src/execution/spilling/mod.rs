//! Hash joins that finish under a memory limit.
//!
//! DataFusion's hash join keeps all of its left side in memory, and fails if that is too much. So under a limit the left
//! side is read first. If it fits, the join runs as it was planned. If not, both sides go through [`buckets`] on disk.

mod buckets;
mod replay;

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
    execute_stream,
};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use replay::replay;

type Plan = Arc<dyn ExecutionPlan>;

/// About what a join's hash table takes for each row.
const TABLE_BYTES_PER_ROW: usize = 48;

/// The memory that a join needs to hold these rows. It copies its batches into one, so for a moment it has them twice.
fn memory_to_join(rows: usize, bytes: usize) -> usize {
    2 * bytes + rows * TABLE_BYTES_PER_ROW
}

/// Lets the hash joins of `physical`, which was made from `logical`, spill to stay within `limit` bytes.
pub(super) fn with_spilling_joins(physical: Plan, logical: &LogicalPlan, limit: usize) -> Result<Plan> {
    let mut joins = 0;
    physical.apply(|step| {
        joins += usize::from(step.downcast_ref::<HashJoinExec>().is_some());
        Ok(TreeNodeRecursion::Continue)
    })?;
    if joins == 0 {
        return Ok(physical);
    }
    // The last quarter is left for sorts and aggregates.
    let budget =
        Budget { limit, left_sides: Arc::new(GreedyMemoryPool::new(limit / 2)), bucket: limit / 4 / joins };
    wrap_joins(physical, !ends_in_join(logical), &budget)
}

/// Whether the plan's rows come straight from a join, and so in no promised order.
fn ends_in_join(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Filter(filter) => &filter.input,
            other => return matches!(other, LogicalPlan::Join(_)),
        };
    }
}

/// A hash join keeps the order of its right side, and buckets don't. So it can't spill if a step above may count on that order.
#[recursive::recursive]
fn wrap_joins(plan: Plan, order_matters: bool, budget: &Budget) -> Result<Plan> {
    let ignores_order = plan.downcast_ref::<HashJoinExec>().is_some()
        || plan.downcast_ref::<ProjectionExec>().is_some()
        || plan.downcast_ref::<FilterExec>().is_some()
        || plan.downcast_ref::<CoalescePartitionsExec>().is_some()
        || plan.downcast_ref::<RepartitionExec>().is_some();
    let below = |input| wrap_joins(input, order_matters || !ignores_order, budget).map(Transformed::yes);
    let plan = plan.map_children(below)?.data;
    let Some(join) = plan.downcast_ref::<HashJoinExec>() else { return Ok(plan) };
    // The join itself shows no order once a projection has dropped the sorted column, so this looks further down.
    let keeps_order = order_matters && join.right.exists(|step| Ok(step.output_ordering().is_some()))?;
    // NOT IN must see a whole side to know whether it has a NULL, and a limit would apply to each bucket.
    if keeps_order || join.null_aware || join.fetch().is_some() {
        return Ok(plan);
    }
    Ok(SpillingJoin::plan(join.builder().build()?, budget))
}

/// How the joins of one plan share the limit.
#[derive(Clone, Debug)]
struct Budget {
    limit: usize,
    /// The room for all the left sides that stay in memory.
    left_sides: Arc<dyn MemoryPool>,
    /// The bytes for one bucket of a join that spills.
    bucket: usize,
}

/// The plan that gives a join's rows, and the room that its left side takes.
struct Choice {
    plan: Plan,
    _room: Vec<MemoryReservation>,
}

type PendingChoice = Shared<BoxFuture<'static, Result<Arc<Choice>, Arc<DataFusionError>>>>;

struct SpillingJoin {
    join: Arc<HashJoinExec>,
    budget: Budget,
    /// One choice serves all of the join's partitions.
    choice: OnceLock<PendingChoice>,
}

impl SpillingJoin {
    fn plan(join: HashJoinExec, budget: &Budget) -> Plan {
        Arc::new(Self { join: Arc::new(join), budget: budget.clone(), choice: OnceLock::new() })
    }
}

/// One partition of a left side, read to its end or until there was no more room.
struct ReadAhead {
    /// All of the partition's batches, read or not.
    batches: SendableRecordBatchStream,
    /// The room that it takes, if it fits.
    room: Option<MemoryReservation>,
}

async fn read_ahead(mut input: SendableRecordBatchStream, pool: Arc<dyn MemoryPool>) -> Result<ReadAhead> {
    let (schema, room) = (input.schema(), MemoryConsumer::new("left side").register(&pool));
    let (mut held, mut counter) = (Vec::<Result<RecordBatch>>::new(), RecordBatchMemoryCounter::new());
    while let Some(batch) = input.try_next().await? {
        let fits = room.try_grow(memory_to_join(batch.num_rows(), counter.count_batch(&batch))).is_ok();
        held.push(Ok(batch));
        if !fits {
            let batches = RecordBatchStreamAdapter::new(schema, stream::iter(held).chain(input));
            return Ok(ReadAhead { batches: Box::pin(batches), room: None });
        }
    }
    let batches = RecordBatchStreamAdapter::new(schema, stream::iter(held));
    Ok(ReadAhead { batches: Box::pin(batches), room: Some(room) })
}

async fn choose(join: Arc<HashJoinExec>, budget: Budget, context: Arc<TaskContext>) -> Result<Choice> {
    let mut tasks = Vec::new();
    for partition in 0..join.left.output_partitioning().partition_count() {
        let input = join.left.execute(partition, Arc::clone(&context))?;
        let task = SpawnedTask::spawn(read_ahead(input, Arc::clone(&budget.left_sides)));
        tasks
            .push(async { task.join().await.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))? });
    }
    let (partitions, room): (Vec<_>, Vec<_>) =
        try_join_all(tasks).await?.into_iter().map(|read| (read.batches, read.room)).unzip();
    let left = replay(join.left.schema(), partitions)?;
    if let Some(room) = room.into_iter().collect() {
        let plan = join.builder().with_new_children(vec![left, Arc::clone(&join.right)])?.build_exec()?;
        return Ok(Choice { plan, _room: room });
    }
    let sides = [
        execute_stream(left, Arc::clone(&context))?,
        execute_stream(Arc::clone(&join.right), Arc::clone(&context))?,
    ];
    let rows = replay(join.schema(), vec![buckets::join(Arc::clone(&join), sides, &budget, context)?])?;
    Ok(Choice { plan: partitioned(rows, join.properties().output_partitioning())?, _room: Vec::new() })
}

/// Deals the rows out to the partitions in which the steps above the join expect them.
fn partitioned(rows: Plan, planned: &Partitioning) -> Result<Plan> {
    let is_dropped = |key: &Arc<dyn PhysicalExpr>| {
        key.exists(|part| Ok(part.downcast_ref::<UnKnownColumn>().is_some())).unwrap_or(true)
    };
    let partitioning = match planned {
        _ if planned.partition_count() == 1 => return Ok(rows),
        Partitioning::Hash(keys, _) if !keys.iter().any(is_dropped) => planned.clone(),
        _ => Partitioning::RoundRobinBatch(planned.partition_count()),
    };
    Ok(Arc::new(RepartitionExec::try_new(rows, partitioning)?))
}

impl ExecutionPlan for SpillingJoin {
    fn name(&self) -> &str {
        "FirnSpillingJoin"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.join.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.join.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.join.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(self.join.builder().with_new_children(inputs)?.reset_state().build()?, &self.budget))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let choice = self.choice.get_or_init(|| {
            let choice = choose(Arc::clone(&self.join), self.budget.clone(), Arc::clone(&context));
            choice.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
        });
        let batches = choice.clone().map(move |choice| {
            let choice = choice.map_err(DataFusionError::Shared)?;
            let batches = choice.plan.execute(partition, context)?;
            // The room stays taken while the rows are read, even if the plan has been dropped.
            Ok::<_, DataFusionError>(batches.inspect(move |_| {
                let _kept = &choice;
            }))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten_stream())))
    }
}

impl DisplayAs for SpillingJoin {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.join.fmt_as(format, f)
    }
}

impl fmt::Debug for SpillingJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
