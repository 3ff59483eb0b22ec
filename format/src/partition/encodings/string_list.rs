//! Byte strings on their way into an encoding, as offsets into bytes.
//!
//! Most Arrow arrays have that form already, and are used where they lie.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::{Buffer, ScalarBuffer};

use crate::partition::MAX_COLUMN_BYTES;
use crate::partition::layout::too_large;
use crate::values::array_view::{ArrayShape, ArrayView, Fixed, Offsets, Strings};
use crate::{Error, Result};

/// Arrays with fewer rows are copied together, since the encoders work best on many rows at a time.
const SMALL_ARRAY: usize = 1024;
/// Strings up to this long are copied with one fixed-size move.
const SHORT: usize = 32;

/// Strings that lie end to end. They hold less than 2 GiB in all.
#[derive(Default)]
pub struct StringList {
    chunks: Vec<Chunk>,
    count: usize,
    bytes: usize,
}

struct Chunk {
    /// The row of the list at which the chunk starts.
    first: usize,
    offsets: ScalarBuffer<i32>,
    bytes: Buffer,
}

/// Consecutive strings of one chunk.
#[derive(Clone, Copy)]
pub struct StringSlice<'a> {
    /// One more than the strings. They never fall, and need not start at zero.
    pub offsets: &'a [i32],
    /// What the offsets point into. It may hold more on both sides.
    pub buffer: &'a [u8],
}

/// Copies strings together.
#[derive(Default)]
pub struct StringListBuilder {
    list: StringList,
    /// The chunk that is being filled.
    offsets: Vec<i32>,
    bytes: Vec<u8>,
}

impl StringList {
    /// The values of text or binary arrays. A NULL of variable length counts as empty.
    pub fn of(arrays: &[ArrayRef]) -> Result<Self> {
        let mut builder = StringListBuilder::default();
        for array in arrays {
            builder.push_array(&ArrayView::new(array)?, array.len())?;
        }
        Ok(builder.finish())
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// The length of all the strings.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, row: usize) -> &[u8] {
        let chunk = &self.chunks[self.chunks.partition_point(|chunk| chunk.first <= row) - 1];
        chunk.strings().get(row - chunk.first)
    }

    /// All the strings, in slices that are not empty.
    pub fn slices(&self) -> impl Iterator<Item = StringSlice<'_>> {
        self.chunks.iter().map(Chunk::strings)
    }

    /// A copy of some of the strings' bytes, end to end.
    pub fn copy_bytes(&self, range: Range<usize>) -> Vec<u8> {
        let (mut copy, mut start) = (Vec::with_capacity(range.len()), 0);
        for bytes in self.slices().map(StringSlice::bytes) {
            let within = |at: usize| at.saturating_sub(start).min(bytes.len());
            copy.extend_from_slice(&bytes[within(range.start)..within(range.end)]);
            start += bytes.len();
        }
        copy
    }
}

impl Chunk {
    fn strings(&self) -> StringSlice<'_> {
        StringSlice { offsets: &self.offsets, buffer: &self.bytes }
    }
}

impl<'a> StringSlice<'a> {
    pub fn len(self) -> usize {
        self.offsets.len() - 1
    }

    /// The strings' bytes, end to end.
    pub fn bytes(self) -> &'a [u8] {
        &self.buffer[self.offsets[0] as usize..self.offsets[self.len()] as usize]
    }

    #[inline]
    pub fn get(self, row: usize) -> &'a [u8] {
        &self.buffer[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        Self { offsets: &self.offsets[rows.start..=rows.end], ..self }
    }

    /// For each string, the bytes from its start to the end of the buffer, and its length.
    #[inline]
    pub fn located(self) -> impl Iterator<Item = (&'a [u8], usize)> {
        let ends = self.offsets.iter().zip(&self.offsets[1..]);
        ends.map(move |(&start, &end)| (&self.buffer[start as usize..], (end - start) as usize))
    }
}

impl StringListBuilder {
    /// Copies the first `length` bytes of `onward`. The caller keeps the list under 2 GiB.
    #[inline]
    pub fn push(&mut self, onward: &[u8], length: usize) {
        let start = self.bytes.len();
        self.offsets.push(start as i32);
        match onward.first_chunk::<SHORT>() {
            Some(head) if length <= SHORT => {
                self.bytes.extend_from_slice(head);
                self.bytes.truncate(start + length);
            }
            _ => self.bytes.extend_from_slice(&onward[..length]),
        }
    }

    pub fn finish(mut self) -> StringList {
        self.close_chunk();
        self.list
    }

