//! Snowflake's functions. Each is looked up by its name in upper case, and turns typed arguments into an
//! expression of DataFusion's functions or of our own kernels.

mod arguments;
mod dates;
mod text;

use datafusion::logical_expr::{Expr, WindowFunctionDefinition};

use crate::Result;
use crate::values::{Context, Value};

/// Makes one call of an aggregate or window function, with the DISTINCT, ordering and window of the script's.
pub(crate) type Apply<'a> = dyn FnMut(WindowFunctionDefinition, Vec<Expr>) -> Result<Expr> + 'a;

/// A function of one row, or `None` if there is none of this name.
pub(crate) fn scalar(_name: &str, _arguments: &[Value], _context: &Context) -> Result<Option<Value>> {
    todo!()
}

/// An aggregate or window function, or `None` if there is none of this name. `COUNT(*)` has no arguments.
pub(crate) fn over_rows(
    _name: &str,
    _arguments: &[Value],
    _apply: &mut Apply,
    _context: &Context,
) -> Result<Option<Value>> {
    todo!()
}

/// Which argument of this function names a part of a date, and so may be a bare word. It arrives as text.
pub(crate) fn date_part_argument(_name: &str) -> Option<usize> {
    todo!()
}
