//! The statements about objects and settings.

mod alter;
mod clone;
mod column_changes;
mod columns;
mod constraints;
mod create;
mod defaults;
mod describe;
mod drop;
mod entry;
mod external_table;
mod file_format;
mod file_streams;
mod history;
pub(crate) mod listing;
pub(crate) mod lookup;
mod maintenance;
mod parameters;
mod pipes;
mod properties;
mod restore;
pub(crate) mod settings;
mod show;
mod stage;
mod staged_files;
mod stream;
mod system;
mod table;
mod task_listings;
mod tasks;
mod variables;
mod view;
pub(crate) mod view_streams;

pub(crate) use pipes::pipe_status;
pub(crate) use stream::NewStream;
pub(crate) use system::system_view;
pub(crate) use task_listings::{is_cut_off, task_history};

use crate::binder::Input;
use crate::session::Session;
use crate::syntax::Command;
use crate::{Result, Rows};

/// The properties that only SQL reads.
mod key {
    pub const CLUSTER_BY: &str = "cluster_by";
    pub const SECURE: &str = "secure";
    pub const TRANSIENT: &str = "transient";
    /// The statement that created a view.
    pub const STATEMENT: &str = "statement";
    /// A view's column names.
    pub const COLUMNS: &str = "columns";
    /// Followed by the name of a view's column.
    pub const COLUMN_COMMENT: &str = "comment.";
    /// Followed by a constraint's name.
    pub const CONSTRAINT: &str = "constraint.";

    /// Whether the key is one of these or the engine's own, which TBLPROPERTIES neither shows nor sets.
    pub fn is_internal(key: &str) -> bool {
        let key = key.to_lowercase();
        [CLUSTER_BY, SECURE, TRANSIENT, STATEMENT, COLUMNS].contains(&key.as_str())
            || [COLUMN_COMMENT, CONSTRAINT, "firn."].iter().any(|start| key.starts_with(start))
    }
}

pub(crate) fn run(session: &mut Session, input: Input, command: &Command) -> Result<Rows> {
    let rows = dispatch(session, input, command)?;
    let may_free_folders = match command {
        Command::Create(create) => create.if_taken == crate::syntax::IfTaken::Replace,
        other => matches!(other, Command::Drop { .. } | Command::Vacuum { is_dry_run: false, .. }),
    };
    if may_free_folders && let Err(error) = crate::stages::remove_dropped_folders(&session.database) {
        session.notice(format!("The files of a dropped stage stay until the next VACUUM: {error}"));
    }
    Ok(rows)
}

fn dispatch(session: &mut Session, input: Input, command: &Command) -> Result<Rows> {
    match command {
        Command::Files(command) => staged_files::run(session, input, command),
        Command::Refresh { target, path } => stage::refresh(session, input, target, path),
        Command::Create(create) => create::run(session, input, create),
        Command::Drop { target, restrict } => drop::run(session, input, target, *restrict),
        Command::Undrop { kind, name } => drop::undo(session, input, *kind, name),
        Command::Restore { table, to } => restore::run(session, input, table, to),
        Command::DescribeHistory { table, limit } => history::describe(session, input, table, *limit),
        Command::Optimize(table) => maintenance::optimize(session, input, table),
        Command::Vacuum { table, is_dry_run } => {
            maintenance::vacuum(session, input, table.as_ref(), *is_dry_run)
        }
        Command::ShowParameters { like, within } => {
            parameters::show(session, input, like.as_deref(), within.as_ref())
        }
        Command::ShowProperties { table, key } => properties::show(session, input, table, key.as_deref()),
        Command::Alter { target, change } => alter::run(session, input, target, change),
        Command::Use { kind, name } => lookup::use_namespace(session, input, *kind, name),
        Command::Show(show) => show::run(session, input, show),
        Command::Describe { kind, name } => describe::run(session, input, *kind, name),
        Command::Set { names, values } => variables::set(session, input, names, values),
        Command::Unset(names) => variables::unset(session, names),
        Command::AlterSession(settings) => parameters::alter_session(session, input, settings),
        Command::Task(command) => tasks::run(session, input, command),
        Command::Pipe(command) => pipes::run(session, input, command),
        Command::NoEffect(statement) => {
            let reason = "Firn has no warehouses, roles, users or grants";
            session.notice(format!("{statement} has no effect here: {reason}."));
            Rows::executed()
        }
    }
}
