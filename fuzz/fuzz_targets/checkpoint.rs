//! libFuzzer's way into `src/targets/checkpoint.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::checkpoint::run(input));
