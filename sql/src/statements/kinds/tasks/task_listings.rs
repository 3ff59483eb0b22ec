//! SHOW TASKS, DESCRIBE TASK and TASK_HISTORY.

use std::cmp::Reverse;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use chrono::{DateTime, Utc};
use firndb::layer::locks;
use firndb::{Database, Snapshot};
use firndb_query::binder::Binder;
use serde_json::json;
use sqlparser::ast::Expr;

use crate::Result;
use crate::execution::Rows;
use crate::execution::listing::{Listing, either};
use crate::objects::tasks::{self, Due, Graph, Notes, Progress, Run, Source, State, SuspensionCause, Task};
use crate::session::Session;
use crate::statements::listings::entry::{Entry, OWNER};
use crate::statements::listings::history_filter::{HistoryFilter, Spelling};

const HISTORY: Spelling = Spelling {
    function: "TASK_HISTORY",
    name: "TASK_NAME",
    range: ["SCHEDULED_TIME_RANGE_START", "SCHEDULED_TIME_RANGE_END"],
    own: "ROOT_TASK_ID",
};

pub(super) fn shown_id(id: u64) -> String {
    format!("{id:016x}")
}

pub(crate) fn show(
    session: &Session,
    snapshot: &Snapshot,
    entries: &[Entry],
    is_terse: bool,
) -> Result<Rows> {
    let graph = Graph::of(snapshot);
    for (task, error) in &graph.unreadable {
        if entries.iter().any(|entry| entry.object.id() == task.id()) {
            session.notice(format!("A task is left out. {error}"));
        }
    }
    let tasks: Vec<_> =
        entries.iter().filter_map(|entry| Some((entry, graph.get(entry.object.id())?))).collect();
    let predecessors =
        |task| graph.predecessors(task).map(|before| before.object.name().to_string()).collect::<Vec<_>>();
    let start = Listing::of(&tasks)
        .time("created_on", |(entry, _)| entry.created())
        .text("name", |(entry, _)| entry.name())
        .when(is_terse, |listing| listing.null(&["kind"]))
        .when(!is_terse, |listing| listing.text("id", |(_, task)| shown_id(task.id())))
        .text("database_name", |(entry, _)| entry.database())
        .text("schema_name", |(entry, _)| entry.schema());
    if is_terse {
        return start.text("schedule", |(_, task)| task.definition.schedule.clone()).rows(session);
    }
    start
        .same(&["owner"], OWNER)
        .text("comment", |(entry, _)| entry.comment().unwrap_or_default())
        .text("warehouse", |(_, task)| task.definition.warehouse.clone())
        .text("schedule", |(_, task)| task.definition.schedule.clone())
        .text("predecessors", |(_, task)| json!(predecessors(task)).to_string())
        .text("state", |(_, task)| either(task.is_started(), "started", "suspended"))
        .text("definition", |(_, task)| task.definition.body.clone())
        .text("condition", |(_, task)| task.definition.condition.clone())
        .text("allow_overlapping_execution", |(_, task)| task.is_root().then(|| false.to_string()))
        .null(&["error_integration"])
        .time("last_committed_on", |(_, task)| task.definition.resumed)
        .time("last_suspended_on", |(_, task)| Some(task.definition.suspended?.time))
        .same(&["owner_role_type"], "ROLE")
        .text("config", |(_, task)| task.options.config.clone())
        .text("task_relations", |(_, task)| {
            let mut relations = json!({ "Predecessors": predecessors(task) });
            for (key, other) in
                [("FinalizerTask", graph.finalizer(task)), ("FinalizedRootTask", graph.finalized(task))]
            {
                if let Some(other) = other {
                    relations[key] = json!(other.object.name().to_string());
                }
            }
            relations.to_string()
        })
        .text("last_suspended_reason", |(_, task)| Some(reason(task.definition.suspended?.cause).to_owned()))
        .rows(session)
}

/// Whether the run that `progress` has under way will never end. A handle that can't take locks can't tell.
pub(crate) fn is_cut_off(database: &Database, task: &Task, progress: &Progress) -> bool {
    let Ok(Some(_lock)) = locks::try_lock(database, &task.object) else { return false };
    let present = database.snapshot().ok().and_then(|now| tasks::progress(&now, &task.object).ok());
    present.is_some_and(|present| present.ended == progress.ended)
}

