//! Reads files of any format into Arrow batches of one schema, in bounded memory and on all cores.
//!
//! `plan` opens the files and drives the read. `target` holds the columns that the rows are read into, and matches a
//! file's columns with them. `text` reads one file of a text format, and `columnar` one that brings its own types.
//! `evolution` changes a table's columns for files that don't fit it, and `rejects` sets aside the rows that still don't.
//! `events` applies Debezium's change events to a table.

mod batch;
mod columnar;
mod events;
mod evolution;
mod lines;
mod notes;
mod plan;
mod rejects;
mod target;
mod text;

pub use batch::ParsedBatch;
pub use events::{AppliedEvents, EventImport};
pub use evolution::FileEvolution;
pub use plan::ReadPlan;
pub use rejects::{RejectedRow, SortedRows};
