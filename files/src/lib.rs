//! Other people's files: one reader for `firn import`, COPY and external tables, and the writers that match it.
//!
//! This crate serves Firn's SQL and its command. Its Rust API is not a promise.

pub mod folders;
pub mod input;
pub mod output;
pub mod variant;
