//! CREATE, ALTER and EXECUTE of tasks.

mod body;
pub(crate) mod run;
pub(crate) mod runtime;
pub(crate) mod task_listings;

use std::ops::RangeInclusive;

use firndb::layer::definitions::ObjectId;
use firndb::{Name, ObjectInfo, ObjectKind, Transaction, code, property};
use firndb_connectors::stages::confinement;
use firndb_query::Raise;
use firndb_query::binder::{Binder, Input, Namespace, parts_of_text, settings};
use firndb_query::syntax::{Setting, SettingValue, TaskChange, TaskCommand, watched_streams};
use sqlparser::ast::ObjectName;

use super::runnable;
use crate::execution::Rows;
use crate::objects::tasks::{
    self, Graph, LONGEST_TIMEOUT_MS, Progress, Schedule, SuspensionCause, Task, to_millisecond,
};
use crate::session::Session;
use crate::{Error, Result};

const KIND: ObjectKind = ObjectKind::Task;

#[rustfmt::skip]
const ABOUT_WAREHOUSES: &[&str] = &[
    "WAREHOUSE", "USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE", "SERVERLESS_TASK_MIN_STATEMENT_SIZE",
    "SERVERLESS_TASK_MAX_STATEMENT_SIZE", "TARGET_COMPLETION_INTERVAL",
];

pub(crate) fn run(session: &mut Session, input: Input, command: &TaskCommand) -> Result<Rows> {
    match command {
        TaskCommand::Create { name, if_taken, changes } => {
            runnable::create(session, input, (KIND, name, *if_taken), |_, binder, transaction, object| {
                change(binder, transaction, object, changes)
            })
        }
        TaskCommand::Alter { target, change: only } => {
            session.define(|session, transaction| {
                let mut binder = Binder::new(session, transaction, input);
                let Some(object) = runnable::find(&mut binder, target)? else { return Ok(()) };
                change(&mut binder, transaction, &object, std::slice::from_ref(only))
            })?;
            Rows::executed()
        }
        TaskCommand::SetReturnValue(value) => runtime::set_return_value(session, input, value),
        TaskCommand::Execute { name, is_retry } => {
            session.commit_implicitly()?;
            let snapshot = session.database.snapshot()?;
            let task = snapshot.object(KIND, Binder::new(session, &snapshot, input).name(KIND, name)?)?;
            run::execute(session, &task, *is_retry)?;
            Rows::status(format!("Task {} executed.", task.name().object()))
        }
        TaskCommand::EnableDependents(name) => {
            session.define(|session, transaction| {
                let mut binder = Binder::new(session, transaction, input);
                let name = session.namespace.qualify(KIND, parts_of_text(&binder.text(name)?)?);
                let (graph, start) = (Graph::of(transaction), transaction.object(KIND, name)?);
                let mut all = graph.descent(graph.require(&start)?).into_iter();
                all.try_for_each(|task| change(&mut binder, transaction, &task.object, &[TaskChange::Resume]))
            })?;
            Rows::executed()
        }
    }
}

fn change(
    binder: &mut Binder,
    transaction: &mut Transaction,
    object: &ObjectInfo,
    changes: &[TaskChange],
) -> Result<()> {
    let graph = Graph::of(transaction);
    let mut task = graph.require(object)?.clone();
    let (was_started, was_root, now) =
        (task.is_started(), task.is_root(), to_millisecond(binder.context.now));
    for change in changes {
        match change {
            TaskChange::Resume => task.definition.resumed = task.definition.resumed.or(Some(now)),
            TaskChange::Suspend => task.suspend(now, SuspensionCause::User),
            TaskChange::Settings(given) => {
                settings::refuse_repeats(given)?;
                given.iter().try_for_each(|setting| set(binder, transaction, &mut task, setting))?;
            }
            TaskChange::Body(text) => text.clone_into(&mut task.definition.body),
            TaskChange::When(text) => {
                text.as_deref().map(watched_streams).transpose()?;
                task.definition.condition.clone_from(text);
                // The task's streams may be created later, but any other fault is better known now.
                if let Err(error) = tasks::holds(binder, &task) {
                    match error.class() {
                        _ if runtime::is_outside_a_task(&error) => {}
                        code::BAD_ARGUMENT | code::NOT_FOUND => binder.notice(error.to_string()),
                        _ => return Err(error),
                    }
                }
            }
            TaskChange::AddAfter(names) | TaskChange::RemoveAfter(names) => {
                for name in names {
                    let before = predecessor(binder, &object.name(), name)?;
                    let (after, is_added) =
                        (&mut task.definition.after, matches!(change, TaskChange::AddAfter(_)));
                    if !is_added && !after.contains(&ObjectId(before.id())) {
                        let (name, before) = (object.name(), before.name());
                        return Err(Error::compilation(format!("Task {name} doesn't run after {before}.")));
                    }
                    after.retain(|id| id.0 != before.id());
                    after.extend(is_added.then(|| ObjectId(before.id())));
                }
            }
        }
    }
    if task.is_root() && !was_root {
        task.suspend(now, SuspensionCause::BecameRoot);
    }
    refuse_if_nothing_starts(&task)?;
    if !task.is_root() && (task.options.retries > 0 || task.options.config.is_some()) {
        return Err(Error::compilation(format!(
            "Task {} is no root, so it can't have CONFIG or TASK_AUTO_RETRY_ATTEMPTS.",
            object.name()
        )));
    }
    task.save(transaction)?;
    confinement::mark(transaction, object)?;
    Graph::of(transaction).check(&task)?;
    // What failed before says nothing of a task that has been mended or resumed.
    if task.is_started() && !(was_started && matches!(changes, [TaskChange::Resume])) {
        for Task { object, .. } in graph.descent(&task) {
            let progress = Progress { failures: 0, tried: None, ..tasks::progress(transaction, object)? };
            tasks::save_progress(transaction, object, &progress)?;
        }
    }
    Ok(())
}

