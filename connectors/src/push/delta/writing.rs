//! Writing new data files, with their indexes, and change files.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use firndb::{Error, Result};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::actions::{Add, new_uuid, now, uuid_text};
use super::index;
use super::keys::{self, HELD_BYTES, Strings};
use super::statistics::Tally;
use super::store::Store;
use super::types::{CHANGE_TYPE, Shape};
use crate::push::target::ChangeKind;

pub(super) const CHANGES: &str = "_change_data";
/// How the names of a push's data and change files start.
pub(super) const PREFIX: &str = "firn-";
const GROUP_ROWS: usize = 128 << 10;
const SLICE_ROWS: usize = 8192;

/// When a file is full.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub rows: usize,
    pub bytes: usize,
}

impl Limits {
    /// Without deletion vectors a change rewrites its file, so those files are smaller.
    pub fn of(has_vectors: bool) -> Self {
        if has_vectors {
            Self { rows: 1 << 20, bytes: 64 << 20 }
        } else {
            Self { rows: 128 << 10, bytes: 16 << 20 }
        }
    }
}

/// The files of a commit that is yet to be made. They are removed if it never is.
pub(super) struct NewFiles<'a> {
    pub store: &'a Store,
    pub paths: Vec<String>,
}

impl NewFiles<'_> {
    pub fn write(&mut self, path: &str, bytes: Bytes) -> Result<()> {
        self.store.write(path, bytes)?;
        self.paths.push(path.into());
        Ok(())
    }
}

impl Drop for NewFiles<'_> {
    fn drop(&mut self) {
        // A failure is harmless: a later clean-up removes files that no commit names.
        let _ = self.store.remove(&self.paths);
    }
}

struct OpenFile {
    writer: ArrowWriter<Vec<u8>>,
    rows: usize,
    keys: Strings,
    tally: Tally,
}

/// Spreads rows over as many files as they need.
pub(super) struct Writer<'a> {
    /// The shape of data files. Change files have none, since they get no index and no statistics.
    shape: Option<&'a Shape>,
    schema: SchemaRef,
    limits: Limits,
    open: Option<OpenFile>,
    written: Vec<Add>,
}

impl<'a> Writer<'a> {
    pub fn of_data(shape: &'a Shape, limits: Limits) -> Self {
        Self {
            shape: Some(shape),
            schema: Arc::clone(&shape.schema),
            limits,
            open: None,
            written: Vec::new(),
        }
    }

    pub fn of_changes(shape: &Shape) -> Self {
        let kind = Arc::new(Field::new(CHANGE_TYPE, DataType::Utf8, true));
        let schema = Schema::new([&shape.schema.fields()[..], &[kind]].concat()).into();
        Self { shape: None, schema, limits: Limits::of(true), open: None, written: Vec::new() }
    }

    pub fn write_changes(
        &mut self,
        files: &mut NewFiles,
        rows: &RecordBatch,
        kinds: impl Iterator<Item = ChangeKind>,
    ) -> Result<()> {
        let names = kinds.map(|kind| match kind {
            ChangeKind::Insert => "insert",
            ChangeKind::Delete => "delete",
            ChangeKind::BeforeUpdate => "update_preimage",
            ChangeKind::AfterUpdate => "update_postimage",
        });
        let mut columns = rows.columns().to_vec();
        columns.push(Arc::new(StringArray::from_iter_values(names)));
        self.write(files, &RecordBatch::try_new(Arc::clone(&self.schema), columns).map_err(Error::external)?)
    }

    pub fn write(&mut self, files: &mut NewFiles, rows: &RecordBatch) -> Result<()> {
        let mut done = 0;
        while done < rows.num_rows() {
            let mut file = self.open.take().map_or_else(|| self.start(), Ok)?;
            let slice =
                rows.slice(done, (rows.num_rows() - done).min(self.limits.rows - file.rows).min(SLICE_ROWS));
            file.writer.write(&slice).map_err(Error::external)?;
            if let Some(shape) = self.shape {
                let key = shape.key_of(&slice);
                (0..slice.num_rows()).for_each(|row| file.keys.push_with(|out| keys::encode(&key, row, out)));
                file.tally.count(&slice);
            }
            file.rows += slice.num_rows();
            done += slice.num_rows();
            let bytes = file.writer.bytes_written() + file.writer.in_progress_size();
            if file.rows == self.limits.rows
                || bytes >= self.limits.bytes
                || file.keys.size() >= 4 * HELD_BYTES
            {
                self.close(files, file)?;
            } else {
                self.open = Some(file);
            }
        }
        Ok(())
    }

    fn start(&self) -> Result<OpenFile> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(GROUP_ROWS));
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&self.schema), options);
        Ok(OpenFile {
            writer: writer.map_err(Error::external)?,
            rows: 0,
            keys: Strings::default(),
            tally: Tally::default(),
        })
    }

    fn close(&mut self, files: &mut NewFiles, mut file: OpenFile) -> Result<()> {
        let footer = file.writer.finish().map_err(Error::external)?;
        let bytes = std::mem::take(file.writer.inner_mut());
        let path = format!("{PREFIX}{}.parquet", uuid_text(new_uuid()));
        let mut add = Add { path, size: bytes.len() as u64, modification_time: now(), ..Add::default() };
        match self.shape {
            Some(shape) => {
                let identity = shape.key_identity();
                let (index, tags) = index::build(&file.keys, &identity);
                files.write(&index::path(&add.path, &identity), index)?;
                (add.stats, add.tags) = (Some(file.tally.statistics(&self.schema, &footer)), Some(tags));
            }
            None => add.path = format!("{CHANGES}/{}", add.path),
        }
        files.write(&add.path, bytes.into())?;
        self.written.push(add);
        Ok(())
    }

    /// The files written since the last call.
    pub fn finish(&mut self, files: &mut NewFiles) -> Result<Vec<Add>> {
        if let Some(file) = self.open.take() {
            self.close(files, file)?;
        }
        Ok(std::mem::take(&mut self.written))
    }

    /// As [`Self::finish`], with an empty file if there would be none.
    pub fn finish_some(&mut self, files: &mut NewFiles) -> Result<Vec<Add>> {
        if self.open.is_none() && self.written.is_empty() {
            self.open = Some(self.start()?);
        }
        self.finish(files)
    }
}
