//! Partitions, and what their tests share.

#![allow(clippy::single_range_in_vec_init)]

mod damage;
mod encodings;
mod limits;
mod round_trip;
mod search;
mod spec;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::{Array, ArrayRef};
use arrow_data::transform::MutableArrayData;
use bytes::Bytes;
use firndb_format::partition::{self, ColumnData, Reader, WriteOptions};
use firndb_format::testing::Choices;
use firndb_format::{ColumnId, LeaseId, PartitionId, RangeReader, Result, Source};
use rand::prelude::*;

const ID: PartitionId = PartitionId { lease: LeaseId(0x0123_4567_89ab_cdef), number: 7 };
const FIRST: ColumnId = ColumnId(1);

/// The arrays as columns 1, 2 and so on.
fn columns(arrays: &[ArrayRef]) -> Vec<ColumnData> {
    (1..)
        .zip(arrays)
        .map(|(id, array)| ColumnData { id: ColumnId(id), chunks: vec![array.clone()] })
        .collect()
}

fn file_of(arrays: &[ArrayRef], favour_size: bool) -> Bytes {
    partition::write(ID, &columns(arrays), WriteOptions { favour_size }).unwrap().parts.concat().into()
}

fn open(file: impl Into<Bytes>) -> Result<Reader> {
    Reader::open(Source::Memory(file.into()), Arc::default())
}

/// A file that counts how often it is read.
struct Counted {
    file: Bytes,
    reads: AtomicU64,
}

impl RangeReader for Counted {
    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.reads.fetch_add(1, Relaxed);
        Ok(self.file.slice(range.start as usize..range.end as usize))
    }
}

fn ranged(file: &Bytes) -> (Source, Arc<Counted>) {
    let reader = Arc::new(Counted { file: file.clone(), reads: AtomicU64::new(0) });
    (Source::Ranged { reader: reader.clone(), length: file.len() as u64 }, reader)
}

fn both_sources(file: &Bytes) -> [Source; 2] {
    [Source::Memory(file.clone()), ranged(file).0]
}

/// Ascending ranges: single rows, long stretches with holes, and some that are empty or touch.
fn random_ranges(rng: &mut Choices, rows: u32) -> Vec<Range<u32>> {
    let [longest, widest_gap] = [(); 2].map(|()| *[1, 3, 40, 3000].choose(rng).unwrap());
    let (mut ranges, mut end) = (Vec::new(), 0);
    while end < rows {
        let start = rows.min(end + rng.random_range(0..=widest_gap));
        end = rows.min(start + rng.random_range(0..=longest));
        ranges.push(start..end);
    }
    ranges
}

#[track_caller]
fn assert_rows(actual: &dyn Array, whole: &dyn Array, ranges: &[Range<u32>]) {
    let actual = actual.to_data();
    actual.validate_full().unwrap();
    assert_eq!(actual.data_type(), whole.data_type());
    let whole = whole.to_data();
    let mut expected = MutableArrayData::new(vec![&whole], false, 0);
    for range in ranges {
        expected.try_extend(0, range.start as usize, range.end as usize).unwrap();
    }
    // Arrow compares floats by their bits.
    assert!(actual == expected.freeze(), "wrong values of {} in {ranges:?}", whole.data_type());
}

/// Checks that the first column of `file` is `array`, however it is read, and returns its encodings.
#[track_caller]
fn assert_holds(rng: &mut Choices, file: &Bytes, array: &dyn Array) -> String {
    let rows = array.len() as u32;
    for source in both_sources(file) {
        let reader = Reader::open(source, Arc::default()).unwrap();
        for ranges in [random_ranges(rng, rows), vec![0..rows], vec![rows - 1..rows], vec![]] {
            assert_rows(&reader.read(FIRST, &ranges).unwrap(), array, &ranges);
        }
    }
    let reader = open(file.clone()).unwrap();
    reader.verify().unwrap();
    reader.describe(FIRST).unwrap().encodings
}

fn sentence(rng: &mut Choices, words: usize) -> String {
    const WORDS: [&str; 12] = [
        "firn ", "névé ", "glacier ", "ice ", "the ", "slowly ", "packs ", "雪 ", "under ", "old ", "snow\0",
        "melts, ",
    ];
    let mut text: String = (0..words).map(|_| *WORDS.choose(rng).unwrap()).collect();
    // Rare enough to have no symbol.
    if rng.random_ratio(1, 20) {
        text.push(rng.random());
    }
    text
}
