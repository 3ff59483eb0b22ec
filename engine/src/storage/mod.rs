//! The seam through which all file access passes, so that tests can fail any call or cut the power.

mod folder;
pub(crate) mod layout;
mod local;
mod lock_descriptors;
mod locking;
mod scratch;
mod staged;
mod watch;

use std::path::Path;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;

pub use folder::IoStats;
pub(crate) use folder::{Counters, Folder, OpenFile};
pub use local::LocalStorage;
pub use lock_descriptors::lock_descriptors;
pub use locking::cancellable;
pub(crate) use locking::{
    CHECK_INTERVAL, LockWait, Locked, Request, can_be_cancelled, check_cancelled, try_lock,
};
pub(crate) use scratch::{Saved, Scratch};
pub use staged::StagedFilesLock;
pub(crate) use staged::{remove_stage_files, stages_with_files};

/// The failure of any call once the folder at the database's path is not the one that was opened.
pub(crate) fn out_of_place() -> io::Error {
    io::Error::other("the database's folder was moved, removed or replaced while it was open. Open it again")
}

/// How to open a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// To read one that exists.
    Read,
    /// To read and write one that exists.
    Write,
    /// To read and write it, making it if need be.
    Create,
    /// To read and write one that must not exist yet.
    CreateNew,
}

/// A database's folder. Names are relative to it and have at most one `/`; the folder itself is `""`.
pub trait Storage: fmt::Debug + Send + Sync {
    /// Where the folder is, for messages.
    fn root(&self) -> &Path;
    /// Makes the folder, durably, unless it exists.
    fn create_root(&self) -> io::Result<()>;
    /// Makes every later call fail once the file `name`, at the folder's path, is not the one that is there now.
    fn anchor(&self, _name: &str) -> io::Result<()> {
        Ok(())
    }
    /// Fails if the [anchor](Self::anchor) has been moved, removed or replaced.
    fn check_in_place(&self) -> io::Result<()> {
        Ok(())
    }
    /// Opens a file. Creating one also makes its subfolder.
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>>;
    /// The names in a folder.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;
    /// Gives a file another name in its folder, replacing any file of that name.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Unlinks a file.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the names in a folder durable, and a subfolder's own name too.
    fn sync_folder(&self, folder: &str) -> io::Result<()>;
    /// Starts to notice writes to a file.
    fn watch(&self, name: &str) -> Box<dyn Watch + '_>;
    /// A number that no other handle will draw.
    fn random(&self) -> io::Result<u64>;
}

/// An open file.
pub trait File: Send + Sync {
    /// Its length.
    fn length(&self) -> io::Result<u64>;
    /// Whether it still has a name.
    fn is_linked(&self) -> io::Result<bool> {
        Ok(true)
    }
    /// Fills `buffer`, or as much of it as the file has, and says how much that was.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes all of `bytes`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Makes its content durable.
    fn sync(&self) -> io::Result<()>;
    /// Its whole content, without a copy. Only for files that will never be written again.
    fn map(&self) -> io::Result<Bytes>;
    /// Waits for the file's lock, which belongs to this open file and ends with it.
    fn lock(&self) -> io::Result<()>;
    /// Takes the lock if it is free.
    fn try_lock(&self) -> io::Result<bool>;
    /// Gives the lock up.
    fn unlock(&self) -> io::Result<()>;
}

/// Notices writes to one file.
pub trait Watch {
    /// Returns once the file has been written since the last call, or after `limit`, or earlier.
    fn wait(&mut self, limit: Duration);
}
