//! Names, strings and options, spelled so that they are read back as they are.

use firndb::layer::definitions::{FormatChoice, FormatOption};
use firndb::{Name, ObjectInfo, Snapshot};

use crate::objects::properties::{self, key};
use crate::session::Session;

/// The words that can't be a name without quotes in some place where a definition has one.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "ACCOUNT", "ALL", "ALTER", "AND", "ANY", "AS", "BETWEEN", "BY", "CASE", "CAST", "CHECK", "COLUMN", "CONNECT", "CONSTRAINT",
    "CREATE", "CROSS", "CURRENT", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER", "DATABASE", "DELETE",
    "DISTINCT", "DROP", "ELSE", "EXISTS", "FALSE", "FOLLOWING", "FOR", "FOREIGN", "FROM", "FULL", "GRANT", "GROUP", "HAVING",
    "IDENTIFIER", "IF", "ILIKE", "IN", "INCREMENT", "INDEX", "INNER", "INSERT", "INTERSECT", "INTO", "IS", "JOIN", "LATERAL",
    "LEFT", "LIKE", "LINEAR", "MINUS", "NATURAL", "NOT", "NULL", "OF", "ON", "OR", "ORDER", "PRIMARY", "QUALIFY", "REGEXP",
    "REVOKE", "RIGHT", "RLIKE", "ROW", "ROWS", "SAMPLE", "SCHEMA", "SELECT", "SET", "SOME", "START", "TABLE", "TABLESAMPLE",
    "THEN", "TO", "TRIGGER", "TRUE", "UNION", "UNIQUE", "UPDATE", "USING", "VALUES", "VIEW", "WHEN", "WHERE", "WITH",
];

pub(super) fn identifier(name: &str) -> String {
    let starts = |letter: char| letter.is_ascii_uppercase() || letter == '_';
    let is_plain =
        name.starts_with(starts) && name.chars().all(|it| starts(it) || it.is_ascii_digit() || it == '$');
    if is_plain && !RESERVED.contains(&name) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

pub(super) fn identifiers(names: &[String], separator: &str) -> String {
    names.iter().map(|name| identifier(name)).collect::<Vec<_>>().join(separator)
}

pub(super) fn string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// A clause with a space before it, if there is a value for it.
pub(super) fn clause(start: &str, value: Option<impl AsRef<str>>) -> String {
    value.map(|value| format!(" {start}{}", value.as_ref())).unwrap_or_default()
}

/// The options that set the object's own properties, each with a space before it.
pub(super) fn options(object: &ObjectInfo) -> String {
    let keys =
        properties::options_of(object.kind()).filter(|key| ![key::SECURE, key::EVENT_TABLE].contains(key));
    let option = |key: &str| {
        let value = object.properties().get(key)?;
        let is_bare = key != firndb::property::COMMENT
            && (value.parse::<bool>().is_ok() || value.parse::<u32>().is_ok());
        Some(format!(" {}={}", key.to_uppercase(), if is_bare { value.clone() } else { string(value) }))
    };
    keys.filter_map(option).collect()
}

pub(super) fn format_options(options: &[FormatOption]) -> String {
    let option = |FormatOption { name, is_list, values }: &FormatOption| {
        let values = values.iter().map(|value| string(value)).collect::<Vec<_>>().join(", ");
        if *is_list { format!(" {name}=({values})") } else { format!(" {name}={values}") }
    };
    options.iter().map(option).collect()
}

/// Writes the statements that are to run in one place.
pub(super) struct Writer<'a> {
    pub session: &'a Session,
    pub snapshot: &'a Snapshot,
    /// The database and schema that are current there. Names in them are written without them.
    pub within: &'a [String],
}

impl Writer<'_> {
    pub fn name(&self, name: &Name) -> String {
        let parts = name.parts();
        identifiers(parts.strip_prefix(self.within).filter(|rest| !rest.is_empty()).unwrap_or(parts), ".")
    }

    /// `create or replace KIND NAME`
    pub fn start(&self, kind: &str, object: &ObjectInfo) -> String {
        let lifetime = match object.is_temporary() {
            true => "temporary ",
            false if properties::is_on(object, key::TRANSIENT) => "transient ",
            false => "",
        };
        let secure = if properties::is_on(object, key::SECURE) { "secure " } else { "" };
        format!("create or replace {secure}{lifetime}{kind} {}", self.name(&object.name()))
    }

    pub fn file_format(&self, choice: Option<FormatChoice>) -> String {
        let spell = |FormatChoice { name, options }| {
            let name = (!name.is_empty()).then(|| string(&self.name(&Name::from_parts(&name))));
            format!("({})", (clause("FORMAT_NAME=", name) + &format_options(&options)).trim_start())
        };
        clause("FILE_FORMAT=", choice.map(spell))
    }
}
