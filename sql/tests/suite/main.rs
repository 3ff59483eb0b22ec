//! The SQL layer's tests, through its public API.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a helper fails as its test would"
)]

mod arrow_types;
mod cases;
mod catalog;
mod confinement;
mod doors;
mod drifting_dumps;
mod dynamic_tables;
mod embedding;
mod errors;
#[cfg(all(feature = "delta", feature = "postgres"))]
mod every_kind;
mod get_ddl;
mod join_plans;
mod keys;
mod lookups;
mod model;
mod prepared;
#[cfg(feature = "sqlite")]
mod pushes;
mod queries;
mod random_joins;
mod released;
mod scratch;
mod script;
mod scripting;
mod sequences;
mod shared_ctes;
mod shared_paths;
mod spilling;
mod staged_files;
mod statement_ids;
mod stored_objects;
mod support;
mod transactions;
mod view_streams;
