//! The least and greatest values of some rows, by which a scan skips them unread.

use std::cmp::Ordering;

use arrow_array::Array;
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::DataType;
use bytes::Bytes;
use half::f16;

use super::array_view::{ArrayShape, ArrayView, Fixed, Offsets, Strings, canonical};
use super::bound::{Bound, ordered, with_integers};
use crate::Result;
use crate::processor::vectorised;
use crate::wire::{Cursor, Wire};

/// The length to which byte bounds are cut.
const BOUND_BYTES: usize = 32;

/// How much of a string is compared as a number.
const PREFIX_BYTES: usize = size_of::<u128>();

/// What is known about some rows of one column: `min <= value <= max` for every value that isn't NULL.
#[derive(Clone, Debug, PartialEq)]
pub struct Stats {
    /// How many rows there are.
    pub rows: u32,
    /// How many of them are NULL.
    pub nulls: u32,
    /// No value is less than this. `None` if unknown.
    pub min: Option<Bound>,
    /// No value is greater than this. `None` if unknown.
    pub max: Option<Bound>,
}

type Bounds = (Bound, Option<Bound>);

impl Stats {
    /// The statistics of an array. Bounds are exact, except for strings longer than 32 bytes.
    pub fn of(array: &dyn Array) -> Self {
        let (rows, nulls) = (array.len(), array.logical_null_count());
        let column = ordered(array).filter(|_| nulls < rows);
        let (min, max) = column.and_then(|column| bounds(&column, array.data_type(), rows)).unzip();
        Self { rows: rows as u32, nulls: nulls as u32, min, max: max.flatten() }
    }

    /// The statistics of strings without NULLs, whose least and greatest are known.
    pub(crate) fn of_strings(rows: usize, least: &[u8], greatest: &[u8]) -> Self {
        let (min, max) = cut_bounds(least, greatest);
        Self { rows: rows as u32, nulls: 0, min: Some(min), max }
    }

    /// The statistics of both sets of rows together.
    pub fn merge(&self, other: &Self) -> Self {
        let outer = |mine: &Option<Bound>, theirs: &Option<Bound>, outward: Ordering| {
            // Rows that are all NULL have no bounds, yet leave nothing unknown.
            if other.nulls == other.rows {
                return mine.clone();
            }
            if self.nulls == self.rows {
                return theirs.clone();
            }
            let (mine, theirs) = (mine.as_ref()?, theirs.as_ref()?);
            Some(if theirs.compare(mine)? == outward { theirs } else { mine }.clone())
        };
        Self {
            rows: self.rows.saturating_add(other.rows),
            nulls: self.nulls.saturating_add(other.nulls),
            min: outer(&self.min, &other.min, Ordering::Less),
            max: outer(&self.max, &other.max, Ordering::Greater),
        }
    }
}

impl Wire for Stats {
    fn put(&self, out: &mut Vec<u8>) {
        self.rows.put(out);
        self.nulls.put(out);
        self.min.put(out);
        self.max.put(out);
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        let stats = Self { rows: input.get()?, nulls: input.get()?, min: input.get()?, max: input.get()? };
        if stats.nulls > stats.rows {
            return Err(input.corrupt("statistics count more NULLs than rows"));
        }
        Ok(stats)
    }
}

/// The bounds of a column that has at least one value.
fn bounds(column: &ArrayView, data_type: &DataType, rows: usize) -> Option<Bounds> {
    let nulls = column.nulls.as_ref();
    match (&column.shape, data_type) {
        (ArrayShape::Boolean(values), _) => {
            let (trues, valid) = match nulls {
                Some(nulls) => ((values & nulls.inner()).count_set_bits(), rows - nulls.null_count()),
                None => (values.count_set_bits(), rows),
            };
            Some((Bound::int(trues == valid), Some(Bound::int(trues > 0))))
        }
        (ArrayShape::Float(values), _) => Some(match values.width {
            2 => float_bounds(values, nulls, f16::to_f64),
            4 => float_bounds::<f32>(values, nulls, f64::from),
            _ => float_bounds::<f64>(values, nulls, f64::from),
        }),
        (ArrayShape::Strings(Strings::Plain(Offsets::Small(offsets), bytes)), _) => {
            let (offsets, bytes) = (&offsets[..], bytes.as_slice());
            let locate =
                |row: usize| (&bytes[offsets[row] as usize..], (offsets[row + 1] - offsets[row]) as usize);
            Some(string_bounds(rows, nulls, locate))
        }
        (ArrayShape::Strings(values), _) => Some(string_bounds(rows, nulls, |row| values.locate(row))),
        (ArrayShape::Fixed(Fixed { bytes, width }), DataType::FixedSizeBinary(_)) => {
            Some(string_bounds(rows, nulls, |row| (&bytes[row * width..], *width)))
        }
        (ArrayShape::Fixed(fixed), _) => {
            with_integers!(data_type, fixed, values => Some(int_bounds(values, nulls)))
        }
        _ => None,
    }
}

