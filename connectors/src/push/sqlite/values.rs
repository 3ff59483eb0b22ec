//! Firn's values as SQLite's.

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, LargeBinaryArray, LargeStringArray,
    LargeStringBuilder,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use firndb::layer::values::print::Printer;
use firndb::{Error, Result};
use rusqlite::types::ValueRef;

use crate::push::columns::decimal_digits;
use crate::push::target::cannot_hold;

/// Every whole number of this many digits fits SQLite's integers.
const INTEGER_DIGITS: i16 = 18;

/// How a column's values are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    Integer,
    /// Whole numbers, as integers where they fit and as text otherwise.
    IntegerOrText,
    Real,
    Text,
    Blob,
}

impl Storage {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::{Binary, BinaryView, Boolean, Duration, FixedSizeBinary, LargeBinary};
        match (data_type, decimal_digits(data_type)) {
            (_, Some((digits, 0))) if digits <= INTEGER_DIGITS => Self::Integer,
            (_, Some((_, 0))) => Self::IntegerOrText,
            (Boolean | Duration(_), _) => Self::Integer,
            (Binary | BinaryView | FixedSizeBinary(_) | LargeBinary, _) => Self::Blob,
            _ if data_type.is_integer() => Self::Integer,
            _ if data_type.is_floating() => Self::Real,
            _ => Self::Text,
        }
    }

    /// The column's declared type. Any numeric one would round a long number's text to a float, so such a column has none.
    pub fn declared(self) -> &'static str {
        match self {
            Self::Integer => "INTEGER",
            Self::IntegerOrText => "",
            Self::Real => "REAL",
            Self::Text => "TEXT",
            Self::Blob => "BLOB",
        }
    }
}

/// Whether the values of `from` are stored just as they would be if they were of `to`.
pub(super) fn are_stored_alike(from: &DataType, to: &DataType) -> bool {
    let scale = |data_type| decimal_digits(data_type).map(|(_, scale)| scale);
    let is_spelt_alike = from.is_string() || scale(from).is_some() && scale(from) == scale(to);
    Storage::of(from) == Storage::of(to) && (Storage::of(to) != Storage::Text || is_spelt_alike)
}

/// One column of a batch, ready to bind.
pub(super) enum Values {
    Integer(Int64Array),
    IntegerOrText(LargeStringArray),
    Real(Float64Array),
    Text(LargeStringArray),
    Blob(LargeBinaryArray),
}

impl Values {
    pub fn of(column: &str, array: &ArrayRef) -> Result<Self> {
        let refused = |cause: String| cannot_hold("SQLite", column, format!("a value ({cause})"));
        let exactly = CastOptions { safe: false, ..CastOptions::default() };
        let cast = |to| cast_with_options(array, &to, &exactly).map_err(|cause| refused(cause.to_string()));
        let texts = || match array.data_type().is_string() {
            true => Ok::<_, Error>(cast(DataType::LargeUtf8)?.as_string().clone()),
            false => printed(array).map_err(|cause| refused(cause.to_string())),
        };
        Ok(match Storage::of(array.data_type()) {
            Storage::Integer => Self::Integer(cast(DataType::Int64)?.as_primitive().clone()),
            Storage::IntegerOrText => Self::IntegerOrText(texts()?),
            Storage::Text => Self::Text(texts()?),
            Storage::Blob => Self::Blob(cast(DataType::LargeBinary)?.as_binary().clone()),
            Storage::Real => {
                let floats: Float64Array = cast(DataType::Float64)?.as_primitive().clone();
                // SQLite would store it as NULL.
                if floats.iter().flatten().any(f64::is_nan) {
                    return Err(cannot_hold("SQLite", column, "NaN"));
                }
                Self::Real(floats)
            }
        })
    }

    pub fn get(&self, row: usize) -> ValueRef<'_> {
        match self {
            Self::Integer(values) if values.is_valid(row) => ValueRef::Integer(values.value(row)),
            Self::IntegerOrText(values) if values.is_valid(row) => {
                let text = values.value(row);
                text.parse().map_or(ValueRef::Text(text.as_bytes()), ValueRef::Integer)
            }
            Self::Real(values) if values.is_valid(row) => ValueRef::Real(values.value(row)),
            Self::Text(values) if values.is_valid(row) => ValueRef::Text(values.value(row).as_bytes()),
            Self::Blob(values) if values.is_valid(row) => ValueRef::Blob(values.value(row)),
            _ => ValueRef::Null,
        }
    }
}

fn printed(array: &ArrayRef) -> arrow::error::Result<LargeStringArray> {
    let (printer, mut texts, mut text) = (Printer::new(array)?, LargeStringBuilder::new(), String::new());
    for row in 0..array.len() {
        if printer.is_null(row) {
            texts.append_null();
        } else {
            text.clear();
            printer.text(row, &mut text)?;
            texts.append_value(&text);
        }
    }
    Ok(texts.finish())
}

/// A value for a message.
pub(super) fn shown(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(text) => format!("{:?}", String::from_utf8_lossy(text)),
        ValueRef::Blob(bytes) => hex::encode(bytes),
    }
}