/// A task's past runs, the one under way, and the next of its schedule.
fn runs_of(database: &Database, binder: &Binder, task: &Task) -> Result<Vec<(Run, Notes)>> {
    let snapshot = &binder.snapshot;
    let (mut runs, progress) =
        (tasks::noted_runs(snapshot, &task.object)?, tasks::progress(snapshot, &task.object)?);
    let running = progress.running.clone();
    let running =
        running.map(|run| if is_cut_off(database, task, &progress) { tasks::cut_off(run) } else { run });
    runs.extend(running.map(|run| (run, Notes::default())));
    if task.definition.schedule.is_some()
        && let Due::At(time) | Due::Now(_, time) = task.due(snapshot, &progress, binder.context.now)
    {
        runs.push((task.planned(task, Source::Schedule, time), Notes::default()));
    }
    Ok(runs)
}

/// The latest runs come first.
pub(crate) fn task_history(
    database: &Database,
    binder: &mut Binder,
    arguments: &[(Option<String>, &Expr)],
) -> Result<RecordBatch> {
    let (wanted, mut rows) = (HistoryFilter::of(binder, &HISTORY, arguments)?, Vec::new());
    let is_wanted = |(run, _): &(Run, Notes)| {
        wanted.has_entry(run.scheduled, run.has_failed())
            && wanted.own.as_ref().is_none_or(|root| *root == shown_id(run.root))
    };
    for task in Graph::of(&binder.snapshot).tasks.iter().filter(|task| wanted.has_object(&task.object.name()))
    {
        let runs = runs_of(database, binder, task)?.into_iter().rev().filter(is_wanted);
        rows.extend(runs.map(|(run, notes)| (Entry::of(task.object.clone()), run, notes)));
    }
    rows.sort_by_key(|(_, run, _)| Reverse(run.scheduled));
    rows.truncate(wanted.limit);
    let millis = |time: SystemTime| u64::try_from(DateTime::<Utc>::from(time).timestamp_millis()).ok();
    Listing::of(&rows)
        .text("QUERY_ID", |(_, run, _)| run.statement_id.clone())
        .text("NAME", |(task, ..)| task.name())
        .text("DATABASE_NAME", |(task, ..)| task.database())
        .text("SCHEMA_NAME", |(task, ..)| task.schema())
        .text("QUERY_TEXT", |(_, run, _)| run.body.clone())
        .text("CONDITION_TEXT", |(_, run, _)| run.condition.clone())
        .text("STATE", |(_, run, _)| tasks::state_name(run.state).to_owned())
        .text("ERROR_CODE", |(_, run, _)| Some(run.error.as_ref()?.code.clone()))
        .text("ERROR_MESSAGE", |(_, run, _)| Some(run.error.as_ref()?.message.clone()))
        .time("SCHEDULED_TIME", |(_, run, _)| Some(run.scheduled))
        .time("QUERY_START_TIME", |(_, run, _)| run.started)
        .time("COMPLETED_TIME", |(_, run, _)| run.completed)
        .text("ROOT_TASK_ID", |(_, run, _)| shown_id(run.root))
        .number("RUN_ID", |(_, run, _)| millis(run.scheduled))
        .text("RETURN_VALUE", |(.., notes)| notes.return_value.clone())
        .text("SCHEDULED_FROM", |(_, run, notes)| source(run.source, notes).to_owned())
        .number("ATTEMPT_NUMBER", |(.., notes)| notes.earlier_attempts + 1)
        .text("CONFIG", |(.., notes)| notes.config.clone())
        .text("GRAPH_RUN_GROUP_ID", |(_, run, _)| {
            (run.state != State::Scheduled).then(|| shown_id(run.group))
        })
        .batch()
}

fn reason(cause: SuspensionCause) -> &'static str {
    match cause {
        SuspensionCause::User => "USER_SUSPENDED",
        SuspensionCause::Failures => "SUSPENDED_DUE_TO_ERRORS",
        SuspensionCause::BecameRoot => "CHILD_BECAME_ROOT",
    }
}

fn source(source: Source, notes: &Notes) -> &'static str {
    match source {
        _ if notes.is_manual_retry => "MANUAL RETRY",
        _ if notes.earlier_attempts > 0 => "AUTOMATIC RETRY",
        Source::Schedule => "SCHEDULE",
        Source::Trigger => "TRIGGER",
        Source::Statement => "EXECUTE TASK",
    }
}
