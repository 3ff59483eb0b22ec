//! An order index of several pages, damaged where the input says.

use std::sync::Arc;

use firndb_format::order_index::{OrderIndex, build};
use firndb_format::values::SortKeys;
use firndb_format::{PartitionId, repair_checksums};

use crate::sealed::source;

const ROWS: u32 = 200;

pub fn run(input: &[u8]) {
    let mut keys = SortKeys::default();
    (0..ROWS).for_each(|row| keys.push(format!("key {}", row * 7919 % 1000).as_bytes()));
    let mut file = build(PartitionId::default(), 0, &keys);
    for [low, high, byte] in input.as_chunks().0 {
        let place = usize::from(u16::from_le_bytes([*low, *high])) % file.len();
        file[place] = *byte;
    }
    repair_checksums(&mut file);
    let Ok(index) = OrderIndex::open(source(file), PartitionId::default(), 0, ROWS, Arc::default()) else {
        return;
    };
    for key in keys.iter().step_by(20) {
        let rank = index.rank(key).unwrap_or(0);
        assert!(rank <= ROWS);
        let _ = index.read(rank..rank + 70, |_, position| assert!(position < ROWS));
    }
}
