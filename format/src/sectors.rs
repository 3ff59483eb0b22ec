//! Sealed files, which are read a few bytes at a time and still never unchecked.
//!
//! ```text
//! | prefix, body | a CRC for each 512 bytes of those | footer | trailer |
//! ```
//!
//! Opening checks the footer and the trailer. A sector of the body is checked against its CRC when it is
//! first used, so one value costs one sector. Each sector's CRC is seeded with the file's identity and the
//! sector's index, so valid bytes in the wrong place are damage too.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use crc32fast::Hasher;

use crate::wire::Cursor;
use crate::{Error, FileKind, LeaseId, PREFIX_BYTES, PartitionId, Result};

const SECTOR: u64 = 512;
const TRAILER: u64 = 36;
/// Reading through a gap this small is cheaper than another read.
const MERGE_GAP: u64 = 4096;
/// How many sectors are on their way from memory while one is checked.
const LOOKAHEAD: usize = 6;
const CACHE_LINE: usize = 64;
/// A fault brings in the pages around it too, so touching fewer than all of them is enough.
const TOUCH_STEP: usize = 16 << 10;

/// Reads parts of one file.
pub trait RangeReader: Send + Sync {
    /// Exactly the bytes in `range`.
    fn read(&self, range: Range<u64>) -> io::Result<Bytes>;

    /// The bytes of several ranges. A reader of a remote file can fetch them all at once.
    fn read_all(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        ranges.iter().map(|range| self.read(range.clone())).collect()
    }
}

/// Where a sealed file's bytes come from.
#[derive(Clone)]
pub enum Source {
    /// The whole file, usually mapped. Each sector is checked once.
    Memory(Bytes),
    /// A file that is read by range. Each sector is checked whenever it is read.
    Ranged {
        /// Reads the ranges.
        reader: Arc<dyn RangeReader>,
        /// The file's length.
        length: u64,
    },
}

impl Source {
    fn length(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Ranged { length, .. } => *length,
        }
    }

    /// Unchecked bytes. `range` lies inside the file.
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        match self {
            Self::Memory(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
            Self::Ranged { reader, .. } => match reader.read(range.clone())? {
                bytes if bytes.len() as u64 == range.end - range.start => Ok(bytes),
                _ => Err(cut_short(range.start)),
            },
        }
    }
}

fn cut_short(offset: u64) -> Error {
    Error::corrupt(offset, "the file is shorter than its recorded length")
}

struct Trailer {
    id: PartitionId,
    body_end: u64,
    footer_bytes: u32,
    table_checksum: u32,
    checksum: u32,
}

impl Trailer {
    /// Reads the trailer that ends a file of `length` bytes, and checks that its sizes add up to that.
    fn parse(bytes: &[u8], length: u64) -> Result<Self> {
        let mut input = Cursor::new(bytes, length - TRAILER);
        let trailer = Self {
            id: PartitionId { lease: input.get::<LeaseId>()?, number: u64::from_le_bytes(input.get()?) },
            body_end: u64::from_le_bytes(input.get()?),
            footer_bytes: u32::from_le_bytes(input.get()?),
            table_checksum: u32::from_le_bytes(input.get()?),
            checksum: u32::from_le_bytes(input.get()?),
        };
        let after_body = trailer.table_bytes() + u64::from(trailer.footer_bytes) + TRAILER;
        if trailer.body_end < PREFIX_BYTES as u64 || trailer.body_end.checked_add(after_body) != Some(length)
        {
            return Err(Error::corrupt(length - TRAILER, "the file is cut short, or its trailer is damaged"));
        }
        Ok(trailer)
    }

    fn table_bytes(&self) -> u64 {
        self.body_end.div_ceil(SECTOR) * 4
    }
}

fn id_bytes(id: PartitionId) -> [u8; 16] {
    (u128::from(id.number) << 64 | u128::from(id.lease.0)).to_le_bytes()
}

fn sector_hasher(seed: u32, sector: u64) -> Hasher {
    Hasher::new_with_initial(seed ^ sector as u32)
}

