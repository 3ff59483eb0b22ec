//! libFuzzer's way into `src/targets/postgres_text.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::postgres_text::run(input));
