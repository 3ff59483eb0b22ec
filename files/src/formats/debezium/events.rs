//! Reads a file's events one at a time. They may be lines, indented objects or one array, each with or without its schema.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use serde_json::Value;
use serde_json::value::RawValue;

use super::types::{Encoding, is_unavailable};
use super::write::CONNECTOR;
use crate::error::{Error, Notes, Result, quoted};
use crate::source::{Progress, Source};
use crate::text::cells::{Cell, CellKind};
use crate::text::decode::Decoder;
use crate::text::json;

const READ_BYTES: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operation {
    /// A create, a snapshot's read, or an update.
    Write,
    Delete,
    Truncate,
}

/// A column's name and its value, as the event spells it.
pub(crate) type Member = (String, Cell<'static>);
/// A row before or after a change. It is empty if the event has none.
pub(crate) type Image = Vec<Member>;

type Encodings = Arc<HashMap<String, Encoding>>;

pub(crate) struct Event {
    pub operation: Operation,
    pub before: Image,
    pub after: Image,
    pub line: u64,
    /// The length of its rows' text.
    pub bytes: usize,
    /// The text of its `source`, which says where the change was made. It is empty if the event has none.
    pub source: String,
    /// The source's table, if it is named.
    pub table: Option<String>,
    /// Whether a stream of Firn's wrote it.
    pub is_own: bool,
    encodings: Option<Encodings>,
}

impl Event {
    /// The type that the schema gives the column.
    pub fn declared_type(&self, name: &str) -> Option<DataType> {
        self.encodings.as_ref()?.get(name)?.data_type()
    }

    /// A member's value as a JSON file of Firn's would have it, or `None` if it is unavailable. `column` is its type in the table.
    pub fn value<'a>(&self, (name, cell): &'a Member, column: Option<&DataType>) -> Result<Option<Cell<'a>>> {
        let cell = Cell::new(&*cell.text, cell.kind);
        if !self.is_own && is_unavailable(&cell) {
            return Ok(None);
        }
        let decoded = match (self.encodings.as_ref().and_then(|all| all.get(name)), column) {
            (Some(encoding), _) => encoding.decode(cell),
            // Debezium always says its source. An event without one has the plain values of a JSON file.
            (None, Some(column)) if !self.is_own && !self.source.is_empty() => {
                Encoding::without_schema(column, &cell).and_then(|encoding| match encoding {
                    Some(encoding) => encoding.decode(cell),
                    None => Ok(cell),
                })
            }
            _ => Ok(cell),
        };
        decoded.map(Some).map_err(|error| error.at_line(self.line).in_column(name))
    }
}

pub(crate) struct Events {
    decoder: Decoder,
    text: String,
    /// How much of `text` has been used, and the line there.
    used: usize,
    line: u64,
    is_in_array: bool,
    /// The last schema's text, which the next event most likely repeats, and what it says.
    schema: Option<(String, Encodings)>,
}

impl Events {
    pub fn open(
        source: &Source,
        encoding: Option<&'static encoding_rs::Encoding>,
        progress: &Progress,
    ) -> Result<Self> {
        let decoder =
            Decoder::new(source.bytes(progress)?, encoding.or(Some(encoding_rs::UTF_8)), Notes::default());
        Ok(Self { decoder, text: String::new(), used: 0, line: 1, is_in_array: false, schema: None })
    }

    /// The next event that changes rows.
    pub fn next(&mut self) -> Result<Option<Event>> {
        while let Some(length) = self.find_value().map_err(|error| error.at_line(self.line))? {
            let text = &self.text[self.used..][..length];
            let event = parse(text, self.line, &mut self.schema).map_err(|error| error.at_line(self.line))?;
            self.advance(length);
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }

    fn advance(&mut self, length: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.text.as_bytes()[self.used..][..length]).count() as u64;
        self.used += length;
    }

    /// Moves to the start of the next JSON value, reads all of it, and returns its length.
    fn find_value(&mut self) -> Result<Option<usize>> {
        loop {
            let rest = &self.text[self.used..];
            match (rest.as_bytes().first(), self.is_in_array) {
                (Some(b' ' | b'\t' | b'\r' | b'\n'), _) | (Some(b','), true) => self.advance(1),
                (Some(b'['), false) | (Some(b']'), true) => {
                    self.is_in_array = !self.is_in_array;
                    self.advance(1);
                }
                (None, true) if self.decoder.is_at_end() => {
                    return Err(Error::new("bad JSON: the file ends in the middle of an array"));
                }
                (None, false) if self.decoder.is_at_end() => return Ok(None),
                _ => {
                    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
                    match values.next() {
                        Some(Ok(_)) => return Ok(Some(values.byte_offset())),
                        // A number that the text's end cuts short, as in `1.`, is reported as a bad one.
                        Some(Err(error))
                            if self.decoder.is_at_end()
                                || !(error.is_eof() || is_at_end_of(rest, &error)) =>
                        {
                            return Err(json::syntax_error(&error));
                        }
                        _ => {}
                    }
                    // Doubling keeps the time for a long event linear.
                    self.text.drain(..std::mem::take(&mut self.used));
                    self.decoder.read(READ_BYTES.max(self.text.len()), &mut self.text)?;
                }
            }
        }
    }
}

