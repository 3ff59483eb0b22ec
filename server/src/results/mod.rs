//! Rows as the clients read them: a first chunk in the reply, and the rest in a temporary file.

mod columns;
mod ipc;
mod json;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::Schema;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::columns::Column;
pub(crate) use self::columns::OFFSET_BIAS;
use crate::fault::{Fault, Result};

const FIRST_CHUNK_BYTES: usize = 256 << 10;
const CHUNK_BYTES: usize = 4 << 20;
/// Batches are cut into pieces of this many rows, so that wide rows don't make a chunk much too large.
const PIECE_ROWS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Arrow,
    Json,
}

pub(crate) struct Chunk {
    pub rows: usize,
    pub bytes: Range<u64>,
}

/// The chunks after the first. The file has no name, so even a killed server leaves nothing behind.
pub(crate) struct Spool {
    pub file: Arc<Mutex<File>>,
    pub chunks: Vec<Chunk>,
}

pub(crate) struct Encoded {
    pub format: Format,
    /// The fields of the reply that describe the rows, without the first chunk.
    pub description: Value,
    /// The first chunk, as one field of a JSON object.
    pub first: String,
    pub spool: Option<Spool>,
}

/// Reads all the batches. `reserve` is asked before each chunk goes to disk.
pub(crate) fn encode(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    format: Format,
    reserve: impl FnMut(u64) -> Result<()>,
) -> Result<Encoded> {
    let columns: Vec<_> = schema.fields().iter().map(|field| Column::of(field)).collect();
    let pending = vec![Vec::new(); columns.len()];
    let wide = vec![false; columns.len()];
    let mut encoder = Encoder {
        columns,
        format,
        reserve,
        pending,
        rows: 0,
        wide,
        has_widened: false,
        first: None,
        spool: None,
    };
    let (mut total, mut bytes) = (0, 0);
    for batch in batches {
        let batch = batch?;
        total += batch.num_rows();
        for start in (0..batch.num_rows()).step_by(PIECE_ROWS) {
            bytes += encoder.add(&batch.slice(start, PIECE_ROWS.min(batch.num_rows() - start)))?;
            if bytes >= if encoder.first.is_none() { FIRST_CHUNK_BYTES } else { CHUNK_BYTES } {
                encoder.finish_chunk()?;
                bytes = 0;
            }
        }
    }
    encoder.finish_chunk()?;
    if encoder.has_widened {
        encoder.widen_chunks()?;
    }
    let first = encoder.first.unwrap_or_default();
    let (name, first) = match format {
        Format::Arrow => ("arrow", format!(r#""rowsetBase64":"{}""#, BASE64_STANDARD.encode(first))),
        Format::Json => ("json", format!(r#""rowset":[{}]"#, String::from_utf8_lossy(&first))),
    };
    let types: Vec<_> = encoder.columns.iter().map(Column::description).collect();
    let description = json!({"rowtype": types, "total": total, "returned": total, "queryResultFormat": name});
    Ok(Encoded { format, description, first, spool: encoder.spool })
}

fn no_room(error: io::Error) -> Fault {
    Fault::internal(format_args!("a result can't be kept in a temporary file: {error}"))
}

struct Encoder<Reserve> {
    columns: Vec<Column>,
    format: Format,
    reserve: Reserve,
    /// Each column's pieces of the chunk under way, and their rows.
    pending: Vec<Vec<ArrayRef>>,
    rows: usize,
    /// The columns that go as Arrow's decimals, and whether an earlier chunk has one of them as integers.
    wide: Vec<bool>,
    has_widened: bool,
    first: Option<Vec<u8>>,
    spool: Option<Spool>,
}

impl<Reserve: FnMut(u64) -> Result<()>> Encoder<Reserve> {
    /// Gives the piece's size.
    fn add(&mut self, piece: &RecordBatch) -> Result<usize> {
        let mut bytes = 0;
        for ((column, array), pending) in self.columns.iter().zip(piece.columns()).zip(&mut self.pending) {
            let converted = column.convert(array)?;
            bytes += converted.to_data().get_slice_memory_size()?;
            pending.push(converted);
        }
        self.rows += piece.num_rows();
        Ok(bytes)
    }

    fn finish_chunk(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        if rows == 0 {
            return Ok(());
        }
        let join = |pieces: &mut Vec<ArrayRef>| {
            concat(&std::mem::take(pieces).iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())
        };
        let arrays = self.pending.iter_mut().map(join).collect::<Result<Vec<_>, _>>()?;
        let were_wide = self.wide.clone();
        let bytes = match self.format {
            Format::Arrow => ipc::write(&self.columns, &arrays, &mut self.wide)?,
            Format::Json => json::write(&self.columns, &arrays, rows)?,
        };
        if self.first.is_none() {
            self.first = Some(bytes);
            return Ok(());
        }
        self.has_widened |= self.wide != were_wide;
        (self.reserve)(bytes.len() as u64)?;
        self.keep(rows, &bytes)
    }

    /// Drivers need a column to have one type in all chunks. This writes the chunks anew, one at a time.
    fn widen_chunks(&mut self) -> Result<()> {
        if let Some(first) = &mut self.first {
            *first = ipc::widen(&self.columns, first, &self.wide)?;
        }
        let Some(old) = self.spool.take() else { return Ok(()) };
        let mut file = old.file.lock();
        file.rewind().map_err(no_room)?;
        for chunk in &old.chunks {
            let mut narrow = vec![0; (chunk.bytes.end - chunk.bytes.start) as usize];
            file.read_exact(&mut narrow).map_err(no_room)?;
            let bytes = ipc::widen(&self.columns, &narrow, &self.wide)?;
            (self.reserve)(bytes.len().saturating_sub(narrow.len()) as u64)?;
            self.keep(chunk.rows, &bytes)?;
        }
        Ok(())
    }

    fn keep(&mut self, rows: usize, bytes: &[u8]) -> Result<()> {
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => {
                let file = Arc::new(Mutex::new(tempfile::tempfile().map_err(no_room)?));
                none.insert(Spool { file, chunks: Vec::new() })
            }
        };
        spool.file.lock().write_all(bytes).map_err(no_room)?;
        let start = spool.chunks.last().map_or(0, |last| last.bytes.end);
        spool.chunks.push(Chunk { rows, bytes: start..start + bytes.len() as u64 });
        Ok(())
    }
}
