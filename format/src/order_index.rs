//! A partition's positions in the order of a key, for reads of ranges.
//!
//! ```text
//! | prefix | pages of 64 entries | directory: each page's length and first key | seal |
//! ```
//!
//! An entry is a [sort key](crate::values::SortKeys), less what it shares with the one before it in its page, and a
//! position. The directory is kept in memory, so finding a key reads one page.
//!
//! An index holds nothing that its partition doesn't, so a missing or damaged one is built again.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::sectors::{SealedFile, Source, seal};
use crate::values::SortKeys;
use crate::values::sort_keys::shared_bytes;
use crate::wire::{Cursor, Wire, put_blob};
use crate::{FORMAT_VERSION, FileKind, PREFIX_BYTES, PartitionId, Result};

const PAGE_ROWS: u32 = 64;

/// The index file for a partition whose rows have these `keys`, in order.
///
/// `key` is a fingerprint of the key's columns, which [`OrderIndex::open`] must be given again.
pub fn build(partition: PartitionId, key: u64, keys: &SortKeys) -> Vec<u8> {
    let (mut file, mut directory) = (FileKind::OrderIndex.prefix_in(FORMAT_VERSION).to_vec(), Vec::new());
    for page in keys.order().chunks(PAGE_ROWS as usize) {
        let (start, mut previous) = (file.len(), &[][..]);
        for position in page {
            let key = keys.get(*position as usize);
            let shared = shared_bytes(previous, key);
            (shared as u64).put(&mut file);
            put_blob(&key[shared..], &mut file);
            position.put(&mut file);
            previous = key;
        }
        ((file.len() - start) as u64).put(&mut directory);
        put_blob(keys.get(page[0] as usize), &mut directory);
    }
    let mut footer = key.to_le_bytes().to_vec();
    (keys.len() as u32).put(&mut footer);
    (file.len() as u64).put(&mut footer);
    file.extend_from_slice(&directory);
    let (tail, _) = seal(partition, &[&file], &footer);
    file.extend_from_slice(&tail);
    file
}

/// An open order index. An entry's *rank* is its place in the order, from 0.
pub struct OrderIndex {
    file: SealedFile,
    rows: u32,
    /// Where each page starts, and then where the last ends.
    starts: Vec<u64>,
    first_keys: SortKeys,
}

impl OrderIndex {
    /// Opens the index of `partition`, which has `rows` rows, by the key whose fingerprint is `key`.
    pub fn open(
        source: Source,
        partition: PartitionId,
        key: u64,
        rows: u32,
        bytes_read: Arc<AtomicU64>,
    ) -> Result<Self> {
        let file = SealedFile::open(source, FileKind::OrderIndex, bytes_read)?;
        let mut footer = file.footer();
        if (file.id(), u64::from_le_bytes(footer.get()?), footer.get::<u32>()?) != (partition, key, rows) {
            return Err(footer.corrupt(format!("this is not the index of {partition} by this key")));
        }
        let pages_end = footer.get::<u64>()?;
        footer.finish()?;
        let (mut starts, mut first_keys, mut end) = (Vec::new(), SortKeys::default(), PREFIX_BYTES as u64);
        let directory = file.fetch_one(pages_end..file.body_end())?;
        let mut input = Cursor::new(&directory, pages_end);
        for _ in 0..rows.div_ceil(PAGE_ROWS) {
            starts.push(end);
            end = end.saturating_add(input.get()?);
            first_keys.push(input.blob()?);
        }
        if end != pages_end {
            return Err(input.corrupt("the pages don't fill the index"));
        }
        starts.push(end);
        input.finish()?;
        drop(directory);
        Ok(Self { file, rows, starts, first_keys })
    }

    /// Where the pages end and the directory starts.
    pub(crate) fn pages_end(&self) -> u64 {
        self.starts.last().copied().unwrap_or_default()
    }

    /// Checks every checksum.
    pub fn verify(&self) -> Result<()> {
        self.file.verify()
    }

    /// How many entries have a key that is less than `key`.
    pub fn rank(&self, key: &[u8]) -> Result<u32> {
        let Some(page) = self.first_keys.rank(key).checked_sub(1) else { return Ok(0) };
        let mut rank = page as u32 * PAGE_ROWS;
        self.walk(page as u32..page as u32 + 1, |entry, _| {
            let is_less = entry < key;
            rank += u32::from(is_less);
            is_less
        })?;
        Ok(rank)
    }

    /// Shows `visit` the key and the position of each entry with one of these ranks, in order.
    pub fn read(&self, ranks: Range<u32>, mut visit: impl FnMut(&[u8], u32)) -> Result<()> {
        let ranks = ranks.start..ranks.end.min(self.rows);
        if ranks.is_empty() {
            return Ok(());
        }
        let pages = ranks.start / PAGE_ROWS..ranks.end.div_ceil(PAGE_ROWS);
        let mut rank = pages.start * PAGE_ROWS;
        self.walk(pages, |key, position| {
            if rank >= ranks.start {
                visit(key, position);
            }
            rank += 1;
            rank < ranks.end
        })
    }

    /// Shows `visit` the entries of some pages, until it gives false.
    fn walk(&self, pages: Range<u32>, mut visit: impl FnMut(&[u8], u32) -> bool) -> Result<()> {
        let start = self.starts[pages.start as usize];
        let bytes = self.file.fetch_one(start..self.starts[pages.end as usize])?;
        let (mut input, mut key) = (Cursor::new(&bytes, start), Vec::with_capacity(64));
        for _ in pages.start * PAGE_ROWS..self.rows.min(pages.end.saturating_mul(PAGE_ROWS)) {
            let (shared, rest, position) = (input.get::<u64>()?, input.blob()?, input.get::<u32>()?);
            if shared > key.len() as u64 || position >= self.rows {
                return Err(input.corrupt("an entry shares more than its key has, or is of no row"));
            }
            key.truncate(shared as usize);
            key.extend_from_slice(rest);
            if !visit(&key, position) {
                break;
            }
        }
        Ok(())
    }
}
