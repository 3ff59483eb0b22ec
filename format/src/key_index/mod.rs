//! Finds the rows of one partition by the hash of their key, without reading the key columns.
//!
//! ```text
//! | prefix | directory: where each bucket starts | entries, bucket by bucket | seal |
//! ```
//!
//! The high half of a hash picks a bucket of about eight entries. An entry is 32 bits: a row's
//! position, and above it as many of the hash's lowest bits as fit. A probe so costs two small reads
//! and gives positions that very likely hold the key; the caller compares the keys themselves.
//!
//! An index holds nothing that its partition doesn't, so a missing or damaged one is built again.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::sectors::{SealedFile, Source, seal};
use crate::wire::Wire;
use crate::{Error, FileKind, PREFIX_BYTES, PartitionId, Result};

const ROWS_PER_BUCKET: u32 = 8;
const WORD_BYTES: u64 = 4;

/// The sizes that follow from the number of rows.
#[derive(Clone, Copy)]
struct Dimensions {
    rows: u32,
    buckets: u32,
    position_bits: u32,
}

impl Dimensions {
    fn new(rows: u32) -> Self {
        let position_bits = u32::BITS - rows.saturating_sub(1).leading_zeros();
        Self { rows, buckets: rows.div_ceil(ROWS_PER_BUCKET).max(1), position_bits }
    }

    #[inline]
    fn bucket(self, hash: u64) -> u32 {
        (((hash >> 32) * u64::from(self.buckets)) >> 32) as u32
    }

    /// The entry of a row with this hash at position 0.
    #[inline]
    fn tag(self, hash: u64) -> u32 {
        (hash << self.position_bits) as u32
    }

    /// Where in the file a bucket's start and end are.
    #[inline]
    fn directory_bytes(self, bucket: u32) -> Range<u64> {
        let start = PREFIX_BYTES as u64 + u64::from(bucket) * WORD_BYTES;
        start..start + 2 * WORD_BYTES
    }

    #[inline]
    fn entry_offset(self, entry: u32) -> u64 {
        PREFIX_BYTES as u64 + (u64::from(self.buckets) + 1 + u64::from(entry)) * WORD_BYTES
    }
}

/// The index file for a partition whose rows have these `hashes`, in order.
///
/// `key` is a fingerprint of what was hashed, which [`KeyIndex::open`] must be given again.
pub fn build(partition: PartitionId, key: u64, hashes: &[u64]) -> Vec<u8> {
    let dimensions = Dimensions::new(hashes.len() as u32);
    // A counting sort: each bucket's cursor starts at its end, and is at its start once it is full.
    let mut directory = vec![0u32; dimensions.buckets as usize + 1];
    for &hash in hashes {
        directory[dimensions.bucket(hash) as usize] += 1;
    }
    let mut end = 0;
    for cursor in &mut directory {
        end += *cursor;
        *cursor = end;
    }
    let mut file = vec![0; dimensions.entry_offset(dimensions.rows) as usize];
    let (prefix, body) = file.split_at_mut(PREFIX_BYTES);
    let (starts, entries) = body.as_chunks_mut().0.split_at_mut(directory.len());
    for (position, &hash) in hashes.iter().enumerate().rev() {
        let cursor = &mut directory[dimensions.bucket(hash) as usize];
        *cursor -= 1;
        entries[*cursor as usize] = (dimensions.tag(hash) | position as u32).to_le_bytes();
    }
    prefix.copy_from_slice(&FileKind::KeyIndex.prefix());
    starts.iter_mut().zip(directory).for_each(|(bytes, start)| *bytes = start.to_le_bytes());

    let mut footer = key.to_le_bytes().to_vec();
    dimensions.rows.put(&mut footer);
    let (tail, _) = seal(partition, &[&file], &footer);
    file.reserve_exact(tail.len());
    file.extend_from_slice(&tail);
    file
}

/// An open key index.
pub struct KeyIndex {
    file: SealedFile,
    dimensions: Dimensions,
}

