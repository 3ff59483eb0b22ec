//! Random values that shrink, for the tests of this crate, the engine's test kit and the fuzzers.
//!
//! A generator is a plain function that takes its decisions from [`Choices`]. [`drawn`] makes it a proptest strategy,
//! which shrinks a value by running the generator again on fewer and lower choices. A fuzzer gives the same function its
//! bytes as the choices.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "these fail as their test would")]

mod arrays;
mod choices;
mod running;
mod shrinking;
mod strategy;
mod types;

pub use arrays::{random_array, random_column};
pub use choices::Choices;
pub use running::{check_seed, for_all, seeds, smallest_failure};
pub use strategy::{drawn, drawn_list};
pub use types::{random_field, random_type};
