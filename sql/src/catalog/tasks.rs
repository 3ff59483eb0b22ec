//! CREATE, ALTER and EXECUTE of tasks.

use std::ops::RangeInclusive;

use datafusion::sql::sqlparser::ast::ObjectName;
use firndb::{Name, ObjectInfo, ObjectKind, Snapshot, Transaction, property};

use super::{settings, system};
use crate::binder::{Binder, Input, parts_of_text};
use crate::error::code;
use crate::session::{Namespace, Session};
use crate::syntax::{IfTaken, Setting, Target, TaskChange, TaskCommand, watched_streams};
use crate::tasks::{self, Graph, LONGEST_TIMEOUT_MS, Progress, Schedule, Task, to_millisecond};
use crate::{Error, Result, Rows};

const KIND: ObjectKind = ObjectKind::Task;

#[rustfmt::skip]
const ABOUT_WAREHOUSES: &[&str] = &[
    "WAREHOUSE", "USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE", "SERVERLESS_TASK_MIN_STATEMENT_SIZE",
    "SERVERLESS_TASK_MAX_STATEMENT_SIZE", "TARGET_COMPLETION_INTERVAL",
];

pub(super) fn run(session: &mut Session, input: Input, command: &TaskCommand) -> Result<Rows> {
    match command {
        TaskCommand::Create { name, if_taken, changes } => {
            create(session, input, (KIND, name, *if_taken), |binder, transaction, object| {
                Progress::create(transaction, object)?;
                change(binder, transaction, object, changes)
            })
        }
        TaskCommand::Alter { target, change: only } => {
            session.define(|session, transaction| {
                let mut binder = Binder::new(session, transaction, input);
                let Some(object) = find(&mut binder, target)? else { return Ok(()) };
                change(&mut binder, transaction, &object, std::slice::from_ref(only))
            })?;
            Rows::executed()
        }
        TaskCommand::Execute(name) => {
            session.commit_implicitly()?;
            let snapshot = session.database.snapshot()?;
            let task = snapshot.object(KIND, Binder::new(session, &snapshot, input).name(KIND, name)?)?;
            tasks::execute(session, &task)?;
            Rows::status(format!("Task {} executed.", task.name().object()))
        }
        TaskCommand::EnableDependents(name) => {
            session.define(|session, transaction| {
                let mut binder = Binder::new(session, transaction, input);
                let name = session.namespace.qualify(KIND, parts_of_text(&binder.text(name)?)?);
                let (graph, start) = (Graph::of(transaction)?, transaction.object(KIND, name)?);
                let mut all = graph.get(start.id()).into_iter().flat_map(|start| graph.descent(start));
                all.try_for_each(|task| change(&mut binder, transaction, &task.object, &[TaskChange::Resume]))
            })?;
            Rows::executed()
        }
    }
}

/// Creates a task or a pipe with nothing set, for `define` to fill in.
pub(super) fn create(
    session: &mut Session,
    input: Input,
    (kind, name, if_taken): (ObjectKind, &ObjectName, IfTaken),
    define: impl Fn(&mut Binder, &mut Transaction, &ObjectInfo) -> Result<()>,
) -> Result<Rows> {
    let status = session.define(|session, transaction| {
        let name = Binder::new(session, transaction, input).name(kind, name)?;
        system::refuse_reserved(transaction, kind, &name)?;
        let old = transaction.object(kind, &name).ok().filter(|old| old.name().object() == name.object());
        match (old, if_taken) {
            (Some(_), IfTaken::Keep) => {
                return Ok(format!("{} already exists, statement succeeded.", name.object()));
            }
            (Some(old), IfTaken::Replace) => {
                warn_of_orphans(session, transaction, &old)?;
                transaction.drop_object(kind, &name)?;
            }
            _ => {}
        }
        transaction.create_object(kind, &name, "{}")?;
        let object = transaction.object(kind, &name)?;
        define(&mut Binder::new(session, transaction, input), transaction, &object)?;
        Ok(format!("{kind} {} successfully created.", name.object()))
    })?;
    if if_taken == IfTaken::Replace {
        remove_dropped_locks(session);
    }
    Rows::status(status)
}

