//! Bit-packed integers: under one frame of reference, or under one for each block of 1,024.
//!
//! A block's frame may slope, so keys, row IDs and offsets cost only their deviation from a line.

use std::fmt;
use std::ops::Range;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use super::bitpack::{self, Frame, Packer};
use super::heap::{self, Heap, Zstd};
use super::integers::{Batches, Sink, Tag};
use super::{IntegerList, Selection};
use crate::partition::layout::{Extent, LayoutReader, LayoutWriter};
use crate::partition::{BLOCK, BLOCK_ROWS};
use crate::sectors::SealedFile;
use crate::{Error, Result};

/// A block's base, slope, start and width.
const ENTRY_BYTES: usize = 21;
/// A full block takes this many bytes for each bit of its width.
const UNIT: u64 = BLOCK as u64 / 8;

/// The frames that pack a sequence best.
pub struct Plan {
    /// The frame that holds every value.
    pub whole: Frame,
    /// A frame for each block, if those save enough to pay for the look-up.
    blocks: Option<Vec<Frame>>,
    pub bits: u64,
    /// The number of runs of equal values, which the same pass counts.
    pub runs: usize,
}

impl Plan {
    pub fn new(values: IntegerList<'_>) -> Self {
        let first = if values.len() > 0 { values.get(0) } else { 0 };
        let (mut min, mut max, mut previous) = (first, first, first);
        let (mut frames, mut bits, mut runs) = (Vec::with_capacity(values.len().div_ceil(BLOCK)), 0, 1);
        values.for_each_block(|block| {
            let (mut frame, greatest) = Frame::around(block);
            runs +=
                usize::from(block[0] != previous) + if frame.width > 0 { bitpack::changes(block) } else { 0 };
            previous = block[block.len() - 1];
            (min, max) = (min.min(frame.base), max.max(greatest));
            // A slope can only help if the block's ends are far apart.
            if block[0].abs_diff(block[block.len() - 1]) > greatest.abs_diff(frame.base) / 4 * 3 {
                frame = std::cmp::min_by_key(frame, Frame::along(block), |frame| frame.width);
            }
            bits += (block.len() * usize::from(frame.width) + ENTRY_BYTES * 8) as u64;
            frames.push(frame);
        });
        let whole = Frame::level(min, max);
        let whole_bits = values.len() as u64 * u64::from(whole.width);
        if bits + bits / 32 < whole_bits {
            Self { whole, blocks: Some(frames), bits, runs }
        } else {
            Self { whole, blocks: None, bits: whole_bits, runs }
        }
    }

    /// One frame of whole bytes, in which zstd can see repeats.
    pub fn bytewise(&self, count: usize) -> Self {
        let whole = Frame { width: self.whole.width.next_multiple_of(8), ..self.whole };
        Self { whole, blocks: None, bits: count as u64 * u64::from(whole.width), runs: self.runs }
    }

    pub fn pack(&self, values: IntegerList<'_>) -> Vec<u8> {
        let (mut bytes, mut packer, mut index) =
            (Vec::with_capacity(self.bits as usize / 8 + 16), Packer::new(), 0);
        values.for_each_block(|block| {
            let frame = self.blocks.as_ref().map_or(self.whole, |frames| frames[index]);
            bytes.extend_from_slice(packer.pack(block, frame));
            index += 1;
        });
        bytes
    }

    pub fn write(&self, values: IntegerList<'_>, zstd: Option<Zstd>, out: &mut LayoutWriter) -> Result<()> {
        let bytes = self.pack(values);
        if let Some(frames) = &self.blocks {
            let (mut directory, mut start) = (Vec::with_capacity(frames.len() * ENTRY_BYTES), 0_u32);
            for frame in frames {
                directory.extend_from_slice(&frame.base.to_le_bytes());
                directory.extend_from_slice(&frame.slope.to_le_bytes());
                directory.extend_from_slice(&start.to_le_bytes());
                directory.push(frame.width);
                start += u32::from(frame.width);
            }
            out.put(Tag::BLOCKS);
            out.extent(vec![directory]);
            out.put(bytes.len() as u64);
        } else {
            out.put(Tag::PACKED);
            out.put(self.whole.base);
            out.put(self.whole.width);
        }
        heap::write(vec![bytes], zstd, out)
    }
}

pub struct Packed {
    frames: Frames,
    heap: Heap,
}

enum Frames {
    Whole(Frame),
    Directory(Extent),
}

