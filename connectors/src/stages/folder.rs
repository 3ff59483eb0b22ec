//! A stage's folder on this machine, and what counts as being in it.
//!
//! `object_store` follows every symbolic link, so names are found and checked here before it gets them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use firndb::ObjectInfo;
use firndb::layer::folder;
use firndb::layer::stage_files::{self, StagedFilesLock};

use super::digests::Digests;

/// Whether a name is a hidden file's, or that of an upload which `object_store` hasn't finished.
fn is_hidden(name: &str, is_file: bool) -> bool {
    let is_count = |text: &str| !text.is_empty() && text.bytes().all(|digit| digit.is_ascii_digit());
    name.starts_with('.') || (is_file && name.split_once('#').is_some_and(|(_, suffix)| is_count(suffix)))
}

/// Whether a file or one of its folders has such a name.
pub(super) fn is_hidden_path(path: &str) -> bool {
    path.rsplit('/').enumerate().any(|(depth, name)| is_hidden(name, depth == 0))
}

/// The path with its links resolved, as far as it exists.
pub(super) fn real(path: &Path) -> io::Result<PathBuf> {
    match (fs::canonicalize(path), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if is_missing(&error) => Ok(real(parent)?.join(name)),
        (resolved, ..) => resolved,
    }
}

pub(super) fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

#[derive(Clone, Debug)]
pub(super) struct Folder {
    pub root: PathBuf,
    /// The database's folder. It may lie in the folder of a stage with a URL, but is no part of it.
    pub database: PathBuf,
    pub digests: Arc<Digests>,
    stage: ObjectInfo,
    is_own: bool,
}

impl Folder {
    /// `given` is the path in the stage's URL, if it has one.
    pub fn of(stage: &ObjectInfo, given: Option<&str>) -> io::Result<Self> {
        folder::check_in_place(stage.snapshot()).map_err(io::Error::other)?;
        let real = |path: &Path| real(&std::path::absolute(path)?);
        Ok(Self {
            root: real(&given.map_or_else(|| stage_files::folder(stage), PathBuf::from))?,
            database: real(folder::path(stage.snapshot()))?,
            digests: Arc::new(Digests::new(
                stage_files::digests(stage),
                folder::is_read_only(stage.snapshot()),
            )),
            stage: stage.clone(),
            is_own: given.is_none(),
        })
    }

    pub fn is_own(&self) -> bool {
        self.is_own
    }

    /// A folder that isn't Firn's is in no backup, and needs no lock.
    pub fn lock_for_changes(&self) -> io::Result<Option<StagedFilesLock>> {
        self.is_own
            .then(|| stage_files::lock_for_changes(self.stage.snapshot()))
            .transpose()
            .map_err(io::Error::other)
    }

    /// Whether a path stays in the stage once its links are followed.
    pub fn holds(&self, path: &Path) -> io::Result<bool> {
        let path = real(path)?;
        Ok(path.starts_with(&self.root) && (self.is_own || !path.starts_with(&self.database)))
    }

    /// The files whose relative paths start so. Links to folders aren't followed, so no file is found twice that way.
    pub fn files(&self, prefix: &str) -> io::Result<Vec<PathBuf>> {
        let start = prefix.rsplit_once('/').map_or("", |(folder, _)| folder);
        let (mut files, mut folders) = (Vec::new(), vec![PathBuf::from(start)]);
        while let Some(folder) = folders.pop() {
            let full = self.root.join(&folder);
            let entries = match fs::read_dir(&full) {
                Err(error) if is_missing(&error) => continue,
                Err(error) => {
                    return Err(io::Error::new(error.kind(), format!("{}: {error}", full.display())));
                }
                Ok(_) if !self.holds(&full)? => continue,
                Ok(entries) => entries,
            };
            for entry in entries {
                let entry = entry?;
                let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
                if is_hidden(&entry.file_name().to_string_lossy(), !kind.is_dir())
                    || !path.to_string_lossy().starts_with(prefix)
                {
                    continue;
                }
                if kind.is_dir() {
                    folders.push(path);
                } else if kind.is_file() || (entry.path().is_file() && self.holds(&entry.path())?) {
                    files.push(path);
                }
            }
        }
        Ok(files)
    }
}
