//! Where partition files lie: in the database's folder, or in a bucket.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use firndb_format::{DatabaseId, PartitionId, Source};

use crate::bucket::Files;
use crate::storage::{Access, Folder, OpenFile, layout};
use crate::{Error, Options, Result};

pub(crate) struct PartitionFiles {
    folder: Folder,
    plain_reads: bool,
    remote: Option<Remote>,
}

struct Remote {
    url: String,
    database: DatabaseId,
    cache_bytes: u64,
    /// The client is made on first use, so that work which only reads the log needs no credentials.
    files: OnceLock<Files>,
}

/// A file that is named like a partition's.
pub(crate) struct ListedFile {
    pub id: PartitionId,
    /// The file's length, if the listing gave it.
    length: Option<u64>,
}

impl PartitionFiles {
    pub fn new(folder: Folder, database: DatabaseId, bucket: Option<&str>, options: &Options) -> Self {
        let (cache_bytes, files) = (options.bucket_cache_bytes, OnceLock::new());
        let remote = bucket.map(|url| Remote { url: url.to_owned(), database, cache_bytes, files });
        Self { folder, plain_reads: options.plain_reads, remote }
    }

    /// The file's path or URL, for messages.
    pub fn path(&self, id: PartitionId) -> PathBuf {
        match &self.remote {
            Some(remote) => remote.path().join(layout::partition_file(id)),
            None => self.folder.path(&layout::partition(id)),
        }
    }

    fn bucket(&self) -> Result<Option<&Files>> {
        let Some(remote) = &self.remote else { return Ok(None) };
        if let Some(files) = remote.files.get() {
            return Ok(Some(files));
        }
        let files =
            Files::open(&remote.url, remote.database, Arc::clone(&self.folder.counters), remote.cache_bytes);
        let files = files.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput => Error::invalid(format!("Can't use this bucket: {error}")),
            _ => Error::io("reach", remote.url.as_ref(), &error),
        })?;
        Ok(Some(remote.files.get_or_init(|| files)))
    }

    fn named<T>(&self, action: &str, id: PartitionId, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::missing_file(&self.path(id)),
            _ => Error::io(action, &self.path(id), &error),
        })
    }

    fn named_all<T>(&self, action: &str, result: io::Result<T>) -> Result<T> {
        let path = self.remote.as_ref().map(Remote::path).unwrap_or_default();
        result.map_err(|error| Error::io(action, &path, &error))
    }

    /// Fails if there is a bucket and it doesn't answer, so that an outage isn't taken for damage.
    pub fn require_bucket(&self) -> Result<()> {
        self.bucket()?.map_or(Ok(()), |bucket| self.named_all("list", bucket.list()).map(drop))
    }

    /// Writes a file durably. In a folder, its name is durable only after [`Self::sync_names`].
    pub fn put(&self, id: PartitionId, parts: Vec<Vec<u8>>) -> Result<()> {
        match self.bucket()? {
            Some(bucket) => self.named("upload", id, bucket.put(id, parts)),
            None => self.folder.write_new(&layout::partition(id), &parts, true),
        }
    }

    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    pub fn sync_names(&self) -> Result<()> {
        if self.remote.is_some() { Ok(()) } else { self.folder.sync_folder(layout::PARTITIONS) }
    }

    /// Opens a file that was committed with `length` bytes.
    pub fn open(&self, id: PartitionId, length: u64) -> Result<Source> {
        if let Some(bucket) = self.bucket()? {
            return self.named("read", id, bucket.source(id, length));
        }
        let file = self.folder.open(&layout::partition(id), Access::Read)?;
        let found = file.length()?;
        if found != length {
            let reason = format!("the file has {found} bytes, and was committed with {length}");
            return Err(Error::corrupt(&file.path, found.min(length), reason));
        }
        self.local_source(file, length)
    }

    pub(super) fn local_source(&self, file: OpenFile, length: u64) -> Result<Source> {
        Ok(if self.plain_reads {
            Source::Ranged { reader: Arc::new(file), length }
        } else {
            Source::Memory(file.map()?)
        })
    }

    pub fn are_mapped(&self) -> bool {
        !self.plain_reads && self.remote.is_none()
    }

    /// Whether an open file takes a descriptor.
    pub(super) fn holds_descriptors(&self) -> bool {
        self.plain_reads
    }

    pub fn whole(&self, id: PartitionId) -> Result<Bytes> {
        if let Some(bucket) = self.bucket()? {
            return self.named("read", id, bucket.whole(id));
        }
        let bytes = self.folder.read_if_present(&layout::partition(id))?;
        bytes.map(Bytes::from).ok_or_else(|| Error::missing_file(&self.path(id)))
    }

    /// Lists the partition files. Files with names that Firn doesn't give are left out.
    pub fn list(&self) -> Result<Vec<ListedFile>> {
        let listed = |name: &str, length| {
            let id = layout::partition_of(name).filter(|id| layout::partition_file(*id) == name)?;
            Some(ListedFile { id, length })
        };
        Ok(match self.bucket()? {
            Some(bucket) => {
                let found = self.named_all("list", bucket.list())?;
                found.iter().filter_map(|(name, length)| listed(name, Some(*length))).collect()
            }
            None => {
                self.folder.list(layout::PARTITIONS)?.iter().filter_map(|name| listed(name, None)).collect()
            }
        })
    }

    /// The file's length, or 0 if it has been removed since the listing.
    pub fn length(&self, file: &ListedFile) -> Result<u64> {
        file.length.map_or_else(|| self.folder.length(&layout::partition(file.id)), Ok)
    }

    pub fn remove(&self, ids: &[PartitionId]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        match self.bucket()? {
            Some(bucket) => {
                // If the folder was moved or replaced, the database that is there now may need files that this handle's
                // log doesn't.
                self.folder.check_in_place()?;
                self.named_all("remove files of", bucket.remove(ids))
            }
            // Every file is tried, even after one fails.
            None => {
                let mut outcome = Ok(());
                for id in ids {
                    outcome = outcome.and(self.folder.remove(&layout::partition(*id)));
                }
                outcome
            }
        }
    }

    /// Fails unless a file can be written, read, listed and removed.
    pub fn try_out(&self, id: PartitionId) -> Result<()> {
        self.put(id, vec![b"A trial of this bucket by Firn.".to_vec()])?;
        let tried = self.whole(id).and_then(|_| self.list());
        tried.and(self.remove(&[id]))
    }
}

impl Remote {
    fn path(&self) -> PathBuf {
        format!("{}/{}", self.url, self.database).into()
    }
}
