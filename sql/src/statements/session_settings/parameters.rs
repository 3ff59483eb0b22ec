//! ALTER SESSION and SHOW PARAMETERS.

use std::time::Duration;

use firndb::ObjectKind::{self, Account, Database, Schema};
use firndb::{Name, ObjectInfo, Snapshot, property};
use firndb_query::Raise;
use firndb_query::binder::settings::{self, bad_value};
use firndb_query::binder::{Binder, Input};
use firndb_query::syntax::Setting;
use sqlparser::ast::ObjectName;

use crate::execution::Rows;
use crate::execution::listing::{self, Listing};
use crate::objects::lookup;
use crate::objects::properties::key;
use crate::session::Session;
use crate::{Error, Result};

/// These change no result. Nor do the drivers' own, which start with `CLIENT_`.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "ABORT_DETACHED_QUERY", "LOCK_TIMEOUT", "LOG_LEVEL", "METRIC_LEVEL",
    "STATEMENT_QUEUED_TIMEOUT_IN_SECONDS", "TRACE_LEVEL", "USE_CACHED_RESULT",
];

/// The parameters that can only be set to their defaults.
const FIXED: &[(&str, &str)] = &[
    ("DATE_INPUT_FORMAT", "AUTO"),
    ("DATE_OUTPUT_FORMAT", "YYYY-MM-DD"),
    ("DEFAULT_NULL_ORDERING", "LAST"),
    ("ERROR_ON_NONDETERMINISTIC_MERGE", "TRUE"),
    ("ERROR_ON_NONDETERMINISTIC_UPDATE", "FALSE"),
    ("QUOTED_IDENTIFIERS_IGNORE_CASE", "FALSE"),
    ("ROWS_PER_RESULTSET", "0"),
    ("TIMESTAMP_INPUT_FORMAT", "AUTO"),
    ("TIMESTAMP_TYPE_MAPPING", "TIMESTAMP_NTZ"),
    ("TIME_INPUT_FORMAT", "AUTO"),
    ("TRANSACTION_ABORT_ON_ERROR", "FALSE"),
    ("WEEK_OF_YEAR_POLICY", "0"),
    ("WEEK_START", "0"),
];

const AUTOCOMMIT: &str = "AUTOCOMMIT";
const TIMEOUT: &str = "STATEMENT_TIMEOUT_IN_SECONDS";
/// A week, which is also what 0 stands for.
const MOST_SECONDS: u64 = 604_800;
const FORMAT: &str = "How a server sends results to this driver: ARROW or JSON";

/// The parameters that a session keeps, each with its default and its description.
const KEPT: &[(&str, &str, &str)] = &[
    (AUTOCOMMIT, "TRUE", "Whether a change outside a transaction commits by itself, or else begins one"),
    ("GO_QUERY_RESULT_FORMAT", "ARROW", FORMAT),
    ("JDBC_QUERY_RESULT_FORMAT", "ARROW", FORMAT),
    ("MULTI_STATEMENT_COUNT", "1", "How many statements a request to a server has, with 0 for any number"),
    ("ODBC_QUERY_RESULT_FORMAT", "ARROW", FORMAT),
    ("PYTHON_CONNECTOR_QUERY_RESULT_FORMAT", "ARROW", FORMAT),
    ("QUERY_RESULT_FORMAT", "ARROW", FORMAT),
    ("QUERY_TAG", "", "Any text, by which a client marks its statements"),
    (TIMEOUT, "172800", "After how many seconds a statement is cancelled, with 0 for a week"),
];

pub(crate) fn is_autocommit(session: &Session) -> bool {
    session.parameters.get(AUTOCOMMIT).is_none_or(|value| value == "true")
}

pub(crate) fn statement_timeout(session: &Session) -> Duration {
    let seconds = session.parameters.get(TIMEOUT).and_then(|text| text.parse().ok()).unwrap_or(172_800);
    Duration::from_secs(if seconds == 0 { MOST_SECONDS } else { seconds })
}

