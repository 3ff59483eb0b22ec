//! A key index's footer and body.

use std::sync::Arc;

use firndb_format::key_index::KeyIndex;
use firndb_format::{FileKind, PartitionId};

use crate::sealed::{seal, source};

pub fn run(input: &[u8]) {
    let Some((&rows, input)) = input.split_first() else { return };
    let Some(file) = seal(FileKind::KeyIndex, input) else { return };
    let Ok(index) = KeyIndex::open(source(file), PartitionId::default(), 0, rows.into(), Arc::default())
    else {
        return;
    };
    let hashes: Vec<_> = (0..64_u64).map(|key| key.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect();
    for (probe, position) in index.probe(&hashes).unwrap_or_default() {
        assert!((probe as usize) < hashes.len() && position < u32::from(rows));
    }
}
