//! Skeleton: the signatures that others call.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast;
use firndb::{Name, ObjectKind, Snapshot};

use crate::session::{Namespace, Session};
use crate::syntax::Source;
use crate::values::{Context, Type, Value};
use crate::{Result, Rows};

/// A statement as the caller gave it.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub source: &'a Source,
    pub parameters: &'a [ScalarValue],
}

pub(crate) struct Attribute {
    pub name: String,
    pub value: Value,
}

pub(crate) struct Relation {
    pub plan: LogicalPlan,
    pub attributes: Vec<Attribute>,
}

pub(crate) struct Binder<'a> {
    pub session: &'a Session,
    pub context: Context,
    /// Where names are looked for. A view's query is bound with the view's own.
    pub namespace: Namespace,
    /// The streams that the statement reads, by their full names.
    pub streams: Vec<Name>,
}

/// An identifier's name: in upper case, unless it is quoted.
pub(crate) fn spelled(identifier: &ast::Ident) -> String {
    if identifier.quote_style.is_some() { identifier.value.clone() } else { identifier.value.to_uppercase() }
}

impl<'a> Binder<'a> {
    pub fn new(session: &'a Session, _snapshot: &Snapshot, _input: Input<'a>) -> Self {
        Self {
            session,
            context: session.context(),
            namespace: session.namespace.clone(),
            streams: Vec::new(),
        }
    }

    pub fn query(&mut self, _query: &ast::Query) -> Result<Relation> {
        todo!()
    }

    /// Binds a stored view. Its property `columns`, if set, renames them: a `Name` with a part for each.
    pub fn view(&mut self, _view: &firndb::ObjectInfo) -> Result<Relation> {
        todo!()
    }

    /// The full name that a script means, with `IDENTIFIER(…)` worked out.
    pub fn name(&mut self, _kind: ObjectKind, _name: &ast::ObjectName) -> Result<Name> {
        todo!()
    }

    /// Binds an expression that reads no column.
    pub fn standalone(&mut self, _expr: &ast::Expr) -> Result<Value> {
        todo!()
    }

    /// Works out such an expression, running its subqueries. The result's `as_constant` is `Some`.
    pub fn constant(&mut self, _expr: &ast::Expr) -> Result<Value> {
        todo!()
    }

    /// The same, converted to a type.
    pub fn constant_as(&mut self, _expr: &ast::Expr, _ty: &Type) -> Result<ScalarValue> {
        todo!()
    }

    pub fn rows(&mut self, _relation: Relation) -> Result<Rows> {
        todo!()
    }
}
