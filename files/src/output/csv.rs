//! CSV with a header, in which NULL is an empty field and the empty string is `""`.

use std::fs::File;
use std::io::Write;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::value::Values;
use super::{Encoder, write_text};
use crate::input::looks_like_formula;

pub(super) struct Csv(File);

impl Csv {
    pub fn new(mut file: File, schema: &Schema, has_header: bool) -> Result<Self> {
        if !has_header {
            let mut header = String::new();
            for (index, column) in schema.fields().iter().enumerate() {
                header.push_str(if index > 0 { "," } else { "" });
                field(column.name(), true, &mut header);
            }
            file.write_all((header + "\n").as_bytes())?;
        }
        Ok(Self(file))
    }
}

impl Encoder for Csv {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        write_text(&mut self.0, batch, |batch, out| {
            let columns =
                batch.columns().iter().map(|array| Values::new(array)).collect::<Result<Vec<_>>>()?;
            let mut text = String::new();
            for row in 0..batch.num_rows() {
                // A row of nothing but NULLs would pass for a blank line.
                if columns.iter().all(|values| values.is_null(row)) {
                    out.push_str("\\N");
                }
                for (index, values) in columns.iter().enumerate() {
                    out.push_str(if index > 0 { "," } else { "" });
                    if !values.is_null(row) {
                        text.clear();
                        values.text(row, &mut text)?;
                        field(&text, values.is_text(), out);
                    }
                }
                out.push('\n');
            }
            Ok(())
        })
    }
}

fn field(text: &str, is_free_text: bool, out: &mut String) {
    let guard = if is_free_text && looks_like_formula(text) { "'" } else { "" };
    // Other separators are quoted too, so that no reader takes one of them for the file's.
    let has_syntax =
        text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t' | b'|'));
    let is_padded = text.starts_with(char::is_whitespace) || text.ends_with(char::is_whitespace);
    if !(has_syntax || is_padded || matches!(text, "" | "\\N") || !guard.is_empty()) {
        return out.push_str(text);
    }
    out.extend(["\"", guard]);
    for piece in text.split_inclusive('"') {
        out.extend([piece, if piece.ends_with('"') { "\"" } else { "" }]);
    }
    out.push('"');
}
