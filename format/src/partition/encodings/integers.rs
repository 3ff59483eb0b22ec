//! Sequences of 64-bit integers: the choice of an encoding, and decoding whichever was chosen.
//!
//! Decoders pass values on in batches that fit the nearest cache. Each outer encoding rewrites a
//! batch in place, and the last step narrows it into its Arrow buffer.

use std::fmt;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use super::alp::{self, Alp, Float};
use super::bitpack::bits_for;
use super::dictionary::{self, Dictionary};
use super::heap::Zstd;
use super::packed::{Packed, Plan};
use super::runs::{self, Runs};
use super::scaled::{self, Scaled};
use super::{IntegerList, Selection, sample};
use crate::Result;
use crate::partition::BLOCK;
use crate::partition::layout::{LayoutReader, LayoutWriter};
use crate::sectors::SealedFile;

/// How many encodings may enclose another.
const MAX_DEPTH: u32 = 6;

/// The first byte of each encoding's layout.
pub(super) struct Tag;

impl Tag {
    pub const CONSTANT: u8 = 0;
    pub const PACKED: u8 = 1;
    pub const BLOCKS: u8 = 2;
    pub const DICTIONARY: u8 = 3;
    pub const RUNS: u8 = 4;
    pub const SCALED: u8 = 5;
    pub const ALP: u8 = 6;
}

/// The encodings to consider besides packing. Each encoding is ruled out for its own children, which bounds the depth.
#[derive(Clone, Copy)]
pub struct Choices {
    /// Set if the integers are the bits of floats.
    pub float: Option<Float>,
    pub runs: bool,
    pub scaled: bool,
    pub dictionary: bool,
    pub zstd: bool,
}

impl Choices {
    pub const ALL: Self = Self { float: None, runs: true, scaled: true, dictionary: true, zstd: true };
    pub const PACKING: Self =
        Self { float: None, runs: false, scaled: false, dictionary: false, zstd: false };
    /// For booleans, and for a dictionary's codes: both are dense already.
    pub const BITS: Self = Self { runs: true, zstd: true, ..Self::PACKING };
}

enum Choice {
    Runs,
    Scaled(i64),
    Dictionary,
    Alp(Float, u8),
}

/// Writes `values` in the encoding that looks smallest. Whoever parses them must know their number.
pub fn write<'a>(values: impl Into<IntegerList<'a>>, choices: Choices, out: &mut LayoutWriter) -> Result<()> {
    write_list(values.into(), choices, out)
}

fn write_list(values: IntegerList<'_>, choices: Choices, out: &mut LayoutWriter) -> Result<()> {
    let plan = Plan::new(values);
    if plan.whole.width == 0 {
        out.put(Tag::CONSTANT);
        out.put(plan.whole.base);
        return Ok(());
    }
    match choose(values, &plan, choices, out.favour_size) {
        Some(Choice::Runs) => runs::write(&values.whole(), choices, out),
        Some(Choice::Scaled(factor)) => scaled::write(&values.whole(), factor, choices, out),
        Some(Choice::Alp(float, exponent)) => alp::write(&values.whole(), float, exponent, choices, out),
        Some(Choice::Dictionary) => match dictionary::build(&values.whole()) {
            Some((entries, codes)) => dictionary::write(&entries, &codes, choices, out),
            None => write_list(values, Choices { dictionary: false, ..choices }, out),
        },
        None => write_packed(values, &plan, choices, out),
    }
}

/// The encoding that beats packing by enough to pay for its slower decoding, if any does.
fn choose(values: IntegerList<'_>, plan: &Plan, choices: Choices, favour_size: bool) -> Option<Choice> {
    /// About what a further encoding adds to the layout.
    const OVERHEAD_BITS: u64 = 128;
    let (count, width) = (values.len() as u64, u64::from(plan.whole.width));
    let mut best = (plan.bits - plan.bits / if favour_size { 32 } else { 8 }, None);
    let mut consider = |bits: u64, choice| {
        if bits + OVERHEAD_BITS < best.0 {
            best = (bits + OVERHEAD_BITS, Some(choice));
        }
    };
    if let Some(float) = choices.float {
        let (exponent, bits) = alp::best_exponent(values, float);
        consider(bits, Choice::Alp(float, exponent));
    }
    if let Some(factor) = choices.scaled.then(|| scaled::common_factor(values)).flatten() {
        consider(plan.bits.saturating_sub(count * u64::from(factor.ilog2())), Choice::Scaled(factor));
    }
    if choices.runs {
        let runs = plan.runs as u64;
        // Short runs decode slowly, whatever they save.
        if runs * 3 <= count {
            consider(runs * (width + u64::from(bits_for(count / runs)) + 6) + count / 64, Choice::Runs);
        }
    }
    if choices.dictionary && plan.bits > 2 * count {
        let distinct = sample::distinct(values.len(), |row| values.get(row)) as u64;
        if distinct <= dictionary::MAX_ENTRIES.into() {
            consider(count * u64::from(bits_for(distinct.max(2) - 1)) + distinct * width, Choice::Dictionary);
        }
    }
    best.1
}

/// Packs `values`, and compresses them too if they stay wide or size is favoured, and a sample shrinks well.
fn write_packed(
    values: IntegerList<'_>,
    plan: &Plan,
    choices: Choices,
    out: &mut LayoutWriter,
) -> Result<()> {
    let stays_wide = plan.bits > 32 * values.len() as u64;
    if choices.zstd && values.len() >= BLOCK && (stays_wide || out.favour_size) {
        let zstd = Zstd::new(out.favour_size);
        let bytewise = plan.bytewise(values.len());
        let length =
            (values.len() / 8).clamp(BLOCK, zstd.frame_bytes * 8 / usize::from(bytewise.whole.width));
        let start = (values.len() - length) / 2;
        let sample = values.slice(start..start + length);
        let bits =
            zstd.ratio(&bytewise.bytewise(length).pack(IntegerList::Wide(&sample)))? * bytewise.bits as f64;
        if bits < plan.bits as f64 * if out.favour_size { 0.9 } else { 0.6 } {
            return bytewise.write(values, Some(zstd), out);
        }
    }
    plan.write(values, None, out)
}

