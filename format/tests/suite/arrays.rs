//! Seeded random arrays of every stored type, as awkward as Arrow allows.
//!
//! Every array, at any depth, may be a slice of a larger one, and what lies under a NULL is junk.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::*;
use arrow_buffer::{MutableBuffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use half::f16;
use rand::prelude::*;

/// Runs `case` for `count` seeds, or 50 times as many under `FIRN_LONG_TESTS`, and names a failing seed.
pub fn for_seeds(count: u64, case: impl Fn(&mut StdRng)) {
    struct Running(u64);
    impl Drop for Running {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failed with seed {}", self.0);
            }
        }
    }
    let factor = if std::env::var_os("FIRN_LONG_TESTS").is_some() { 50 } else { 1 };
    for seed in 0..count * factor {
        let running = Running(seed);
        case(&mut StdRng::seed_from_u64(running.0));
    }
}

/// A stored type with up to `depth` levels of lists, structs and maps.
pub fn random_type(rng: &mut StdRng, depth: u32) -> DataType {
    if depth == 0 || rng.random_bool(0.5) {
        return random_leaf_type(rng);
    }
    let field = |rng: &mut StdRng, name: &str| random_field(rng, name, depth - 1);
    match rng.random_range(0..5) {
        0 => DataType::List(field(rng, "item")),
        1 => DataType::LargeList(field(rng, "élément")),
        2 => DataType::FixedSizeList(field(rng, ""), rng.random_range(0..4)),
        3 => DataType::Struct((0..rng.random_range(0..4)).map(|i| field(rng, &format!("f{i}"))).collect()),
        _ => {
            let key_type = Some(random_type(rng, depth - 1)).filter(|it| !it.is_null());
            let key = Arc::new(Field::new("key", key_type.unwrap_or(DataType::Utf8), false));
            let pair = DataType::Struct([key, field(rng, "value")].into());
            DataType::Map(Arc::new(Field::new("entries", pair, false)), rng.random())
        }
    }
}

fn random_field(rng: &mut StdRng, name: &str, depth: u32) -> FieldRef {
    let data_type = random_type(rng, depth);
    let nullable = data_type.is_null() || rng.random_bool(0.7);
    let field = Field::new(name, data_type, nullable);
    Arc::new(if rng.random_bool(0.2) { field.with_metadata([("unit", "µm"), ("", "")]) } else { field })
}

fn random_leaf_type(rng: &mut StdRng) -> DataType {
    use DataType::*;
    use TimeUnit::*;
    let unit = one_of(rng, &[Second, Millisecond, Microsecond, Nanosecond]);
    let zone = one_of(rng, &[None, Some("UTC"), Some("+05:30"), Some("Europe/Zurich")]);
    let family: &[DataType] = match rng.random_range(0..10) {
        0 | 1 => &[Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64],
        2 => &[Float16, Float32, Float64],
        3 | 4 => &[Utf8, LargeUtf8, Utf8View],
        5 => &[Binary, LargeBinary, BinaryView, FixedSizeBinary(one_of(rng, &[0, 1, 3, 8, 16, 40]))],
        6 => &[Decimal32(9, 2), Decimal64(18, -3), Decimal128(15, 2), Decimal128(38, 10), Decimal256(76, 20)],
        7 => &[Date32, Date64, Duration(unit), Timestamp(unit, zone.map(Arc::from))],
        8 => &[Null, Boolean, Boolean],
        _ => &[
            Time32(Second),
            Time32(Millisecond),
            Time64(Microsecond),
            Time64(Nanosecond),
            Interval(IntervalUnit::YearMonth),
            Interval(IntervalUnit::DayTime),
            Interval(IntervalUnit::MonthDayNano),
        ],
    };
    one_of(rng, family)
}

/// An array whose values are constant, in runs, few, ascending or wild, so that every encoding gets its turn.
pub fn random_array(rng: &mut StdRng, data_type: &DataType, rows: usize) -> ArrayRef {
    sliced(rng, data_type, rows, true)
}

fn sliced(rng: &mut StdRng, data_type: &DataType, rows: usize, nullable: bool) -> ArrayRef {
    let (before, after) = (one_of(rng, &[0, 0, 1, 11]), one_of(rng, &[0, 0, 3]));
    let length = before + rows + after;
    let share = one_of(rng, &[None, None, None, Some(0.0), Some(0.02), Some(0.3), Some(0.95), Some(1.0)]);
    let nulls =
        share.filter(|_| nullable).map(|share| (0..length).map(|_| !rng.random_bool(share)).collect());
    whole(rng, data_type, length, nulls).slice(before, rows)
}

