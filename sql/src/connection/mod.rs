//! The way in: SQL and parameters to Arrow batches.

pub mod conditions;
mod defaults;
pub mod served;
mod streams;
mod transfers;

use std::fmt;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use firndb::{Database, Transaction};
use firndb_query::syntax::{Source, placed_in};

pub use defaults::attach;
pub use streams::StreamChanges;

use crate::execution::{Canceller, Rows};
use crate::session::Session;
use crate::session::frames::Frames;
use crate::statements::{self, new_session};
use crate::{Result, ScriptStatement};

/// A session of SQL on a database: its current schema, variables, temporary tables and open transaction.
///
/// Dropping it rolls that transaction back. Its calls block, so async code makes them on a thread meant for that.
pub struct Connection {
    session: Session,
}

impl Connection {
    /// Starts a session in `MAIN.PUBLIC`.
    pub fn new(database: &Database) -> Result<Self> {
        attach(database);
        Ok(Self { session: new_session(database)? })
    }

    /// Runs one statement. `parameters` are the values of its `?` marks, or of `:1`, `:2` and so on.
    pub fn execute(&mut self, sql: &str, parameters: &[ScalarValue]) -> Result<Rows> {
        statements::execute(&mut self.session, Source::stored(sql), parameters)
    }

    /// Runs one statement for each set of parameters, in one transaction, and sums its counts. An INSERT of one row of
    /// VALUES is bound once and writes all rows together. If an INSERT, UPDATE, DELETE or MERGE fails for one set, none
    /// has any effect, also in an open transaction. Other statements give the last set's result.
    pub fn execute_many(&mut self, sql: &str, rows: &[Vec<ScalarValue>]) -> Result<Rows> {
        statements::prepared::execute_many(&mut self.session, Source::stored(sql), rows)
    }

    /// The columns of a statement's result, without running it. Marks beyond `parameters` count as NULL. A statement whose
    /// columns only its run tells, such as COPY or CALL, is described by the one column `status`.
    pub fn describe(&mut self, sql: &str, parameters: &[ScalarValue]) -> Result<SchemaRef> {
        statements::prepared::describe(&mut self.session, &Source::stored(sql)?, parameters)
    }

    /// Runs one statement of a [`Script`](crate::Script). Its errors give their places in that script.
    pub fn execute_statement(&mut self, statement: &ScriptStatement) -> Result<Rows> {
        statements::execute(&mut self.session, Source::of_statement(statement), &[])
            .map_err(|error| placed_in(statement, error))
    }

    /// Runs one statement in a transaction that the caller began with the engine, so that SQL and the engine's calls commit
    /// together. The transaction is back in the `Option` afterwards. A statement that would end it, as defining an object
    /// does, fails.
    pub fn execute_within(
        &mut self,
        transaction: &mut Option<Transaction>,
        sql: &str,
        parameters: &[ScalarValue],
    ) -> Result<Rows> {
        self.session.swap_transaction(transaction);
        let outcome = self.execute(sql, parameters);
        self.session.swap_transaction(transaction);
        outcome
    }

    /// Commits a transaction that [`execute_within`](Self::execute_within) used, and does what its statements left for
    /// then, such as COPY's PURGE.
    pub fn commit_lent(&mut self, transaction: Transaction) -> Result<()> {
        self.session.commit_lent(transaction)
    }

    /// Does what the statements of a lent transaction left for after its commit. This is for a caller that has committed
    /// the transaction with the engine, in place of [`commit_lent`](Self::commit_lent).
    pub fn finish_lent(&mut self) {
        self.session.run_after_commit_hooks();
    }

    /// Has a thread that waits for a statement ask `is_interrupted` now and then, and cancel it on a yes.
    pub fn cancel_when(&mut self, is_interrupted: fn() -> bool) {
        self.session.executor.is_interrupted = Some(is_interrupted);
    }

    /// The current database and schema, as USE sets them.
    pub fn namespace(&self) -> (&str, &str) {
        (&self.session.namespace.database, &self.session.namespace.schema)
    }

    /// Whether BEGIN has started a transaction that has yet to end.
    pub fn in_transaction(&self) -> bool {
        self.session.in_transaction()
    }

    /// What cancels its statements.
    pub fn canceller(&self) -> Canceller {
        self.session.executor.canceller.clone()
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.session.database).finish()
    }
}

/// Runs `work` so that its statements can read rows of the caller's by name. `find` is asked once for each unqualified
/// name that no table, view or stream has, in upper case unless it was in quotes. Its batches must have types that a
/// table's columns can have. A view can't read them.
pub fn with_frames<T>(
    connection: &mut Connection,
    find: impl Fn(&str) -> Result<Option<(SchemaRef, Vec<RecordBatch>)>> + Send + Sync + 'static,
    work: impl FnOnce(&mut Connection) -> T,
) -> T {
    let outer = connection.session.frames.replace(Frames::new(Box::new(find)));
    let outcome = work(connection);
    connection.session.frames = outer;
    outcome
}