/// The bytes that complete a file, and its checksum. `parts`, end to end, are its prefix and body.
pub(crate) fn seal(id: PartitionId, parts: &[impl AsRef<[u8]>], footer: &[u8]) -> (Vec<u8>, u32) {
    let seed = crc32fast::hash(&id_bytes(id));
    let length: usize = parts.iter().map(|part| part.as_ref().len()).sum();
    let mut tail = Vec::with_capacity(length / SECTOR as usize * 4 + 4 + footer.len() + TRAILER as usize);
    let mut hasher = sector_hasher(seed, 0);
    let mut at = 0;
    for part in parts {
        let mut rest = part.as_ref();
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(rest.len().min((SECTOR - at % SECTOR) as usize));
            hasher.update(chunk);
            at += chunk.len() as u64;
            rest = after;
            if at % SECTOR == 0 || at == length as u64 {
                let full = std::mem::replace(&mut hasher, sector_hasher(seed, at / SECTOR));
                tail.extend_from_slice(&full.finalize().to_le_bytes());
            }
        }
    }
    let (table_bytes, table_checksum) = (tail.len(), crc32fast::hash(&tail));
    tail.extend_from_slice(footer);
    tail.extend_from_slice(&id_bytes(id));
    tail.extend_from_slice(&at.to_le_bytes());
    tail.extend_from_slice(&(footer.len() as u32).to_le_bytes());
    tail.extend_from_slice(&table_checksum.to_le_bytes());
    let checksum = crc32fast::hash(&tail[table_bytes..]);
    tail.extend_from_slice(&checksum.to_le_bytes());
    (tail, checksum)
}

/// Makes the checksums of a partition or key index fit its bytes, so that fuzzers reach the decoders.
/// Does nothing if the sizes in the trailer don't add up.
pub fn repair_checksums(file: &mut [u8]) {
    let Some(start) = file.len().checked_sub(TRAILER as usize) else { return };
    let Ok(trailer) = Trailer::parse(&file[start..], file.len() as u64) else { return };
    let body_end = trailer.body_end as usize;
    let footer = &file[start - trailer.footer_bytes as usize..start];
    let (tail, _) = seal(trailer.id, &[&file[..body_end]], footer);
    file[body_end..].copy_from_slice(&tail);
}

/// Where the table of checksums, the footer and the trailer start, if the trailer's sizes add up.
pub(crate) fn sections(file: &[u8]) -> Option<[u64; 3]> {
    let start = file.len().checked_sub(TRAILER as usize)?;
    let trailer = Trailer::parse(&file[start..], file.len() as u64).ok()?;
    Some([trailer.body_end, trailer.body_end + trailer.table_bytes(), start as u64])
}

/// An open sealed file. Offsets count from the start of the file.
pub(crate) struct SealedFile {
    source: Source,
    trailer: Trailer,
    seed: u32,
    /// The sectors' CRCs, the footer and the trailer.
    tail: Bytes,
    /// A bit for each sector that has been checked. Empty unless the source is in memory.
    checked: Box<[AtomicU64]>,
    bytes_read: Arc<AtomicU64>,
}

impl SealedFile {
    /// Checks the footer and the trailer. This and every fetch add the bytes they touch to `bytes_read`.
    pub fn open(source: Source, kind: FileKind, bytes_read: Arc<AtomicU64>) -> Result<Self> {
        let length = source.length();
        kind.check_prefix(&source.read(0..length.min(PREFIX_BYTES as u64))?)?;
        let Some(trailer_start) = length.checked_sub(TRAILER) else {
            return Err(Error::corrupt(length, "the file is cut short"));
        };
        let trailer = Trailer::parse(&source.read(trailer_start..length)?, length)?;
        let tail = source.read(trailer.body_end..length)?;
        let (table, rest) = tail.split_at(trailer.table_bytes() as usize);
        let is_mapped = matches!(source, Source::Memory(_));
        bytes_read
            .fetch_add((PREFIX_BYTES + if is_mapped { rest.len() } else { tail.len() }) as u64, Relaxed);
        if crc32fast::hash(&rest[..rest.len() - 4]) != trailer.checksum {
            return Err(Error::corrupt(length - rest.len() as u64, "the footer fails its checksum"));
        }
        let words = if is_mapped { (table.len() / 4).div_ceil(64) } else { 0 };
        let checked = (0..words).map(|_| AtomicU64::new(0)).collect();
        let seed = crc32fast::hash(&id_bytes(trailer.id));
        Ok(Self { source, trailer, seed, tail, checked, bytes_read })
    }

    pub fn id(&self) -> PartitionId {
        self.trailer.id
    }