impl KeyIndex {
    /// Opens the index of `partition`, which has `rows` rows, by the key whose fingerprint is `key`.
    ///
    /// This and every probe add the bytes that they touch to `bytes_read`.
    pub fn open(
        source: Source,
        partition: PartitionId,
        key: u64,
        rows: u32,
        bytes_read: Arc<AtomicU64>,
    ) -> Result<Self> {
        let file = SealedFile::open(source, FileKind::KeyIndex, bytes_read)?;
        let dimensions = Dimensions::new(rows);
        let mut footer = file.footer();
        if file.id() != partition {
            return Err(footer.corrupt(format!("this is the index of {}, not of {partition}", file.id())));
        }
        if u64::from_le_bytes(footer.get()?) != key {
            return Err(footer.corrupt("this index is for another key"));
        }
        if footer.get::<u32>()? != rows || file.body_end() != dimensions.entry_offset(rows) {
            return Err(footer.corrupt(format!("this index doesn't have its partition's {rows} rows")));
        }
        footer.finish()?;
        Ok(Self { file, dimensions })
    }

    /// Checks every checksum.
    pub fn verify(&self) -> Result<()> {
        self.file.verify()
    }

    /// Pairs of an index into `hashes` and a position that may have that hash, in ascending order.
    ///
    /// Every row that has the hash is among them. In a partition of a million rows, one probe in 500
    /// also gives a row that doesn't. Ascending hashes walk the file once, and count no sector twice.
    pub fn probe(&self, hashes: &[u64]) -> Result<Vec<(u32, u32)>> {
        let dimensions = self.dimensions;
        // Each step is fetched for all hashes at once, so that cache misses overlap and reads merge.
        let directory = hashes.iter().map(|hash| dimensions.directory_bytes(dimensions.bucket(*hash)));
        let directory = self.file.fetch(directory.collect())?;
        let buckets = directory.iter().zip(hashes).map(|(bounds, hash)| self.bucket_bytes(bounds, *hash));
        let buckets = self.file.fetch(buckets.collect::<Result<_>>()?)?;
        let mut candidates = Vec::new();
        for (index, (entries, &hash)) in buckets.iter().zip(hashes).enumerate() {
            candidates.extend(self.positions(entries, hash).map(|position| (index as u32, position)));
        }
        Ok(candidates)
    }

    /// The positions that may have one hash, in ascending order.
    pub fn probe_one(&self, hash: u64) -> Result<Vec<u32>> {
        let bounds = self.file.fetch_one(self.dimensions.directory_bytes(self.dimensions.bucket(hash)))?;
        let entries = self.file.fetch_one(self.bucket_bytes(&bounds, hash)?)?;
        Ok(self.positions(&entries, hash).collect())
    }

    /// Where a bucket's entries are, given its two words of the directory.
    #[inline]
    fn bucket_bytes(&self, bounds: &[u8], hash: u64) -> Result<Range<u64>> {
        let (dimensions, bounds) = (self.dimensions, bounds.as_chunks().0);
        let (start, end) = (u32::from_le_bytes(bounds[0]), u32::from_le_bytes(bounds[1]));
        if start > end || end > dimensions.rows {
            let place = dimensions.directory_bytes(dimensions.bucket(hash)).start;
            return Err(Error::corrupt(place, "a bucket lies outside the entries"));
        }
        Ok(dimensions.entry_offset(start)..dimensions.entry_offset(end))
    }

    #[inline]
    fn positions<'a>(&self, entries: &'a [u8], hash: u64) -> impl Iterator<Item = u32> + use<'a> {
        let (tag, rows) = (self.dimensions.tag(hash), self.dimensions.rows);
        // Where the tag matches, this leaves the position. Elsewhere it leaves a larger number.
        entries
            .as_chunks()
            .0
            .iter()
            .map(move |&entry| u32::from_le_bytes(entry) ^ tag)
            .filter(move |it| *it < rows)
    }
}
