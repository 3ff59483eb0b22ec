//! A partition's footer and body.

use firndb_format::FileKind;

use crate::sealed::{read_partition, seal};

pub fn run(input: &[u8]) {
    if let Some(file) = seal(FileKind::Partition, input) {
        read_partition(file);
    }
}
