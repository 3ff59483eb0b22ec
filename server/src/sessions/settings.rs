//! The session parameters that the server acts on. One request may override them.

use std::time::Duration;

use firndb::code;
use firndb_sql::Connection;
use firndb_sql::layer::served;
use serde_json::Value;

use crate::fault::{Fault, Result};
use crate::results::Format;

pub(super) struct Settings {
    pub format: Format,
    /// How many statements a request must have. With 0, it may have any number.
    pub statement_count: usize,
    pub timeout: Option<Duration>,
}

/// A parameter's value, which drivers send in any of JSON's types.
pub(super) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The parameter by which a driver chooses the format of results, if it can read Arrow at all.
pub(super) fn format_parameter(driver: &str) -> Option<&'static str> {
    match driver {
        "PythonConnector" | "PythonSnowpark" | "SnowSQL" => Some("PYTHON_CONNECTOR_QUERY_RESULT_FORMAT"),
        "Go" => Some("GO_QUERY_RESULT_FORMAT"),
        "JDBC" => Some("JDBC_QUERY_RESULT_FORMAT"),
        "ODBC" => Some("ODBC_QUERY_RESULT_FORMAT"),
        _ => None,
    }
}

impl Settings {
    pub fn of(connection: &Connection, format_parameter: Option<&str>, overrides: &Value) -> Result<Self> {
        let value = |name: &str| {
            let given = overrides.as_object().into_iter().flatten();
            let given =
                given.filter(|(_, value)| !value.is_null()).find(|(key, _)| key.eq_ignore_ascii_case(name));
            given
                .map(|(_, value)| text_of(value))
                .or_else(|| served::parameter(connection, name).map(str::to_owned))
        };
        let bad = |name: &str, text: &str| {
            Fault::new(code::BAD_OPTION_VALUE, format!("Invalid value '{text}' for the parameter {name}."))
        };
        let number =
            |name| value(name).map(|text| text.parse::<u32>().map_err(|_| bad(name, &text))).transpose();
        let chosen = format_parameter.and_then(|name| value(name).or_else(|| value("QUERY_RESULT_FORMAT")));
        let format = match chosen.map(|text| text.to_uppercase()).as_deref() {
            None if format_parameter.is_none() => Format::Json,
            None | Some("ARROW") => Format::Arrow,
            Some("JSON") => Format::Json,
            Some(other) => return Err(bad("QUERY_RESULT_FORMAT", other)),
        };
        let seconds = number("STATEMENT_TIMEOUT_IN_SECONDS")?.filter(|seconds| *seconds > 0);
        Ok(Self {
            format,
            statement_count: number("MULTI_STATEMENT_COUNT")?.unwrap_or(1) as usize,
            timeout: seconds.map(|seconds| Duration::from_secs(seconds.into())),
        })
    }
}