/// The value of a kept parameter, as SHOW PARAMETERS gives it.
fn kept_value(setting: &Setting, text: String) -> Result<String> {
    let (value, expected) = match setting.name.as_str() {
        "QUERY_TAG" => return Ok(text),
        TIMEOUT => {
            let seconds = text.parse::<u64>().ok().filter(|it| *it <= MOST_SECONDS);
            (seconds.map(|it| it.to_string()), "from 0 to 604800")
        }
        AUTOCOMMIT => (text.to_lowercase().parse::<bool>().ok().map(|it| it.to_string()), "TRUE or FALSE"),
        "MULTI_STATEMENT_COUNT" => (text.parse::<u32>().ok().map(|it| it.to_string()), "a whole number"),
        _ => (Some(text.to_uppercase()).filter(|it| it == "ARROW" || it == "JSON"), "ARROW or JSON"),
    };
    value.ok_or_else(|| bad_value(setting, text, expected))
}

pub(crate) fn alter_session(session: &mut Session, input: Input, given: &[Setting]) -> Result<Rows> {
    settings::refuse_repeats(given)?;
    let snapshot = session.snapshot()?;
    let mut binder = Binder::new(session, &snapshot, input);
    let (mut zone, mut memory_limit, mut kept) = (None, None, session.parameters.clone());
    for setting in given {
        let (name, value) = (setting.name.as_str(), settings::text(&mut binder, setting)?);
        let is_default = |(fixed, default): &(&str, &str)| {
            *fixed == name && value.as_ref().is_none_or(|value| value.eq_ignore_ascii_case(default))
        };
        match name {
            "TIMEZONE" => zone = Some(value.unwrap_or_else(|| "UTC".to_owned())),
            "MEMORY_LIMIT" => {
                let size = |text: String| {
                    bytes(&text).ok_or_else(|| bad_value(setting, text, "a size, such as '200MB'"))
                };
                memory_limit = Some(value.map(size).transpose()?);
            }
            _ if KEPT.iter().any(|(key, ..)| *key == name) => {
                kept.remove(name);
                kept.extend(
                    value.map(|text| kept_value(setting, text)).transpose()?.map(|it| (name.to_owned(), it)),
                );
            }
            _ if HARMLESS.contains(&name) || name.starts_with("CLIENT_") => {
                session.notice(format!("The parameter {name} has no effect here."));
            }
            _ if FIXED.iter().any(is_default) => {}
            _ => {
                return Err(Error::unsupported(format_args!("session parameter {setting}")).at(setting.place));
            }
        }
    }
    // Only the zone can still be refused, so the statement does all or nothing.
    zone.map_or(Ok(()), |zone| session.set_time_zone(&zone))?;
    if let Some(bytes) = memory_limit {
        session.executor.set_memory_limit(bytes);
    }
    let was_autocommit = is_autocommit(session);
    session.parameters = kept;
    if is_autocommit(session) != was_autocommit && session.in_transaction() {
        session.commit()?;
    }
    Rows::executed()
}

/// A size such as `200MB`, `1.5 GiB` or `4096`.
fn bytes(text: &str) -> Option<usize> {
    let text = text.trim().to_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (prefix, base) =
        unit.strip_suffix("IB").map_or((unit.trim_end_matches('B'), 1000_f64), |p| (p, 1024.0));
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == prefix)?;
    let bytes = number.trim().parse::<f64>().ok()? * base.powi(power as i32);
    (bytes >= 1.0).then_some(bytes as usize)
}

/// The parameters of retention, each with its default and its description.
const RETENTION: [(&str, &str, &str); 2] = [
    (property::RETENTION_DAYS, "1", "For how many days a replaced version or a dropped object is kept"),
    (property::EXTENSION_DAYS, "14", "For how many days at most an unconsumed stream keeps its changes"),
];

const EVENTS: [(&str, &str, &str); 3] = [
    (key::EVENT_TABLE, "", "The table that gets the events"),
    (key::LOG_LEVEL, "INFO", "The least severe message of SYSTEM$LOG that is kept"),
    (key::LOG_EVENT_LEVEL, "INFO", "The least severe outcome of a task, a pipe or a refresh that is kept"),
];

struct Parameter {
    key: String,
    default: &'static str,
    description: &'static str,
    /// The level at which it is set, and its value there.
    setting: Option<(String, String)>,
}

