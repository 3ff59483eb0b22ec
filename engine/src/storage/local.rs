//! A folder on a local file system.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use parking_lot::Mutex;

use super::watch::Watchers;
use super::{Access, File, Storage, Watch};

/// The operating system's files.
#[derive(Debug)]
pub struct LocalStorage {
    /// As the user spelled it.
    shown: PathBuf,
    /// Safe from a change of the working directory.
    absolute: PathBuf,
    /// The subfolders whose own names are known to be durable.
    rooted: Mutex<BTreeSet<String>>,
    watchers: Watchers,
}

impl LocalStorage {
    /// The folder at `path`, which need not exist.
    pub fn new(path: &Path) -> Self {
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self { shown: path.to_owned(), absolute, rooted: Mutex::default(), watchers: Watchers::default() }
    }
}

fn create_folder(path: &Path) -> io::Result<()> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}

fn sync_folder(path: &Path) -> io::Result<()> {
    fs::File::open(path)?.sync_all()
}

fn create_durably(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    if !parent.try_exists()? {
        create_durably(parent)?;
    }
    create_folder(path)?;
    sync_folder(parent)
}

impl Storage for LocalStorage {
    fn root(&self) -> &Path {
        &self.shown
    }

    fn create_root(&self) -> io::Result<()> {
        create_durably(&self.absolute)
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let mut options = OpenOptions::new();
        options.read(true).write(access != Access::Read);
        options.create(access == Access::Create).create_new(access == Access::CreateNew);
        let (path, creating) =
            (self.absolute.join(name), matches!(access, Access::Create | Access::CreateNew));
        let file = match (options.open(&path), name.split_once('/')) {
            (Err(error), Some((folder, _)))
                if creating && error.kind() == ErrorKind::NotFound && self.absolute.is_dir() =>
            {
                create_folder(&self.absolute.join(folder))?;
                options.open(&path)?
            }
            (opened, _) => opened?,
        };
        Ok(Box::new(file))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.absolute.join(folder))?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.absolute.join(from), self.absolute.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.absolute.join(name))
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        sync_folder(&self.absolute.join(folder))?;
        // That a subfolder exists proves nothing: whoever made it may have died before syncing its name.
        if !folder.is_empty() && !self.rooted.lock().contains(folder) {
            sync_folder(&self.absolute)?;
            self.rooted.lock().insert(folder.to_owned());
        }
        Ok(())
    }

    fn watch(&self, name: &str) -> Box<dyn Watch + '_> {
        self.watchers.watch(&self.absolute.join(name))
    }

    fn random(&self) -> io::Result<u64> {
        getrandom::u64().map_err(|error| io::Error::other(error.to_string()))
    }
}

impl File for fs::File {
    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match FileExt::read_at(self, &mut buffer[filled..], offset.saturating_add(filled as u64)) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    /// On macOS the standard library makes this the full sync.
    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    #[allow(unsafe_code)]
    fn map(&self) -> io::Result<Bytes> {
        // SAFETY: only sealed files are mapped. No Firn process writes or truncates one, and unlinking
        // leaves a mapping valid.
        let map = unsafe { memmap2::Mmap::map(self) }?;
        Ok(Bytes::from_owner(map))
    }

    fn lock(&self) -> io::Result<()> {
        loop {
            match Self::lock(self) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                done => return done,
            }
        }
    }

    fn try_lock(&self) -> io::Result<bool> {
        match Self::try_lock(self) {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn unlock(&self) -> io::Result<()> {
        Self::unlock(self)
    }
}
