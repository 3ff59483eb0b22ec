//! Repeated integers: each run's value and end, and the run in which each block starts.
//!
//! With that index, a row costs the runs of its block rather than a search through all of them.

use std::fmt;

use super::integers::{self, Batches, Sink, Tag};
use super::{Choices, Integers, Selection};
use crate::partition::layout::{LayoutReader, LayoutWriter};
use crate::partition::{BLOCK, BLOCK_ROWS};
use crate::sectors::SealedFile;
use crate::{Error, Result};

pub fn write(values: &[i64], choices: Choices, out: &mut LayoutWriter) -> Result<()> {
    let (mut firsts, mut ends, mut repeated) = (Vec::new(), Vec::new(), Vec::new());
    let mut end = 0;
    for run in values.chunk_by(|a, b| a == b) {
        end += run.len();
        firsts.resize(end.div_ceil(BLOCK), ends.len() as i64);
        ends.push(end as i64);
        repeated.push(run[0]);
    }
    firsts.push(ends.len() as i64 - 1);
    out.put(Tag::RUNS);
    out.put(ends.len() as u32);
    integers::write(&firsts, Choices::PACKING, out)?;
    integers::write(&ends, Choices::PACKING, out)?;
    integers::write(&repeated, Choices { runs: false, ..choices }, out)
}

pub struct Runs {
    position: u64,
    runs: u32,
    /// The run that holds each block's first value, and then the last run.
    firsts: Integers,
    ends: Integers,
    values: Integers,
}

impl Runs {
    pub fn parse(depth: u32, count: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        let runs = input.bounded("the number of runs", 1..=count)?;
        Ok(Self {
            position: input.position(),
            runs,
            firsts: input.part("firsts", |input| {
                Integers::parse_within(depth, count.div_ceil(BLOCK_ROWS) + 1, input)
            })?,
            ends: input.part("ends", |input| Integers::parse_within(depth, runs, input))?,
            values: input.part("values", |input| Integers::parse_within(depth, runs, input))?,
        })
    }

    pub fn decode(&self, file: &SealedFile, rows: &Selection, sink: Sink<'_>) -> Result<()> {
        let Some(span) = rows.span() else { return Ok(()) };
        let corrupt = || Error::corrupt(self.position, "runs are out of order, or end too soon");
        let first_block = span.start / BLOCK_ROWS;
        let firsts =
            self.firsts.read(file, &Selection::one(first_block..span.end.div_ceil(BLOCK_ROWS) + 1))?;
        if !firsts.is_sorted() || firsts[0] < 0 || firsts[firsts.len() - 1] >= self.runs.into() {
            return Err(corrupt());
        }
        let first_of = |block: u32| firsts[(block - first_block) as usize] as u32;
        let needed = rows
            .ranges()
            .iter()
            .map(|range| first_of(range.start / BLOCK_ROWS)..first_of(range.end.div_ceil(BLOCK_ROWS)) + 1);
        let needed = needed.collect();
        let (ends, values) = (self.ends.read(file, &needed)?, self.values.read(file, &needed)?);

        let (mut batches, mut run) = (Batches::new(sink), 0);
        for range in rows.ranges() {
            let (mut row, end) = (i64::from(range.start), i64::from(range.end));
            while row < end {
                run += ends[run..].iter().position(|&end| end > row).ok_or_else(corrupt)?;
                let stop = ends[run].min(end);
                batches.repeat(values[run], (stop - row) as usize)?;
                row = stop;
            }
        }
        batches.flush()
    }
}

impl fmt::Display for Runs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "runs({})", self.values)
    }
}
