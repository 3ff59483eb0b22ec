//! Keys as bytes that sort as their values do, column by column, with NULL last.
//!
//! No value's bytes begin another's. So the keys that start with some values are those from the values' bytes up to the
//! same bytes followed by [`AFTER_ALL`].

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::Bound;
use super::array_view::{ArrayShape, ArrayView, canonical};
use super::bound::with_integers;
use crate::{Error, Result};

const BYTES: u8 = 0x01;
const FLOAT: u8 = 0x02;
/// An integer starts with this, plus the length of a positive one, or less one more than the length of a negative one.
const ZERO: u8 = 0x80;
/// The bytes of NULL.
pub const NULL_KEY: u8 = 0xfe;
/// A byte that is greater than the first byte of any value.
pub const AFTER_ALL: u8 = 0xff;

/// Whether values of the type can be sorted.
pub fn has_order(data_type: &DataType) -> bool {
    !(data_type.is_nested() || matches!(data_type, DataType::Interval(_) | DataType::Decimal256(..)))
}

/// The sort keys of some rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SortKeys {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl SortKeys {
    /// No keys, with room for this many short ones.
    pub fn with_capacity(keys: usize) -> Self {
        Self { bytes: Vec::with_capacity(24 * keys), ends: Vec::with_capacity(keys) }
    }

    /// The key of each row of `columns`.
    pub fn of(columns: &[ArrayRef]) -> Result<Self> {
        let mut keys = Self::default();
        keys.extend(columns).map(|()| keys)
    }

    /// Adds the key of each row of `columns`.
    pub fn extend(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let rows = columns.first().map_or(0, |column| column.len());
        if columns.iter().any(|column| column.len() != rows || !has_order(column.data_type())) {
            return Err(Error::Invalid("the columns of a key differ in length, or have no order".into()));
        }
        let views = columns.iter().map(|column| Ok((ArrayView::new(column)?, column.data_type())));
        let views = views.collect::<Result<Vec<_>>>()?;
        self.ends.reserve(rows);
        self.bytes.reserve(rows * 24);
        for row in 0..rows {
            for (view, data_type) in &views {
                put_value(view, data_type, row, &mut self.bytes);
            }
            self.ends.push(self.bytes.len());
        }
        Ok(())
    }

    /// Adds one key.
    #[inline]
    pub fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
    }

    /// Forgets the keys, and keeps their memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    /// How many keys there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The key of a row.
    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    /// The keys, row by row.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// How many of the keys, which must ascend, are less than `key`.
    pub fn rank(&self, key: &[u8]) -> usize {
        let Range { mut start, mut end } = 0..self.len();
        while start < end {
            let middle = start.midpoint(end);
            if self.get(middle) < key { start = middle + 1 } else { end = middle }
        }
        start
    }

    /// The rows in the order of their keys. Those with equal keys keep their order.
    pub fn order(&self) -> Vec<u32> {
        // Most comparisons are settled by eight bytes from where the keys begin to differ, with no visit to the keys.
        let Some(first) = self.iter().next() else { return Vec::new() };
        let shared = self.iter().fold(first.len(), |shared, key| shared_bytes(&first[..shared], key));
        let head = |key: &[u8]| {
            let (mut head, rest) = ([0; 8], &key[shared..key.len().min(shared + 8)]);
            head[..rest.len()].copy_from_slice(rest);
            u64::from_be_bytes(head)
        };
        let mut rows: Vec<(u64, u32)> = self.iter().map(head).zip(0..).collect();
        rows.sort_unstable();
        for tied in rows.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
            tied.sort_by_key(|(_, row)| self.get(*row as usize));
        }
        rows.into_iter().map(|(_, row)| row).collect()
    }
}

/// How many bytes both start with.
#[inline]
pub(crate) fn shared_bytes(first: &[u8], second: &[u8]) -> usize {
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}

impl Bound {
    /// Appends the value as it stands in a sort key.
    pub fn put_sort_key(&self, out: &mut Vec<u8>) {
        match self {
            Self::Int(value) => put_integer(*value, out),
            Self::Float(value) => put_float(canonical(*value), out),
            Self::Bytes(value) => put_bytes(value, out),
        }
    }
}

#[inline]
fn put_value(column: &ArrayView, data_type: &DataType, row: usize, out: &mut Vec<u8>) {
    match (&column.shape, data_type) {
        _ if column.is_null(row) => out.push(NULL_KEY),
        (ArrayShape::Boolean(values), _) => put_integer(values.value(row).into(), out),
        (ArrayShape::Float(values), _) => put_float(values.float(row), out),
        (ArrayShape::Strings(values), _) => put_bytes(values.get(row), out),
        (ArrayShape::Fixed(values), DataType::FixedSizeBinary(_)) => put_bytes(values.get(row), out),
        (ArrayShape::Fixed(fixed), _) => {
            let value = with_integers!(data_type, fixed, values => Some(Bound::int(values[row])));
            if let Some(Bound::Int(value)) = value {
                put_integer(value, out);
            }
        }
        _ => {}
    }
}

#[inline]
fn put_integer(value: i128, out: &mut Vec<u8>) {
    let magnitude = if value < 0 { !value } else { value };
    let length = (i128::BITS - magnitude.leading_zeros()).div_ceil(8) as u8;
    out.push(if value < 0 { ZERO - 1 - length } else { ZERO + length });
    out.extend_from_slice(&value.to_be_bytes()[usize::from(16 - length)..]);
}

#[inline]
fn put_float(value: f64, out: &mut Vec<u8>) {
    let bits = value.to_bits();
    out.push(FLOAT);
    out.extend_from_slice(&(if value.is_sign_negative() { !bits } else { bits | 1 << 63 }).to_be_bytes());
}

/// A zero ends the value, so the bytes 0 and 1 within it become 1, 1 and 1, 2.
#[inline]
fn put_bytes(value: &[u8], out: &mut Vec<u8>) {
    out.push(BYTES);
    if value.iter().fold(u8::MAX, |least, byte| least.min(*byte)) > 1 {
        out.extend_from_slice(value);
    } else {
        for &byte in value {
            if byte > 1 { out.push(byte) } else { out.extend([1, byte + 1]) }
        }
    }
    out.push(0);
}