    /// The checksum that covers, in the end, every byte of the file.
    pub fn checksum(&self) -> u32 {
        self.trailer.checksum
    }

    /// Where the body ends.
    pub fn body_end(&self) -> u64 {
        self.trailer.body_end
    }

    pub fn footer(&self) -> Cursor<'_> {
        let table = self.trailer.table_bytes();
        let footer = &self.tail[table as usize..self.tail.len() - TRAILER as usize];
        Cursor::new(footer, self.trailer.body_end + table)
    }

    /// The checked bytes of `ranges`, which may come in any order and may overlap.
    pub fn fetch(&self, mut ranges: Vec<Range<u64>>) -> Result<Fetched<'_>> {
        let body_end = self.body_end();
        if let Some(range) = ranges.iter().find(|range| range.start > range.end || range.end > body_end) {
            return Err(Error::corrupt(range.start.min(body_end), "a value lies outside the file's body"));
        }
        let bytes = match &self.source {
            Source::Memory(file) => {
                self.check_once(file, &ranges)?;
                Held::File(file)
            }
            Source::Ranged { reader, .. } => Held::Read(self.read_merged(reader.as_ref(), &mut ranges)?),
        };
        Ok(Fetched { bytes, ranges })
    }

    /// The checked bytes of one range. From a mapped file, this allocates nothing.
    pub fn fetch_one(&self, range: Range<u64>) -> Result<Cow<'_, [u8]>> {
        match &self.source {
            Source::Memory(file) if range.start <= range.end && range.end <= self.body_end() => {
                self.check_once(file, std::slice::from_ref(&range))?;
                Ok(Cow::Borrowed(&file[range.start as usize..range.end as usize]))
            }
            _ => Ok(Cow::Owned(self.fetch(vec![range])?.get(0).to_vec())),
        }
    }

    /// Touches a mapped file's bytes in order, so that the system reads them from its disk in long requests.
    pub fn touch(&self, range: &Range<u64>) {
        if let Source::Memory(file) = &self.source {
            let bytes = file.get(range.start as usize..range.end as usize).unwrap_or_default();
            std::hint::black_box(bytes.iter().step_by(TOUCH_STEP).fold(0, |all, byte| all | byte));
        }
    }

    /// Checks every sector afresh.
    pub fn verify(&self) -> Result<()> {
        const STEP: u64 = 1 << 20;
        self.check_table()?;
        (0..self.body_end()).step_by(STEP as usize).try_for_each(|start| {
            let range = start..self.body_end().min(start + STEP);
            self.check_sectors(&range, &self.source.read(range.clone())?)
        })
    }

    /// Checks the table of CRCs. A damaged entry already makes its sector fail, so a read needs this only to tell
    /// whether the entry or the sector is at fault.
    fn check_table(&self) -> Result<()> {
        if crc32fast::hash(&self.tail[..self.trailer.table_bytes() as usize]) != self.trailer.table_checksum {
            return Err(Error::corrupt(self.body_end(), "the table of checksums fails its checksum"));
        }
        Ok(())
    }

    fn check(&self, sector: u64, bytes: &[u8]) -> Result<()> {
        let mut hasher = sector_hasher(self.seed, sector);
        hasher.update(bytes);
        if self.tail[sector as usize * 4..][..4] == hasher.finalize().to_le_bytes() {
            return Ok(());
        }
        self.check_table()?;
        Err(Error::corrupt(
            sector * SECTOR,
            format!("the {} bytes from here fail their checksum", bytes.len()),
        ))
    }

    /// Checks those sectors under `ranges` that have not been checked before.
    fn check_once(&self, file: &[u8], ranges: &[Range<u64>]) -> Result<()> {
        let body = &file[..self.body_end() as usize];
        let (mut touched, mut previous) = (0, u64::MAX);
        let mut unchecked = Vec::new();
        for range in ranges.iter().filter(|range| !range.is_empty()) {
            prefetch(&body[range.start as usize]);
            let (first, last) = (range.start / SECTOR, (range.end - 1) / SECTOR);
            for sector in first + u64::from(first == previous)..last + 1 {
                touched += SECTOR;
                if self.checked[sector as usize / 64].load(Relaxed) >> (sector % 64) & 1 == 0 {
                    unchecked.push(sector);
                }
            }
            previous = last;
        }
        self.bytes_read.fetch_add(touched.min(self.body_end()) + 4 * unchecked.len() as u64, Relaxed);

        let bytes_of = |sector: u64| {
            let start = (sector * SECTOR) as usize;
            &body[start..body.len().min(start + SECTOR as usize)]
        };
        for (index, &sector) in unchecked.iter().enumerate() {
            if let Some(&later) = unchecked.get(index + LOOKAHEAD) {
                bytes_of(later).iter().step_by(CACHE_LINE).for_each(prefetch);
                prefetch(&self.tail[later as usize * 4]);
            }
            self.check(sector, bytes_of(sector))?;
        }
        for sectors in unchecked.chunk_by(|a, b| a / 64 == b / 64) {
            let bits = sectors.iter().fold(0, |bits, sector| bits | 1 << (sector % 64));
            self.checked[sectors[0] as usize / 64].fetch_or(bits, Relaxed);
        }
        Ok(())
    }

    /// Checks what was read for a range of whole sectors.
    fn check_sectors(&self, range: &Range<u64>, bytes: &[u8]) -> Result<()> {
        if bytes.len() as u64 != range.end - range.start {
            return Err(cut_short(range.start));
        }
        self.bytes_read.fetch_add(bytes.len() as u64, Relaxed);
        let mut sectors = (range.start / SECTOR..).zip(bytes.chunks(SECTOR as usize));
        sectors.try_for_each(|(sector, chunk)| self.check(sector, chunk))
    }

    /// Reads the sectors under `ranges` into one buffer, and moves each range to its place in it.
    fn read_merged(&self, reader: &dyn RangeReader, ranges: &mut [Range<u64>]) -> Result<Bytes> {
        ranges.iter_mut().filter(|range| range.is_empty()).for_each(|range| *range = 0..0);
        let mut sorted: Vec<_> = ranges.iter_mut().filter(|range| !range.is_empty()).collect();
        sorted.sort_unstable_by_key(|range| range.start);
        let mut reads: Vec<Range<u64>> = Vec::new();
        let mut skipped = 0;
        for range in sorted {
            let start = range.start / SECTOR * SECTOR;
            let end = range.end.next_multiple_of(SECTOR).min(self.body_end());
            match reads.last_mut() {
                Some(read) if start <= read.end + MERGE_GAP => read.end = read.end.max(end),
                last => {
                    skipped += start - last.map_or(0, |read| read.end);
                    reads.push(start..end);
                }
            }
            *range = range.start - skipped..range.end - skipped;
        }
        let mut chunks = reader.read_all(&reads)?;
        chunks.resize(reads.len(), Bytes::new());
        reads.iter().zip(&chunks).try_for_each(|(read, bytes)| self.check_sectors(read, bytes))?;
        Ok(if chunks.len() == 1 { chunks.remove(0) } else { chunks.concat().into() })
    }
}

