//! Aligned columns for people to read.
//!
//! The widths come from the first rows, so a result of any size is written as it arrives. A later
//! value that is wider pushes the rest of its line along; nothing is ever cut.

use std::fs::File;
use std::io::{BufWriter, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use unicode_width::UnicodeWidthStr;

use super::interface::Encoder;
use crate::error::Result;
use crate::values::Printer;

pub(super) const EXTENSIONS: &[&str] = &["txt"];

/// Rows are held back to be measured until there are this many, or they hold this much text.
const MEASURED_ROWS: usize = 1000;
const MEASURED_BYTES: usize = 4 << 20;

/// One long value doesn't widen its column past this.
const WIDEST: usize = 100;

struct ColumnStyle {
    name: String,
    width: usize,
    aligns_right: bool,
}

pub(crate) struct TableEncoder {
    file: BufWriter<File>,
    columns: Vec<ColumnStyle>,
    held: Vec<Vec<String>>,
    held_bytes: usize,
    has_header: bool,
}

impl TableEncoder {
    pub fn new(file: File, schema: &Schema) -> Self {
        let columns = schema.fields().iter().map(|field| {
            let name = escape_for_terminal(field.name().clone());
            ColumnStyle { width: name.width(), name, aligns_right: field.data_type().is_numeric() }
        });
        let file = BufWriter::with_capacity(1 << 16, file);
        Self { file, columns: columns.collect(), held: Vec::new(), held_bytes: 0, has_header: false }
    }

    /// Writes the rows that were held back. The first call sets the widths from them and writes the header.
    fn release(&mut self) -> Result<()> {
        if !self.has_header {
            self.has_header = true;
            for row in &self.held {
                for (column, text) in self.columns.iter_mut().zip(row) {
                    column.width = column.width.max(text.width().min(WIDEST));
                }
            }
            self.line(&self.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>())?;
            self.line(&self.columns.iter().map(|column| "-".repeat(column.width)).collect::<Vec<_>>())?;
        }
        self.held_bytes = 0;
        std::mem::take(&mut self.held).iter().try_for_each(|row| self.line(row))
    }

    fn line(&mut self, texts: &[String]) -> Result<()> {
        let mut spaces = 0;
        for (column, text) in self.columns.iter().zip(texts) {
            let padding = column.width.saturating_sub(text.width());
            let (before, after) = if column.aligns_right { (padding, 0) } else { (0, padding) };
            self.file.write_all(" ".repeat(spaces + before).as_bytes())?;
            self.file.write_all(text.as_bytes())?;
            spaces = after + 2;
        }
        Ok(self.file.write_all(b"\n")?)
    }
}

impl Encoder for TableEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = printers(batch)?;
        for row in 0..batch.num_rows() {
            let texts = texts_of(&columns, row)?;
            self.held_bytes += texts.iter().map(String::len).sum::<usize>();
            self.held.push(texts);
            if self.held.len() >= MEASURED_ROWS || self.held_bytes >= MEASURED_BYTES {
                self.release()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        // The header waits for the first rows, which set its widths.
        if !self.held.is_empty() {
            self.release()?;
        }
        Ok(self.file.flush()?)
    }

    fn finish(&mut self) -> Result<()> {
        self.release()?;
        self.flush()
    }
}

/// Each row's values as the table format shows them, for a caller that lays them out itself.
pub fn table_texts(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let columns = printers(batch)?;
    (0..batch.num_rows()).map(|row| texts_of(&columns, row)).collect()
}

fn printers(batch: &RecordBatch) -> Result<Vec<Printer<'_>>> {
    Ok(batch.columns().iter().map(|array| Printer::new(array)).collect::<Result<_, _>>()?)
}

fn texts_of(columns: &[Printer], row: usize) -> Result<Vec<String>> {
    let texts = columns.iter().map(|values| {
        if values.is_null(row) {
            return Ok("NULL".to_owned());
        }
        let mut text = String::new();
        values.text(row, &mut text).map(|()| escape_for_terminal(text))
    });
    Ok(texts.collect::<Result<_, _>>()?)
}

/// Spells out the characters that would move the cursor, recolour a terminal or reorder a line.
pub fn escape_for_terminal(text: String) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text;
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}
