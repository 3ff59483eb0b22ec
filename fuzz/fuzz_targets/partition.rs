#![no_main]

use firndb_format::FileKind;
use firndb_fuzz::{read_partition, seal};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(file) = seal(FileKind::Partition, input) {
        read_partition(file);
    }
});
