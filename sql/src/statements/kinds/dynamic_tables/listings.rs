//! SHOW DYNAMIC TABLES, DYNAMIC_TABLE_REFRESH_HISTORY, and the result of a refresh.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use firndb::layer::definitions::{RefreshAction, RefreshMode, RefreshTrigger};
use firndb::layer::dynamic_tables;
use firndb::{Counts, Name, ObjectInfo, Snapshot};
use firndb_query::binder::{Binder, NamedArguments};
use serde_json::json;

use super::options::{mode_word, shown_lag};
use crate::Result;
use crate::execution::Rows;
use crate::execution::listing::{Listing, either};
use crate::objects::dynamic_tables::{Dynamic, action_word, refreshes, state_word};
use crate::refresh::{Graph, Refreshed, circuit_of, query_of};
use crate::session::Session;
use crate::statements::listings::entry::{Entry, OWNER};
use crate::statements::listings::history_filter::{HistoryFilter, Spelling};

const HISTORY: Spelling = Spelling {
    function: "DYNAMIC_TABLE_REFRESH_HISTORY",
    name: "NAME",
    range: ["DATA_TIMESTAMP_START", "DATA_TIMESTAMP_END"],
    own: "NAME_PREFIX",
};

pub(crate) fn show(session: &Session, snapshot: &Snapshot, entries: &[Entry]) -> Result<Rows> {
    let graph = Graph::of(session, snapshot, |_| false);
    for (_, error) in
        graph.unreadable.iter().filter(|(table, _)| entries.iter().any(|it| it.object.id() == table.id()))
    {
        session.notice(format!("A dynamic table is left out. {error}"));
    }
    let held_back = graph.held_back(&BTreeSet::new());
    let describe = |(entry, id)| {
        let table = &graph.members.get(&id)?.table;
        let query =
            query_of(session, snapshot, table).ok().filter(|_| table.definition.mode != RefreshMode::Full);
        Some((entry, table, query.and_then(|query| circuit_of(table, &query).err())))
    };
    let tables: Vec<(&Entry, &Dynamic, Option<String>)> =
        entries.iter().map(|entry| (entry, entry.object.id())).filter_map(describe).collect();
    let mode = |table: &Dynamic, is_forced_to_full: bool| match table.definition.mode {
        _ if is_forced_to_full => RefreshMode::Full,
        RefreshMode::Auto => RefreshMode::Adaptive,
        mode => mode,
    };
    Listing::of(&tables)
        .time("created_on", |(entry, ..)| entry.created())
        .text("name", |(entry, ..)| entry.name())
        .text("database_name", |(entry, ..)| entry.database())
        .text("schema_name", |(entry, ..)| entry.schema())
        .text("cluster_by", |(entry, ..)| entry.cluster_by().unwrap_or_default())
        .number("rows", |(entry, ..)| entry.rows())
        .number("bytes", |(entry, ..)| entry.bytes())
        .same(&["owner"], OWNER)
        .text("target_lag", |(_, table, _)| shown_lag(&table.definition))
        .text("scheduler", |(_, table, _)| either(table.definition.is_scheduled, "ENABLE", "DISABLE"))
        .text("refresh_mode", |(_, table, reason)| mode_word(mode(table, reason.is_some())).to_owned())
        .text("refresh_mode_reason", |(.., reason)| reason.clone())
        .text("warehouse", |(_, table, _)| table.definition.warehouse.clone())
        .text("comment", |(entry, ..)| entry.comment().unwrap_or_default())
        .text("text", |(_, table, _)| table.definition.statement.clone())
        .text("automatic_clustering", |(entry, ..)| either(entry.is_clustered(), "ON", "OFF"))
        .text("scheduling_state", |(_, table, _)| {
            either(held_back.contains(&table.id()), "SUSPENDED", "RUNNING")
        })
        .time("last_suspended_on", |(_, table, _)| Some(table.definition.suspension?.time))
        .flag("is_replica", |_| false)
        .flag("is_iceberg", |_| false)
        .time("data_timestamp", |(_, table, _)| table.progress.data_time)
        .same(&["owner_role_type"], "ROLE")
        .null(&["immutable_where", "execute_as_user"])
        .rows(session)
}

