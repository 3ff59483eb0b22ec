//! A scan under a join drops the rows that can have no partner, before it decodes their other columns.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int16Type, Int32Type, Int64Type};
use datafusion::common::ScalarValue;
use firndb::layer::planning::{Sieve, column_statistics, sieved};
use firndb::{Filter, Scan};
use parking_lot::Mutex;

use super::{BATCH_ROWS, Share, opener};
use crate::Result;

/// Keys get a bit for each value of their range if that takes no more bits than this, or than 64 for each key.
const FEW_BITS: u64 = 1 << 23;
/// Otherwise they are hashed to this many bits each, and about one stranger in so many passes.
const HASHED_BITS_PER_KEY: usize = 16;
/// A sieve that passes more than this share of the rows costs more than it saves.
const MOST_PASSING: f64 = 0.6;
/// Such a sieve is still tried on one batch in so many, since a table's parts may differ.
const RETRIED_ONE_IN: usize = 32;
/// Few of a sieved batch's rows are left, so it starts with more.
const SIEVED_BATCH_ROWS: usize = 4 * BATCH_ROWS;

/// Evaluates `$body` with `$values` as the array's values, and `$key` as a function from each to 64 bits.
macro_rules! with_keys {
    ($array:expr, $values:ident, $key:ident => $body:expr) => {
        with_keys!(@ $array, $values, $key, $body,
            (DataType::Int16, Int16Type, i64::from), (DataType::Int32, Int32Type, i64::from),
            (DataType::Int64, Int64Type, std::convert::identity::<i64>), (DataType::Date32, Date32Type, i64::from),
            (DataType::Decimal128(..), Decimal128Type, |value: i128| value as i64))
    };
    (@ $array:expr, $values:ident, $key:ident, $body:expr, $(($pattern:pat, $arrow:ty, $function:expr)),+) => {
        match $array.data_type() {
            $($pattern => {
                let ($values, $key) = (&$array.as_primitive::<$arrow>().values()[..], $function);
                Some($body)
            })+
            _ => None,
        }
    };
}

/// The keys on the side of a join that is read first. Until they are known, every row passes.
#[derive(Debug, Default)]
pub struct JoinKeys(OnceLock<KeyBits>);

#[derive(Debug)]
struct KeyBits {
    count: usize,
    least: i64,
    greatest: i64,
    span: u64,
    /// Whether `least` and `greatest` are the keys' own, and not those of their low 64 bits.
    has_bounds: bool,
    /// A key's bit is the top of its distance from `least` times `factor`. Where each value has a bit, these are 1 and 0.
    factor: u64,
    shift: u32,
    /// The last word is empty, and stands for all that lies outside the range.
    words: Vec<u64>,
}

impl KeyBits {
    /// A key outside the range gets a bit past all the words.
    #[inline]
    fn bit(&self, key: i64) -> usize {
        let distance = key.wrapping_sub(self.least) as u64;
        if distance > self.span {
            usize::MAX
        } else {
            (distance.wrapping_mul(self.factor) >> self.shift) as usize
        }
    }

    #[inline]
    fn may_have(&self, key: i64) -> bool {
        let bit = self.bit(key);
        self.words[(bit / 64).min(self.words.len() - 1)] >> (bit % 64) & 1 == 1
    }
}

impl JoinKeys {
    /// Whether keys of this type can be sieved.
    pub fn takes(data_type: &DataType) -> bool {
        use DataType::{Date32, Decimal128, Int16, Int32, Int64};
        matches!(data_type, Int16 | Int32 | Int64 | Date32 | Decimal128(..))
    }

    /// Makes the keys known. These must be all of them, in a type that it [takes](Self::takes).
    pub fn set(&self, arrays: &[ArrayRef]) {
        let (mut count, mut least, mut greatest) = (0, i64::MAX, i64::MIN);
        each_key(arrays, |key| (count, least, greatest) = (count + 1, least.min(key), greatest.max(key)));
        let span = if count == 0 { 0 } else { greatest.abs_diff(least) };
        let (bits, factor, shift) = if span < FEW_BITS.max(64 * count as u64) {
            (span as usize + 1, 1, 0)
        } else {
            let bits = (count * HASHED_BITS_PER_KEY).next_power_of_two().max(1 << 16);
            (bits, 0x9e37_79b9_7f4a_7c15, u64::BITS - bits.ilog2())
        };
        let has_bounds = count > 0 && arrays.iter().all(|keys| has_bounds(keys.data_type()));
        let words = vec![0; bits.div_ceil(64) + 1];
        let mut keys = KeyBits { count, least, greatest, span, has_bounds, factor, shift, words };
        each_key(arrays, |key| {
            let bit = keys.bit(key);
            keys.words[bit / 64] |= 1 << (bit % 64);
        });
        _ = self.0.set(keys);
    }

