//! One public module for each subcommand. The private modules hold what several of them share.

pub mod backup;
pub mod changes;
#[cfg(feature = "sql")]
pub mod check;
pub mod create;
pub mod demo;
pub mod diff;
pub mod export;
pub mod import;
pub mod inspect;
pub mod log;
mod output_options;
#[cfg(feature = "sql")]
pub mod pull;
#[cfg(feature = "sql")]
pub mod push;
mod read_flags;
mod report;
#[cfg(feature = "sql")]
pub mod run;
pub mod salvage;
#[cfg(feature = "serve")]
pub mod serve;
#[cfg(feature = "sql")]
mod signals;
#[cfg(feature = "sql")]
pub mod sql;
pub mod stream;
#[cfg(feature = "sql")]
mod transfer;
pub mod verify;

use std::path::Path;

use anyhow::{Context, Result};
use firndb::{Database, Options, Point};
use firndb_files::parse_instant;

use self::output_options::{OutputOptions, copy, quiet_if_reader_left};

/// Opens a database that must already exist.
fn open(folder: &Path) -> Result<Database> {
    Ok(Database::open_with(folder, Options::default().create(false))?)
}

fn open_to_read(folder: &Path) -> Result<Database> {
    Ok(Database::open_with(folder, Options::default().create(false).read_only(true))?)
}

/// Parses a table's version or a time.
fn parse_point(text: &str) -> Result<Point> {
    let point = text.parse().ok().map(Point::version).or_else(|| parse_instant(text).map(Point::time));
    point.context("give a version, such as 12, or a time, such as \"2026-01-31 08:00:00\"")
}
