//! Partitions and key indexes: making their checksums fit, and reading them.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use firndb_format::partition::Reader;
use firndb_format::{FileKind, PREFIX_BYTES, Source, repair_checksums};

/// A partition may rightly decode to gigabytes, which a fuzzer would report as a leak.
const MAX_DECODED_BYTES: u64 = 1 << 20;
const TRAILER_BYTES: usize = 36;

/// A sealed file with the default ID. `input` is the footer's length in two bytes, the footer and the
/// body, so a mutation may change the length of either.
pub fn seal(kind: FileKind, input: &[u8]) -> Option<Vec<u8>> {
    let (length, rest) = input.split_first_chunk()?;
    let (footer, body) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
    let mut file = [&kind.prefix()[..], body].concat();
    let body_end = file.len();
    file.resize(body_end + body_end.div_ceil(512) * 4, 0);
    file.extend(footer);
    file.extend([0; 16]);
    file.extend((body_end as u64).to_le_bytes());
    file.extend((footer.len() as u32).to_le_bytes());
    file.extend([0; 8]);
    repair_checksums(&mut file);
    Some(file)
}

/// The input from which [`seal`] makes `file`.
pub fn unseal(file: &[u8]) -> Vec<u8> {
    let (rest, trailer) = file.split_at(file.len() - TRAILER_BYTES);
    let body_end = u64::from_le_bytes(*trailer[16..].first_chunk().unwrap()) as usize;
    let footer = &rest[body_end + body_end.div_ceil(512) * 4..];
    [&(footer.len() as u16).to_le_bytes(), footer, &rest[PREFIX_BYTES..body_end]].concat()
}

/// The file in memory or read by range, as its length decides.
pub fn source(file: Vec<u8>) -> Source {
    struct Plain(Vec<u8>);
    impl firndb_format::RangeReader for Plain {
        fn read(&self, range: Range<u64>) -> io::Result<bytes::Bytes> {
            Ok(self.0[range.start as usize..range.end as usize].to_vec().into())
        }
    }
    match file.len() as u64 {
        length if length % 2 == 0 => Source::Memory(file.into()),
        length => Source::Ranged { reader: Arc::new(Plain(file)), length },
    }
}

pub fn assert_valid(array: &ArrayRef, rows: &[Range<u32>]) {
    array.to_data().validate_full().unwrap();
    assert_eq!(array.len(), rows.iter().map(Range::len).sum::<usize>());
}

/// All rows; every seventh; the second half; the last.
pub fn selections(rows: u32) -> [Vec<Range<u32>>; 4] {
    let from = |start| std::iter::once(start..rows).collect();
    let scattered = (0..rows).step_by(7).take(500).map(|row| row..row + 1).collect();
    [from(0), scattered, from(rows / 2), from(rows.saturating_sub(1))]
}

/// Reads a partition in every way there is.
pub fn read_partition(file: Vec<u8>) {
    let Ok(reader) = Reader::open(source(file), Arc::default()) else { return };
    for column in reader.columns() {
        if !reader.describe(column.id).is_ok_and(|column| column.decoded_bytes <= MAX_DECODED_BYTES) {
            return;
        }
        for rows in selections(reader.rows()) {
            if let Ok(array) = reader.read(column.id, &rows) {
                assert_valid(&array, &rows);
                let _ = reader.search(column.id, &array.slice(0, array.len().min(20)));
            }
        }
    }
    let _ = reader.verify();
}
