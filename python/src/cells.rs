//! Python's values as Arrow's, with the type that holds all of a column exactly.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, Field};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::error::{Failure, Result};

const DEEPEST: usize = 64;

pub(crate) enum Cell {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    /// Its digits and its scale.
    Decimal(i128, u32),
    Text(String),
    Bytes(Vec<u8>),
    /// In days for a date, and else in microseconds.
    Temporal(Temporal, i64),
    List(Vec<Cell>),
    Record(Record),
}

pub(crate) type Record = Vec<(String, Cell)>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Temporal {
    Date,
    Time,
    Naive,
    Aware,
    Duration,
}

impl Cell {
    pub fn of(value: &Bound<'_, PyAny>) -> Result<Self> {
        Self::nested(value, 0)
    }

    fn nested(value: &Bound<'_, PyAny>, depth: usize) -> Result<Self> {
        if depth > DEEPEST {
            return Err(Failure::input(format!("A value is nested more than {DEEPEST} deep")));
        }
        Ok(if value.is_none() {
            Self::Null
        } else if let Ok(flag) = value.cast::<PyBool>() {
            Self::Bool(flag.is_true())
        } else if value.is_instance_of::<PyInt>() {
            Self::Integer(digits_of(value)?)
        } else if let Ok(text) = value.cast::<PyString>() {
            Self::Text(text.to_str().map_err(|error| Failure::input(error.to_string()))?.to_owned())
        } else if let Ok(number) = value.cast::<PyFloat>() {
            Self::Float(number.value())
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            Self::Bytes(bytes.as_bytes().to_vec())
        } else if let Ok(record) = value.cast::<PyDict>() {
            Self::Record(record_of(record, depth)?)
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            Self::List(value.try_iter()?.map(|item| Self::nested(&item?, depth + 1)).collect::<Result<_>>()?)
        } else {
            Self::other(value, depth)?
        })
    }

