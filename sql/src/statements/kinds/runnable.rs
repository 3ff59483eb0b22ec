//! What the statements about tasks and pipes share.

use firndb::layer::{definitions, locks};
use firndb::{ObjectInfo, ObjectKind, Snapshot, Transaction};
use firndb_query::binder::{Binder, Input};
use firndb_query::syntax::{IfTaken, Target};
use sqlparser::ast::ObjectName;

use crate::Result;
use crate::execution::Rows;
use crate::objects::reserved;
use crate::objects::tasks::Graph;
use crate::session::Session;

/// Creates a task or a pipe with nothing set, for `define` to fill in.
pub(crate) fn create(
    session: &mut Session,
    input: Input,
    (kind, name, if_taken): (ObjectKind, &ObjectName, IfTaken),
    define: impl Fn(&Session, &mut Binder, &mut Transaction, &ObjectInfo) -> Result<()>,
) -> Result<Rows> {
    let status = session.define(|session, transaction| {
        let name = Binder::new(session, transaction, input).name(kind, name)?;
        reserved::refuse_reserved(transaction, kind, &name)?;
        let old = transaction.object(kind, &name).ok().filter(|old| old.name().object() == name.object());
        match (old, if_taken) {
            (Some(_), IfTaken::Keep) => {
                return Ok(format!("{} already exists, statement succeeded.", name.object()));
            }
            (Some(old), IfTaken::Alter) => {
                let object = blank_task(transaction, &old)?;
                define(session, &mut Binder::new(session, transaction, input), transaction, &object)?;
                return Ok(format!("{kind} {} successfully created or altered.", name.object()));
            }
            (Some(old), IfTaken::Replace) => {
                warn_of_orphans(session, transaction, &old)?;
                transaction.drop_object(kind, &name)?;
            }
            _ => {}
        }
        let object = match kind {
            ObjectKind::Pipe => definitions::create(transaction, &name, &definitions::Pipe::default())?,
            _ => definitions::create(transaction, &name, &definitions::Task::default())?,
        };
        define(session, &mut Binder::new(session, transaction, input), transaction, &object)?;
        Ok(format!("{kind} {} successfully created.", name.object()))
    })?;
    if if_taken == IfTaken::Replace {
        remove_dropped_locks(session);
    }
    Rows::status(status)
}

/// Unsets all that CREATE TASK can set. The task keeps its state, its history and the tasks that run after it.
fn blank_task(transaction: &mut Transaction, task: &ObjectInfo) -> Result<ObjectInfo> {
    let definitions::Task { resumed, suspended, .. } = definitions::read(task)?;
    transaction.set_property(task.kind(), task.name(), firndb::property::COMMENT, None)?;
    if definitions::attached::<definitions::TaskOptions>(task)?.is_some() {
        definitions::attach(transaction, task, &definitions::TaskOptions::default())?;
    }
    Ok(definitions::replace(
        transaction,
        task,
        &definitions::Task { resumed, suspended, ..Default::default() },
    )?)
}

pub(crate) fn remove_dropped_locks(session: &Session) {
    if let Err(error) = locks::remove_dropped(&session.database) {
        session
            .notice(format!("The lock file of a dropped task or pipe stays until the next VACUUM: {error}"));
    }
}

fn warn_of_orphans(session: &Session, snapshot: &Snapshot, old: &ObjectInfo) -> Result<()> {
    for child in Graph::of(snapshot).tasks.iter().filter(|task| task.after().any(|id| id == old.id())) {
        let (old, child) = (old.name(), child.object.name());
        session.notice(format!("Task {child} no longer runs after {old}: use ADD AFTER, and resume it."));
    }
    Ok(())
}

/// What an ALTER names, unless it is missing and may be.
pub(crate) fn find(binder: &mut Binder, target: &Target) -> Result<Option<ObjectInfo>> {
    let name = binder.name(target.kind, &target.name)?;
    match binder.snapshot.object(target.kind, name) {
        Err(error) if target.if_exists && error.kind() == firndb::ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?)),
    }
}
