//! libFuzzer's way into `src/targets/segments.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::segments::run(input));
