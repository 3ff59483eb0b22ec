//! Applies files of Debezium's change events to a table, in order.
//!
//! The files are read twice, a run of events at a time. `columns` first finds what the table must have, and `edits` then
//! turns each run into its net change.

mod columns;
mod edits;
mod run;

use arrow::datatypes::Schema;
use firndb::{ColumnChange, Counts, Evolution, Name, Transaction};

use self::edits::Editor;
use self::run::{Run, read_runs};
use crate::options::ReadOptions;
use crate::source::{Progress, Source};

/// An import of Debezium's events.
pub struct EventImport<'a> {
    /// The table, which is created if need be.
    pub table: &'a Name,
    /// The columns by which an event finds its row. If there are none, they are the table's key.
    pub key: &'a [String],
    /// How the table's columns may change.
    pub evolution: Evolution,
    /// Of these, only the encoding and the types count.
    pub options: &'a ReadOptions,
    /// Hears after each run of events how many of the files' stored bytes have been applied.
    pub progress: &'a dyn Fn(u64),
}

/// What an [`EventImport`] did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct AppliedEvents {
    /// The rows that were written. Events that undo each other may count for nothing.
    pub counts: Counts,
    /// The table's columns, if it is new.
    pub created: Option<Schema>,
    /// How its columns changed, if it isn't.
    pub column_changes: Vec<ColumnChange>,
}

impl EventImport<'_> {
    /// A fault in a file is an [external](firndb::Error::external) error, with this crate's as its source.
    pub fn apply(&self, transaction: &mut Transaction, sources: &[Source]) -> firndb::Result<AppliedEvents> {
        let table = columns::Destination { name: self.table, key: self.key, evolution: self.evolution };
        let (created, column_changes) = table.prepare(transaction, sources, self.options)?;
        let (mut editor, progress) =
            (Editor::new(transaction, self.table, self.key, self.options)?, Progress::default());
        read_runs(sources, self.options, &progress, |run: &Run<'_>| {
            editor.apply(transaction, run)?;
            (self.progress)(progress.bytes());
            Ok(())
        })?;
        Ok(AppliedEvents { counts: editor.counts, created, column_changes })
    }
}
