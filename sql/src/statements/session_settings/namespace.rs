//! USE.

use firndb::{Name, ObjectKind, Snapshot, code};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Input, Namespace};
use sqlparser::ast::ObjectName;

use crate::execution::Rows;
use crate::objects::lookup::holder_name;
use crate::session::Session;
use crate::{Error, Result};

/// Makes a database or schema current.
pub(crate) fn enter(session: &mut Session, holder: &Name) {
    let Namespace { database, schema } = Namespace::of(holder);
    session.namespace =
        Namespace { database, schema: if schema.is_empty() { Name::DEFAULT_SCHEMA.into() } else { schema } };
}

pub(crate) fn run(session: &mut Session, input: Input, kind: ObjectKind, name: &ObjectName) -> Result<Rows> {
    let snapshot = session.snapshot()?;
    let name = Binder::new(session, &snapshot, input).name(kind, name)?;
    enter(session, &existing(&snapshot, kind, &name)?);
    Rows::executed()
}

/// The stored name of a database or schema that USE or SHOW names. Clients tell a missing one by the error's code.
pub(crate) fn existing(snapshot: &Snapshot, kind: ObjectKind, name: &Name) -> Result<Name> {
    holder_name(snapshot, kind, name).map_err(|error| match error.class() {
        code::NOT_FOUND => {
            let message = format!("Object does not exist, or operation cannot be performed. {error}");
            Error::new(code::CANNOT_USE, message)
        }
        _ => error,
    })
}
