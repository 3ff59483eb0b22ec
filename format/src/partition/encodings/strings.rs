//! Sequences of byte strings: the choice of an encoding, and the plain one, which is offsets into a heap.

use std::fmt;
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::fsst::SymbolTable;
use super::heap::{self, Heap, Zstd};
use super::string_arrays::{Decoded, Text};
use super::string_dictionary::{self, StringDictionary};
use super::{
    Distinct, IntegerList, Offsets, Selection, StringList, dictionary, fsst_training, fsst_writer, offsets,
    sample,
};
use crate::Result;
use crate::partition::layout::{LayoutReader, LayoutWriter, total_length};
use crate::sectors::SealedFile;

const PLAIN: u8 = 0;
const FSST: u8 = 1;
const DICTIONARY: u8 = 2;

/// Fewer bytes than this aren't worth a symbol table, or the time to find one.
const MIN_COMPRESSED_BYTES: usize = 8 << 10;
/// From this mean length on, a zstd frame holds few enough values for one of them to pay for it.
const LONG_VALUE: usize = 256;

/// Writes `values` in the encoding that looks best, and returns their dictionary if that is the one. Whoever parses them
/// must know their number.
pub fn write(values: &StringList, searchable: bool, out: &mut LayoutWriter) -> Result<Option<Distinct>> {
    out.charge(values.bytes() as u64)?;
    out.put(values.bytes() as u64);
    if !searchable && let Some(distinct) = try_dictionary(values) {
        out.put(DICTIONARY);
        string_dictionary::write(&distinct.entries, &distinct.codes, out)?;
        return Ok(Some(distinct));
    }
    write_flat(values, searchable, out).map(|()| None)
}

fn try_dictionary(values: &StringList) -> Option<Distinct> {
    let most = (values.len() * 2 / 3).min(dictionary::MAX_ENTRIES as usize);
    if most == 0
        || values.bytes() / values.len() > dictionary::MAX_BYTES as usize
        || sample::distinct(values.len(), |row| values.get(row)) > most
    {
        return None;
    }
    Distinct::find(values, most)
}

/// Writes `values` one after another: plain, as FSST's codes, or under zstd.
pub(super) fn write_flat(values: &StringList, searchable: bool, out: &mut LayoutWriter) -> Result<()> {
    let bytes = values.bytes();
    if bytes < MIN_COMPRESSED_BYTES {
        return write_plain(values, None, out);
    }
    let (symbols, fsst_ratio) = fsst_training::train(values);
    let fsst_helps = fsst_ratio < 0.85;
    let long = bytes / values.len() >= LONG_VALUE;
    if long || (!searchable && (out.favour_size || !fsst_helps)) {
        let zstd = Zstd::new(out.favour_size);
        let to_beat = fsst_ratio.min(1.0) * if out.favour_size { 0.95 } else { 0.75 };
        if zstd_ratio(values, zstd)? < to_beat {
            return write_plain(values, Some(zstd), out);
        }
    }
    if fsst_helps {
        let (offsets, codes) = fsst_writer::compress(&symbols, values);
        // The sample may have promised more than the whole column gives, so the real size is checked.
        if total_length(&codes) < bytes {
            out.put(FSST);
            fsst_writer::write_table(&symbols, out);
            offsets::write(IntegerList::Offsets(&offsets), out)?;
            return heap::write(codes, None, out);
        }
    }
    write_plain(values, None, out)
}

/// What zstd makes of a frame from the middle of the values' bytes.
fn zstd_ratio(values: &StringList, zstd: Zstd) -> Result<f64> {
    let start = values.bytes().saturating_sub(zstd.frame_bytes) / 2;
    zstd.ratio(&values.copy_bytes(start..start + zstd.frame_bytes))
}