/// Starts loading `byte`, so that the cache misses of scattered values overlap.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn prefetch(byte: &u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch has no effect that a program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(byte).cast());
    }
    let _ = byte;
}

enum Held<'a> {
    File(&'a [u8]),
    Read(Bytes),
}

/// The bytes of the ranges that were fetched, in the order in which they were asked for.
pub(crate) struct Fetched<'a> {
    bytes: Held<'a>,
    ranges: Vec<Range<u64>>,
}

impl Fetched<'_> {
    /// Wraps bytes that were not fetched from the file, such as decompressed ones. The ranges lie end to end in
    /// `bytes`.
    pub fn end_to_end(bytes: Vec<u8>, mut ranges: Vec<Range<u64>>) -> Self {
        let mut end = 0;
        for range in &mut ranges {
            *range = end..end + (range.end - range.start);
            end = range.end;
        }
        Self { bytes: Held::Read(bytes.into()), ranges }
    }

    #[inline]
    fn all(&self) -> &[u8] {
        match &self.bytes {
            Held::File(bytes) => bytes,
            Held::Read(bytes) => bytes,
        }
    }

    /// The bytes of the range at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let range = &self.ranges[index];
        &self.all()[range.start as usize..range.end as usize]
    }

    /// The bytes of the range at `index` and whatever follows them, for kernels that load whole words.
    /// What follows may be unchecked and must not reach a result.
    #[inline]
    pub fn padded(&self, index: usize) -> &[u8] {
        &self.all()[self.ranges[index].start as usize..]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.ranges.len()).map(|index| self.get(index))
    }
}
