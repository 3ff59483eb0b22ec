//! Pushes to a PostgreSQL server that each test starts.

#![cfg(all(feature = "postgres", unix))]
#![allow(clippy::unwrap_used)]

mod changes;
mod connecting;
mod fixture;
#[path = "../support/pushes.rs"]
mod pushes;
#[path = "../support/postgres.rs"]
mod server;
mod types;
