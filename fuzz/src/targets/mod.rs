//! One module a fuzzer. Its `run` takes an input, and panics at a fault.

pub mod checkpoint;
pub mod csv;
pub mod encodings;
pub mod inline_rows;
pub mod key_index;
pub mod log_record;
pub mod operations;
pub mod partition;
pub mod recovery;
pub mod statements;
