//! Snowflake's functions. Each is looked up by its name in upper case, and turns typed arguments into an
//! expression of DataFusion's functions or of our own kernels.

mod aggregates;
mod arguments;
mod conditional;
mod context;
mod conversion;
mod dates;
mod distinct_floats;
mod hashing;
mod median;
mod moments;
mod number_format;
mod numeric;
mod random;
mod ranked;
mod sliding;
pub(crate) mod tally;
mod text;
mod variant;
mod windows;

use datafusion::logical_expr::{Expr, WindowFunctionDefinition};

use arguments::Arguments;
pub(crate) use dates::date_part_argument;

use crate::Result;
use crate::values::{Context, Value};

/// Makes one call of an aggregate or window function, with the DISTINCT, ordering and window of the script's.
pub(crate) type Apply<'a> = dyn FnMut(WindowFunctionDefinition, Vec<Expr>) -> Result<Expr> + 'a;

/// Makes a call if the function is one of its own.
type Family = fn(Arguments) -> Result<Option<Value>>;

/// A function of one row, or `None` if there is none of this name.
pub(crate) fn scalar(name: &str, arguments: &[Value], context: &Context) -> Result<Option<Value>> {
    // Dates come first: they take TRUNC and TO_CHAR when the first argument is theirs.
    let families: [Family; 9] = [
        |call| dates::call(call.name, call.values, call.context),
        |call| text::call(call.name, call.values, call.context),
        conditional::call,
        numeric::call,
        conversion::call,
        variant::call,
        hashing::call,
        random::call,
        context::call,
    ];
    let call = Arguments::new(name, arguments, context);
    families.iter().find_map(|family| family(call).transpose()).transpose()
}

/// An aggregate or window function, or `None` if there is none of this name. `COUNT(*)` has no arguments.
pub(crate) fn over_rows(
    name: &str,
    arguments: &[Value],
    apply: &mut Apply,
    context: &Context,
) -> Result<Option<Value>> {
    let call = Arguments::new(name, arguments, context);
    aggregates::call(call, apply)?.map_or_else(|| windows::call(call, apply), |value| Ok(Some(value)))
}