pub(super) fn write_plain(values: &StringList, zstd: Option<Zstd>, out: &mut LayoutWriter) -> Result<()> {
    let mut offsets = Vec::with_capacity(values.len() + 1);
    offsets.push(0);
    for strings in values.slices() {
        let (before, first) = (offsets[offsets.len() - 1], strings.offsets[0]);
        offsets.extend(strings.offsets[1..].iter().map(|end| before + (end - first) as u32));
    }
    out.put(PLAIN);
    offsets::write(IntegerList::Offsets(&offsets), out)?;
    heap::write(vec![values.copy_bytes(0..values.bytes())], zstd, out)
}

/// An encoded sequence of byte strings.
pub enum Strings {
    Flat(Flat),
    Dictionary(Box<StringDictionary>),
}

impl Strings {
    pub fn parse(count: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        let bytes = input.get::<u32>()?;
        input.charge(bytes.into())?;
        Ok(match input.get()? {
            DICTIONARY => Self::Dictionary(
                input.part("dictionary", |input| StringDictionary::parse(count, bytes, input))?.into(),
            ),
            tag => Self::Flat(Flat::parse(tag, count, bytes, input)?),
        })
    }

    /// The selected values as an array of `data_type`, a text or binary type. If they are fewer than the bits
    /// of `nulls`, they are those that aren't NULL.
    pub fn read(
        &self,
        file: &SealedFile,
        rows: &Selection,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        match self {
            Self::Flat(flat) => flat.read(file, rows, Text::of(data_type))?.into_array(data_type, nulls),
            Self::Dictionary(dictionary) => dictionary.read(file, rows, data_type, nulls),
        }
    }
}

/// Strings that lie one after another in a heap, perhaps as FSST's codes.
pub struct Flat {
    /// What all the strings decode to.
    bytes: u32,
    symbols: Option<SymbolTable>,
    offsets: Offsets,
    heap: Heap,
}

impl Flat {
    pub(super) fn parse(tag: u8, count: u32, bytes: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        input.part(if tag == FSST { "FSST" } else { "plain" }, |input| {
            Self::parse_parts(tag, count, bytes, input)
        })
    }

    fn parse_parts(tag: u8, count: u32, bytes: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        let symbols = match tag {
            PLAIN => None,
            FSST => Some(SymbolTable::parse(input)?),
            other => return Err(input.corrupt(format!("string encoding {other} doesn't belong here"))),
        };
        let offsets = Offsets::parse(count, input)?;
        if offsets.end() > bytes {
            return Err(input.corrupt("a heap is larger than the strings that it holds"));
        }
        let heap = Heap::parse(offsets.end().into(), input)?;
        Ok(Self { bytes, symbols, offsets, heap })
    }

    pub(super) fn read(&self, file: &SealedFile, rows: &Selection, text: Text) -> Result<Decoded> {
        let (mut offsets, spans) = self.offsets.read(file, rows)?;
        let spans = spans.into_iter().map(|Range { start, end }| start.into()..end.into()).collect();
        let Some(symbols) = &self.symbols else {
            return Decoded::new(offsets, self.heap.read(file, spans)?, text, self.heap.position());
        };
        // One stretch of codes is expanded from where it lies.
        let (fetched, joined);
        let codes = if rows.ranges().len() == 1 {
            fetched = self.heap.fetch(file, spans)?;
            fetched.iter().next().unwrap_or_default()
        } else {
            joined = self.heap.read(file, spans)?;
            &joined
        };
        let expected = codes.len() as u64 * u64::from(self.bytes) / u64::from(self.offsets.end().max(1));
        let bytes = symbols.decompress(file, codes, &mut offsets, expected as usize, self.bytes as usize)?;
        Decoded::new(offsets, bytes, text, self.heap.position())
    }
}

impl fmt::Display for Flat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}({})", if self.symbols.is_some() { "fsst" } else { "plain" }, self.heap, self.offsets)
    }
}

impl fmt::Display for Strings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flat(flat) => flat.fmt(f),
            Self::Dictionary(dictionary) => dictionary.fmt(f),
        }
    }
}
