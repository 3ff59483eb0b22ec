//! From a script to its statements, and from a statement's tokens to its tree.

mod alter;
mod blocks;
mod columns;
mod command;
mod copy;
mod create;
mod dialect;
mod files;
mod kinds;
mod limits;
mod maintenance;
mod options;
mod paths;
mod pipes;
mod reader;
mod script;
mod secrets;
mod show;
mod source;
mod statement;
mod tasks;
mod travel;

use datafusion::sql::sqlparser::ast;

pub(crate) use command::{
    Alteration, Assigned, Body, ColumnChange, ColumnDefault, ColumnDefinition, Command, Constraint,
    ConstraintKind, Create, IfTaken, Lifetime, NewColumn, Options, Show, Subject, TableBody, Target,
    ViewBody,
};
pub(crate) use copy::{CopyInto, Unload};
pub(crate) use files::{ExternalBody, FileCommand, FileVerb};
pub(crate) use limits::MOST_JOINS;
pub(crate) use options::{Setting, SettingValue};
pub(crate) use paths::StagePath;
pub(crate) use pipes::PipeCommand;
pub use script::{Script, ScriptStatement};
pub(crate) use secrets::without_secrets;
pub(crate) use source::Source;
pub(crate) use tasks::{TaskChange, TaskCommand, body_statements, watched_streams};

pub(crate) enum Statement {
    Query(Box<ast::Query>),
    Insert(Box<ast::Insert>),
    Update(Box<ast::Update>),
    Delete(Box<ast::Delete>),
    Merge(Box<ast::Merge>),
    Load(Box<CopyInto>),
    Unload(Box<Unload>),
    Truncate {
        table: ast::ObjectName,
        if_exists: bool,
    },
    /// Of a query or one of the statements above.
    Explain(Box<Statement>),
    Begin,
    Commit,
    Rollback,
    /// All that is about objects and settings, and not about rows.
    Command(Command),
}
