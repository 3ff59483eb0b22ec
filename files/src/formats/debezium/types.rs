//! Kafka Connect's types and Debezium's logical ones, and the values that stand for "unchanged".

use arrow::datatypes::{DataType, Field, TimeUnit, i256};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use serde_json::Value;

use crate::error::{Error, Result, quoted};
use crate::text::cells::{Cell, CellKind};
use crate::text::json;
use crate::variant::{Holds, quote};

/// What Debezium sends for a large value that an update left alone.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
const UNAVAILABLE_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
const UNAVAILABLE_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
/// No spelling of those is longer, even with much indentation.
const LONGEST_UNAVAILABLE: usize = 2048;

/// How an event's schema says that a value is written.
#[derive(Debug)]
pub(crate) enum Encoding {
    /// As in any JSON file.
    Plain(DataType),
    /// In base64.
    Bytes,
    /// The unscaled number in two's complement, in base64.
    Decimal {
        precision: u8,
        scale: i8,
    },
    /// An object with such a `value` and its `scale`.
    VariableDecimal,
    /// Days since 1970.
    Date,
    /// A count since midnight.
    Time(TimeUnit),
    /// A count since 1970.
    Timestamp(TimeUnit),
    /// JSON in a string.
    Json,
    List(Box<Encoding>),
    Struct(Vec<(String, Encoding)>),
}

impl Encoding {
    pub(super) fn of(schema: &Value) -> Result<Self> {
        use TimeUnit::{Microsecond, Millisecond, Nanosecond};
        let name = schema["name"].as_str().unwrap_or_default();
        let name =
            ["io.debezium.", "org.apache.kafka.connect."].iter().find_map(|owner| name.strip_prefix(owner));
        let parameter = |name: &str| schema["parameters"][name].as_str();
        Ok(match (name.unwrap_or_default(), schema["type"].as_str().unwrap_or_default()) {
            ("data.Decimal", _) => Self::Decimal {
                precision: parameter("connect.decimal.precision")
                    .map_or(38, |text| text.parse().unwrap_or(u8::MAX)),
                scale: parameter("scale")
                    .and_then(|text| text.parse().ok())
                    .ok_or_else(|| Error::new("the schema has a decimal with no scale, or one past 127"))?,
            },
            ("data.VariableScaleDecimal", _) => Self::VariableDecimal,
            ("time.Date" | "data.Date", _) => Self::Date,
            ("time.Time" | "data.Time", _) => Self::Time(Millisecond),
            ("time.MicroTime", _) => Self::Time(Microsecond),
            ("time.NanoTime", _) => Self::Time(Nanosecond),
            ("time.Timestamp" | "data.Timestamp", _) => Self::Timestamp(Millisecond),
            ("time.MicroTimestamp", _) => Self::Timestamp(Microsecond),
            ("time.NanoTimestamp", _) => Self::Timestamp(Nanosecond),
            ("time.ZonedTimestamp", _) => Self::Plain(DataType::Timestamp(Microsecond, Some("UTC".into()))),
            ("time.MicroDuration", "int64") => Self::Plain(DataType::Duration(Microsecond)),
            ("time.NanoDuration", "int64") => Self::Plain(DataType::Duration(Nanosecond)),
            ("data.Json", _) => Self::Json,
            (_, "boolean") => Self::Plain(DataType::Boolean),
            (_, "int8") => Self::Plain(DataType::Int8),
            (_, "int16") => Self::Plain(DataType::Int16),
            (_, "int32") => Self::Plain(DataType::Int32),
            (_, "int64") => Self::Plain(DataType::Int64),
            (_, "float" | "float32") => Self::Plain(DataType::Float32),
            (_, "double" | "float64") => Self::Plain(DataType::Float64),
            (_, "string") => Self::Plain(DataType::Utf8),
            (_, "map") => Self::Plain(Holds::Variant.data_type()),
            (_, "bytes") => Self::Bytes,
            (_, "array") => Self::List(Box::new(Self::of(&schema["items"])?)),
            (_, "struct") => Self::Struct(Self::of_fields(schema)?),
            (_, other) => {
                return Err(Error::new(format!("the schema has the unknown type {}", quoted(other))));
            }
        })
    }

    pub(super) fn of_fields(schema: &Value) -> Result<Vec<(String, Self)>> {
        let fields = schema["fields"].as_array().into_iter().flatten().map(|field| {
            let name = field["field"].as_str().unwrap_or_default();
            Ok((name.to_owned(), Self::of(field).map_err(|error| error.in_column(name))?))
        });
        fields.collect()
    }

