//! Side files that find a partition's rows: a key index by the hash of a key, and an order index by a range of it.
//!
//! An index holds nothing that its partition doesn't. So it is never synced, and one that is missing or
//! damaged is built again.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow_array::ArrayRef;
use firndb_format::key_index::{self, KeyIndex};
use firndb_format::log::{Column, Partition};
use firndb_format::order_index::{self, OrderIndex};
use firndb_format::values::{SortKeys, hash_keys};
use firndb_format::{PartitionId, Source};
use parking_lot::Mutex;

use super::{Fetch, OpenPartition, Selection, Store};
use crate::storage::layout::IndexFile;
use crate::storage::{Access, layout};
use crate::{Error, ErrorKind, Result};

/// Up to this many rows, reading a partition's keys is as quick as any index.
pub(crate) const SCANNED_ROWS: u32 = 1024;

/// A hash of a key's columns and their types, which names its index. The types count because a widened value may hash
/// differently.
pub(crate) fn fingerprint<'a>(key: impl IntoIterator<Item = &'a Column>) -> u64 {
    use std::fmt::Write;
    let mut text = String::with_capacity(64);
    for column in key {
        let _ = write!(text, "{}{}", if text.is_empty() { "" } else { "," }, column.id);
        for data_type in column.earlier_types.iter().chain([column.field.data_type()]) {
            let _ = write!(text, " {data_type}");
        }
    }
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}

/// What reading an index gave, or `None` if the partition can't have one. An index covers deleted rows too, and the key's
/// present type need not hold their values.
pub(crate) fn unless_unindexable<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A partition's open indexes of one kind, each with the fingerprint of its key.
pub(crate) type OpenIndexes<I> = Mutex<Vec<(u64, Arc<I>)>>;

/// What the two kinds of index have in common.
pub(crate) trait SideIndex: Sized {
    const FILE: IndexFile;
    /// The file for a partition whose key has these chunks of rows, each with an array for every column.
    fn build(partition: PartitionId, print: u64, chunks: &[Vec<ArrayRef>]) -> Result<Vec<u8>>;
    fn open(source: Source, of: &Partition, print: u64, read: Arc<AtomicU64>) -> firndb_format::Result<Self>;
    fn verify(&self) -> firndb_format::Result<()>;
    fn open_in(file: &OpenPartition) -> &OpenIndexes<Self>;
}

impl SideIndex for KeyIndex {
    const FILE: IndexFile = IndexFile::Keys;

    fn build(partition: PartitionId, print: u64, chunks: &[Vec<ArrayRef>]) -> Result<Vec<u8>> {
        let mut hashes = Vec::new();
        for chunk in chunks {
            hashes.extend(hash_keys(chunk)?);
        }
        Ok(key_index::build(partition, print, &hashes))
    }

    fn open(source: Source, of: &Partition, print: u64, read: Arc<AtomicU64>) -> firndb_format::Result<Self> {
        Self::open(source, of.id, print, of.rows, read)
    }

    fn verify(&self) -> firndb_format::Result<()> {
        self.verify()
    }

    fn open_in(file: &OpenPartition) -> &OpenIndexes<Self> {
        &file.key_indexes
    }
}

impl SideIndex for OrderIndex {
    const FILE: IndexFile = IndexFile::Order;

    fn build(partition: PartitionId, print: u64, chunks: &[Vec<ArrayRef>]) -> Result<Vec<u8>> {
        let mut keys = SortKeys::default();
        chunks.iter().try_for_each(|chunk| keys.extend(chunk))?;
        Ok(order_index::build(partition, print, &keys))
    }

    fn open(source: Source, of: &Partition, print: u64, read: Arc<AtomicU64>) -> firndb_format::Result<Self> {
        Self::open(source, of.id, print, of.rows, read)
    }

    fn verify(&self) -> firndb_format::Result<()> {
        self.verify()
    }

    fn open_in(file: &OpenPartition) -> &OpenIndexes<Self> {
        &file.order_indexes
    }
}

impl OpenPartition {
    /// The index with this fingerprint, if it is open.
    pub fn index<I: SideIndex>(&self, print: u64) -> Option<Arc<I>> {
        I::open_in(self).lock().iter().find(|(of, _)| *of == print).map(|(_, index)| Arc::clone(index))
    }

