//! libFuzzer's way into `src/targets/statements.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::statements::run(input));
