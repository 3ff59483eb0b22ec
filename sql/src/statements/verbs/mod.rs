//! The statements about objects and settings: which module runs each, and what is the same for all kinds of object.

mod alter;
mod clone;
mod create;
mod describe;
mod drop;
mod redefine;
mod show;

use firndb::ObjectKind;
use firndb::layer::stage_files;
use firndb_query::binder::Input;
use firndb_query::syntax::{Command, IfTaken, Setting};

use super::kinds::stages::{self, staged_files};
use super::kinds::tables::{delta_properties, history, indexes, maintenance, restore};
use super::kinds::{dynamic_tables, event_tables, external_tables, pipes, tasks};
use super::session_settings::{namespace, parameters, variables};
use crate::Result;
use crate::execution::Rows;
use crate::session::Session;

pub(crate) fn run(session: &mut Session, input: Input, command: &Command) -> Result<Rows> {
    let rows = dispatch(session, input, command)?;
    let may_free_folders = match command {
        Command::Create(create) => create.if_taken == IfTaken::Replace,
        other => matches!(other, Command::Drop { .. } | Command::Vacuum { is_dry_run: false, .. }),
    };
    if may_free_folders && let Err(error) = stage_files::remove_dropped(&session.database) {
        session.notice(format!("The files of a dropped stage stay until the next VACUUM: {error}"));
    }
    Ok(rows)
}

fn dispatch(session: &mut Session, input: Input, command: &Command) -> Result<Rows> {
    match command {
        Command::Files(command) => staged_files::run(session, input, command),
        Command::Refresh { target, path } => stages::refresh(session, input, target, path),
        Command::Create(create) => create::run(session, input, create),
        Command::Drop { target, restrict } => drop::run(session, input, target, *restrict),
        Command::CreateIndex { table, index, if_taken } => {
            indexes::create(session, input, table, index, *if_taken)
        }
        Command::DropIndex { table, index, if_exists } => {
            indexes::drop(session, input, table, index, *if_exists)
        }
        Command::Undrop(target) => drop::undo(session, input, target),
        Command::RefreshTables { targets, is_explained: false } => {
            dynamic_tables::refresh(session, input, targets)
        }
        Command::RefreshTables { targets, is_explained: true } => {
            dynamic_tables::explain_refresh(session, input, targets)
        }
        Command::Log { level, message } => event_tables::log(session, input, level, message),
        Command::Restore { table, to } => restore::run(session, input, table, to),
        Command::DescribeHistory { table, limit } => history::describe(session, input, table, *limit),
        Command::Optimize(table) => maintenance::optimize(session, input, table),
        Command::Vacuum { table, is_dry_run } => {
            maintenance::vacuum(session, input, table.as_ref(), *is_dry_run)
        }
        Command::ShowParameters { like, within } => {
            parameters::show(session, input, like.as_deref(), within.as_ref())
        }
        Command::ShowProperties { table, key } => {
            delta_properties::show(session, input, table, key.as_deref())
        }
        Command::Alter { target, change } => alter::run(session, input, target, change),
        Command::Use { kind, name } => namespace::run(session, input, *kind, name),
        Command::Show(show) => show::run(session, input, show),
        Command::Describe(target) => describe::run(session, input, target),
        Command::Set { names, values } => variables::set(session, input, names, values),
        Command::Unset(names) => variables::unset(session, names),
        Command::AlterSession(settings) => parameters::alter_session(session, input, settings),
        Command::Task(command) => tasks::run(session, input, command),
        Command::Pipe(command) => pipes::run(session, input, command),
        Command::Routine(command) => super::kinds::routines::run(session, input, command),
        Command::NoEffect(statement) => {
            let reason = "Firn has no warehouses, roles, users or grants";
            session.notice(format!("{statement} has no effect here: {reason}."));
            Rows::executed()
        }
    }
}

/// Whether the option is no plain property, but one that the code for this kind of object sees to.
fn is_special(kind: ObjectKind, is_dynamic: bool, setting: &Setting) -> bool {
    let special = match kind {
        _ if is_dynamic => return dynamic_tables::is_option(setting),
        ObjectKind::Stage => stages::OPTIONS,
        ObjectKind::Sequence => super::kinds::sequences::OPTIONS,
        ObjectKind::ExternalTable => external_tables::OPTIONS,
        _ => &[],
    };
    special.contains(&setting.name.as_str())
}
