//! The engine's tests, through its public API. `FIRN_LONG_TESTS=1` runs them at full size.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a helper fails as its test would"
)]

mod audit;
mod collector;
mod columns;
mod consumers;
mod costs;
mod definitions;
mod durability;
mod evolution;
mod filters;
mod fixture;
mod hard_cases;
mod keys;
mod limits;
mod merges;
mod model;
mod old_images;
mod overlaps;
mod past;
mod pieces;
mod restored;
mod smoke;
mod streams;
mod structs;
mod support;
mod transactions;
mod types;
