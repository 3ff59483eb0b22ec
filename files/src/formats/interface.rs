//! What a format implements: [`TextLayout`] or [`ColumnarFormat`] to be read, and [`Encoder`] to be written.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use rayon::prelude::*;

use crate::error::Result;
use crate::options::Syntax;
use crate::source::{Progress, Source};
use crate::text::cells::Cells;
use crate::text::chunks::Chunk;
use crate::values::DecimalMark;

pub(crate) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// The start of a text file, from which its layout is detected.
#[derive(Clone, Copy)]
pub(crate) struct TextStart<'a> {
    pub source: &'a Source,
    pub text: &'a str,
    /// Whether `text` is the whole file.
    pub is_whole: bool,
    /// The names for the columns of a file that names none.
    pub known_names: &'a [String],
}

impl TextStart<'_> {
    /// Whether the file holds nothing but white space.
    pub fn is_blank(&self) -> bool {
        self.is_whole && self.text.trim().is_empty()
    }
}

/// How one text file splits into rows and cells. Decoding, threads and types are the same for every text format.
pub(crate) trait TextLayout: Send + Sync {
    fn syntax(&self) -> Syntax;

    /// The length of the whole rows at the start of `text`, or 0 if it has none.
    fn cut(&self, text: &str, is_first: bool) -> usize;

    /// Splits a chunk of whole rows into cells. A bad row goes to [`Cells::rejected`].
    fn parse<'a>(&self, chunk: &'a Chunk) -> Result<Cells<'a>>;

    /// The bytes of text before the first row, in a format that can have a header.
    fn header_bytes(&self) -> Option<usize> {
        None
    }

    /// The character between fields, which hints at the decimal mark.
    fn separator(&self) -> Option<u8> {
        None
    }

    /// The decimal mark, if the format prescribes one.
    fn decimal_mark(&self) -> Option<DecimalMark> {
        None
    }

    /// Whether each row names its own columns, so that any row may bring a new one.
    fn names_columns_in_rows(&self) -> bool {
        false
    }

    /// Whether the rows are the items of an array, which shows that the file is whole even if it has none.
    fn is_array(&self) -> bool {
        false
    }

    /// Whether a survey should look at the cells' values.
    fn has_types_to_infer(&self) -> bool {
        true
    }
}

/// A binary format whose files bring their own schema.
pub(crate) trait ColumnarFormat: Sync {
    /// Whether a file that starts with these bytes is of this format.
    fn has_magic(&self, start: &[u8]) -> bool;

    /// Whether the reader seeks, so that a compressed file must be decompressed first.
    fn seeks(&self) -> bool;

    fn schema(&self, source: &Source) -> Result<SchemaRef>;

    fn read(&self, source: &Source, progress: Progress) -> Result<Batches>;
}

/// Writes batches in one format.
pub(crate) trait Encoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// Hears that the next rows are one read of a stream, which ends at `position`.
    fn start_read(&mut self, _stream: &str, _position: &str, _time: std::time::SystemTime) {}

    /// How many texts were written behind an apostrophe, so as not to be run as formulas.
    fn guarded_texts(&self) -> u64 {
        0
    }

    /// Writes out any rows that are held back.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Writes out the rest, and any footer.
    fn finish(&mut self) -> Result<()> {
        self.flush()
    }
}

/// Formats slices of a batch on all cores, and writes them in order.
pub(crate) fn write_text(
    file: &mut impl Write,
    batch: &RecordBatch,
    format: impl Fn(&RecordBatch, &mut String) -> Result<()> + Sync,
) -> Result<()> {
    const SLICE_ROWS: usize = 2048;
    let starts: Vec<usize> = (0..batch.num_rows()).step_by(SLICE_ROWS).collect();
    for starts in starts.chunks(4 * rayon::current_num_threads()) {
        let texts = starts.par_iter().map(|&start| {
            let mut text = String::new();
            format(&batch.slice(start, SLICE_ROWS.min(batch.num_rows() - start)), &mut text).map(|()| text)
        });
        for text in texts.collect::<Result<Vec<_>>>()? {
            file.write_all(text.as_bytes())?;
        }
    }
    Ok(())
}
