//! The files under a path of a stage.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firndb::layer::definitions::{self, Stage};
use firndb::layer::stage_files::{self, StagedFilesLock};
use firndb::{Error, ObjectInfo, ObjectKind, Result, code};
use firndb_files::Source;
use tempfile::NamedTempFile;

use super::folder::{Folder, is_hidden_path};
use super::{Anchor, BucketFolder, confinement, whole_match};

/// A file as it was when it was listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StagedFile {
    /// Relative to the stage.
    pub path: String,
    /// The file's size in bytes.
    pub size: u64,
    /// When the file was last written.
    pub modified: SystemTime,
    /// A tag that changes whenever a local file is written, or an object's content changes. A local file's tag also
    /// changes when the file is copied, so what is stored is [`Location::version`].
    pub etag: String,
}

/// A stage, and a prefix that narrows its listings. The paths of files are always relative to the stage.
#[derive(Clone, Debug)]
pub struct Location {
    stage: ObjectInfo,
    stage_url: Option<String>,
    prefix: String,
    store: Store,
}

#[derive(Clone, Debug)]
enum Store {
    Local(Folder),
    Bucket(BucketFolder),
}

impl Location {
    /// The files of a stage whose paths start with the prefix. A table stands for its own internal stage, and the account for the user's.
    pub fn of_stage(stage: &ObjectInfo, prefix: &str) -> Result<Self> {
        let definition = match stage.kind() {
            ObjectKind::Table | ObjectKind::Account => Stage::default(),
            _ => definitions::read(stage)?,
        };
        let url = definition.url.as_deref();
        url.map(|url| confinement::check(stage.snapshot(), url)).transpose()?;
        let store = match BucketFolder::at(url.unwrap_or_default())? {
            Some(bucket) => Store::Bucket(bucket),
            None => Store::Local(
                Folder::of(stage, url).map_err(|error| failure(stage, "Can't find the folder", error))?,
            ),
        };
        let mut location = Self {
            stage: stage.clone(),
            stage_url: super::stage_url(&definition),
            prefix: String::new(),
            store,
        };
        location.prefix = location.checked(prefix)?;
        Ok(location)
    }

    /// The stage that the files are in.
    pub fn stage(&self) -> &ObjectInfo {
        &self.stage
    }

    /// The stage's URL, with a slash at its end, unless the stage is internal.
    pub fn stage_url(&self) -> Option<&str> {
        self.stage_url.as_deref()
    }

    /// What the paths start with. As in Snowflake, it is plain text: `a` covers `a/1.csv` and `all.csv`.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The path of a name in the folder that the prefix is taken to be.
    pub fn in_folder(&self, name: &str) -> String {
        let slash = if self.prefix.is_empty() || self.prefix.ends_with('/') { "" } else { "/" };
        format!("{}{slash}{name}", self.prefix)
    }

    /// A narrower location in that folder.
    pub fn under(&self, subpath: &str) -> Result<Self> {
        let prefix =
            if subpath.is_empty() { self.prefix.clone() } else { self.checked(&self.in_folder(subpath))? };
        Ok(Self { prefix, ..self.clone() })
    }

    /// The stage's folder, whatever the prefix, if it is on this machine. An internal stage's folder is made if need
    /// be.
    pub fn local_folder(&self) -> Option<PathBuf> {
        let Store::Local(folder) = &self.store else { return None };
        let is_there = !folder.is_own() || std::fs::create_dir_all(&folder.root).is_ok();
        is_there.then(|| folder.root.clone())
    }

    /// Fails if the stage's URL names a local folder that isn't there, as when its disk isn't mounted. A listing takes that
    /// for an empty folder.
    pub fn require_folder(&self) -> Result<()> {
        match &self.store {
            Store::Local(folder) if !folder.is_own() && !folder.root.is_dir() => {
                let (root, stage) = (folder.root.display(), self.stage.name());
                let message = format!(
                    "The folder {root} of stage {stage} is missing. Put it back, or make it anew if its files are gone."
                );
                Err(Error::coded(code::EXECUTION, message))
            }
            _ => Ok(()),
        }
    }

