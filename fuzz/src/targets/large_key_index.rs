//! A key index of up to a full partition's rows, which must find its keys, and is then damaged where the probes look.
//!
//! The input is the number of rows in three bytes and a shift, a shift for how often keys repeat, and places of damage.

use std::sync::Arc;

use firndb_format::key_index::{self, KeyIndex};
use firndb_format::{PREFIX_BYTES, PartitionId, repair_checksums};

use crate::sealed::source;

const MOST_ROWS: u32 = 1 << 20;
const PROBES: u32 = 16;

fn hash(key: u32) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&key.to_le_bytes())
}

pub fn run(input: &[u8]) {
    let Some((&[low, middle, high, smaller, repeats], damage)) = input.split_first_chunk() else { return };
    let rows = 1 + ((u32::from_le_bytes([low, middle, high, 0]) % MOST_ROWS) >> (smaller % 12));
    let hashes: Vec<_> = (0..rows).map(|row| hash(row >> (repeats % 12))).collect();
    let mut file = key_index::build(PartitionId::default(), 0, &hashes);
    let probed: Vec<_> = (0..PROBES).map(|probe| (rows - 1) * probe / (PROBES - 1)).collect();
    let needles: Vec<_> = probed.iter().map(|row| hashes[*row as usize]).collect();
    let probe =
        |file| KeyIndex::open(source(file), PartitionId::default(), 0, rows, Arc::default())?.probe(&needles);

    let found = probe(file.clone()).unwrap();
    assert!((0..).zip(&probed).all(|(probe, row)| found.binary_search(&(probe, *row)).is_ok()));

    // Damage at a random place of so large a file would almost never meet a probe.
    let (buckets, whole) = (u64::from(rows.div_ceil(8)), file.clone());
    for &[which, place, byte] in damage.as_chunks().0 {
        let bucket = ((needles[usize::from(which) % needles.len()] >> 32) * buckets) >> 32;
        let bounds = PREFIX_BYTES + 4 * bucket as usize;
        let first_entry = u32::from_le_bytes(*whole[bounds..].first_chunk().unwrap()) as usize;
        let at = match usize::from(place) {
            place @ 0..128 => bounds + place % 8,
            place @ 128..192 => PREFIX_BYTES + 4 * (buckets as usize + 1 + first_entry) + place % 32,
            place => whole.len().saturating_sub(1 + place % 64),
        };
        file[at % whole.len()] = byte;
    }
    repair_checksums(&mut file);
    assert!(
        probe(file).unwrap_or_default().iter().all(|&(probe, position)| probe < PROBES && position < rows)
    );
}
