//! Runs the `firn` binary as its users do.

#![allow(clippy::unwrap_used)]

mod audit;
mod check;
mod csv_input;
mod debezium;
mod demo;
mod diff;
mod drift;
mod export;
mod guards;
mod harness;
mod iceberg_metadata;
mod import;
mod inspecting;
mod json_input;
mod lake_writer;
mod lakes;
mod limits;
mod past;
mod run;
mod sql;
mod stream_health;
mod streams;
mod structure;
mod types;
mod variant;
