//! libFuzzer's way into `src/targets/inline_rows.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::inline_rows::run(input));
