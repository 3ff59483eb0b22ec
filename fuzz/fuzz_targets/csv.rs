//! libFuzzer's way into `src/targets/csv.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::csv::run(input));
