//! What values mean, however they are stored: their types, their order, and when two are the same.

pub(crate) mod array_view;
mod bound;
mod fingerprint;
mod keys;
mod runs;
mod size;
pub(crate) mod sort_keys;
mod stats;
mod types;

pub use bound::Bound;
pub use fingerprint::{Fingerprint, Fingerprinter};
pub use keys::{NotDistinct, hash_keys, not_distinct};
pub use runs::distinct_rows;
pub use size::plain_bytes;
pub use sort_keys::{AFTER_ALL, NULL_KEY, SortKeys, has_order};
pub use stats::Stats;
pub use types::{MAX_NESTING, stored_type};
