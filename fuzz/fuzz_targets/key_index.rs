//! libFuzzer's way into `src/targets/key_index.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::key_index::run(input));
