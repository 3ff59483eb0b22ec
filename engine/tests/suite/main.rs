//! The engine's tests, through its public API. `FIRN_LONG_TESTS=1` runs them at full size.

mod smoke;
mod support;
