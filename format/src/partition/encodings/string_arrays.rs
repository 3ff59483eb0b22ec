//! Makes Arrow arrays of decoded strings.
//!
//! Arrow's checked constructors validate string by string, which takes longer than decoding. Here
//! bytes are validated in bulk, and a dictionary's only once. [`Decoded`] carries the proof: its
//! fields are private, and only code in this file makes one.

use std::sync::Arc;

use arrow_array::types::{
    BinaryType, BinaryViewType, LargeBinaryType, LargeUtf8Type, StringViewType, Utf8Type,
};
use arrow_array::{ArrayRef, FixedSizeBinaryArray, GenericByteArray, GenericByteViewArray};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;

use super::dictionary::unknown_code;
use super::integers::Sink;
use super::sparse;
use super::words::{SLACK, join_eight};
use crate::partition::BLOCK;
use crate::processor::vectorised;
use crate::{Error, Result};

/// The most bytes that a view holds itself.
const INLINE: usize = 12;
/// Entries up to this long are copied as one word.
const SHORT: usize = 16;

/// Whether strings must be UTF-8.
#[derive(Clone, Copy, PartialEq)]
pub struct Text(bool);

impl Text {
    pub fn of(data_type: &DataType) -> Self {
        Self(matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View))
    }
}

/// Strings whose offsets rise from zero to the end of their bytes. If `text` is set, each is UTF-8.
pub struct Decoded {
    offsets: Vec<i32>,
    bytes: Vec<u8>,
    text: Text,
    /// Where they lie in the file, for errors.
    position: u64,
}

impl Decoded {
    pub fn new(offsets: Vec<i32>, bytes: Vec<u8>, text: Text, position: u64) -> Result<Self> {
        if offsets.first() != Some(&0)
            || offsets[offsets.len() - 1] as usize != bytes.len()
            || offsets.iter().zip(&offsets[1..]).fold(false, |falls, (a, b)| falls | (a > b))
        {
            return Err(Error::corrupt(position, "the offsets of strings don't fit their bytes"));
        }
        let is_utf8 = || {
            simdutf8::basic::from_utf8(&bytes)
                .is_ok_and(|text| offsets.iter().all(|&offset| text.is_char_boundary(offset as usize)))
        };
        if text.0 && !is_ascii(&bytes) && !is_utf8() {
            return Err(Error::corrupt(position, "text is not UTF-8"));
        }
        Ok(Self { offsets, bytes, text, position })
    }

    fn views(&self) -> Vec<u128> {
        let view = |ends: &[i32]| {
            let (start, length) = (ends[0] as usize, (ends[1] - ends[0]) as usize);
            let head = head(&self.bytes[start..]);
            if length <= INLINE {
                (head & ((1 << (8 * length)) - 1)) << 32 | length as u128
            } else {
                (start as u128) << 96 | u128::from(head as u32) << 32 | length as u128
            }
        };
        self.offsets.windows(2).map(view).collect()
    }

    #[allow(unsafe_code)]
    pub fn into_array(mut self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        // This only repeats offsets, so the strings stay valid.
        self.offsets = sparse::spread_offsets(self.offsets, nulls.as_ref());
        let count = self.offsets.len() - 1;
        let misfit = || Error::corrupt(self.position, format!("strings don't fit the type {data_type}"));
        if self.text != Text::of(data_type) || nulls.as_ref().is_some_and(|nulls| nulls.len() != count) {
            return Err(misfit());
        }
        match *data_type {
            DataType::Utf8View | DataType::BinaryView => {
                let views = self.views();
                // SAFETY: the views are those of this `Decoded`, and there are as many as NULL bits.
                return Ok(unsafe { view_array(views, Buffer::from_vec(self.bytes), self.text, nulls) });
            }
            DataType::FixedSizeBinary(size) => {
                let fits = self.offsets.windows(2).all(|ends| ends[1] - ends[0] == size);
                let array =
                    FixedSizeBinaryArray::try_new_with_len(size, Buffer::from_vec(self.bytes), nulls, count);
                return array
                    .ok()
                    .filter(|_| fits)
                    .map(|array| Arc::new(array) as ArrayRef)
                    .ok_or_else(misfit);
            }
            _ => {}
        }
        let bytes = Buffer::from_vec(self.bytes);
        let large = |offsets: Vec<i32>| offsets.into_iter().map(i64::from).collect::<ScalarBuffer<_>>();
        // SAFETY: a `Decoded` has offsets that rise from zero to the end of its bytes. The checks above
        // show that it was validated as UTF-8 if the type is text, and that each string has a NULL bit.
        unsafe {
            macro_rules! array {
                ($kind:ty, $offsets:expr) => {
                    Ok(Arc::new(GenericByteArray::<$kind>::new_unchecked(
                        OffsetBuffer::new_unchecked($offsets),
                        bytes,
                        nulls,
                    )))
                };
            }
            match data_type {
                DataType::Utf8 => array!(Utf8Type, self.offsets.into()),
                DataType::LargeUtf8 => array!(LargeUtf8Type, large(self.offsets)),
                DataType::LargeBinary => array!(LargeBinaryType, large(self.offsets)),
                _ => array!(BinaryType, self.offsets.into()),
            }
        }
    }
}

/// Unlike the standard library's check, this doesn't look for an early end, and so takes a few vectors a step.
fn is_ascii(bytes: &[u8]) -> bool {
    vectorised(
        #[inline(always)]
        || bytes.iter().fold(0, |bits, byte| bits | byte),
    )
    .is_ascii()
}

