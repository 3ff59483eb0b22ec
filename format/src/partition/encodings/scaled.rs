//! Integers with a common factor, such as whole seconds in a column of nanoseconds.

use std::fmt;

use super::integers::{self, Sink, Tag};
use super::{Choices, IntegerList, Integers, Selection};
use crate::Result;
use crate::partition::BLOCK;
use crate::partition::layout::{LayoutReader, LayoutWriter};
use crate::sectors::SealedFile;

/// The greatest common divisor, if it is above 1. Most sequences rule that out within their first few values.
pub fn common_factor(values: IntegerList<'_>) -> Option<i64> {
    let mut factor = 0;
    for start in (0..values.len()).step_by(BLOCK) {
        for value in values.slice(start..values.len().min(start + BLOCK)).iter() {
            let mut other = value.unsigned_abs();
            while factor != 0 && other % factor != 0 {
                (factor, other) = (other % factor, factor);
            }
            match factor {
                0 => factor = other,
                1 => return None,
                _ => {}
            }
        }
    }
    i64::try_from(factor).ok().filter(|&factor| factor > 1)
}

pub fn write(values: &[i64], factor: i64, choices: Choices, out: &mut LayoutWriter) -> Result<()> {
    out.put(Tag::SCALED);
    out.put(factor);
    let quotients: Vec<_> = values.iter().map(|value| value / factor).collect();
    integers::write(&quotients, Choices { scaled: false, float: None, ..choices }, out)
}

pub struct Scaled {
    factor: i64,
    quotients: Integers,
}

impl Scaled {
    pub fn parse(depth: u32, count: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        Ok(Self {
            factor: input.get()?,
            quotients: input.part("quotients", |input| Integers::parse_within(depth, count, input))?,
        })
    }

    pub fn decode(&self, file: &SealedFile, rows: &Selection, sink: Sink<'_>) -> Result<()> {
        self.quotients.decode(file, rows, &mut |batch| {
            batch.iter_mut().for_each(|value| *value = value.wrapping_mul(self.factor));
            sink(batch)
        })
    }
}

impl fmt::Display for Scaled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "scaled({})", self.quotients)
    }
}
