//! Types, bounds, equality and hashes, against a slow and obvious model of values.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::*;
use arrow_schema::{DataType, Field, TimeUnit, UnionFields, UnionMode};
use firndb_format::testing::{drawn, for_all, random_array, random_type};
use firndb_format::values::{Bound, MAX_NESTING, Stats, hash_keys, not_distinct, plain_bytes, stored_type};
use proptest::prelude::Strategy;

/// Arrays of any type with up to `depth` levels of nesting.
pub fn arrays(depth: u32, rows: usize) -> impl Strategy<Value = ArrayRef> {
    drawn(move |rng| {
        let data_type = random_type(rng, depth);
        random_array(rng, &data_type, rows)
    })
}

/// Text that is the same exactly for values that are not distinct.
fn model(array: &dyn Array, row: usize) -> String {
    let all = |items: &dyn Array| format!("{:?}", models(items));
    let float = |value: f64| if value == 0.0 { "0".into() } else { value.to_string() };
    match array.data_type() {
        _ if array.data_type().is_null() || array.is_null(row) => "NULL".into(),
        DataType::Boolean => array.as_boolean().value(row).to_string(),
        DataType::Float16 => float(array.as_primitive::<Float16Type>().value(row).into()),
        DataType::Float32 => float(array.as_primitive::<Float32Type>().value(row).into()),
        DataType::Float64 => float(array.as_primitive::<Float64Type>().value(row)),
        DataType::List(_) => all(&array.as_list::<i32>().value(row)),
        DataType::LargeList(_) => all(&array.as_list::<i64>().value(row)),
        DataType::FixedSizeList(..) => all(&array.as_fixed_size_list().value(row)),
        DataType::Map(..) => all(&array.as_map().value(row)),
        DataType::Struct(_) => {
            format!("{:?}", array.as_struct().columns().iter().map(|it| model(it, row)).collect::<Vec<_>>())
        }
        _ => downcast_primitive_array! {
            array => format!("{:?}", array.value(row)),
            _ => format!("{:?}", bytes(array, row)),
        },
    }
}

fn models(array: &dyn Array) -> Vec<String> {
    (0..array.len()).map(|row| model(array, row)).collect()
}

fn bytes(array: &dyn Array, row: usize) -> &[u8] {
    match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().value(row).as_bytes(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(row).as_bytes(),
        DataType::Utf8View => array.as_string_view().value(row).as_bytes(),
        DataType::Binary => array.as_binary::<i32>().value(row),
        DataType::LargeBinary => array.as_binary::<i64>().value(row),
        DataType::BinaryView => array.as_binary_view().value(row),
        _ => array.as_fixed_size_binary().value(row),
    }
}

fn list_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

#[test]
fn stored_types_stay_as_they_are() {
    for_all(500, drawn(|rng| random_type(rng, 3)), |data_type| {
        assert_eq!(stored_type(&data_type).unwrap(), data_type);
    });
}

#[test]
fn dictionaries_and_runs_become_their_values_at_any_depth() {
    let dictionary = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
    let runs = DataType::RunEndEncoded(
        Field::new("run_ends", DataType::Int32, false).into(),
        Field::new("values", list_of(dictionary), true).into(),
    );
    let record = |data_type| {
        DataType::Struct(vec![Field::new("tags", data_type, false).with_metadata([("a", "b")])].into())
    };
    assert_eq!(stored_type(&record(runs)).unwrap(), record(list_of(DataType::Utf8)));
}

#[test]
fn types_that_arrow_or_firn_cannot_hold_are_refused_by_name() {
    let huge = DataType::new_fixed_size_list(DataType::Int64, i32::MAX, true);
    for data_type in [
        DataType::Union(UnionFields::empty(), UnionMode::Dense),
        DataType::ListView(Field::new_list_field(DataType::Int8, true).into()),
        DataType::Time32(TimeUnit::Nanosecond),
        DataType::Time64(TimeUnit::Second),
        DataType::Decimal128(39, 0),
        DataType::Decimal32(0, 0),
        DataType::FixedSizeBinary(-1),
        DataType::new_fixed_size_list(DataType::Null, -1, true),
        DataType::Map(Field::new("entries", DataType::Int8, false).into(), false),
        huge,
    ] {
        let message = stored_type(&list_of(data_type.clone())).unwrap_err().to_string();
        assert!(message.contains(&data_type.to_string()), "{message}");
    }
}

