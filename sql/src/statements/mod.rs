//! Running each statement in a session.
//!
//! Each folder imports only those before it:
//!
//! 1. `listings`: objects and columns as SHOW, DESCRIBE and the system's views list them.
//! 2. `writing`: INSERT, UPDATE, DELETE and MERGE.
//! 3. `copy`: COPY INTO, in both directions.
//! 4. `kinds`: what is particular to the statements about one kind of object.
//! 5. `session_settings`: USE, SET and ALTER SESSION.
//! 6. `verbs`: CREATE, ALTER, DROP, SHOW and DESCRIBE, as far as they are the same for all kinds.
//! 7. `ddl`: GET_DDL.
//! 8. `scripting`: blocks, CALL and EXECUTE IMMEDIATE.

mod builtins;
mod copy;
mod ddl;
pub(crate) mod event;
pub(crate) mod kinds;
mod listings;
pub(crate) mod prepared;
mod scripting;
pub(crate) mod session_settings;
mod verbs;
pub(crate) mod writing;

use std::time::Duration;

use datafusion::common::ScalarValue;
use firndb::{Database, code};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Input};
use firndb_query::syntax::{Source, Statement};

use crate::execution::{Rows, StatementKind};
use crate::session::Session;
use crate::session::results::KEPT_RESULT_BYTES;
use crate::{Error, Result};

/// Starts a session in `MAIN.PUBLIC`.
pub(crate) fn new_session(database: &Database) -> Result<Session> {
    Session::new(database.clone(), &builtins::BUILTINS)
}

/// Runs one statement, and remembers its ID and its result.
pub(crate) fn execute(
    session: &mut Session,
    source: Result<Source>,
    parameters: &[ScalarValue],
) -> Result<Rows> {
    recorded(session, source, |session, source| dispatch(session, Input { source, parameters }))
}

fn recorded(
    session: &mut Session,
    source: Result<Source>,
    run: impl FnOnce(&mut Session, &Source) -> Result<Rows> + Send,
) -> Result<Rows> {
    // A block's statements share its time, its cancellation and its notices.
    let (is_outermost, timeout) =
        (session.script.depth == 0, session_settings::parameters::statement_timeout(session));
    if is_outermost {
        session.executor.start_statement();
        session.executor.canceller.set_timeout(Some(timeout));
    }
    session.script.uncaught = None;
    let canceller = session.executor.canceller.clone();
    let outcome = source.and_then(|source| {
        let run = || run(session, &source);
        let mut rows = source.stack.run(|| firndb::cancellable(move || canceller.is_cancelled(), run))?;
        rows.kind = StatementKind::of(&source).unwrap_or(rows.kind);
        Ok((rows.prefetch(KEPT_RESULT_BYTES)?, rows))
    });
    let is_overdue = is_outermost && session.executor.canceller.set_timeout(None);
    let outcome =
        outcome.map_err(|error| if is_overdue && error.is_cancelled() { timed_out(timeout) } else { error });
    let notices = if is_outermost { session.take_notices() } else { Vec::new() };
    let id = session.take_statement_id();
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

fn timed_out(timeout: Duration) -> Error {
    let seconds = timeout.as_secs();
    let message = format!(
        "Statement reached its statement or warehouse timeout of {seconds} second(s) and was canceled."
    );
    Error::new(code::TIMEOUT, message)
}

fn dispatch(session: &mut Session, input: Input) -> Result<Rows> {
    let statement = Statement::parse(input.source)?;
    let changes_rows = matches!(
        statement,
        Statement::Insert(_)
            | Statement::Update(_)
            | Statement::Delete(_)
            | Statement::Merge(_)
            | Statement::Truncate { .. }
            | Statement::Load(_)
    );
    if !changes_rows || session.in_transaction() || session_settings::parameters::is_autocommit(session) {
        return run_statement(session, input, statement);
    }
    session.begin()?;
    let outcome = run_statement(session, input, statement);
    if outcome.is_err() {
        session.rollback();
    }
    outcome
}

fn run_statement(session: &mut Session, input: Input, statement: Statement) -> Result<Rows> {
    match statement {
        Statement::Query(query) => {
            let snapshot = session.snapshot()?;
            let mut binder = Binder::new(session, &snapshot, input);
            let relation = binder.query(&query)?;
            session.executor.query(&mut binder, relation)
        }
        Statement::Begin => {
            session.part_from_caller();
            session.begin().and_then(|()| Rows::executed())
        }
        Statement::Commit => {
            session.commit()?;
            session.rejoin();
            Rows::executed()
        }
        Statement::Rollback => {
            session.refuse_ending_others()?;
            session.rollback();
            session.rejoin();
            Rows::executed()
        }
        Statement::Scripted(statement) => scripting::run(session, input, &statement),
        Statement::Load(copy) => copy::run(session, input, &copy),
        Statement::Unload(copy) => copy::unload(session, input, &copy),
        Statement::Command(command) => verbs::run(session, input, &command),
        other => writing::run(session, input, &other),
    }
}
