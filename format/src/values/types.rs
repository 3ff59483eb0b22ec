//! The Arrow types that Firn stores, and their byte form.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::types::{
    Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, validate_decimal_precision_and_scale,
};
use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};

use crate::wire::{Cursor, Wire, put_blob};
use crate::{Error, Result};

/// How many lists, structs and maps may enclose a value. A map counts twice, as a list of structs.
pub const MAX_NESTING: usize = 64;

/// The most bytes that a type may reserve for every value, NULL or not.
const MAX_RESERVED_BYTES: u64 = 64 << 20;

/// The types without parameters. Each one's tag is its place here.
static SIMPLE: [DataType; 28] = [
    DataType::Null,
    DataType::Boolean,
    DataType::Int8,
    DataType::Int16,
    DataType::Int32,
    DataType::Int64,
    DataType::UInt8,
    DataType::UInt16,
    DataType::UInt32,
    DataType::UInt64,
    DataType::Float16,
    DataType::Float32,
    DataType::Float64,
    DataType::Utf8,
    DataType::LargeUtf8,
    DataType::Utf8View,
    DataType::Binary,
    DataType::LargeBinary,
    DataType::BinaryView,
    DataType::Date32,
    DataType::Date64,
    DataType::Time32(TimeUnit::Second),
    DataType::Time32(TimeUnit::Millisecond),
    DataType::Time64(TimeUnit::Microsecond),
    DataType::Time64(TimeUnit::Nanosecond),
    DataType::Interval(IntervalUnit::YearMonth),
    DataType::Interval(IntervalUnit::DayTime),
    DataType::Interval(IntervalUnit::MonthDayNano),
];

const TIMESTAMP: u8 = 32;
const DURATION: u8 = 33;
const DECIMAL_32: u8 = 34;
const DECIMAL_64: u8 = 35;
const DECIMAL_128: u8 = 36;
const DECIMAL_256: u8 = 37;
const FIXED_SIZE_BINARY: u8 = 38;
const LIST: u8 = 39;
const LARGE_LIST: u8 = 40;
const FIXED_SIZE_LIST: u8 = 41;
const STRUCT: u8 = 42;
const MAP: u8 = 43;
/// Stands for what [`stored_type`] never returns. No decoder accepts it.
const UNSUPPORTED: u8 = 255;

/// The type in which values of `data_type` are stored and read back.
///
/// Dictionaries and run-end arrays become their value type, at any depth. All else stays as it is.
pub fn stored_type(data_type: &DataType) -> Result<DataType> {
    stored_at(data_type, 0)
}

fn stored_at(data_type: &DataType, depth: usize) -> Result<DataType> {
    if depth > MAX_NESTING {
        return Err(Error::Invalid(too_deep()));
    }
    let child = |field: &FieldRef| -> Result<FieldRef> {
        let stored = stored_at(field.data_type(), depth + 1)?;
        Ok(Arc::new(Field::clone(field).with_data_type(stored)))
    };
    let stored = match data_type {
        DataType::Dictionary(_, values) => stored_at(values, depth)?,
        DataType::RunEndEncoded(_, values) => stored_at(values.data_type(), depth)?,
        DataType::List(item) => DataType::List(child(item)?),
        DataType::LargeList(item) => DataType::LargeList(child(item)?),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(child(item)?, *size),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect::<Result<_>>()?),
        DataType::Map(entries, sorted) => DataType::Map(child(entries)?, *sorted),
        other => other.clone(),
    };
    check(&stored).map_err(Error::Invalid)?;
    Ok(stored)
}

fn too_deep() -> String {
    format!("a type is nested more than {MAX_NESTING} levels deep")
}

/// Checks the outermost level of a type whose children have been checked.
fn check(data_type: &DataType) -> Result<(), String> {
    use validate_decimal_precision_and_scale as decimal;
    const DIGITS: &str = "its precision or scale is out of range";
    let (valid, otherwise) = match *data_type {
        DataType::Decimal32(precision, scale) => (decimal::<Decimal32Type>(precision, scale).is_ok(), DIGITS),
        DataType::Decimal64(precision, scale) => (decimal::<Decimal64Type>(precision, scale).is_ok(), DIGITS),
        DataType::Decimal128(precision, scale) => {
            (decimal::<Decimal128Type>(precision, scale).is_ok(), DIGITS)
        }
        DataType::Decimal256(precision, scale) => {
            (decimal::<Decimal256Type>(precision, scale).is_ok(), DIGITS)
        }
        DataType::FixedSizeBinary(_) | DataType::FixedSizeList(..) | DataType::Struct(_) => {
            (reserved_bytes(data_type) <= MAX_RESERVED_BYTES, "a fixed size must be from 0 to 64 MiB")
        }
        DataType::Map(ref entries, _) => {
            let is_pair = matches!(entries.data_type(), DataType::Struct(pair)
                if pair.len() == 2 && !pair[0].is_nullable());
            (is_pair && !entries.is_nullable(), "a map holds pairs, and neither pairs nor keys are nullable")
        }
        DataType::Timestamp(..) | DataType::Duration(_) | DataType::List(_) | DataType::LargeList(_) => {
            return Ok(());
        }
        _ => (SIMPLE.contains(data_type), "cast it to another type first"),
    };
    if valid { Ok(()) } else { Err(format!("the type {data_type} can't be stored: {otherwise}")) }
}