    fn push_array(&mut self, array: &ArrayView, rows: usize) -> Result<()> {
        let nulls_are_empty = |strings: &Strings| {
            let is_empty = |row| strings.get(row).is_empty();
            array.nulls.as_ref().is_none_or(|nulls| (!nulls.inner()).set_indices().all(is_empty))
        };
        match &array.shape {
            ArrayShape::Strings(strings @ Strings::Plain(offsets, bytes))
                if rows >= SMALL_ARRAY && nulls_are_empty(strings) =>
            {
                let (start, end) = (offsets.range(0).start, offsets.range(rows - 1).end);
                self.check_room(end - start)?;
                match offsets {
                    Offsets::Small(offsets) => self.share(offsets.clone(), bytes.clone()),
                    Offsets::Large(offsets) => {
                        let from_zero = offsets.iter().map(|&offset| (offset as usize - start) as i32);
                        self.share(from_zero.collect(), bytes.slice(start));
                    }
                }
            }
            ArrayShape::Strings(strings) => {
                // The view of a NULL may point anywhere.
                let is_null = |row| array.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                let length = |row| if is_null(row) { 0 } else { strings.length(row) };
                self.reserve(rows, (0..rows).map(length).sum())?;
                for row in 0..rows {
                    let (onward, length) = if is_null(row) { (&[][..], 0) } else { strings.locate(row) };
                    self.push(onward, length);
                }
            }
            ArrayShape::Fixed(Fixed { bytes, width }) => {
                self.reserve(rows, rows * width)?;
                (0..rows).for_each(|row| self.push(&bytes[row * width..], *width));
            }
            _ => return Err(Error::Invalid("the values are not strings".into())),
        }
        Ok(())
    }

    fn check_room(&self, bytes: usize) -> Result<()> {
        let total = (self.list.bytes + self.bytes.len()).saturating_add(bytes);
        if total as u64 > MAX_COLUMN_BYTES { Err(too_large()) } else { Ok(()) }
    }

    /// Makes room for an array's strings. A large array starts a chunk, so that growing copies little.
    fn reserve(&mut self, rows: usize, bytes: usize) -> Result<()> {
        self.check_room(bytes)?;
        if rows >= SMALL_ARRAY {
            self.close_chunk();
        }
        self.offsets.reserve(rows + 1);
        self.bytes.reserve(bytes + SHORT);
        Ok(())
    }

    fn close_chunk(&mut self) {
        if !self.offsets.is_empty() {
            self.offsets.push(self.bytes.len() as i32);
            let (offsets, bytes) = (std::mem::take(&mut self.offsets), std::mem::take(&mut self.bytes));
            self.share(offsets.into(), Buffer::from_vec(bytes));
        }
    }

    /// Adds a chunk after the strings that were copied so far.
    fn share(&mut self, offsets: ScalarBuffer<i32>, bytes: Buffer) {
        self.close_chunk();
        let chunk = Chunk { first: self.list.count, offsets, bytes };
        self.list.count += chunk.strings().len();
        self.list.bytes += chunk.strings().bytes().len();
        self.list.chunks.push(chunk);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Array, LargeStringArray, StringArray, StringViewArray};
    use arrow_buffer::NullBuffer;

    use super::*;

    fn numbers(rows: usize) -> impl Iterator<Item = String> {
        (0..rows).map(|row| row.to_string().repeat(row % 20))
    }

    fn strings_of(list: &StringList) -> Vec<String> {
        (0..list.len()).map(|row| String::from_utf8(list.get(row).to_vec()).unwrap()).collect()
    }

    #[test]
    fn large_arrays_are_not_copied() {
        let (small, large) =
            (StringArray::from_iter_values(numbers(3000)), LargeStringArray::from_iter_values(numbers(3000)));
        let arrays: [(ArrayRef, _); 2] = [
            (Arc::new(small.slice(7, 2000)), small.value(7)),
            (Arc::new(large.slice(7, 2000)), large.value(7)),
        ];
        for (array, first) in arrays {
            let list = StringList::of(&[array]).unwrap();
            assert_eq!(list.get(0).as_ptr(), first.as_ptr());
            assert_eq!(strings_of(&list), numbers(2007).skip(7).collect::<Vec<_>>());
        }
    }

    #[test]
    fn small_arrays_are_joined_and_keep_their_place() {
        let plain = StringArray::from_iter_values(numbers(5000));
        let views = StringViewArray::from_iter_values(numbers(5000));
        for array in [&plain as &dyn Array, &views] {
            let cuts = [0, 3, 3, 10, 2000, 2001, 2500, 5000];
            let list = StringList::of(
                &cuts.windows(2).map(|cut| array.slice(cut[0], cut[1] - cut[0])).collect::<Vec<_>>(),
            )
            .unwrap();
            assert!(list.slices().count() <= 4);
            assert_eq!(strings_of(&list), numbers(5000).collect::<Vec<_>>());
            assert_eq!(list.copy_bytes(20..list.bytes() + 9), plain.value_data()[20..]);
        }
    }

    #[test]
    fn bytes_under_a_null_are_left_out() {
        let (offsets, bytes, _) = StringArray::from_iter_values(numbers(2000)).into_parts();
        let nulls: NullBuffer = (0..2000).map(|row| row != 1501).collect();
        let list = StringList::of(&[Arc::new(StringArray::new(offsets, bytes, Some(nulls)))]).unwrap();
        assert_eq!((list.get(1501), list.get(1502)), (&b""[..], &b"15021502"[..]));
    }
}
