//! What the commands that look into a database print: one JSON value, or the same laid out for people.

use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use indicatif::{DecimalBytes, HumanCount};
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::terminal::say;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ReportFormat {
    /// For people
    Text,
    /// One JSON object a line
    Json,
}

#[derive(clap::Args)]
pub struct Report {
    /// How to write the report
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: ReportFormat,
}

impl Report {
    pub fn is_json(&self) -> bool {
        self.format == ReportFormat::Json
    }

    /// A list of names: an array in JSON, and one cell for people.
    pub fn names(&self, names: Vec<String>) -> Value {
        match self.is_json() {
            true => names.into(),
            false => (!names.is_empty()).then(|| names.join(", ")).into(),
        }
    }

    /// Prints `value`, or has `for_people` print the same.
    pub fn print(&self, value: &Value, for_people: impl FnOnce(&Value)) {
        if self.is_json() { say(value) } else { for_people(value) }
    }
}

pub fn time(time: impl Into<DateTime<Utc>>) -> String {
    time.into().to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub fn maybe_time(value: Option<SystemTime>) -> Option<String> {
    value.map(time)
}

/// `1 file`, `1,500 files`.
pub fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Prints an object's single values, one a line, and then each of its lists as a table.
pub fn outline(object: &Value) {
    let members = || object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let singles = members().filter(|(_, value)| !value.is_array());
    align("", singles.map(|(key, value)| vec![key.replace('_', " "), cell(key, value)]).collect(), &[]);
    for (key, value) in members() {
        table(&key.replace('_', " "), value);
    }
}

/// Prints a list of objects with the same keys as a table, unless it is empty. Nested lists are left out.
pub fn table(title: &str, list: &Value) {
    let Some(rows) = list.as_array() else { return };
    let Some(first) = rows.first().and_then(Value::as_object) else { return };
    let keys: Vec<_> = first.keys().filter(|key| !first[*key].is_array()).collect();
    let is_number: Vec<_> = keys.iter().map(|key| rows.iter().any(|row| row[key].is_number())).collect();
    let heading = keys.iter().map(|key| key.replace('_', " ")).collect();
    let cells = rows.iter().map(|row| keys.iter().map(|key| cell(key, &row[key])).collect());
    say(format_args!("\n{title}:"));
    align("  ", std::iter::once(heading).chain(cells).collect(), &is_number);
}

/// A value as people read it. A number whose key ends in `bytes` is shown as a size.
pub fn cell(key: &str, value: &Value) -> String {
    match (value, value.as_u64()) {
        (_, Some(bytes)) if key.ends_with("bytes") => DecimalBytes(bytes).to_string(),
        (_, Some(number)) => HumanCount(number).to_string(),
        (Value::Null, _) => "-".to_owned(),
        (Value::Bool(flag), _) => if *flag { "yes" } else { "no" }.to_owned(),
        (Value::String(text), _) => printable(text),
        (other, _) => other.to_string(),
    }
}

/// Replaces control characters and those that reorder a line, so that text from a file can't steer the terminal.
pub fn printable(text: &str) -> String {
    let reorders = |it| matches!(it, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|it: char| it.is_control() || reorders(it), "\u{fffd}")
}

/// The first `most` characters of a text, with a mark if there are more.
pub fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Prints rows in aligned columns. `is_right` says which columns align to the right.
pub fn align(indent: &str, rows: Vec<Vec<String>>, is_right: &[bool]) {
    let width =
        |column| rows.iter().filter_map(|row| Some(row.get::<usize>(column)?.width())).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in &rows {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            let gap = " ".repeat(width - cell.width());
            if is_right.get(column) == Some(&true) { gap + cell } else { format!("{cell}{gap}") }
        });
        say(format_args!("{indent}{}", cells.collect::<Vec<_>>().join("  ").trim_end()));
    }
}
