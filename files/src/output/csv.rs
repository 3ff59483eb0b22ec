//! CSV. By default it has a header, NULL is an empty field and the empty string is `""`.

use std::fs::File;
use std::io::Write;

use anyhow::{Result, ensure};
use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::value::Values;
use super::{Encoder, write_text};
use crate::input::looks_like_formula;

/// How CSV is written.
#[derive(Clone, Debug)]
pub struct CsvStyle {
    /// An ASCII character, which rows of one field can do without.
    pub separator: Option<char>,
    /// What encloses the fields that need it. With none, such a field is an error.
    pub quote: Option<char>,
    /// Whether the reader takes a backslash in an unquoted field for an escape.
    pub escapes: bool,
    /// Whether the reader takes an empty field for the empty string, and not for NULL.
    pub keeps_empty_fields: bool,
    /// What ends each row.
    pub line_end: String,
    /// The field for NULL.
    pub null: String,
    /// Whether the columns' names come first.
    pub has_header: bool,
}

pub(super) struct Csv(File, CsvStyle);

impl Csv {
    pub fn new(mut file: File, schema: &Schema, continues_file: bool) -> Result<Self> {
        let (line_end, null) = ("\n".to_owned(), String::new());
        let style = CsvStyle {
            separator: Some(','),
            quote: Some('"'),
            escapes: false,
            keeps_empty_fields: false,
            line_end,
            null,
            has_header: !continues_file,
        };
        file.write_all(style.header(schema)?.as_bytes())?;
        Ok(Self(file, style))
    }
}

impl Encoder for Csv {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        write_text(&mut self.0, batch, |batch, out| self.1.rows(batch, out))
    }
}

impl CsvStyle {
    pub(super) fn header(&self, schema: &Schema) -> Result<String> {
        let mut header = String::new();
        if self.has_header {
            for (index, column) in schema.fields().iter().enumerate() {
                header.extend(self.separator.filter(|_| index > 0));
                self.field(column.name(), true, &mut header)?;
            }
            header.push_str(&self.line_end);
        }
        Ok(header)
    }

    pub(super) fn rows(&self, batch: &RecordBatch, out: &mut String) -> Result<()> {
        let columns = batch.columns().iter().map(|array| Values::new(array)).collect::<Result<Vec<_>>>()?;
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            // A row of nothing but empty fields would pass for a blank line.
            if self.null.is_empty() && columns.iter().all(|values| values.is_null(row)) {
                out.push_str("\\N");
            }
            for (index, values) in columns.iter().enumerate() {
                out.extend(self.separator.filter(|_| index > 0));
                if values.is_null(row) {
                    out.push_str(&self.null);
                } else {
                    text.clear();
                    values.text(row, &mut text)?;
                    self.field(&text, values.is_text(), out)?;
                }
            }
            out.push_str(&self.line_end);
        }
        Ok(())
    }

    fn field(&self, text: &str, is_free_text: bool, out: &mut String) -> Result<()> {
        let guard = if is_free_text && looks_like_formula(text) { "'" } else { "" };
        let splits = |byte: u8| matches!(byte, b'\n' | b'\r') || Some(char::from(byte)) == self.separator;
        let is_unsafe = !guard.is_empty() || matches!(text, "" | "\\N") || text == self.null;
        let Some(quote) = self.quote else {
            if text.is_empty() && self.keeps_empty_fields && !self.null.is_empty() {
                return Ok(());
            }
            if self.escapes
                && guard.is_empty()
                && !text.is_empty()
                && (text != self.null || text.contains('\\'))
            {
                let mut previous = ' ';
                for letter in text.chars() {
                    // One backslash escapes both halves of a CR LF.
                    let is_special = letter == '\\' || u8::try_from(letter).is_ok_and(splits);
                    out.extend((is_special && (previous, letter) != ('\r', '\n')).then_some('\\'));
                    out.push(letter);
                    previous = letter;
                }
                ensure!(
                    previous != '\r',
                    "a text that ends in a CR needs FIELD_OPTIONALLY_ENCLOSED_BY = '\"'"
                );
                return Ok(());
            }
            let shown: String = text.chars().take(60).collect();
            ensure!(
                !is_unsafe && !text.bytes().any(splits),
                "{shown:?} needs FIELD_OPTIONALLY_ENCLOSED_BY = '\"'"
            );
            out.push_str(text);
            return Ok(());
        };
        // Other separators are quoted too, so that no reader takes one of them for the file's.
        let is_syntax =
            |byte| splits(byte) || matches!(byte, b',' | b';' | b'\t' | b'|') || char::from(byte) == quote;
        let is_padded = text.starts_with(char::is_whitespace) || text.ends_with(char::is_whitespace);
        if is_unsafe || is_padded || (self.escapes && text.contains('\\')) || text.bytes().any(is_syntax) {
            out.push(quote);
            for piece in [guard, text].iter().flat_map(|part| part.split_inclusive(quote)) {
                out.push_str(piece);
                out.extend(piece.ends_with(quote).then_some(quote));
            }
            out.push(quote);
        } else {
            out.push_str(text);
        }
        Ok(())
    }
}
