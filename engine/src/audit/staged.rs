//! Copying the files of internal stages, which lie in a database's folder but are not in its log.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::Backup;
use crate::{Error, Result};

const STAGES: &str = "stages";
/// Hidden, so that no stage lists it.
const DRAFT: &str = ".copy.new";

/// Decides whether to go on without a file that can't be copied.
type Failed<'a> = &'a mut dyn FnMut(&Path, Error) -> Result<()>;

/// Makes the stages' files in `out` those in `database`. Each keeps its time, by which loads tell whether it changed.
pub(super) fn mirror(database: &Path, out: &Path, done: &mut Backup, failed: Failed<'_>) -> Result<()> {
    mirror_folder(&database.join(STAGES), &out.join(STAGES), done, failed)
}

fn mirror_folder(from: &Path, to: &Path, done: &mut Backup, failed: Failed<'_>) -> Result<()> {
    let wanted = match names(from) {
        Ok(names) => names,
        Err(error) => return failed(from, Error::io("list", from, &error)),
    };
    for name in names(to).map_err(|error| Error::io("list", to, &error))? {
        let copy = to.join(&name);
        if !wanted.contains(&name) || copy.is_dir() != from.join(&name).is_dir() {
            let removed = if copy.is_dir() { fs::remove_dir_all(&copy) } else { fs::remove_file(&copy) };
            removed.map_err(|error| Error::io("remove", &copy, &error))?;
            done.files_removed += 1;
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }
    fs::create_dir_all(to).map_err(|error| Error::io("create", to, &error))?;
    for name in wanted.iter().filter(|name| *name != DRAFT) {
        let (file, copy) = (from.join(name), to.join(name));
        if file.is_dir() && !file.is_symlink() {
            mirror_folder(&file, &copy, done, failed)?;
            continue;
        }
        match copy_file(&file, &copy, done) {
            // One that is missing was removed meanwhile.
            Err(error) if error.kind() != ErrorKind::NotFound => {
                failed(&file, Error::io("copy", &file, &error))?
            }
            _ => {}
        }
    }
    File::open(to).and_then(|folder| folder.sync_all()).map_err(|error| Error::io("sync", to, &error))
}

fn names(folder: &Path) -> io::Result<BTreeSet<OsString>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeSet::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name())).collect(),
    }
}

fn copy_file(from: &Path, to: &Path, done: &mut Backup) -> io::Result<()> {
    if !fs::symlink_metadata(from)?.is_file() {
        return Err(io::Error::other("only plain files can be copied, and no links"));
    }
    let mut file = File::open(from)?;
    let (length, time) = file.metadata().and_then(|about| Ok((about.len(), about.modified()?)))?;
    if fs::metadata(to).is_ok_and(|copy| copy.len() == length && copy.modified().ok() == Some(time)) {
        done.files_kept += 1;
        return Ok(());
    }
    let draft = to.with_file_name(DRAFT);
    let mut copy = File::create(&draft)?;
    done.bytes_copied += io::copy(&mut file, &mut copy)?;
    done.files_copied += 1;
    copy.set_modified(time)?;
    copy.sync_all()?;
    fs::rename(draft, to)
}
