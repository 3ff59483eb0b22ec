//! Fitting the caller's columns and rows to a table: columns by name, and values cast only where nothing is lost.

mod cast;
pub mod column;
mod definition;
mod input_rows;

pub(crate) use cast::{cast_to_column, cast_within, check_extension};
pub(crate) use column::IdentitySequence;
pub(crate) use definition::{check_columns, new_column};
pub use input_rows::IntoBatch;
pub(crate) use input_rows::{InputRows, complete};
