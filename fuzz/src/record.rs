//! A log record with right checksums around any payload.

use firndb_format::log::{HEADER_BYTES, RecordKind, SegmentId};

pub struct Record<'a> {
    pub kind: RecordKind,
    pub is_compressed: bool,
    pub sequence: u64,
    pub synced: u64,
    pub payload: &'a [u8],
}

impl Record<'_> {
    /// Its bytes, as they must stand at `offset` in `segment`.
    pub fn frame(&self, segment: SegmentId, offset: u64) -> Vec<u8> {
        let mut record = [&[0; HEADER_BYTES][..], self.payload].concat();
        record.resize(record.len().next_multiple_of(8), 0);
        let checksum = crc32fast::hash(&record[HEADER_BYTES..]);
        record[4..8].copy_from_slice(&(self.payload.len() as u32).to_le_bytes());
        record[8..16].copy_from_slice(&self.sequence.to_le_bytes());
        record[16..24].copy_from_slice(&self.synced.to_le_bytes());
        record[24..28].copy_from_slice(&checksum.to_le_bytes());
        record[28..30].copy_from_slice(&[self.kind as u8, u8::from(self.is_compressed)]);
        let place = [segment.database.0, segment.number.0, offset].map(u64::to_le_bytes);
        let checksum = crc32fast::hash(&[place.as_flattened(), &record[4..HEADER_BYTES]].concat());
        record[..4].copy_from_slice(&checksum.to_le_bytes());
        record
    }
}
