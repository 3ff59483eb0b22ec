//! The table's folder, on this machine or in a bucket.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use bytes::Bytes;
use firndb::{Error, Result, code};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use crate::stages::BucketFolder;
use crate::transfer::outage;

/// How the names of the files start that are yet to get their own.
pub(super) const UNFINISHED: &str = ".firn-unfinished-";
const SYNCS_AT_ONCE: usize = 8;

pub(super) enum Store {
    Local(PathBuf),
    Bucket(BucketFolder),
}

impl Store {
    pub fn open(location: &str) -> Result<Self> {
        match BucketFolder::at(location)? {
            Some(bucket) => Ok(Self::Bucket(bucket)),
            None if location.is_empty() || location.contains("://") => {
                Err(Error::coded(code::EXECUTION, "a Delta target is delta:PATH or delta:s3://BUCKET/PREFIX"))
            }
            None => std::path::absolute(location)
                .map(Self::Local)
                .map_err(|error| Self::Local(location.into()).fault("its folder", error)),
        }
    }

    fn message(&self, cause: impl Display) -> String {
        let place = match self {
            Self::Local(root) => root.display().to_string(),
            Self::Bucket(bucket) => bucket.shown(""),
        };
        format!("can't push to the Delta table at {place}: {cause}")
    }

    /// The error for a table that a push must not write to.
    pub fn refusal(&self, cause: impl Display) -> Error {
        Error::coded(code::EXECUTION, self.message(cause))
    }

    /// The error for a file that can't be read or written.
    pub fn fault(&self, path: &str, cause: impl Display) -> Error {
        Error::external(self.message(format!("{path}: {cause}")))
    }

    /// Two ranges of a file that are no further apart than this are cheaper to read as one.
    pub fn cheap_gap(&self) -> u64 {
        match self {
            Self::Local(_) => 8 << 10,
            Self::Bucket(_) => 1 << 20,
        }
    }

