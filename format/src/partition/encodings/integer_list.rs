//! Integers on their way into an encoding.
//!
//! Encoders work on 64 bits, but a column is widened only a block at a time, so that the copy stays in the nearest
//! cache.

use std::borrow::Cow;
use std::ops::Range;

use crate::partition::BLOCK;
use crate::processor::vectorised;

#[derive(Clone, Copy)]
pub enum IntegerList<'a> {
    Wide(&'a [i64]),
    /// A dictionary's codes.
    Codes(&'a [u16]),
    Offsets(&'a [u32]),
    /// This many values. The function writes those from some row on.
    Computed(usize, &'a dyn Fn(usize, &mut [i64])),
}

impl<'a> IntegerList<'a> {
    pub fn len(self) -> usize {
        match self {
            Self::Wide(values) => values.len(),
            Self::Codes(values) => values.len(),
            Self::Offsets(values) => values.len(),
            Self::Computed(count, _) => count,
        }
    }

    pub fn get(self, row: usize) -> i64 {
        let mut value = [0];
        self.fill(row, &mut value);
        value[0]
    }

    /// Visits the values a block at a time.
    pub fn for_each_block(self, mut visit: impl FnMut(&[i64])) {
        if let Self::Wide(values) = self {
            return values.chunks(BLOCK).for_each(visit);
        }
        let mut room = [0; BLOCK];
        for start in (0..self.len()).step_by(BLOCK) {
            let block = &mut room[..BLOCK.min(self.len() - start)];
            self.fill(start, block);
            visit(block);
        }
    }

    pub fn slice(self, rows: Range<usize>) -> Cow<'a, [i64]> {
        if let Self::Wide(values) = self {
            return values[rows].into();
        }
        let mut values = vec![0; rows.len()];
        self.fill(rows.start, &mut values);
        values.into()
    }

    pub fn whole(self) -> Cow<'a, [i64]> {
        self.slice(0..self.len())
    }

    fn fill(self, start: usize, out: &mut [i64]) {
        fn widen<T: Copy + Into<i64>>(values: &[T], out: &mut [i64]) {
            vectorised(
                #[inline(always)]
                || {
                    for (wide, &value) in out.iter_mut().zip(values) {
                        *wide = value.into();
                    }
                },
            );
        }
        match self {
            Self::Wide(values) => widen(&values[start..], out),
            Self::Codes(values) => widen(&values[start..], out),
            Self::Offsets(values) => widen(&values[start..], out),
            Self::Computed(_, fill) => fill(start, out),
        }
    }
}

impl<'a> From<&'a [i64]> for IntegerList<'a> {
    fn from(values: &'a [i64]) -> Self {
        Self::Wide(values)
    }
}

impl<'a> From<&'a Vec<i64>> for IntegerList<'a> {
    fn from(values: &'a Vec<i64>) -> Self {
        Self::Wide(values)
    }
}