fn first_valid(nulls: Option<&NullBuffer>) -> usize {
    nulls.and_then(|nulls| nulls.valid_indices().next()).unwrap_or(0)
}

#[inline(always)]
fn fold_valid<T: Copy, A>(values: &[T], nulls: Option<&NullBuffer>, start: A, step: impl Fn(A, T) -> A) -> A {
    match nulls {
        Some(nulls) => nulls.valid_indices().map(|row| values[row]).fold(start, step),
        None => values.iter().copied().fold(start, step),
    }
}

fn int_bounds<T: Copy + Ord + Into<i128>>(values: &[T], nulls: Option<&NullBuffer>) -> Bounds {
    let first = values[first_valid(nulls)];
    let widened = |(min, max): (T, T), it: T| (min.min(it), max.max(it));
    let (min, max) = vectorised(
        #[inline(always)]
        || fold_valid(values, nulls, (first, first), widened),
    );
    (Bound::int(min), Some(Bound::int(max)))
}

fn float_bounds<T: ArrowNativeType>(
    values: &Fixed,
    nulls: Option<&NullBuffer>,
    widen: impl Fn(T) -> f64,
) -> Bounds {
    let start = (f64::INFINITY, f64::NEG_INFINITY, false);
    let (min, max, any_nan) = fold_valid(values.bytes.typed_data(), nulls, start, |(min, max, nan), it| {
        let it = widen(it);
        (if it < min { it } else { min }, if it > max { it } else { max }, nan | it.is_nan())
    });
    let only_nan = min > max;
    let bound = |value, is_nan| Bound::Float(canonical(if is_nan { f64::NAN } else { value }));
    (bound(min, only_nan), Some(bound(max, any_nan)))
}

/// For each length, the bits of a [`prefix`] that belong to the string.
const PREFIX_MASKS: [u128; PREFIX_BYTES + 1] = {
    let mut masks = [!0xff; PREFIX_BYTES + 1];
    let mut length = 0;
    while length < PREFIX_BYTES {
        masks[length] = !(u128::MAX >> (8 * length));
        length += 1;
    }
    masks
};

/// A number that sorts as the first `length` bytes of `onward` do: up to 15 of them, and then their count, or 16 if there
/// are more. Only such long strings can tie. The bytes beyond `length` allow one fixed-size load.
#[inline(always)]
fn prefix((onward, length): (&[u8], usize)) -> u128 {
    let head = onward.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; PREFIX_BYTES];
        padded[..onward.len()].copy_from_slice(onward);
        padded
    });
    let length = length.min(PREFIX_BYTES);
    u128::from_be_bytes(head) & PREFIX_MASKS[length] | length as u128
}

/// The least and the greatest of some strings.
#[inline(always)]
fn string_extremes<'a>(mut strings: impl Iterator<Item = (&'a [u8], usize)>) -> [&'a [u8]; 2] {
    let mut next = strings.next();
    let [mut min, mut max] = [next.unwrap_or_default(); 2];
    let bytes = |(onward, length): (&'a [u8], usize)| &onward[..length];
    while let Some(string) = next {
        if bytes(string) < bytes(min) {
            min = string;
        } else if bytes(string) > bytes(max) {
            max = string;
        }
        // One comparison passes over the strings whose prefixes show that they lie within.
        let low = prefix(min) + u128::from(min.1 >= PREFIX_BYTES);
        let count = (prefix(max) + u128::from(max.1 < PREFIX_BYTES)).saturating_sub(low);
        next = strings.find(|string| prefix(*string).wrapping_sub(low) >= count);
    }
    [min, max].map(bytes)
}

fn string_bounds<'a>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    locate: impl Fn(usize) -> (&'a [u8], usize),
) -> Bounds {
    let [min, max] = match nulls {
        Some(nulls) => string_extremes(nulls.valid_indices().map(locate)),
        None => string_extremes((0..rows).map(locate)),
    };
    cut_bounds(min, max)
}

fn cut_bounds(min: &[u8], max: &[u8]) -> Bounds {
    let min = Bytes::copy_from_slice(&min[..min.len().min(BOUND_BYTES)]);
    (Bound::Bytes(min), short_upper_bound(max).map(Bound::Bytes))
}

/// A string of at most [`BOUND_BYTES`] that is no less than `value`, if there is one.
fn short_upper_bound(value: &[u8]) -> Option<Bytes> {
    if value.len() <= BOUND_BYTES {
        return Some(Bytes::copy_from_slice(value));
    }
    let last = value[..BOUND_BYTES].iter().rposition(|&byte| byte < u8::MAX)?;
    let mut bound = value[..=last].to_vec();
    bound[last] += 1;
    Some(bound.into())
}
