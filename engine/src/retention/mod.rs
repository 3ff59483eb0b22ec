//! How long the past is kept, who holds it, and how its space comes back.
//!
//! 1. [`expiry`] decides which versions and dropped objects have had their time. That is logged first, and is final.
//! 2. [`holdings`] is the rule: given a state, who needs each file.
//! 3. [`collector`] unlinks what neither the latest state nor any [`lease`] needs.

mod collector;
mod expiry;
mod holdings;
mod lease;
mod report;
mod settings;
mod timed_lease;

pub(crate) use collector::{collect, is_collection_due, is_later_hour};
pub(crate) use expiry::{expire_before_settings_change, has_expired, readable_horizon};
pub(crate) use holdings::Holdings;
pub(crate) use lease::{OwnLease, Ticket};
pub use report::{Collection, Holder, Holding};
pub(crate) use settings::Retention;
pub(crate) use timed_lease::TimedLease;
