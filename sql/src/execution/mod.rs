//! Running a plan on DataFusion, from a thread that waits for its batches.

mod ctes;
mod first_rows;
mod kind;
pub(crate) mod listing;
mod lookups;
mod opaque;
mod optimizer;
mod planner;
mod projections;
mod repetition;
mod rows;
mod shared_paths;
mod simplifying;
mod spilling;
mod subqueries;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::{ExecutionPlan, displayable, execute_stream};
use datafusion::prelude::SessionConfig;
use firndb::code;
use firndb::layer::PerProcess;
use firndb_query::Raise;
use firndb_query::binder::{Binder, Relation};
use firndb_query::error::cancelled;
use firndb_query::providers::Provider;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

pub use kind::StatementKind;
use lookups::{is_better_serial, look_up_partners};
pub use rows::Rows;

use crate::{Error, Result};

/// How often a waiting thread looks whether its statement was cancelled.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
const BATCHES_AHEAD: usize = 2;
/// The most that the small side of a join may take, to have its partners looked up.
const LOOKUP_BYTES: usize = 256 << 20;
/// The most that the shared CTEs of a statement take in memory. The rest go to disk.
const CTE_BYTES: usize = 1 << 30;
/// Under a memory limit, each thread needs about this much to sort and to merge what it has spilled.
const THREAD_BYTES: usize = 100 << 20;
/// A task may pass 128 points of yielding before it must yield. With more above one another, it would never reach a row.
const MOST_YIELDING_JOINS: usize = 64;
const STACK_BYTES: usize = 16 << 20;

/// Cancels a connection's running statement, from any thread.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<Mutex<Arc<AtomicBool>>>, Arc<Mutex<Option<Instant>>>);

impl Canceller {
    /// Makes the statement that is running, or whose rows are being read, fail. Later ones run as usual.
    pub fn cancel(&self) {
        self.0.lock().store(true, Relaxed);
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancel_if_overdue();
        self.0.lock().load(Relaxed)
    }

    /// Gives the running statement a deadline or none, and says whether the one before has passed.
    pub(crate) fn set_timeout(&self, timeout: Option<Duration>) -> bool {
        let now = Instant::now();
        std::mem::replace(&mut *self.1.lock(), timeout.map(|timeout| now + timeout))
            .is_some_and(|old| old <= now)
    }

