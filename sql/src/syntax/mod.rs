//! From a script to its statements, and from a statement's tokens to its tree.

mod source;

use datafusion::sql::sqlparser::ast;

pub(crate) use source::Source;

use crate::Result;

pub(crate) enum Statement {
    Query(Box<ast::Query>),
    Insert(Box<ast::Insert>),
    Update(Box<ast::Update>),
    Delete(Box<ast::Delete>),
    Merge(Box<ast::Merge>),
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

pub(crate) enum Command {}

impl Statement {
    pub fn parse(_source: &Source) -> Result<Self> {
        todo!()
    }
}
