//! JSON: an object a line, objects spread over lines, or one array of objects.
//!
//! Values stay as their source text until the column's type is known, so no digit is lost on the way.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::value::RawValue;

use super::cells::{Cell, Cells, Form};
use super::chunks::{Chunk, count_lines, end_of_last_line};
use super::error::{InputError, Result, quoted};

/// More keys than this are data, not the names of columns.
const MOST_COLUMNS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layout {
    Lines,
    Spread,
    Array,
}

impl Layout {
    /// The layout of text that starts as JSON rows do.
    pub fn sniff(text: &str) -> Option<Self> {
        let text = text.trim_start();
        if let Some(inside) = text.strip_prefix('[') {
            return inside.trim_start().starts_with(['{', ']']).then_some(Self::Array);
        }
        let is_object = text.strip_prefix('{')?.trim_start().starts_with(['"', '}']);
        let mut lines = text.lines().take(100).filter(|line| !line.trim().is_empty());
        let is_lines = text.contains('\n') && lines.all(|line| line.starts_with('{') && line.ends_with('}'));
        is_object.then_some(if is_lines { Self::Lines } else { Self::Spread })
    }

    /// The length of the whole rows in `text`.
    pub fn cut(self, text: &str, is_first: bool) -> usize {
        if self == Self::Lines {
            return end_of_last_line(text.as_bytes()).unwrap_or(0);
        }
        let mut depth = if self == Self::Array && is_first { -1 } else { 0 };
        let (mut last_start, mut in_string) = (0, false);
        let mut bytes = text.bytes().enumerate();
        while let Some((at, byte)) = bytes.next() {
            match byte {
                b'"' => in_string = !in_string,
                b'\\' => _ = bytes.next(),
                b'{' | b'[' if !in_string => {
                    last_start = if depth == 0 { at } else { last_start };
                    depth += 1;
                }
                b'}' | b']' if !in_string => depth -= 1,
                _ => {}
            }
        }
        last_start
    }

    pub fn parse(self, chunk: &Chunk) -> Result<Cells<'_>> {
        let mut rows = Rows::default();
        let mut cursor = Cursor { rest: &chunk.text };
        let mut is_open = self == Self::Array;
        if is_open && chunk.is_first {
            cursor.eat('[');
        }
        let (mut line, mut counted) = (chunk.line, 0);
        let mut members = Vec::new();
        loop {
            is_open = is_open && !(chunk.is_last && cursor.eat(']'));
            cursor.rest = cursor.rest.trim_ascii_start();
            let at = chunk.text.len() - cursor.rest.len();
            line += count_lines(&chunk.text[counted..at]);
            counted = at;
            if cursor.rest.is_empty() {
                break;
            }
            if let Err(error) = cursor.object(&mut members) {
                rows.cells.rejected.push(error.at_line(line));
                cursor.rest = after_bad_row(&chunk.text[at..]);
                members.clear();
                continue;
            }
            rows.push(&mut members, line).map_err(|error| error.at_line(line))?;
            cursor.eat(',');
        }
        if is_open && chunk.is_last && rows.cells.rejected.is_empty() {
            return Err(InputError::new("the file ends before its array does").at_line(line));
        }
        Ok(rows.cells)
    }
}

/// The text from the next line that starts with an object.
pub(super) fn after_bad_row(text: &str) -> &str {
    &text[text.find("\n{").map_or(text.len(), |at| at + 1)..]
}

pub(super) type Member<'a> = (Cow<'a, str>, Cell<'a>);

/// Gathers objects into columns.
#[derive(Default)]
struct Rows<'a> {
    cells: Cells<'a>,
    positions: HashMap<String, usize>,
}