    /// Sends a request. It gives nothing if the object is missing, or exists and should not.
    fn request<T: Send + 'static, Call>(
        &self,
        bucket: &BucketFolder,
        path: &str,
        call: impl FnOnce(Arc<dyn ObjectStore>, Key) -> Call,
    ) -> Result<Option<T>>
    where
        Call: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let key = bucket.key(path).map_err(|error| self.fault(path, error))?;
        let may_pass = Arc::new(AtomicBool::new(false));
        let answer = bucket.run(|client| {
            let (call, may_pass) = (call(client, key), Arc::clone(&may_pass));
            async move {
                let answer = call.await;
                // Denials and missing buckets have variants of their own.
                may_pass.store(matches!(answer, Err(object_store::Error::Generic { .. })), Relaxed);
                answer
            }
        });
        match answer {
            Ok(answer) => Ok(Some(answer)),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists) => {
                Ok(None)
            }
            Err(error) if may_pass.load(Relaxed) => Err(outage(self.message(format!("{path}: {error}")))),
            Err(error) => Err(self.fault(path, error)),
        }
    }

    fn if_present<T>(&self, path: &str, outcome: io::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some).map_err(|error| self.fault(path, error)),
        }
    }

    pub fn read(&self, path: &str) -> Result<Option<Bytes>> {
        match self {
            Self::Local(root) => self.if_present(path, fs::read(root.join(path)).map(Bytes::from)),
            Self::Bucket(bucket) => {
                self.request(bucket, path, |client, key| async move { client.get(&key).await?.bytes().await })
            }
        }
    }

    /// Reads a file that the log names.
    pub fn read_needed(&self, path: &str) -> Result<Bytes> {
        self.read(path)?
            .ok_or_else(|| self.fault(path, "it is missing; restore it, or remove the table and resync"))
    }

    /// Gives nothing if the file is missing. A range past its end comes back short.
    pub fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Option<Vec<Bytes>>> {
        match self {
            Self::Local(root) => {
                let parts = File::open(root.join(path)).and_then(|mut file| {
                    let length = file.metadata()?.len();
                    let read = |range: &Range<u64>| {
                        let mut part = vec![0; range.end.min(length).saturating_sub(range.start) as usize];
                        file.seek(SeekFrom::Start(range.start))?;
                        file.read_exact(&mut part).map(|()| part.into())
                    };
                    ranges.iter().map(read).collect()
                });
                self.if_present(path, parts)
            }
            Self::Bucket(bucket) => {
                let ranges = ranges.to_vec();
                self.request(bucket, path, |client, key| async move {
                    match client.get_ranges(&key, &ranges).await {
                        Err(error @ object_store::Error::Generic { .. }) => {
                            let size = client.head(&key).await?.size;
                            let is_cut = ranges.iter().any(|range| range.end > size);
                            if is_cut { Ok(vec![Bytes::new(); ranges.len()]) } else { Err(error) }
                        }
                        parts => parts,
                    }
                })
            }
        }
    }

    /// Writes a file that nothing names yet. It is durable after [`Self::sync`].
    pub fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        match self {
            Self::Local(root) => {
                let file = root.join(path);
                make_folder(folder_of(&file))
                    .and_then(|()| fs::write(&file, bytes))
                    .map_err(|error| self.fault(path, error))
            }
            Self::Bucket(bucket) => self
                .request(bucket, path, |client, key| async move { client.put(&key, bytes.into()).await })?
                .map(drop)
                .ok_or_else(|| self.fault(path, "the server did not take it")),
        }
    }

    /// Makes files and their names durable. Syncs that run together share the disk's flushes.
    pub fn sync(&self, paths: &[String]) -> Result<()> {
        let Self::Local(root) = self else { return Ok(()) };
        let files = paths.iter().map(|path| root.join(path));
        let all: BTreeSet<_> = files.flat_map(|file| [folder_of(&file).to_owned(), file]).collect();
        let all = Vec::from_iter(all);
        let synced: io::Result<()> = std::thread::scope(|scope| {
            let shares = all.chunks(all.len().div_ceil(SYNCS_AT_ONCE).max(1));
            let threads: Vec<_> =
                shares.map(|share| scope.spawn(|| share.iter().try_for_each(|path| sync(path)))).collect();
            threads
                .into_iter()
                .try_for_each(|it| it.join().map_err(|_| io::Error::other("a sync panicked"))?)
        });
        synced.map_err(|error| self.fault("its new files", error))
    }

    /// Writes a file durably, so that readers see all of it or none.
    pub fn replace(&self, path: &str, bytes: Bytes) -> Result<()> {
        match self {
            Self::Local(root) => publish(&root.join(path), &bytes, |from, to| fs::rename(from, to))
                .map_err(|error| self.fault(path, error)),
            Self::Bucket(_) => self.write(path, bytes),
        }
    }

    /// As [`Self::replace`], but only if there is no such file. It tells whether it wrote.
    pub fn create(&self, path: &str, bytes: Bytes) -> Result<bool> {
        match self {
            Self::Local(root) => {
                match publish(&root.join(path), &bytes, |from, to| fs::hard_link(from, to)) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
                    outcome => outcome.map(|()| true).map_err(|error| self.fault(path, error)),
                }
            }
            Self::Bucket(bucket) => {
                let payload = bytes.clone().into();
                let put = self.request(bucket, path, |client, key| async move {
                    client.put_opts(&key, payload, PutMode::Create.into()).await
                })?;
                if put.is_some() {
                    return Ok(true);
                }
                // The client repeats a request whose answer was lost, so the object in the way may be this one.
                let found = self.read(path)?;
                let unsettled = || outage(self.message(format!("{path}: another write of it is under way")));
                Ok(found.ok_or_else(unsettled)? == bytes)
            }
        }
    }

    /// The names of the files directly in a folder, in order, and when each was written.
    pub fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        let files = match self {
            Self::Local(root) => self.if_present(folder, list_folder(&root.join(folder)))?,
            Self::Bucket(bucket) => self.request(bucket, folder, |client, key| async move {
                let objects = client.list_with_delimiter(Some(&key)).await?.objects.into_iter();
                Ok(objects
                    .filter_map(|it| Some((it.location.filename()?.into(), it.last_modified.into())))
                    .collect())
            })?,
        };
        let mut files = files.unwrap_or_default();
        files.sort();
        Ok(files)
    }

    /// Removes files, in order. It is no fault if some are gone already.
    pub fn remove(&self, paths: &[String]) -> Result<()> {
        match self {
            Self::Local(root) => paths
                .iter()
                .try_for_each(|path| self.if_present(path, fs::remove_file(root.join(path))).map(drop)),
            Self::Bucket(bucket) => {
                let Some(first) = paths.first() else { return Ok(()) };
                let keys = paths.iter().map(|path| bucket.key(path).map_err(|error| self.fault(path, error)));
                let keys = futures::stream::iter(keys.collect::<Result<Vec<_>>>()?).map(Ok).boxed();
                self.request(bucket, first, |client, _| async move {
                    client.delete_stream(keys).try_for_each(|_| std::future::ready(Ok(()))).await
                })
                .map(drop)
            }
        }
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn make_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    make_folder(parent)?;
    fs::create_dir_all(folder)?;
    sync(parent)
}

fn publish(file: &Path, bytes: &[u8], give_name: fn(&Path, &Path) -> io::Result<()>) -> io::Result<()> {
    let folder = folder_of(file);
    make_folder(folder)?;
    let unfinished = folder.join(format!("{UNFINISHED}{:032x}", rand::random::<u128>()));
    let named = File::create_new(&unfinished).and_then(|mut written| {
        written.write_all(bytes)?;
        written.sync_all()?;
        give_name(&unfinished, file)
    });
    // A failure is harmless: the next clean-up removes what is left.
    let _ = fs::remove_file(&unfinished);
    named.and_then(|()| sync(folder))
}

fn list_folder(folder: &Path) -> io::Result<Vec<(String, SystemTime)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match (entry.file_name().into_string(), entry.metadata()) {
            (_, Err(error)) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            (Ok(name), Ok(found)) if found.is_file() => files.push((name, found.modified()?)),
            _ => {}
        }
    }
    Ok(files)
}
