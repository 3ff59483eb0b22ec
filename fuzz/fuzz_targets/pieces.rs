//! libFuzzer's way into `src/targets/pieces.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::pieces::run(input));