#[test]
fn nesting_is_limited() {
    let deepest = (0..MAX_NESTING).fold(DataType::Int8, |item, _| list_of(item));
    assert_eq!(stored_type(&deepest).unwrap(), deepest);
    assert!(stored_type(&list_of(deepest)).unwrap_err().to_string().contains("64 levels"));
}

#[test]
fn equality_and_hashes_agree_with_the_model() {
    let pairs = drawn(|rng| {
        let (data_type, is_other) = (random_type(rng, 2), rng.chance(0.5));
        let left = random_array(rng, &data_type, 24);
        (if is_other { random_array(rng, &data_type, 16) } else { left.slice(5, 16) }, left, data_type)
    });
    for_all(600, pairs, |(right, left, data_type)| {
        let same = not_distinct(&left, &right).unwrap();
        let (left_models, right_models) = (models(&left), models(&right));
        let (left_hashes, right_hashes) = (hash_keys(&[left]).unwrap(), hash_keys(&[right]).unwrap());
        for (i, a) in left_models.iter().enumerate() {
            for (j, b) in right_models.iter().enumerate() {
                assert_eq!(same(i, j), a == b, "{data_type}: {a} and {b}");
                assert_eq!(left_hashes[i] == right_hashes[j], a == b, "{data_type}: {a} and {b}");
            }
        }
    });
}

#[test]
fn keys_of_several_columns_hash_apart() {
    let grid = |cell: fn(i32) -> i32| Arc::new(Int32Array::from_iter_values((0..10_000).map(cell))) as _;
    let hashes = hash_keys(&[grid(|it| it / 100), grid(|it| it % 100)]).unwrap();
    assert_eq!(hashes.iter().collect::<HashSet<_>>().len(), 10_000);
}

/// Key indexes on disk hold these hashes, and `SPEC.md` gives them as examples.
#[test]
fn hashes_are_those_of_the_specification() {
    let number: ArrayRef = Arc::new(Int64Array::from(vec![Some(1), None]));
    let text: ArrayRef = Arc::new(StringArray::from(vec!["firn", ""]));
    assert_eq!(
        hash_keys(std::slice::from_ref(&number)).unwrap(),
        [0xe4d9_7177_1b65_2c20, 0x1df4_45a5_c602_2926]
    );
    assert_eq!(hash_keys(&[number, text]).unwrap(), [0xf9c4_a2fb_7601_a8b2, 0x75ac_f9f1_1153_34dc]);
}

#[test]
fn mismatched_arrays_are_refused() {
    let (one, two) = (new_null_array(&DataType::Int32, 1), new_null_array(&DataType::Int64, 2));
    assert!(not_distinct(&one, &two).is_err());
    assert!(hash_keys(&[one, two]).is_err());
}

#[test]
fn a_bound_is_the_exact_value() {
    for_all(500, arrays(1, 20), |array| {
        let data_type = array.data_type().clone();
        let unordered = data_type.is_nested()
            || matches!(data_type, DataType::Null | DataType::Interval(_) | DataType::Decimal256(..));
        for (row, expected) in models(&array).into_iter().enumerate() {
            let found = match Bound::of(&array, row) {
                Some(Bound::Int(value)) if data_type == DataType::Boolean => (value == 1).to_string(),
                Some(Bound::Int(value)) => value.to_string(),
                Some(Bound::Float(value)) => value.to_string(),
                Some(Bound::Bytes(value)) => format!("{:?}", &value[..]),
                None => "NULL".into(),
            };
            assert_eq!(found, if unordered { "NULL" } else { &expected }, "{data_type}");
        }
    });
}

