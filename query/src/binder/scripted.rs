//! The expressions of Snowflake Scripting, which name a block's variables.

use datafusion::logical_expr::lit;
use sqlparser::ast;

use super::Binder;
use crate::Result;
use crate::values::{Conversion, Type, Value};

impl Binder<'_> {
    /// The value of an expression in which variables need no colon, except in its subqueries.
    pub fn scripted(&mut self, expr: &ast::Expr) -> Result<Value> {
        let outer = std::mem::replace(&mut self.is_scripted, true);
        let value = self.constant(expr);
        self.is_scripted = outer;
        value
    }

    /// A constant as a constant of another type.
    pub fn cast_constant(&mut self, value: Value, ty: &Type) -> Result<Value> {
        let value = value.convert(ty, Conversion::Cast, &self.context)?;
        Ok(Value::new(lit(self.evaluate(value)?), ty.clone()))
    }

    /// Whether two constants are equal, as `=` has it.
    pub fn are_equal(&mut self, left: Value, right: Value) -> Result<bool> {
        let equal = crate::values::binary(left, &ast::BinaryOperator::Eq, right, &self.context)?;
        Ok(self.evaluate(equal)? == true.into())
    }

    /// The variable, or the field of a loop's row, that a name without a colon stands for.
    pub(super) fn bare_variable(&self, parts: &[String]) -> Option<(String, Value)> {
        let is_visible = self.is_scripted && self.frames.is_empty();
        parts.last().filter(|_| is_visible).cloned().zip(self.environment.script_variable(parts))
    }

    /// The variable that `:name` stands for. The parser drops the name's quotes. Stored text outlives any variable.
    pub(super) fn bound_variable(&self, mark: &str) -> Option<Value> {
        let name = mark.strip_prefix(':').filter(|_| !self.is_stored)?;
        [name.to_uppercase(), name.to_owned()]
            .into_iter()
            .find_map(|name| self.environment.script_variable(&[name]))
    }
}
