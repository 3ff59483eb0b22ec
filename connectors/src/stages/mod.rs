//! Stages: named folders of files.

mod bucket;
pub mod confinement;
mod digests;
mod folder;
mod local_files;
mod local_path;
mod location;
mod pattern;
mod placement;
pub mod transfer;
mod versions;

use firndb::layer::definitions::Stage;

pub use bucket::BucketFolder;
pub use digests::share_digests;
pub use location::{Location, StagedFile};
pub use pattern::{Anchor, whole_match};
pub use placement::Placement;
pub use versions::is_unread;

/// A stage's URL, unless its folder is Firn's.
pub fn stage_url(stage: &Stage) -> Option<String> {
    let folder = stage.url.as_deref()?;
    let scheme = if bucket::without_scheme(folder).is_some() { "" } else { "file://" };
    Some(format!("{scheme}{}/", folder.trim_end_matches('/')))
}
