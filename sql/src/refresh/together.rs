//! Refreshing all the dynamic tables that are connected, in one transaction.
//!
//! They read one snapshot and commit together, so no reader sees two of them disagree. Only a table that is suspended, isn't
//! scheduled or has failed stays behind, with those that read it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use firndb::layer::definitions::{RefreshAction, RefreshProgress, RefreshState, RefreshTrigger, RunError};
use firndb::{Counts, ObjectInfo, Transaction, code};
use firndb_query::Raise;
use serde_json::json;

use super::graph::{Graph, Member};
use super::queries::query_of;
use super::table::{has_pending, is_about_the_database, refresh};
use crate::objects::dynamic_tables::{Dynamic, Refresh, action_word, record, state_word};
use crate::objects::event_tables::{Level, Outcome};
use crate::session::Session;
use crate::{Error, Result};

/// What became of one table.
pub(crate) struct Refreshed {
    pub table: ObjectInfo,
    pub refresh: Refresh,
    /// Why it failed, if it did.
    pub error: Option<Error>,
}

/// Refreshes the dynamic tables with these IDs and the rest of their graph, sources first, and records each refresh.
///
/// A table that fails keeps its rows, and is in the result like the others. A table with no new data is only there, and only
/// recorded, if a statement named it.
pub(crate) fn refresh_together(
    session: &Session,
    transaction: &mut Transaction,
    named: &[u64],
    trigger: RefreshTrigger,
) -> Result<Vec<Refreshed>> {
    let (graph, tables) = connected(session, transaction, named);
    // A statement also refreshes the suspended tables that those it names need.
    let needed = graph.upstream(named.iter().copied().filter(|_| trigger != RefreshTrigger::Scheduled));
    let (ordered, cyclic) = graph.in_order(&tables - &graph.held_back(&needed));
    let mut round = Round {
        session,
        trigger,
        data_time: session.database.now(),
        failures: BTreeMap::new(),
        all: Vec::new(),
    };
    for Member { table, sources, .. } in &ordered {
        session.executor.check_cancelled()?;
        match sources.iter().find_map(|source| round.failures.get(source)).cloned() {
            Some(error) => {
                round.fail(transaction, table, round.start(RefreshState::UpstreamFailed), error)?
            }
            None => round.attempt(
                transaction,
                table,
                needed.contains(&table.id()) && named.contains(&table.id()),
            )?,
        }
    }
    for Member { table, .. } in cyclic {
        let message = format!("Dynamic table {} reads itself, or a table that does.", table.table.name());
        round.fail(transaction, table, round.start(RefreshState::Failed), Error::compilation(message))?;
    }
    let woken_by: Vec<u64> = ordered.iter().flat_map(|member| &member.sources).copied().collect();
    round.all.iter().try_for_each(|refreshed| refreshed.outcome(&woken_by).record(transaction))?;
    Ok(round.all)
}

/// The tables that are connected to the named ones. Their queries may have other sources than their last refreshes had, so they
/// are bound until no more turn up.
fn connected(session: &Session, transaction: &Transaction, named: &[u64]) -> (Graph, BTreeSet<u64>) {
    let mut bound: BTreeSet<u64> = named.iter().copied().collect();
    loop {
        let graph = Graph::of(session, transaction, |id| bound.contains(&id));
        let tables = graph.connected(named.iter().copied());
        if tables.is_subset(&bound) {
            return (graph, tables);
        }
        bound.extend(tables);
    }
}

struct Round<'a> {
    session: &'a Session,
    trigger: RefreshTrigger,
    data_time: SystemTime,
    /// For each table that has failed, what those that read it are told.
    failures: BTreeMap<u64, Error>,
    all: Vec<Refreshed>,
}

impl Round<'_> {
    fn start(&self, state: RefreshState) -> Refresh {
        let (now, trigger, data_time) = (self.session.database.now(), self.trigger, self.data_time);
        let (action, counts) = (RefreshAction::NoData, Counts::default());
        Refresh {
            state,
            action,
            trigger,
            reason: None,
            data_time,
            started: now,
            completed: now,
            counts,
            error: None,
        }
    }

    fn attempt(&mut self, transaction: &mut Transaction, table: &Dynamic, is_asked_for: bool) -> Result<()> {
        let (session, start) = (self.session, self.start(RefreshState::Failed));
        // A source that was rebuilt a moment ago may have other columns now.
        let outcome = query_of(session, transaction, table).and_then(|query| {
            transaction.atomically(|transaction| refresh(session, transaction, table, &query))
        });
        let start = Refresh { completed: session.database.now(), ..start };
        let done = match outcome {
            Err(error) if is_about_the_database(&error) => return Err(error),
            Err(error) => return self.fail(transaction, table, start, error),
            Ok(done) => done,
        };
        if done.action == RefreshAction::NoData
            && !is_asked_for
            && table.progress.error.is_none()
            && !has_pending(table)
        {
            return Ok(());
        }
        let (state, reason) = (RefreshState::Succeeded, Some(done.reason));
        let refresh = Refresh { state, action: done.action, reason, counts: done.counts, ..start };
        record(
            transaction,
            table,
            RefreshProgress { plan: Some(done.plan), ..table.progress.clone() },
            &refresh,
        )?;
        self.all.push(Refreshed { table: ObjectInfo::clone(&table.table), refresh, error: None });
        Ok(())
    }

    fn fail(
        &mut self,
        transaction: &mut Transaction,
        table: &Dynamic,
        refresh: Refresh,
        error: Error,
    ) -> Result<()> {
        let for_readers = match refresh.state {
            RefreshState::UpstreamFailed => error.clone(),
            _ => {
                let message = format!(
                    "Dynamic table {}, which it reads, failed to refresh: {error}",
                    table.table.name()
                );
                Error::new(code::EXECUTION, message)
            }
        };
        self.failures.insert(table.id(), for_readers);
        let refresh = Refresh {
            error: Some(RunError { code: error.code().to_owned(), message: error.to_string() }),
            ..refresh
        };
        record(transaction, table, table.progress.clone(), &refresh)?;
        self.all.push(Refreshed { table: ObjectInfo::clone(&table.table), refresh, error: Some(error) });
        Ok(())
    }
}

impl Refreshed {
    fn outcome<'a>(&'a self, woken_by: &'a [u64]) -> Outcome<'a> {
        let Refresh { state, action, completed, error, .. } = &self.refresh;
        let level = match state {
            RefreshState::Succeeded => Level::Info,
            RefreshState::UpstreamFailed => Level::Warn,
            RefreshState::Failed => Level::Error,
        };
        let value = json!({
            "state": state_word(*state),
            "action": error.is_none().then(|| action_word(*action)),
            "message": error.as_ref().map(|error| &error.message),
        });
        Outcome { origin: &self.table, time: *completed, level, value, woken_by }
    }
}
