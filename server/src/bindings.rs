//! The values of a statement's parameters, which come as text with the name of a type.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int16Array, StructArray, TimestampMicrosecondArray};
use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::datatypes::{DataType, Decimal128Type, Field};
use firndb::code;
use firndb_sql::ScalarValue;
use serde_json::Value;

use crate::fault::{Fault, Result};
use crate::results::OFFSET_BIAS;

const MILLISECONDS_A_DAY: i64 = 86_400_000;

/// The rows of values in `{"1": {"type": …, "value": …}, …}`. There is one row, unless the values are lists.
pub(crate) fn rows(bindings: &Value) -> Result<Vec<Vec<ScalarValue>>> {
    let count = bindings.as_object().map_or(0, |all| all.len());
    let height = bindings["1"]["value"].as_array().map_or(1, Vec::len);
    let mut rows = vec![Vec::new(); height];
    for position in 1..=count {
        let fault =
            |cause: &str| Fault::new(code::UNBOUND_PARAMETER, format!("Bind variable {position} {cause}."));
        let binding = bindings.get(position.to_string()).ok_or_else(|| fault("is not set"))?;
        let kind = binding["type"].as_str().ok_or_else(|| fault("has no type"))?.to_uppercase();
        let value = &binding["value"];
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        if values.len() != height {
            return Err(fault(&format!("has {} values, but the first has {height}", values.len())));
        }
        for (row, value) in rows.iter_mut().zip(values) {
            let scalar = match value {
                Value::Null => Some(ScalarValue::Null),
                Value::String(text) => scalar(&kind, text),
                other => scalar(&kind, &other.to_string()),
            };
            row.push(
                scalar.ok_or_else(|| {
                    fault(&format!("can't be read as {kind:.40}: {:.80}", value.to_string()))
                })?,
            );
        }
    }
    Ok(rows)
}

fn scalar(kind: &str, text: &str) -> Option<ScalarValue> {
    Some(match kind {
        "TEXT" | "ANY" | "VARIANT" | "OBJECT" | "ARRAY" => text.into(),
        "FIXED" | "DECFLOAT" => return number(text),
        "REAL" => text.parse::<f64>().ok()?.into(),
        "BOOLEAN" => match text.to_lowercase().as_str() {
            "true" | "1" => true.into(),
            "false" | "0" => false.into(),
            _ => return None,
        },
        "BINARY" => ScalarValue::Binary(Some(hex::decode(text).ok()?)),
        "DATE" => {
            let days = text.parse::<i64>().ok()?.div_euclid(MILLISECONDS_A_DAY);
            ScalarValue::Date32(Some(days.try_into().ok()?))
        }
        "TIME" => {
            let time = microseconds(text).filter(|time| (0..MILLISECONDS_A_DAY * 1000).contains(time))?;
            ScalarValue::Time64Microsecond(Some(time))
        }
        "TIMESTAMP" | "TIMESTAMP_NTZ" => ScalarValue::TimestampMicrosecond(Some(microseconds(text)?), None),
        "TIMESTAMP_LTZ" => ScalarValue::TimestampMicrosecond(Some(microseconds(text)?), Some("UTC".into())),
        "TIMESTAMP_TZ" => return zoned(text),
        _ => return None,
    })
}

fn number(text: &str) -> Option<ScalarValue> {
    if let Ok(integer) = text.parse::<i64>() {
        return Some(integer.into());
    }
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let scale = (places as i64 - i64::from(exponent.parse::<i8>().ok()?)).clamp(0, 37) as i8;
    let value = parse_decimal::<Decimal128Type>(text, 38, scale).ok()?;
    let precision = value.unsigned_abs().checked_ilog10().map_or(1, |log| log as u8 + 1);
    Some(ScalarValue::Decimal128(Some(value), precision.max(scale as u8), scale))
}

fn microseconds(nanoseconds: &str) -> Option<i64> {
    nanoseconds.parse::<i128>().ok()?.div_euclid(1000).try_into().ok()
}

fn zoned(text: &str) -> Option<ScalarValue> {
    // Some drivers send the instant alone.
    let (instant, offset) = text.split_once(' ').unwrap_or((text, "1440"));
    let offset = offset.parse::<i16>().ok().filter(|it| (0..=2 * OFFSET_BIAS).contains(it))? - OFFSET_BIAS;
    let instant: ArrayRef =
        Arc::new(TimestampMicrosecondArray::from(vec![microseconds(instant)?]).with_timezone("UTC"));
    Some(ScalarValue::Struct(Arc::new(StructArray::from(vec![
        (Arc::new(Field::new("timestamp", instant.data_type().clone(), false)), instant),
        (
            Arc::new(Field::new("offset_minutes", DataType::Int16, false)),
            Arc::new(Int16Array::from(vec![offset])) as _,
        ),
    ]))))
}
