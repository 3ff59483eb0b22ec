//! The statements about dynamic tables. `refresh` does the work.

mod create;
pub(crate) mod listings;
pub(crate) mod options;

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use firndb::layer::definitions::{DynamicTable, RefreshMode, RefreshTrigger, Suspension, SuspensionCause};
use firndb::{ObjectInfo, ObjectKind, Snapshot, Transaction, code};
use firndb_query::Raise;
use firndb_query::binder::settings::Given;
use firndb_query::binder::{Binder, Environment, Input, MaintainedQuery};
use firndb_query::syntax::Target;

pub(crate) use create::NewDynamicTable;
pub(crate) use options::is_option;

use crate::execution::Rows;
use crate::objects::dynamic_tables::{Dynamic, action_word};
use crate::objects::{lookup, table_forms};
use crate::refresh::{Refreshed, explain, query_of, refresh_together};
use crate::session::Session;
use crate::{Error, Result};

/// Refuses a mode that promises what the query doesn't allow, and says why AUTO will have no choice.
fn check_mode(session: &Session, definition: &DynamicTable, query: &MaintainedQuery) -> Result<()> {
    let Err(construct) = &query.circuit else { return Ok(()) };
    match definition.mode {
        RefreshMode::Auto => {
            session.notice(format!("Each refresh will run the whole query, because it has {construct}."))
        }
        RefreshMode::Full => {}
        RefreshMode::Incremental | RefreshMode::Adaptive => {
            let message = format!(
                "A query with {construct} can't be refreshed incrementally. Use REFRESH_MODE = AUTO or FULL."
            );
            return Err(Error::new(code::UNSUPPORTED, message));
        }
    }
    Ok(())
}

/// The error of the first of the named tables that failed. The failures of others in their graph become notices.
fn first_failure(session: &Session, all: &[Refreshed], named: &[u64]) -> Option<Error> {
    let mut first = None;
    for (table, error) in
        all.iter().filter_map(|refreshed| Some((&refreshed.table, refreshed.error.clone()?)))
    {
        let error = error.within(format!("Dynamic table {} failed to refresh", table.name()));
        match first {
            None if named.contains(&table.id()) => first = Some(error),
            _ => session.notice(error.to_string()),
        }
    }
    first
}

/// ALTER … SET and UNSET, for the options that only a dynamic table has.
pub(crate) fn alter(
    session: &Session,
    binder: &mut Binder,
    transaction: &mut Transaction,
    object: &ObjectInfo,
    given: Given,
) -> Result<()> {
    let Some(mut table) = Dynamic::of(object)?.filter(|_| given.0.iter().any(is_option)) else {
        return Ok(());
    };
    options::apply(binder, &mut table.definition, given, false)?;
    if given.get("REFRESH_MODE").is_some() {
        check_mode(session, &table.definition, &*query_of(session, transaction, &table)?)?;
    }
    table.save(transaction)
}

pub(crate) fn set_suspended(
    session: &Session,
    transaction: &mut Transaction,
    object: &ObjectInfo,
    is_suspended: bool,
) -> Result<()> {
    let mut table = Dynamic::required(object)?;
    if is_suspended != table.definition.suspension.is_some() {
        let suspension = Suspension { time: session.database.now(), cause: SuspensionCause::User };
        (table.definition.suspension, table.progress.failures) = (is_suspended.then_some(suspension), 0);
        table.save(transaction)?;
    }
    Ok(())
}

fn named(session: &Session, snapshot: &Snapshot, input: Input, targets: &[Target]) -> Result<Vec<Dynamic>> {
    let (mut binder, mut tables) = (Binder::new(session, snapshot, input), Vec::new());
    for target in targets {
        let name = binder.name(ObjectKind::Table, &target.name)?;
        if !target.if_exists || session.find(snapshot, ObjectKind::Table, &name)?.is_some() {
            let object = lookup::get(session, snapshot, [ObjectKind::Table], &name)?;
            table_forms::require(&object, target.form)?;
            tables.push(Dynamic::required(&object)?);
        }
    }
    Ok(tables)
}

/// ALTER … REFRESH. A failure is committed to the history before it is raised.
pub(crate) fn refresh(session: &mut Session, input: Input, targets: &[Target]) -> Result<Rows> {
    if session.in_transaction() {
        let message = "A dynamic table can't be refreshed inside a transaction. Commit or roll back first.";
        return Err(Error::new(code::REFRESH_IN_TRANSACTION, message));
    }
    let (ids, all) = session.write(|session, transaction| {
        let ids: Vec<u64> = named(session, transaction, input, targets)?.iter().map(Dynamic::id).collect();
        let all = refresh_together(session, transaction, &ids, RefreshTrigger::Manual)?;
        Ok((ids, all))
    })?;
    first_failure(session, &all, &ids).map_or_else(|| listings::refreshed(session, &all), Err)
}

/// What a refresh of each table would do now, why, and by which rules.
pub(crate) fn explain_refresh(session: &Session, input: Input, targets: &[Target]) -> Result<Rows> {
    let (snapshot, mut lines) = (session.database.snapshot()?, Vec::new());
    for table in named(session, &snapshot, input, targets)? {
        let (action, reason, rules) = explain(session, &snapshot, &table)?;
        lines.push(format!("{}: {}, because {reason}", table.table.name(), action_word(action)));
        lines.extend(rules.lines().map(|line| format!("  {line}")));
    }
    Rows::of_columns([("plan", Arc::new(StringArray::from(lines)) as ArrayRef)])
}
