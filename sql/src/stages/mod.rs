//! Stages: named folders of files.
//!
//! A stage's text is its folder's absolute path, or a bucket's URL. It is empty if the folder is Firn's, `stages/<id>` in the
//! database's.

mod bucket;
mod digests;
pub(crate) mod directory;
mod folder;
mod local_files;
mod location;
mod own_folders;
mod pattern;
mod placement;
pub(crate) mod transfer;
mod versions;

use firndb::ObjectInfo;

pub(crate) use bucket::BucketFolder;
pub(crate) use location::{Location, StagedFile};
pub(crate) use own_folders::{remove_dropped_folders, share_digests};
pub(crate) use pattern::{Anchor, whole_match};
pub(crate) use placement::Placement;
pub(crate) use versions::is_unread;

use crate::Result;
use crate::syntax::SettingValue;

/// The property that holds a stage's FILE_FORMAT option, as [`SettingValue::to_sql`] spells it.
pub(crate) const FILE_FORMAT: &str = "file_format";

/// A stage's FILE_FORMAT option, if it has one.
pub(crate) fn file_format(stage: &ObjectInfo) -> Result<Option<SettingValue>> {
    stage.properties().get(FILE_FORMAT).map(|text| SettingValue::parse(text)).transpose()
}

/// Its URL, unless its folder is Firn's.
pub(crate) fn url(stage: &ObjectInfo) -> Option<String> {
    let folder = stage.text().filter(|folder| !folder.is_empty())?;
    let scheme = if bucket::without_scheme(folder).is_some() { "" } else { "file://" };
    Some(format!("{scheme}{}/", folder.trim_end_matches('/')))
}
