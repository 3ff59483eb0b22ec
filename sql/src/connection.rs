//! The way in: SQL and parameters to Arrow batches.

use std::fmt;

use datafusion::common::ScalarValue;
use firndb::{Database, Transaction};

use crate::binder::{Binder, Input};
use crate::error::code;
use crate::results::KEPT_RESULT_BYTES;
use crate::session::Session;
use crate::syntax::{Source, Statement};
use crate::{Canceller, Error, Result, Rows, ScriptStatement, catalog, writing};

/// A session of SQL on a database: its current schema, variables, temporary tables and open transaction.
///
/// Dropping it rolls that transaction back. Its calls block, so async code makes them on a thread meant for that.
pub struct Connection {
    pub(crate) session: Session,
}

impl Connection {
    /// Starts a session in `MAIN.PUBLIC`.
    pub fn new(database: &Database) -> Result<Self> {
        crate::attach(database);
        Ok(Self { session: Session::new(database.clone())? })
    }

    pub(crate) fn of(session: Session) -> Self {
        Self { session }
    }

    /// Runs one statement. `parameters` are the values of its `?` marks, or of `:1`, `:2` and so on.
    pub fn execute(&mut self, sql: &str, parameters: &[ScalarValue]) -> Result<Rows> {
        self.run(Source::stored(sql), parameters)
    }

    /// Runs one statement of a [`Script`](crate::Script). Its errors give their places in that script.
    pub fn execute_statement(&mut self, statement: &ScriptStatement) -> Result<Rows> {
        // The parser has no place to give for a statement that stops too soon.
        let placed =
            |error: Error| if error.code() == code::SYNTAX { error.at(statement.end) } else { error };
        self.run(Source::new(statement.text(), statement.start), &[]).map_err(placed)
    }

    /// Runs one statement in the caller's transaction. One that would end it, as defining an object does, fails.
    #[doc(hidden)]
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

    /// Commits that transaction, and does what its statements left for then.
    #[doc(hidden)]
    pub fn commit_lent(&mut self, transaction: Transaction) -> Result<()> {
        self.session.commit_lent(transaction)
    }

    /// Has a thread that waits for a statement ask `is_interrupted` now and then, and cancel it on a yes.
    #[doc(hidden)]
    pub fn cancel_when(&mut self, is_interrupted: fn() -> bool) {
        self.session.executor.is_interrupted = Some(is_interrupted);
    }

    /// The current database and schema, as USE sets them.
    #[doc(hidden)]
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

    fn run(&mut self, source: Result<Source>, parameters: &[ScalarValue]) -> Result<Rows> {
        let session = &mut self.session;
        session.executor.start_statement();
        let canceller = session.executor.canceller.clone();
        let outcome = source.and_then(|source| {
            let run = || dispatch(session, Input { source: &source, parameters });
            let mut rows = source.stack.run(|| firndb::cancellable(move || canceller.is_cancelled(), run))?;
            Ok((rows.prefetch(KEPT_RESULT_BYTES)?, rows))
        });
        let (id, notices) = (session.take_statement_id(), session.take_notices());
        let id = match id {
            Ok(id) => id.to_string(),
            Err(error) => return outcome.and(Err(error)),
        };
        let kept = outcome.as_ref().ok().and_then(|(whole, rows)| Some((rows.schema(), whole.clone()?)));
        session.results.push(id.clone(), kept);
        let (_, mut rows) = outcome?;
        (rows.statement_id, rows.notices) = (id, notices);
        Ok(rows)
    }
}

fn dispatch(session: &mut Session, input: Input) -> Result<Rows> {
    match Statement::parse(input.source)? {
        Statement::Query(query) => {
            let snapshot = session.snapshot()?;
            let mut binder = Binder::new(session, &snapshot, input);
            let relation = binder.query(&query)?;
            binder.rows(relation)
        }
        Statement::Begin => session.begin().and_then(|()| Rows::executed()),
        Statement::Commit => session.commit().and_then(|()| Rows::executed()),
        Statement::Rollback => {
            session.refuse_ending_lent()?;
            session.rollback();
            Rows::executed()
        }
        Statement::Load(copy) => crate::copy::run(session, input, &copy),
        Statement::Unload(copy) => crate::copy::unload(session, input, &copy),
        Statement::Command(command) => catalog::run(session, input, &command),
        other => writing::run(session, input, &other),
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.session.database).finish()
    }
}
