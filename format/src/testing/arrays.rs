//! Random arrays of every stored type, as awkward as Arrow allows.
//!
//! Every array, at any depth, may be a slice of a larger one, and what lies under a NULL is junk.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::*;
use arrow_buffer::{MutableBuffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};
use half::f16;
use rand::Rng;

use super::Choices;

/// An array whose values are constant, in runs, few, ascending or wild, so that every encoding gets its turn.
pub fn random_array(rng: &mut Choices, data_type: &DataType, rows: usize) -> ArrayRef {
    sliced(rng, data_type, rows, true)
}

/// A [`random_array`] that fits `field`, so with no NULL unless that allows it.
pub fn random_column(rng: &mut Choices, field: &Field, rows: usize) -> ArrayRef {
    sliced(rng, field.data_type(), rows, field.is_nullable())
}

fn sliced(rng: &mut Choices, data_type: &DataType, rows: usize, nullable: bool) -> ArrayRef {
    let (before, after) = (rng.one_of(&[0, 0, 1, 11]), rng.one_of(&[0, 0, 3]));
    let length = before + rows + after;
    let share = rng.one_of(&[None, None, None, Some(0.0), Some(0.02), Some(0.3), Some(0.95), Some(1.0)]);
    let nulls = share.filter(|_| nullable).map(|share| (0..length).map(|_| !rng.chance(share)).collect());
    whole(rng, data_type, length, nulls).slice(before, rows)
}

fn whole(rng: &mut Choices, data_type: &DataType, rows: usize, nulls: Option<NullBuffer>) -> ArrayRef {
    match data_type {
        DataType::Null => Arc::new(NullArray::new(rows)),
        DataType::Boolean => {
            Arc::new(BooleanArray::new(repeating(rng, rows, |rng| rng.random::<bool>()).into(), nulls))
        }
        DataType::List(item) => {
            let (offsets, items) = random_offsets(rng, rows);
            Arc::new(ListArray::new(item.clone(), offsets, random_column(rng, item, items), nulls))
        }
        DataType::LargeList(item) => {
            let (offsets, items) = random_offsets(rng, rows);
            Arc::new(LargeListArray::new(item.clone(), offsets, random_column(rng, item, items), nulls))
        }
        DataType::Map(pair, sorted) => {
            let (offsets, items) = random_offsets(rng, rows);
            let pairs = random_column(rng, pair, items).as_struct().clone();
            Arc::new(MapArray::new(pair.clone(), offsets, pairs, nulls, *sorted))
        }
        DataType::FixedSizeList(item, size) => {
            let items = random_column(rng, item, rows * *size as usize);
            Arc::new(
                FixedSizeListArray::try_new_with_length(item.clone(), *size, items, nulls, rows).unwrap(),
            )
        }
        DataType::Struct(fields) => {
            let children = fields.iter().map(|field| random_column(rng, field, rows)).collect();
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, rows).unwrap())
        }
        DataType::FixedSizeBinary(width) => {
            let value = |rng: &mut Choices| (0..*width).map(|_| random_byte(rng)).collect::<Vec<_>>();
            let bytes = repeating(rng, rows, value).concat();
            Arc::new(FixedSizeBinaryArray::try_new_with_len(*width, bytes.into(), nulls, rows).unwrap())
        }
        _ => {
            let values = match data_type.primitive_width() {
                Some(width) => {
                    let bytes = random_primitives(rng, data_type, width, rows);
                    ArrayData::builder(data_type.clone()).len(rows).add_buffer(bytes.into())
                }
                None => random_strings(rng, data_type, rows).into_builder(),
            };
            make_array(values.nulls(nulls).build().unwrap())
        }
    }
}

/// Values from `fresh`: all new, in runs, or drawn from a few.
fn repeating<T: Clone>(rng: &mut Choices, rows: usize, mut fresh: impl FnMut(&mut Choices) -> T) -> Vec<T> {
    match rng.below(4) {
        0 => {
            let few: Vec<T> = (0..rng.one_of(&[1, 2, 5, 70])).map(|_| fresh(rng)).collect();
            (0..rows).map(|_| rng.one_of(&few)).collect()
        }
        1 => {
            let mut values = Vec::new();
            while values.len() < rows {
                values.resize(rows.min(values.len() + rng.random_range(1..100)), fresh(rng));
            }
            values
        }
        _ => (0..rows).map(|_| fresh(rng)).collect(),
    }
}

