//! libFuzzer's way into `src/targets/order_index.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| firndb_fuzz::targets::order_index::run(input));