    fn cancel_if_overdue(&self) {
        if self.1.lock().is_some_and(|deadline| deadline <= Instant::now()) {
            self.cancel();
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Executor {
    pub canceller: Canceller,
    /// Asked by the waiting thread whether to give up.
    pub is_interrupted: Option<fn() -> bool>,
    memory_limit: Option<usize>,
    /// The most that `memory_limit` may be.
    memory_cap: Option<usize>,
    /// DataFusion's state for plans that run on all cores, and for plans that run on one.
    states: [OnceLock<Arc<SessionState>>; 2],
}

fn runtime() -> Result<Handle> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    let make = || Builder::new_multi_thread().thread_name("firn-sql").thread_stack_size(STACK_BYTES).build();
    Ok(RUNTIME.get_or_make(make).map_err(no_thread)?.handle().clone())
}

impl Executor {
    pub fn start_statement(&self) {
        *self.canceller.0.lock() = Arc::default();
    }

    /// Fails if the statement was cancelled. Work that runs no plan calls this now and then.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.canceller.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }

    /// The same, and asks the caller too, as a thread does that waits for a plan.
    pub fn check_interrupted(&self) -> Result<()> {
        if self.is_interrupted.is_some_and(|ask| ask()) {
            self.canceller.cancel();
        }
        self.check_cancelled()
    }

    /// Bounds the memory of sorts, joins and aggregates. What can't spill to disk then fails.
    pub fn set_memory_limit(&mut self, bytes: Option<usize>) {
        let bytes = bytes.into_iter().chain(self.memory_cap).min();
        (self.memory_limit, self.states) = (bytes, Default::default());
    }

    pub fn cap_memory(&mut self, bytes: usize) {
        self.memory_cap = Some(bytes);
        self.set_memory_limit(self.memory_limit);
    }

    pub fn memory_limit(&self) -> Option<usize> {
        self.memory_limit
    }

    fn state(&self, is_serial: bool) -> Result<Arc<SessionState>> {
        let slot = &self.states[usize::from(is_serial)];
        if let Some(state) = slot.get() {
            return Ok(Arc::clone(state));
        }
        let mut environment = RuntimeEnvBuilder::new();
        if let Some(bytes) = self.memory_limit {
            environment = environment.with_memory_pool(Arc::new(FairSpillPool::new(bytes)));
        }
        // The binder names its functions itself, so none of DataFusion's catalogs is needed.
        let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
        let affordable = self.memory_limit.map_or(usize::MAX, |bytes| bytes / THREAD_BYTES);
        let threads = if is_serial { 1 } else { config.target_partitions().min(affordable).max(1) };
        config = config.with_target_partitions(threads);
        // This way of grouping under ORDER BY and LIMIT allocates by the limit, however few the rows are.
        config.options_mut().optimizer.enable_topk_aggregation = false;
        let state = SessionStateBuilder::new().with_config(config).with_runtime_env(environment.build_arc()?);
        let state = state.with_optimizer_rules(optimizer::rules());
        Ok(Arc::clone(slot.get_or_init(|| Arc::new(state.build()))))
    }

    /// Starts the plan. It stops when the batches are dropped.
    pub fn run(&self, plan: LogicalPlan) -> Result<Running> {
        let mut room = self.room_for_ctes();
        let plan =
            ctes::share(plan, &|plan| self.optimised(self.tractable(plan)?), &mut |_, body, schema| {
                ctes::keep(self.run_optimised(body)?, schema, &mut room)
            });
        self.run_optimised(plan?)
    }

    fn room_for_ctes(&self) -> usize {
        self.memory_limit.map_or(CTE_BYTES, |limit| CTE_BYTES.min(limit / 4))
    }

    /// Starts a query, whose batches have the script's names for its columns.
    pub fn query(&self, binder: &mut Binder, relation: Relation) -> Result<Rows> {
        let (plan, schema) = binder.output(relation)?;
        Rows::of_plan(self, plan, schema)
    }

    /// The same plan, in a shape that DataFusion doesn't take exponential time to optimise.
    fn tractable(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(subqueries::flatten(projections::bound_growth(plan)?, self, &*self.state(true)?)?)
    }

    /// Starts a plan that is already tractable.
    fn run_shallow(&self, plan: LogicalPlan) -> Result<Running> {
        self.run_optimised(self.optimised(plan)?)
    }

    fn optimised(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let state = self.state(true)?;
        Ok(shared_paths::share(first_rows::follow_indexes(state.optimize(&plan)?)?, &*state)?)
    }

    fn run_optimised(&self, plan: LogicalPlan) -> Result<Running> {
        let most_bytes = self.memory_limit.map_or(LOOKUP_BYTES, |limit| LOOKUP_BYTES.min(limit / 4));
        let ordered = self.ordered(plan)?;
        self.start(look_up_partners(ordered, most_bytes, &|side| self.start(side))?)
    }

    fn ordered(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(planner::in_cheapest_order(plan, &*self.state(true)?, self.memory_limit.is_some())?)
    }

    /// Settles how an optimised plan is to run.
    fn settled(&self, plan: LogicalPlan) -> Result<Settled> {
        let state = self.state(is_better_serial(&plan))?;
        let (plan, costed) = planner::with_sides_chosen(plan, &state, self.memory_limit.is_some())?;
        Ok(Settled {
            plan,
            is_costed: costed.is_some(),
            state: costed.map_or(state, Arc::new),
            memory_limit: self.memory_limit,
        })
    }

    fn start(&self, plan: LogicalPlan) -> Result<Running> {
        let (plan, (sender, batches)) = (self.settled(repetition::check_constants(plan)?)?, channel());
        let room = Arc::new(Semaphore::new(BATCHES_AHEAD));
        let permits = Arc::clone(&room);
        let task = runtime()?.spawn(async move {
            let produce = async {
                let mut physical = plan.physical().await?;
                if let Some(limit) = plan.memory_limit {
                    physical = spilling::with_spilling_joins(physical, &plan.plan, limit)?;
                }
                let mut stream = execute_stream(with_guarded_joins(physical, 0)?, plan.state.task_ctx())?;
                while let Some(batch) = stream.next().await.transpose()? {
                    if let Ok(permit) = permits.acquire().await {
                        permit.forget();
                    }
                    let _ = sender.send(Ok(Some(batch)));
                }
                Ok::<_, Error>(None)
            };
            let end = produce.await;
            // The plan holds a snapshot, which must be gone by the time that the reader hears of the end.
            drop(plan);
            let _ = sender.send(end);
        });
        let cancelled = Arc::clone(&self.canceller.0.lock());
        Ok(Running {
            batches: Some(batches),
            room,
            task: task.abort_handle(),
            cancelled,
            canceller: self.canceller.clone(),
            is_interrupted: self.is_interrupted,
        })
    }

    /// The steps by which the plan would run, a line each. Those of the shared CTEs come first.
    pub fn explain(&self, plan: LogicalPlan) -> Result<String> {
        let (mut text, mut room) = (String::new(), self.room_for_ctes());
        // Deep subqueries run while they are planned, and need the rows of the CTEs that they read.
        let needs_rows = subqueries::depth(&plan)? > subqueries::SHALLOW;
        let plan =
            ctes::share(plan, &|plan| self.optimised(self.tractable(plan)?), &mut |name, body, schema| {
                text += &format!("CTE {name}\n");
                text.extend(self.steps(body.clone())?.lines().map(|step| format!("  {step}\n")));
                match needs_rows {
                    true => ctes::keep(self.run_optimised(body)?, schema, &mut room),
                    false => Ok(Provider::awaited(name, schema, planner::estimated_rows(&body))),
                }
            });
        Ok(text + &self.steps(plan?)?)
    }

    fn steps(&self, plan: LogicalPlan) -> Result<String> {
        let plan = self.settled(self.ordered(plan)?)?;
        let (sender, planned) = channel();
        runtime()?.spawn(async move { sender.send(plan.physical().await).is_ok() });
        let physical = planned.recv().map_err(|_| crashed())??;
        Ok(displayable(physical.as_ref()).indent(false).to_string())
    }
}

/// An optimised plan, and the state that it is to run in.
struct Settled {
    plan: LogicalPlan,
    state: Arc<SessionState>,
    /// Whether its joins were planned by cost.
    is_costed: bool,
    memory_limit: Option<usize>,
}

impl Settled {
    async fn physical(&self) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let physical = self.state.query_planner().create_physical_plan(&self.plan, &*self.state).await?;
        if self.is_costed { planner::with_sieves(physical, self.memory_limit) } else { Ok(physical) }
    }
}

/// A join can give many batches for one that it reads, and must let go of its thread between them to be cancelled. It
/// may also repeat a long value too often.
#[recursive::recursive]
fn with_guarded_joins(
    plan: Arc<dyn ExecutionPlan>,
    above: usize,
) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
    let yields = plan.name().contains("Join") && above < MOST_YIELDING_JOINS;
    let below = |input| with_guarded_joins(input, above + usize::from(yields)).map(Transformed::yes);
    let plan = repetition::slice_for_long_values(plan.map_children(below)?.data)?;
    Ok(if yields { Arc::new(CooperativeExec::new(plan)) } else { plan })
}