    /// `firndb._values` takes apart the types that Python's stable ABI doesn't show.
    fn other(value: &Bound<'_, PyAny>, depth: usize) -> Result<Self> {
        let py = value.py();
        let parts = crate::objects::helpers(py)?.call_method1(intern!(py, "take_apart"), (value,))?;
        let (kind, value, scale): (String, Bound<'_, PyAny>, u32) = parts.extract()?;
        let unit = match kind.as_str() {
            "decimal" => return Ok(Self::Decimal(digits_of(&value)?, scale)),
            "date" => Temporal::Date,
            "time" => Temporal::Time,
            "naive" => Temporal::Naive,
            "aware" => Temporal::Aware,
            "duration" => Temporal::Duration,
            _ => return Self::nested(&value, depth + 1),
        };
        Ok(Self::Temporal(unit, value.extract().map_err(|_| Failure::input("A duration is too long"))?))
    }

    pub fn alone(&self) -> Result<ArrayRef> {
        array_of(&[self]).map_err(|cause| Failure::input(format!("A value can't be stored: {cause}")))
    }
}

fn digits_of(value: &Bound<'_, PyAny>) -> Result<i128> {
    let digits = value.extract::<i64>().map(i128::from).or_else(|_| value.extract::<i128>());
    digits.map_err(|_| Failure::input("A number has more than 38 digits"))
}

pub(crate) fn record_of(record: &Bound<'_, PyDict>, depth: usize) -> Result<Record> {
    let entry = |item: Bound<'_, PyAny>| {
        let (key, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item.extract()?;
        let key = key.extract().map_err(|_| Failure::input(format!("The key {key} is not a string")))?;
        Ok((key, Cell::nested(&value, depth + 1)?))
    };
    // A copy of the items, since converting one may run code that changes the dict.
    record.items().iter().map(entry).collect()
}

/// A column for each key of any record, with NULL where a record lacks it.
pub(crate) fn batch_of(records: &[Record]) -> Result<RecordBatch> {
    let records: Vec<_> = records.iter().map(Some).collect();
    Ok(struct_of(&records)
        .map_err(|cause| Failure::input(format!("The rows can't be stored: {cause}")))?
        .into())
}

fn struct_of(records: &[Option<&Record>]) -> Result<StructArray, String> {
    let mut columns: Vec<(&str, Vec<&Cell>)> = Vec::new();
    for (row, record) in records.iter().enumerate() {
        for (at, (key, cell)) in record.iter().copied().flatten().enumerate() {
            let usual = columns.get(at).filter(|(name, _)| name == key).map(|_| at);
            let at =
                usual.or_else(|| columns.iter().position(|(name, _)| name == key)).unwrap_or_else(|| {
                    columns.push((key, vec![&Cell::Null; records.len()]));
                    columns.len() - 1
                });
            columns[at].1[row] = cell;
        }
    }
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (name, cells) in columns {
        let values = array_of(&cells).map_err(|cause| format!("in {name}, {cause}"))?;
        fields.push(Field::new(name, values.data_type().clone(), true));
        arrays.push(values);
    }
    let nulls = nulls_of(records);
    StructArray::try_new_with_length(fields.into(), arrays, nulls, records.len()).map_err(|e| e.to_string())
}

fn nulls_of<T>(values: &[Option<T>]) -> Option<NullBuffer> {
    values.iter().any(Option::is_none).then(|| values.iter().map(Option::is_some).collect())
}

/// Collects what `pick` finds in each cell but NULL.
fn gather<'a, T, A: FromIterator<Option<T>>>(
    cells: &[&'a Cell],
    pick: impl Fn(&'a Cell) -> Option<T>,
) -> Result<A, String> {
    let value = |cell: &&'a Cell| match cell {
        Cell::Null => Ok(None),
        _ => pick(cell).map(Some).ok_or_else(|| "no one type holds all the values exactly".to_owned()),
    };
    cells.iter().map(value).collect()
}

/// Collects the cells, which must all match one pattern.
macro_rules! all {
    ($cells:expr, $into:ty, $pattern:pat => $value:expr) => {
        gather::<_, $into>($cells, |cell| if let $pattern = cell { Some($value) } else { None })?
    };
}

pub(crate) fn array_of(cells: &[&Cell]) -> Result<ArrayRef, String> {
    use Temporal::{Aware, Date, Duration, Naive, Time};
    let size = |cell: &&Cell| match cell {
        Cell::Text(text) => text.len(),
        Cell::Bytes(bytes) => bytes.len(),
        Cell::List(items) => items.len(),
        _ => 0,
    };
    if i32::try_from(cells.iter().map(size).sum::<usize>()).is_err() {
        return Err("the values take more than 2 GB: give fewer rows at a time".into());
    }
    Ok(match cells.iter().find(|cell| !matches!(cell, Cell::Null)).unwrap_or(&&Cell::Null) {
        Cell::Null => Arc::new(NullArray::new(cells.len())),
        Cell::Bool(_) => Arc::new(all!(cells, BooleanArray, Cell::Bool(flag) => *flag)),
        Cell::Integer(_) | Cell::Float(_) | Cell::Decimal(..) => numbers_of(cells)?,
        Cell::Text(_) => Arc::new(all!(cells, StringArray, Cell::Text(text) => text)),
        Cell::Bytes(_) => Arc::new(all!(cells, BinaryArray, Cell::Bytes(bytes) => bytes)),
        Cell::Temporal(Date, _) => Arc::new(all!(cells, Date32Array, Cell::Temporal(Date, n) => *n as i32)),
        Cell::Temporal(Time, _) => {
            Arc::new(all!(cells, Time64MicrosecondArray, Cell::Temporal(Time, n) => *n))
        }
        Cell::Temporal(Naive, _) => {
            Arc::new(all!(cells, TimestampMicrosecondArray, Cell::Temporal(Naive, n) => *n))
        }
        Cell::Temporal(Aware, _) => Arc::new(
            all!(cells, TimestampMicrosecondArray, Cell::Temporal(Aware, n) => *n).with_timezone("UTC"),
        ),
        Cell::Temporal(Duration, _) => {
            Arc::new(all!(cells, DurationMicrosecondArray, Cell::Temporal(Duration, n) => *n))
        }
        Cell::Record(_) => Arc::new(struct_of(&all!(cells, Vec<_>, Cell::Record(record) => record))?),
        Cell::List(_) => {
            let lists = all!(cells, Vec<_>, Cell::List(items) => items);
            let items = array_of(&lists.iter().flatten().copied().flatten().collect::<Vec<_>>())?;
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.map_or(0, Vec::len)));
            let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Arc::new(ListArray::try_new(field, offsets, items, nulls_of(&lists)).map_err(|e| e.to_string())?)
        }
    })
}

fn numbers_of(cells: &[&Cell]) -> Result<ArrayRef, String> {
    if cells.iter().any(|cell| matches!(cell, Cell::Float(_))) {
        return Ok(Arc::new(gather::<_, Float64Array>(cells, |cell| match *cell {
            Cell::Float(number) => Some(number),
            Cell::Integer(number) => Some(number as f64).filter(|float| *float as i128 == number),
            _ => None,
        })?));
    }
    let small =
        |cell: &Cell| if let Cell::Integer(number) = *cell { i64::try_from(number).ok() } else { None };
    if let Ok(integers) = gather::<_, Int64Array>(cells, small) {
        return Ok(Arc::new(integers));
    }
    let scales = cells.iter().map(|cell| if let Cell::Decimal(_, scale) = cell { *scale } else { 0 });
    let scale = scales.max().unwrap_or(0);
    let scaled = |digits: i128, own: u32| digits.checked_mul(10_i128.checked_pow(scale - own)?);
    let decimals = gather::<_, Decimal128Array>(cells, |cell| match *cell {
        Cell::Decimal(digits, own) => scaled(digits, own),
        Cell::Integer(digits) => scaled(digits, 0),
        _ => None,
    })?;
    let too_long = |_| "a number has more than 38 digits".to_owned();
    let scale = i8::try_from(scale).unwrap_or(i8::MAX);
    let decimals = decimals.with_precision_and_scale(DECIMAL128_MAX_PRECISION, scale).map_err(too_long)?;
    decimals.validate_decimal_precision(DECIMAL128_MAX_PRECISION).map_err(too_long)?;
    Ok(Arc::new(decimals))
}
