//! Keeping the rows of a shared CTE: in memory while there is room, and otherwise in a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use firndb_query::providers::{Provider, Share};
use parking_lot::Mutex;

use crate::Result;
use crate::execution::{Running, batch_bytes};

/// All the rows of a running plan. Those that stay in memory take their bytes from `room`.
pub(in crate::execution) fn keep(
    mut running: Running,
    schema: SchemaRef,
    room: &mut usize,
) -> Result<Provider> {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    while let Some(batch) = running.next().transpose()? {
        bytes += batch_bytes(&batch);
        let own_schema = batch.schema();
        batches.push(batch);
        if bytes > *room {
            let (file, rows) = written(&own_schema, batches.into_iter().map(Ok).chain(running))?;
            let file = Arc::new(Mutex::new(file));
            return Ok(Provider::spooled(schema, rows, move |count| shares(&file, count)));
        }
    }
    *room -= bytes;
    Ok(Provider::batches(schema, batches))
}

/// A file with no name, which goes when it is closed, and the number of rows in it.
fn written(schema: &SchemaRef, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<(File, usize)> {
    let file = tempfile::tempfile().map_err(ArrowError::from)?;
    let (mut writer, mut rows) = (StreamWriter::try_new_buffered(&file, schema)?, 0);
    for batch in batches {
        let batch = batch?;
        rows += batch.num_rows();
        writer.write(&batch)?;
    }
    writer.finish()?;
    writer.flush()?;
    drop(writer);
    Ok((file, rows))
}

/// One pass over the file. Each batch goes to whichever share asks next.
fn shares(file: &Arc<Mutex<File>>, count: usize) -> Vec<Share> {
    let pass: Share =
        match StreamReader::try_new_buffered(Cursor { file: Arc::clone(file), position: 0 }, None) {
            Ok(batches) => Box::new(batches.map(|batch| Ok(batch?))),
            Err(error) => Box::new(std::iter::once(Err(error.into()))),
        };
    let pass = Arc::new(Mutex::new(pass.fuse()));
    let share = |_| {
        let pass = Arc::clone(&pass);
        Box::new(std::iter::from_fn(move || pass.lock().next())) as Share
    };
    (0..count).map(share).collect()
}

/// A reader's own place in a file that others read too.
struct Cursor {
    file: Arc<Mutex<File>>,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.position))?;
        let length = file.read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}
