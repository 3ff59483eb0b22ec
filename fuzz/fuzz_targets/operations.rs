//! libFuzzer's way into `src/targets/operations.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::operations::run(input));
