//! From a name to an object.

use std::fmt;
use std::sync::Arc;

use firndb_format::ObjectId;
use firndb_format::log::{Definition, Object, StreamDefinition};
use firndb_format::objects::Kind;

use super::property::session_of;

use super::{ACCOUNT, Catalog};
use crate::base::{NameMatch, code};
use crate::{Error, ErrorKind, Name, Result};

/// The leading parts that a name may leave out.
const DEFAULT_PARTS: [&str; 2] = [Name::DEFAULT_DATABASE, Name::DEFAULT_SCHEMA];

/// What a named object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ObjectKind {
    /// The whole folder. There is one, and its name is ignored.
    Account,
    /// A holder of schemas.
    Database,
    /// A holder of tables, streams and views, which share its names.
    Schema,
    /// Rows.
    Table,
    /// An offset into a table's changes.
    Stream,
    /// A named query, which the engine keeps for the SQL layer.
    View,
    /// A named folder of files. This and the kinds after it are the SQL layer's too.
    Stage,
    /// How to read and write files.
    FileFormat,
    /// A table of files that others write. It shares its names with tables.
    ExternalTable,
    /// A standing COPY.
    Pipe,
    /// Statements that run by themselves.
    Task,
    /// A definition that is attached to another object, such as a table's constraints, or a kind that only a later Firn knows.
    Other,
    /// Tables that are kept equal to those of another database.
    Pull,
    /// A table elsewhere that is kept equal to one here.
    Push,
    /// Statements that CALL runs.
    Procedure,
    /// An expression or a query with parameters.
    Function,
    /// A source of numbers.
    Sequence,
}

impl ObjectKind {
    pub(crate) fn of(object: &Object) -> Self {
        match object.definition {
            Definition::Account => Self::Account,
            Definition::Database => Self::Database,
            Definition::Schema => Self::Schema,
            Definition::Table(_) => Self::Table,
            Definition::Stream(_) => Self::Stream,
            Definition::View(_) => Self::View,
            Definition::Stage(_) => Self::Stage,
            Definition::FileFormat(_) => Self::FileFormat,
            Definition::ExternalTable(_) => Self::ExternalTable,
            Definition::Pipe(_) => Self::Pipe,
            Definition::Task(_) => Self::Task,
            Definition::Typed(ref envelope) => Self::of_typed(envelope.kind),
        }
    }

    pub(crate) fn of_typed(kind: Kind) -> Self {
        match kind {
            Kind::VIEW => Self::View,
            Kind::STAGE => Self::Stage,
            Kind::FILE_FORMAT => Self::FileFormat,
            Kind::EXTERNAL_TABLE => Self::ExternalTable,
            Kind::PIPE => Self::Pipe,
            Kind::TASK => Self::Task,
            Kind::PULL => Self::Pull,
            Kind::PUSH => Self::Push,
            Kind::PROCEDURE => Self::Procedure,
            Kind::FUNCTION => Self::Function,
            Kind::SEQUENCE => Self::Sequence,
            _ => Self::Other,
        }
    }

    /// Whether an object of this kind and `other` can't have one name in one place.
    pub(crate) fn shares_names_with(self, other: &Object) -> bool {
        let is_readable =
            |kind| matches!(kind, Self::Table | Self::Stream | Self::View | Self::ExternalTable);
        self == Self::of(other) || (is_readable(self) && is_readable(Self::of(other)))
    }

    /// How many parts the full name of such an object has.
    pub fn depth(self) -> usize {
        match self {
            Self::Account => 0,
            Self::Database => 1,
            Self::Schema => 2,
            _ => 3,
        }
    }
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FileFormat => f.write_str("File format"),
            Self::ExternalTable => f.write_str("External table"),
            Self::Other => f.write_str("Object"),
            one_word => fmt::Debug::fmt(one_word, f),
        }
    }
}

/// Whether two objects in one place have the same name, and may not.
pub(crate) fn are_rivals(first: &Object, second: &Object) -> bool {
    let kind = ObjectKind::of(first);
    first.id != second.id
        && first.name == second.name
        && session_of(first) == session_of(second)
        && kind.shares_names_with(second)
        && (kind != ObjectKind::Other || first.typed_kind() == second.typed_kind())
}

