//! Few distinct strings: each once, and a code for each value.

use std::fmt;
use std::sync::OnceLock;

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::dictionary::{MAX_BYTES, MAX_ENTRIES};
use super::string_arrays::{Entries, Text};
use super::strings::{self, Flat};
use super::{Choices, IntegerList, Integers, Selection, StringList, cached, integers};
use crate::Result;
use crate::partition::layout::{LayoutReader, LayoutWriter};
use crate::sectors::SealedFile;

/// Entries smaller than this in all stay plain, since finding symbols for them would take longer than the rest.
const MIN_COMPRESSED_BYTES: usize = 64 << 10;

pub fn write(entries: &StringList, codes: &[u16], out: &mut LayoutWriter) -> Result<()> {
    let bytes = entries.bytes();
    out.put(entries.len() as u32);
    out.put(bytes as u32);
    if bytes < MIN_COMPRESSED_BYTES && !out.favour_size {
        strings::write_plain(entries, None, out)?;
    } else {
        strings::write_flat(entries, false, out)?;
    }
    integers::write(IntegerList::Codes(codes), Choices::BITS, out)
}

pub struct StringDictionary {
    count: u32,
    /// What all the values decode to.
    bytes: u32,
    size: u32,
    entries: Flat,
    codes: Integers,
    decoded: OnceLock<Entries>,
}

impl StringDictionary {
    pub fn parse(count: u32, bytes: u32, input: &mut LayoutReader<'_>) -> Result<Self> {
        let size = input.bounded("a dictionary's size", 1..=MAX_ENTRIES.min(count))?;
        let entry_bytes = input.bounded("a dictionary's length", 0..=MAX_BYTES.min(bytes))?;
        let entries = input.part("entries", |input| Flat::parse(input.get()?, size, entry_bytes, input))?;
        Ok(Self {
            count,
            bytes,
            size,
            entries,
            codes: input.part("codes", |input| Integers::parse(count, input))?,
            decoded: OnceLock::new(),
        })
    }

    pub fn read(
        &self,
        file: &SealedFile,
        rows: &Selection,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let entries = cached(&self.decoded, || {
            self.entries.read(file, &Selection::one(0..self.size), Text::of(data_type)).map(Entries::new)
        })?;
        let decode = |sink: integers::Sink<'_>| self.codes.decode(file, rows, sink);
        if matches!(data_type, DataType::Utf8View | DataType::BinaryView) {
            return entries.gather_views(rows.len(), decode, nulls);
        }
        let expected = rows.len() as u64 * u64::from(self.bytes) / u64::from(self.count);
        entries
            .gather(rows.len(), expected as usize, self.bytes as usize, decode)?
            .into_array(data_type, nulls)
    }
}

impl fmt::Display for StringDictionary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dictionary({}, {})", self.entries, self.codes)
    }
}
