//! The files under a path of a stage.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::SystemTime;

use firndb::{ObjectInfo, ObjectKind};
use firndb_files::input::Source;
use md5::{Digest, Md5};
use object_store::ObjectStoreExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use regex::Regex;

use super::folder::{Folder, is_hidden, is_missing};
use crate::binder::Binder;
use crate::catalog::lookup;
use crate::error::code;
use crate::syntax::StagePath;
use crate::temporary::shown_name;
use crate::{Error, Result};

const PART_BYTES: u64 = 8 << 20;

/// A file as it was when it was listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StagedFile {
    /// Relative to the stage.
    pub path: String,
    pub size: u64,
    pub modified: SystemTime,
    /// It changes whenever the file is written.
    pub etag: String,
}

/// A stage, and a prefix that narrows its listings. The paths of files are always relative to the stage.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    stage: ObjectInfo,
    prefix: String,
    folder: Folder,
    store: LocalFileSystem,
}

impl Location {
    pub fn of(binder: &mut Binder, path: &StagePath) -> Result<Self> {
        let name = binder.name(ObjectKind::Stage, &path.stage)?;
        let stage = lookup::get(binder.session, &binder.snapshot, [ObjectKind::Stage], &name)?;
        Self::of_stage(&stage, &path.prefix).map_err(|error| error.at(path.place))
    }

    pub fn of_stage(stage: &ObjectInfo, prefix: &str) -> Result<Self> {
        let folder = Folder::of(stage).map_err(|error| failure(stage, "Can't find the folder", error))?;
        let store = LocalFileSystem::new().with_fsync(true);
        let mut location = Self { stage: stage.clone(), prefix: String::new(), folder, store };
        location.prefix = location.checked(prefix)?;
        Ok(location)
    }

    pub fn stage(&self) -> &ObjectInfo {
        &self.stage
    }

    /// As in Snowflake, it is plain text: `a` covers `a/1.csv` and `all.csv`.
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

    /// The stage's folder, whatever the prefix. One that is Firn's is made if need be.
    pub fn local_folder(&self) -> Option<PathBuf> {
        let is_there = !self.folder.is_own() || std::fs::create_dir_all(&self.folder.root).is_ok();
        is_there.then(|| self.folder.root.clone())
    }

    /// What LIST and COPY call a file: its URL, or `stage/path` in a stage that has none.
    pub fn shown(&self, path: &str) -> String {
        match super::url(&self.stage) {
            Some(url) => url + path,
            None => format!("{}/{path}", shown_name(&self.stage.name()).object().to_lowercase()),
        }
    }