    /// How Debezium writes a value for a column of this type, as far as that can be told without the schema.
    pub(super) fn without_schema(column: &DataType, cell: &Cell<'_>) -> Result<Option<Self>> {
        use DataType as T;
        let is_string = cell.kind == CellKind::JsonString;
        let unknown = |what: &str| {
            let advice = "have the connector send schemas (value.converter.schemas.enable=true)";
            Err(Error::new(format!(
                "{} is {what} only the event's schema tells; {advice}",
                quoted(&cell.text)
            )))
        };
        let is_decimal =
            matches!(column, T::Decimal32(..) | T::Decimal64(..) | T::Decimal128(..) | T::Decimal256(..));
        Ok(match column {
            _ if cell.is_null() => None,
            T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => Some(Self::Bytes),
            T::Date32 | T::Date64 if !is_string => Some(Self::Date),
            T::Time32(_) | T::Time64(_) | T::Timestamp(..) if !is_string => {
                return unknown("a time whose unit");
            }
            _ if is_decimal && cell.text.starts_with('{') => Some(Self::VariableDecimal),
            _ if is_decimal && is_string && cell.text.parse::<f64>().is_err() => {
                return unknown("a decimal whose scale");
            }
            T::List(item) | T::LargeList(item) | T::FixedSizeList(item, _) => {
                match json::items(&cell.text).into_iter().flatten().find(|item| !item.is_null()) {
                    Some(first) => {
                        Self::without_schema(item.data_type(), &first)?.map(|item| Self::List(Box::new(item)))
                    }
                    None => None,
                }
            }
            _ if is_string && Holds::of(column).is_some() => Some(Self::Json),
            _ => None,
        })
    }

    /// The type of a new column, unless its values must show it.
    pub(crate) fn data_type(&self) -> Option<DataType> {
        Some(match self {
            Self::Plain(data_type) => data_type.clone(),
            Self::Bytes => DataType::Binary,
            &Self::Decimal { precision, scale } => match precision {
                _ if i16::from(scale) > i16::from(precision) => return None,
                1..=38 => DataType::Decimal128(precision, scale),
                39..=76 => DataType::Decimal256(precision, scale),
                _ => return None,
            },
            Self::VariableDecimal => return None,
            Self::Date => DataType::Date32,
            Self::Time(unit) => DataType::Time64((*unit).max(TimeUnit::Microsecond)),
            Self::Timestamp(unit) => DataType::Timestamp((*unit).max(TimeUnit::Microsecond), None),
            Self::Json => Holds::Variant.data_type(),
            Self::List(item) => DataType::new_list(item.data_type()?, true),
            Self::Struct(fields) => {
                let fields =
                    fields.iter().map(|(name, field)| Some(Field::new(name, field.data_type()?, true)));
                DataType::Struct(fields.collect::<Option<_>>()?)
            }
        })
    }

