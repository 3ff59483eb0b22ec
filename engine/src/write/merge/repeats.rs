//! Finding the keys that occur twice in any number of rows, by their fingerprints.

use arrow_array::ArrayRef;
use firndb_format::log::Column;
use firndb_format::values::Fingerprinter;
use foldhash::HashMap;

use super::Duplicates;
use super::buckets::{Buckets, bucket_of};
use super::hashing::random_fingerprinter;
use super::spool::Spool;
use super::stored::Bits;
use crate::Result;
use crate::conform::InputRows;
use crate::engine::Engine;
use crate::state::Table;

/// The keys of rows, which are numbered from 0 as they come.
pub(crate) struct SeenKeys {
    printer: Fingerprinter,
    /// A key's fingerprint, and its row.
    keys: Buckets<3>,
    rows: u64,
}

impl SeenKeys {
    pub fn new(engine: &Engine) -> Result<Self> {
        Ok(Self { printer: random_fingerprinter(engine)?, keys: Buckets::new(engine), rows: 0 })
    }

    pub fn push(&mut self, key: &[ArrayRef], rows: usize) -> Result<()> {
        let mut prints = self.printer.start(rows);
        for values in key {
            self.printer.absorb(&mut prints, values)?;
        }
        for [low, high] in prints {
            self.keys.push(bucket_of(low), [low, high, self.rows])?;
            self.rows += 1;
        }
        Ok(())
    }

    /// Calls `repeat` with each two rows that have one key and no such row between them, the earlier first.
    pub fn for_each_repeat(&self, mut repeat: impl FnMut(u64, u64)) -> Result<()> {
        let mut latest = HashMap::default();
        for bucket in 0..self.keys.end() {
            latest.clear();
            self.keys.read(bucket, |keys| {
                for &[low, high, row] in keys {
                    if let Some(earlier) = latest.insert((low, high), row) {
                        repeat(earlier, row);
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// Reads all the chunks, and gives them back with one row for each key. Also says how many rows that leaves out.
///
/// No row that is left out is ever written, so it draws no identity value and breaks no rule of its column.
pub(super) fn one_row_a_key<I: Iterator<Item = Result<InputRows>>>(
    engine: &Engine,
    table: &Table,
    key: &[Column],
    duplicates: Duplicates,
    chunks: I,
) -> Result<(impl Iterator<Item = Result<InputRows>> + use<I>, u64)> {
    let (mut seen, mut spool) = (SeenKeys::new(engine)?, Spool::new(engine));
    for chunk in chunks {
        let chunk = chunk?;
        seen.push(&chunk.key(table, key)?, chunk.rows)?;
        spool.push(chunk)?;
    }
    let (mut left_out, mut count) = (Bits::default(), 0);
    seen.for_each_repeat(|earlier, later| {
        left_out.insert(if duplicates == Duplicates::KeepFirst { later } else { earlier });
        count += 1;
    })?;
    Ok((spool.replay(move |row| !left_out.contains(row)), count))
}