/// An update counts as a delete and an insert, as in Snowflake, and by itself too.
fn statistics(counts: Counts) -> String {
    let Counts { inserted, updated, deleted, .. } = counts;
    json!({ "numDeletedRows": deleted + updated, "numInsertedRows": inserted + updated, "numUpdatedRows": updated }).to_string()
}

/// A row for each table that `ALTER … REFRESH` brought up to date.
pub(super) fn refreshed(session: &Session, all: &[Refreshed]) -> Result<Rows> {
    let done: Vec<_> = all.iter().filter(|it| it.error.is_none()).collect();
    let with_data = done.iter().filter(|it| it.refresh.action != RefreshAction::NoData).count() as u64;
    Listing::of(&done)
        .text("dt_name", |it| it.table.name().to_string())
        .text("statistics", |it| match it.refresh.action {
            RefreshAction::NoData => "No new data".to_owned(),
            _ => statistics(it.refresh.counts),
        })
        .number("refreshed_dt_count", |_| with_data)
        .time("data_timestamp", |it| Some(it.refresh.data_time))
        .text("refresh_action", |it| action_word(it.refresh.action).to_owned())
        .rows(session)
}

/// The latest refreshes come first.
pub(crate) fn refresh_history(binder: &mut Binder, arguments: &NamedArguments) -> Result<RecordBatch> {
    let (wanted, mut rows) = (HistoryFilter::of(binder, &HISTORY, arguments)?, Vec::new());
    let prefix = wanted.own.as_deref().unwrap_or_default().to_uppercase();
    let is_wanted =
        |name: Name| wanted.has_object(&name) && name.to_string().to_uppercase().starts_with(&prefix);
    let mut tables = dynamic_tables::all(&binder.snapshot);
    tables.sort_by_cached_key(|table| table.name());
    for table in tables.iter().filter(|table| is_wanted(table.name())) {
        let (entry, lag) = (Entry::of(ObjectInfo::clone(table)), Dynamic::required(table)?.lag());
        let own = refreshes(&binder.snapshot, table)?
            .into_iter()
            .rev()
            .filter(|refresh| wanted.has_entry(refresh.data_time, refresh.error.is_some()));
        rows.extend(own.map(|refresh| (entry.clone(), lag, refresh)));
    }
    rows.sort_by_key(|(.., refresh)| Reverse(refresh.data_time));
    rows.truncate(wanted.limit);
    let trigger = |trigger| match trigger {
        RefreshTrigger::Scheduled => "SCHEDULED",
        RefreshTrigger::Manual => "MANUAL",
        RefreshTrigger::Creation => "CREATION",
    };
    Listing::of(&rows)
        .text("NAME", |(table, ..)| table.name())
        .text("SCHEMA_NAME", |(table, ..)| table.schema())
        .text("DATABASE_NAME", |(table, ..)| table.database())
        .text("STATE", |(.., it)| state_word(it.state).to_owned())
        .text("STATE_CODE", |(.., it)| {
            it.error.as_ref().map_or_else(|| "SUCCESS".to_owned(), |error| error.code.clone())
        })
        .text("STATE_MESSAGE", |(.., it)| Some(it.error.as_ref()?.message.clone()))
        .null(&["QUERY_ID"])
        .time("DATA_TIMESTAMP", |(.., it)| Some(it.data_time))
        .time("REFRESH_START_TIME", |(.., it)| Some(it.started))
        .time("REFRESH_END_TIME", |(.., it)| Some(it.completed))
        .time("COMPLETION_TARGET", |(_, lag, it)| it.data_time.checked_add((*lag)?))
        .text("QUALIFIED_NAME", |(table, ..)| table.full_name.to_string())
        .object("STATISTICS", |(.., it)| statistics(it.counts))
        .text("REFRESH_ACTION", |(.., it)| it.error.is_none().then(|| action_word(it.action).to_owned()))
        .text("REINIT_REASON", |(.., it)| {
            it.reason.clone().filter(|_| it.action == RefreshAction::Reinitialize)
        })
        .text("REFRESH_TRIGGER", |(.., it)| trigger(it.trigger).to_owned())
        .number("TARGET_LAG_SEC", |(_, lag, _)| lag.map(|lag| lag.as_secs()))
        .text("REFRESH_REASON", |(.., it)| it.reason.clone())
        .batch()
}