pub(crate) fn stream_of(object: &Object) -> Option<StreamDefinition> {
    if let Definition::Stream(stream) = object.definition { Some(stream) } else { None }
}

/// The object of this kind that `name` means.
pub(crate) fn resolve<'a>(catalog: &'a Catalog, kind: ObjectKind, name: &Name) -> Result<&'a Arc<Object>> {
    match resolve_any(catalog, kind, name)? {
        Some(object) if ObjectKind::of(object) == kind => Ok(object),
        Some(other) => {
            let (name, actual) = (catalog.full_name(other), ObjectKind::of(other).to_string().to_lowercase());
            Err(not_found(format!("{kind} '{name}' does not exist: that name is a {actual}'s.")))
        }
        None => Err(missing(catalog, kind, parent_of(catalog, kind, name)?, name.object())),
    }
}

/// Whatever has `name` where an object of this kind would have it.
pub(crate) fn resolve_any<'a>(
    catalog: &'a Catalog,
    kind: ObjectKind,
    name: &Name,
) -> Result<Option<&'a Arc<Object>>> {
    if kind == ObjectKind::Account {
        return Ok(catalog.get(ACCOUNT));
    }
    Ok(child(catalog, kind, parent_of(catalog, kind, name)?, name.object(), name.session, name.is_exact))
}

/// The object that holds, or would hold, the one that `name` means.
pub(crate) fn parent_of(catalog: &Catalog, kind: ObjectKind, name: &Name) -> Result<ObjectId> {
    if let Some(owner) = name.owner {
        return catalog
            .get_live(owner)
            .map(|owner| owner.id)
            .ok_or_else(|| not_found(format!("What held {name} was dropped.")));
    }
    let Some((_, given)) = name.parts().split_last().filter(|_| name.parts().len() <= kind.depth()) else {
        return Err(Error::invalid(format!(
            "{name} is no name for this: it may have up to {} parts",
            kind.depth()
        )));
    };
    let defaults = DEFAULT_PARTS[..kind.depth() - name.parts().len()].iter().copied();
    let mut path =
        defaults.chain(given.iter().map(String::as_str)).zip([ObjectKind::Database, ObjectKind::Schema]);
    path.try_fold(ACCOUNT, |parent, (part, kind)| {
        child(catalog, kind, parent, part, None, name.is_exact)
            .map(|object| object.id)
            .ok_or_else(|| missing(catalog, kind, parent, part))
    })
}

fn child<'a>(
    catalog: &'a Catalog,
    kind: ObjectKind,
    parent: ObjectId,
    name: &str,
    session: Option<u64>,
    is_exact: bool,
) -> Option<&'a Arc<Object>> {
    let alike = catalog.named_like(parent, name).iter();
    let alike = alike.filter(|object| kind.shares_names_with(object) && session_of(object) == session);
    let is_alike = |own: &str, wanted: &str| !is_exact && Name::same_but_for_case(own, wanted);
    NameMatch::first(name, alike.map(|object| (object.name.as_str(), object)), is_alike)
}

fn missing(catalog: &Catalog, kind: ObjectKind, parent: ObjectId, name: &str) -> Error {
    let alike = catalog.named_like(parent, name).iter().filter(|object| kind.shares_names_with(object));
    let alike = alike.filter(|object| session_of(object).is_none());
    let alike: Vec<_> = alike.map(|object| object.name.as_str()).collect();
    let holder = catalog.get(parent).map(|parent| catalog.full_name(parent));
    let name = Name::from_parts(holder.iter().flat_map(Name::parts).map(String::as_str).chain([name]));
    not_found(match alike.as_slice() {
        [] | [_] => format!("{kind} '{name}' does not exist or not authorized."),
        _ => format!(
            "{kind} '{name}' does not exist, and could mean {}: spell it exactly.",
            alike.join(" or ")
        ),
    })
}

pub(crate) fn not_found(message: String) -> Error {
    Error::new(ErrorKind::NotFound, message).with_code(code::NOT_FOUND)
}
