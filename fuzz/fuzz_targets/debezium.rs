//! libFuzzer's way into `src/targets/debezium.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::debezium::run(input));
