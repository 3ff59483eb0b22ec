//! The world outside a Firn database. It has no SQL and no query engine.
//!
//! This crate is a part of `firndb-sql`, and its calls change with that. Its errors are the engine's.
//!
//! - [`stages`]: the files of a folder or of a bucket.
//! - [`lakes`]: Delta Lake and Iceberg tables in such a place. A new table format goes there.

mod errors;
pub mod lakes;
#[cfg(feature = "postgres")]
pub mod parsers;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
pub mod pull;
pub mod push;
pub mod stages;
pub mod transfer;
