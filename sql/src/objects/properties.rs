//! From a statement's `NAME = value` options to an object's properties.

use firndb::ObjectKind::{
    self, Account, Database, ExternalTable, FileFormat, Pipe, Schema, Sequence, Stage, Stream, Table, Task,
    View,
};
use firndb::{TableOptions, Transaction, code, property};
use firndb_query::Raise;
use firndb_query::binder::Binder;
use firndb_query::binder::settings::{flag, text};
use firndb_query::syntax::Setting;

use super::event_tables;
use super::lookup::keyword;
pub(crate) use super::property_keys::{self as key, is_on};
use crate::{Error, Result};

/// A property and its value, or `None` to unset it.
pub(crate) type Property = (String, Option<String>);

/// The options that set a property of the same name, each with the kinds of object that take it.
const OPTIONS: &[(&str, &[ObjectKind])] = &[
    (
        property::COMMENT,
        &[Database, Schema, Table, View, Stream, Stage, FileFormat, ExternalTable, Pipe, Task, Sequence],
    ),
    (property::CHANGE_TRACKING, &[Table, View]),
    (property::RETENTION_DAYS, &[Account, Database, Schema, Table]),
    (property::EXTENSION_DAYS, &[Account, Database, Schema, Table]),
    (property::FAVOUR_SIZE, &[Table]),
    (property::SCHEMA_EVOLUTION, &[Table]),
    (property::MAX_DELETE, &[Table]),
    (key::SECURE, &[View]),
    (key::EVENT_TABLE, &[Account, Database]),
    (key::LOG_LEVEL, &[Account, Database, Schema]),
    (key::LOG_EVENT_LEVEL, &[Account, Database, Schema]),
];

#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "CATALOG", "DATA_METRIC_SCHEDULE", "DEFAULT_DDL_COLLATION", "ERROR_LOGGING",
    "EXTERNAL_VOLUME", "LOG_LEVEL", "ROW_TIMESTAMP", "STAGE_COPY_OPTIONS", "STAGE_FILE_FORMAT", "TRACE_LEVEL",
    "AWS_SNS_TOPIC", "COPY_OPTIONS", "ENCRYPTION", "ENDPOINT", "INTEGRATION", "PARTITION_TYPE",
    "STORAGE_INTEGRATION",
];

/// The keys of the properties that this kind of object takes as options.
pub(crate) fn options_of(kind: ObjectKind) -> impl Iterator<Item = &'static str> {
    OPTIONS.iter().filter(move |(_, kinds)| kinds.contains(&kind)).map(|(key, _)| *key)
}

pub(crate) fn property(binder: &mut Binder, kind: ObjectKind, setting: &Setting) -> Result<Property> {
    let name = setting.name.as_str();
    let known = OPTIONS.iter().find(|(key, kinds)| key.eq_ignore_ascii_case(name) && kinds.contains(&kind));
    let Some((key, _)) = known else {
        let error = match kind == Account || UNSUPPORTED.contains(&name) {
            true => Error::unsupported(format_args!("{} option {name}", keyword(kind))),
            false => {
                Error::new(code::UNKNOWN_OPTION, format!("invalid property '{name}' for '{}'", keyword(kind)))
            }
        };
        return Err(error.at(setting.place));
    };
    let value = match *key {
        key::SECURE => flag(binder, setting)?.then(|| true.to_string()),
        key::EVENT_TABLE => event_tables::named_by(binder, setting)?,
        key::LOG_LEVEL | key::LOG_EVENT_LEVEL => event_tables::level_set_by(binder, setting)?,
        _ => text(binder, setting)?,
    };
    Ok(((*key).to_owned(), value))
}

/// The properties that the options of this kind of object set.
pub(crate) fn keys_of(kind: ObjectKind) -> impl Iterator<Item = &'static str> {
    OPTIONS.iter().filter(move |(_, kinds)| kinds.contains(&kind)).map(|(key, _)| *key)
}

pub(crate) fn apply(
    transaction: &mut Transaction,
    kind: ObjectKind,
    name: &firndb::Name,
    properties: &[Property],
) -> Result<()> {
    let mut set =
        |(key, value): &Property| Ok(transaction.set_property(kind, name, key, value.as_deref())?);
    properties.iter().try_for_each(&mut set)
}

/// The options with those of the properties that have values, so that a new table's first rows are stored by them.
pub(crate) fn table_options(options: TableOptions, properties: &[Property]) -> TableOptions {
    let set = properties.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    set.fold(options, |options, (key, value)| options.property(key, value))
}

/// Holds a transient or temporary object to one day of history, whatever it would inherit.
pub(crate) fn limit_retention(
    transaction: &mut Transaction,
    kind: ObjectKind,
    name: &firndb::Name,
) -> Result<()> {
    let object = transaction.object(kind, name)?;
    if object.retention_days() <= 1 || !(is_on(&object, key::TRANSIENT) || object.is_temporary()) {
        return Ok(());
    }
    if let Some(days) = object.properties().get(property::RETENTION_DAYS) {
        let message = format!(
            "invalid value [{days}] for parameter 'DATA_RETENTION_TIME_IN_DAYS': \
             it must be 0 or 1 for a transient or temporary object"
        );
        return Err(Error::new(code::BAD_OPTION_VALUE, message));
    }
    Ok(transaction.set_property(kind, name, property::RETENTION_DAYS, Some("1"))?)
}
