//! Pushes to Delta tables, read back with Delta's kernel.

#![cfg(feature = "delta")]
#![allow(clippy::unwrap_used, clippy::panic)]

mod changes;
mod columns;
mod lake;
mod others;
mod upkeep;