    /// The stage's folder, whatever the prefix, if it is in a bucket.
    pub fn bucket(&self) -> Option<&BucketFolder> {
        match &self.store {
            Store::Local(_) => None,
            Store::Bucket(bucket) => Some(bucket),
        }
    }

    /// What LIST and COPY call a file: its URL, or `stage/path` in a stage that has none. `@~` and `@%table` give the bare path.
    pub fn shown(&self, path: &str) -> String {
        match &self.stage_url {
            Some(url) => format!("{url}{path}"),
            None if self.stage.kind() != ObjectKind::Stage => path.to_owned(),
            None => format!("{}/{path}", self.stage.name().object().to_lowercase()),
        }
    }

    /// The files under the prefix, by path. The pattern must match the whole of a path.
    pub fn list(&self, pattern: Option<&str>) -> Result<Vec<StagedFile>> {
        self.list_matching(pattern, Anchor::Stage)
    }

    /// Lists the files, where the pattern may also match the other spellings of a path that `anchor` allows.
    pub fn list_matching(&self, pattern: Option<&str>, anchor: Anchor) -> Result<Vec<StagedFile>> {
        let matcher = pattern.map(whole_match).transpose()?.map(|pattern| anchor.matcher(self, pattern));
        let is_wanted = |path: &str| matcher.as_ref().is_none_or(|matches| matches(path));
        let folder = match &self.store {
            Store::Local(folder) => folder,
            Store::Bucket(bucket) => {
                let files = bucket.files(&self.prefix, |path| !is_hidden_path(path) && is_wanted(path));
                return files.map_err(|error| self.failure("list", &self.prefix, error));
            }
        };
        let mut files = Vec::new();
        for path in
            folder.files(&self.prefix).map_err(|error| failure(&self.stage, "Can't list the files", error))?
        {
            let shown = path.to_string_lossy();
            if is_wanted(&shown) {
                let path =
                    path.to_str().ok_or_else(|| self.failure("list", &shown, "its name isn't UTF-8"))?;
                files.extend(folder.head(path).map_err(|error| self.failure("read", path, error))?);
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// The file of this very path, as it is now.
    pub fn find(&self, path: &str) -> Result<Option<StagedFile>> {
        let path = self.checked(path)?;
        let found = match &self.store {
            Store::Local(folder) if folder.root.join(&path).is_file() => folder.head(&path),
            Store::Local(_) => Ok(None),
            Store::Bucket(bucket) => bucket.head(&path),
        };
        found.map_err(|error| self.failure("read", &path, error))
    }

    /// What to store of a file in order to know it again, wherever the database is by then.
    pub fn version(&self, file: &StagedFile) -> String {
        match &self.store {
            Store::Local(folder) => folder.version(file),
            Store::Bucket(_) => file.etag.clone(),
        }
    }

    /// Whether a file is still the one whose version was stored.
    pub fn has_version(&self, file: &StagedFile, version: &str) -> bool {
        match &self.store {
            Store::Local(folder) => folder.has_version(file, version),
            Store::Bucket(_) => file.etag == version,
        }
    }

    /// Whether the stage has no URL.
    pub fn is_internal(&self) -> bool {
        matches!(&self.store, Store::Local(folder) if folder.is_own())
    }

    pub(super) fn lock_for_changes(&self) -> Result<Option<StagedFilesLock>> {
        firndb::layer::folder::check_in_place(self.stage.snapshot())?;
        self.is_internal().then(|| stage_files::lock_for_changes(self.stage.snapshot())).transpose()
    }

    /// In a bucket, reading fails if the file is no longer the one that was listed.
    pub fn open(&self, file: &StagedFile) -> Result<Source> {
        let path = self.checked(&file.path)?;
        let source = match &self.store {
            Store::Local(folder) => Source::open(&folder.root.join(&path)).map_err(io::Error::other),
            Store::Bucket(bucket) => bucket.source(&path, file.size, &file.etag),
        };
        source.map_err(|error| self.failure("read", &path, error))
    }

    /// The MD5 of its content, unless it is gone by now. An object's ETag stands for it, to spare a download.
    pub fn md5(&self, file: &StagedFile) -> Result<Option<String>> {
        let Store::Local(folder) = &self.store else { return Ok(Some(file.etag.clone())) };
        folder.md5(&self.checked(&file.path)?).map_err(|error| self.failure("read", &file.path, error))
    }

    /// Where a file or folder of the stage is: its path on this machine, or its URL in a bucket.
    pub fn address(&self, path: &str) -> Result<PathBuf> {
        let path = self.checked(path)?;
        Ok(match &self.store {
            Store::Local(folder) => folder.root.join(path),
            Store::Bucket(bucket) => bucket.shown(&path).into(),
        })
    }

    /// A file's URL, with escapes.
    pub fn file_url(&self, file: &StagedFile) -> Result<Option<String>> {
        let url = match &self.store {
            Store::Local(_) => url::Url::from_file_path(self.address(&file.path)?).ok(),
            Store::Bucket(bucket) => bucket.url(&file.path),
        };
        Ok(url.map(String::from))
    }

    /// Copies a file out, into a new one in this folder that is removed unless the caller keeps it.
    pub fn get(&self, file: &StagedFile, folder: &Path) -> Result<NamedTempFile> {
        let address = self.address(&file.path)?;
        let copy = || {
            let mut draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
            match &self.store {
                Store::Local(_) => std::fs::copy(address, &draft).map(drop)?,
                Store::Bucket(bucket) => bucket.download(file, &mut draft)?,
            }
            io::Result::Ok(draft)
        };
        copy().map_err(|error| self.failure("download", &file.path, error))
    }

    /// Copies a file in, whole or not at all. Without `overwrite`, a path that is taken is an `AlreadyExists` error.
    pub fn put(&self, path: &str, local_file: &Path, overwrite: bool) -> Result<StagedFile> {
        let path = self.checked(path)?;
        if path.is_empty() || path.ends_with('/') || is_hidden_path(&path) {
            return Err(self.failure("write", &path, "a stage doesn't list a file of such a name"));
        }
        let placed = match &self.store {
            Store::Local(folder) => folder.put(&path, local_file, overwrite),
            Store::Bucket(bucket) => bucket.put(&path, local_file, overwrite),
        };
        placed.map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => {
                Error::coded(code::ALREADY_EXISTS, format!("File '{}' already exists.", self.shown(&path)))
            }
            _ => self.failure("write", &path, error),
        })
    }

    /// Removes files. It is no fault if some are gone already.
    pub fn remove(&self, files: &[StagedFile]) -> Result<()> {
        match &self.store {
            Store::Local(folder) => files.iter().try_for_each(|StagedFile { path, .. }| {
                folder.remove(&self.checked(path)?).map_err(|error| self.failure("remove", path, error))
            }),
            Store::Bucket(bucket) => bucket.remove(files).map_err(|error| match files {
                [only] => self.failure("remove", &only.path, error),
                _ => self.failure("remove files from", &self.prefix, error),
            }),
        }
    }

    /// The path without doubled slashes, if it stays in the stage.
    fn checked(&self, path: &str) -> Result<String> {
        let mut plain =
            path.split('/').filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/");
        let is_inside = !path.starts_with('/')
            && !path.split('/').any(|part| part == "..")
            && match &self.store {
                Store::Local(folder) => folder
                    .holds(&folder.root.join(&plain))
                    .map_err(|error| self.failure("reach", path, error))?,
                Store::Bucket(_) => true,
            };
        if !is_inside {
            let (path, stage) = (path.escape_debug(), self.stage.name());
            let message = format!(
                "The path '{path}' leads out of the stage {stage}, or into the database's own folder."
            );
            return Err(Error::coded(code::BAD_ARGUMENT, message));
        }
        if path.ends_with('/') && !plain.is_empty() {
            plain.push('/');
        }
        Ok(plain)
    }

    fn failure(&self, verb: &str, path: &str, cause: impl Display) -> Error {
        let path = self.bucket().map_or_else(|| path.to_owned(), |bucket| bucket.shown(path));
        failure(&self.stage, &format!("Can't {verb} '{}'", path.escape_debug()), cause)
    }
}

fn failure(stage: &ObjectInfo, what: &str, cause: impl Display) -> Error {
    Error::coded(code::EXECUTION, format!("{what} of the stage {}: {cause}", stage.name()))
}
