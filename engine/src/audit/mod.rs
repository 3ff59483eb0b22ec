//! Checking a database's files, copying them, and listing its log.

mod alterations;
mod backup;
mod definitions;
mod journal;
mod out;
mod rebuild;
mod rules;
pub(crate) mod staged;
mod verify;

pub(crate) use alterations::alterations;
pub use backup::Backup;
pub(crate) use backup::back_up;
pub use journal::{Action, CommitInfo};
pub(crate) use journal::{read_log, start_of_log};
pub(crate) use out::refuse_inside;
pub use rebuild::Loss;
pub(crate) use rebuild::Rebuild;
pub use verify::{Affected, Damage, Verification, verify};
