//! The frame around each commit.
//!
//! ```text
//! 0        4        8          16        24       28     29     30     32
//! | header | length | sequence | synced  | payload | kind | zstd | zero | payload | zeros to a multiple of 8
//! | crc    |        |          |         | crc     |      |      |      |
//! ```
//!
//! The header's checksum also covers the database, the segment and the offset, so a record is valid in one
//! place only.

use bytemuck::{Pod, Zeroable};

use super::{Commit, SegmentId};
use crate::wire::{Cursor, Wire, wire_struct};
use crate::{Error, Result, SegmentNumber, Sequence};

/// The length of a record's header.
pub const HEADER_BYTES: usize = 32;

/// The most that a commit or a checkpoint may take, before compression.
pub const MAX_PAYLOAD_BYTES: usize = 1 << 30;

/// Below this, compression saves no disk block worth its time.
const COMPRESS_ABOVE_BYTES: usize = 32 << 10;

/// Where a record starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// The segment that holds the record.
    pub segment: SegmentNumber,
    /// The record's first byte in it.
    pub offset: u64,
}
wire_struct!(Address { segment, offset });

/// A commit, and where to read it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    /// The commit's place in the log.
    pub sequence: Sequence,
    /// Its record.
    pub address: Address,
}
wire_struct!(Link { sequence, address });

/// What a record says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    /// Its payload is a commit.
    Commit = 1,
    /// The log goes on at the start of the next segment.
    Roll = 2,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RawHeader {
    checksum: [u8; 4],
    length: [u8; 4],
    sequence: [u8; 8],
    synced: [u8; 8],
    payload_checksum: [u8; 4],
    kind: u8,
    compressed: u8,
    zero: [u8; 2],
}
const _: () = assert!(size_of::<RawHeader>() == HEADER_BYTES);

impl RawHeader {
    fn checksum_at(&self, segment: SegmentId, offset: u64) -> [u8; 4] {
        let mut covered = [0; 24 + HEADER_BYTES - 4];
        covered[..8].copy_from_slice(&segment.database.0.to_le_bytes());
        covered[8..16].copy_from_slice(&segment.number.0.to_le_bytes());
        covered[16..24].copy_from_slice(&offset.to_le_bytes());
        covered[24..].copy_from_slice(&bytemuck::bytes_of(self)[4..]);
        crc32fast::hash(&covered).to_le_bytes()
    }
}

/// A record's header, found valid where it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What the record says.
    pub kind: RecordKind,
    /// The commit's sequence number; for a roll, that of the commit to come.
    pub sequence: Sequence,
    /// The last commit that was durable before this record was written.
    pub synced: Sequence,
    length: u32,
    payload_checksum: u32,
    compressed: bool,
}

impl Header {
    /// The header at the start of `bytes`, if one was written for byte `offset` of this segment.
    pub fn parse(bytes: &[u8], segment: SegmentId, offset: u64) -> Option<Self> {
        let raw: &RawHeader = bytemuck::from_bytes(bytes.get(..HEADER_BYTES)?);
        let kind = [RecordKind::Commit, RecordKind::Roll].into_iter().find(|kind| *kind as u8 == raw.kind)?;
        let length = u32::from_le_bytes(raw.length);
        let plausible = raw.compressed <= 1 && raw.zero == [0; 2] && length as usize <= MAX_PAYLOAD_BYTES;
        (plausible && raw.checksum == raw.checksum_at(segment, offset)).then(|| Self {
            kind,
            sequence: Sequence(u64::from_le_bytes(raw.sequence)),
            synced: Sequence(u64::from_le_bytes(raw.synced)),
            length,
            payload_checksum: u32::from_le_bytes(raw.payload_checksum),
            compressed: raw.compressed == 1,
        })
    }

    /// The length of the whole record.
    pub fn record_bytes(&self) -> usize {
        record_bytes(self.length as usize)
    }

    /// The length of its payload, without the padding.
    pub fn payload_bytes(&self) -> u32 {
        self.length
    }

    /// Whether `record`, which starts with this header, is all there and undamaged.
    pub fn is_whole(&self, record: &[u8]) -> bool {
        record
            .get(HEADER_BYTES..self.record_bytes())
            .is_some_and(|padded| crc32fast::hash(padded) == self.payload_checksum)
    }

