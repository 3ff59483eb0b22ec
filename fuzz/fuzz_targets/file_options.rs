//! libFuzzer's way into `src/targets/file_options.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::file_options::run(input));
