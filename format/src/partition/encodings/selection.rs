//! Which values of a sequence to decode.

use std::ops::Range;

/// Ascending ranges, none of them empty and no two of them touching.
#[derive(Default)]
pub struct Selection {
    ranges: Vec<Range<u32>>,
    len: usize,
}

impl Selection {
    pub fn one(range: Range<u32>) -> Self {
        std::iter::once(range).collect()
    }

    /// Adds a range that starts no earlier than the last one did.
    #[inline]
    pub fn push(&mut self, range: Range<u32>) {
        match self.ranges.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if range.start <= last.end => {
                self.len += range.end.saturating_sub(last.end) as usize;
                last.end = last.end.max(range.end);
            }
            _ => {
                self.len += range.len();
                self.ranges.push(range);
            }
        }
    }

    pub fn ranges(&self) -> &[Range<u32>] {
        &self.ranges
    }

    /// The number of values selected.
    pub fn len(&self) -> usize {
        self.len
    }

    /// From the first value selected to the last.
    pub fn span(&self) -> Option<Range<u32>> {
        Some(self.ranges.first()?.start..self.ranges.last()?.end)
    }
}

impl FromIterator<Range<u32>> for Selection {
    fn from_iter<I: IntoIterator<Item = Range<u32>>>(ranges: I) -> Self {
        let ranges = ranges.into_iter();
        let mut selection = Self { ranges: Vec::with_capacity(ranges.size_hint().0), len: 0 };
        ranges.for_each(|range| selection.push(range));
        selection
    }
}
