//! CALL.

use firndb::layer::definitions::Routine;
use firndb::{Name, ObjectKind, code};
use firndb_query::Raise;
use firndb_query::binder::overloads::stored_type;
use firndb_query::binder::{Binder, Input, Namespace};
use firndb_query::syntax::Source;
use firndb_query::syntax::scripting::{Block, Call};
use firndb_query::values::{Conversion, Value};

use super::row_sets::RowSet;
use super::steps::{self, Returned};
use super::{nested, values};
use crate::execution::Rows;
use crate::objects::routines::Overloads;
use crate::session::Session;
use crate::statements::session_settings::parameters::is_autocommit;
use crate::{Error, Result};

pub(super) fn run(session: &mut Session, input: Input, call: &Call) -> Result<Rows> {
    let (overloads, routine, arguments) = values::bind(session, input, |binder| resolve(binder, call))?;
    let (_confined, name) = (overloads.confined()?, overloads.name);
    let returned = match routine.is_strict && arguments.iter().any(|value| values::scalar(value).is_null()) {
        true => Ok(Returned::Value(values::null())),
        false => nested(session, |session| enter(session, &name, &routine, arguments)),
    };
    returned.and_then(|returned| result(session, input, &name, &routine, returned)).map_err(|error| {
        // A procedure that calls itself is named once.
        let place = format!("In procedure {name}");
        if error.to_string().contains(&format!("{place},")) { error } else { error.within(place) }
    })
}

/// The procedures of the name, the one that is meant, and a value for each of its parameters.
fn resolve(binder: &mut Binder, call: &Call) -> Result<(Overloads, Routine, Vec<Value>)> {
    let name = binder.name(ObjectKind::Procedure, &call.name)?;
    let overloads = Overloads::find(&binder.snapshot, ObjectKind::Procedure, &name)?;
    let Overloads { name, routines, .. } = &overloads;
    if routines.is_empty() {
        return Err(match name.object().starts_with("SYSTEM$") {
            true => Error::unsupported(format_args!("CALL {}", name.object())),
            false => Error::new(code::UNKNOWN_FUNCTION, format!("Unknown procedure {name}")),
        });
    }
    let arguments = call.arguments.iter().map(|(name, expr)| Ok((name.clone(), binder.scripted(expr)?)));
    let arguments = arguments.collect::<Result<Vec<_>>>()?;
    let (routine, arguments) = binder.overload(name, routines, &arguments)?;
    let arguments = arguments.into_iter().map(|value| binder.cast_constant(value.clone(), &value.ty));
    let (routine, arguments) = (routine.clone(), arguments.collect::<Result<_>>()?);
    Ok((overloads, routine, arguments))
}

/// Runs the body. Unless it runs as its caller, it has its own schema and none of the session's variables.
fn enter(session: &mut Session, name: &Name, routine: &Routine, arguments: Vec<Value>) -> Result<Returned> {
    let source = Source::stored(&routine.body)?;
    for (parameter, value) in routine.parameters.iter().zip(arguments) {
        session.script.declare(&parameter.name, value);
    }
    let callers = (!routine.is_as_caller).then(|| {
        (
            std::mem::replace(&mut session.namespace, Namespace::of(name)),
            std::mem::take(&mut session.variables),
        )
    });
    let input = Input { source: &source, parameters: &[] };
    let (outcome, is_left_open) = session.scoped(is_autocommit(session), |session| {
        source.stack.run(|| steps::run(session, input, &Block::parse(&source)?))
    });
    if let Some(callers) = callers {
        (session.namespace, session.variables) = callers;
    }
    if is_left_open {
        let message = "a transaction was left open, and was rolled back. End it with COMMIT.";
        return outcome.and(Err(Error::new(code::EXECUTION, message)));
    }
    outcome
}

fn result(
    session: &mut Session,
    input: Input,
    name: &Name,
    routine: &Routine,
    returned: Returned,
) -> Result<Rows> {
    let mismatch = |message| Err(Error::new(code::TYPE_MISMATCH, message));
    match (returned, &routine.returns) {
        (Returned::Value(value), Some(ty)) => {
            let value =
                values::bind(session, input, |binder| binder.cast_constant(value, &stored_type(ty)?))?;
            values::as_rows(session, name.object(), value)
        }
        (Returned::Rows(rows), None) if routine.columns.is_empty() => Ok(rows.into_rows()),
        (Returned::Rows(rows), None) => as_declared(session, routine, &rows),
        (Returned::Rows(_), Some(_)) => mismatch("RETURN TABLE needs RETURNS TABLE (…) in the heading."),
        (Returned::Value(_), None) => mismatch("RETURNS TABLE needs the body to end by RETURN TABLE(…)."),
    }
}

/// The rows with the names and types of the procedure's columns.
fn as_declared(session: &Session, routine: &Routine, rows: &RowSet) -> Result<Rows> {
    let (declared, given) = (routine.columns.len(), rows.schema.fields().len());
    if declared != given {
        let message = format!("RETURNS TABLE names {declared} columns, and the result has {given}.");
        return Err(Error::new(code::COLUMN_LIST, message));
    }
    let mut binder = Binder::without_statement(session, &session.snapshot()?);
    let relation = binder.in_memory("RESULTSET", &rows.schema, rows.batches.to_vec())?;
    let columns = routine.columns.iter().zip(relation.outputs()).map(|(column, (_, value))| {
        let value = value.convert(&stored_type(&column.data_type)?, Conversion::Cast, &binder.context)?;
        Ok((column.name.clone(), value))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let relation = binder.project(relation.plan, columns)?;
    session.executor.query(&mut binder, relation)
}
