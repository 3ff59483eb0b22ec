//! Few distinct integers: each once, and a code for each value.

use std::fmt;
use std::hash::Hash;
use std::sync::OnceLock;

use super::integers::{self, Sink, Tag};
use super::{Choices, Integers, Selection, cached};
use crate::partition::layout::{LayoutReader, LayoutWriter};
use crate::sectors::SealedFile;
use crate::{Error, Result};

/// A reader decodes a dictionary whole and keeps it, so dictionaries are small.
pub const MAX_ENTRIES: u32 = 1 << 16;
pub const MAX_BYTES: u32 = 2 << 20;

/// The distinct values in order of first appearance, and each value's place among them.
/// `None` if they are too many, or too large by `size`. Values are the same if their `key` is.
pub fn build<T: Copy, K: Hash + Eq>(
    values: &[T],
    key: impl Fn(T) -> K,
    size: impl Fn(T) -> usize,
) -> Option<(Vec<T>, Vec<i64>)> {
    let mut known = foldhash::HashMap::<K, u32>::default();
    let (mut entries, mut codes, mut bytes) = (Vec::new(), Vec::with_capacity(values.len()), 0);
    for &value in values {
        if let Some(&code) = known.get(&key(value)) {
            codes.push(code.into());
            continue;
        }
        bytes += size(value);
        if entries.len() == MAX_ENTRIES as usize || bytes > MAX_BYTES as usize {
            return None;
        }
        known.insert(key(value), entries.len() as u32);
        codes.push(entries.len() as i64);
        entries.push(value);
    }
    Some((entries, codes))
}

pub fn write(entries: &[i64], codes: &[i64], choices: Choices, out: &mut LayoutWriter) -> Result<()> {
    out.put(Tag::DICTIONARY);
    out.put(entries.len() as u32);
    integers::write(entries, Choices { dictionary: false, runs: false, ..choices }, out)?;
    integers::write(codes, Choices { runs: choices.runs, zstd: choices.zstd, ..Choices::PACKING }, out)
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
