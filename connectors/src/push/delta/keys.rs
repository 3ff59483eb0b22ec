//! Keys as byte strings, and sorting more of them than memory holds.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use firndb::{Error, Result};

/// How many bytes of strings are held before they are dealt with.
pub(super) const HELD_BYTES: usize = 32 << 20;

/// Appends the values of a row, whose columns have Delta's types.
///
/// Only equal rows have equal bytes, none is the start of another, and integers and texts keep their order. Indexes
/// store these bytes, which is why they aren't Arrow's row format: that may change between releases.
pub(super) fn encode(columns: &[ArrayRef], row: usize, out: &mut Vec<u8>) {
    for column in columns {
        encode_value(column, row, out);
    }
}

fn encode_value(array: &dyn Array, row: usize, out: &mut Vec<u8>) {
    use DataType::*;
    out.push(array.is_valid(row).into());
    let mut integer = |value: i64| out.extend((value ^ i64::MIN).to_be_bytes());
    match array.data_type() {
        _ if array.is_null(row) => {}
        Boolean => integer(array.as_boolean().value(row).into()),
        Int8 => integer(array.as_primitive::<Int8Type>().value(row).into()),
        Int16 => integer(array.as_primitive::<Int16Type>().value(row).into()),
        Int32 => integer(array.as_primitive::<Int32Type>().value(row).into()),
        Int64 => integer(array.as_primitive::<Int64Type>().value(row)),
        Date32 => integer(array.as_primitive::<Date32Type>().value(row).into()),
        Timestamp(..) => integer(array.as_primitive::<TimestampMicrosecondType>().value(row)),
        Float32 => integer(array.as_primitive::<Float32Type>().value(row).to_bits().into()),
        Float64 => integer(array.as_primitive::<Float64Type>().value(row).to_bits() as i64),
        Decimal128(..) => {
            out.extend((array.as_primitive::<Decimal128Type>().value(row) ^ i128::MIN).to_be_bytes())
        }
        Utf8 => encode_bytes(array.as_string::<i32>().value(row).as_bytes(), out),
        Binary => encode_bytes(array.as_binary::<i32>().value(row), out),
        List(_) => encode_items(&array.as_list::<i32>().value(row), out),
        Map(..) => encode_items(&array.as_map().value(row), out),
        _ => encode(array.as_struct().columns(), row, out),
    }
}

fn encode_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    for byte in bytes {
        out.push(*byte);
        if *byte == 0 {
            out.push(1);
        }
    }
    out.extend([0, 0]);
}

fn encode_items(items: &dyn Array, out: &mut Vec<u8>) {
    out.extend((items.len() as u32).to_be_bytes());
    for at in 0..items.len() {
        encode_value(items, at, out);
    }
}

/// A list of byte strings in one allocation.
#[derive(Default)]
pub(super) struct Strings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Strings {
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    pub fn get(&self, at: usize) -> &[u8] {
        &self.bytes[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }

    /// The places of the strings, from that of the least.
    pub fn order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.len());
        order.sort_by_key(|at| self.get(*at));
        order
    }
}

/// Sorts byte strings. Those that don't fit in memory go to a temporary file, as sorted runs.
#[derive(Default)]
pub(super) struct Sorter {
    held: Strings,
    file: Option<File>,
    /// Where each run starts, and how many strings it has.
    runs: Vec<(u64, usize)>,
}

pub(super) fn spill_fault(error: impl std::fmt::Display) -> Error {
    Error::external(format!("can't use a temporary file for the push: {error}; TMPDIR says where they go"))
}

impl Sorter {
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.held.push_with(write);
        if self.held.size() < HELD_BYTES { Ok(()) } else { self.spill().map_err(spill_fault) }
    }

    fn spill(&mut self) -> io::Result<()> {
        let held = std::mem::take(&mut self.held);
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = self.file.insert(file);
        self.runs.push((file.stream_position()?, held.len()));
        let mut file = BufWriter::new(file);
        for string in held.order().into_iter().map(|at| held.get(at)) {
            file.write_all(&(string.len() as u32).to_le_bytes())?;
            file.write_all(string)?;
        }
        file.flush()
    }

    /// Visits the strings in order.
    pub fn drain(mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if self.file.is_some() {
            self.spill().map_err(spill_fault)?;
        }
        let Some(file) = &self.file else {
            return self.held.order().into_iter().try_for_each(|at| visit(self.held.get(at)));
        };
        let open = |(position, left): &(u64, usize)| Run {
            bytes: BufReader::with_capacity(64 << 10, Section { file, position: *position }),
            left: *left,
        };
        let (mut runs, mut heads) = (Vec::from_iter(self.runs.iter().map(open)), BinaryHeap::new());
        for (at, run) in runs.iter_mut().enumerate() {
            let mut string = Vec::new();
            if run.read(&mut string).map_err(spill_fault)? {
                heads.push(Reverse((string, at)));
            }
        }
        while let Some(mut least) = heads.peek_mut() {
            let Reverse((string, at)) = &mut *least;
            visit(string)?;
            if !runs[*at].read(string).map_err(spill_fault)? {
                PeekMut::pop(least);
            }
        }
        Ok(())
    }
}

struct Run<'a> {
    bytes: BufReader<Section<'a>>,
    left: usize,
}

impl Run<'_> {
    fn read(&mut self, string: &mut Vec<u8>) -> io::Result<bool> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(false) };
        let mut length = [0; 4];
        self.bytes.read_exact(&mut length)?;
        string.resize(u32::from_le_bytes(length) as usize, 0);
        self.left = left;
        self.bytes.read_exact(string).map(|()| true)
    }
}

/// One of several readers of a file, each with a position of its own.
struct Section<'a> {
    file: &'a File,
    position: u64,
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.position))?;
        let read = self.file.read(buffer)?;
        self.position += read as u64;
        Ok(read)
    }
}
