//! Floats that began as decimals, stored as their digits, after ALP (Afroozeh, Kuffó and Boncz).
//!
//! Where ALP lists exceptions, this keeps a correction for every value: its bits, less the bits that
//! its digits give. Corrections are mostly zero, so they shrink to a constant or to runs; a sum that
//! is off in its last place costs a bit or two; and NaN and -0.0 come back exactly, by construction.

use std::fmt;

use super::bitpack::bits_for;
use super::integers::{self, Sink, Tag};
use super::{Choices, IntegerList, Integers, Selection, sample};
use crate::Result;
use crate::partition::layout::{LayoutReader, LayoutWriter};
use crate::sectors::SealedFile;

const MAX_EXPONENT: u8 = 18;
/// A larger correction means that the digits don't describe the value.
const MAX_NEAR_MISS: u64 = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum Float {
    Single,
    Double,
}

#[derive(Clone, Copy)]
struct Scale {
    float: Float,
    /// A power of ten that a double holds exactly.
    power: f64,
}

impl Scale {
    fn new(float: Float, exponent: u8) -> Self {
        Self { float, power: 10_u64.pow(exponent.into()) as f64 }
    }

    #[inline]
    fn bits(self, digits: i64) -> i64 {
        let value = digits as f64 / self.power;
        match self.float {
            Float::Single => (value as f32).to_bits().into(),
            Float::Double => value.to_bits() as i64,
        }
    }

    /// The digits and the correction of a float that is a decimal, or very near one.
    #[inline]
    fn split(self, bits: i64) -> Option<(i64, i64)> {
        let value = match self.float {
            Float::Single => f32::from_bits(bits as u32).into(),
            Float::Double => f64::from_bits(bits as u64),
        };
        let digits = (value * self.power + 0.5_f64.copysign(value)) as i64;
        let correction = bits.wrapping_sub(self.bits(digits));
        (correction.unsigned_abs() <= MAX_NEAR_MISS).then_some((digits, correction))
    }
}

/// The exponent that suits a sample best, and about how many bits all the values would then take.
pub fn best_exponent(values: IntegerList<'_>, float: Float) -> (u8, u64) {
    /// A lone correction starts two runs.
    const LONE_CORRECTION_BITS: u64 = 150;
    let sample: Vec<_> = sample::positions(values.len(), 128).map(|position| values.get(position)).collect();
    let count = sample.len() as u64;
    let cost = |exponent| {
        let scale = Scale::new(float, exponent);
        let (mut min, mut max, mut worst, mut near, mut exact) = (i64::MAX, i64::MIN, 0, 0, 0);
        for (digits, correction) in sample.iter().filter_map(|&bits| scale.split(bits)) {
            (min, max, worst) = (min.min(digits), max.max(digits), worst.max(correction.unsigned_abs()));
            near += 1;
            exact += u64::from(correction == 0);
        }
        let corrections = if near == count {
            count * u64::from(bits_for(2 * worst))
        } else {
            (count - exact) * LONE_CORRECTION_BITS
        };
        count * u64::from(bits_for(max.abs_diff(min))) + corrections
    };
    let (bits, exponent) =
        (0..=MAX_EXPONENT).map(|exponent| (cost(exponent), exponent)).min().unwrap_or_default();
    (exponent, bits * values.len() as u64 / count.max(1))
}

pub fn write(
    values: &[i64],
    float: Float,
    exponent: u8,
    choices: Choices,
    out: &mut LayoutWriter,
) -> Result<()> {
    let scale = Scale::new(float, exponent);
    // A value without digits borrows its neighbour's, which widens no frame.
    let mut last = values.iter().find_map(|&bits| scale.split(bits)).map_or(0, |(digits, _)| digits);
    let split = values.iter().map(|&bits| {
        let (digits, correction) =
            scale.split(bits).unwrap_or_else(|| (last, bits.wrapping_sub(scale.bits(last))));
        last = digits;
        (digits, correction)
    });
    let (digits, corrections): (Vec<_>, Vec<_>) = split.unzip();
    out.put(Tag::ALP);
    out.put(float == Float::Double);
    out.put(exponent);
    let choices = Choices { float: None, ..choices };
    integers::write(&digits, choices, out)?;
    integers::write(&corrections, choices, out)
}

pub struct Alp {
    scale: Scale,
    digits: Integers,
    corrections: Integers,
}

impl Alp {
    pub fn parse(depth: u32, count: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        let float = if input.get()? { Float::Double } else { Float::Single };
        let exponent = input.bounded("a decimal exponent", 0..=MAX_EXPONENT.into())?;
        Ok(Self {
            scale: Scale::new(float, exponent as u8),
            digits: input.part("digits", |input| Integers::parse_within(depth, count, input))?,
            corrections: input.part("corrections", |input| Integers::parse_within(depth, count, input))?,
        })
    }

    pub fn decode(&self, file: &SealedFile, rows: &Selection, sink: Sink<'_>) -> Result<()> {
        let corrections =
            if self.corrections.is_zero() { Vec::new() } else { self.corrections.read(file, rows)? };
        let (scale, mut rest) = (self.scale, corrections.as_slice());
        self.digits.decode(file, rows, &mut |batch| {
            batch.iter_mut().for_each(|value| *value = scale.bits(*value));
            if let Some(corrections) = rest.split_off(..batch.len()) {
                batch
                    .iter_mut()
                    .zip(corrections)
                    .for_each(|(bits, correction)| *bits = bits.wrapping_add(*correction));
            }
            sink(batch)
        })
    }
}

impl fmt::Display for Alp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "alp({}, {})", self.digits, self.corrections)
    }
}
