#![no_main]

use firndb_format::log::{Body, HEADER_BYTES, Header, Payload, SegmentId};
use firndb_format::partition::find_in_summary;
use firndb_format::{ColumnId, DatabaseId, SegmentNumber, Sequence};

const SEGMENT: SegmentId = SegmentId { database: DatabaseId(0), number: SegmentNumber(0) };

/// A commit record for byte 0 of [`SEGMENT`].
fn frame(compressed: u8, payload: &[u8]) -> Vec<u8> {
    let mut record = [&[0; HEADER_BYTES][..], payload].concat();
    record.resize(record.len().next_multiple_of(8), 0);
    let checksum = crc32fast::hash(&record[HEADER_BYTES..]);
    record[4..8].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    record[24..28].copy_from_slice(&checksum.to_le_bytes());
    record[28..30].copy_from_slice(&[1, compressed]);
    let checksum = crc32fast::hash(&[&[0; 24], &record[4..HEADER_BYTES]].concat());
    record[..4].copy_from_slice(&checksum.to_le_bytes());
    record
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = Header::parse(input, SEGMENT, 0);
    let Some((compressed, payload)) = input.split_first() else { return };
    let record = frame(compressed & 1, payload);
    let header = Header::parse(&record, SEGMENT, 0).unwrap();
    assert!(header.is_whole(&record));
    let Ok(commit) = header.decode(&record, 0) else { return };
    for partition in commit.changes().flat_map(|change| &change.added) {
        if let Body::File { summary, .. } = &partition.body {
            let _ = find_in_summary(summary, ColumnId(1));
        }
    }

    let mut again = Vec::new();
    Payload::of(&commit).unwrap().frame(SEGMENT, 0, Sequence(1), Sequence(0), &mut again);
    assert_eq!(Header::parse(&again, SEGMENT, 0).unwrap().decode(&again, 0).unwrap(), commit);
});
