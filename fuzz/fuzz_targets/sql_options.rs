//! libFuzzer's way into `src/targets/sql_options.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::sql_options::run(input));
