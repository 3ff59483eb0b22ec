//! The statements about objects and settings.

mod alter;
mod columns;
mod constraints;
mod create;
mod describe;
mod drop;
mod entry;
mod listing;
mod lookup;
mod parameters;
mod settings;
mod show;
mod system;
mod table;
mod variables;

pub(crate) use system::system_view;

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
}

pub(crate) fn run(session: &mut Session, input: Input, command: &Command) -> Result<Rows> {
    match command {
        Command::Create(create) => create::run(session, input, create),
        Command::Drop { target, restrict } => drop::run(session, input, target, *restrict),
        Command::Alter { target, change } => alter::run(session, input, target, change),
        Command::Use { kind, name } => lookup::use_namespace(session, input, *kind, name),
        Command::Show(show) => show::run(session, input, show),
        Command::Describe { kind, name } => describe::run(session, input, *kind, name),
        Command::Set { names, values } => variables::set(session, input, names, values),
        Command::Unset(names) => variables::unset(session, names),
        Command::AlterSession(settings) => parameters::alter_session(session, input, settings),
        Command::NoEffect(statement) => {
            let reason = "Firn has no warehouses, roles, users or grants";
            session.notice(format!("{statement} has no effect here: {reason}."));
            Rows::executed()
        }
    }
}
