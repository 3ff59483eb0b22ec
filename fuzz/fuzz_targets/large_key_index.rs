//! libFuzzer's way into `src/targets/large_key_index.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::large_key_index::run(input));
