//! Numeric literals, and conversions to numbers.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use firndb::code;

use super::exact::{Exact, Rounding, fits};
use super::{Conversion, Kind, MAX_PRECISION, Type, Value};
use crate::{Error, Raise, Result};

impl Value {
    /// A numeric literal, as the script spells it.
    pub fn number(digits: &str) -> Result<Self> {
        if let Ok(integer) = digits.parse::<i64>() {
            return Ok(Self::constant(integer));
        }
        let exact = Exact::parse(digits).ok_or_else(|| not_a_number(digits))?;
        let scale = exact.scale.max(0);
        let precision = exact.whole_digits().saturating_add(scale);
        match exact.rescaled(scale, Rounding::TowardZero).filter(|_| precision <= MAX_PRECISION.into()) {
            Some(unscaled) => Ok(match i64::try_from(unscaled) {
                Ok(integer) if scale == 0 => Self::constant(integer),
                _ => Self::constant(ScalarValue::Decimal128(Some(unscaled), precision as u8, scale as i8)),
            }),
            None => (digits.parse::<f64>().ok())
                .filter(|float| float.is_finite() && digits.contains(['.', 'e', 'E']))
                .map(Self::constant)
                .ok_or_else(|| out_of_range(digits, &Type::decimal(MAX_PRECISION, 0))),
        }
    }

    /// The number that a text constant spells, if this is one.
    pub(super) fn spelled_number(&self) -> Option<Self> {
        Self::number(self.as_constant()?.try_as_str()??.trim()).ok()
    }

    /// The digits before and after the point from which Snowflake works out the type of a result.
    pub(crate) fn places(&self) -> (u8, u8) {
        match (self.as_constant(), self.ty.usual().arrow) {
            (Some(ScalarValue::Int64(integer)), _) => {
                (Exact::new(integer.unwrap_or(0).into(), 0).whole_digits() as u8, 0)
            }
            (_, DataType::Decimal128(precision, scale)) => {
                (precision.saturating_sub(scale.unsigned_abs()), scale.unsigned_abs())
            }
            _ => (MAX_PRECISION, 0),
        }
    }
}

impl Type {
    /// Whether both types are exact, and the other holds every value of this one.
    pub(crate) fn widens_to(&self, other: &Self) -> bool {
        widens(self, other)
    }

    /// The NUMBER with these digits before and after the point, or with as many before it as there is room for.
    pub(crate) fn with_places(whole: u8, scale: u8) -> Self {
        Self::decimal(whole.saturating_add(scale), scale.min(MAX_PRECISION) as i8)
    }
}

pub(crate) fn not_a_number(text: &str) -> Error {
    Error::new(code::NOT_A_NUMBER, format!("Numeric value '{}' is not recognized", super::excerpt(text)))
}

pub(crate) fn out_of_range(value: impl Display, ty: &Type) -> Error {
    let message = match ty.arrow {
        DataType::Int64 => {
            format!("type INT, value {value}. INT has 64 bits; use NUMBER for up to 38 digits")
        }
        _ if ty.kind() == Kind::Integer => format!("type {}, value {value}", ty.arrow),
        _ => format!("type {ty}, value {value}"),
    };
    Error::new(code::OUT_OF_RANGE, format!("Number out of representable range: {message}"))
}

/// Arrow orders a NaN with its sign bit set below all numbers, so none such may come out of a kernel.
pub(crate) fn plain_nan(float: f64) -> f64 {
    if float.is_nan() { f64::NAN } else { float }
}

/// The values of an array of Int64 or Decimal128.
pub(crate) fn exacts(array: &dyn Array) -> impl Iterator<Item = Option<Exact>> {
    let (integers, decimals) =
        (array.as_primitive_opt::<Int64Type>(), array.as_primitive_opt::<Decimal128Type>());
    let rows = if integers.is_some() || decimals.is_some() { array.len() } else { 0 };
    // A range of rows is inlined into its caller's loop, and a chain of two flattened iterators is not.
    (0..rows).map(move |row| match (integers, decimals) {
        (Some(integers), _) if integers.is_valid(row) => Some(Exact::new(integers.value(row).into(), 0)),
        (_, Some(decimals)) if decimals.is_valid(row) => {
            Some(Exact::new(decimals.value(row), decimals.scale()))
        }
        _ => None,
    })
}