impl Parameter {
    fn type_name(&self) -> String {
        match self.default {
            "TRUE" | "FALSE" => "BOOLEAN",
            number if number.parse::<u32>().is_ok() => "NUMBER",
            _ => "STRING",
        }
        .to_owned()
    }

    fn default(&self) -> String {
        if self.type_name() == "BOOLEAN" { self.default.to_lowercase() } else { self.default.to_owned() }
    }
}

/// Without a session, the parameters have their defaults.
fn of_session(session: Option<&Session>) -> Vec<Parameter> {
    let zone = session.map(|session| session.context().zone_name);
    let kept = KEPT.iter().map(|(key, default, description)| Parameter {
        key: (*key).to_owned(),
        default,
        description,
        setting: session.and_then(|it| it.parameters.get(*key)).map(|it| ("SESSION".to_owned(), it.clone())),
    });
    let fixed = FIXED.iter().map(|(key, default)| Parameter {
        key: (*key).to_owned(),
        default,
        description: "It can have no other value",
        setting: None,
    });
    let zone = Parameter {
        key: "TIMEZONE".to_owned(),
        default: "UTC",
        description: "The time zone in which times are read and shown",
        setting: zone.filter(|zone| zone != "UTC").map(|zone| ("SESSION".to_owned(), zone)),
    };
    fixed.chain(kept).chain([zone]).collect()
}

fn of_object(snapshot: &Snapshot, object: ObjectInfo) -> Result<Vec<Parameter>> {
    let (name, kind) = (object.name(), object.kind());
    let mut levels = vec![object];
    for (holder, parts) in [(Schema, 2), (Database, 1)] {
        if kind != Account && parts < name.parts().len() {
            levels.push(snapshot.object(holder, Name::from_parts(name.parts().iter().take(parts)))?);
        }
    }
    levels.push(snapshot.object(Account, "")?);
    let parameter = |(key, default, description): (&str, _, _)| {
        let set_at =
            |level: &ObjectInfo| Some((lookup::keyword(level.kind()), level.properties().get(key)?.clone()));
        Parameter { key: key.to_uppercase(), default, description, setting: levels.iter().find_map(set_at) }
    };
    // These are listed where they are set.
    let of_events = EVENTS.map(parameter).into_iter().filter(|parameter| parameter.setting.is_some());
    Ok(RETENTION.map(parameter).into_iter().chain(of_events).collect())
}

pub(crate) fn show(
    session: &Session,
    input: Input,
    like: Option<&str>,
    within: Option<&(ObjectKind, Option<ObjectName>)>,
) -> Result<Rows> {
    let snapshot = &session.snapshot()?;
    let mut all = match within {
        None => of_session(Some(session)),
        Some((Account, _)) => {
            of_object(snapshot, snapshot.object(Account, "")?)?.into_iter().chain(of_session(None)).collect()
        }
        Some((kind, name)) => {
            let current = [&session.namespace.database, &session.namespace.schema];
            let name = match name {
                Some(name) => Binder::new(session, snapshot, input).name(*kind, name)?,
                None => Name::from_parts(current.into_iter().take(if *kind == Database { 1 } else { 2 })),
            };
            of_object(snapshot, lookup::get(session, snapshot, [*kind], &name)?)?
        }
    };
    all.sort_by(|first, second| first.key.cmp(&second.key));
    let matches =
        listing::like(&all.iter().map(|parameter| parameter.key.clone()).collect::<Vec<_>>(), like)?;
    let wanted = all
        .into_iter()
        .zip(matches.values())
        .filter_map(|(parameter, is_match)| is_match.then_some(parameter));
    Listing::of(&wanted.collect::<Vec<_>>())
        .text("key", |parameter| parameter.key.clone())
        .text("value", |parameter| {
            parameter.setting.clone().map_or_else(|| parameter.default(), |(_, value)| value)
        })
        .text("default", Parameter::default)
        .text("level", |parameter| parameter.setting.clone().unwrap_or_default().0)
        .text("description", |parameter| parameter.description.to_owned())
        .text("type", Parameter::type_name)
        .rows(session)
}
