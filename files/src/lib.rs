//! CSV, JSON, Parquet and Arrow files, to Arrow batches and back.
//!
//! `firn import`, COPY and external tables all read through [`ReadPlan`], so a file means the same to each.
//! [`Output`] writes an export, [`ResultOutput`] a statement's result, and [`UnloadWriter`] the files of a COPY to a
//! stage. This crate serves Firn's SQL and its command, and its API may change with any release.
//!
//! ```
//! use firndb_files::{Progress, ReadOptions, ReadPlan, Source, Survey};
//!
//! let file = Source::spool("prices.csv", "item;price\ntea;1,50\n".as_bytes())?;
//! let plan = ReadPlan::new(&[file], None, &ReadOptions::default(), Survey::Whole)?;
//! assert_eq!(plan.schema().field(1).data_type().to_string(), "Decimal128(38, 2)");
//! for batch in plan.read(&Progress::default()) {
//!     assert_eq!(batch?.num_rows(), 1);
//! }
//! # Ok::<(), firndb_files::Error>(())
//! ```
//!
//! An [`Error`] has a [`Place`] and may have [`Advice`], which names no flag or option: the caller words it.

// Each module imports only those listed before it.

// Errors, and helpers that need nothing else.
mod error;
mod folders;
mod scan;

// The columns that a pandas index becomes.
pub mod pandas_index;

// A file's bytes, and the cells of its text.
mod source;
mod text;

// From cells to typed values and back.
mod values;

// What the caller says about the files.
mod options;

// One module for each file format. A new format goes here.
mod formats;

// Whole reads and writes, in any format.
mod input;
mod output;

pub use error::{Advice, Diagnostic, Error, ErrorKind, Place, Result, Wording};
pub use firndb::layer::values::variant;
pub use folders::{parent_folder, sync_folder};
pub use formats::Format;
pub use formats::csv::CsvStyle;
pub use formats::parquet::table_file_footer;
pub use formats::table::{escape_for_terminal, table_texts};
pub use input::{AppliedEvents, EventImport, FileEvolution, ParsedBatch, ReadPlan, RejectedRow, SortedRows};
pub use options::{Matching, NO_QUOTE, ReadOptions, Rules, Survey, Syntax};
pub use output::{
    Codec, Output, OutputMode, ResultFormat, ResultOutput, UnloadFormat, UnloadWriter, UnloadedFile,
    write_json_error,
};
pub use scan::{DateTimeScanner, MONTHS, Numeral, WEEKDAYS};
pub use source::{Progress, Source, StoredFile};
pub use text::cells::find_column;
pub use text::decode::{announced_encoding, encoding_named};
pub use text::json_path::JsonPath;
pub use values::{DateOrder, DecimalMark, has_ambiguous_date, json_texts, parse_instant};
