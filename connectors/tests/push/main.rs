//! The running of pushes, with SQLite as their target.
#![cfg(feature = "sqlite")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

mod columns;
mod fixture;
mod mending;
mod options;
mod rows;
mod runs;
