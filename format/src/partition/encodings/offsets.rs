//! Where each string or list starts, and where the last one ends.

use std::fmt;
use std::ops::Range;

use super::{Choices, IntegerList, Integers, Selection, integers};
use crate::partition::layout::{LayoutReader, LayoutWriter};
use crate::sectors::SealedFile;
use crate::{Error, Result};

/// Writes `offsets`, which rise from zero and are one more than the values.
pub fn write(offsets: IntegerList<'_>, out: &mut LayoutWriter) -> Result<()> {
    out.put(offsets.get(offsets.len() - 1) as u64);
    integers::write(offsets, Choices { runs: true, ..Choices::PACKING }, out)
}

pub struct Offsets {
    position: u64,
    end: u32,
    offsets: Integers,
}

impl Offsets {
    pub fn parse(count: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        let end = input.bounded("the last offset", 0..=i32::MAX as u32)?;
        Ok(Self {
            position: input.position(),
            end,
            offsets: input.part("offsets", |input| Integers::parse(count + 1, input))?,
        })
    }

    /// The number of bytes or items that the offsets point into.
    pub fn end(&self) -> u32 {
        self.end
    }

    /// The span that each selected range points to, and Arrow's offsets into those spans laid end to end.
    /// The spans are ascending and disjoint; the offsets start at zero and never fall.
    pub fn read(&self, file: &SealedFile, rows: &Selection) -> Result<(Vec<i32>, Vec<Range<u32>>)> {
        if rows.len() == 0 {
            return Ok((vec![0], Vec::new()));
        }
        // Ranges never touch, so the one further offset that each needs is its own.
        let wanted: Selection = rows.ranges().iter().map(|range| range.start..range.end + 1).collect();
        let (mut offsets, mut all_bits) = (Vec::with_capacity(wanted.len()), 0);
        self.offsets.decode(file, &wanted, &mut |batch| {
            all_bits |= batch.iter().fold(0, |bits, offset| bits | offset);
            offsets.extend(batch.iter().map(|&offset| offset as i32));
            Ok(())
        })?;
        let falls = offsets.iter().zip(&offsets[1..]).fold(false, |falls, (a, b)| falls | (a > b));
        if all_bits >> 31 != 0 || falls || offsets[offsets.len() - 1] as u32 > self.end {
            return Err(Error::corrupt(self.position, "offsets fall, or point past their end"));
        }

        let mut spans = Vec::with_capacity(rows.ranges().len());
        let (mut from, mut to, mut total) = (0, 0, 0);
        for count in rows.ranges().iter().map(Range::len) {
            let (start, end) = (offsets[from], offsets[from + count]);
            spans.push(start as u32..end as u32);
            if count == 1 {
                offsets[to] = total;
            } else {
                offsets.copy_within(from..from + count, to);
                offsets[to..to + count].iter_mut().for_each(|offset| *offset -= start - total);
            }
            (from, to, total) = (from + count + 1, to + count, total + (end - start));
        }
        offsets.truncate(to);
        offsets.push(total);
        Ok((offsets, spans))
    }
}

impl fmt::Display for Offsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.offsets.fmt(f)
    }
}