/// The room that even a NULL takes. A negative size counts as too large.
fn reserved_bytes(data_type: &DataType) -> u64 {
    let size = |size: &i32| u64::try_from(*size).unwrap_or(u64::MAX);
    let bytes = match data_type {
        DataType::FixedSizeBinary(width) => size(width),
        DataType::FixedSizeList(item, items) => size(items).saturating_mul(reserved_bytes(item.data_type())),
        DataType::Struct(fields) => {
            fields.iter().map(|field| reserved_bytes(field.data_type())).fold(0, u64::saturating_add)
        }
        other => other.primitive_width().unwrap_or(1) as u64,
    };
    bytes.max(1)
}

impl Wire for TimeUnit {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(match self {
            Self::Second => 0,
            Self::Millisecond => 1,
            Self::Microsecond => 2,
            Self::Nanosecond => 3,
        });
    }
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        match input.get::<u8>()? {
            0 => Ok(Self::Second),
            1 => Ok(Self::Millisecond),
            2 => Ok(Self::Microsecond),
            3 => Ok(Self::Nanosecond),
            other => Err(input.corrupt(format!("there is no time unit {other}"))),
        }
    }
}

impl Wire for DataType {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Timestamp(unit, zone) => {
                out.push(TIMESTAMP);
                unit.put(out);
                zone.as_deref().map(str::to_owned).put(out);
            }
            Self::Duration(unit) => {
                out.push(DURATION);
                unit.put(out);
            }
            Self::Decimal32(precision, scale) => out.extend([DECIMAL_32, *precision, *scale as u8]),
            Self::Decimal64(precision, scale) => out.extend([DECIMAL_64, *precision, *scale as u8]),
            Self::Decimal128(precision, scale) => out.extend([DECIMAL_128, *precision, *scale as u8]),
            Self::Decimal256(precision, scale) => out.extend([DECIMAL_256, *precision, *scale as u8]),
            Self::FixedSizeBinary(width) => {
                out.push(FIXED_SIZE_BINARY);
                width.cast_unsigned().put(out);
            }
            Self::List(item) => {
                out.push(LIST);
                item.put(out);
            }
            Self::LargeList(item) => {
                out.push(LARGE_LIST);
                item.put(out);
            }
            Self::FixedSizeList(item, size) => {
                out.push(FIXED_SIZE_LIST);
                item.put(out);
                size.cast_unsigned().put(out);
            }
            Self::Struct(fields) => {
                out.push(STRUCT);
                (fields.len() as u64).put(out);
                fields.iter().for_each(|field| field.put(out));
            }
            Self::Map(entries, sorted) => {
                out.push(MAP);
                entries.put(out);
                sorted.put(out);
            }
            other => {
                out.push(SIMPLE.iter().position(|it| it == other).map_or(UNSUPPORTED, |tag| tag as u8));
            }
        }
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        get_type(input, 0)
    }
}

impl Wire for Field {
    fn put(&self, out: &mut Vec<u8>) {
        self.name().put(out);
        self.data_type().put(out);
        self.is_nullable().put(out);
        (self.metadata().len() as u64).put(out);
        for (key, value) in self.metadata() {
            put_blob(key.as_bytes(), out);
            put_blob(value.as_bytes(), out);
        }
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        get_field(input, 0)
    }
}

fn get_field(input: &mut Cursor<'_>, depth: usize) -> Result<Field> {
    let field = Field::new(input.get::<String>()?, get_type(input, depth)?, input.get()?);
    Ok(field.with_metadata(input.get::<BTreeMap<String, String>>()?))
}

fn get_type(input: &mut Cursor<'_>, depth: usize) -> Result<DataType> {
    if depth > MAX_NESTING {
        return Err(input.corrupt(too_deep()));
    }
    let child = |input: &mut Cursor<'_>| get_field(input, depth + 1).map(Arc::new);
    let data_type = match input.get::<u8>()? {
        TIMESTAMP => DataType::Timestamp(input.get()?, input.get::<Option<String>>()?.map(Arc::from)),
        DURATION => DataType::Duration(input.get()?),
        DECIMAL_32 => DataType::Decimal32(input.get()?, input.get::<u8>()?.cast_signed()),
        DECIMAL_64 => DataType::Decimal64(input.get()?, input.get::<u8>()?.cast_signed()),
        DECIMAL_128 => DataType::Decimal128(input.get()?, input.get::<u8>()?.cast_signed()),
        DECIMAL_256 => DataType::Decimal256(input.get()?, input.get::<u8>()?.cast_signed()),
        FIXED_SIZE_BINARY => DataType::FixedSizeBinary(input.get::<u32>()?.cast_signed()),
        LIST => DataType::List(child(input)?),
        LARGE_LIST => DataType::LargeList(child(input)?),
        FIXED_SIZE_LIST => DataType::FixedSizeList(child(input)?, input.get::<u32>()?.cast_signed()),
        STRUCT => DataType::Struct((0..input.count()?).map(|_| child(input)).collect::<Result<_>>()?),
        MAP => DataType::Map(child(input)?, input.get()?),
        tag => {
            let simple = SIMPLE.get(usize::from(tag)).cloned();
            return simple.ok_or_else(|| input.corrupt(format!("there is no type {tag}")));
        }
    };
    check(&data_type).map_err(|reason| input.corrupt(reason))?;
    Ok(data_type)
}
