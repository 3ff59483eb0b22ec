//! Finding the object that a statement names.

use firndb::layer::definitions::{self, ObjectId};
use firndb::{Name, ObjectInfo, ObjectKind, Snapshot, code};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Environment, spelled};
use sqlparser::ast::{Ident, ObjectName};

use crate::objects::reserved;
use crate::{Error, Result};

/// `TABLE`, as statements spell it.
pub(crate) fn keyword(kind: ObjectKind) -> String {
    kind.to_string().to_uppercase()
}

pub(crate) fn is_holder(kind: ObjectKind) -> bool {
    matches!(kind, ObjectKind::Account | ObjectKind::Database | ObjectKind::Schema)
}

/// Whether objects of this kind have names of their own, which tables don't share.
pub(crate) fn has_own_names(kind: ObjectKind) -> bool {
    matches!(kind, ObjectKind::Stage | ObjectKind::FileFormat | ObjectKind::Pipe | ObjectKind::Task)
        || matches!(kind, ObjectKind::Sequence | ObjectKind::Function | ObjectKind::Procedure)
}

/// The object of such a kind that has this very name. A temporary one hides nothing here.
pub(crate) fn find_stored(snapshot: &Snapshot, kind: ObjectKind, name: &Name) -> Result<Option<ObjectInfo>> {
    // This fails if the schema is missing.
    snapshot.find(name)?;
    match snapshot.object(kind, name) {
        Err(error) if error.kind() == firndb::ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// The object of this full name, which must be of one of the kinds. The statement named the first.
pub(crate) fn get<const N: usize>(
    environment: &dyn Environment,
    snapshot: &Snapshot,
    kinds: [ObjectKind; N],
    name: &Name,
) -> Result<ObjectInfo> {
    let kind = kinds[0];
    let Some(object) = environment.find(snapshot, kind, name)? else {
        // The engine also says when the name could mean several objects.
        let plain =
            || Error::new(code::NOT_FOUND, format!("{kind} '{name}' does not exist or not authorized."));
        return Err(snapshot.object(kind, name).err().map_or_else(plain, Error::from));
    };
    if !kinds.contains(&object.kind()) {
        return Err(wrong_kind(&object, &keyword(object.kind()), &keyword(kind)));
    }
    Ok(object)
}

pub(crate) fn wrong_kind(object: &ObjectInfo, found: &str, wanted: &str) -> Error {
    let message =
        format!("Object found is of type '{found}', not specified type '{wanted}': {}.", object.name());
    Error::new(code::WRONG_KIND, message)
}

/// The table that a statement names.
pub(crate) fn table(binder: &mut Binder, name: &ObjectName) -> Result<ObjectInfo> {
    let name = binder.name(ObjectKind::Table, name)?;
    get(binder.environment, &binder.snapshot, [ObjectKind::Table], &name)
}

/// Which of the columns an identifier means: the one so spelled, or else the only one regardless of case.
pub(crate) fn column_index<'a>(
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
pub(crate) fn holder_name(snapshot: &Snapshot, kind: ObjectKind, name: &Name) -> Result<Name> {
    match reserved::holder(snapshot, kind, name)? {
        Some(name) => Ok(name),
        None => Ok(snapshot.object(kind, name)?.name()),
    }
}

/// The same object in another snapshot, under whatever name, unless it has been dropped.
pub(crate) fn find_again(snapshot: &Snapshot, object: &ObjectInfo) -> Option<ObjectInfo> {
    definitions::referent(snapshot, ObjectId(object.id()))
}