impl<'a> Rows<'a> {
    fn push(&mut self, members: &mut Vec<Member<'a>>, line: u64) -> Result<()> {
        let row = self.cells.lines.len();
        for (usual, (key, cell)) in members.drain(..).enumerate() {
            let is_usual = self.cells.names.get(usual).is_some_and(|name| *name == key);
            let position = if is_usual { usual } else { self.position(&key)? };
            let column = &mut self.cells.columns[position];
            if column.len() > row {
                return Err(InputError::new("the object has this key twice").in_column(&key));
            }
            column.push(cell);
        }
        self.cells.columns.iter_mut().for_each(|column| column.resize(row + 1, Cell::NULL));
        self.cells.lines.push(line);
        Ok(())
    }

    fn position(&mut self, key: &str) -> Result<usize> {
        if let Some(&position) = self.positions.get(key) {
            return Ok(position);
        }
        let position = self.cells.names.len();
        if position == MOST_COLUMNS {
            return Err(InputError::new(format!("the objects have more than {MOST_COLUMNS} different keys")));
        }
        self.positions.insert(key.to_owned(), position);
        self.cells.names.push(key.to_owned());
        self.cells.columns.push(vec![Cell::NULL; self.cells.lines.len()]);
        Ok(position)
    }
}

/// The members of `text`, if it is a JSON object.
pub(super) fn members(text: &str) -> Option<Vec<Member<'_>>> {
    let (mut cursor, mut members) = (Cursor { rest: text }, Vec::new());
    (cursor.object(&mut members).is_ok() && cursor.rest.is_empty()).then_some(members)
}

/// The items of `text`, if it is a JSON array.
pub(super) fn items(text: &str) -> Option<Vec<Cell<'_>>> {
    let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
    items.into_iter().map(|item| cell(item.get()).ok()).collect()
}

/// Walks one level of an object, and leaves each key and value to `serde_json`.
struct Cursor<'a> {
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    fn eat(&mut self, mark: char) -> bool {
        self.rest.trim_ascii_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: char, what: &str) -> Result<()> {
        if self.eat(mark) {
            return Ok(());
        }
        let found = self.rest.trim_ascii_start().lines().next().map_or("the end of the file".into(), quoted);
        Err(InputError::new(format!("bad JSON: expected {what}, found {found}")))
    }

    fn object(&mut self, members: &mut Vec<Member<'a>>) -> Result<()> {
        self.expect('{', "an object")?;
        if self.eat('}') {
            return Ok(());
        }
        loop {
            Cursor { rest: self.rest }.expect('"', "a key in double quotes")?;
            let key = self.value()?.text;
            let value = self.expect(':', "a colon").and_then(|()| self.value());
            let value = value.map_err(|error| error.in_column(&key))?;
            members.push((key, value));
            if !self.eat(',') {
                return self.expect('}', "a comma or the object's end");
            }
        }
    }

    fn value(&mut self) -> Result<Cell<'a>> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter::<&RawValue>();
        let error = match values.next() {
            Some(Ok(value)) => {
                self.rest = &self.rest[values.byte_offset()..];
                return cell(value.get());
            }
            Some(Err(error)) => syntax_error(&error),
            None => InputError::new("bad JSON: the file ends in the middle of an object"),
        };
        // Python writes these, though JSON has no such words.
        for word in ["NaN", "Infinity", "-Infinity"] {
            if let Some(rest) = self.rest.trim_ascii_start().strip_prefix(word) {
                self.rest = rest;
                return Ok(Cell::new(word, Form::Json));
            }
        }
        Err(error)
    }
}

/// The cell for the source text of one value.
fn cell(source: &str) -> Result<Cell<'_>> {
    Ok(match source.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => Cell::new(text, Form::JsonString),
        Some(_) => {
            let text: String = serde_json::from_str(source).map_err(|error| syntax_error(&error))?;
            Cell::new(text, Form::JsonString)
        }
        None if source == "null" => Cell::NULL,
        None => Cell::new(source, Form::Json),
    })
}

pub(super) fn syntax_error(error: &serde_json::Error) -> InputError {
    // Its own line and column count from the value's start, not the file's.
    let message = error.to_string();
    InputError::new(format!("bad JSON: {}", message.split(" at line ").next().unwrap_or(&message)))
}
