//! Finding the object that a statement names, and USE.

use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use firndb::{Name, ObjectInfo, ObjectKind, Snapshot};

use super::system;
use crate::binder::{Binder, Input, spelled};
use crate::error::code;
use crate::session::{Namespace, Session};
use crate::temporary::shown_name;
use crate::{Error, Result, Rows};

pub(super) const PUBLIC: &str = "PUBLIC";

/// `TABLE`, as statements spell it.
pub(super) fn keyword(kind: ObjectKind) -> String {
    kind.to_string().to_uppercase()
}

pub(super) fn is_holder(kind: ObjectKind) -> bool {
    matches!(kind, ObjectKind::Account | ObjectKind::Database | ObjectKind::Schema)
}

/// Whether objects of this kind have names of their own, which tables don't share.
pub(super) fn has_own_names(kind: ObjectKind) -> bool {
    matches!(kind, ObjectKind::Stage | ObjectKind::FileFormat | ObjectKind::Pipe | ObjectKind::Task)
}

/// The object of such a kind that is stored under this very name.
pub(super) fn find_stored(snapshot: &Snapshot, kind: ObjectKind, name: &Name) -> Result<Option<ObjectInfo>> {
    // This fails if the schema is missing.
    snapshot.find(name)?;
    match snapshot.object(kind, name) {
        Err(error) if error.kind() == firndb::ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// Whatever has this full name where an object of this kind would have it.
pub(crate) fn find_any(
    session: &Session,
    snapshot: &Snapshot,
    kind: ObjectKind,
    name: &Name,
) -> Result<Option<ObjectInfo>> {
    if has_own_names(kind) {
        return session.temporaries.find_by(name, |name| find_stored(snapshot, kind, name));
    }
    if !is_holder(kind) {
        return session.find(snapshot, name);
    }
    if let (ObjectKind::Schema, [database, _]) = (kind, name.parts()) {
        snapshot.object(ObjectKind::Database, Name::from_parts([database]))?;
    }
    match snapshot.object(kind, name) {
        Err(error) if error.kind() == firndb::ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// The object of this full name, which must be of one of the kinds. The statement named the first.
pub(crate) fn get<const N: usize>(
    session: &Session,
    snapshot: &Snapshot,
    kinds: [ObjectKind; N],
    name: &Name,
) -> Result<ObjectInfo> {
    let kind = kinds[0];
    let Some(object) = find_any(session, snapshot, kind, name)? else {
        // The engine also says when the name could mean several objects.
        let plain =
            || Error::new(code::NOT_FOUND, format!("{kind} '{name}' does not exist or not authorized."));
        return Err(snapshot.object(kind, name).err().map_or_else(plain, Error::from));
    };
    if !kinds.contains(&object.kind()) {
        let (name, found, wanted) = (shown_name(&object.name()), keyword(object.kind()), keyword(kind));
        let message = format!("Object found is of type '{found}', not specified type '{wanted}': {name}.");
        return Err(Error::new(code::WRONG_KIND, message));
    }
    Ok(object)
}

/// The table that a statement names.
pub(super) fn table(binder: &mut Binder, name: &ObjectName) -> Result<ObjectInfo> {
    let name = binder.name(ObjectKind::Table, name)?;
    get(binder.session, &binder.snapshot, [ObjectKind::Table], &name)
}

/// Which of the columns an identifier means: the one so spelled, or else the only one regardless of case.
pub(super) fn column_index<'a>(
    names: impl Iterator<Item = &'a String> + Clone,
    identifier: &Ident,
) -> Result<usize> {
    let wanted = spelled(identifier);
    let mut alike =
        names.clone().enumerate().filter(|(_, name)| name.to_uppercase() == wanted.to_uppercase());
    let only = alike.next().filter(|_| alike.next().is_none()).map(|(index, _)| index);
    names.clone().position(|name| *name == wanted).or(only).ok_or_else(|| {
        Error::new(code::UNKNOWN_COLUMN, format!("invalid identifier '{wanted}'")).at(identifier.span.start)
    })
}

/// The name of a database or schema as it is stored. Those of the system's views count too.
pub(super) fn holder_name(snapshot: &Snapshot, kind: ObjectKind, name: &Name) -> Result<Name> {
    match system::holder(snapshot, kind, name)? {
        Some(name) => Ok(name),
        None => Ok(snapshot.object(kind, name)?.name()),
    }
}

/// Makes a database or schema current.
pub(super) fn enter(session: &mut Session, holder: &Name) {
    let Namespace { database, schema } = Namespace::of(holder);
    session.namespace =
        Namespace { database, schema: if schema.is_empty() { PUBLIC.into() } else { schema } };
}

pub(super) fn use_namespace(
    session: &mut Session,
    input: Input,
    kind: ObjectKind,
    name: &ObjectName,
) -> Result<Rows> {
    let snapshot = session.snapshot()?;
    let name = Binder::new(session, &snapshot, input).name(kind, name)?;
    let holder = holder_name(&snapshot, kind, &name).map_err(|error| match error.code() {
        code::NOT_FOUND => {
            let message = format!("Object does not exist, or operation cannot be performed. {error}");
            Error::new(code::CANNOT_USE, message)
        }
        _ => error,
    })?;
    enter(session, &holder);
    Rows::executed()
}
