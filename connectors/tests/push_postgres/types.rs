//! Each type arrives exactly, or is refused by its column's name.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int32Type, i256};
use firndb::layer::values::variant::Holds;
use firndb_connectors::push::PushOptions;

use crate::fixture::{Fixture, assert_fails, batch};

fn array(values: impl Array + 'static) -> ArrayRef {
    Arc::new(values)
}

fn variant(json: &str) -> ArrayRef {
    Holds::Variant.array(StringArray::from(vec![json]))
}

#[test]
fn every_type_arrives_exactly() {
    let Some(f) = Fixture::new() else { return };
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for (key, value) in [("b", 1), ("a", 2)] {
        map.keys().append_value(key);
        map.values().append_value(value);
    }
    map.append(true).unwrap();
    let decimal = |value: i128, precision, scale| {
        array(Decimal128Array::from(vec![value]).with_precision_and_scale(precision, scale).unwrap())
    };
    let wide =
        Decimal256Array::from(vec![i256::from_i128(i128::MAX)]).with_precision_and_scale(50, 1).unwrap();
    let cases = [
        (array(BooleanArray::from(vec![true])), "boolean|t"),
        (array(Int8Array::from(vec![-128])), "smallint|-128"),
        (array(UInt16Array::from(vec![u16::MAX])), "integer|65535"),
        (array(UInt32Array::from(vec![u32::MAX])), "bigint|4294967295"),
        (array(UInt64Array::from(vec![u64::MAX])), "numeric|18446744073709551615"),
        (cast(&Float32Array::from(vec![0.1]), &DataType::Float16).unwrap(), "real|0.099975586"),
        (array(Float32Array::from(vec![f32::NEG_INFINITY])), "real|-Infinity"),
        (array(Float64Array::from(vec![f64::NAN])), "double precision|NaN"),
        (array(Float64Array::from(vec![-0.0])), "double precision|-0"),
        (array(Float64Array::from(vec![5e-324])), "double precision|5e-324"),
        (decimal(-5, 10, 3), "numeric|-0.005"),
        (decimal(999, 3, -2), "numeric|99900"),
        (array(wide), "numeric|17014118346046923173168730371588410572.7"),
        (array(BinaryArray::from(vec![&[0u8, 92, 255][..]])), "bytea|\\x005cff"),
        (array(Date32Array::from(vec![-719_529])), "date|0002-12-31 BC"),
        (array(Date32Array::from(vec![2_932_897])), "date|10000-01-01"),
        (array(Date64Array::from(vec![86_400_000])), "date|1970-01-02"),
        (array(Time32MillisecondArray::from(vec![86_399_999])), "time without time zone|23:59:59.999"),
        (
            array(TimestampNanosecondArray::from(vec![-1000])),
            "timestamp without time zone|1969-12-31 23:59:59.999999",
        ),
        (
            array(TimestampSecondArray::from(vec![1]).with_timezone("+05:00")),
            "timestamp with time zone|1970-01-01 00:00:01+00",
        ),
        (array(DurationMillisecondArray::from(vec![-90_000_001])), "interval|-25:00:00.001"),
        (variant(r#"{"a":[1,"x\n",null]}"#), r#"jsonb|{"a": [1, "x\n", null]}"#),
        (
            array(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])])),
            "jsonb|[1, null]",
        ),
        (array(map.finish()), r#"json|{"b":1,"a":2}"#),
    ];
    let names: Vec<_> = (0..cases.len()).map(|at| format!("c{at}")).collect();
    let rows = batch(names.iter().zip(&cases).map(|(name, case)| (name.as_str(), case.0.clone())).collect());
    f.create("typed", &rows);
    f.push_table("typed", &PushOptions::default()).unwrap();
    let nulls = batch(
        names
            .iter()
            .zip(&cases)
            .map(|(name, case)| (name.as_str(), new_null_array(case.0.data_type(), 1)))
            .collect(),
    );
    f.db.write(|tx| tx.append("typed", [&rows, &nulls])).unwrap();
    f.push_table("typed", &PushOptions::default()).unwrap();
    for (name, (_, expected)) in names.iter().zip(&cases) {
        let null = format!("{}|NULL", expected.split_once('|').unwrap().0);
        let found = f.sql(&format!("SELECT pg_typeof({name}), {name} FROM typed ORDER BY _firn_row_id"));
        assert_eq!(found, format!("{expected}; {expected}; {null}"));
    }
    let file = || f.sql("SELECT pg_relation_filenode('typed')");
    let before = file();
    assert_eq!((f.resync("typed", PushOptions::default()), file()), (0, before));
}

#[test]
fn what_postgresql_cannot_hold_is_refused_by_name() {
    let Some(f) = Fixture::new() else { return };
    let long = "é".repeat(32);
    let cases = [
        ("text", array(StringArray::from(vec!["a\0b"])), "NUL"),
        ("moment", array(TimestampNanosecondArray::from(vec![1001])), "microseconds"),
        ("clock", array(Time64NanosecondArray::from(vec![1])), "microseconds"),
        ("ancient", array(Date32Array::from(vec![-3_000_000])), "out of range"),
        ("distant", array(Date32Array::from(vec![i32::MAX])), "far off"),
        ("document", variant(r#""a\u0000b""#), "Unicode escape"),
        (&long, array(Int32Array::from(vec![1])), "63 bytes"),
    ];
    for (at, (name, values, cause)) in cases.into_iter().enumerate() {
        let table = format!("t{at}");
        f.create(&table, &batch(vec![(name, values)]));
        assert_fails(f.push_table(&table, &PushOptions::default()), &[&format!("column '{name}'"), cause]);
        assert_eq!(f.sql(&format!("SELECT to_regclass('{table}')")), "NULL");
    }
    let mut options = PushOptions::default();
    options.target_table = Some(long);
    assert_fails(f.push_table("t", &options), &["63 bytes"]);
}
