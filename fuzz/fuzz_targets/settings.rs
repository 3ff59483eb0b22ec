//! libFuzzer's way into `src/targets/settings.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::settings::run(input));
