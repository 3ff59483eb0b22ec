//! Random types, of all that a table can store.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};

use super::Choices;

/// A stored type with up to `depth` levels of lists, structs and maps.
pub fn random_type(rng: &mut Choices, depth: u32) -> DataType {
    if depth == 0 || !rng.chance(0.5) {
        return random_leaf_type(rng);
    }
    let field = |rng: &mut Choices, name: &str| random_field(rng, name, depth - 1);
    match rng.below(5) {
        0 => DataType::List(field(rng, "item")),
        1 => DataType::LargeList(field(rng, "élément")),
        2 => DataType::FixedSizeList(field(rng, ""), rng.below(4) as i32),
        3 => DataType::Struct((0..rng.below(4)).map(|i| field(rng, &format!("f{i}"))).collect()),
        _ => {
            let key_type = Some(random_type(rng, depth - 1)).filter(|it| !it.is_null());
            let key = Arc::new(Field::new("key", key_type.unwrap_or(DataType::Utf8), false));
            let pair = DataType::Struct([key, field(rng, "value")].into());
            DataType::Map(Arc::new(Field::new("entries", pair, false)), rng.chance(0.5))
        }
    }
}

/// A field of a [`random_type`], which may allow NULL and may have metadata.
pub fn random_field(rng: &mut Choices, name: &str, depth: u32) -> FieldRef {
    let data_type = random_type(rng, depth);
    let nullable = data_type.is_null() || rng.chance(0.7);
    let field = Field::new(name, data_type, nullable);
    Arc::new(if rng.chance(0.2) { field.with_metadata([("unit", "µm"), ("", "")]) } else { field })
}

fn random_leaf_type(rng: &mut Choices) -> DataType {
    use DataType::*;
    use TimeUnit::*;
    let unit = rng.one_of(&[Second, Millisecond, Microsecond, Nanosecond]);
    let zone = rng.one_of(&[None, Some("UTC"), Some("+05:30"), Some("Europe/Zurich")]);
    let family: &[DataType] = match rng.below(10) {
        0 | 1 => &[Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64],
        2 => &[Float16, Float32, Float64],
        3 | 4 => &[Utf8, LargeUtf8, Utf8View],
        5 => &[Binary, LargeBinary, BinaryView, FixedSizeBinary(rng.one_of(&[0, 1, 3, 8, 16, 40]))],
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
    rng.one_of(family)
}
