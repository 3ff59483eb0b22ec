//! libFuzzer's way into `src/targets/definitions.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::definitions::run(input));
