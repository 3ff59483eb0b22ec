//! Python's values as Arrow's, with the type that holds all of a column exactly.
//!
//! The type of the column that they are for, where it is known, decides what Python's values leave open: whether a dict
//! is a struct, a map or JSON, whether a time keeps its offset, and whether NaN is a number or a missing value.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields};
use firndb::layer::NameMatch;
use firndb_files::variant::Holds;

use crate::error::{Failure, Result};
use crate::json;
use crate::objects::sql_type;
use crate::values::{Record, Temporal, Unfit, Value, check_size};

/// An array of this one value.
pub(crate) fn array_of_one(value: &Value) -> Result<ArrayRef> {
    array_of(&[value], None).map_err(|cause| Failure::input(format!("A value can't be stored: {cause}")))
}

/// The type of the field that a name means.
pub(crate) fn type_among<'a>(fields: &'a Fields, name: &str) -> Option<&'a DataType> {
    match NameMatch::find(name, fields.iter().map(|field| (field.name().as_str(), field.data_type()))) {
        NameMatch::One(data_type) => Some(data_type),
        _ => None,
    }
}

/// Whether dicts, lists or times mean something else in a column of this type than Arrow would take them for.
pub(crate) fn guides_values(data_type: &DataType) -> bool {
    match data_type {
        DataType::Map(..) => true,
        DataType::Struct(fields) => {
            Holds::of(data_type).is_some()
                || keeps_offsets(data_type)
                || fields.iter().any(|field| guides_values(field.data_type()))
        }
        _ => item_type(data_type).is_some_and(guides_values),
    }
}

fn keeps_offsets(data_type: &DataType) -> bool {
    sql_type(data_type) == "TIMESTAMP_TZ"
}

fn item_type(data_type: &DataType) -> Option<&DataType> {
    use DataType::{FixedSizeList, LargeList, List};
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}

/// Collects what `pick` finds in each value that isn't NULL.
fn gather<'a, T, A: FromIterator<Option<T>>>(
    values: &[&'a Value],
    pick: impl Fn(&'a Value) -> Option<T>,
) -> Result<A, Unfit> {
    let value = |value: &&'a Value| match value {
        Value::Null => Ok(None),
        _ => pick(value).map(Some).ok_or(Unfit::Mixed),
    };
    values.iter().map(value).collect()
}

/// Collects the values, which must all match one pattern.
macro_rules! all {
    ($values:expr, $into:ty, $pattern:pat => $value:expr) => {
        gather::<_, $into>($values, |value| if let $pattern = value { Some($value) } else { None })?
    };
}

/// `column` is the type of the column that the values are for.
pub(crate) fn array_of(values: &[&Value], column: Option<&DataType>) -> Result<ArrayRef, Unfit> {
    use Temporal::{Aware, Date, Duration, Naive, Time};
    if nan_is_missing(values, column) {
        let present = values.iter().map(|value| if value.is_nan() { &Value::Null } else { *value });
        return array_of(&present.collect::<Vec<_>>(), column);
    }
    let size = |value: &&Value| match value {
        Value::Text(text) | Value::Json(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.len(),
        _ => 0,
    };
    check_size(values.iter().map(size).sum())?;
    if let Some(holds) = column.and_then(Holds::of) {
        return json::array_of(values, holds, |leaf| array_of(&[leaf], None));
    }
    let first = values.iter().find(|value| !matches!(value, Value::Null)).unwrap_or(&&Value::Null);
    Ok(match (first, column) {
        (Value::Record(_) | Value::Pairs(_) | Value::List(_), Some(DataType::Map(entries, _))) => {
            maps_of(values, entries.data_type())?
        }
        (Value::Null, _) => Arc::new(NullArray::new(values.len())),
        (Value::Bool(_), _) => Arc::new(all!(values, BooleanArray, Value::Bool(flag) => *flag)),
        (Value::Integer(_) | Value::Float(_) | Value::Decimal(..), _) => numbers_of(values)?,
        (Value::Text(_) | Value::Json(_), _) => {
            Arc::new(all!(values, StringArray, Value::Text(text) | Value::Json(text) => text))
        }
        (Value::Bytes(_), _) => Arc::new(all!(values, BinaryArray, Value::Bytes(bytes) => bytes)),
        (Value::Temporal(Date, _), _) => {
            Arc::new(all!(values, Date32Array, Value::Temporal(Date, n) => *n as i32))
        }
        (Value::Temporal(Time, _), _) => {
            Arc::new(all!(values, Time64MicrosecondArray, Value::Temporal(Time, n) => *n))
        }
        (Value::Temporal(Naive | Aware(_), _), _) => {
            timestamps_of(values, column.is_some_and(keeps_offsets))?
        }
        (Value::Temporal(Duration, _), _) => {
            Arc::new(all!(values, DurationMicrosecondArray, Value::Temporal(Duration, n) => *n))
        }
        (Value::Record(_), _) => structs_of(&all!(values, Vec<_>, Value::Record(record) => record), column)?,
        (Value::Pairs(_), _) => {
            return Err(Unfit::refused("a dict with keys that aren't text needs a map column"));
        }
        (Value::List(_), _) => {
            let lists = all!(values, Vec<_>, Value::List(items) => items);
            let items: Vec<_> = lists.iter().flatten().copied().flatten().collect();
            let items = array_of(&items, column.and_then(item_type))?;
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.map_or(0, Vec::len)));
            let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Arc::new(ListArray::try_new(field, offsets, items, nulls_of(&lists))?)
        }
    })
}

