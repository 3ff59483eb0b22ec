//! SQL's types, as Arrow holds them.

use std::collections::HashMap;
use std::fmt;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use firndb::column::MAX_LENGTH;
use sqlparser::ast::{self, BinaryLength, CharacterLength, ExactNumberInfo, TimezoneInfo};

use super::variant::Holds;
use crate::{Error, Raise, Result};

/// The most digits of a NUMBER.
pub const MAX_PRECISION: u8 = 38;
const DEFAULT_TEXT_LENGTH: u32 = 16_777_216;
const DEFAULT_BINARY_LENGTH: u32 = 8_388_608;
const LONGEST: u32 = 134_217_728;

/// The type of a column or an expression.
#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    /// The type in Arrow. It may be any that a table can have, since not every table was made in SQL.
    pub arrow: DataType,
    /// The most characters of a VARCHAR, or bytes of a BINARY, if it declares any.
    pub length: Option<u32>,
}

/// The types that SQL tells apart. Several of Arrow's may be of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is named for its type in SQL")]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Binary,
    Date,
    Time,
    TimestampNtz,
    TimestampLtz,
    TimestampTz,
    Variant,
    Object,
    Array,
    /// Lists, structs, maps and the like, which SQL passes through and compares.
    Other,
}

impl Kind {
    /// Whether it is an integer or a decimal.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal)
    }

    /// Whether it is exact or a float.
    pub fn is_numeric(self) -> bool {
        self.is_exact() || self == Self::Float
    }

    /// Whether it is one of the three kinds of timestamp.
    pub fn is_timestamp(self) -> bool {
        matches!(self, Self::TimestampNtz | Self::TimestampLtz | Self::TimestampTz)
    }

    /// Whether it is a date, a time or a timestamp.
    pub fn is_temporal(self) -> bool {
        self.is_timestamp() || matches!(self, Self::Date | Self::Time)
    }

    fn of(arrow: &DataType) -> Self {
        match arrow {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Boolean,
            _ if arrow.is_integer() => Self::Integer,
            _ if arrow.is_floating() => Self::Float,
            _ if arrow.is_numeric() => Self::Decimal,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Text,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Self::Binary,
            DataType::FixedSizeBinary(_) => Self::Binary,
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Timestamp(_, None) => Self::TimestampNtz,
            DataType::Timestamp(_, Some(_)) => Self::TimestampLtz,
            DataType::Struct(fields) if is_timestamp_with_offset(fields) => Self::TimestampTz,
            DataType::Dictionary(_, values) => Self::of(values),
            _ => match Holds::of(arrow) {
                Some(Holds::Variant) => Self::Variant,
                Some(Holds::Object) => Self::Object,
                Some(Holds::Array) => Self::Array,
                None => Self::Other,
            },
        }
    }
}

fn is_timestamp_with_offset(fields: &Fields) -> bool {
    matches!(&fields[..], [instant, offset]
        if instant.name() == "timestamp" && matches!(instant.data_type(), DataType::Timestamp(_, Some(_)))
            && offset.name() == "offset_minutes" && offset.data_type() == &DataType::Int16)
}

impl Type {
    pub(crate) const NULL: Self = Self { arrow: DataType::Null, length: None };
    /// BOOLEAN.
    pub const BOOLEAN: Self = Self { arrow: DataType::Boolean, length: None };
    /// INT.
    pub const INTEGER: Self = Self { arrow: DataType::Int64, length: None };
    pub(crate) const FLOAT: Self = Self { arrow: DataType::Float64, length: None };
    /// VARCHAR, with no limit of its own on the length.
    pub const TEXT: Self = Self { arrow: DataType::Utf8, length: None };
    pub(crate) const BINARY: Self = Self { arrow: DataType::Binary, length: None };
    pub(crate) const DATE: Self = Self { arrow: DataType::Date32, length: None };
    pub(crate) const TIME: Self = Self { arrow: DataType::Time64(TimeUnit::Microsecond), length: None };
    /// TIMESTAMP_NTZ.
    pub const TIMESTAMP_NTZ: Self =
        Self { arrow: DataType::Timestamp(TimeUnit::Microsecond, None), length: None };

