//! One of the files of an unload, written to a temporary path.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::AtomicU64;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use flate2::write::GzEncoder;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use tempfile::{NamedTempFile, TempPath};

use crate::error::{Advice, Diagnostic, Error, Result};
use crate::formats::csv::{CsvStyle, note_on_guarded};
use crate::formats::interface::{Encoder, write_text};
use crate::formats::json;
use crate::formats::parquet::ParquetEncoder;

/// The format of an unload's files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum UnloadFormat {
    /// CSV.
    Csv(CsvStyle),
    /// A document a line: the value of a lone VARIANT column, or else the row as an object.
    Json,
    /// Parquet.
    Parquet,
}

/// How an unload's files are compressed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Codec {
    /// Not at all.
    None,
    /// For text or Parquet.
    Gzip,
    /// For text or Parquet.
    Zstd,
    /// For Parquet.
    Snappy,
}

/// A finished file of an unload. The temporary file is removed when this is dropped.
#[non_exhaustive]
pub struct UnloadedFile {
    /// Where it is.
    pub path: TempPath,
    /// How many rows it has.
    pub rows: u64,
    /// Its size before compression.
    pub input_bytes: u64,
    /// Its size as stored.
    pub output_bytes: u64,
    guarded_texts: u64,
}

impl UnloadedFile {
    /// What the user should hear of an unload's files.
    pub fn note(files: &[Self]) -> Option<Diagnostic> {
        note_on_guarded(files.iter().map(|file| file.guarded_texts).sum())
    }
}

enum Sink {
    Plain(File),
    Gzip(GzEncoder<File>),
    Zstd(zstd::Encoder<'static, File>),
    Parquet(Box<ParquetEncoder>),
}

/// Writes one file of an unload.
pub struct UnloadWriter {
    format: UnloadFormat,
    sink: Sink,
    written: UnloadedFile,
}

impl UnloadWriter {
    /// Starts a file for rows of this schema.
    pub fn new(format: &UnloadFormat, codec: Codec, schema: &SchemaRef) -> Result<Self> {
        let is_named = !matches!(format, UnloadFormat::Csv(_));
        let mut names = std::collections::HashSet::new();
        if let Some(repeated) = schema.fields().iter().find(|field| is_named && !names.insert(field.name())) {
            return Err(Error::new(format!("two columns are named {}; give one an alias", repeated.name())));
        }
        let (file, path) = NamedTempFile::with_prefix("firn-")?.into_parts();
        let sink = match (format, codec) {
            (UnloadFormat::Parquet, _) => {
                let compression = match codec {
                    Codec::None => Compression::UNCOMPRESSED,
                    Codec::Zstd => Compression::ZSTD(ZstdLevel::default()),
                    Codec::Gzip => Compression::GZIP(GzipLevel::default()),
                    Codec::Snappy => Compression::SNAPPY,
                };
                Sink::Parquet(Box::new(ParquetEncoder::new(file, schema, compression)?))
            }
            (_, Codec::None) => Sink::Plain(file),
            (_, Codec::Zstd) => Sink::Zstd(zstd::Encoder::new(file, 0)?),
            (_, Codec::Gzip | Codec::Snappy) => Sink::Gzip(GzEncoder::new(file, flate2::Compression::fast())),
        };
        let written = UnloadedFile { path, rows: 0, input_bytes: 0, output_bytes: 0, guarded_texts: 0 };
        let mut writer = Self { format: format.clone(), sink, written };
        if let UnloadFormat::Csv(style) = format {
            if style.separator.is_none() && schema.fields().len() != 1 {
                return Err(Error::new("several columns need a separator").advising(Advice::GiveSeparator));
            }
            let guarded = AtomicU64::new(0);
            writer.text().write_all(style.header(schema, &guarded)?.as_bytes())?;
            writer.written.guarded_texts = guarded.into_inner();
        }
        Ok(writer)
    }

    /// Adds rows.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.written.rows += batch.num_rows() as u64;
        match (&mut self.sink, self.format.clone()) {
            (Sink::Parquet(writer), _) => writer.write(batch),
            (_, UnloadFormat::Csv(style)) => {
                let guarded = AtomicU64::new(0);
                write_text(&mut self.text(), batch, |batch, out| style.rows(batch, &guarded, out))?;
                self.written.guarded_texts += guarded.into_inner();
                Ok(())
            }
            _ => write_text(&mut self.text(), batch, json::write_documents),
        }
    }

    fn text(&mut self) -> TextSink<'_> {
        TextSink { sink: &mut self.sink, bytes: &mut self.written.input_bytes }
    }

    /// About how large the file is so far.
    pub fn bytes(&self) -> u64 {
        match &self.sink {
            Sink::Parquet(writer) => writer.bytes(),
            _ => self.written.path.metadata().map_or(0, |metadata| metadata.len()),
        }
    }

    /// Ends the file.
    pub fn finish(mut self) -> Result<UnloadedFile> {
        match self.sink {
            Sink::Plain(_) => {}
            Sink::Gzip(encoder) => _ = encoder.finish()?,
            Sink::Zstd(encoder) => _ = encoder.finish()?,
            Sink::Parquet(mut writer) => self.written.input_bytes = writer.close()?,
        }
        Ok(UnloadedFile { output_bytes: self.written.path.metadata()?.len(), ..self.written })
    }
}

/// Passes text to the compressor, and counts its bytes.
struct TextSink<'a> {
    sink: &'a mut Sink,
    bytes: &'a mut u64,
}

impl Write for TextSink<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let length = match self.sink {
            Sink::Plain(file) => file.write(text),
            Sink::Gzip(encoder) => encoder.write(text),
            Sink::Zstd(encoder) => encoder.write(text),
            Sink::Parquet(_) => Err(io::ErrorKind::Unsupported.into()),
        }?;
        *self.bytes += length as u64;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