/// A bare name is looked for beside the task.
fn predecessor(binder: &mut Binder, task: &Name, name: &ObjectName) -> Result<ObjectInfo> {
    let name = Namespace::of(task).qualify(KIND, binder.parts(name)?);
    Ok(binder.snapshot.object(KIND, name)?)
}

fn refuse_if_nothing_starts(task: &Task) -> Result<()> {
    let streams = task.definition.condition.as_deref().map(watched_streams).transpose()?.unwrap_or_default();
    if task.is_started() && task.is_root() && task.definition.schedule.is_none() && streams.is_empty() {
        return Err(Error::compilation(format!(
            "Task {} should have a SCHEDULE, AFTER or WHEN SYSTEM$STREAM_HAS_DATA(…) to be resumed.",
            task.object.name()
        )));
    }
    Ok(())
}

fn set(binder: &mut Binder, transaction: &mut Transaction, task: &mut Task, setting: &Setting) -> Result<()> {
    if let ("FINALIZE", Some(SettingValue::Word(root))) = (setting.name.as_str(), &setting.value) {
        task.options.finalizes = Some(ObjectId(predecessor(binder, &task.object.name(), root)?.id()));
        return Ok(());
    }
    let (text, definition) = (settings::text(binder, setting)?, &mut task.definition);
    let number = |range: RangeInclusive<u64>| {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        let parse = |text: &String| {
            let number = text.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| settings::bad_value(setting, text, &expected))
        };
        text.as_ref().map(parse).transpose()
    };
    match setting.name.as_str() {
        "COMMENT" => {
            transaction.set_property(KIND, task.object.name(), property::COMMENT, text.as_deref())?
        }
        "SCHEDULE" => {
            if let Some(text) = &text {
                text.parse::<Schedule>().map_err(|expected| settings::bad_value(setting, text, &expected))?;
            }
            (definition.schedule, definition.resumed) =
                (text, definition.resumed.and(Some(to_millisecond(binder.context.now))));
        }
        "SUSPEND_TASK_AFTER_NUM_FAILURES" => definition.most_failures = number(0..=u32::MAX.into())?,
        "USER_TASK_TIMEOUT_MS" => definition.timeout_ms = number(0..=LONGEST_TIMEOUT_MS)?,
        "USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS" => definition.trigger_seconds = number(1..=604_800)?,
        "TASK_AUTO_RETRY_ATTEMPTS" => task.options.retries = number(0..=30)?.unwrap_or(0),
        "CONFIG" => {
            let is_object =
                |text: &str| matches!(serde_json::from_str(text), Ok(serde_json::Value::Object(_)));
            if let Some(text) = text.as_ref().filter(|text| !is_object(text)) {
                return Err(settings::bad_value(setting, text, "a JSON object"));
            }
            task.options.config = text;
        }
        "FINALIZE" => {
            let name = text.map(|text| parts_of_text(&text)).transpose()?;
            let name = name.map(|parts| Namespace::of(&task.object.name()).qualify(KIND, parts));
            let root = name.map(|name| binder.snapshot.object(KIND, name)).transpose()?;
            task.options.finalizes = root.map(|root| ObjectId(root.id()));
        }
        "ALLOW_OVERLAPPING_EXECUTION" if !settings::flag(binder, setting)? => {}
        name if ABOUT_WAREHOUSES.contains(&name) => {
            binder.notice(format!("{name} has no effect here: a task runs in the process that starts it."));
            if name == "WAREHOUSE" {
                definition.warehouse = text.map(|text| text.to_uppercase());
            }
        }
        name => return Err(Error::unsupported(format_args!("TASK option {name}")).at(setting.place)),
    }
    Ok(())
}
