//! A kit for testing code that embeds Firn. It needs the cargo feature `testing`.
//!
//! | to | use |
//! |---|---|
//! | cut the power at every call of your code | [`cut_power_at_every_call`] |
//! | run a database in memory, fill its disk, or cut its power once | [`Disk`] |
//! | get tables of every stored type | the strategies [`schemas`] and [`batches`] |
//! | play random histories, with an oracle that knows every table's rows | the strategy [`operations`], and [`Model`] |
//!
//! The strategies are [`proptest`]'s, so a failure shrinks to a few rows or operations.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "the kit fails as its test would")]

mod disk;
mod model;
mod power_cuts;
mod tables;

pub use disk::Disk;
pub use model::{Model, Operation, Size, operations};
pub use power_cuts::{Acknowledged, Outcome, cut_power_at_every_call};
pub use proptest;
pub use tables::{batches, schemas};

/// What Firn's own tests and fuzzers need besides. It may change with any release.
#[doc(hidden)]
pub mod internals {
    pub use super::disk::{Call, Fault, Image, Op, SECTOR};
    pub use super::model::{Action, assert_same, draw_operation};
}
