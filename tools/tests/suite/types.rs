//! Every type through every format.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType as T, Field, Int32Type, TimeUnit};
use firndb::Database;

use crate::harness::Folder;

/// Creates a table with a batch's columns and, if `filled`, its rows.
pub fn create(folder: &Folder, name: &str, batch: &RecordBatch, filled: bool) {
    let database = Database::open(folder.path("db")).unwrap();
    let mut transaction = database.begin().unwrap();
    transaction.create_table(name, &batch.schema()).unwrap();
    transaction.append(name, filled.then_some(batch)).unwrap();
    transaction.commit().unwrap();
}

fn cast(array: &dyn Array, to: &T) -> ArrayRef {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).unwrap()
}

/// Three rows: two of values, and one of NULLs.
pub fn every_type() -> RecordBatch {
    let item = Arc::new(Field::new_list_field(T::Int32, true));
    let scalars = [
        (T::Boolean, "true", "false"),
        (T::Int8, "-128", "127"),
        (T::Int16, "-32768", "0"),
        (T::Int32, "-2147483648", "1"),
        (T::Int64, "-9223372036854775808", "9223372036854775807"),
        (T::UInt8, "0", "255"),
        (T::UInt16, "0", "65535"),
        (T::UInt32, "0", "4294967295"),
        (T::UInt64, "0", "18446744073709551615"),
        (T::Float16, "0.1", "inf"),
        (T::Float32, "0.1", "-inf"),
        (T::Float64, "NaN", "-0.0"),
        (T::Float64, "5e-324", "1.7976931348623157e308"),
        (T::Decimal32(9, 2), "-0.01", "9999999.99"),
        (T::Decimal64(18, 0), "0", "-999999999999999999"),
        (T::Decimal128(38, 10), "1.1000000000", "-9999999999999999999999999999.9999999999"),
        (T::Decimal256(76, 3), "1.5", "-12345678901234567890123456789012345678901234567890.001"),
        (T::Utf8, "", "a \"b\",\n雪"),
        (T::LargeUtf8, "NULL", "=1"),
        (T::Utf8View, "007", "longer than twelve bytes"),
        (T::Binary, "", "\0\u{ff}"),
        (T::LargeBinary, "a", ""),
        (T::BinaryView, "", "longer than twelve bytes"),
        (T::Date32, "0001-01-01", "9999-12-31"),
        (T::Date64, "1969-12-31", "2026-04-03"),
        (T::Time32(TimeUnit::Second), "00:00:00", "23:59:59"),
        (T::Time32(TimeUnit::Millisecond), "00:00:00.001", "12:00:00"),
        (T::Time64(TimeUnit::Nanosecond), "00:00:00.000000001", "23:59:59.999999999"),
        (T::Timestamp(TimeUnit::Second, None), "1969-12-31T23:59:59", "9999-12-31T00:00:00"),
        (
            T::Timestamp(TimeUnit::Millisecond, Some("+05:30".into())),
            "1969-12-31T23:59:59.5Z",
            "2026-01-01T00:00:00Z",
        ),
        (
            T::Timestamp(TimeUnit::Nanosecond, Some("Europe/Oslo".into())),
            "2026-10-25T00:30:00.000000001Z",
            "1890-01-01T00:00:00Z",
        ),
        (
            T::Timestamp(TimeUnit::Second, Some("America/New_York".into())),
            "1800-01-01T00:00:00Z",
            "2026-07-01T00:00:00Z",
        ),
    ];
    let mut columns: Vec<ArrayRef> = scalars
        .iter()
        .map(|(to, a, b)| cast(&StringArray::from(vec![Some(*a), Some(*b), None]), to))
        .collect();

    columns.push(Arc::new(DurationMillisecondArray::from(vec![Some(-1), Some(i64::MAX), None])));
    let pairs = [Some([0, 1]), Some([255, 0]), None];
    columns
        .push(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(pairs.into_iter(), 2).unwrap()));
    let lists = |second| {
        ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1), None]), Some(second), None])
    };
    columns.push(Arc::new(lists(vec![])));
    columns.push(cast(&lists(vec![]), &T::LargeList(item.clone())));
    columns.push(cast(&lists(vec![Some(2), Some(3)]), &T::FixedSizeList(item, 2)));
    let mut maps = MapBuilder::new(None, Int32Builder::new(), StringBuilder::new());
    maps.keys().append_slice(&[1, -2]);
    maps.values().extend([Some("a"), None]);
    [true, true, false].into_iter().for_each(|is_valid| maps.append(is_valid).unwrap());
    columns.push(Arc::new(maps.finish()));

    let fields = |columns: &[ArrayRef]| -> Vec<Field> {
        let field =
            |(n, column): (usize, &ArrayRef)| Field::new(format!("c{n}"), column.data_type().clone(), true);
        columns.iter().enumerate().map(field).collect()
    };
    let nested =
        StructArray::new(fields(&columns).into(), columns.clone(), Some(vec![true, true, false].into()));
    columns.push(Arc::new(nested));
    RecordBatch::try_new(Arc::new(arrow::datatypes::Schema::new(fields(&columns))), columns).unwrap()
}

#[test]
fn every_type_comes_back_from_every_format() {
    let (folder, batch) = (Folder::new(), every_type());
    create(&folder, "t", &batch, true);
    assert_eq!(folder.ok("export db t").lines().count(), 5);
    for format in ["csv", "json", "parquet", "arrow", "arrows"] {
        // Text has no types, so its table must have them already.
        if matches!(format, "csv" | "json") {
            create(&folder, format, &batch, false);
        }
        folder.ok(&format!("export db t -o out.{format}"));
        folder.pipe(
            &format!("import db {format} -"),
            std::fs::read(folder.path(&format!("out.{format}"))).unwrap(),
        );
        for (found, expected) in folder.table(format).columns().iter().zip(batch.columns()) {
            assert_eq!(found, expected, "{format}");
        }
    }
    for line in folder.read("out.json").lines() {
        serde_json::from_str::<serde_json::Value>(line).unwrap();
    }
}
