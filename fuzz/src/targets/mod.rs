//! One module a fuzzer. Its `run` takes an input, and panics at a fault.

pub mod checkpoint;
#[cfg(feature = "files")]
pub mod csv;
pub mod definitions;
pub mod encodings;
#[cfg(feature = "files")]
pub mod file_options;
pub mod inline_rows;
pub mod key_index;
pub mod large_key_index;
pub mod log_record;
pub mod operations;
pub mod order_index;
pub mod partition;
pub mod pieces;
pub mod recovery;
pub mod segments;
pub mod settings;
pub mod sparse;
#[cfg(feature = "sql")]
pub mod sql_options;
#[cfg(feature = "sql")]
pub mod statements;
pub mod tokens;
