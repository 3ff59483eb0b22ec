//! libFuzzer's way into `src/targets/encodings.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::encodings::run(input));
