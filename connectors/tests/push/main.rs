//! The running of pushes, with SQLite as their target.
#![cfg(feature = "sqlite")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

mod columns;
mod fixture;
mod mending;
mod options;
#[path = "../support/pushes.rs"]
mod pushes;
mod rows;
mod runs;
