//! Rows inside log records, and through them the byte form of types.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::*;
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};
use firndb_format::inline::{Rows, encode, read};
use firndb_format::testing::{Choices, drawn, for_all, random_array, random_type};
use firndb_format::values::MAX_NESTING;
use firndb_format::{ColumnId, Error, Result};
use rand::prelude::*;

use crate::seeded::for_seeds;

fn read_whole(bytes: &[u8], column: u32) -> Result<Option<ArrayRef>> {
    let rows = Rows::parse(bytes)?;
    let all = 0..rows.rows();
    read(&[(rows, &[all])], ColumnId(column))
}

fn random_columns(rng: &mut Choices, types: &[DataType], rows: usize) -> Vec<(ColumnId, ArrayRef)> {
    (0..).zip(types).map(|(id, data_type)| (ColumnId(id), random_array(rng, data_type, rows))).collect()
}

fn random_ranges(rng: &mut Choices, rows: u32) -> Vec<Range<u32>> {
    let mut cuts: Vec<_> = (0..2 * rng.random_range(0..4)).map(|_| rng.random_range(0..=rows)).collect();
    cuts.sort_unstable();
    cuts.chunks(2).map(|pair| pair[0]..pair[1]).collect()
}

#[test]
fn chosen_rows_of_many_pieces_come_back_as_one_array() {
    let inputs = drawn(|rng| {
        let types = [random_type(rng, 3), random_type(rng, 1), random_type(rng, 0)];
        let rows = [1, 0, 12, 5];
        let ranges = rows.map(|rows| random_ranges(rng, rows));
        (rows.map(|rows| random_columns(rng, &types, rows as usize)), ranges, types)
    });
    for_all(400, inputs, |(inputs, ranges, types)| {
        let encoded = inputs.each_ref().map(|columns| encode(columns).unwrap());
        let parsed = encoded.each_ref().map(|bytes| Rows::parse(bytes).unwrap());
        let pieces: Vec<_> = parsed.into_iter().zip(ranges.iter().map(Vec::as_slice)).collect();
        for (column, data_type) in types.iter().enumerate() {
            let whole = read_whole(&encoded[2], column as u32).unwrap().unwrap();
            assert_eq!(&whole, &inputs[2][column].1);

            let array = read(&pieces, ColumnId(column as u32)).unwrap().unwrap();
            assert_eq!(array.data_type(), data_type);
            let mut next = 0;
            for (input, ranges) in inputs.iter().zip(&ranges) {
                for range in ranges {
                    let expected = input[column].1.slice(range.start as usize, range.len());
                    assert_eq!(&array.slice(next, range.len()), &expected);
                    next += range.len();
                }
            }
            assert_eq!(array.len(), next);
        }
        assert!(read(&pieces, ColumnId(3)).unwrap().is_none());
    });
}

#[test]
fn the_bytes_are_those_of_the_specification() {
    let columns: [(_, ArrayRef); 2] = [
        (ColumnId(1), Arc::new(Int16Array::from(vec![Some(7), None]))),
        (ColumnId(2), Arc::new(StringArray::from(vec!["ab", ""]))),
    ];
    let expected: [&[u8]; 4] =
        [&[6, 1, 1, 3, 2, 1, 13], &[2], &[6, 1, 7, 0, 0, 0, 0], &[6, 1, 2, b'a', b'b', 1, 0]];
    assert_eq!(encode(&columns).unwrap(), expected.concat());
}

#[test]
fn the_deepest_type_survives() {
    let deepest = (0..MAX_NESTING).fold(DataType::Int8, |item, _| DataType::new_list(item, true));
    let array = new_null_array(&deepest, 2);
    let bytes = encode(&[(ColumnId(1), array.clone())]).unwrap();
    assert_eq!(read_whole(&bytes, 1).unwrap(), Some(array));
}

#[test]
fn endless_nesting_is_damage() {
    // A layout of 16,388 bytes, whose one type is 16,384: a list of an unnamed list of an unnamed list...
    let bytes = [&[0x84, 0x80, 1, 1, 0x80, 0x80, 1][..], &[39, 0].repeat(8192), &[0, 0]].concat();
    let error = read_whole(&bytes, 1).unwrap_err();
    assert!(matches!(&error, Error::Corrupt { reason, .. } if reason.contains("64 levels")), "{error}");
}

#[test]
fn what_could_not_be_read_back_is_refused() {
    let column = |id, data_type: DataType, rows| (ColumnId(id), new_null_array(&data_type, rows));
    let required = DataType::Struct(vec![Field::new("never", DataType::Null, false)].into());
    let nulls_where_required = ArrayData::builder(required).len(1).add_child_data(NullArray::new(1).into());
    for columns in [
        vec![column(1, DataType::Int8, 1), column(2, DataType::Int8, 2)],
        vec![column(1, DataType::Int8, 1), column(1, DataType::Int8, 1)],
        vec![column(1, DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into()), 1)],
        vec![column(1, DataType::Decimal128(99, 0), 1)],
        vec![(ColumnId(1), make_array(nulls_where_required.build().unwrap()))],
    ] {
        assert!(matches!(encode(&columns), Err(Error::Invalid(_))), "{columns:?}");
    }
}

#[test]
fn other_layouts_and_rows_out_of_range_are_refused() {
    let encoded = [DataType::Int32, DataType::UInt32]
        .map(|data_type| encode(&[(ColumnId(1), new_null_array(&data_type, 3))]).unwrap());
    let [signed, unsigned] = encoded.each_ref().map(|bytes| Rows::parse(bytes).unwrap());
    assert!(signed.same_layout(&signed) && !signed.same_layout(&unsigned));
    assert!(read(&[(signed.clone(), &[]), (unsigned, &[])], ColumnId(1)).is_err());
    for ranges in [[0..1, 2..4], [1..3, 0..1]] {
        assert!(matches!(read(&[(signed.clone(), &ranges)], ColumnId(1)), Err(Error::Invalid(_))));
    }
}

#[test]
fn damaged_bytes_give_an_error_or_a_valid_array() {
    for_seeds(300, |rng| {
        let types = [random_type(rng, 3), random_type(rng, 1)];
        let bytes = encode(&random_columns(rng, &types, 3)).unwrap();
        assert!(read_whole(&bytes[..rng.random_range(0..bytes.len())], 1).is_err());
        for _ in 0..60 {
            let mut damaged = bytes.to_vec();
            for _ in 0..rng.random_range(1..3) {
                // Half of the damage goes to the start, where the types are.
                let reach = if rng.random() { bytes.len().min(40) } else { bytes.len() };
                let choices = [0, 1, 0x7f, 0xff, rng.random_range(0..44), rng.random()];
                damaged[rng.random_range(0..reach)] = *choices.choose(rng).unwrap();
            }
            for array in [0, 1].into_iter().filter_map(|column| read_whole(&damaged, column).ok()?) {
                array.to_data().validate_full().unwrap();
                assert_eq!(new_null_array(array.data_type(), 1).len(), 1);
            }
        }
    });
}