/// Whether there is a NaN where no float belongs. pandas' records have one for a missing text or integer.
fn nan_is_missing(values: &[&Value], column: Option<&DataType>) -> bool {
    let is_number = |value: &&Value| matches!(value, Value::Null | Value::Integer(_) | Value::Float(_));
    let is_fraction =
        |value: &&Value| matches!(value, Value::Float(it) if it.is_finite() && it.fract() != 0.0);
    values.iter().any(|value| value.is_nan())
        && match column.filter(|column| !column.is_null()) {
            None => !values.iter().all(is_number),
            Some(column) if column.is_integer() => !values.iter().any(is_fraction),
            Some(column) => !column.is_floating(),
        }
}

fn nulls_of<T>(values: &[Option<T>]) -> Option<NullBuffer> {
    values.iter().any(Option::is_none).then(|| values.iter().map(Option::is_some).collect())
}

fn timestamps_of(values: &[&Value], with_offsets: bool) -> Result<ArrayRef, Unfit> {
    use Temporal::{Aware, Naive};
    let are_aware = values.iter().any(|value| matches!(value, Value::Temporal(Aware(_), _)));
    if are_aware && values.iter().any(|value| matches!(value, Value::Temporal(Naive, _))) {
        return Err(Unfit::refused("some times have a time zone and some don't"));
    }
    let times = all!(values, TimestampMicrosecondArray, Value::Temporal(Naive | Aware(_), n) => *n);
    let times = times.with_timezone_opt(are_aware.then_some("UTC"));
    if !(are_aware && with_offsets) {
        return Ok(Arc::new(times));
    }
    let offsets = all!(values, Int16Array, Value::Temporal(Aware(minutes), _) => *minutes);
    let fields = vec![
        Field::new("timestamp", times.data_type().clone(), false),
        Field::new("offset_minutes", DataType::Int16, false),
    ];
    let nulls = times.nulls().cloned();
    Ok(Arc::new(StructArray::try_new(fields.into(), vec![Arc::new(times), Arc::new(offsets)], nulls)?))
}

/// The values of each key of any record, with NULL where a record lacks it.
pub(crate) fn columns_of<'a>(records: &[Option<&'a Record>]) -> Vec<(&'a str, Vec<&'a Value>)> {
    let (mut columns, mut places) = (Vec::<(&str, Vec<&Value>)>::new(), HashMap::new());
    for (row, record) in records.iter().enumerate() {
        for (at, (key, value)) in record.iter().copied().flatten().enumerate() {
            let usual = columns.get(at).filter(|(name, _)| name == key).map(|_| at);
            let at = usual.unwrap_or_else(|| *places.entry(key).or_insert(columns.len()));
            if at == columns.len() {
                columns.push((key, vec![&Value::Null; records.len()]));
            }
            columns[at].1[row] = value;
        }
    }
    columns
}

