//! Builds an Arrow array of a given type from cells.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, PrimitiveBuilder, StringBuilder};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;

use super::nested;
use super::notation::ParseOptions;
use super::scalar::{self, ParseFailure, Parsed, Reason, bad, each, narrow};
use crate::text::cells::Cell;
use crate::variant::Holds;

pub(super) type Built = Result<ArrayRef, ParseFailure>;

/// Parses every cell as a value of the type `to`, or names the first that is none.
pub(crate) fn build(cells: &[Cell<'_>], to: &DataType, options: ParseOptions) -> Built {
    use DataType as T;
    let whole = |text: &str| scalar::scaled(text, 0, options);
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
        T::Float16 => primitives::<Float16Type>(cells, to, |text| scalar::float(text, options)),
        T::Float32 => primitives::<Float32Type>(cells, to, |text| scalar::float(text, options)),
        T::Float64 => primitives::<Float64Type>(cells, to, |text| scalar::float(text, options)),
        &T::Decimal32(p, s) => {
            integers::<Decimal32Type>(cells, to, |text| scalar::decimal(text, p, s, options))
        }
        &T::Decimal64(p, s) => {
            integers::<Decimal64Type>(cells, to, |text| scalar::decimal(text, p, s, options))
        }
        &T::Decimal128(p, s) => {
            integers::<Decimal128Type>(cells, to, |text| scalar::decimal(text, p, s, options))
        }
        &T::Decimal256(p, s) => {
            primitives::<Decimal256Type>(cells, to, |text| scalar::wide_decimal(text, p, s, options))
        }
        T::Date32 => primitives::<Date32Type>(cells, to, |text| scalar::date(text, options)),
        T::Date64 => integers::<Date64Type>(cells, to, |text| {
            scalar::timestamp(text, TimeUnit::Millisecond, None, options)
        }),
        T::Time32(unit) => {
            cast(&integers::<Int32Type>(cells, &T::Int32, |text| scalar::time(text, *unit))?, to)
        }
        T::Time64(unit) => {
            cast(&integers::<Int64Type>(cells, &T::Int64, |text| scalar::time(text, *unit))?, to)
        }
        T::Timestamp(unit, zone) => {
            let zone = zone.as_deref().map(str::parse).transpose()?;
            let parse = |text: &str| scalar::timestamp(text, *unit, zone, options);
            cast(&integers::<Int64Type>(cells, &T::Int64, parse)?, to)
        }
        T::Duration(_) => cast(&integers::<Int64Type>(cells, &T::Int64, whole)?, to),
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => binary(cells, to),
        T::List(item) | T::LargeList(item) | T::ListView(item) | T::LargeListView(item) => {
            cast(&nested::list(cells, item, None, options)?, to)
        }
        T::FixedSizeList(item, length) => {
            cast(&nested::list(cells, item, Some(*length as usize), options)?, to)
        }
        T::Struct(fields) => match Holds::of(to) {
            Some(holds) => cast(&nested::variants(cells, holds)?, to),
            None if nested::are_instants(cells, fields) => {
                nested::instants_with_offsets(cells, fields, options)
            }
            None => nested::structs(cells, fields, options),
        },
        T::Map(entries, sorted) => nested::map(cells, entries, *sorted, options),
        T::Dictionary(_, values) => cast(&build(cells, values, options)?, to),
        T::Null => match cells.iter().position(|cell| cell.value().is_some()) {
            Some(row) => Err(ParseFailure::new(row, &cells[row].text, Reason::new("is not NULL"))),
            None => Ok(arrow::array::new_null_array(to, cells.len())),
        },
        _ => cast(&strings(cells), to),
    }
}

fn cast(array: &ArrayRef, to: &DataType) -> Built {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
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