    /// The value as a JSON file of Firn's would have it.
    pub(super) fn decode<'a>(&self, cell: Cell<'a>) -> Result<Cell<'a>> {
        let is_string = cell.kind == CellKind::JsonString;
        let (decoded, kind, what) = match self {
            _ if cell.is_null() => return Ok(cell),
            Self::Plain(_) => return Ok(cell),
            // The converter can be told to write decimals as numbers.
            Self::Decimal { .. } if !is_string => return Ok(cell),
            Self::Json if cell.text.trim().is_empty() => return Ok(cell),
            Self::Json => return Ok(Cell::new(cell.text, CellKind::Json)),
            Self::Bytes => (
                BASE64_STANDARD.decode(&*cell.text).ok().map(hex::encode),
                CellKind::JsonString,
                "bytes in base64",
            ),
            Self::Decimal { scale, .. } => {
                (decimal(&cell.text, *scale), CellKind::Json, "a decimal in base64, of at most 76 digits")
            }
            Self::VariableDecimal => (
                variable_decimal(&cell.text),
                CellKind::Json,
                "a decimal with its scale, of at most 76 digits",
            ),
            Self::Date => {
                let date = cell.text.parse().ok().and_then(NaiveDate::from_epoch_days);
                (date.map(|date| date.to_string()), CellKind::JsonString, "a day of the calendar")
            }
            Self::Time(unit) => {
                let today = moment(&cell.text, *unit).filter(|moment| moment.date().to_epoch_days() == 0);
                (
                    today.map(|moment| NaiveTime::to_string(&moment.time())),
                    CellKind::JsonString,
                    "a time of day",
                )
            }
            Self::Timestamp(unit) => (
                moment(&cell.text, *unit).map(|moment| format!("{moment:?}")),
                CellKind::JsonString,
                "a time of the calendar",
            ),
            Self::List(item) => {
                let items = json::items(&cell.text)
                    .map(|items| items.into_iter().map(|value| item.json(value)).collect::<Result<Vec<_>>>());
                (
                    items.transpose()?.map(|items| format!("[{}]", items.join(","))),
                    CellKind::Json,
                    "a JSON array",
                )
            }
            Self::Struct(fields) => {
                let member = |(name, value): json::Member<'_>| {
                    let mut text = String::new();
                    quote(&name, &mut text);
                    let field = fields.iter().find(|(known, _)| *known == name).map(|(_, field)| field);
                    Ok(format!("{text}:{}", field.unwrap_or(&Self::Plain(DataType::Null)).json(value)?))
                };
                let members = json::members(&cell.text)
                    .map(|members| members.into_iter().map(member).collect::<Result<Vec<_>>>());
                (
                    members.transpose()?.map(|members| format!("{{{}}}", members.join(","))),
                    CellKind::Json,
                    "a JSON object",
                )
            }
        };
        decoded
            .map(|text| Cell::new(text, kind))
            .ok_or_else(|| Error::new(format!("{} is not {what}", quoted(&cell.text))))
    }

    fn json(&self, cell: Cell<'_>) -> Result<String> {
        let (cell, mut json) = (self.decode(cell)?, String::new());
        match cell.kind {
            CellKind::Null => json.push_str("null"),
            CellKind::JsonString => quote(&cell.text, &mut json),
            _ => json.push_str(&cell.text),
        }
        Ok(json)
    }
}

fn moment(count: &str, unit: TimeUnit) -> Option<NaiveDateTime> {
    let count = count.parse().ok()?;
    let moment = match unit {
        TimeUnit::Second => DateTime::from_timestamp(count, 0),
        TimeUnit::Millisecond => DateTime::from_timestamp_millis(count),
        TimeUnit::Microsecond => DateTime::from_timestamp_micros(count),
        TimeUnit::Nanosecond => Some(DateTime::from_timestamp_nanos(count)),
    };
    Some(moment?.naive_utc())
}

fn decimal(base64: &str, scale: i8) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let is_negative = *bytes.first()? >= 0x80;
    let mut wide = [if is_negative { 0xff } else { 0 }; 32];
    wide[32_usize.checked_sub(bytes.len())?..].copy_from_slice(&bytes);
    let (digits, sign) = (i256::from_be_bytes(wide).to_string(), if is_negative { "-" } else { "" });
    let (digits, places) = (digits.trim_start_matches('-'), usize::from(scale.unsigned_abs()));
    if scale <= 0 {
        return Some(format!("{sign}{digits}{}", "0".repeat(if digits == "0" { 0 } else { places })));
    }
    let padded = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    Some(format!("{sign}{whole}.{fraction}"))
}

fn variable_decimal(object: &str) -> Option<String> {
    let object: Value = serde_json::from_str(object).ok()?;
    decimal(object["value"].as_str()?, object["scale"].as_i64()?.try_into().ok()?)
}

/// Whether the value stands for one that the event doesn't have. Each type has its own spelling of that.
pub(super) fn is_unavailable(cell: &Cell<'_>) -> bool {
    let text = &*cell.text;
    match text.as_bytes().first() {
        _ if text.len() > LONGEST_UNAVAILABLE => false,
        Some(b'[') if cell.kind == CellKind::Json => {
            json::items(text).is_some_and(|items| match &items[..] {
                [only] => [UNAVAILABLE, UNAVAILABLE_BASE64, UNAVAILABLE_UUID].contains(&&*only.text),
                numbers => {
                    numbers.iter().map(|number| number.text.parse().ok()).eq(UNAVAILABLE.bytes().map(Some))
                }
            })
        }
        Some(b'{') => {
            text.contains(UNAVAILABLE)
                && json::members(text)
                    .is_some_and(|members| matches!(&members[..], [(key, _)] if key == UNAVAILABLE))
        }
        _ => text == UNAVAILABLE || text == UNAVAILABLE_BASE64,
    }
}