fn is_at_end_of(text: &str, error: &serde_json::Error) -> bool {
    let mut lines = text.split('\n');
    error.line() == lines.clone().count()
        && lines.next_back().is_some_and(|last| error.column() >= last.len())
}

fn member<'a, 'b>(members: &'a [json::Member<'b>], name: &str) -> Option<&'a Cell<'b>> {
    members.iter().find(|(key, _)| key == name).map(|(_, value)| value)
}

/// A member that is there and isn't null.
fn given<'a, 'b>(members: &'a [json::Member<'b>], name: &str) -> Option<&'a Cell<'b>> {
    member(members, name).filter(|value| !value.is_null())
}

fn object<'a>(text: &'a str, what: &str) -> Result<Vec<json::Member<'a>>> {
    let mut members = Vec::new();
    match text.starts_with('{') {
        true => json::Cursor { rest: text }.object(&mut members).map(|()| members),
        false => Err(Error::new(format!("{what} must be a JSON object, and this is {}", quoted(text)))),
    }
}

/// `None` for a tombstone, and for a message, which changes no row.
fn parse(text: &str, line: u64, schema: &mut Option<(String, Encodings)>) -> Result<Option<Event>> {
    if text == "null" {
        return Ok(None);
    }
    let outer = object(text, "an event")?;
    let (payload, encodings);
    let members = match member(&outer, "payload").filter(|_| member(&outer, "op").is_none()) {
        Some(wrapped) if wrapped.is_null() => return Ok(None),
        Some(wrapped) => {
            payload = object(&wrapped.text, "an event's payload")?;
            encodings = given(&outer, "schema").map(|text| read_schema(&text.text, schema)).transpose()?;
            &payload
        }
        None => {
            encodings = None;
            &outer
        }
    };
    let operation = match given(members, "op").map(|op| &*op.text) {
        Some("c" | "r" | "u") => Operation::Write,
        Some("d") => Operation::Delete,
        Some("t") => Operation::Truncate,
        Some("m") => return Ok(None),
        Some(other) => {
            return Err(Error::new(format!("the op {} is none of c, r, u, d and t", quoted(other))));
        }
        None => {
            return Err(Error::new(
                "this is no change event, since it has no \"op\"; give the values of one table's topic, as Debezium sends them",
            ));
        }
    };
    let image = |name: &str| -> Result<Image> {
        let Some(row) = given(members, name) else { return Ok(Vec::new()) };
        let owned =
            |(key, cell): json::Member<'_>| (key.into_owned(), Cell::new(cell.text.into_owned(), cell.kind));
        Ok(object(&row.text, &format!("\"{name}\""))?.into_iter().map(owned).collect())
    };
    let source = given(members, "source")
        .filter(|source| source.kind == CellKind::Json)
        .map_or("", |source| &source.text);
    let about = json::members(source).unwrap_or_default();
    Ok(Some(Event {
        operation,
        before: image("before")?,
        after: if operation == Operation::Write { image("after")? } else { Vec::new() },
        line,
        bytes: ["before", "after"]
            .iter()
            .filter_map(|name| given(members, name))
            .map(|row| row.text.len())
            .sum(),
        source: source.to_owned(),
        table: given(&about, "table").map(|table| table.text.to_string()),
        is_own: given(&about, "connector").is_some_and(|connector| connector.text == CONNECTOR),
        encodings,
    }))
}

fn read_schema(text: &str, last: &mut Option<(String, Encodings)>) -> Result<Encodings> {
    if let Some((_, encodings)) = last.as_ref().filter(|(known, _)| known == text) {
        return Ok(encodings.clone());
    }
    let schema: Value = serde_json::from_str(text).map_err(|error| json::syntax_error(&error))?;
    let rows = schema["fields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|field| field["field"] == "before" || field["field"] == "after");
    let columns = rows.map(Encoding::of_fields).collect::<Result<Vec<_>>>()?;
    Ok(last.insert((text.to_owned(), Arc::new(columns.into_iter().flatten().collect()))).1.clone())
}
