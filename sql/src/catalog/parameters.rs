//! ALTER SESSION.

use super::settings::{self, bad_value};
use crate::binder::{Binder, Input};
use crate::session::Session;
use crate::syntax::Setting;
use crate::{Error, Result, Rows};

/// These change no result. Nor do the drivers' own, which start with `CLIENT_`.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "ABORT_DETACHED_QUERY", "LOCK_TIMEOUT", "LOG_LEVEL", "METRIC_LEVEL", "MULTI_STATEMENT_COUNT", "QUERY_TAG",
    "STATEMENT_QUEUED_TIMEOUT_IN_SECONDS", "STATEMENT_TIMEOUT_IN_SECONDS", "TRACE_LEVEL", "USE_CACHED_RESULT",
];

/// These can only be what they are by default.
const FIXED: &[(&str, &str)] = &[
    ("AUTOCOMMIT", "TRUE"),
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

pub(super) fn alter_session(session: &mut Session, input: Input, given: &[Setting]) -> Result<Rows> {
    settings::refuse_repeats(given)?;
    let snapshot = session.snapshot()?;
    let mut binder = Binder::new(session, &snapshot, input);
    let (mut zone, mut memory_limit) = (None, None);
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
