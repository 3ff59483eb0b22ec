//! libFuzzer's way into `src/targets/partition.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::partition::run(input));
