//! A column's layout: its encodings' parameters, and the extents of the body that they fill.
//!
//! Extents follow one another in the order in which the layout names them, so only their lengths are
//! written. They can neither overlap nor leave a gap.

use std::ops::Range;

use super::MAX_COLUMN_BYTES;
use crate::sectors::{Fetched, SealedFile};
use crate::wire::{Cursor, Wire};
use crate::{Error, Result};

/// An encoding, a sequence or an extent of a column.
pub struct LayoutPart {
    /// Its name in `SPEC.md`.
    pub name: &'static str,
    /// The bytes of the file that it fills.
    pub bytes: Range<u64>,
    /// What it is made of.
    pub parts: Vec<LayoutPart>,
}

/// Collects one column's layout and extents.
#[derive(Default)]
pub(super) struct LayoutWriter {
    pub favour_size: bool,
    pub layout: Vec<u8>,
    pub parts: Vec<Vec<u8>>,
    pub decoded_bytes: u64,
}

impl LayoutWriter {
    pub fn put(&mut self, value: impl Wire) {
        value.put(&mut self.layout);
    }

    /// Adds an extent that holds `parts`, end to end.
    pub fn extent(&mut self, parts: Vec<Vec<u8>>) {
        self.put(total_length(&parts) as u64);
        self.parts.extend(parts);
    }

    /// Counts bytes that a reader will have to allocate, exactly as [`LayoutReader::charge`] does.
    pub fn charge(&mut self, bytes: u64) -> Result<()> {
        self.decoded_bytes = self.decoded_bytes.saturating_add(bytes);
        if self.decoded_bytes > MAX_COLUMN_BYTES {
            return Err(too_large());
        }
        Ok(())
    }
}

pub(super) fn too_large() -> Error {
    Error::Invalid("a column holds 2 GiB or more in one partition".into())
}

pub(super) fn total_length(parts: &[impl AsRef<[u8]>]) -> usize {
    parts.iter().map(|part| part.as_ref().len()).sum()
}

/// Walks one column's layout.
pub(super) struct LayoutReader<'a> {
    input: Cursor<'a>,
    /// The column's bytes that no extent has claimed yet.
    unclaimed: Range<u64>,
    decoded_bytes: u64,
    /// If wanted, the parts found so far within the one that is being read.
    pub parts: Option<Vec<LayoutPart>>,
}

impl<'a> LayoutReader<'a> {
    pub fn new(input: Cursor<'a>, body: Range<u64>) -> Self {
        Self { input, unclaimed: body, decoded_bytes: 0, parts: None }
    }

    /// Runs `parse`, and notes the extents that it claims under their name in `SPEC.md`.
    pub fn part<T>(&mut self, name: &'static str, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (start, earlier) = (self.position(), self.parts.as_mut().map(std::mem::take));
        let parsed = parse(self);
        if let Some(mut earlier) = earlier {
            let parts = self.parts.take().unwrap_or_default();
            earlier.push(LayoutPart { name, bytes: start..self.position(), parts });
            self.parts = Some(earlier);
        }
        parsed
    }

    pub fn get<T: Wire>(&mut self) -> Result<T> {
        self.input.get()
    }

    pub fn corrupt(&self, reason: impl Into<String>) -> Error {
        self.input.corrupt(reason)
    }

    /// Where the next extent starts.
    pub fn position(&self) -> u64 {
        self.unclaimed.start
    }

    /// A varint that must lie in `allowed`.
    pub fn bounded(&mut self, what: &str, allowed: std::ops::RangeInclusive<u32>) -> Result<u32> {
        let value = self.get()?;
        if !allowed.contains(&value) {
            return Err(self.corrupt(format!("{what} is {value}, outside {allowed:?}")));
        }
        Ok(value)
    }

    pub fn extent(&mut self) -> Result<Extent> {
        let (start, length) = (self.unclaimed.start, self.get::<u64>()?);
        if length > self.unclaimed.end - start {
            return Err(self.corrupt("an extent runs past the end of its column"));
        }
        self.unclaimed.start += length;
        Ok(Extent { start, length })
    }

    /// An extent whose length follows from what came before it.
    pub fn extent_of(&mut self, length: u64) -> Result<Extent> {
        match self.extent()? {
            extent if extent.length == length => Ok(extent),
            _ => Err(self.corrupt("an extent's length doesn't fit its number of values")),
        }
    }

    /// Counts bytes that decoding will allocate, and refuses a column that asks for too many.
    pub fn charge(&mut self, bytes: u64) -> Result<()> {
        self.decoded_bytes = self.decoded_bytes.saturating_add(bytes);
        if self.decoded_bytes > MAX_COLUMN_BYTES {
            return Err(self.corrupt("a column declares 2 GiB or more of values"));
        }
        Ok(())
    }

    /// Checks that nothing is left over, and returns the bytes charged.
    pub fn finish(self) -> Result<u64> {
        if !self.unclaimed.is_empty() {
            return Err(self.corrupt("a column's extents don't fill it"));
        }
        self.input.finish().map(|()| self.decoded_bytes)
    }
}

/// A stretch of the file's body.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub start: u64,
    pub length: u64,
}

impl Extent {
    /// The checked bytes of `ranges`, which count from the extent's start.
    pub fn fetch(self, file: &SealedFile, mut ranges: Vec<Range<u64>>) -> Result<Fetched<'_>> {
        for range in &mut ranges {
            if range.start > range.end || range.end > self.length {
                return Err(Error::corrupt(self.start, "a value lies outside its extent"));
            }
            *range = self.start + range.start..self.start + range.end;
        }
        file.fetch(ranges)
    }

    pub fn fetch_one(self, file: &SealedFile, range: Range<u64>) -> Result<Fetched<'_>> {
        self.fetch(file, vec![range])
    }

    pub fn fetch_all(self, file: &SealedFile) -> Result<Fetched<'_>> {
        self.fetch_one(file, 0..self.length)
    }
}
