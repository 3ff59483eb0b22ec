//! Values as JSON text, from which SQL makes VARIANTs.

use anyhow::Result;
use arrow::array::{Array, RecordBatch, StringArray, StringBuilder};

use super::value::{Object, Values};

/// Each value as JSON. NULL stays NULL.
pub fn json_values(array: &dyn Array) -> Result<StringArray> {
    let values = Values::new(array)?;
    texts(array.len(), |row, out| if values.is_null(row) { Ok(()) } else { values.json(row, out) })
}

/// Each row as a JSON object.
pub fn json_rows(batch: &RecordBatch) -> Result<StringArray> {
    let object = Object::new(batch.schema_ref().fields().iter().map(AsRef::as_ref).zip(batch.columns()))?;
    texts(batch.num_rows(), |row, out| object.json(row, out))
}

fn texts(rows: usize, write: impl Fn(usize, &mut String) -> Result<()>) -> Result<StringArray> {
    let (mut texts, mut text) = (StringBuilder::new(), String::new());
    for row in 0..rows {
        text.clear();
        write(row, &mut text)?;
        texts.append_option(Some(&text).filter(|text| !text.is_empty()));
    }
    Ok(texts.finish())
}