    /// TIMESTAMP_LTZ.
    pub fn timestamp_ltz() -> Self {
        DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())).into()
    }

    pub(crate) fn timestamp_tz() -> Self {
        DataType::Struct(Self::timestamp_tz_fields()).into()
    }

    /// The instant and the offset, as Arrow's extension `arrow.timestamp_with_offset` has them.
    pub(crate) fn timestamp_tz_fields() -> Fields {
        Fields::from(vec![
            Field::new("timestamp", Self::timestamp_ltz().arrow, false),
            Field::new("offset_minutes", DataType::Int16, false),
        ])
    }

    /// `NUMBER(precision, scale)`, with the precision brought into the range that the scale leaves it.
    pub fn decimal(precision: u8, scale: i8) -> Self {
        DataType::Decimal128(precision.max(scale.max(1).unsigned_abs()).min(MAX_PRECISION), scale).into()
    }

    /// A decimal type with the precision and scale that a script gives, which are checked.
    pub(crate) fn declared_decimal(precision: i64, scale: i64) -> Result<Self> {
        if !(1..=MAX_PRECISION.into()).contains(&precision) {
            let message = format!("Invalid number precision: {precision}. Must be between 1 and 38.");
            return Err(Error::compilation(message));
        }
        let most = precision.min(37);
        if !(0..=most).contains(&scale) {
            let message = format!("Invalid number scale: {scale}. Must be between 0 and {most}.");
            return Err(Error::compilation(message));
        }
        Ok(Self::decimal(precision as u8, scale as i8))
    }

    /// The type that a script names.
    pub fn declared(name: &ast::DataType) -> Result<Self> {
        use ast::DataType as Named;
        let characters = |length: &Option<CharacterLength>| match length {
            Some(CharacterLength::IntegerLength { length, .. }) => Some(*length),
            _ => None,
        };
        let large = |number: &u64| i64::try_from(*number).unwrap_or(i64::MAX);
        match name {
            Named::TinyInt(_) | Named::SmallInt(_) | Named::Int(_) | Named::Integer(_) | Named::BigInt(_) => {
                Ok(Self::INTEGER)
            }
            Named::Numeric(digits) | Named::Decimal(digits) | Named::Dec(digits) => match digits {
                ExactNumberInfo::None => Self::declared_decimal(38, 0),
                ExactNumberInfo::Precision(precision) => Self::declared_decimal(large(precision), 0),
                ExactNumberInfo::PrecisionAndScale(precision, scale) => {
                    Self::declared_decimal(large(precision), *scale)
                }
            },
            Named::Float(_) | Named::Float4 | Named::Float8 | Named::Real => Ok(Self::FLOAT),
            Named::Double(_) | Named::DoublePrecision => Ok(Self::FLOAT),
            Named::Char(length) | Named::Character(length) => {
                Self::TEXT.limited(characters(length).or(Some(1)))
            }
            Named::Varchar(length)
            | Named::Nvarchar(length)
            | Named::CharVarying(length)
            | Named::CharacterVarying(length) => Self::TEXT.limited(characters(length)),
            Named::String(length) => Self::TEXT.limited(*length),
            Named::Text => Ok(Self::TEXT),
            Named::Binary(length) => Self::BINARY.limited(*length),
            Named::Varbinary(Some(BinaryLength::IntegerLength { length })) => {
                Self::BINARY.limited(Some(*length))
            }
            Named::Varbinary(_) => Ok(Self::BINARY),
            Named::Bool | Named::Boolean => Ok(Self::BOOLEAN),
            Named::Array(ast::ArrayElemTypeDef::None) => Ok(Self::array()),
            Named::Date => Ok(Self::DATE),
            Named::Time(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => Ok(Self::TIME),
            Named::Timestamp(_, TimezoneInfo::WithTimeZone | TimezoneInfo::Tz) => Ok(Self::timestamp_tz()),
            Named::Timestamp(..) | Named::TimestampNtz(_) | Named::Datetime(_) => Ok(Self::TIMESTAMP_NTZ),
            Named::Custom(word, modifiers) => Self::custom(&word.to_string().to_uppercase(), modifiers)
                .unwrap_or_else(|| Err(unsupported(name))),
            _ => Err(unsupported(name)),
        }
    }

    /// The types whose names the parser doesn't know.
    fn custom(word: &str, modifiers: &[String]) -> Option<Result<Self>> {
        let numbers: Vec<i64> = modifiers.iter().map(|text| text.parse().ok()).collect::<Option<_>>()?;
        let length = numbers.first().map(|length| length.unsigned_abs());
        Some(match (word, &numbers[..]) {
            ("NUMBER", []) => Self::declared_decimal(38, 0),
            ("NUMBER", [precision]) => Self::declared_decimal(*precision, 0),
            ("NUMBER", [precision, scale]) => Self::declared_decimal(*precision, *scale),
            ("BYTEINT" | "BYTE" | "SHORT" | "LONG", []) => Ok(Self::INTEGER),
            ("VARIANT", []) => Ok(Self::variant()),
            ("OBJECT", []) => Ok(Self::object()),
            ("NCHAR", [] | [_]) => Self::TEXT.limited(length.or(Some(1))),
            ("VARCHAR2" | "NVARCHAR2" | "TEXT", [] | [_]) => Self::TEXT.limited(length),
            ("TIMESTAMP_NTZ" | "TIMESTAMPNTZ", [] | [0..=9]) => Ok(Self::TIMESTAMP_NTZ),
            ("TIMESTAMP_LTZ" | "TIMESTAMPLTZ", [] | [0..=9]) => Ok(Self::timestamp_ltz()),
            ("TIMESTAMP_TZ" | "TIMESTAMPTZ", [] | [0..=9]) => Ok(Self::timestamp_tz()),
            _ => return None,
        })
    }

    fn limited(self, length: Option<u64>) -> Result<Self> {
        let Some(length) = length else { return Ok(self) };
        let valid = u32::try_from(length).ok().filter(|length| (1..=LONGEST).contains(length));
        let invalid =
            || Error::compilation(format!("Invalid length: {length}. Must be between 1 and {LONGEST}."));
        Ok(Self { length: Some(valid.ok_or_else(invalid)?), ..self })
    }

    /// The type of a table's column.
    pub fn of(field: &Field) -> Self {
        let length = field.metadata().get(MAX_LENGTH).and_then(|length| length.parse().ok());
        Self { arrow: field.data_type().clone(), length }
    }

    /// A column of this type, with the metadata from which [`Self::of`] gets the type back.
    pub fn field(&self, name: &str, nullable: bool) -> Field {
        let metadata = self.length.map(|length| (MAX_LENGTH.to_owned(), length.to_string()));
        Field::new(name, self.arrow.clone(), nullable).with_metadata(HashMap::<_, _>::from_iter(metadata))
    }

    /// The family that the type belongs to.
    pub fn kind(&self) -> Kind {
        Kind::of(&self.arrow)
    }

    /// The precision and scale that hold every value of an integer or decimal type.
    pub(crate) fn digits(&self) -> Option<(u8, i8)> {
        Some(match &self.arrow {
            DataType::Int8 | DataType::UInt8 => (3, 0),
            DataType::Int16 | DataType::UInt16 => (5, 0),
            DataType::Int32 | DataType::UInt32 => (10, 0),
            DataType::Int64 => (19, 0),
            DataType::UInt64 => (20, 0),
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale)
            | DataType::Decimal256(precision, scale) => (*precision, *scale),
            DataType::Dictionary(_, values) => return Self::from(values.as_ref().clone()).digits(),
            _ => return None,
        })
    }

    /// The roomiest type of this one's kind and scale, which a variable gets from its first value.
    pub fn widest(&self) -> Self {
        match self.digits() {
            Some((_, scale)) if self.kind() == Kind::Decimal => Self::decimal(MAX_PRECISION, scale.max(0)),
            _ => Self { length: None, ..self.usual() },
        }
    }

    /// The type in which SQL computes with values of this one. A table made elsewhere may have another.
    pub fn usual(&self) -> Self {
        match (self.kind(), self.digits()) {
            (Kind::Integer, Some((..=19, _))) => Self::INTEGER,
            (_, Some((precision, scale @ ..0))) => {
                Self::decimal(precision.saturating_add(scale.unsigned_abs()), 0)
            }
            (_, Some((precision, scale))) => Self::decimal(precision, scale.min(MAX_PRECISION as i8)),
            (Kind::Boolean, _) => Self::BOOLEAN,
            (Kind::Float, _) => Self::FLOAT,
            (Kind::Text, _) => Self { length: self.length, ..Self::TEXT },
            (Kind::Binary, _) => Self { length: self.length, ..Self::BINARY },
            (Kind::Date, _) => Self::DATE,
            (Kind::Time, _) => Self::TIME,
            (Kind::TimestampNtz, _) => Self::TIMESTAMP_NTZ,
            (Kind::TimestampLtz, _) => Self::timestamp_ltz(),
            (Kind::TimestampTz, _) => Self::timestamp_tz(),
            _ => self.clone(),
        }
    }
}

