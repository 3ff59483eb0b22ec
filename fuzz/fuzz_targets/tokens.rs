//! libFuzzer's way into `src/targets/tokens.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::tokens::run(input));
