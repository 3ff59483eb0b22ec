//! The file formats, one module each. This file registers them.
//!
//! To add a format, write its module against the traits in `interface`, and then list it here:
//!
//! - to read it as a binary format, in [`COLUMNAR`];
//! - to read it as text, in [`detect_text_layout`];
//! - to write it, in [`Format`] and its methods.

mod arrow;
pub(crate) mod csv;
pub(crate) mod debezium;
pub(crate) mod decoding;
pub(crate) mod interface;
pub(crate) mod json;
pub(crate) mod parquet;
pub(crate) mod table;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use ::arrow::datatypes::SchemaRef;
use ::parquet::basic::{Compression, ZstdLevel};

use self::interface::{ColumnarFormat, Encoder, TextLayout, TextStart};
use crate::error::{Advice, Error, Notes, Result};
use crate::options::ReadOptions;
use crate::source::Source;

/// The binary formats that can be read.
const COLUMNAR: [&dyn ColumnarFormat; 3] = [&parquet::Parquet, &arrow::ArrowFile, &arrow::ArrowStream];

/// The binary format of a file, by its first bytes. `None` means that the file is to be read as text.
pub(crate) fn detect_columnar(source: &Source) -> Result<Option<&'static dyn ColumnarFormat>> {
    let magic = source.magic()?;
    if let Some(format) = COLUMNAR.into_iter().find(|format| format.has_magic(&magic)) {
        return Ok(Some(format));
    }
    let cause = match magic[..] {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            "this is a workbook or a zip archive; unpack it, or save the sheet as CSV"
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            "only gzip and zstd are read; decompress it first"
        }
        _ if source.is_named(&["parquet", "arrow", "arrows", "feather"]) => {
            "it doesn't start as Parquet and Arrow files do; it is damaged or misnamed"
        }
        _ => return Ok(None),
    };
    Err(Error::new(cause))
}

/// The format and the layout of a text file. CSV comes last, since any text can be read as CSV.
pub(crate) fn detect_text_layout(
    start: &TextStart<'_>,
    options: &ReadOptions,
    notes: &Notes,
) -> Result<Arc<dyn TextLayout>> {
    let controls = start.text.chars().take(1000).filter(|c| c.is_control() && !c.is_whitespace()).count();
    if controls > 30 && options.rules.syntax.is_none() {
        return Err(Error::new("this is not CSV, JSON, Parquet or Arrow"));
    }
    if let Some(layout) = json::detect(start, options, notes) {
        return Ok(layout);
    }
    Ok(Arc::new(csv::CsvLayout::detect(start, options, notes)?))
}

/// A way to write rows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Format {
    /// Aligned columns, for people.
    Table,
    /// CSV with a header.
    Csv,
    /// The same without the apostrophe before a text that a spreadsheet would run as a formula.
    UnguardedCsv,
    /// One JSON object a row.
    Json,
    /// Parquet, compressed with zstd.
    Parquet,
    /// Arrow IPC.
    Arrow,
    /// One JSON event a change, with before, after and op (streams only).
    Debezium,
}

impl Format {
    /// The format that a file's name stands for. A name without an extension means [`Self::Table`].
    pub fn of_file(path: &Path) -> Result<Self> {
        let Some(extension) = path.extension() else { return Ok(Self::Table) };
        let extension = extension.to_string_lossy().to_lowercase();
        let known = [
            (Self::Table, table::EXTENSIONS),
            (Self::Csv, csv::EXTENSIONS),
            (Self::Json, json::EXTENSIONS),
            (Self::Parquet, parquet::EXTENSIONS),
            (Self::Arrow, arrow::EXTENSIONS),
        ];
        match known.into_iter().find(|(_, extensions)| extensions.contains(&extension.as_str())) {
            Some((format, _)) => Ok(format),
            None => {
                let cause = format!("the name {} doesn't say which format to write", path.display());
                Err(Error::new(cause).advising(Advice::GiveFormat))
            }
        }
    }

    pub(crate) fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow)
    }

    /// Starts to write to `file`, which is at `path` or else is standard output.
    pub(crate) fn encoder(
        self,
        file: File,
        path: Option<&Path>,
        schema: SchemaRef,
        continues_file: bool,
    ) -> Result<Box<dyn Encoder>> {
        Ok(match self {
            Self::Table => Box::new(table::TableEncoder::new(file, &schema)),
            Self::Csv | Self::UnguardedCsv => {
                Box::new(csv::CsvEncoder::new(file, &schema, continues_file, self == Self::Csv)?)
            }
            Self::Json => Box::new(json::JsonLinesEncoder(file)),
            Self::Debezium => Box::new(debezium::DebeziumEncoder::new(file)),
            Self::Parquet => Box::new(parquet::ParquetEncoder::new(
                file,
                &schema,
                Compression::ZSTD(ZstdLevel::default()),
            )?),
            // The file form has a footer, which readers of a pipe can't seek to.
            Self::Arrow if path.is_some_and(|path| path.extension().is_none_or(|e| e != "arrows")) => {
                Box::new(arrow::ArrowFileEncoder::new(file, &schema)?)
            }
            Self::Arrow => Box::new(arrow::ArrowStreamEncoder::new(file, &schema)?),
        })
    }
}
