//! A stream's changes as Debezium events, in which an update's two rows make one line.

use std::fs::File;
use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::{AsArray, RecordBatch};
use firndb::{ACTION_COLUMN, IS_UPDATE_COLUMN, ROW_ID_COLUMN};

use crate::error::{Error, Result};
use crate::formats::interface::Encoder;
use crate::values::ObjectPrinter;
use crate::variant::quote;

const WRITE_BYTES: usize = 1 << 18;

/// What the `source` of Firn's own events gives as its connector.
pub(super) const CONNECTOR: &str = "firn";

pub(crate) struct DebeziumEncoder {
    file: File,
    /// The members that follow `op` in every event of the present read.
    origin: String,
}

impl DebeziumEncoder {
    pub fn new(file: File) -> Self {
        Self { file, origin: String::new() }
    }
}

impl Encoder for DebeziumEncoder {
    fn start_read(&mut self, stream: &str, position: &str, time: SystemTime) {
        let millis = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        self.origin = format!(",\"source\":{{\"connector\":\"{CONNECTOR}\",\"name\":");
        quote(stream, &mut self.origin);
        self.origin.push_str(",\"position\":");
        quote(position, &mut self.origin);
        self.origin.push_str(&format!(",\"ts_ms\":{millis}}},\"ts_ms\":{millis}"));
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let actions = batch.column_by_name(ACTION_COLUMN).and_then(|array| array.as_string_opt::<i32>());
        let updates = batch.column_by_name(IS_UPDATE_COLUMN).and_then(|array| array.as_boolean_opt());
        let (actions, updates) =
            actions.zip(updates).ok_or_else(|| Error::new("these rows aren't a stream's"))?;
        let columns = batch.schema_ref().fields().iter().map(|field| &**field).zip(batch.columns());
        let metadata = [ACTION_COLUMN, IS_UPDATE_COLUMN, ROW_ID_COLUMN];
        let object =
            ObjectPrinter::new(columns.filter(|(field, _)| !metadata.contains(&field.name().as_str())))?;

        let mut out = String::new();
        let mut rows = 0..batch.num_rows();
        while let Some(row) = rows.next() {
            let (before, after, op) = match (actions.value(row), updates.value(row)) {
                ("INSERT", false) => (None, Some(row), "c"),
                (_, false) => (Some(row), None, "d"),
                (action, true) => {
                    let after =
                        rows.next().filter(|&next| updates.value(next) && actions.value(next) == "INSERT");
                    if action != "DELETE" || after.is_none() {
                        return Err(Error::new("an update's two rows aren't side by side"));
                    }
                    (Some(row), after, "u")
                }
            };
            for (key, image) in [("{\"before\":", before), (",\"after\":", after)] {
                out.push_str(key);
                match image {
                    Some(row) => object.json(row, &mut out)?,
                    None => out.push_str("null"),
                }
            }
            out.extend([",\"op\":\"", op, "\"", &self.origin, "}\n"]);
            if out.len() >= WRITE_BYTES || rows.is_empty() {
                self.file.write_all(out.as_bytes())?;
                out.clear();
            }
        }
        Ok(())
    }
}
