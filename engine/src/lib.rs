//! An embedded storage engine whose tables know what changed.
//!
//! A database is a folder. Tables take and give [Arrow](arrow_array) batches. A *stream* is an offset into a
//! table's history: reading it gives the rows that were inserted, updated and deleted since, at the cost of
//! those rows alone.
//!
//! ```
//! use firndb::Database;
//! use firndb::arrow_array::record_batch;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let db = Database::open(folder.path())?;
//! let rows = record_batch!(("id", Int64, [1, 2]), ("status", Utf8, ["open", "open"]))?;
//! db.write(|tx| {
//!     tx.create_table("orders", &rows.schema())?;
//!     tx.create_table("replica", &rows.schema())?;
//!     tx.create_stream("orders_stream", "orders")?;
//!     tx.append("orders", [&rows])
//! })?;
//!
//! let mut tx = db.begin()?;
//! let changes = tx.consume("orders_stream")?;
//! tx.apply_changes("replica", &["id"], changes)?;
//! tx.commit()?; // The replica and the offset move together.
//!
//! assert_eq!(db.snapshot()?.table("replica")?.rows(), 2);
//! # Ok(())
//! # }
//! ```
//!
//! Start at [`Database`]. A [`Snapshot`] reads, and a [`Transaction`] also writes.

mod audit;
#[cfg(feature = "s3")]
#[doc(hidden)]
pub mod bucket;
#[cfg(not(feature = "s3"))]
#[path = "no_bucket.rs"]
mod bucket;
mod catalog;
mod changes;
mod clock;
pub mod column;
mod conform;
mod database;
mod defaults;
mod engine;
mod error;
mod features;
mod layout;
mod locking;
mod log;
mod maintenance;
mod name;
mod notice;
mod object_lock;
mod options;
mod parallel;
mod partitions;
mod past;
pub mod pieces;
pub mod property;
mod read;
mod retention;
mod snapshot;
mod state;
#[doc(hidden)]
pub mod storage;
mod transaction;
mod waiting;

pub use audit::{
    Action, Affected, Backup, CommitInfo, Damage, DeltaPlan, Loss, PlannedPartition, Salvage, Verification,
    salvage, verify,
};
pub use catalog::{LOAD_RECORD, ObjectInfo, ObjectKind, StreamOptions, TableInfo, TableOptions};
pub use changes::{
    ACTION_COLUMN, CHANGE_TYPE_COLUMN, COMMIT_TIMESTAMP_COLUMN, COMMIT_VERSION_COLUMN, Changes, Feed,
    IS_UPDATE_COLUMN, ROW_ID_COLUMN, StreamInfo, StreamStatus, Token,
};
pub use clock::{Clock, ManualClock};
pub use conform::IntoBatch;
pub use database::Database;
pub use defaults::{DefaultEvaluator, DefaultRequest};
pub use error::{Error, ErrorKind, Result};
pub use features::Feature;
pub use firndb_format::log::Counts;
pub use locking::cancellable;
pub use maintenance::{Compaction, MaintenanceFailure};
pub use name::Name;
pub use notice::Notice;
#[doc(hidden)]
pub use object_lock::ObjectLock;
pub use options::Options;
pub use past::{Point, StatementId, VersionInfo};
pub use read::{Batches, Filter, Scan, ScanEstimate, Value};
pub use retention::{Collection, Holder, Holding};
pub use snapshot::Snapshot;
pub use storage::{IoStats, lock_descriptors};
pub use transaction::{RowEdit, Transaction};
pub use {arrow_array, arrow_schema};

/// Runs the README's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