#[test]
fn zeros_are_equal_and_nan_is_greatest() {
    let compare = |a, b| Bound::Float(a).compare(&Bound::Float(b));
    assert_eq!(compare(-0.0, 0.0), Some(Ordering::Equal));
    assert_eq!(compare(-f64::NAN, f64::NAN), Some(Ordering::Equal));
    assert_eq!(compare(-f64::NAN, f64::INFINITY), Some(Ordering::Greater));
    assert_eq!(Bound::Int(0).compare(&Bound::Float(0.0)), None);
}

#[test]
fn statistics_bound_every_value_as_tightly_as_they_can() {
    let cut_arrays = drawn(|rng| {
        let (data_type, rows) = (random_type(rng, 0), rng.below(50));
        (rng.below(rows + 1), random_array(rng, &data_type, rows))
    });
    for_all(2000, cut_arrays, |(cut, array)| {
        let (data_type, rows) = (array.data_type(), array.len());
        let stats = Stats::of(&array);
        assert_eq!((stats.rows as usize, stats.nulls as usize), (rows, array.logical_null_count()));

        let mut values: Vec<_> = (0..rows).filter_map(|row| Bound::of(&array, row)).collect();
        values.sort_by(|a, b| a.compare(b).unwrap());
        match values.first() {
            Some(Bound::Bytes(least)) if least.len() > 32 => {
                assert_eq!(stats.min, Some(Bound::Bytes(least.slice(..32))));
            }
            least => assert_eq!(stats.min.as_ref(), least),
        }
        match (values.last(), &stats.max) {
            (Some(Bound::Bytes(greatest)), Some(Bound::Bytes(max))) if greatest.len() > 32 => {
                assert!(max > greatest && max.len() <= 32 && greatest.starts_with(&max[..max.len() - 1]));
            }
            (Some(Bound::Bytes(greatest)), None) => assert_eq!(greatest[..32], [0xff; 32]),
            (greatest, max) => assert_eq!(max.as_ref(), greatest),
        }

        let merged = Stats::of(&array.slice(0, cut)).merge(&Stats::of(&array.slice(cut, rows - cut)));
        assert_eq!((merged.rows, merged.nulls, &merged.min), (stats.rows, stats.nulls, &stats.min));
        assert_eq!(merged.max, stats.max, "{data_type}");
    });
}

#[test]
fn bounds_tell_apart_strings_that_differ_late_or_only_in_length() {
    let strings = drawn(|rng| {
        let filler = rng.one_of(&[0, 0xff]);
        [(); 6].map(|()| [vec![filler; 12 + rng.below(6)], vec![rng.one_of(&[0, 1, 15, 16, 0xff])]].concat())
    });
    for_all(2000, strings, |values| {
        let stats = Stats::of(&BinaryArray::from_iter_values(&values));
        let expected = [values.iter().min(), values.iter().max()];
        assert_eq!([stats.min, stats.max], expected.map(|value| Some(Bound::Bytes(value?.clone().into()))));
    });
}

#[test]
fn a_slice_is_measured_by_its_own_values() {
    let long = "x".repeat(1000);
    let texts = ["ab", &long, "cde"];
    assert_eq!(plain_bytes(&StringArray::from_iter_values(texts).slice(2, 1)), 4 + 3);
    assert_eq!(plain_bytes(&StringViewArray::from_iter_values(texts).slice(2, 1)), 16);
    assert_eq!(plain_bytes(&StringViewArray::from_iter_values(texts).slice(1, 1)), 16 + 1000);
    let lists = [1000, 2].map(|length| Some(vec![Some(7); length]));
    assert_eq!(plain_bytes(&ListArray::from_iter_primitive::<Int64Type, _, _>(lists).slice(1, 1)), 4 + 16);
    for_all(300, arrays(3, 10), |array| {
        assert!((10..=plain_bytes(&array) + 5).contains(&(plain_bytes(&array.slice(3, 5)) + 5)));
    });
}
