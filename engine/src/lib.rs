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

// The modules are floors, listed from the ground up. Each imports only those before it.

// Errors, names, options, notices, the clock and the thread pool.
mod base;

// Values as text and JSON, and from one type to another.
mod values;

// Files and locks in the database's folder.
mod storage;

// Files in an S3 bucket.
#[cfg(feature = "s3")]
mod bucket;
#[cfg(not(feature = "s3"))]
#[path = "bucket/absent.rs"]
mod bucket;

// The tree of named objects, with their properties and the format's features.
mod catalog;

// The database as of one commit: the catalog, and each table's partitions.
mod state;

// Rows into partitions, and out again.
mod partitions;

// The commit log and its checkpoints.
mod log;

// Fitting the caller's columns and rows to a table.
mod conform;

// What an open database shares, and the pins and leases that keep a state's files.
mod engine;

// A table's versions, points in time, and how far behind a stream is.
mod past;

// Reading a table: whole, by filter, by key, in order or by row ID.
mod read;

// Working out how a table's columns must change for some rows.
mod evolution;

// What changed between two versions.
mod changes;

// Reads and writes that run in other processes.
pub mod pieces;

// `Scan`, `Changes` and `Feed`.
mod readers;

// What has expired, and the collector that removes it.
mod retention;

// A statement's writes, the conflict rules, and the commit's record.
mod write;

// Compaction, checkpoints, and the thread that runs them.
mod maintenance;

// Verifying, backing up, and listing the log.
mod audit;

// The calls of `Snapshot`.
mod snapshot;

// The calls of `Transaction`.
mod transaction;

// The calls of `Database`.
mod database;

// Rows as the caller's own structs.
#[cfg(feature = "serde")]
pub mod structs;

// Copying what is left of a damaged database into a new one.
mod salvage;

// What the SQL layer and the tools need besides.
pub mod layer;

// A simulated disk, strategies and an oracle, for the tests of embedders and of Firn itself.
#[cfg(feature = "testing")]
pub mod testing;

pub use audit::{Action, Affected, Backup, CommitInfo, Damage, Loss, Verification, verify};
pub use base::{
    Clock, Error, ErrorKind, MaintenanceFailure, ManualClock, Mismatch, Name, Notice, Options, Remedy,
    Result, code,
};
pub use catalog::{DeleteLimit, ObjectKind, property};
pub use changes::{
    ACTION_COLUMN, CHANGE_TYPE_COLUMN, COMMIT_TIMESTAMP_COLUMN, COMMIT_VERSION_COLUMN, IS_UPDATE_COLUMN,
    Token,
};
pub use conform::{IntoBatch, column};
pub use database::{Database, DefaultEvaluator, DefaultRequest, WriteOptions};
pub use evolution::{ColumnChange, Evolution};
pub use firndb_format::log::Counts;
pub use maintenance::Compaction;
pub use past::{Point, StatementId, VersionInfo};
pub use read::{Batches, Filter, IntoKey, ROW_ID_COLUMN, ScanEstimate, Value};
pub use readers::{Changes, Feed, Scan};
pub use retention::{Collection, Holder, Holding};
pub use salvage::{Salvage, salvage};
pub use snapshot::{
    DeltaPlan, IndexInfo, IndexKind, ObjectInfo, PlannedPartition, Snapshot, StreamInfo, StreamStatus,
    TableInfo,
};
pub use storage::{IoStats, cancellable, lock_descriptors};
pub use transaction::{Committed, RowEdit, StreamOptions, TableOptions, Transaction};
pub use write::{Duplicates, MergeOptions, Merged};
pub use {arrow_array, arrow_schema};

/// Runs the README's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
