//! Few distinct integers: each once, and a code for each value.

use std::fmt;
use std::sync::OnceLock;

use super::integers::{self, Sink, Tag};
use super::{Choices, IntegerList, Integers, Selection, cached};
use crate::partition::layout::{LayoutReader, LayoutWriter};
use crate::sectors::SealedFile;
use crate::{Error, Result};

/// A reader decodes a dictionary whole and keeps it, so dictionaries are small.
pub const MAX_ENTRIES: u32 = 1 << 16;
pub const MAX_BYTES: u32 = 2 << 20;

/// The distinct values in order of first appearance, and each value's place among them. `None` if they are too many.
pub fn build(values: &[i64]) -> Option<(Vec<i64>, Vec<u16>)> {
    let mut known = foldhash::HashMap::<i64, u16>::default();
    let (mut entries, mut codes) = (Vec::new(), vec![0; values.len()]);
    for (code, &value) in codes.iter_mut().zip(values) {
        if let Some(&known) = known.get(&value) {
            *code = known;
            continue;
        }
        *code = u16::try_from(entries.len()).ok()?;
        known.insert(value, *code);
        entries.push(value);
    }
    Some((entries, codes))
}

pub fn write(entries: &[i64], codes: &[u16], choices: Choices, out: &mut LayoutWriter) -> Result<()> {
    out.put(Tag::DICTIONARY);
    out.put(entries.len() as u32);
    integers::write(entries, Choices { dictionary: false, runs: false, ..choices }, out)?;
    integers::write(
        IntegerList::Codes(codes),
        Choices { runs: choices.runs, zstd: choices.zstd, ..Choices::PACKING },
        out,
    )
}

#[cold]
pub fn unknown_code(position: u64) -> Error {
    Error::corrupt(position, "a code is not in its dictionary")
}

pub struct Dictionary {
    position: u64,
    size: u32,
    entries: Integers,
    codes: Integers,
    decoded: OnceLock<Vec<i64>>,
}

impl Dictionary {
    pub fn parse(depth: u32, count: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        let size = input.bounded("a dictionary's size", 1..=MAX_ENTRIES.min(count))?;
        let entries = input.part("entries", |input| Integers::parse_within(depth, size, input))?;
        let position = input.position();
        let codes = input.part("codes", |input| Integers::parse_within(depth, count, input))?;
        Ok(Self { position, size, entries, codes, decoded: OnceLock::new() })
    }

    pub fn decode(&self, file: &SealedFile, rows: &Selection, sink: Sink<'_>) -> Result<()> {
        let entries = cached(&self.decoded, || self.entries.read(file, &Selection::one(0..self.size)))?;
        self.codes.decode(file, rows, &mut |batch| {
            for value in batch.iter_mut() {
                *value = *entries.get(*value as usize).ok_or_else(|| unknown_code(self.position))?;
            }
            sink(batch)
        })
    }
}

impl fmt::Display for Dictionary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dictionary({}, {})", self.entries, self.codes)
    }
}
