//! Builds an Arrow array of a given type from cells.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, PrimitiveBuilder, StringBuilder};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use arrow::error::ArrowError;

use super::scalar::{self, Parsed, Why, bad, narrow};
use super::{Spelling, nested};
use crate::input::cells::Cell;
use crate::input::error::quoted;
use crate::variant::Holds;

/// How to read one column.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::input) struct Reading {
    pub spelling: Spelling,
    /// Until the spelling is settled, `1.234` has two readings.
    pub may_group_with_points: bool,
    /// The user gave the column's type, so `007` may become 7.
    pub declared: bool,
}

/// A cell that doesn't fit its column.
pub(in crate::input) struct ParseFailure {
    pub row: usize,
    pub cause: String,
    /// Other rows might show how to read it.
    pub unsettled: bool,
}

impl ParseFailure {
    pub(super) fn new(row: usize, text: &str, why: Why) -> Self {
        let (why, unsettled) = match &why {
            Why::Bad(why) => (why.as_str(), false),
            Why::Unsettled(why) => (*why, true),
        };
        Self { row, cause: format!("{} {why}", quoted(text)), unsettled }
    }
}

impl From<ArrowError> for ParseFailure {
    fn from(error: ArrowError) -> Self {
        Self { row: 0, cause: error.to_string(), unsettled: false }
    }
}

pub(super) type Built = Result<ArrayRef, ParseFailure>;

pub(in crate::input) fn build(cells: &[Cell<'_>], to: &DataType, reading: Reading) -> Built {
    use DataType as T;
    let whole = |text: &str| scalar::scaled(text, 0, reading);
    match to {
        T::Boolean => {
            Ok(Arc::new(each(cells, Cell::value, scalar::boolean).collect::<Result<BooleanArray, _>>()?))
        }
        T::Int8 => integers::<Int8Type>(cells, to, whole),
        T::Int16 => integers::<Int16Type>(cells, to, whole),
        T::Int32 => integers::<Int32Type>(cells, to, whole),
        T::Int64 => integers::<Int64Type>(cells, to, whole),
        T::UInt8 => integers::<UInt8Type>(cells, to, whole),
        T::UInt16 => integers::<UInt16Type>(cells, to, whole),
        T::UInt32 => integers::<UInt32Type>(cells, to, whole),
        T::UInt64 => integers::<UInt64Type>(cells, to, whole),
        T::Float16 => primitives::<Float16Type>(cells, to, |text| scalar::float(text, reading)),
        T::Float32 => primitives::<Float32Type>(cells, to, |text| scalar::float(text, reading)),
        T::Float64 => primitives::<Float64Type>(cells, to, |text| scalar::float(text, reading)),
        &T::Decimal32(p, s) => {
            integers::<Decimal32Type>(cells, to, |text| scalar::decimal(text, p, s, reading))
        }
        &T::Decimal64(p, s) => {
            integers::<Decimal64Type>(cells, to, |text| scalar::decimal(text, p, s, reading))
        }
        &T::Decimal128(p, s) => {
            integers::<Decimal128Type>(cells, to, |text| scalar::decimal(text, p, s, reading))
        }
        &T::Decimal256(p, s) => {
            primitives::<Decimal256Type>(cells, to, |text| scalar::wide_decimal(text, p, s, reading))
        }
        T::Date32 => primitives::<Date32Type>(cells, to, |text| scalar::date(text, reading)),
        T::Date64 => integers::<Date64Type>(cells, to, |text| {
            scalar::timestamp(text, TimeUnit::Millisecond, None, reading)
        }),
        T::Time32(unit) => {
            cast(&integers::<Int32Type>(cells, &T::Int32, |text| scalar::time(text, *unit))?, to)
        }
        T::Time64(unit) => {
            cast(&integers::<Int64Type>(cells, &T::Int64, |text| scalar::time(text, *unit))?, to)
        }
        T::Timestamp(unit, zone) => {
            let zone = zone.as_deref().map(str::parse).transpose()?;
            let parse = |text: &str| scalar::timestamp(text, *unit, zone, reading);
            cast(&integers::<Int64Type>(cells, &T::Int64, parse)?, to)
        }
        T::Duration(_) => cast(&integers::<Int64Type>(cells, &T::Int64, whole)?, to),
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => binary(cells, to),
        T::List(item) | T::LargeList(item) | T::ListView(item) | T::LargeListView(item) => {
            cast(&nested::list(cells, item, None, reading)?, to)
        }
        T::FixedSizeList(item, length) => {
            cast(&nested::list(cells, item, Some(*length as usize), reading)?, to)
        }
        T::Struct(fields) => match Holds::of(to) {
            Some(holds) => cast(&nested::variants(cells, holds)?, to),
            None => nested::structs(cells, fields, reading),
        },
        T::Map(entries, sorted) => nested::map(cells, entries, *sorted, reading),
        T::Dictionary(_, values) => cast(&build(cells, values, reading)?, to),
        T::Null => match cells.iter().position(|cell| cell.value().is_some()) {
            Some(row) => Err(ParseFailure::new(row, &cells[row].text, Why::Bad("is not NULL".into()))),
            None => Ok(arrow::array::new_null_array(to, cells.len())),
        },
        _ => cast(&strings(cells), to),
    }
}

fn cast(array: &ArrayRef, to: &DataType) -> Built {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Parses the `text` of each cell that has one.
pub(super) fn each<'a, 'b, T>(
    cells: &'a [Cell<'b>],
    text: impl Fn(&'a Cell<'b>) -> Option<&'a str>,
    parse: impl Fn(&'a str) -> Parsed<T>,
) -> impl Iterator<Item = Result<Option<T>, ParseFailure>> {
    cells.iter().enumerate().map(move |(row, cell)| {
        text(cell).map(|text| parse(text).map_err(|why| ParseFailure::new(row, text, why))).transpose()
    })
}

fn primitives<T: ArrowPrimitiveType>(
    cells: &[Cell<'_>],
    to: &DataType,
    parse: impl Fn(&str) -> Parsed<T::Native>,
) -> Built {
    let mut builder = PrimitiveBuilder::<T>::with_capacity(cells.len()).with_data_type(to.clone());
    for value in each(cells, Cell::value, parse) {
        builder.append_option(value?);
    }
    Ok(Arc::new(builder.finish()))
}

fn integers<T>(cells: &[Cell<'_>], to: &DataType, parse: impl Fn(&str) -> Parsed<i128>) -> Built
where
    T: ArrowPrimitiveType<Native: TryFrom<i128>>,
{
    primitives::<T>(cells, to, |text| narrow(parse(text)?))
}

fn strings(cells: &[Cell<'_>]) -> ArrayRef {
    let mut builder =
        StringBuilder::with_capacity(cells.len(), cells.iter().map(|cell| cell.text.len()).sum());
    builder.extend(cells.iter().map(|cell| (!cell.is_null()).then_some(&cell.text)));
    Arc::new(builder.finish())
}

fn binary(cells: &[Cell<'_>], to: &DataType) -> Built {
    let parse = |text| match (scalar::bytes(text)?, to) {
        (bytes, DataType::FixedSizeBinary(length)) if bytes.len() != *length as usize => {
            bad(format!("is not {length} bytes long"))
        }
        (bytes, _) => Ok(bytes),
    };
    let values = each(cells, |cell| (!cell.is_null()).then(|| cell.text.trim()), parse);
    cast(&(Arc::new(values.collect::<Result<BinaryArray, _>>()?) as ArrayRef), to)
}