/// Takes each batch of decoded values, and may overwrite it.
pub type Sink<'a> = &'a mut dyn FnMut(&mut [i64]) -> Result<()>;

/// Gathers decoded values into batches for a sink.
pub(super) struct Batches<'a> {
    values: [i64; BLOCK],
    filled: usize,
    sink: Sink<'a>,
}

impl<'a> Batches<'a> {
    #[inline]
    pub fn new(sink: Sink<'a>) -> Self {
        Self { values: [0; BLOCK], filled: 0, sink }
    }

    /// Room for the next `count` values, at most a block of them.
    #[inline]
    pub fn next(&mut self, count: usize) -> Result<&mut [i64]> {
        if self.filled + count > BLOCK {
            self.flush()?;
        }
        self.filled += count;
        Ok(&mut self.values[self.filled - count..self.filled])
    }

    pub fn repeat(&mut self, value: i64, mut count: usize) -> Result<()> {
        while count > 0 {
            let room = self.next(count.min(BLOCK))?;
            room.fill(value);
            count -= room.len();
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        (self.sink)(&mut self.values[..std::mem::take(&mut self.filled)])
    }
}

/// An encoded sequence of integers.
pub enum Integers {
    Constant(i64),
    Packed(Packed),
    Dictionary(Box<Dictionary>),
    Runs(Box<Runs>),
    Scaled(Box<Scaled>),
    Alp(Box<Alp>),
}

impl Integers {
    pub fn parse(count: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        Self::parse_within(0, count, input)
    }

    /// Parses a sequence that `depth` others enclose.
    pub(super) fn parse_within(depth: u32, count: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        if depth > MAX_DEPTH {
            return Err(input.corrupt("encodings are nested too deeply"));
        }
        Ok(match input.get::<u8>()? {
            Tag::CONSTANT => Self::Constant(input.part("constant", LayoutReader::get)?),
            Tag::PACKED => Self::Packed(input.part("packed", |input| Packed::parse_whole(count, input))?),
            Tag::BLOCKS => Self::Packed(input.part("blocks", |input| Packed::parse_blocks(count, input))?),
            Tag::DICTIONARY => Self::Dictionary(
                input.part("dictionary", |input| Dictionary::parse(depth + 1, count, input))?.into(),
            ),
            Tag::RUNS => Self::Runs(input.part("runs", |input| Runs::parse(depth + 1, count, input))?.into()),
            Tag::SCALED => {
                Self::Scaled(input.part("scaled", |input| Scaled::parse(depth + 1, count, input))?.into())
            }
            Tag::ALP => Self::Alp(input.part("ALP", |input| Alp::parse(depth + 1, count, input))?.into()),
            other => return Err(input.corrupt(format!("there is no integer encoding {other}"))),
        })
    }

    pub fn is_zero(&self) -> bool {
        matches!(self, Self::Constant(0))
    }

    /// Gives `sink` exactly the selected values, in order. The selection lies within the sequence.
    pub fn decode(&self, file: &SealedFile, rows: &Selection, sink: Sink<'_>) -> Result<()> {
        match self {
            Self::Constant(value) => {
                let mut batches = Batches::new(sink);
                batches.repeat(*value, rows.len())?;
                batches.flush()
            }
            Self::Packed(packed) => packed.decode(file, rows, sink),
            Self::Dictionary(dictionary) => dictionary.decode(file, rows, sink),
            Self::Runs(runs) => runs.decode(file, rows, sink),
            Self::Scaled(scaled) => scaled.decode(file, rows, sink),
            Self::Alp(alp) => alp.decode(file, rows, sink),
        }
    }

    pub fn read(&self, file: &SealedFile, rows: &Selection) -> Result<Vec<i64>> {
        self.read_as(file, rows, |value| value)
    }

    pub fn read_as<T>(
        &self,
        file: &SealedFile,
        rows: &Selection,
        convert: impl Fn(i64) -> T,
    ) -> Result<Vec<T>> {
        let mut out = Vec::with_capacity(rows.len());
        self.decode(file, rows, &mut |batch| {
            out.extend(batch.iter().map(|&value| convert(value)));
            Ok(())
        })?;
        Ok(out)
    }

    /// Whether each selected value is not zero.
    pub fn read_bits(&self, file: &SealedFile, rows: &Selection) -> Result<BooleanBuffer> {
        if let Self::Packed(packed) = self
            && let Some(bits) = packed.copy_bits(file, rows)?
        {
            return Ok(bits);
        }
        let mut bits = BooleanBufferBuilder::new(rows.len());
        self.decode(file, rows, &mut |batch| {
            bits.append_buffer(&BooleanBuffer::collect_bool(batch.len(), |index| batch[index] != 0));
            Ok(())
        })?;
        Ok(bits.finish())
    }
}

impl fmt::Display for Integers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(_) => f.write_str("constant"),
            Self::Packed(packed) => packed.fmt(f),
            Self::Dictionary(dictionary) => dictionary.fmt(f),
            Self::Runs(runs) => runs.fmt(f),
            Self::Scaled(scaled) => scaled.fmt(f),
            Self::Alp(alp) => alp.fmt(f),
        }
    }
}
