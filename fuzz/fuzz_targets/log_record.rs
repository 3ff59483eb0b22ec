//! libFuzzer's way into `src/targets/log_record.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::log_record::run(input));