/// The first sixteen bytes, padded with zeros.
#[inline]
fn head(bytes: &[u8]) -> u128 {
    match bytes.first_chunk() {
        Some(word) => u128::from_le_bytes(*word),
        None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte)),
    }
}

/// # Safety
///
/// Each view is zero or comes from [`Decoded::views`] of strings with these `bytes` and this `text`, and `nulls`
/// has a bit for each.
#[allow(unsafe_code)]
unsafe fn view_array(views: Vec<u128>, bytes: Buffer, text: Text, nulls: Option<NullBuffer>) -> ArrayRef {
    let (views, buffers) = (views.into(), Arc::from([bytes]));
    // SAFETY: by the caller's promise, each view is well formed, lies within the buffer, and is UTF-8 if need be.
    unsafe {
        match text {
            Text(true) => {
                Arc::new(GenericByteViewArray::<StringViewType>::new_unchecked(views, buffers, nulls))
            }
            Text(false) => {
                Arc::new(GenericByteViewArray::<BinaryViewType>::new_unchecked(views, buffers, nulls))
            }
        }
    }
}

/// A dictionary's strings, ready to be gathered by code.
pub struct Entries {
    views: Vec<u128>,
    offsets: Vec<i32>,
    bytes: Buffer,
    /// Each entry's length and first bytes. Empty unless all are short.
    words: Vec<(u8, [u8; SHORT])>,
    text: Text,
    position: u64,
}

impl Entries {
    pub fn new(strings: Decoded) -> Self {
        let views = strings.views();
        let Decoded { offsets, bytes, text, position } = strings;
        let word = |ends: &[i32]| {
            let (start, length) = (ends[0] as usize, (ends[1] - ends[0]) as usize);
            (length <= SHORT).then(|| (length as u8, head(&bytes[start..]).to_le_bytes()))
        };
        let words = offsets.windows(2).map(word).collect::<Option<_>>().unwrap_or_default();
        Self { views, offsets, bytes: Buffer::from_vec(bytes), words, text, position }
    }

    /// The entries of the `count` codes that `decode` gives, as views that share the dictionary's bytes.
    #[allow(unsafe_code)]
    pub fn gather_views(
        &self,
        count: usize,
        decode: impl FnOnce(Sink<'_>) -> Result<()>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let (entries, mut views) = (self.views.as_slice(), Vec::with_capacity(count));
        decode(&mut |codes| {
            self.check(codes)?;
            views.extend(codes.iter().map(|&code| entries[code as usize]));
            Ok(())
        })?;
        let views = sparse::spread(views, nulls.as_ref());
        if nulls.as_ref().is_some_and(|nulls| nulls.len() != views.len()) {
            return Err(Error::corrupt(self.position, "strings and their NULLs differ in number"));
        }
        // SAFETY: there is a view for each NULL bit: the empty one, or a copy from the `Decoded` that these bytes came from.
        Ok(unsafe { view_array(views, self.bytes.clone(), self.text, nulls) })
    }

    /// The entries of the `count` codes that `decode` gives: about `expected` bytes, and at most `limit`.
    pub fn gather(
        &self,
        count: usize,
        expected: usize,
        limit: usize,
        decode: impl FnOnce(Sink<'_>) -> Result<()>,
    ) -> Result<Decoded> {
        let (starts, source, words) = (self.offsets.as_slice(), self.bytes.as_slice(), self.words.as_slice());
        let entry = |code: i64| starts[code as usize] as usize..starts[code as usize + 1] as usize;
        let too_long = || Error::corrupt(self.position, "strings decode to more than their declared size");
        let limit = limit.min(i32::MAX as usize);
        let mut bytes = Vec::with_capacity(limit.min(expected + expected / 16 + 64));
        let mut offsets = Vec::with_capacity(count + 1);
        offsets.push(0);
        let mut window = [0; BLOCK * SHORT + SLACK];
        decode(&mut |codes| {
            self.check(codes)?;
            let (eights, rest) = if words.is_empty() { (&[][..], &*codes) } else { codes.as_chunks::<8>() };
            let (before, mut end) = (bytes.len(), 0);
            for codes in eights {
                let word = |nth: usize| &words[codes[nth] as usize];
                let ends = join_eight(|nth| word(nth).0, |nth| word(nth).1, &mut window[end..]);
                offsets.extend(ends.map(|within| (before + end + usize::from(within)) as i32));
                end += usize::from(ends[7]);
            }
            if before + end > limit {
                return Err(too_long());
            }
            bytes.extend_from_slice(&window[..end]);
            rest.iter().try_for_each(|&code| {
                if bytes.len() + entry(code).len() > limit {
                    return Err(too_long());
                }
                bytes.extend_from_slice(&source[entry(code)]);
                offsets.push(bytes.len() as i32);
                Ok(())
            })
        })?;
        // Whole entries were copied, so they are as valid as the dictionary.
        Ok(Decoded { offsets, bytes, text: self.text, position: self.position })
    }

    fn check(&self, codes: &[i64]) -> Result<()> {
        let last = self.views.len() as i64 - 1;
        let signs = codes.iter().fold(0, |signs, &code| signs | code | last.wrapping_sub(code));
        if signs < 0 { Err(unknown_code(self.position)) } else { Ok(()) }
    }
}
