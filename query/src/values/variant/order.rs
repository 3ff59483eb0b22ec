//! How semi-structured values compare, with each other and with plain ones.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use datafusion::logical_expr::Expr;

use super::conversion::failed_cast;
use super::json::{self, Shape};
use super::{Holds, parse, texts};
use crate::Result;
use crate::values::exact::Exact;
use crate::values::long_text::{byte_array, text_array};
use crate::values::{self, Context, Conversion, Kind, Type, Value};

/// The first byte of a key.
#[repr(u8)]
enum Rank {
    Boolean,
    Negative,
    Zero,
    Positive,
    String,
    Object,
    Array,
    Null,
}

/// Bytes that sort as the values do. They end with a zero and the JSON, which has none.
pub(crate) fn key_of(json: &str) -> Result<Vec<u8>> {
    let mut key = match json::shape(json)? {
        Shape::Boolean => vec![Rank::Boolean as u8],
        Shape::Number => number_key(Exact::parse(json).ok_or_else(|| json::damaged(json))?.reduced()),
        Shape::String => [&[Rank::String as u8], json::unquoted(json)?.as_bytes()].concat(),
        Shape::Object => vec![Rank::Object as u8],
        Shape::Array => vec![Rank::Array as u8],
        Shape::Null => vec![Rank::Null as u8],
    };
    key.push(0);
    key.extend(json.as_bytes());
    Ok(key)
}

/// The sign, the place of the point, and the digits. Those of a negative number sort the other way round.
fn number_key(number: Exact) -> Vec<u8> {
    let digits = number.unscaled.unsigned_abs().to_string();
    let point = (digits.len() as i32).saturating_sub(number.scale).abs_diff(i32::MIN);
    let magnitude = point.to_be_bytes().into_iter().chain(digits.bytes()).chain([0]);
    match number.unscaled {
        0 => vec![Rank::Zero as u8],
        1.. => [Rank::Positive as u8].into_iter().chain(magnitude).collect(),
        _ => [Rank::Negative as u8].into_iter().chain(magnitude.map(|byte| !byte)).collect(),
    }
}

type MakeKey = fn(&str) -> Result<Option<Vec<u8>>>;

fn key_array(array: &dyn Array, key: MakeKey) -> Result<ArrayRef> {
    let values = texts(array)?;
    let keys: BinaryArray = byte_array(values.iter().map(|json| json.map_or(Ok(None), key)))?;
    Ok(Arc::new(keys))
}

/// An array of any type as one that Arrow orders rightly.
pub(crate) fn ordered(array: &ArrayRef) -> Result<ArrayRef> {
    match Holds::of(array.data_type()) {
        Some(_) => key_array(array, |json| key_of(json).map(Some)),
        None => Ok(Arc::clone(array)),
    }
}

fn keys(value: Value, name: &str, key: MakeKey) -> Value {
    let is_constant = value.as_constant().is_some();
    let keys = value.map(name, Type::BINARY, move |array| key_array(array, key));
    if is_constant { keys.folded() } else { keys }
}

/// What the values are ordered by.
pub(crate) fn key(value: Value) -> Value {
    keys(value, "variant_key", |json| key_of(json).map(Some))
}

/// The JSON of the values that have these keys.
pub(crate) fn from_key(keys: &dyn Array) -> Result<StringArray> {
    let json = |key| <[u8]>::rsplit(key, |byte| *byte == 0).next().map(String::from_utf8_lossy);
    text_array(keys.as_binary::<i32>().iter().map(|key| Ok(key.and_then(json))))
}

/// The key of the value as a number, with none of its digits rounded away.
fn key_as_number(json: &str) -> Result<Option<Vec<u8>>> {
    let number = match json::shape(json)? {
        Shape::Null => return Ok(None),
        Shape::Number => return key_of(json).map(Some),
        Shape::Boolean => Some(u8::from(json == "true").to_string()),
        _ => parse(&json::unquoted(json)?).ok().flatten(),
    };
    match number.as_deref() {
        Some("\"-Infinity\"") => Ok(Some(vec![Rank::Negative as u8])),
        Some(name @ ("\"Infinity\"" | "\"NaN\"")) => key_of(name).map(Some),
        Some(number) if json::shape(number)? == Shape::Number => key_of(number).map(Some),
        _ => Err(failed_cast(json, &Type::INTEGER)),
    }
}

fn plain_ones(values: &[Value]) -> Vec<Value> {
    let is_plain = |kind: Kind| !kind.is_semi_structured() && !matches!(kind, Kind::Null | Kind::Other);
    values.iter().filter(|value| is_plain(value.ty.kind())).cloned().collect()
}

/// The type in which values meet, of which some are semi-structured. Numbers and booleans become variants, but
/// text and times don't.
pub(crate) fn common_type(values: &[Value]) -> Result<Type> {
    let plain = plain_ones(values);
    if !plain.iter().all(|value| value.ty.kind().coerces_to(Kind::Variant)) {
        return Ok(values::common_type(&plain)?.usual().arrow.into());
    }
    let mut types = values.iter().map(|value| &value.ty).filter(|ty| ty.kind() != Kind::Null);
    Ok(types.next().filter(|first| types.all(|ty| ty == *first)).cloned().unwrap_or_else(Type::variant))
}

/// Such values, ready for DataFusion's comparisons. Beside a plain value, a variant is cast to its type.
pub(crate) fn comparable(values: Vec<Value>, context: &Context) -> Result<Vec<Expr>> {
    let plain = values::common_type(&plain_ones(&values))?.usual();
    let convert = |value: Value, to: &Type| value.convert(to, Conversion::Cast, context);
    let by_key = |value| {
        let variant = convert(value, &Type::variant())?;
        Ok(match plain.kind() {
            Kind::Null => key(variant).expr,
            _ => keys(variant, "variant_key_as_number", key_as_number).expr,
        })
    };
    if plain.kind() == Kind::Null || plain.kind().is_numeric() {
        return values.into_iter().map(by_key).collect();
    }
    let plain = Type::from(plain.arrow);
    let cast =
        |value: Value| if value.ty.kind().is_semi_structured() { convert(value, &plain) } else { Ok(value) };
    values::comparable(values.into_iter().map(cast).collect::<Result<_>>()?, context)
}
