//! What a release must know to read a database, or to write to it.
//!
//! Opening an old database changes nothing. The commit that first needs a feature records its name in the account's
//! properties. The first release knows no features, so from that commit on the log's segments have a format version that it
//! refuses.

use std::sync::Arc;

use firndb_format::log::{Definition, Edit, Object};
use firndb_format::objects::hidden_tables::label_and_version;
use firndb_format::{FIRST_FORMAT_VERSION, FORMAT_VERSION};

use super::property::{READER_FEATURES, WRITER_FEATURES};
use super::{ACCOUNT, Catalog};
use crate::{Error, ErrorKind, Result};

/// Something stored that an earlier release would get wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// Staged files are known by their content. A writer that doesn't know so would load them all again.
    FileDigests,
    /// Definitions are typed and versioned, and hidden tables have versions. The engine records this by itself.
    TypedObjects,
    /// A session's temporary object may share its name with others. The engine records this by itself.
    SessionObjects,
    /// A table records which types were guessed, and how its columns changed. The engine records this by itself.
    ColumnHistory,
    /// A table is dynamic, and has a column that no read shows. The engine records this by itself.
    DynamicTables,
    /// A table has enforced keys, secondary indexes or a clustering key. The engine records this by itself.
    Indexes,
    /// An update's old images have only the columns that it changed. The engine records this by itself.
    PartialImages,
}

impl Feature {
    const ALL: [Self; 7] = [
        Self::FileDigests,
        Self::TypedObjects,
        Self::SessionObjects,
        Self::ColumnHistory,
        Self::DynamicTables,
        Self::Indexes,
        Self::PartialImages,
    ];

    /// The property that lists it, and its name there.
    fn entry(self) -> (&'static str, &'static str) {
        match self {
            Self::FileDigests => (WRITER_FEATURES, "file_digests"),
            Self::TypedObjects => (READER_FEATURES, "typed_objects"),
            Self::SessionObjects => (READER_FEATURES, "session_objects"),
            Self::ColumnHistory => (READER_FEATURES, "column_history"),
            Self::DynamicTables => (READER_FEATURES, "dynamic_tables"),
            Self::Indexes => (READER_FEATURES, "indexes"),
            Self::PartialImages => (READER_FEATURES, "partial_images"),
        }
    }
}

fn names<'a>(account: &'a Object, list: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    account.properties.get(list).into_iter().flat_map(|names| names.split(','))
}

/// The features that a reader needs for this object of the catalog.
pub(crate) fn needed_by(catalog: &Catalog, object: &Object) -> impl Iterator<Item = Feature> + use<> {
    let is_typed = match object.definition {
        Definition::Typed(_) => true,
        Definition::Table(_) => catalog.owner(object).is_some() && label_and_version(&object.name).1 > 1,
        _ => false,
    };
    let has_session = super::property::session_of(object).is_some();
    let has_history = matches!(&object.definition, Definition::Table(table) if table.has_column_history());
    [
        (is_typed, Feature::TypedObjects),
        (has_session, Feature::SessionObjects),
        (has_history, Feature::ColumnHistory),
        (
            matches!(&object.definition, Definition::Table(table) if !table.indexes.is_empty()),
            Feature::Indexes,
        ),
        (super::property::is_on(object, super::property::DYNAMIC), Feature::DynamicTables),
    ]
    .into_iter()
    .filter_map(|(is_needed, feature)| is_needed.then_some(feature))
}

/// The account with these features, unless it has them all.
pub(crate) fn record(catalog: &Catalog, features: &[Feature]) -> Option<Arc<Object>> {
    let before = catalog.get(ACCOUNT).filter(|_| !features.is_empty())?;
    let mut account = Object::clone(before);
    for (list, name) in features.iter().map(|feature| feature.entry()) {
        if names(&account, list).all(|other| other != name) {
            let all: Vec<_> = names(&account, list).chain([name]).collect();
            account.properties.insert(list.to_owned(), all.join(","));
        }
    }
    (account != **before).then(|| Arc::new(account))
}

/// The least format version of a segment that holds these edits.
pub(crate) fn format_version_for(edits: &[Edit]) -> u32 {
    let lists_features = |edit: &Edit| {
        matches!(edit, Edit::Put(object) if object.id == ACCOUNT
            && [READER_FEATURES, WRITER_FEATURES].iter().any(|list| object.properties.contains_key(*list)))
    };
    if edits.iter().any(lists_features) { FORMAT_VERSION } else { FIRST_FORMAT_VERSION }
}

pub(crate) fn check_readable(catalog: &Catalog) -> Result<()> {
    check(catalog, READER_FEATURES, "read")
}

pub(crate) fn check_writable(catalog: &Catalog) -> Result<()> {
    check(catalog, WRITER_FEATURES, "write to")
}

fn check(catalog: &Catalog, list: &str, action: &str) -> Result<()> {
    let is_unknown = |name: &&str| Feature::ALL.iter().all(|known| known.entry().1 != *name);
    match catalog.get(ACCOUNT).and_then(|account| names(account, list).find(is_unknown)) {
        Some(name) => {
            let message =
                format!("A later Firn gave the database the feature {name}: upgrade Firn to {action} it");
            Err(Error::new(ErrorKind::NewerVersion, message))
        }
        None => Ok(()),
    }
}
