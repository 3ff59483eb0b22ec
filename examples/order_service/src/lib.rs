//! An order service with Firn as its store.
//!
//! An order and the event that announces it commit together. A stream on the events is the outbox, from which each reaches a
//! ledger in SQLite exactly once.

pub mod ledger;
pub mod orders;
pub mod server;
