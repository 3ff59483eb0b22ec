//! Reading a table as it was: points in its history, and the versions between them.
//!
//! A version is read from the last state in which it was current. So the files that compaction replaced while it
//! was current are never needed for it.

mod history;
mod point;
mod statement;

pub use history::VersionInfo;
pub use point::Point;
pub(crate) use point::{Past, Place};
pub use statement::StatementId;