pub(crate) fn no_thread(cause: std::io::Error) -> Error {
    Error::new(code::INTERNAL, format!("Can't start a thread: {cause}"))
}

fn crashed() -> Error {
    Error::new(code::INTERNAL, "The query stopped unexpectedly, which is a fault in Firn.")
}

/// The batches of a running plan. None is empty, and none follows an error.
pub(crate) struct Running {
    batches: Option<Receiver<Result<Option<RecordBatch>>>>,
    room: Arc<Semaphore>,
    task: AbortHandle,
    cancelled: Arc<AtomicBool>,
    canceller: Canceller,
    is_interrupted: Option<fn() -> bool>,
}

impl Iterator for Running {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let last = loop {
            self.canceller.cancel_if_overdue();
            match self.batches.as_ref()?.recv_timeout(CHECK_INTERVAL) {
                _ if self.cancelled.load(Relaxed) || self.is_interrupted.is_some_and(|ask| ask()) => {
                    break Some(Err(cancelled()));
                }
                Ok(Ok(Some(batch))) => {
                    self.room.add_permits(1);
                    if batch.num_rows() > 0 {
                        return Some(Ok(batch));
                    }
                }
                Ok(end) => break end.transpose(),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break Some(Err(crashed())),
            }
        };
        self.batches = None;
        self.task.abort();
        last
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The memory of the batch's own rows, though it may be a slice of larger buffers.
pub(crate) fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}
