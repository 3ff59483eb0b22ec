//! GET_DDL: the statements that make an object again, written from what is stored of it today.

mod holders;
mod objects;
mod spelling;
mod tables;

use firndb::ObjectKind::{
    self, Database, ExternalTable, FileFormat, Function, Pipe, Procedure, Schema, Sequence, Stage, Stream,
    Table, Task, View,
};
use firndb::{Name, code};
use firndb_query::Raise;
use firndb_query::binder::overloads::{base_name, stored_type};
use firndb_query::binder::{Binder, parts_of_text};
use firndb_query::values::{Type, Value};

use crate::objects::lookup;
use crate::objects::routines::Overloads;
use crate::objects::tasks::Graph;
use crate::session::Session;
use crate::{Error, Result, ScalarValue};
use spelling::Writer;

const FUNCTION: &str = "GET_DDL";

#[rustfmt::skip]
const KINDS: &[(&str, ObjectKind)] = &[
    ("DATABASE", Database), ("SCHEMA", Schema), ("TABLE", Table), ("DYNAMIC_TABLE", Table), ("EVENT_TABLE", Table),
    ("EXTERNAL_TABLE", Table), ("VIEW", View), ("STREAM", Stream), ("STAGE", Stage), ("FILE_FORMAT", FileFormat),
    ("PIPE", Pipe), ("TASK", Task), ("SEQUENCE", Sequence), ("FUNCTION", Function), ("PROCEDURE", Procedure),
];

/// The arguments are the kind, the name, and whether to write names in full.
pub(super) fn get_ddl(session: &Session, binder: &mut Binder, arguments: &[Value]) -> Result<Value> {
    let text = |at: usize| -> Result<_> {
        Ok(binder.folded(FUNCTION, &arguments[at], &Type::TEXT)?.try_as_str().flatten().map(str::to_owned))
    };
    let (Some(kind), Some(name)) = (text(0)?, text(1)?) else { return Ok(Value::constant(None::<&str>)) };
    let is_full = arguments.get(2).map(|it| binder.folded(FUNCTION, it, &Type::BOOLEAN)).transpose()?;
    let is_full = is_full == Some(ScalarValue::Boolean(Some(true)));
    let Some((_, kind)) = KINDS.iter().find(|(word, _)| *word == kind.to_uppercase().replace(' ', "_"))
    else {
        let known = KINDS.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
        return Err(Error::new(
            code::BAD_ARGUMENT,
            format!("Invalid object type: '{kind}'. {FUNCTION} takes {known}."),
        ));
    };
    Ok(Value::constant(statements(session, binder, *kind, &name, is_full)?.as_str()))
}

fn statements(
    session: &Session,
    binder: &Binder,
    kind: ObjectKind,
    name: &str,
    is_full: bool,
) -> Result<String> {
    let snapshot = &binder.snapshot;
    let signature = name.trim().strip_suffix(')').and_then(|rest| rest.split_once('('));
    let signature = signature.filter(|_| matches!(kind, Function | Procedure));
    let name = binder.namespace.qualify(kind, parts_of_text(signature.map_or(name, |(name, _)| name))?);
    let object = match kind {
        Table | View => lookup::get(session, snapshot, [kind, Table, View, ExternalTable], &name)?,
        Function | Procedure => snapshot.object(kind, &name)?,
        _ => lookup::get(session, snapshot, [kind], &name)?,
    };
    let name = object.name();
    let writer =
        |depth: usize| Writer { session, snapshot, within: &name.parts()[..if is_full { 0 } else { depth }] };
    let (beside, graph) = (writer(name.parts().len() - 1), Graph::of(snapshot));
    if let Some((_, types)) = signature {
        let overloads = Overloads::of(&object)?;
        return Ok(beside.routine(&object, &overloads.routines[overload(&overloads, &name, types)?]));
    }
    let mut statements = vec![beside.object(&object, &graph)?];
    if lookup::is_holder(kind) {
        // Creating a database or a schema makes it current.
        statements.extend(writer(name.parts().len()).all_in(&object, &graph)?);
    }
    Ok(statements.join("\n\n"))
}

/// Which routine has these types of parameters, such as `NUMBER(9, 2), TEXT`.
fn overload(overloads: &Overloads, name: &Name, types: &str) -> Result<usize> {
    let mut depth = 0;
    let ends_type = |letter: char| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    };
    let each = types.split(ends_type).filter(|ty| !ty.trim().is_empty());
    let each = each.map(|ty| Ok(base_name(&stored_type(ty.trim())?))).collect::<Result<Vec<_>>>()?;
    overloads.position(&each)?.ok_or_else(|| {
        Error::new(
            code::NOT_FOUND,
            format!("{} '{name}({types})' does not exist or not authorized.", overloads.kind),
        )
    })
}