/// Offsets that need not start at zero, and a number of items that they need not exhaust.
fn random_offsets<O: OffsetSizeTrait>(rng: &mut Choices, rows: usize) -> (OffsetBuffer<O>, usize) {
    let longest = rng.one_of(&[0, 1, 3, 3, 5]);
    let mut offsets = vec![rng.one_of(&[0, 0, 2])];
    for row in 0..rows {
        offsets.push(offsets[row] + rng.random_range(0..=longest));
    }
    let items = offsets[rows] + rng.one_of(&[0, 0, 2]);
    (OffsetBuffer::new(offsets.into_iter().map(O::usize_as).collect()), items)
}

fn random_primitives(rng: &mut Choices, data_type: &DataType, width: usize, rows: usize) -> MutableBuffer {
    let outliers = rng.one_of(&[0.0, 0.0, 0.01, 0.5]);
    let values = if data_type.is_floating() {
        random_float_bits(rng, width, rows, outliers)
    } else {
        random_integers(rng, width.min(16), rows, outliers)
    };
    let mut bytes = MutableBuffer::new(rows * width);
    for value in values {
        bytes.extend_from_slice(&value.to_le_bytes()[..width.min(16)]);
        if width == 32 {
            bytes.push(if rng.chance(outliers) { value.rotate_left(7) } else { value >> 127 });
        }
    }
    bytes
}

fn random_integers(rng: &mut Choices, width: usize, rows: usize, outliers: f64) -> Vec<i128> {
    let max = i128::MAX >> (128 - 8 * width);
    let far = rng.random_range(!max..=max);
    let mut base = rng.one_of(&[0, 0, -100, far, !max, max - 50]);
    let wide = max >> rng.random_range(0..8 * width - 1);
    let spread = rng.one_of(&[1, 100, wide]);
    let ascending = rng.chance(0.3);
    repeating(rng, rows, |rng| {
        if rng.chance(outliers) {
            return rng.one_of(&[0, 1, -1, max, !max]);
        }
        let value = base.wrapping_add(rng.random_range(0..=spread));
        if ascending {
            base = value.wrapping_add(1);
        }
        value
    })
}

fn random_float_bits(rng: &mut Choices, width: usize, rows: usize, outliers: f64) -> Vec<i128> {
    const ODD: [f64; 9] =
        [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, 5e-324];
    let divisor = rng.one_of(&[Some(1.0), Some(100.0), Some(7.0), None]);
    let bits = |value: f64| match width {
        2 => i128::from(f16::from_f64(value).to_bits()),
        4 => i128::from((value as f32).to_bits()),
        _ => i128::from(value.to_bits()),
    };
    repeating(rng, rows, |rng| match divisor {
        // All ones is a NaN with a payload.
        _ if rng.chance(outliers) => ODD.get(rng.random_range(0..=ODD.len())).map_or(-1, |&it| bits(it)),
        Some(divisor) => bits(f64::from(rng.random_range(-9_999..50_000)) / divisor),
        None => rng.random(),
    })
}

fn random_byte(rng: &mut Choices) -> u8 {
    let any = rng.random();
    rng.one_of(&[0, 0xff, any])
}

fn random_strings(rng: &mut Choices, data_type: &DataType, rows: usize) -> ArrayData {
    const WORDS: [&str; 10] =
        ["a", "b", "\0", " ", "é", "雪", "\u{10ffff}", "snow ", "carefully ", "glacier"];
    let is_text = matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
    // Shared prefixes that end around the lengths at which views, comparisons and bounds cut strings.
    let filler = rng.one_of(&[b'x', if is_text { 0 } else { 0xff }]);
    let prefix = vec![filler; rng.one_of(&[0, 0, 0, 0, 11, 15, 31, 40])];
    let (longest, numbered) = (rng.one_of(&[1, 3, 12]), rng.chance(0.2));
    let mut number = 0;
    let values = repeating(rng, rows, |rng| {
        let mut value = prefix.clone();
        number += 1;
        if numbered {
            value.extend(format!("{number:07}").bytes());
        }
        for _ in 0..if rng.chance(1.0 / 300.0) { 1500 } else { rng.random_range(0..=longest) } {
            if is_text {
                value.extend(rng.one_of(&WORDS).bytes());
            } else {
                value.push(random_byte(rng));
            }
        }
        value
    });
    let texts = values.iter().map(|value| str::from_utf8(value).unwrap());
    match data_type {
        DataType::Utf8 => StringArray::from_iter_values(texts).into(),
        DataType::LargeUtf8 => LargeStringArray::from_iter_values(texts).into(),
        DataType::Utf8View => StringViewArray::from_iter_values(texts).into(),
        DataType::Binary => BinaryArray::from_iter_values(&values).into(),
        DataType::LargeBinary => LargeBinaryArray::from_iter_values(&values).into(),
        DataType::BinaryView => BinaryViewArray::from_iter_values(&values).into(),
        other => panic!("{other} is not a stored type"),
    }
}
