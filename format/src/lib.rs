//! Firn's file formats: pure functions from values to bytes and back, as `SPEC.md` describes them.
//!
//! Nothing here touches a file, a clock or a lock. All bytes are untrusted: a decoder returns an
//! [`Error`] that names the byte, and never panics.
//!
//! This crate serves the `firndb` engine and Firn's own tools. The bytes are a promise; its Rust API is not.

pub mod anatomy;
mod error;
mod ids;
pub mod inline;
pub mod key_index;
pub mod log;
mod magic;
pub mod objects;
pub mod order_index;
pub mod partition;
pub mod pieces;
mod processor;
mod sectors;
#[cfg(feature = "testing")]
pub mod testing;
pub mod values;
mod versions;
mod wire;

pub use error::{Error, Result};
pub use ids::{
    ColumnId, DatabaseId, LeaseId, ObjectId, PartitionId, RowId, SegmentNumber, Sequence, Timestamp,
    TransactionId, Version,
};
pub use magic::{FileKind, PREFIX_BYTES};
pub use sectors::{RangeReader, Source, repair_checksums};
pub use versions::{FIRST_FORMAT_VERSION, FORMAT_VERSION};