fn unsupported(name: &ast::DataType) -> Error {
    Error::unsupported(format_args!("data type {}", name.to_string().to_uppercase()))
}

impl From<DataType> for Type {
    fn from(arrow: DataType) -> Self {
        Self { arrow, length: None }
    }
}

/// Writes the type as DESCRIBE shows it: `NUMBER(38,0)`, `VARCHAR(16777216)`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind(), self.digits()) {
            (Kind::Decimal, Some((precision, scale))) => write!(f, "NUMBER({precision},{scale})"),
            (Kind::Integer | Kind::Decimal, _) => f.write_str("NUMBER(38,0)"),
            (Kind::Null, _) => f.write_str("NULL"),
            (Kind::Boolean, _) => f.write_str("BOOLEAN"),
            (Kind::Float, _) => f.write_str("FLOAT"),
            (Kind::Text, _) => write!(f, "VARCHAR({})", self.length.unwrap_or(DEFAULT_TEXT_LENGTH)),
            (Kind::Binary, _) => write!(f, "BINARY({})", self.length.unwrap_or(DEFAULT_BINARY_LENGTH)),
            (Kind::Date, _) => f.write_str("DATE"),
            (Kind::Time, _) => f.write_str("TIME(9)"),
            (Kind::TimestampNtz, _) => f.write_str("TIMESTAMP_NTZ(9)"),
            (Kind::TimestampLtz, _) => f.write_str("TIMESTAMP_LTZ(9)"),
            (Kind::TimestampTz, _) => f.write_str("TIMESTAMP_TZ(9)"),
            (Kind::Variant, _) => f.write_str("VARIANT"),
            (Kind::Object, _) => f.write_str("OBJECT"),
            (Kind::Array, _) => f.write_str("ARRAY"),
            (Kind::Other, _) => write!(f, "{}", self.arrow),
        }
    }
}
