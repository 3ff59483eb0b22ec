//! For the bad day, and for the curious: checking, copying, rescuing and explaining a database's files.

mod backup;
mod explain;
mod journal;
mod out;
mod readable;
mod rebuild;
mod rules;
mod salvage;
mod staged;
mod verify;

pub use backup::Backup;
pub use explain::{DeltaPlan, PlannedPartition};
pub use journal::{Action, CommitInfo};
pub use salvage::{Loss, Salvage, salvage};
pub use verify::{Affected, Damage, Verification, verify};