pub(super) fn remove_dropped_locks(session: &Session) {
    if let Err(error) = session.database.remove_dropped_locks() {
        session
            .notice(format!("The lock file of a dropped task or pipe stays until the next VACUUM: {error}"));
    }
}

fn warn_of_orphans(session: &Session, snapshot: &Snapshot, old: &ObjectInfo) -> Result<()> {
    for child in Graph::of(snapshot)?.tasks.iter().filter(|task| task.definition.after.contains(&old.id())) {
        let (old, child) = (old.name(), child.object.name());
        session.notice(format!("Task {child} no longer runs after {old}: use ADD AFTER, and resume it."));
    }
    Ok(())
}

/// What an ALTER names, unless it is missing and may be.
pub(super) fn find(binder: &mut Binder, target: &Target) -> Result<Option<ObjectInfo>> {
    let name = binder.name(target.kind, &target.name)?;
    match binder.snapshot.object(target.kind, name) {
        Err(error) if target.if_exists && error.kind() == firndb::ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?)),
    }
}

fn change(
    binder: &mut Binder,
    transaction: &mut Transaction,
    object: &ObjectInfo,
    changes: &[TaskChange],
) -> Result<()> {
    let graph = Graph::of(transaction)?;
    let Some(mut task) = graph.get(object.id()).cloned() else { return Ok(()) };
    let (was_started, was_root, now) =
        (task.is_started(), task.is_root(), to_millisecond(binder.context.now));
    for change in changes {
        match change {
            TaskChange::Resume => task.definition.resumed = task.definition.resumed.or(Some(now)),
            TaskChange::Suspend => task.suspend(now, "USER_SUSPENDED"),
            TaskChange::Settings(given) => {
                settings::refuse_repeats(given)?;
                given.iter().try_for_each(|setting| set(binder, transaction, &mut task, setting))?;
            }
            TaskChange::Body(text) => text.clone_into(&mut task.definition.body),
            TaskChange::When(text) => {
                text.as_deref().map(watched_streams).transpose()?;
                task.definition.condition.clone_from(text);
                // Its streams may be created later, but any other fault is better known now.
                if let Err(error) = tasks::holds(binder, &task) {
                    match error.code() {
                        code::BAD_ARGUMENT | code::NOT_FOUND => binder.session.notice(error.to_string()),
                        _ => return Err(error),
                    }
                }
            }
            TaskChange::AddAfter(names) | TaskChange::RemoveAfter(names) => {
                for name in names {
                    let before = predecessor(binder, &object.name(), name)?;
                    let (after, is_added) =
                        (&mut task.definition.after, matches!(change, TaskChange::AddAfter(_)));
                    if !is_added && !after.contains(&before.id()) {
                        let (name, before) = (object.name(), before.name());
                        return Err(Error::compilation(format!("Task {name} doesn't run after {before}.")));
                    }
                    after.retain(|id| *id != before.id());
                    after.extend(is_added.then(|| before.id()));
                }
            }
        }
    }
    if task.is_root() && !was_root {
        task.suspend(now, "CHILD_BECAME_ROOT");
    }
    refuse_if_nothing_starts(&task)?;
    task.save(transaction)?;
    Graph::of(transaction)?.check(&task)?;
    // What failed before says nothing of a task that has been mended or resumed.
    if task.is_started() && !(was_started && matches!(changes, [TaskChange::Resume])) {
        for Task { object, .. } in graph.descent(&task) {
            Progress { failures: 0, tried: None, ..Progress::of(transaction, object)? }
                .save(transaction, object)?;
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
        "ALLOW_OVERLAPPING_EXECUTION" if !settings::flag(binder, setting)? => {}
        name if ABOUT_WAREHOUSES.contains(&name) => {
            binder
                .session
                .notice(format!("{name} has no effect here: a task runs in the process that starts it."));
            if name == "WAREHOUSE" {
                definition.warehouse = text.map(|text| text.to_uppercase());
            }
        }
        name => return Err(Error::unsupported(format_args!("TASK option {name}")).at(setting.place)),
    }
    Ok(())
}