fn structs_of(records: &[Option<&Record>], column: Option<&DataType>) -> Result<ArrayRef, Unfit> {
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (name, values) in columns_of(records) {
        let own = if let Some(DataType::Struct(own)) = column { type_among(own, name) } else { None };
        let array = array_of(&values, own).map_err(|unfit| match unfit {
            Unfit::Mixed => Unfit::Mixed,
            Unfit::Refused(cause) => Unfit::Refused(format!("in {name}, {cause}")),
        })?;
        fields.push(Field::new(name, array.data_type().clone(), true));
        arrays.push(array);
    }
    Ok(Arc::new(StructArray::try_new_with_length(fields.into(), arrays, nulls_of(records), records.len())?))
}

/// Maps from dicts, or from lists of pairs, which is how a map is read. `entry` is the type of the column's pairs.
fn maps_of(maps: &[&Value], entry: &DataType) -> Result<ArrayRef, Unfit> {
    let names =
        maps.iter().filter_map(|map| if let Value::Record(record) = map { Some(record) } else { None });
    let names: Vec<_> = names.flatten().map(|(name, _)| Value::Text(name.clone())).collect();
    let (mut names, mut pairs, mut lengths) = (names.iter(), Vec::new(), Vec::new());
    for map in maps {
        let before = pairs.len();
        match map {
            Value::Null => {}
            Value::Record(record) => {
                pairs.extend(record.iter().zip(&mut names).map(|(it, key)| (key, &it.1)))
            }
            Value::Pairs(own) => pairs.extend(own.iter().map(|(key, value)| (key, value))),
            Value::List(items) => {
                for item in items {
                    let Value::List(pair) = item else { return Err(Unfit::Mixed) };
                    let [key, value] = &pair[..] else { return Err(Unfit::Mixed) };
                    pairs.push((key, value));
                }
            }
            _ => return Err(Unfit::Mixed),
        }
        lengths.push((!matches!(map, Value::Null)).then_some(pairs.len() - before));
    }
    check_size(pairs.len())?;
    let DataType::Struct(own) = entry else { return Err(Unfit::Mixed) };
    let (keys, values): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    let part = |values: &[&Value], own: &Field| match values {
        [] => Ok(new_empty_array(own.data_type())),
        _ => array_of(values, Some(own.data_type())),
    };
    let (keys, values) = (part(&keys, &own[0])?, part(&values, &own[1])?);
    if keys.logical_null_count() > 0 {
        return Err(Unfit::refused("a map's key can't be None"));
    }
    let fields = Fields::from(vec![
        Field::new(own[0].name(), keys.data_type().clone(), false),
        Field::new(own[1].name(), values.data_type().clone(), true),
    ]);
    let field = Arc::new(Field::new("entries", DataType::Struct(fields.clone()), false));
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    let entries = StructArray::try_new(fields, vec![keys, values], None)?;
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls_of(&lengths), false)?))
}

fn numbers_of(values: &[&Value]) -> Result<ArrayRef, Unfit> {
    if values.iter().any(|value| matches!(value, Value::Float(_))) {
        return Ok(Arc::new(gather::<_, Float64Array>(values, |value| match *value {
            Value::Float(number) => Some(number),
            Value::Integer(number) => Some(number as f64).filter(|float| *float as i128 == number),
            _ => None,
        })?));
    }
    let small =
        |value: &Value| if let Value::Integer(number) = *value { i64::try_from(number).ok() } else { None };
    if let Ok(integers) = gather::<_, Int64Array>(values, small) {
        return Ok(Arc::new(integers));
    }
    let scales = values.iter().map(|value| if let Value::Decimal(_, scale) = value { *scale } else { 0 });
    let scale = scales.max().unwrap_or(0);
    let scaled = |digits: i128, own: u32| digits.checked_mul(10_i128.checked_pow(scale - own)?);
    let decimals = gather::<_, Decimal128Array>(values, |value| match *value {
        Value::Decimal(digits, own) => scaled(digits, own),
        Value::Integer(digits) => scaled(digits, 0),
        _ => None,
    })?;
    let too_long = |_| Unfit::refused("a number has more than 38 digits");
    let scale = i8::try_from(scale).unwrap_or(i8::MAX);
    let decimals = decimals.with_precision_and_scale(DECIMAL128_MAX_PRECISION, scale).map_err(too_long)?;
    decimals.validate_decimal_precision(DECIMAL128_MAX_PRECISION).map_err(too_long)?;
    Ok(Arc::new(decimals))
}