    /// The commit in a whole `record` that stands at byte `offset`.
    pub fn decode(&self, record: &[u8], offset: u64) -> Result<Commit> {
        let stored = record.get(HEADER_BYTES..HEADER_BYTES + self.length as usize);
        let stored = stored.ok_or_else(|| Error::corrupt(offset, "the record is cut short"))?;
        decode_payload(stored, self.compressed, offset.saturating_add(HEADER_BYTES as u64))
    }
}

fn record_bytes(payload_bytes: usize) -> usize {
    HEADER_BYTES + payload_bytes.next_multiple_of(8)
}

/// A record's content, ready to be framed once its place is known.
pub struct Payload {
    kind: RecordKind,
    bytes: Vec<u8>,
    compressed: bool,
}

impl Payload {
    /// The content of a roll record.
    pub const ROLL: Self = Self { kind: RecordKind::Roll, bytes: Vec::new(), compressed: false };

    /// The content of a commit record.
    pub fn of(commit: &Commit) -> Result<Self> {
        let (bytes, compressed) = encode_payload(commit)?;
        Ok(Self { kind: RecordKind::Commit, bytes, compressed })
    }

    /// The length of the whole record.
    pub fn record_bytes(&self) -> usize {
        record_bytes(self.bytes.len())
    }

    /// Appends to `out` the record as it must stand at byte `offset` of `segment`.
    pub fn frame(
        &self,
        segment: SegmentId,
        offset: u64,
        sequence: Sequence,
        synced: Sequence,
        out: &mut Vec<u8>,
    ) {
        let start = out.len();
        out.resize(start + HEADER_BYTES, 0);
        out.extend_from_slice(&self.bytes);
        out.resize(start + self.record_bytes(), 0);
        let (header, padded) = out[start..].split_at_mut(HEADER_BYTES);
        let mut raw = RawHeader {
            checksum: [0; 4],
            length: (self.bytes.len() as u32).to_le_bytes(),
            sequence: sequence.0.to_le_bytes(),
            synced: synced.0.to_le_bytes(),
            payload_checksum: crc32fast::hash(padded).to_le_bytes(),
            kind: self.kind as u8,
            compressed: self.compressed.into(),
            zero: [0; 2],
        };
        raw.checksum = raw.checksum_at(segment, offset);
        header.copy_from_slice(bytemuck::bytes_of(&raw));
    }
}

/// The bytes of `value`, and whether they are compressed: then a varint length and one zstd frame.
pub(super) fn encode_payload(value: &impl Wire) -> Result<(Vec<u8>, bool)> {
    let mut plain = Vec::with_capacity(512);
    value.put(&mut plain);
    if plain.len() > MAX_PAYLOAD_BYTES {
        return Err(Error::Invalid(format!(
            "a log record or checkpoint of {} bytes is past the limit of {MAX_PAYLOAD_BYTES}",
            plain.len()
        )));
    }
    if plain.len() > COMPRESS_ABOVE_BYTES {
        let mut packed = Vec::new();
        (plain.len() as u64).put(&mut packed);
        packed.extend(zstd::bulk::compress(&plain, 1)?);
        if packed.len() < plain.len() - plain.len() / 8 {
            return Ok((packed, true));
        }
    }
    Ok((plain, false))
}

pub(super) fn decode_payload<T: Wire>(stored: &[u8], compressed: bool, offset: u64) -> Result<T> {
    let whole = |bytes: &[u8]| {
        let mut input = Cursor::new(bytes, offset);
        let value = input.get()?;
        input.finish().map(|()| value)
    };
    if !compressed {
        return whole(stored);
    }
    let mut input = Cursor::new(stored, offset);
    let length = input.get::<u64>()?;
    if length > MAX_PAYLOAD_BYTES as u64 {
        return Err(input.corrupt("a compressed payload declares a size past the limit"));
    }
    let plain = zstd::bulk::decompress(input.take(input.remaining())?, length as usize).ok();
    let plain = plain.filter(|plain| plain.len() as u64 == length);
    let plain = plain.ok_or_else(|| Error::corrupt(offset, "a payload doesn't decompress to its size"))?;
    whole(&plain).map_err(|error| match error {
        Error::Corrupt { reason, .. } => Error::corrupt(offset, reason),
        other => other,
    })
}
