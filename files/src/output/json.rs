//! One JSON object a row.

use std::fs::File;

use anyhow::Result;
use arrow::array::RecordBatch;

use super::value::Object;
use super::{Encoder, write_text};

pub(super) struct JsonLines(pub File);

impl Encoder for JsonLines {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        write_text(&mut self.0, batch, objects)
    }
}

pub(super) fn objects(batch: &RecordBatch, out: &mut String) -> Result<()> {
    let object = Object::new(batch.schema_ref().fields().iter().map(AsRef::as_ref).zip(batch.columns()))?;
    (0..batch.num_rows()).try_for_each(|row| object.json(row, out).map(|()| out.push('\n')))
}