impl Packed {
    pub fn parse_whole(count: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        let frame = Frame { base: input.get()?, slope: 0, width: input.get()? };
        if !Frame::is_valid_width(frame.width) {
            return Err(input.corrupt(format!("values are packed in {} bits", frame.width)));
        }
        let heap = Heap::parse((u64::from(count) * u64::from(frame.width)).div_ceil(8), input)?;
        Ok(Self { frames: Frames::Whole(frame), heap })
    }

    pub fn parse_blocks(count: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        let directory = input.part("directory", |input| {
            input.extent_of(u64::from(count.div_ceil(BLOCK_ROWS)) * ENTRY_BYTES as u64)
        })?;
        let length = input.get::<u64>()?;
        if length > u64::from(count) * 8 {
            return Err(input.corrupt("packed values declare more than 64 bits each"));
        }
        Ok(Self { frames: Frames::Directory(directory), heap: Heap::parse(length, input)? })
    }

    pub fn decode(&self, file: &SealedFile, rows: &Selection, sink: Sink<'_>) -> Result<()> {
        let Some(span) = rows.span() else { return Ok(()) };
        match self.frames {
            Frames::Whole(frame) => {
                self.unpack(file, rows, sink, |block| (frame, block as u64 * u64::from(frame.width) * UNIT))
            }
            Frames::Directory(directory) => {
                let (first, end) = (span.start as usize / BLOCK, (span.end as usize).div_ceil(BLOCK));
                let entries =
                    directory.fetch_one(file, (first * ENTRY_BYTES) as u64..(end * ENTRY_BYTES) as u64)?;
                let entries = entries.get(0).as_chunks::<ENTRY_BYTES>().0;
                self.unpack(file, rows, sink, |block| {
                    let entry = &entries[block - first];
                    let word = |index: usize| i64::from_le_bytes(entry.as_chunks().0[index]);
                    let start = u32::from_le_bytes(entry.as_chunks().0[4]);
                    (Frame { base: word(0), slope: word(1), width: entry[20] }, u64::from(start) * UNIT)
                })
            }
        }
    }

    /// `locate` gives a block's frame and the byte of the heap at which it starts.
    #[inline]
    fn unpack(
        &self,
        file: &SealedFile,
        rows: &Selection,
        sink: Sink<'_>,
        locate: impl Fn(usize) -> (Frame, u64),
    ) -> Result<()> {
        let mut ranges = Vec::with_capacity(rows.ranges().len() + rows.len() / BLOCK + 1);
        for_each_chunk(rows, |block, chunk| {
            let (Frame { width, .. }, start) = locate(block);
            if !Frame::is_valid_width(width) {
                return Err(Error::corrupt(
                    self.heap.position(),
                    format!("a block is packed in {width} bits"),
                ));
            }
            let bit = |index: usize| index as u64 * u64::from(width);
            ranges.push(start + bit(chunk.start) / 8..start + bit(chunk.end).div_ceil(8));
            Ok(())
        })?;
        let bytes = self.heap.fetch(file, ranges)?;
        let (mut batches, mut index) = (Batches::new(sink), 0);
        for_each_chunk(rows, |block, chunk| {
            bitpack::unpack(bytes.padded(index), locate(block).0, chunk.start, batches.next(chunk.len())?);
            index += 1;
            Ok(())
        })?;
        batches.flush()
    }

    /// Copies bits that are stored as Arrow stores them. `None` if they aren't.
    pub fn copy_bits(&self, file: &SealedFile, rows: &Selection) -> Result<Option<BooleanBuffer>> {
        let Frames::Whole(Frame { base: 0, width: 1, .. }) = self.frames else { return Ok(None) };
        let ranges =
            rows.ranges().iter().map(|range| u64::from(range.start / 8)..u64::from(range.end.div_ceil(8)));
        let bytes = self.heap.fetch(file, ranges.collect())?;
        let mut bits = BooleanBufferBuilder::new(rows.len());
        for (range, bytes) in rows.ranges().iter().zip(bytes.iter()) {
            let first = range.start as usize % 8;
            bits.append_packed_range(first..first + range.len(), bytes);
        }
        Ok(Some(bits.finish()))
    }
}

/// Cuts the selection at block boundaries, and visits each chunk as a block and a range within it.
#[inline(always)]
fn for_each_chunk(rows: &Selection, mut visit: impl FnMut(usize, Range<usize>) -> Result<()>) -> Result<()> {
    for range in rows.ranges() {
        let (mut row, end) = (range.start as usize, range.end as usize);
        while row < end {
            let first = row % BLOCK;
            let count = (end - row).min(BLOCK - first);
            visit(row / BLOCK, first..first + count)?;
            row += count;
        }
    }
    Ok(())
}

impl fmt::Display for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            if matches!(self.frames, Frames::Whole(_)) { "packed" } else { "blocks" },
            self.heap
        )
    }
}
