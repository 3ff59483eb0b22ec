//! Reads CSV, JSON, Parquet and Arrow files into Arrow batches, in bounded memory and on all cores.
//!
//! A [`Plan`] looks at the start of each [`Source`] to find its format and layout and, for a new
//! table, its columns' types. Reading checks every later row against that plan. If the first rows
//! prove to have misled it, the error says so ([`InputError::is_provisional`]), and the caller starts
//! over with a plan made from every row. So the result never depends on where in a file a value
//! stands, and a file that holds no surprise is read only once.

mod advice;
mod cells;
mod chunks;
mod columnar;
mod csv;
mod decode;
mod documents;
mod error;
mod json;
mod plan;
mod rules;
mod source;
mod stored;
mod text;
mod values;

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use encoding_rs::Encoding;

pub use advice::in_sql_words;
pub use cells::find_column;
pub use csv::looks_like_formula;
pub use decode::{announced_encoding, encoding_named};
pub use error::InputError;
pub use plan::Plan;
pub use rules::{Matching, NO_QUOTE, Rules, Syntax};
pub use source::{Progress, Source};
#[doc(hidden)]
pub use stored::Stored;
pub use values::{DateOrder, DecimalMark, parse_instant};

type Batches = Box<dyn Iterator<Item = error::Result<RecordBatch>> + Send>;
type Pieces = Box<dyn Iterator<Item = error::Result<Piece>> + Send>;

/// Some consecutive rows of a file.
pub struct Piece {
    /// The good ones.
    pub batch: RecordBatch,
    /// The line on which each of those starts. Empty for a file that has no lines.
    pub lines: Vec<u64>,
    /// What is wrong with each of the others, in order. Empty unless [`Rules::is_tolerant`].
    pub rejected: Vec<InputError>,
}

/// What the user knows about the files. Whatever is left out is worked out from them.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The ASCII character between the fields of a CSV file.
    pub separator: Option<u8>,
    /// The encoding of text that has no byte-order mark.
    pub encoding: Option<&'static Encoding>,
    /// How many lines stand above a CSV file's header.
    pub skip: Option<u64>,
    /// CSV files have no header, so their columns go by position.
    pub no_header: bool,
    /// An unquoted CSV field that means NULL, besides the empty one and `\N`.
    pub null: Option<String>,
    /// The decimal mark of a CSV file's numbers.
    pub decimal_mark: Option<DecimalMark>,
    /// The order of day and month in dates that end with the year.
    pub date_order: Option<DateOrder>,
    /// Columns whose types are given rather than inferred.
    pub types: Vec<(String, DataType)>,
    /// Columns in which every row must have a value.
    pub required: Vec<String>,
    /// What only SQL can say.
    pub rules: Rules,
}

/// How much of each CSV and JSON file a plan is made from.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Survey {
    /// The first few megabytes.
    Start,
    /// Every row.
    Whole,
}

/// Remarks for the user, each kept once.
#[derive(Clone, Default)]
struct Notes {
    file: String,
    all: Arc<Mutex<Vec<String>>>,
}

impl Notes {
    fn about(&self, file: &str) -> Self {
        Self { file: file.to_owned(), all: self.all.clone() }
    }

    fn add(&self, note: impl std::fmt::Display) {
        let note = format!("{}: {note}", self.file);
        let mut all = self.all.lock().unwrap_or_else(PoisonError::into_inner);
        if !all.contains(&note) {
            all.push(note);
        }
    }

    fn all(&self) -> Vec<String> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
