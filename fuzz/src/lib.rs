//! The fuzzers as plain functions, so that libFuzzer and the test of the seeds run the same code.

mod record;
pub mod sealed;
pub mod targets;

#[allow(dead_code, unused_imports, reason = "the engine's tests use the rest")]
#[path = "../../engine/tests/suite/model/past/mod.rs"]
mod past;
#[allow(dead_code, reason = "the engine's tests use the rest")]
#[path = "../../engine/tests/suite/support.rs"]
mod support;
