//! Working out a block's expressions, and giving their values to variables.

use datafusion::common::ScalarValue;
use firndb::code;
use firndb_query::Raise;
use firndb_query::binder::{Binder, Input, Relation};
use firndb_query::values::{Kind, Type, Value};
use sqlparser::ast::Expr;

use crate::execution::Rows;
use crate::session::Session;
use crate::{Error, Result};

/// Binds on the database as it is now. That is no statement of its own, so the next doesn't take its ID.
pub(super) fn bind<T>(
    session: &mut Session,
    input: Input,
    work: impl FnOnce(&mut Binder) -> Result<T>,
) -> Result<T> {
    let outcome = work(&mut Binder::new(session, &session.snapshot()?, input));
    session.take_statement_id().and(outcome)
}

pub(super) fn evaluate(session: &mut Session, input: Input, expr: &Expr) -> Result<Value> {
    bind(session, input, |binder| binder.scripted(expr))
}

pub(super) fn evaluate_as(
    session: &mut Session,
    input: Input,
    expr: &Expr,
    ty: &Type,
) -> Result<ScalarValue> {
    bind(session, input, |binder| {
        let value = binder.scripted(expr)?;
        binder.cast_constant(value, ty).map(|value| scalar(&value))
    })
}

/// The values of a USING.
pub(super) fn parameters(session: &mut Session, input: Input, using: &[Expr]) -> Result<Vec<ScalarValue>> {
    using.iter().map(|expr| Ok(scalar(&evaluate(session, input, expr)?))).collect()
}

/// Every value that a block holds is a constant.
pub(super) fn scalar(value: &Value) -> ScalarValue {
    value.as_constant().cloned().unwrap_or(ScalarValue::Null)
}

pub(super) fn null() -> Value {
    Value::constant(ScalarValue::Null)
}

/// Converts a value to its variable's type. A variable that was declared as a bare NULL gets its type now.
pub(super) fn assign(session: &mut Session, input: Input, name: &str, value: Value) -> Result<()> {
    let unknown =
        || Error::new(code::UNKNOWN_COLUMN, format!("invalid identifier '{name}': no variable has the name"));
    let ty = session.script.variable_mut(name).ok_or_else(unknown)?.ty.clone();
    let ty = if ty.kind() == Kind::Null { value.ty.widest() } else { ty };
    let value = bind(session, input, |binder| binder.cast_constant(value, &ty))?;
    *session.script.variable_mut(name).ok_or_else(unknown)? = value;
    Ok(())
}

/// A result of one row and one column.
pub(super) fn as_rows(session: &Session, column: &str, value: Value) -> Result<Rows> {
    let mut binder = Binder::without_statement(session, &session.snapshot()?);
    let row = binder.project(Relation::one_row()?.plan, [(column.to_owned(), value)])?;
    session.executor.query(&mut binder, row)
}
