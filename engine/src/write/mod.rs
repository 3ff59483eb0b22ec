//! How rows are written and committed: a statement's partitions, merges by key, enforced keys, the conflict rules, and the log record.

mod commit;
mod conflicts;
mod counters;
mod difference;
mod lookups;
mod merge;
mod old_images;
mod partial_images;
mod turns;
pub(crate) mod unique;
mod writer;

pub(crate) use commit::{OWN_COMMIT, PreparedCommit};
pub(crate) use conflicts::{Removed, TableWrite};
pub(crate) use counters::OwnCounters;
pub(crate) use difference::{Difference, stored_counterparts};
pub(crate) use lookups::{Lookups, hashes_of_given};
pub(crate) use merge::{CHUNK_BYTES, CHUNK_ROWS, Merge};
pub use merge::{Duplicates, MergeOptions, Merged};
pub(crate) use old_images::Removals;
pub(crate) use turns::{Contested, Turns, wait_for_holder};
pub(crate) use unique::repeated_value;
pub(crate) use writer::{TableWriter, Written, changed_twice};
