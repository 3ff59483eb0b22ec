//! Partition files, opened by what the log says of them and kept open for the next read.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use firndb_format::key_index::KeyIndex;
use firndb_format::log::{Body, Column, Partition};
use firndb_format::order_index::OrderIndex;
use firndb_format::partition::{ColumnSummary, Reader, find_in_summary};
use firndb_format::{DatabaseId, PartitionId};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::PartitionFiles;
use super::indexes::OpenIndexes;
use crate::state::State;
use crate::storage::Folder;
use crate::{Error, Options, Result};

/// A process has about 65,000 mappings, and often only 1,024 descriptors.
const KEPT_MAPPED: usize = 2048;
const KEPT_OPEN: usize = 64;

pub(crate) struct Store {
    pub folder: Folder,
    pub(super) read_only: bool,
    pub files: PartitionFiles,
    cache: Mutex<Cache>,
    /// The last commit that expired history and after which the cache was cleared.
    cleared_after: AtomicU64,
}

/// The open files, in two generations. A file that isn't used again before the young generation fills is closed.
#[derive(Default)]
struct Cache {
    young: HashMap<PartitionId, Arc<OpenPartition>>,
    old: HashMap<PartitionId, Arc<OpenPartition>>,
}

pub(crate) struct OpenPartition {
    pub reader: Reader,
    path: PathBuf,
    pub(super) key_indexes: OpenIndexes<KeyIndex>,
    pub(super) order_indexes: OpenIndexes<OrderIndex>,
}

impl OpenPartition {
    /// Names this file in a decoder's error.
    pub fn named<T>(&self, result: firndb_format::Result<T>) -> Result<T> {
        result.map_err(|error| Error::in_file(&self.path, error))
    }
}

impl Store {
    pub fn new(folder: Folder, database: DatabaseId, bucket: Option<&str>, options: &Options) -> Self {
        Self {
            files: PartitionFiles::new(folder.clone(), database, bucket, options),
            folder,
            read_only: options.read_only,
            cache: Mutex::default(),
            cleared_after: AtomicU64::new(0),
        }
    }

    /// Removes files that no commit names.
    pub fn discard(&self, ids: &[PartitionId]) -> Result<()> {
        for id in ids {
            self.close(|open| open == *id);
        }
        self.files.remove(ids)
    }

    /// Closes files, so that the space of those that were unlinked comes back.
    pub fn close(&self, unwanted: impl Fn(PartitionId) -> bool) {
        let mut cache = self.cache.lock();
        cache.young.retain(|id, _| !unwanted(*id));
        cache.old.retain(|id, _| !unwanted(*id));
    }

    /// Closes the files that no table has any more, if history has expired since the last call. The collector of any
    /// process may unlink them, and their space comes back only once they are closed.
    pub fn close_expired(&self, state: &State) {
        if self.cleared_after.fetch_max(state.expired_at.0, Relaxed) < state.expired_at.0 {
            let live = state.tables().flat_map(|(_, rows)| rows.partitions()).map(|live| live.partition.id);
            let live: foldhash::HashSet<_> = live.collect();
            self.close(|id| !live.contains(&id));
        }
    }

    /// The partition's file, if it has been used lately.
    pub fn if_open(&self, partition: PartitionId) -> Option<Arc<OpenPartition>> {
        self.cache.lock().young.get(&partition).cloned()
    }

    pub fn open(&self, partition: &Partition) -> Result<Arc<OpenPartition>> {
        let mut cache = self.cache.lock();
        if let Some(open) = cache.young.get(&partition.id) {
            return Ok(Arc::clone(open));
        }
        let open = match cache.old.remove(&partition.id) {
            Some(open) => open,
            None => Arc::new(parking_lot::MutexGuard::unlocked(&mut cache, || self.open_file(partition))?),
        };
        if cache.young.len() * 2 >= if self.files.holds_descriptors() { KEPT_OPEN } else { KEPT_MAPPED } {
            cache.old = std::mem::take(&mut cache.young);
        }
        Ok(Arc::clone(cache.young.entry(partition.id).or_insert(open)))
    }

    fn open_file(&self, partition: &Partition) -> Result<OpenPartition> {
        let (path, source) =
            (self.files.path(partition.id), self.files.open(partition.id, partition.stored_bytes())?);
        self.folder.counters.partitions_opened.fetch_add(1, Relaxed);
        let reader = Reader::open(source, Arc::clone(&self.folder.counters.bytes_read));
        let reader = reader.map_err(|error| Error::in_file(&path, error))?;
        let same_footer =
            matches!(partition.body, Body::File { checksum, .. } if checksum == reader.checksum());
        if !same_footer || reader.id() != partition.id || reader.rows() != partition.rows {
            return Err(Error::corrupt(
                &path,
                0,
                "this is not the partition that was committed under its name",
            ));
        }
        Ok(OpenPartition { reader, path, key_indexes: Mutex::default(), order_indexes: Mutex::default() })
    }

    /// What the log alone says of a column of a partition, if the partition has it in today's type.
    pub fn logged_summary(partition: &Partition, column: &Column) -> Result<Option<ColumnSummary>> {
        let Body::File { summary, .. } = &partition.body else { return Ok(None) };
        if summary.is_empty() {
            return Ok(None);
        }
        Ok(find_in_summary(summary, column.id)?.filter(|found| found.data_type == *column.field.data_type()))
    }

    /// Like [`logged_summary`](Self::logged_summary), but it opens the file if the log has no summary.
    pub fn summary(&self, partition: &Partition, column: &Column) -> Result<Option<ColumnSummary>> {
        match Self::logged_summary(partition, column)? {
            None if !partition.is_inline() => Ok(self.open(partition)?.summary(column).cloned()),
            logged => Ok(logged),
        }
    }
}

impl OpenPartition {
    /// The column's summary, if the file has the column in today's type.
    pub fn summary(&self, column: &Column) -> Option<&ColumnSummary> {
        self.reader.column(column.id).filter(|found| found.data_type == *column.field.data_type())
    }
}