    fn keep<I: SideIndex>(&self, print: u64, index: I) -> Arc<I> {
        let (mut indexes, index) = (I::open_in(self).lock(), Arc::new(index));
        indexes.retain(|(of, _)| *of != print);
        indexes.push((print, Arc::clone(&index)));
        index
    }
}

impl Store {
    /// Builds an index from all of a partition's keys, and saves it if it can. A small partition's is not worth a file.
    pub(super) fn save_index<I: SideIndex>(
        &self,
        partition: &Partition,
        print: u64,
        chunks: &[Vec<ArrayRef>],
    ) -> Result<Vec<u8>> {
        let index = I::build(partition.id, print, chunks)?;
        if !self.read_only
            && partition.rows > SCANNED_ROWS
            && let Ok(unique) = self.folder.random()
        {
            let name = layout::index(partition.id, print, I::FILE);
            let _ = self.folder.publish(&format!("{name}.{unique:016x}.new"), &name, &[&index], false);
        }
        Ok(index)
    }

    /// The partition's index with this fingerprint, if it has one already.
    pub fn existing_index<I: SideIndex>(
        &self,
        partition: &Partition,
        file: &OpenPartition,
        print: u64,
    ) -> Option<Arc<I>> {
        file.index(print).or_else(|| Some(file.keep(print, self.saved_index(partition, print).ok()??)))
    }

    /// Gives `read` the partition's index by `key`, whose fingerprint is `print`. If there is none, or `read` finds it
    /// damaged, it is built.
    pub fn read_index<I: SideIndex, T>(
        &self,
        partition: &Arc<Partition>,
        (key, print): (&[Column], u64),
        mut read: impl FnMut(&I) -> firndb_format::Result<T>,
    ) -> Result<T> {
        let file = self.open(partition)?;
        if let Some(Ok(found)) = self.existing_index(partition, &file, print).map(|index| read(&index)) {
            return Ok(found);
        }
        let whole = [Selection::whole(Arc::clone(partition))];
        let built = self.save_index::<I>(partition, print, &[Fetch::new(self, &whole)?.columns(key)?])?;
        // The saved file is preferred to the bytes just built, since it can be mapped and takes no memory of this
        // process.
        let is_saved = !self.read_only && partition.rows > SCANNED_ROWS;
        let saved = is_saved.then(|| self.saved_index(partition, print).ok().flatten()).flatten();
        let index =
            saved.map_or_else(|| self.open_index(Source::Memory(built.into()), partition, print), Ok)?;
        Ok(read(&file.keep(print, index))?)
    }

    /// Checks a saved index, unless the collector has just taken it.
    pub fn verify_index(&self, partition: &Partition, print: u64, kind: IndexFile) -> Result<()> {
        fn verify<I: SideIndex>(bytes: Vec<u8>, of: &Partition, print: u64) -> firndb_format::Result<()> {
            I::open(Source::Memory(bytes.into()), of, print, Arc::default())?.verify()
        }
        let name = layout::index(partition.id, print, kind);
        let Some(bytes) = self.folder.read_if_present(&name)? else { return Ok(()) };
        let verified = match kind {
            IndexFile::Keys => verify::<KeyIndex>(bytes, partition, print),
            IndexFile::Order => verify::<OrderIndex>(bytes, partition, print),
        };
        verified.map_err(|error| Error::in_file(&self.folder.path(&name), error))
    }

    /// Closes and removes an index. A failure is harmless, since the file goes with its partition in the end.
    pub fn remove_index(&self, partition: PartitionId, print: u64, kind: IndexFile) {
        match (self.if_open(partition), kind) {
            (Some(file), IndexFile::Keys) => file.key_indexes.lock().retain(|(of, _)| *of != print),
            (Some(file), IndexFile::Order) => file.order_indexes.lock().retain(|(of, _)| *of != print),
            (None, _) => {}
        }
        let _ = self.folder.remove(&layout::index(partition, print, kind));
    }

    fn saved_index<I: SideIndex>(&self, partition: &Partition, print: u64) -> Result<Option<I>> {
        let name = layout::index(partition.id, print, I::FILE);
        let Some(file) = self.folder.open_if_present(&name, Access::Read)? else { return Ok(None) };
        let length = file.length()?;
        self.open_index(self.files.local_source(file, length)?, partition, print).map(Some)
    }

    fn open_index<I: SideIndex>(&self, source: Source, partition: &Partition, print: u64) -> Result<I> {
        Ok(I::open(source, partition, print, Arc::clone(&self.folder.counters.bytes_read))?)
    }
}
