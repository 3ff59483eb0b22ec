//! The `AS_` functions, which give a variant's value if it has their type, and otherwise NULL.

use super::{Arguments, type_of};
use crate::Result;
use crate::values::by_row::by_row;
use crate::values::{Conversion, Kind, Type, Value};

pub(super) fn call(call: Arguments) -> Result<Option<Value>> {
    let (ty, admitted): (Type, &[&str]) = match call.name {
        "AS_BOOLEAN" => (Type::BOOLEAN, &["BOOLEAN"]),
        "AS_INTEGER" => (Type::INTEGER, &["INTEGER"]),
        "AS_DECIMAL" | "AS_NUMBER" => {
            call.count(1..=3)?;
            let (precision, scale) = (call.constant_integer(1)?, call.constant_integer(2)?);
            (Type::declared_decimal(precision.unwrap_or(38), scale.unwrap_or(0))?, &["INTEGER", "DECIMAL"])
        }
        "AS_DOUBLE" | "AS_REAL" => (Type::FLOAT, &["INTEGER", "DECIMAL", "DOUBLE"]),
        "AS_CHAR" | "AS_VARCHAR" => (Type::TEXT, &["VARCHAR"]),
        "AS_OBJECT" => (Type::object(), &["OBJECT"]),
        "AS_ARRAY" => (Type::array(), &["ARRAY"]),
        "AS_BINARY" => return kept_as_string(call, &Type::BINARY),
        "AS_DATE" => return kept_as_string(call, &Type::DATE),
        "AS_TIME" => return kept_as_string(call, &Type::TIME),
        "AS_TIMESTAMP_NTZ" => return kept_as_string(call, &Type::TIMESTAMP_NTZ),
        "AS_TIMESTAMP_LTZ" => return kept_as_string(call, &Type::timestamp_ltz()),
        "AS_TIMESTAMP_TZ" => return kept_as_string(call, &Type::timestamp_tz()),
        _ => return Ok(None),
    };
    let value = if ty.kind() == Kind::Decimal { call.variant(0)? } else { call.only_variant()? };
    let kept = by_row(call.name, vec![value], Type::variant(), call.context, move |row| {
        let value = row.text(0)?;
        Ok(admitted.contains(&type_of(value)?).then(|| value.to_owned()))
    });
    kept.convert(&ty, Conversion::Cast, call.context).map(Some)
}

/// A variant keeps these types as strings. So a string counts if it is just what a value of the type becomes.
fn kept_as_string(call: Arguments, ty: &Type) -> Result<Option<Value>> {
    let value = call.only_variant()?;
    // The string has the offset of the session that wrote it.
    let written = if ty.kind() == Kind::TimestampLtz { Type::timestamp_tz() } else { ty.clone() };
    let read = value.clone().convert(&written, Conversion::Try, call.context)?;
    let rewritten = read.convert(&Type::variant(), Conversion::Cast, call.context)?;
    let kept = call.by_row(vec![value, rewritten], Type::variant(), |row| {
        let value = row.text(0)?;
        Ok((value == row.text(1)?).then(|| value.to_owned()))
    });
    kept.convert(ty, Conversion::Cast, call.context).map(Some)
}
