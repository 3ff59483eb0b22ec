//! The commit log and the small files around it.
//!
//! A segment is a run of records. A record holds one [`Commit`], which is a list of [`Edit`]s. Applying
//! the commits in order gives the state of the database; a [`Checkpoint`] is that state, saved.

mod checkpoint;
mod commit;
mod failures;
mod markers;
mod record;
mod tables;

pub use checkpoint::{Checkpoint, SavedTable};
pub use commit::{
    Commit, Counts, Edit, NewVersion, Operations, Removal, RetiredFile, Retirement, TableChange,
};
pub use failures::{FAILURES_BYTES, Failure};
pub use markers::{CheckpointName, Head, Identity, Lease, SEGMENT_HEADER_BYTES, SegmentId};
pub(crate) use markers::{seal, unseal};
pub use record::{Address, HEADER_BYTES, Header, Link, MAX_PAYLOAD_BYTES, Payload, RecordKind};
pub use tables::{
    Body, Horizon, LivePartition, Partition, PartitionKey, RowIds, SortOrder, Stamp, TableHead, Totals,
};

pub use crate::objects::object::{Definition, Object, StreamDefinition};
pub use crate::objects::table::{Alteration, Column, Index, IndexRole, TableDefinition};