fn whole(rng: &mut StdRng, data_type: &DataType, rows: usize, nulls: Option<NullBuffer>) -> ArrayRef {
    let child =
        |rng: &mut StdRng, field: &Field, rows| sliced(rng, field.data_type(), rows, field.is_nullable());
    match data_type {
        DataType::Null => Arc::new(NullArray::new(rows)),
        DataType::Boolean => {
            Arc::new(BooleanArray::new(repeating(rng, rows, |rng| rng.random::<bool>()).into(), nulls))
        }
        DataType::List(item) => {
            let (offsets, items) = random_offsets(rng, rows);
            Arc::new(ListArray::new(item.clone(), offsets, child(rng, item, items), nulls))
        }
        DataType::LargeList(item) => {
            let (offsets, items) = random_offsets(rng, rows);
            Arc::new(LargeListArray::new(item.clone(), offsets, child(rng, item, items), nulls))
        }
        DataType::Map(pair, sorted) => {
            let (offsets, items) = random_offsets(rng, rows);
            let pairs = child(rng, pair, items).as_struct().clone();
            Arc::new(MapArray::new(pair.clone(), offsets, pairs, nulls, *sorted))
        }
        DataType::FixedSizeList(item, size) => {
            let items = child(rng, item, rows * *size as usize);
            Arc::new(
                FixedSizeListArray::try_new_with_length(item.clone(), *size, items, nulls, rows).unwrap(),
            )
        }
        DataType::Struct(fields) => {
            let children = fields.iter().map(|field| child(rng, field, rows)).collect();
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, rows).unwrap())
        }
        DataType::FixedSizeBinary(width) => {
            let value = |rng: &mut StdRng| (0..*width).map(|_| random_byte(rng)).collect::<Vec<_>>();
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

fn one_of<T: Clone>(rng: &mut StdRng, choices: &[T]) -> T {
    choices.choose(rng).unwrap().clone()
}

/// Values from `fresh`: all new, in runs, or drawn from a few.
fn repeating<T: Clone>(rng: &mut StdRng, rows: usize, mut fresh: impl FnMut(&mut StdRng) -> T) -> Vec<T> {
    match rng.random_range(0..4) {
        0 => {
            let few: Vec<T> = (0..one_of(rng, &[1, 2, 5, 70])).map(|_| fresh(rng)).collect();
            (0..rows).map(|_| one_of(rng, &few)).collect()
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
fn random_offsets<O: OffsetSizeTrait>(rng: &mut StdRng, rows: usize) -> (OffsetBuffer<O>, usize) {
    let longest = one_of(rng, &[0, 1, 3, 3, 5]);
    let mut offsets = vec![one_of(rng, &[0, 0, 2])];
    for row in 0..rows {
        offsets.push(offsets[row] + rng.random_range(0..=longest));
    }
    let items = offsets[rows] + one_of(rng, &[0, 0, 2]);
    (OffsetBuffer::new(offsets.into_iter().map(O::usize_as).collect()), items)
}

fn random_primitives(rng: &mut StdRng, data_type: &DataType, width: usize, rows: usize) -> MutableBuffer {
    let outliers = one_of(rng, &[0.0, 0.0, 0.01, 0.5]);
    let values = if data_type.is_floating() {
        random_float_bits(rng, width, rows, outliers)
    } else {
        random_integers(rng, width.min(16), rows, outliers)
    };
    let mut bytes = MutableBuffer::new(rows * width);
    for value in values {
        bytes.extend_from_slice(&value.to_le_bytes()[..width.min(16)]);
        if width == 32 {
            bytes.push(if rng.random_bool(outliers) { value.rotate_left(7) } else { value >> 127 });
        }
    }
    bytes
}

fn random_integers(rng: &mut StdRng, width: usize, rows: usize, outliers: f64) -> Vec<i128> {
    let max = i128::MAX >> (128 - 8 * width);
    let far = rng.random_range(!max..=max);
    let mut base = one_of(rng, &[0, 0, -100, far, !max, max - 50]);
    let wide = max >> rng.random_range(0..8 * width - 1);
    let spread = one_of(rng, &[1, 100, wide]);
    let ascending = rng.random_bool(0.3);
    repeating(rng, rows, |rng| {
        if rng.random_bool(outliers) {
            return one_of(rng, &[0, 1, -1, max, !max]);
        }
        let value = base.wrapping_add(rng.random_range(0..=spread));
        if ascending {
            base = value.wrapping_add(1);
        }
        value
    })
}

fn random_float_bits(rng: &mut StdRng, width: usize, rows: usize, outliers: f64) -> Vec<i128> {
    const ODD: [f64; 9] =
        [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, 5e-324];
    let divisor = one_of(rng, &[Some(1.0), Some(100.0), Some(7.0), None]);
    let bits = |value: f64| match width {
        2 => i128::from(f16::from_f64(value).to_bits()),
        4 => i128::from((value as f32).to_bits()),
        _ => i128::from(value.to_bits()),
    };
    repeating(rng, rows, |rng| match divisor {
        // All ones is a NaN with a payload.
        _ if rng.random_bool(outliers) => ODD.get(rng.random_range(0..=ODD.len())).map_or(-1, |&it| bits(it)),
        Some(divisor) => bits(f64::from(rng.random_range(-9_999..50_000)) / divisor),
        None => rng.random(),
    })
}

fn random_byte(rng: &mut StdRng) -> u8 {
    let any = rng.random();
    one_of(rng, &[0, 0xff, any])
}

fn random_strings(rng: &mut StdRng, data_type: &DataType, rows: usize) -> ArrayData {
    const WORDS: [&str; 10] =
        ["a", "b", "\0", " ", "é", "雪", "\u{10ffff}", "snow ", "carefully ", "glacier"];
    let is_text = matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
    // Shared prefixes that end around the lengths at which views, comparisons and bounds cut strings.
    let filler = one_of(rng, &[b'x', if is_text { 0 } else { 0xff }]);
    let prefix = vec![filler; one_of(rng, &[0, 0, 0, 0, 11, 15, 31, 40])];
    let (longest, numbered) = (one_of(rng, &[1, 3, 12]), rng.random_bool(0.2));
    let mut number = 0;
    let values = repeating(rng, rows, |rng| {
        let mut value = prefix.clone();
        number += 1;
        if numbered {
            value.extend(format!("{number:07}").bytes());
        }
        for _ in 0..if rng.random_ratio(1, 300) { 1500 } else { rng.random_range(0..=longest) } {
            if is_text {
                value.extend(one_of(rng, &WORDS).bytes());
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
