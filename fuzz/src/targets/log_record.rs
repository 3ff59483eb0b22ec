//! A record's payload.

use firndb_format::log::{Body, Header, Payload, RecordKind, SegmentId};
use firndb_format::partition::find_in_summary;
use firndb_format::{ColumnId, DatabaseId, SegmentNumber, Sequence};

use crate::record::Record;

const SEGMENT: SegmentId = SegmentId { database: DatabaseId(0), number: SegmentNumber(0) };

pub fn run(input: &[u8]) {
    let _ = Header::parse(input, SEGMENT, 0);
    let Some((compressed, payload)) = input.split_first() else { return };
    let (kind, is_compressed) = (RecordKind::Commit, compressed & 1 == 1);
    let record = Record { kind, is_compressed, sequence: 0, synced: 0, payload }.frame(SEGMENT, 0);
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
}
