//! One of the files of an unload, written to a temporary path.

use std::fs::File;
use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use flate2::write::GzEncoder;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use tempfile::{NamedTempFile, TempPath};

use super::csv::CsvStyle;
use super::value::Values;
use super::{Encoder, json, write_text};
use crate::variant::Holds;

/// What a part holds.
#[derive(Clone, Debug)]
pub enum PartFormat {
    /// CSV.
    Csv(CsvStyle),
    /// A document a line: the value of a lone VARIANT column, or else the row as an object.
    Json,
    /// Parquet.
    Parquet,
}

/// How a part is compressed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    /// Not at all.
    None,
    /// For text.
    Gzip,
    /// For text or Parquet.
    Zstd,
    /// For Parquet.
    Snappy,
}

/// A finished part. Its file is removed when this is dropped.
pub struct Written {
    /// Where it is.
    pub path: TempPath,
    /// How many rows it has.
    pub rows: u64,
    /// Its size before compression.
    pub input_bytes: u64,
    /// Its size as stored.
    pub output_bytes: u64,
}

enum Sink {
    Plain(File),
    Gzip(GzEncoder<File>),
    Zstd(zstd::Encoder<'static, File>),
    Parquet(Box<ArrowWriter<File>>),
}

/// A part that is being written.
pub struct Part {
    format: PartFormat,
    sink: Sink,
    written: Written,
}

impl Part {
    /// Starts a file for rows of this schema.
    pub fn new(format: &PartFormat, codec: Codec, schema: &SchemaRef) -> Result<Self> {
        let is_named = !matches!(format, PartFormat::Csv(_));
        let mut names = std::collections::HashSet::new();
        if let Some(repeated) = schema.fields().iter().find(|field| is_named && !names.insert(field.name())) {
            bail!("two columns are named {}; give one an alias", repeated.name());
        }
        let (file, path) = NamedTempFile::with_prefix("firn-")?.into_parts();
        let sink = match (format, codec) {
            (PartFormat::Parquet, _) => {
                let compression = match codec {
                    Codec::None => Compression::UNCOMPRESSED,
                    Codec::Zstd => Compression::ZSTD(ZstdLevel::default()),
                    Codec::Gzip | Codec::Snappy => Compression::SNAPPY,
                };
                let properties = WriterProperties::builder().set_compression(compression).build();
                Sink::Parquet(Box::new(ArrowWriter::try_new(file, schema.clone(), Some(properties))?))
            }
            (_, Codec::None) => Sink::Plain(file),
            (_, Codec::Zstd) => Sink::Zstd(zstd::Encoder::new(file, 0)?),
            (_, Codec::Gzip | Codec::Snappy) => Sink::Gzip(GzEncoder::new(file, flate2::Compression::fast())),
        };
        let written = Written { path, rows: 0, input_bytes: 0, output_bytes: 0 };
        let mut part = Self { format: format.clone(), sink, written };
        if let PartFormat::Csv(style) = format {
            ensure!(
                style.separator.is_some() || schema.fields().len() == 1,
                "several columns need a FIELD_DELIMITER"
            );
            part.write_all(style.header(schema)?.as_bytes())?;
        }
        Ok(part)
    }

    /// Adds rows.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.written.rows += batch.num_rows() as u64;
        match (&mut self.sink, self.format.clone()) {
            (Sink::Parquet(writer), _) => Encoder::write(&mut **writer, batch),
            (_, PartFormat::Csv(style)) => write_text(self, batch, |batch, out| style.rows(batch, out)),
            _ => write_text(self, batch, documents),
        }
    }

    /// About how large the file is so far.
    pub fn bytes(&self) -> u64 {
        match &self.sink {
            Sink::Parquet(writer) => (writer.bytes_written() + writer.in_progress_size()) as u64,
            _ => self.written.path.metadata().map_or(0, |metadata| metadata.len()),
        }
    }

    /// Ends the file.
    pub fn finish(mut self) -> Result<Written> {
        match self.sink {
            Sink::Plain(_) => {}
            Sink::Gzip(encoder) => _ = encoder.finish()?,
            Sink::Zstd(encoder) => _ = encoder.finish()?,
            Sink::Parquet(writer) => {
                let sizes =
                    writer.close()?.row_groups().iter().map(|group| group.total_byte_size()).sum::<i64>();
                self.written.input_bytes = sizes.unsigned_abs();
            }
        }
        Ok(Written { output_bytes: self.written.path.metadata()?.len(), ..self.written })
    }
}

impl Write for Part {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let length = match &mut self.sink {
            Sink::Plain(file) => file.write(text),
            Sink::Gzip(encoder) => encoder.write(text),
            Sink::Zstd(encoder) => encoder.write(text),
            Sink::Parquet(_) => Err(io::ErrorKind::Unsupported.into()),
        }?;
        self.written.input_bytes += length as u64;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn documents(batch: &RecordBatch, out: &mut String) -> Result<()> {
    let [only] = batch.columns() else { return json::objects(batch, out) };
    if Holds::of(only.data_type()).is_none() {
        return json::objects(batch, out);
    }
    let values = Values::new(only)?;
    (0..batch.num_rows()).try_for_each(|row| values.json(row, out).map(|()| out.push('\n')))
}
