//! The server, as a plain TCP client sees it. `../clients/` tests it with Snowflake's own drivers.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

mod client;
mod files;
mod guards;
mod limits;
mod queries;
