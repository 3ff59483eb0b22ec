//! What changed in a table between two commits, at the cost of what changed.
//!
//! 1. [`versions`] finds the commits that changed the table, without reading any others.
//! 2. [`runs`] sums them up as positions added and removed in each partition.
//! 3. [`matching`] pairs those by row ID, a window at a time.
//! 4. [`window`] fetches the values, and drops updates that changed nothing.
//!
//! Maintenance makes no version, so none of this sees it.

mod composite;
mod consume;
mod delta;
mod feed;
mod following;
mod matching;
mod range;
mod reading;
mod replacements;
mod runs;
mod slices;
mod stream;
mod token;
mod versions;
mod window;

pub(crate) use delta::Form;
pub use delta::{ACTION_COLUMN, Changes, IS_UPDATE_COLUMN, ROW_ID_COLUMN};
pub(crate) use feed::feed_batches;
pub use feed::{CHANGE_TYPE_COLUMN, COMMIT_TIMESTAMP_COLUMN, COMMIT_VERSION_COLUMN, Feed};
pub(crate) use matching::{Matcher, in_row_id_order};
pub(crate) use slices::runs_of;
pub(crate) use stream::{Backlog, changed_rows, has_lost_changes};
pub use stream::{StreamInfo, StreamStatus};
pub use token::Token;
pub(crate) use versions::{Entry, Versions};
pub(crate) use window::{ChangedRows, Kind};
