//! Finding positions by hash.

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::Int64Array;
use bytes::Bytes;
use firndb_format::anatomy::Anatomy;
use firndb_format::key_index::{KeyIndex, build};
use firndb_format::testing::{drawn, for_all};
use firndb_format::values::hash_keys;
use firndb_format::{Error, FileKind, LeaseId, PartitionId, RangeReader, Result, Source, repair_checksums};
use rand::prelude::*;

use crate::seeded::for_seeds;

const PARTITION: PartitionId = PartitionId { lease: LeaseId(7), number: 3 };
const KEY: u64 = 42;

struct Plain(Bytes);

impl RangeReader for Plain {
    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        Ok(self.0.slice(range.start as usize..range.end as usize))
    }
}

fn sources(file: &[u8]) -> [Source; 2] {
    let bytes = Bytes::copy_from_slice(file);
    [
        Source::Memory(bytes.clone()),
        Source::Ranged { reader: Arc::new(Plain(bytes)), length: file.len() as u64 },
    ]
}

fn open(source: Source, rows: usize) -> Result<KeyIndex> {
    KeyIndex::open(source, PARTITION, KEY, rows as u32, Arc::default())
}

fn hashes_of(keys: Range<i64>) -> Vec<u64> {
    hash_keys(&[Arc::new(Int64Array::from_iter_values(keys))]).unwrap()
}

#[test]
fn every_row_with_the_hash_is_found() {
    let hashes = drawn(|rng| {
        let rows = rng.one_of(&[0, 1, 2, 8, 9, 255, 256, 257, 1000]);
        let distinct: Vec<u64> = (0..rows / 2).map(|_| rng.random()).chain([0, u64::MAX]).collect();
        (Vec::from_iter((0..rows).map(|_| rng.one_of(&distinct))), distinct)
    });
    for_all(100, hashes, |(hashes, distinct)| {
        let rows = hashes.len();
        for source in sources(&build(PARTITION, KEY, &hashes)) {
            let candidates = open(source, rows).unwrap().probe(&distinct).unwrap();
            assert!(candidates.is_sorted_by(|a, b| a < b));
            let exact = candidates.iter().filter(|it| distinct[it.0 as usize] == hashes[it.1 as usize]);
            assert_eq!(exact.map(|it| it.1).collect::<HashSet<_>>().len(), rows);
        }
    });
}

#[test]
fn a_million_equal_hashes_are_all_found() {
    let [source, _] = sources(&build(PARTITION, KEY, &vec![5; 1_000_000]));
    let candidates = open(source, 1_000_000).unwrap().probe(&[6, 5]).unwrap();
    assert!(candidates.into_iter().eq((0..1_000_000).map(|position| (1, position))));
}

#[test]
fn a_full_partition_has_a_small_index_that_is_rarely_wrong_and_barely_read() {
    const ROWS: usize = 1 << 20;
    let file = build(PARTITION, KEY, &hashes_of(0..ROWS as i64));
    assert!(file.len() < ROWS * 46 / 10, "{} bytes", file.len());
    for source in sources(&file) {
        let bytes_read = Arc::new(AtomicU64::new(0));
        let index = KeyIndex::open(source, PARTITION, KEY, ROWS as u32, bytes_read.clone()).unwrap();
        bytes_read.store(0, Relaxed);
        assert!(index.probe(&hashes_of(77..78)).unwrap().contains(&(0, 77)));
        assert!((1..=2048).contains(&bytes_read.load(Relaxed)));
        let false_positives = index.probe(&hashes_of(-20_000..0)).unwrap().len();
        assert!(false_positives < 20_000 / 300, "{false_positives}");
    }
}

#[test]
fn the_index_of_something_else_is_damage() {
    let [source, _] = sources(&build(PARTITION, KEY, &[1, 2, 3]));
    let neighbour = PartitionId { number: 4, ..PARTITION };
    for (partition, key, rows) in [(neighbour, KEY, 3), (PARTITION, KEY + 1, 3), (PARTITION, KEY, 4)] {
        let opened = KeyIndex::open(source.clone(), partition, key, rows, Arc::default());
        assert!(matches!(opened, Err(Error::Corrupt { .. })));
    }
}

#[test]
fn every_flipped_byte_and_every_cut_is_noticed() {
    let hashes = hashes_of(0..150);
    let file = build(PARTITION, KEY, &hashes);
    assert!(Anatomy::of(FileKind::KeyIndex, file.clone()).damage.is_none());
    for at in 0..file.len() {
        let mut flipped = file.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(Anatomy::of(FileKind::KeyIndex, flipped.clone()).damage.is_some(), "byte {at}");
        for source in sources(&flipped).into_iter().chain(sources(&file[..at])) {
            assert!(open(source, 150).and_then(|index| index.probe(&hashes)).is_err(), "byte {at}");
        }
    }
}

#[test]
fn damage_under_repaired_checksums_gives_no_position_outside_the_partition() {
    let hashes = hashes_of(0..50);
    let file = build(PARTITION, KEY, &hashes);
    for_seeds(1000, |rng| {
        let mut damaged = file.clone();
        damaged[rng.random_range(0..file.len())] = rng.random();
        repair_checksums(&mut damaged);
        for source in sources(&damaged) {
            let candidates = open(source, 50).and_then(|index| index.probe(&hashes)).unwrap_or_default();
            assert!(candidates.iter().all(|&(_, position)| position < 50));
        }
    });
}
