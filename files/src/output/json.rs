//! One JSON object a row.

use std::fs::File;

use anyhow::Result;
use arrow::array::RecordBatch;

use super::value::Object;
use super::{Encoder, write_text};

pub(super) struct JsonLines(pub File);

impl Encoder for JsonLines {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        write_text(&mut self.0, batch, |batch, out| {
            let object =
                Object::new(batch.schema_ref().fields().iter().map(AsRef::as_ref).zip(batch.columns()))?;
            for row in 0..batch.num_rows() {
                object.json(row, out)?;
                out.push('\n');
            }
            Ok(())
        })
    }
}
