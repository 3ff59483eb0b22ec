//! A column with many scattered NULLs, which must come back exactly, and is then damaged in its bits and counts.
//!
//! The input is the type, the pattern of values, the size, three places of damage, and the bits that say which rows have values.

use firndb_format::{PREFIX_BYTES, repair_checksums};

use super::encodings::{array, round_trip};
use crate::sealed::read_partition;

const GROUP_ROWS: usize = 256;
const GROUP_BYTES: usize = 36;

/// The undamaged partition that `input` stands for, and its number of rows.
pub fn partition(input: &[u8]) -> Option<(Vec<u8>, usize)> {
    let (&[kind, pattern, size], bits) =
        (input.first_chunk()?, input.get(12..).filter(|bits| bits.len() >= 8)?);
    let rows = GROUP_ROWS + 13 * usize::from(size);
    let has_value = |row: usize| bits[row / 8 % bits.len()] >> (row % 8) & 1 == 1;
    Some((round_trip(&array(kind, pattern, rows, bits, has_value), kind & 64 != 0), rows))
}

pub fn run(input: &[u8]) {
    let Some((mut file, rows)) = partition(input) else { return };
    // The groups of bits come first in the body.
    let reach = (rows.div_ceil(GROUP_ROWS) * GROUP_BYTES).min(file.len() - PREFIX_BYTES);
    for &[low, high, flipped] in input[3..12].as_chunks().0 {
        file[PREFIX_BYTES + usize::from(u16::from_le_bytes([low, high])) % reach] ^= flipped;
    }
    repair_checksums(&mut file);
    read_partition(file);
}
