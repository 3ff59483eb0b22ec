//! Running blocks, CALL and EXECUTE IMMEDIATE.

mod call;
mod faults;
mod loops;
mod row_sets;
mod steps;
mod values;

use firndb::code;
use firndb_query::Raise;
use firndb_query::binder::Input;
use firndb_query::syntax::Source;
use firndb_query::syntax::scripting::Scripted;
use firndb_query::values::Type;
use sqlparser::ast::Expr;

use crate::execution::Rows;
use crate::session::Session;
use crate::{Error, Result, statements};
use steps::Returned;

/// How many blocks, CALLs and EXECUTE IMMEDIATEs may run one within another.
const DEEPEST: usize = 64;

pub(super) fn run(session: &mut Session, input: Input, statement: &Scripted) -> Result<Rows> {
    match statement {
        Scripted::Call(call) => call::run(session, input, call),
        Scripted::Immediate { text, using } => immediate(session, input, text, using),
        Scripted::Block(block) => match nested(session, |session| steps::run(session, input, block))? {
            Returned::Value(value) => values::as_rows(session, "anonymous block", value),
            Returned::Rows(rows) => Ok(rows.into_rows()),
        },
    }
}

fn immediate(session: &mut Session, input: Input, text: &Expr, using: &[Expr]) -> Result<Rows> {
    let sql = values::evaluate_as(session, input, text, &Type::TEXT)?;
    let sql = sql.try_as_str().flatten();
    let sql = sql.ok_or_else(|| Error::new(code::BAD_ARGUMENT, "The text of EXECUTE IMMEDIATE is NULL."))?;
    let parameters = values::parameters(session, input, using)?;
    nested(session, |session| statements::execute(session, Source::stored(sql), &parameters))
        .map_err(|error| if error.place().is_some() { error.within("In EXECUTE IMMEDIATE") } else { error })
}

/// Does work whose statements are part of the running one, and see none of its variables.
#[recursive::recursive]
fn nested<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
    if session.script.depth == DEEPEST {
        let message = format!("Procedures and EXECUTE IMMEDIATE nest more than {DEEPEST} deep.");
        return Err(Error::new(code::EXECUTION, message));
    }
    let outer = std::mem::take(&mut session.script.variables);
    session.script.depth += 1;
    let outcome = work(session);
    session.script.depth -= 1;
    session.script.variables = outer;
    outcome
}