    /// The files under the prefix, by path. The pattern must match the whole of a path.
    pub fn list(&self, pattern: Option<&str>) -> Result<Vec<StagedFile>> {
        let pattern = pattern.map(whole_match).transpose()?;
        let paths = self.folder.files(&self.prefix);
        let mut files = Vec::new();
        for path in paths.map_err(|error| failure(&self.stage, "Can't list the files", error))? {
            if pattern.as_ref().is_none_or(|pattern| pattern.is_match(&path.to_string_lossy())) {
                let unreadable = || self.failure("list", &path.to_string_lossy(), "its name isn't UTF-8");
                files.extend(self.head(path.to_str().ok_or_else(unreadable)?)?);
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// The file of this very path, as it is now.
    pub fn find(&self, path: &str) -> Result<Option<StagedFile>> {
        let path = self.checked(path)?;
        if self.folder.root.join(&path).is_file() { self.head(&path) } else { Ok(None) }
    }

    fn head(&self, path: &str) -> Result<Option<StagedFile>> {
        match wait(self.store.head(&self.key(path)?)) {
            Ok(found) => Ok(Some(StagedFile {
                path: path.to_owned(),
                size: found.size,
                modified: found.last_modified.into(),
                etag: found.e_tag.unwrap_or_default().trim_matches('"').to_owned(),
            })),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failure("read", path, error)),
        }
    }

    pub fn open(&self, file: &StagedFile) -> Result<Source> {
        Source::open(&self.local_file(&file.path)?).map_err(|error| self.failure("read", &file.path, error))
    }

    /// The MD5 of its content, unless it is gone by now.
    pub fn md5(&self, file: &StagedFile) -> Result<Option<String>> {
        let path = self.local_file(&file.path)?;
        let digest = || {
            let (mut content, mut md5, mut buffer) =
                (std::fs::File::open(path)?, Md5::new(), vec![0; 64 << 10]);
            while let read @ 1.. = content.read(&mut buffer)? {
                md5.update(&buffer[..read]);
            }
            Ok(hex::encode(md5.finalize()))
        };
        match digest() {
            Err(error) if is_missing(&error) => Ok(None),
            digest => digest.map(Some).map_err(|error| self.failure("read", &file.path, error)),
        }
    }

    /// Where a file or folder of the stage is on this machine.
    pub fn local_file(&self, path: &str) -> Result<PathBuf> {
        Ok(self.folder.root.join(self.checked(path)?))
    }

    /// Copies a file in, whole or not at all. Without `overwrite`, a path that is taken is an `AlreadyExists` error.
    pub fn put(&self, path: &str, local_file: &Path, overwrite: bool) -> Result<StagedFile> {
        let path = self.checked(path)?;
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
        if name.is_empty() || is_hidden(name, true) || folders.split('/').any(|it| is_hidden(it, false)) {
            return Err(self.failure("write", &path, "a stage doesn't list a file of such a name"));
        }
        let (key, draft) = (self.key(&path)?, self.key(&format!(".{:016x}", rand::random::<u64>()))?);
        self.upload(local_file, &draft).map_err(|error| self.failure("write", &path, error))?;
        let renamed = match overwrite {
            true => wait(self.store.rename(&draft, &key)),
            false => wait(self.store.rename_if_not_exists(&draft, &key)),
        };
        if let Err(error) = renamed {
            let _ = wait(self.store.delete(&draft));
            return Err(match error {
                object_store::Error::AlreadyExists { .. } => {
                    Error::new(code::ALREADY_EXISTS, format!("File '{}' already exists.", self.shown(&path)))
                }
                _ => self.failure("write", &path, error),
            });
        }
        self.head(&path)?.ok_or_else(|| self.failure("write", &path, "it was removed at once"))
    }

    fn upload(&self, local_file: &Path, key: &Key) -> std::io::Result<()> {
        let file = std::fs::File::open(local_file)?;
        let mut upload = wait(self.store.put_multipart(key))?;
        loop {
            let mut part = Vec::new();
            if (&file).take(PART_BYTES).read_to_end(&mut part)? == 0 {
                return Ok(wait(upload.complete()).map(drop)?);
            }
            wait(upload.put_part(part.into()))?;
        }
    }

    /// It is no fault if the file is gone already.
    pub fn remove(&self, file: &StagedFile) -> Result<()> {
        match wait(self.store.delete(&self.key(&self.checked(&file.path)?)?)) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failure("remove", &file.path, error)),
        }
    }

    /// The path without doubled slashes, if it stays in the stage.
    fn checked(&self, path: &str) -> Result<String> {
        let mut plain =
            path.split('/').filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/");
        let is_inside = !path.starts_with('/')
            && !path.split('/').any(|part| part == "..")
            && self
                .folder
                .holds(&self.folder.root.join(&plain))
                .map_err(|error| self.failure("reach", path, error))?;
        if !is_inside {
            let (path, stage) = (path.escape_debug(), shown_name(&self.stage.name()));
            let message = format!(
                "The path '{path}' leads out of the stage {stage}, or into the database's own folder."
            );
            return Err(Error::new(code::BAD_ARGUMENT, message));
        }
        if path.ends_with('/') && !plain.is_empty() {
            plain.push('/');
        }
        Ok(plain)
    }

    fn key(&self, path: &str) -> Result<Key> {
        let key = Key::from_absolute_path(self.folder.root.join(path));
        key.map_err(|_| self.failure("reach", path, "its path has a control character, or isn't UTF-8"))
    }

    fn failure(&self, verb: &str, path: &str, cause: impl Display) -> Error {
        failure(&self.stage, &format!("Can't {verb} '{}'", path.escape_debug()), cause)
    }
}

fn failure(stage: &ObjectInfo, what: &str, cause: impl Display) -> Error {
    Error::new(code::EXECUTION, format!("{what} of the stage {}: {cause}", shown_name(&stage.name())))
}

/// A PATTERN.
pub(crate) fn whole_match(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?s:{pattern})$"))).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::new(
            code::BAD_OPTION_VALUE,
            format!("invalid value [{pattern}] for parameter 'PATTERN': {cause}"),
        )
    })
}

/// Blocks on a call of the store. Unlike the usual executors, this may run within another, as a caller's thread may.
fn wait<T>(call: impl Future<Output = T>) -> T {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut call = std::pin::pin!(tokio::task::unconstrained(call));
    loop {
        match call.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => std::thread::park(),
        }
    }
}
