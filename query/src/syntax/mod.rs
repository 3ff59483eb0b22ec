//! From a script to its statements, and from a statement's tokens to its tree.

#![expect(missing_docs, reason = "the tree's variants and fields are named for the clauses that they hold")]

mod alter;
mod blocks;
mod columns;
mod command;
mod copy;
mod create;
mod dialect;
mod events;
mod files;
mod indexes;
mod kinds;
mod limits;
mod maintenance;
mod options;
mod paths;
mod pipes;
mod plain_words;
mod reader;
mod routines;
mod script;
pub mod scripting;
mod secrets;
mod sequences;
mod show;
mod source;
mod statement;
mod tasks;
mod travel;

use sqlparser::ast;

pub use command::{
    Alteration, Assigned, Body, ColumnChange, ColumnDefault, ColumnDefinition, Command, Constraint,
    ConstraintKind, Create, IfTaken, IndexDefinition, Lifetime, NewColumn, Options, Show, Subject, TableBody,
    TableForm, Target, ViewBody,
};
pub use copy::{CopyInto, Unload};
pub use files::{ExternalBody, FileCommand, FileVerb, GivenPath};
pub(crate) use limits::MOST_JOINS;
pub use limits::Stack;
pub use options::{Setting, SettingValue};
pub use paths::{StageOwner, StagePath};
pub use pipes::PipeCommand;
pub use routines::{NewRoutine, RoutineCommand, Signature};
pub use script::{Script, ScriptStatement, placed_in};
pub(crate) use secrets::without_secrets;
pub use source::Source;
pub use tasks::{TaskChange, TaskCommand, body_statements, watched_streams};

pub enum Statement {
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
    /// EXPLAIN of a query, or of one of the statements above.
    Explain(Box<Statement>),
    Begin,
    Commit,
    Rollback,
    /// A block, a CALL or an EXECUTE IMMEDIATE.
    Scripted(Box<scripting::Scripted>),
    /// A statement about objects or settings, and not about rows.
    Command(Command),
}
