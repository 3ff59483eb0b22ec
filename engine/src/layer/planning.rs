//! What a planner of queries needs of a scan: statistics beforehand, and tests of its own while it runs.

use std::sync::Arc;

pub use crate::read::{ColumnStatistics, Sample, Sieve};
use crate::{Result, Scan};

/// What the log says of a column of the scan's whole table. This opens no partition.
pub fn column_statistics(scan: &Scan, column: &str) -> Result<ColumnStatistics> {
    scan.read.column_statistics(column)
}

/// About `draws` runs of `run` neighbouring rows. It heeds the scan's columns and filter, and nothing else.
pub fn sample(scan: &Scan, draws: usize, run: usize) -> Result<Sample> {
    scan.read.sample(draws, run)
}

/// The scan, which may now leave out the rows whose value in `column` fails the sieve.
pub fn sieved(mut scan: Scan, column: &str, sieve: Arc<dyn Sieve>) -> Result<Scan> {
    let column = scan.read.table.column(column)?.1.clone();
    scan.read.sieves.push((column, sieve));
    Ok(scan)
}
