//! Other people's files: one reader for `firn import`, COPY and external tables, and the writers that match it.
//!
//! This crate serves Firn's SQL and its command. Its Rust API is not a promise.

#[doc(hidden)]
pub mod folders;
#[doc(hidden)]
pub mod input;
#[doc(hidden)]
pub mod output;
#[doc(hidden)]
pub mod variant;
