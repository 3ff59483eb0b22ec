//! Rows into partitions and out again, whether those are files or live in the log.

mod declared;
mod fetch;
mod files;
mod indexes;
mod selection;
mod sink;
mod store;

pub(crate) use declared::is_sorted_by;
pub(crate) use fetch::{Fetch, repeated};
pub(crate) use files::PartitionFiles;
pub(crate) use indexes::{SCANNED_ROWS, fingerprint, unless_unindexable};
pub(crate) use selection::{Selection, batch_rows, batched, batched_up_to, push_position};
pub(crate) use sink::{INLINE_BYTES, PartitionOwner, Placement, Sink, joined};
pub(crate) use store::{OpenPartition, Store};
