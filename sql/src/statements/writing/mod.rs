//! The statements that change rows. Each is planned as one query, whose batches go to one call of the engine.

mod change;
mod insert;
mod merge;
mod merge_key;
mod parameter_sets;
mod target;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::Int64Type;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use firndb::{Name, Transaction};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Input, Relation};
use firndb_query::syntax::{Source, Statement};

pub(crate) use target::Target;

use crate::execution::Rows;
use crate::session::Session;
use crate::{Error, Result};
use change::Change;
use insert::Insertion;

enum Write {
    Insert(Insertion),
    Change(Change),
    Truncate(Option<Target>),
}

impl Write {
    fn plan(binder: &mut Binder, statement: &Statement) -> Result<Self> {
        match statement {
            Statement::Insert(insert) => Insertion::plan(binder, insert).map(Self::Insert),
            Statement::Update(update) => Change::update(binder, update).map(Self::Change),
            Statement::Delete(delete) => Change::delete(binder, delete).map(Self::Change),
            Statement::Merge(merge) => Change::merge(binder, merge).map(Self::Change),
            Statement::Truncate { table, if_exists } => match Target::named(binder, table) {
                Err(error) if *if_exists && error.kind() == firndb::ErrorKind::NotFound => {
                    Ok(Self::Truncate(None))
                }
                target => target.map(Some).map(Self::Truncate),
            },
            _ => Err(Error::unsupported("EXPLAIN of this statement")),
        }
    }

    fn run(self, session: &Session, transaction: &mut Transaction) -> Result<Rows> {
        match self {
            Self::Insert(insertion) => insertion.run(session, transaction),
            Self::Change(change) => change.run(session, transaction),
            Self::Truncate(target) => {
                if let Some(target) = target {
                    transaction.truncate(&target.name)?;
                }
                Rows::executed()
            }
        }
    }
}

pub(crate) fn run(session: &mut Session, input: Input, statement: &Statement) -> Result<Rows> {
    if let Statement::Explain(statement) = statement {
        return explain(session, input, statement);
    }
    session.write(|session, transaction| run_in(session, transaction, input, statement))
}

fn run_in(
    session: &Session,
    transaction: &mut Transaction,
    input: Input,
    statement: &Statement,
) -> Result<Rows> {
    let mut binder = Binder::new(session, transaction, input);
    let write = Write::plan(&mut binder, statement)?;
    consume(transaction, &binder.streams)?;
    write.run(session, transaction)
}

/// Whether the statement's result is one row of counts.
pub(crate) fn counts_rows(statement: &Statement) -> bool {
    matches!(
        statement,
        Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_) | Statement::Merge(_)
    )
}

/// The names of the counts that a statement would give.
pub(crate) fn count_names(binder: &mut Binder, statement: &Statement) -> Result<Vec<String>> {
    Ok(match Write::plan(binder, statement)? {
        Write::Insert(insertion) => insertion.count_names(),
        Write::Change(change) => change.counts([0; 4]).iter().map(|(name, _)| (*name).to_owned()).collect(),
        Write::Truncate(_) => Vec::new(),
    })
}

/// Runs a statement that [counts rows](counts_rows) for each set of parameters, all or nothing, and sums its counts.
pub(crate) fn run_many(
    session: &mut Session,
    source: &Source,
    statement: &Statement,
    sets: &[Vec<ScalarValue>],
) -> Result<Rows> {
    if sets.is_empty() {
        let nulls = vec![ScalarValue::Null; source.highest_parameter()];
        let mut binder = Binder::new(session, &session.snapshot()?, Input { source, parameters: &nulls });
        let names = count_names(&mut binder, statement)?;
        return Rows::counts(&names.iter().map(|name| (name.as_str(), 0)).collect::<Vec<_>>(), 0);
    }
    session.write(|session, transaction| {
        let mut binder = Binder::new(session, transaction, Input { source, parameters: &sets[0] });
        if let Statement::Insert(insert) = statement
            && let Some(insertion) = Insertion::plan_many(&mut binder, insert, sets)?
        {
            consume(transaction, &binder.streams)?;
            return insertion.run(session, transaction);
        }
        let (mut sums, mut affected) = (Vec::<(String, u64)>::new(), 0);
        for parameters in sets {
            session.executor.check_cancelled()?;
            let rows = run_in(session, transaction, Input { source, parameters }, statement)?;
            affected += rows.rows_affected().unwrap_or(0);
            if sums.is_empty() {
                sums = rows.schema().fields().iter().map(|field| (field.name().clone(), 0)).collect();
            }
            for batch in rows {
                for ((_, sum), counts) in sums.iter_mut().zip(batch?.columns()) {
                    *sum += counts.as_primitive::<Int64Type>().values().iter().sum::<i64>().unsigned_abs();
                }
            }
        }
        Rows::counts(&sums.iter().map(|(name, sum)| (name.as_str(), *sum)).collect::<Vec<_>>(), affected)
    })
}

pub(crate) fn consume(transaction: &mut Transaction, streams: &[Name]) -> Result<()> {
    streams.iter().try_for_each(|stream| Ok(transaction.consume(stream).map(drop)?))
}

/// Appends a query's rows to a table, column by column, and consumes the streams that it read.
pub(crate) fn fill(
    session: &Session,
    transaction: &mut Transaction,
    table: &Name,
    rows: Relation,
    streams: &[Name],
) -> Result<u64> {
    consume(transaction, streams)?;
    let target = Target::of(&transaction.table(table)?);
    let values = target.assign(
        0..rows.attributes.len(),
        rows.outputs().map(|(_, value)| value).collect(),
        &session.context(),
    )?;
    let batches = session.executor.run(target.sorted(target.project(rows.plan, values)?)?)?;
    Ok(transaction.append(table, batches)?.inserted)
}

fn explain(session: &Session, input: Input, statement: &Statement) -> Result<Rows> {
    let mut binder = Binder::new(session, &session.snapshot()?, input);
    let plan: LogicalPlan = match statement {
        Statement::Query(query) => binder.query(query)?.plan,
        other => match Write::plan(&mut binder, other)? {
            Write::Insert(insertion) => insertion.into_plan()?,
            Write::Change(change) => change.plan,
            Write::Truncate(_) => return Err(Error::unsupported("EXPLAIN of this statement")),
        },
    };
    let steps = session.executor.explain(plan)?;
    Rows::of_columns([("plan", Arc::new(StringArray::from_iter_values(steps.lines())) as ArrayRef)])
}
