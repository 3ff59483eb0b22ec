//! A join by buckets. Each side is split into temporary files by the hash of its key, so a row's partners are all in
//! the other side's file of the same number. The pairs of files are then joined one at a time.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::common::{NullEquality, Result};
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryConsumer};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::spill_file::SpillFile;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{EmptyRecordBatchStream, ExecutionPlan, SpillManager};
use futures::TryStreamExt;
use tokio::sync::mpsc::Sender;

use super::replay::replay;
use super::{Budget, memory_to_join};
use crate::execution::batch_bytes;

/// How many files one split makes of a side. A bucket that is still too large is split again, by another hash.
const BUCKETS: usize = 16;
/// Small batches are gathered to this size before they are split, or each split would leave them smaller still.
const GATHERED_BYTES: usize = 256 << 10;

/// The rows of `join` over these two sides, in no order.
pub(super) fn join(
    join: Arc<HashJoinExec>,
    sides: [SendableRecordBatchStream; 2],
    budget: &Budget,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    // A sort above the join could take all the memory that one bucket frees, and leave none for the next. So the buckets have a pool
    // of their own, and their share of the plan's is set aside for as long as they run.
    let own_pool = Arc::new(GreedyMemoryPool::new(budget.limit));
    let runtime = RuntimeEnvBuilder::from_runtime_env(&context.runtime_env()).with_memory_pool(own_pool);
    let own_context = TaskContext::default()
        .with_session_config(context.session_config().clone())
        .with_runtime(runtime.build_arc()?);
    let mut output = RecordBatchReceiverStreamBuilder::new(join.schema(), 1);
    let joiner =
        Joiner { join, bucket_bytes: budget.bucket, context: Arc::new(own_context), output: output.tx() };
    output.spawn(async move {
        let pairs = joiner.split(sides, 0).await?;
        let share = MemoryConsumer::new("buckets of a join").register(context.memory_pool());
        share.grow(joiner.bucket_bytes);
        joiner.join_all(pairs).await
    });
    Ok(output.build())
}

/// The rows of one side that have some of the hashes.
struct Bucket {
    files: SpillManager,
    /// An empty bucket has no file.
    file: Option<Arc<dyn SpillFile>>,
    rows: usize,
    bytes: usize,
}

impl Bucket {
    fn memory(&self) -> usize {
        memory_to_join(self.rows, self.bytes)
    }

    fn read(self) -> Result<SendableRecordBatchStream> {
        match self.file {
            Some(file) => self.files.read_spill_as_stream_unbuffered(file, None),
            None => Ok(Box::pin(EmptyRecordBatchStream::new(Arc::clone(self.files.schema())))),
        }
    }
}

struct Pair {
    left: Bucket,
    right: Bucket,
    /// How many splits its rows have been through.
    splits: u64,
    /// Whether the last split left all the rows together, as it does when they have one key. Another wouldn't help.
    is_indivisible: bool,
}

struct Joiner {
    join: Arc<HashJoinExec>,
    bucket_bytes: usize,
    context: Arc<TaskContext>,
    output: Sender<Result<RecordBatch>>,
}

