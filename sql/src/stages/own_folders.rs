//! The folders that Firn keeps for stages with no URL.

use std::path::PathBuf;
use std::{fs, io};

use firndb::{Database, ObjectInfo, Snapshot};

use super::folder::is_missing;

fn own_folders(snapshot: &Snapshot) -> PathBuf {
    snapshot.folder().join("stages")
}

pub(super) fn own_folder(stage: &ObjectInfo) -> PathBuf {
    own_folders(stage.snapshot()).join(format!("{:016x}", stage.id()))
}

/// Removes the folders of the stages that are gone for good. One in a dropped schema may yet come back.
pub(crate) fn remove_dropped_folders(database: &Database) -> io::Result<()> {
    let snapshot = || database.snapshot().map_err(io::Error::other);
    let folders = match fs::read_dir(own_folders(&snapshot()?)) {
        Err(error) if is_missing(&error) => return Ok(()),
        folders => folders?.collect::<io::Result<Vec<_>>>()?,
    };
    // A folder is made only once its stage is committed, so a snapshot from after the listing knows them all.
    let snapshot = snapshot()?;
    for folder in folders {
        let id = folder
            .file_name()
            .to_str()
            .filter(|name| name.len() == 16)
            .map(|name| u64::from_str_radix(name, 16));
        if matches!(id, Some(Ok(id)) if !snapshot.keeps(id)) {
            fs::remove_dir_all(folder.path())
                .or_else(|error| if is_missing(&error) { Ok(()) } else { Err(error) })?;
        }
    }
    Ok(())
}
