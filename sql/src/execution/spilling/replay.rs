//! Streams that have already started, as a step of a plan.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream;
use parking_lot::Mutex;

/// A step with one partition for each stream. It can run only once.
pub(super) fn replay(
    schema: SchemaRef,
    streams: Vec<SendableRecordBatchStream>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let partition = |batches| -> Arc<dyn PartitionStream> {
        Arc::new(Started { schema: Arc::clone(&schema), batches: Mutex::new(Some(batches)) })
    };
    let partitions = streams.into_iter().map(partition).collect();
    Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, None)?))
}

struct Started {
    schema: SchemaRef,
    batches: Mutex<Option<SendableRecordBatchStream>>,
}

impl PartitionStream for Started {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.batches.lock().take().unwrap_or_else(|| {
            let failure = stream::iter([internal_err!("a side of a join was read twice")]);
            Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), failure))
        })
    }
}

impl fmt::Debug for Started {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a started stream")
    }
}
