//! JSON as whole documents, a row each, for a VARIANT.

use serde_json::value::RawValue;

use super::cells::{Cell, Cells, Form};
use super::chunks::{Chunk, count_lines};
use super::error::InputError;
use super::json::{Layout, after_bad_row, syntax_error};

/// One column, of each document's source text.
pub(super) fn parse<'a>(layout: Layout, chunk: &'a Chunk, name: &str) -> Cells<'a> {
    let (mut cells, mut documents) = (Cells { names: vec![name.to_owned()], ..Cells::default() }, Vec::new());
    let (mut rest, mut is_open) = (chunk.text.trim_ascii_start(), layout == Layout::Array);
    if is_open && chunk.is_first {
        rest = rest.strip_prefix('[').unwrap_or(rest);
    }
    let (mut line, mut counted) = (chunk.line, 0);
    loop {
        rest = rest.trim_ascii_start();
        let at = chunk.text.len() - rest.len();
        (line, counted) = (line + count_lines(&chunk.text[counted..at]), at);
        if let Some(after) = rest.strip_prefix(']').filter(|_| is_open) {
            // A file may hold several arrays.
            let next = after.trim_ascii_start().strip_prefix('[');
            (rest, is_open) = (next.unwrap_or(after), next.is_some());
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
        match values.next() {
            None => break,
            Some(Ok(value)) => {
                documents.push(Cell::new(value.get(), Form::Json));
                cells.lines.push(line);
                rest = rest[values.byte_offset()..].trim_ascii_start();
                rest = rest.strip_prefix(',').unwrap_or(rest);
            }
            Some(Err(error)) => {
                cells.rejected.push(syntax_error(&error).at_line(line));
                rest = after_bad_row(rest);
            }
        }
    }
    if is_open && chunk.is_last && cells.rejected.is_empty() {
        cells.rejected.push(InputError::new("the file ends before its array does").at_line(line));
    }
    cells.columns.push(documents);
    cells
}
