//! Snowflake's types, and the conversions and operators between them.
//!
//! Every expression is typed as it is bound, and each conversion is put in then. So DataFusion only ever
//! sees operands that agree, and its own rules of coercion never come into play.

pub(crate) mod by_row;
mod kernel;
pub(crate) mod temporal;
mod types;

use std::time::SystemTime;

use arrow::array::timezone::Tz;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::BinaryOperator;

pub(crate) use kernel::{Kernel, fold};
pub(crate) use types::{Kind, MAX_PRECISION, Type};

use crate::error::code;
use crate::{Error, Result};

/// An expression and its type.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Value {
    pub expr: Expr,
    pub ty: Type,
}

/// What a statement's expressions know of their session.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    /// When the statement began, by the database's clock.
    pub now: SystemTime,
    pub zone: Tz,
    pub zone_name: String,
    pub database: String,
    pub schema: String,
}

/// How a value comes to be converted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conversion {
    /// By `CAST` or `::`, or by an operator or function that needs the type.
    Cast,
    /// By `TRY_CAST`: a value that doesn't fit becomes NULL.
    Try,
    /// By being stored in a column.
    Assign,
}

impl Value {
    pub fn new(expr: Expr, ty: Type) -> Self {
        Self { expr, ty }
    }

    pub fn constant(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        Self { ty: Type::from(value.data_type()), expr: Expr::Literal(value, None) }
    }

    /// A numeric literal, as the script spells it.
    pub fn number(_digits: &str) -> Result<Self> {
        todo!()
    }

    pub fn as_constant(&self) -> Option<&ScalarValue> {
        if let Expr::Literal(value, _) = &self.expr { Some(value) } else { None }
    }

    pub fn convert(self, _to: &Type, _how: Conversion, _context: &Context) -> Result<Self> {
        todo!()
    }

    /// The expression by which values of this one are grouped, ordered and told apart.
    pub fn into_key(self) -> Result<Expr> {
        todo!()
    }

    /// The value as a statement's result gives it.
    pub fn into_output(self, _context: &Context) -> Result<Self> {
        todo!()
    }
}

/// The type to which the branches of a CASE, a UNION or a column of VALUES are all converted.
pub(crate) fn common_type(_values: &[Value]) -> Result<Type> {
    todo!()
}

/// The values in one type in which DataFusion's comparisons give Snowflake's answers.
pub(crate) fn comparable(_values: Vec<Value>, _context: &Context) -> Result<Vec<Expr>> {
    todo!()
}

/// Arithmetic, `||`, comparisons, AND and OR.
pub(crate) fn binary(
    _left: Value,
    _operator: &BinaryOperator,
    _right: Value,
    _context: &Context,
) -> Result<Value> {
    todo!()
}

pub(crate) fn negative(_value: Value, _context: &Context) -> Result<Value> {
    todo!()
}

/// The error for a function or operator that doesn't take values of these types.
pub(crate) fn invalid_types<'a>(name: &str, values: impl IntoIterator<Item = &'a Value>) -> Error {
    let types: Vec<String> = values.into_iter().map(|value| value.ty.to_string()).collect();
    let message = format!("Invalid argument types for function '{name}': ({})", types.join(", "));
    Error::new(code::ARGUMENT_TYPES, message)
}
