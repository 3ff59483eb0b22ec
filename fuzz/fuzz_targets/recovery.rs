//! libFuzzer's way into `src/targets/recovery.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::recovery::run(input));
