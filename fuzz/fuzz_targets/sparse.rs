//! libFuzzer's way into `src/targets/sparse.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::sparse::run(input));
