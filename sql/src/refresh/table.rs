//! One refresh of one dynamic table, as part of a transaction.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use firndb::layer::definitions::RefreshAction;
use firndb::layer::dynamic_tables;
use firndb::{Counts, ErrorKind, Transaction, code};
use firndb_query::Raise;
use firndb_query::binder::{Environment, MaintainedQuery};
use firndb_query::incremental::{Budget, Circuit, Evaluation, State, with_tables};

use super::method::{Method, choose, circuit_of, plan_hash};
use crate::objects::clustering;
use crate::objects::dynamic_tables::Dynamic;
use crate::objects::table_forms;
use crate::session::Session;
use crate::{Error, Result};

/// What a refresh did.
pub(super) struct Outcome {
    pub action: RefreshAction,
    pub reason: String,
    pub counts: Counts,
    /// What the table's progress must say of its plan from now on.
    pub plan: u64,
}

struct Work<'a> {
    session: &'a Session,
    table: &'a Dynamic,
    query: &'a MaintainedQuery,
    method: &'a Method,
}

/// Whether an error says nothing about the query, so that it must end the whole refresh and not count against a table.
pub(super) fn is_about_the_database(error: &Error) -> bool {
    error.is_cancelled()
        || matches!(error.kind(), ErrorKind::Conflict | ErrorKind::OutcomeUnknown | ErrorKind::NewerVersion)
}

/// Whether a source has changes that the table has yet to pass, even if they cancel.
pub(super) fn has_pending(table: &Dynamic) -> bool {
    dynamic_tables::source_streams(&table.table).iter().any(firndb::StreamInfo::has_data)
}

pub(super) fn refresh(
    session: &Session,
    transaction: &mut Transaction,
    table: &Dynamic,
    query: &MaintainedQuery,
) -> Result<Outcome> {
    let method = choose(
        session,
        transaction,
        |stream| dynamic_tables::source_changes(transaction, stream),
        table,
        query,
    )?;
    let (work, circuit) = (Work { session, table, query, method: &method }, circuit_of(table, query).ok());
    let mut outcome = Outcome {
        action: method.action,
        reason: method.reason.clone(),
        counts: Counts::default(),
        plan: plan_hash(table, query),
    };
    if outcome.action == RefreshAction::NoData {
        // Changes that cancel are passed all the same, or they would wake the runner for ever.
        if has_pending(table) {
            dynamic_tables::follow(transaction, &table.table, &query.sources)?;
        }
        return Ok(outcome);
    }
    if let Some(circuit) = circuit.filter(|_| method.action == RefreshAction::Incremental) {
        match transaction.atomically(|transaction| work.by_changes(transaction, circuit)) {
            Ok((counts, rows_read)) => {
                (outcome.counts, outcome.reason) =
                    (counts, format!("{}; {rows_read} were read", method.reason))
            }
            Err(error) if is_about_the_database(&error) => return Err(error),
            Err(error) => {
                (outcome.action, outcome.reason) =
                    (RefreshAction::Full, format!("working from the changes stopped: {}", error.cause()))
            }
        }
    }
    if outcome.action != RefreshAction::Incremental {
        let is_rebuilt = method.action == RefreshAction::Reinitialize || table.progress.plan.is_none();
        outcome.counts = work.in_full(transaction, circuit, is_rebuilt)?;
    }
    dynamic_tables::follow(transaction, &table.table, &query.sources)?;
    Ok(outcome)
}

impl Work<'_> {
    /// Gives the counts, and how many rows it read.
    fn by_changes(&self, transaction: &mut Transaction, circuit: &Circuit) -> Result<(Counts, usize)> {
        let (run, state) = (|plan| self.session.run(plan), State { transaction, owner: &self.table.table });
        let mut evaluation = Evaluation::new(&run, &self.method.sources, Some(state), self.method.budget);
        let (change, rows_read) = (evaluation.change(circuit)?, evaluation.rows_read());
        if change.is_empty() {
            return Ok((Counts::default(), rows_read));
        }
        let [removed, added] = change.removed_and_added(&self.query.stored_columns)?;
        let counts = dynamic_tables::change_rows(transaction, &self.table.table.name(), &removed, &added)?;
        Ok((
            counts.ok_or_else(|| {
                Error::new(code::EXECUTION, "the table lacks a row that the changes take away")
            })?,
            rows_read,
        ))
    }

    fn in_full(
        &self,
        transaction: &mut Transaction,
        circuit: Option<&Circuit>,
        is_rebuilt: bool,
    ) -> Result<Counts> {
        let (name, owner) = (self.table.table.name(), &self.table.table);
        if is_rebuilt {
            dynamic_tables::set_columns(transaction, &name, &self.query.columns)?;
            clustering::renew(transaction, owner)?;
            dynamic_tables::reset_states(
                transaction,
                owner,
                &circuit.map(Circuit::states).unwrap_or_default(),
            )?;
        }
        let plan = self.whole_plan(transaction, circuit)?;
        let plan = table_forms::sorted(&transaction.table(&name)?, plan, Some)?;
        let named = |batch: Result<RecordBatch>| {
            Ok(RecordBatch::try_new(Arc::clone(&self.query.stored_columns), batch?.into_parts().1)?)
        };
        Ok(dynamic_tables::replace_rows(transaction, &name, &mut self.session.run(plan)?.map(named))?)
    }

    /// A plan for all the table's rows. A circuit's reads the state, which is therefore filled first.
    fn whole_plan(&self, transaction: &mut Transaction, circuit: Option<&Circuit>) -> Result<LogicalPlan> {
        let sources = &self.method.sources;
        let Some(circuit) = circuit else {
            let unopened = || Error::new(code::INTERNAL, "A table under the query was not opened.");
            return with_tables(&self.query.plan, |id| {
                Ok(sources.get(&id).ok_or_else(unopened)?.table.clone())
            });
        };
        let (run, state) = (|plan| self.session.run(plan), State { transaction, owner: &self.table.table });
        Evaluation::new(&run, sources, Some(state), Budget { rows: usize::MAX, bytes: usize::MAX })
            .rebuild(circuit)
    }
}
