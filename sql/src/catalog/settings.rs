//! From a statement's `NAME = value` options to an object's properties.

use firndb::ObjectKind::{
    self, Account, Database, ExternalTable, FileFormat, Pipe, Schema, Stage, Stream, Table, Task, View,
};
use firndb::{ObjectInfo, Transaction, property};

use super::key;
use super::lookup::keyword;
use crate::binder::Binder;
use crate::error::code;
use crate::syntax::{Setting, SettingValue};
use crate::values::Type;
use crate::{Error, Result};

/// A property and its value, or `None` to unset it.
pub(super) type Property = (String, Option<String>);

/// Each option is named as its property is.
const OPTIONS: &[(&str, &[ObjectKind])] = &[
    (
        property::COMMENT,
        &[Database, Schema, Table, View, Stream, Stage, FileFormat, ExternalTable, Pipe, Task],
    ),
    (property::CHANGE_TRACKING, &[Table, View]),
    (property::RETENTION_DAYS, &[Account, Database, Schema, Table]),
    (property::EXTENSION_DAYS, &[Account, Database, Schema, Table]),
    (property::FAVOUR_SIZE, &[Table]),
    (key::SECURE, &[View]),
];

#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "CATALOG", "DATA_METRIC_SCHEDULE", "DEFAULT_DDL_COLLATION", "ENABLE_SCHEMA_EVOLUTION", "ERROR_LOGGING",
    "EXTERNAL_VOLUME", "LOG_LEVEL", "ROW_TIMESTAMP", "STAGE_COPY_OPTIONS", "STAGE_FILE_FORMAT", "TRACE_LEVEL",
    "AWS_SNS_TOPIC", "COPY_OPTIONS", "ENCRYPTION", "ENDPOINT", "INTEGRATION", "PARTITION_TYPE",
    "STORAGE_INTEGRATION",
];

pub(crate) fn bad_value(setting: &Setting, value: impl std::fmt::Display, expected: &str) -> Error {
    let message = format!("invalid value [{value}] for parameter '{}': it must be {expected}", setting.name);
    Error::new(code::BAD_OPTION_VALUE, crate::syntax::without_secrets(&message)).at(setting.place)
}

/// The setting's value, unless it is being unset.
pub(crate) fn text(binder: &mut Binder, setting: &Setting) -> Result<Option<String>> {
    setting.value.as_ref().map(|value| single(binder, setting, value)).transpose()
}

fn single(binder: &mut Binder, setting: &Setting, value: &SettingValue) -> Result<String> {
    Ok(match value {
        SettingValue::List(_) | SettingValue::Settings(_) => {
            return Err(bad_value(setting, value, "a single value"));
        }
        SettingValue::Word(word) => match &word.0[..] {
            [only] => only.as_ident().map_or_else(|| word.to_string(), |word| word.value.clone()),
            _ => word.to_string(),
        },
        SettingValue::Placeholder(mark) => match binder.constant_as(mark, &Type::TEXT)? {
            value if value.is_null() => return Err(bad_value(setting, "NULL", "a value")),
            value => value.to_string(),
        },
        SettingValue::Text(text) | SettingValue::Number(text) => text.clone(),
    })
}

/// The values of a list, or the one value.
pub(crate) fn texts(binder: &mut Binder, setting: &Setting) -> Result<Vec<String>> {
    match &setting.value {
        Some(SettingValue::List(values)) => {
            values.iter().map(|value| single(binder, setting, value)).collect()
        }
        _ => Ok(text(binder, setting)?.into_iter().collect()),
    }
}

pub(crate) fn flag(binder: &mut Binder, setting: &Setting) -> Result<bool> {
    let Some(text) = text(binder, setting)? else { return Ok(false) };
    text.to_lowercase().parse().map_err(|_| bad_value(setting, text, "true or false"))
}

/// Options by their names.
#[derive(Clone, Copy)]
pub(crate) struct Given<'a>(pub &'a [Setting]);

impl<'a> Given<'a> {
    /// Refuses any that `owner` doesn't know.
    pub fn of(settings: &'a [Setting], owner: &str, known: &[&str]) -> Result<Self> {
        refuse_repeats(settings)?;
        settings.iter().find(|setting| !known.contains(&setting.name.as_str())).map_or(
            Ok(Self(settings)),
            |odd| {
                Err(Error::new(
                    code::UNKNOWN_OPTION,
                    format!("invalid property '{}' for '{owner}'", odd.name),
                )
                .at(odd.place))
            },
        )
    }

    pub fn get(self, name: &str) -> Option<&'a Setting> {
        self.0.iter().find(|setting| setting.name == name)
    }

    pub fn text(self, binder: &mut Binder, name: &str) -> Result<Option<String>> {
        self.get(name).map_or(Ok(None), |setting| text(binder, setting))
    }

    pub fn flag(self, binder: &mut Binder, name: &str) -> Result<Option<bool>> {
        self.get(name).map(|setting| flag(binder, setting)).transpose()
    }
}

/// Whether the option is no plain property, but one that the code for this kind of object sees to.
pub(super) fn is_special(kind: ObjectKind, setting: &Setting) -> bool {
    let special = match kind {
        Stage => super::stage::OPTIONS,
        ExternalTable => super::external_table::OPTIONS,
        _ => &[],
    };
    special.contains(&setting.name.as_str())
}

pub(crate) fn refuse_repeats(settings: &[Setting]) -> Result<()> {
    let mut seen = std::collections::BTreeSet::new();
    settings.iter().find(|setting| !seen.insert(&setting.name)).map_or(Ok(()), |repeated| {
        Err(Error::compilation(format!("duplicate property '{}'", repeated.name)).at(repeated.place))
    })
}

pub(super) fn property(binder: &mut Binder, kind: ObjectKind, setting: &Setting) -> Result<Property> {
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
        _ => text(binder, setting)?,
    };
    Ok(((*key).to_owned(), value))
}

pub(super) fn apply(
    transaction: &mut Transaction,
    kind: ObjectKind,
    name: &firndb::Name,
    properties: &[Property],
) -> Result<()> {
    let mut set =
        |(key, value): &Property| Ok(transaction.set_property(kind, name, key, value.as_deref())?);
    properties.iter().try_for_each(&mut set)
}

pub(super) fn is_on(object: &ObjectInfo, key: &str) -> bool {
    object.properties().get(key).is_some_and(|value| value == "true")
}

/// Holds a transient or temporary object to one day of history, whatever it would inherit.
pub(super) fn limit_retention(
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
