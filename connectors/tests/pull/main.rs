//! Pulls from a real PostgreSQL, which the tests start.

#![cfg(feature = "postgres")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/postgres.rs"]
mod server;

mod changes;
mod columns;
mod fixture;
mod following;
mod recovery;
mod refusals;
mod types;
