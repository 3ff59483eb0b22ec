//! Encodings of sequences of integers and of byte strings.
//!
//! Encodings nest: a dictionary's codes, a run's ends and a string's offsets are themselves sequences
//! of integers. At the bottom, bits are packed into a heap, which zstd may compress in frames.
//! `integers` and `strings` choose among the encodings.

mod alp;
mod bitpack;
mod dictionary;
mod distinct_strings;
mod fsst;
mod fsst_lanes;
mod fsst_matcher;
mod fsst_training;
mod fsst_writer;
mod heap;
mod integer_list;
pub(super) mod integers;
pub(super) mod offsets;
mod packed;
mod runs;
mod sample;
mod scaled;
mod selection;
pub(super) mod sparse;
mod string_arrays;
mod string_dictionary;
mod string_list;
pub(super) mod strings;
mod words;

use std::sync::OnceLock;

pub(super) use alp::Float;
pub(super) use distinct_strings::Distinct;
pub(super) use integer_list::IntegerList;
pub(super) use integers::{Choices, Integers};
pub(super) use offsets::Offsets;
pub(super) use selection::Selection;
pub(super) use sparse::Sparse;
pub(super) use string_list::StringList;
pub(super) use strings::Strings;

use crate::Result;

/// The value in `cell`, loaded on first use. A failure is not remembered.
pub(super) fn cached<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => load().map(|value| cell.get_or_init(|| value)),
    }
}
