//! What clients do with a prepared statement: ask for its columns, and run it for many sets of parameters.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use firndb_query::binder::{Binder, Input};
use firndb_query::syntax::{Source, Statement};

use super::{dispatch, recorded, writing};
use crate::Result;
use crate::execution::{Rows, StatementKind};
use crate::session::Session;

/// The columns of a statement's result. The session is left as it was.
pub(crate) fn describe(session: &mut Session, source: &Source, given: &[ScalarValue]) -> Result<SchemaRef> {
    session.executor.start_statement();
    let mut parameters = given.to_vec();
    parameters.resize(source.highest_parameter().max(given.len()), ScalarValue::Null);
    let columns = source.stack.run(|| columns_of(session, Input { source, parameters: &parameters }));
    session.take_notices();
    let ended = session.take_statement_id();
    columns.and_then(|columns| ended.map(|_| columns))
}

fn columns_of(session: &mut Session, input: Input) -> Result<SchemaRef> {
    let statement = Statement::parse(input.source)?;
    let only_reports = matches!(statement, Statement::Explain(_))
        || matches!(StatementKind::of(input.source), Some(StatementKind::Show | StatementKind::Describe));
    if only_reports {
        return Ok(dispatch(session, input)?.schema());
    }
    let mut binder = Binder::new(session, &session.snapshot()?, input);
    binder.is_described = true;
    match &statement {
        Statement::Query(query) => {
            let relation = binder.query(query)?;
            Ok(binder.output(relation)?.1)
        }
        statement if writing::counts_rows(statement) => {
            let names = writing::count_names(&mut binder, statement)?;
            let fields: Vec<_> = names.iter().map(|name| Field::new(name, DataType::Int64, true)).collect();
            Ok(Arc::new(Schema::new(fields)))
        }
        _ => Ok(Rows::executed()?.schema()),
    }
}

/// Runs a statement for each set of parameters, and remembers that as one statement.
pub(crate) fn execute_many(
    session: &mut Session,
    source: Result<Source>,
    sets: &[Vec<ScalarValue>],
) -> Result<Rows> {
    recorded(session, source, |session, source| {
        let statement = Statement::parse(source)?;
        if writing::counts_rows(&statement) {
            return writing::run_many(session, source, &statement, sets);
        }
        if session.in_transaction() {
            return each(session, source, sets);
        }
        session.begin()?;
        let outcome = each(session, source, sets).and_then(|rows| session.commit().map(|()| rows));
        outcome.inspect_err(|_| session.rollback())
    })
}

/// The result is that of the last set, with the rows that all of them affected.
fn each(session: &mut Session, source: &Source, sets: &[Vec<ScalarValue>]) -> Result<Rows> {
    let (mut last, mut affected) = (Rows::executed()?, sets.is_empty().then_some(0));
    for parameters in sets {
        session.executor.check_cancelled()?;
        // A query is computed as it is read, and its failure must undo the rest.
        last.try_for_each(|batch| batch.map(drop))?;
        last = dispatch(session, Input { source, parameters })?;
        affected = last.rows_affected().map(|rows| rows + affected.unwrap_or(0)).or(affected);
    }
    Ok(affected.into_iter().fold(last, Rows::affecting))
}