impl Joiner {
    async fn join_all(&self, mut pending: Vec<Pair>) -> Result<()> {
        while let Some(Pair { left, right, splits, is_indivisible }) = pending.pop() {
            let (left_memory, right_memory) = (left.memory(), right.memory());
            let sides = [left.read()?, right.read()?];
            if left_memory.min(right_memory) > self.bucket_bytes && !is_indivisible {
                pending.extend(self.split(sides, splits).await?);
                continue;
            }
            let holds_right = left_memory > self.bucket_bytes && right_memory < left_memory;
            let mut batches = self.plan(sides, holds_right)?.execute(0, Arc::clone(&self.context))?;
            while let Some(batch) = batches.try_next().await? {
                if self.output.send(Ok(batch)).await.is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The join of one pair. It holds the left side in memory, or the right.
    fn plan(
        &self,
        sides: [SendableRecordBatchStream; 2],
        holds_right: bool,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [left, right] = sides.map(|side| replay(side.schema(), vec![side]));
        let join = HashJoinExecBuilder::new(left?, right?, self.join.on.clone(), self.join.join_type)
            .with_filter(self.join.filter.clone())
            .with_projection_ref(self.join.projection.clone())
            .with_null_equality(self.join.null_equality)
            .with_partition_mode(PartitionMode::CollectLeft)
            .build()?;
        if holds_right { join.swap_inputs(PartitionMode::CollectLeft) } else { Ok(Arc::new(join)) }
    }

    /// Splits both sides, whose rows have been through `splits` splits already.
    async fn split(&self, [left, right]: [SendableRecordBatchStream; 2], splits: u64) -> Result<Vec<Pair>> {
        let (left_key, right_key): (Vec<_>, Vec<_>) = self.join.on.iter().cloned().unzip();
        let lefts = self.split_side(left, self.join.left.schema(), &left_key, splits).await?;
        let rights = self.split_side(right, self.join.right.schema(), &right_key, splits).await?;
        let filled: Vec<_> =
            lefts.into_iter().zip(rights).filter(|(left, right)| left.rows + right.rows > 0).collect();
        let is_indivisible = filled.len() == 1;
        let pair = |(left, right)| Pair { left, right, splits: splits + 1, is_indivisible };
        Ok(filled.into_iter().map(pair).collect())
    }

    async fn split_side(
        &self,
        mut side: SendableRecordBatchStream,
        schema: SchemaRef,
        key: &[PhysicalExprRef],
        seed: u64,
    ) -> Result<Vec<Bucket>> {
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let files = SpillManager::new(self.context.runtime_env(), metrics, schema);
        let mut buckets = Vec::new();
        for _ in 0..BUCKETS {
            let bucket = Bucket { files: files.clone(), file: None, rows: 0, bytes: 0 };
            buckets.push((bucket, files.create_in_progress_file("a join")?));
        }
        let mut is_open = true;
        while is_open {
            let (mut gathered, mut bytes) = (Vec::new(), 0);
            while is_open && bytes < GATHERED_BYTES {
                let batch = side.try_next().await?;
                is_open = batch.is_some();
                bytes += batch.as_ref().map_or(0, batch_bytes);
                gathered.extend(batch);
            }
            let batch = concat_batches(files.schema(), &gathered)?;
            for (rows, (bucket, file)) in self.deal(&batch, key, seed)?.into_iter().zip(&mut buckets) {
                if !rows.is_empty() {
                    bucket.rows += rows.len();
                    bucket.bytes +=
                        file.append_batch(&take_record_batch(&batch, &UInt32Array::from(rows))?)?;
                }
            }
        }
        buckets.into_iter().map(|(bucket, mut file)| Ok(Bucket { file: file.finish()?, ..bucket })).collect()
    }

    /// For each bucket, the batch's rows that belong in it.
    fn deal(&self, batch: &RecordBatch, key: &[PhysicalExprRef], seed: u64) -> Result<Vec<Vec<u32>>> {
        let columns = key.iter().map(|part| part.evaluate(batch)?.into_array(batch.num_rows()));
        let (columns, mut hashes) = (columns.collect::<Result<Vec<_>>>()?, vec![0; batch.num_rows()]);
        create_hashes(&columns, &QualityRandomState::with_seed(seed), &mut hashes)?;
        // A row with a NULL in its key has no partner, so any bucket will do. There may be too many such rows for one.
        let unmatched = (columns.iter())
            .filter(|_| self.join.null_equality == NullEquality::NullEqualsNothing)
            .fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.logical_nulls().as_ref()));
        let mut buckets = vec![Vec::new(); BUCKETS];
        for (row, hash) in hashes.into_iter().enumerate() {
            let is_unmatched = unmatched.as_ref().is_some_and(|nulls| nulls.is_null(row));
            buckets[if is_unmatched { row } else { hash as usize } % BUCKETS].push(row as u32);
        }
        Ok(buckets)
    }
}
