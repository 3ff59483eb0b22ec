//! The tests of the format, one module for each subject.

#![allow(clippy::unwrap_used, clippy::panic)]

mod inline;
mod key_index;
mod log;
mod objects;
mod order_index;
mod partition;
mod seeded;
mod shrinking;
mod values;