/// An array of an integer or decimal type, with each number rounded to its scale.
pub(crate) fn exact_array(
    numbers: impl Iterator<Item = Option<Result<Exact>>>,
    to: &Type,
    how: Conversion,
) -> Result<ArrayRef> {
    let (precision, scale) = to.digits().unwrap_or((MAX_PRECISION, 0));
    let range = integer_range(&to.arrow);
    let fit = |exact: Exact| {
        (exact.rescaled(scale.into(), Rounding::HalfAwayFromZero))
            .filter(|unscaled| range.contains(unscaled) && fits(*unscaled, precision.min(MAX_PRECISION)))
            .ok_or_else(|| out_of_range(exact, to))
    };
    let unscaled = numbers.map(|number| how.outcome(number.map(|exact| fit(exact?))));
    if to.arrow == DataType::Int64 {
        let integers = unscaled.map(|unscaled| Ok(unscaled?.map(|unscaled| unscaled as i64)));
        return Ok(Arc::new(integers.collect::<Result<Int64Array>>()?));
    }
    let decimals = unscaled.collect::<Result<Decimal128Array>>()?;
    Ok(cast(&decimals.with_data_type(Type::decimal(precision, scale).arrow), &to.arrow)?)
}

fn integer_range(arrow: &DataType) -> std::ops::Range<i128> {
    match arrow.primitive_width().map(|bytes| bytes * 8) {
        Some(bits) if arrow.is_signed_integer() => -1 << (bits - 1)..1 << (bits - 1),
        Some(bits) if arrow.is_unsigned_integer() => 0..1 << bits,
        _ => i128::MIN..i128::MAX,
    }
}

/// Whether every value of one exact type is also one of the other.
pub(super) fn widens(from: &Type, to: &Type) -> bool {
    let (Some((precision, scale)), Some((to_precision, to_scale))) = (from.digits(), to.digits()) else {
        return false;
    };
    if to.kind() == Kind::Integer {
        let (inner, outer) = (integer_range(&from.arrow), integer_range(&to.arrow));
        return outer.start <= inner.start && inner.end <= outer.end;
    }
    scale <= to_scale
        && i16::from(precision) - i16::from(scale) <= i16::from(to_precision) - i16::from(to_scale)
}

/// Converts text or numbers of a usual type to an integer or decimal type.
pub(super) fn to_exact(array: &dyn Array, to: &Type, how: Conversion) -> Result<ArrayRef> {
    if let Some(texts) = array.as_string_opt::<i32>() {
        let parse = |text| Exact::parse(text).ok_or_else(|| not_a_number(text));
        exact_array(texts.iter().map(|text| text.map(parse)), to, how)
    } else if let Some(floats) = array.as_primitive_opt::<Float64Type>() {
        let exact = |float| Exact::of_float(float).ok_or_else(|| out_of_range(float, to));
        exact_array(floats.iter().map(|float| float.map(exact)), to, how)
    } else {
        exact_array(exacts(array).map(|exact| exact.map(Ok)), to, how)
    }
}

/// Converts text or exact numbers of a usual type to FLOAT.
pub(super) fn to_float(array: &dyn Array, how: Conversion) -> Result<ArrayRef> {
    let floats: Float64Array = match array.as_string_opt::<i32>() {
        Some(texts) => {
            let parse = |text: &str| text.trim().parse().map(plain_nan).map_err(|_| not_a_number(text));
            texts.iter().map(|text| how.outcome(text.map(parse))).collect::<Result<_>>()?
        }
        None => exacts(array).map(|exact| exact.map(Exact::to_float)).collect(),
    };
    Ok(Arc::new(floats))
}

/// The fewest digits that read back as the same float.
pub(crate) fn spell_float(float: f64) -> String {
    if float == 0.0 || !float.is_finite() || (1e-4..1e15).contains(&float.abs()) {
        return float.to_string();
    }
    let text = format!("{float:e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}
