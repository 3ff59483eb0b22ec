//! Values that must come back exactly, and then places at which to damage their partition.

use std::sync::Arc;

use arrow_array::*;
use firndb_format::partition::{self, ColumnData, Reader, WriteOptions};
use firndb_format::{ColumnId, PartitionId, repair_checksums};

use crate::sealed::{read_partition, selections, source};

/// Stretches a few words into `rows` values, in a pattern that suits one encoding or another. `bytes` has at least 8.
pub(super) fn array(
    kind: u8,
    pattern: u8,
    rows: usize,
    bytes: &[u8],
    has_value: impl Fn(usize) -> bool,
) -> ArrayRef {
    let words = bytes.as_chunks().0;
    let word = |index: usize| i64::from_le_bytes(words[index % words.len()]);
    let number = |row: usize| match pattern % 4 {
        0 => word(row),
        1 => word(row / 50),
        2 => (word(row) >> 56).wrapping_add(word(0).wrapping_mul(row as i64)),
        _ => word(row).wrapping_mul(word(row / words.len()) | 1) >> (pattern / 4),
    };
    let values = (0..rows).map(|row| has_value(row).then(|| number(row)));
    let text = |value: i64| {
        let rest = &bytes[value as usize % bytes.len()..];
        format!("{}{}", value % 1000, String::from_utf8_lossy(&rest[..rest.len().min(pattern.into())]))
    };
    match kind % 8 {
        0 => Arc::new(Int64Array::from_iter(values)),
        1 => Arc::new(UInt16Array::from_iter(values.map(|value| value.map(|it| it as u16)))),
        2 => Arc::new(BooleanArray::from_iter(values.map(|value| value.map(|it| it < 0)))),
        3 => Arc::new(Float64Array::from_iter(values.map(|value| value.map(|it| it as f64 / 100.0)))),
        4 => Arc::new(Float32Array::from_iter(values.map(|value| value.map(|it| f32::from_bits(it as u32))))),
        5 => Arc::new(Decimal128Array::from_iter(values.map(|value| value.map(|it| i128::from(it) * 1000)))),
        6 => Arc::new(StringArray::from_iter(values.map(|value| value.map(text)))),
        _ => Arc::new(StringViewArray::from_iter(values.map(|value| value.map(text)))),
    }
}

pub fn run(input: &[u8]) {
    let [kind, pattern, size, bytes @ ..] = input else { return };
    if bytes.len() < 8 {
        return;
    }
    let words = bytes.as_chunks().0;
    let has_value = |row: usize| *kind < 128 || i64::from_le_bytes(words[(row + 1) % words.len()]) % 5 != 0;
    let array = array(*kind, *pattern, 1 + usize::from(*size) * 9, bytes, has_value);
    let mut file = round_trip(&array, kind & 64 != 0);
    for &[low, high, byte] in bytes.as_rchunks().1.iter().rev().take(2) {
        let from_end = usize::from(u16::from_le_bytes([low, high])) % file.len();
        let position = file.len() - 1 - from_end;
        file[position] = byte;
    }
    repair_checksums(&mut file);
    read_partition(file);
}

/// Checks that `array` comes back from a partition, and gives the partition.
pub(super) fn round_trip(array: &ArrayRef, favour_size: bool) -> Vec<u8> {
    let (id, rows) = (ColumnId(1), array.len() as u32);
    let columns = [ColumnData { id, chunks: vec![array.clone()] }];
    let written = partition::write(PartitionId::default(), &columns, WriteOptions { favour_size });
    let file = written.unwrap().parts.concat();

    let reader = Reader::open(source(file.clone()), Arc::default()).unwrap();
    reader.verify().unwrap();
    for ranges in selections(rows) {
        let (read, mut passed) = (reader.read(id, &ranges).unwrap(), 0);
        for range in ranges {
            assert_eq!(
                read.slice(passed, range.len()).to_data(),
                array.slice(range.start as usize, range.len()).to_data()
            );
            passed += range.len();
        }
    }
    file
}