    /// A bit for each value, which is unset only if the value is surely no key.
    pub fn may_have(&self, array: &ArrayRef) -> BooleanBuffer {
        let found = self.0.get().and_then(|keys| {
            with_keys!(array, values, key => {
                let word = |values: &[_]| {
                    values.iter().rev().fold(0, |word, value| word << 1 | u64::from(keys.may_have(key(*value))))
                };
                BooleanBuffer::new(values.chunks(64).map(word).collect::<Vec<u64>>().into(), 0, values.len())
            })
        });
        match (found, array.nulls()) {
            (Some(found), Some(nulls)) => &found & nulls.inner(),
            (found, _) => found.unwrap_or_else(|| BooleanBuffer::new_set(array.len())),
        }
    }
}

fn has_bounds(data_type: &DataType) -> bool {
    data_type.is_signed_integer() || *data_type == DataType::Date32
}

fn each_key(arrays: &[ArrayRef], mut visit: impl FnMut(i64)) {
    for array in arrays {
        with_keys!(array, values, key => match array.nulls() {
            Some(nulls) => nulls.valid_indices().for_each(|row| visit(key(values[row]))),
            None => values.iter().for_each(|value| visit(key(*value))),
        });
    }
}

/// A join's keys as the test of one scan, with the counts that tell whether it pays.
struct KeySieve {
    keys: Arc<JoinKeys>,
    batches: AtomicUsize,
    tested: AtomicUsize,
    passed: AtomicUsize,
}

impl Sieve for KeySieve {
    fn is_useful(&self) -> bool {
        let is_selective =
            self.passed.load(Relaxed) as f64 <= self.tested.load(Relaxed) as f64 * MOST_PASSING;
        self.keys.0.get().is_some()
            && (is_selective || self.batches.fetch_add(1, Relaxed) % RETRIED_ONE_IN == RETRIED_ONE_IN - 1)
    }

    fn test(&self, array: &ArrayRef) -> BooleanBuffer {
        let found = self.keys.may_have(array);
        self.tested.fetch_add(found.len(), Relaxed);
        self.passed.fetch_add(found.count_set_bits(), Relaxed);
        found
    }
}

/// A column of a table, and the keys that a join will compare it with.
#[derive(Clone)]
pub(super) struct SievedColumn {
    pub name: String,
    pub data_type: DataType,
    pub keys: Arc<JoinKeys>,
}

/// The shares of a sieved scan. It is planned when its first batch is asked for, since the keys are known by then.
pub(super) fn open(scan: &Scan, columns: &[SievedColumn], count: usize) -> Vec<Share> {
    let opened: Arc<Mutex<Option<Vec<Share>>>> = Arc::default();
    let share = |_| {
        let (scan, columns, opened) = (scan.clone(), columns.to_vec(), Arc::clone(&opened));
        let take = move || -> Share {
            let mut opened = opened.lock();
            if opened.is_none() {
                match with_sieves(scan, &columns) {
                    Ok(scan) => *opened = Some(opener(scan)(count)),
                    Err(error) => return Box::new(std::iter::once(Err(error))),
                }
            }
            opened.as_mut().and_then(Vec::pop).unwrap_or_else(|| Box::new(std::iter::empty()))
        };
        Box::new(std::iter::once_with(take).flatten()) as Share
    };
    (0..count).map(share).collect()
}

fn with_sieves(mut scan: Scan, columns: &[SievedColumn]) -> Result<Scan> {
    let mut by_density = Vec::new();
    for column in columns {
        let (mut density, range) = (1.0, column_statistics(&scan, &column.name)?.range);
        if let Some((keys, (least, greatest))) = column.keys.0.get().zip(range) {
            let span = greatest.abs_diff(least) as f64 + 1.0;
            density = keys.count as f64 / span;
            if keys.has_bounds && (keys.span as f64) < span / 2.0 {
                scan = within_bounds(scan, column, keys)?;
            }
        }
        by_density.push((density, column));
    }
    by_density.sort_by(|a, b| a.0.total_cmp(&b.0));
    if by_density.first().is_some_and(|(density, _)| *density < MOST_PASSING) {
        scan = scan.batch_rows(SIEVED_BATCH_ROWS);
    }
    for (_, SievedColumn { name, keys, .. }) in by_density {
        let [batches, tested, passed] = [0; 3].map(AtomicUsize::new);
        scan = sieved(scan, name, Arc::new(KeySieve { keys: Arc::clone(keys), batches, tested, passed }))?;
    }
    Ok(scan)
}

/// The scan without the partitions and blocks that lie outside the keys' range.
fn within_bounds(scan: Scan, column: &SievedColumn, keys: &KeyBits) -> Result<Scan> {
    let bound =
        |key: i64| ScalarValue::from(key).cast_to(&column.data_type).and_then(|it| it.to_array()).ok();
    let bounds = bound(keys.least).zip(bound(keys.greatest)).filter(|_| has_bounds(&column.data_type));
    let Some((least, greatest)) = bounds else { return Ok(scan) };
    Ok(scan.filter(Filter::ge(&column.name, least).and(Filter::le(&column.name, greatest)))?)
}
