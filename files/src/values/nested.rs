//! Builds lists, structs and maps from cells that hold JSON, one level at a time.

use std::sync::Arc;

use arrow::array::{Array, Int16Array, ListArray, MapArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, FieldRef, Fields};
use arrow::error::ArrowError;

use super::build::{Built, build};
use super::date_time::parse_date_time;
use super::notation::{DecimalMark, Notation, ParseOptions};
use super::scalar::{ParseFailure, Parsed, Reason, bad, each};
use crate::error::quoted;
use crate::text::cells::{Cell, CellKind, find_column};
use crate::text::json;
use crate::variant::{Holds, canonical, quote};

pub(super) fn list(
    cells: &[Cell<'_>],
    item: &FieldRef,
    length: Option<usize>,
    options: ParseOptions,
) -> Built {
    let parse = |text| match (json::items(text), length) {
        (Some(items), Some(length)) if items.len() != length => bad(format!("doesn't have {length} items")),
        (Some(items), _) => Ok(items),
        (None, _) => bad("is not a JSON array"),
    };
    let (items, offsets, nulls) = flatten(each(cells, Cell::value, parse))?;
    let values = child(&items, item, |_| true, options).map_err(|failure| in_parent(failure, &offsets))?;
    Ok(Arc::new(ListArray::try_new(item.clone(), offsets, values, Some(nulls))?))
}

pub(super) fn map(cells: &[Cell<'_>], entries: &FieldRef, sorted: bool, options: ParseOptions) -> Built {
    let fields = match entries.data_type() {
        DataType::Struct(fields) if fields.len() == 2 => fields,
        other => return Err(ArrowError::SchemaError(format!("a map can't hold {other}")).into()),
    };
    let (members, offsets, nulls) = flatten(each(cells, Cell::value, object))?;
    let (keys, values): (Vec<_>, Vec<_>) =
        members.into_iter().map(|(key, value)| (Cell::new(key, CellKind::JsonString), value)).unzip();
    let columns =
        [keys, values].into_iter().zip(fields).map(|(cells, field)| child(&cells, field, |_| true, options));
    let columns = columns.collect::<Result<_, _>>().map_err(|failure| in_parent(failure, &offsets))?;
    let pairs = StructArray::try_new(fields.clone(), columns, None)?;
    Ok(Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, Some(nulls), sorted)?))
}

pub(super) fn structs(cells: &[Cell<'_>], fields: &Fields, options: ParseOptions) -> Built {
    let mut columns = vec![vec![Cell::NULL; cells.len()]; fields.len()];
    let mut valid = Vec::with_capacity(cells.len());
    for (row, members) in each(cells, Cell::value, object).enumerate() {
        let members = members?;
        valid.push(members.is_some());
        for (key, value) in members.into_iter().flatten() {
            let refuse = |why| {
                ParseFailure::new(row, &cells[row].text, Reason::new(format!("has {} {why}", quoted(&key))))
            };
            let position = find_column(fields.iter().map(|field| field.name().as_str()), &key);
            let slot = &mut columns[position.ok_or_else(|| refuse("and the column has no such field"))?][row];
            if !std::mem::replace(slot, value).is_null() {
                return Err(refuse("twice"));
            }
        }
    }
    let columns =
        columns.iter().zip(fields).map(|(cells, field)| child(cells, field, |row| valid[row], options));
    let columns = columns.collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, Some(valid.into()), cells.len())?))
}

/// Whether the struct is SQL's TIMESTAMP_TZ, and the cells give it as a time and not by its fields.
pub(super) fn are_instants(cells: &[Cell<'_>], fields: &Fields) -> bool {
    let parts = fields.iter().map(|field| (field.name().as_str(), field.is_nullable()));
    parts.eq([("timestamp", false), ("offset_minutes", false)])
        && !cells.iter().any(|cell| cell.text.trim_start().starts_with('{'))
}

pub(super) fn instants_with_offsets(cells: &[Cell<'_>], fields: &Fields, options: ParseOptions) -> Built {
    let instants = build(cells, fields[0].data_type(), options)?;
    let minutes = |text| match parse_date_time(text, options.notation.order).and_then(|parsed| parsed.offset)
    {
        Some(seconds) if seconds % 60 == 0 => Ok((seconds / 60) as i16),
        _ => bad("has no offset from UTC in whole minutes, and the column keeps one"),
    };
    let offsets = each(cells, Cell::value, minutes).collect::<Result<Int16Array, _>>()?;
    let nulls = offsets.nulls().cloned();
    Ok(Arc::new(StructArray::try_new(fields.clone(), vec![instants, Arc::new(offsets)], nulls)?))
}

/// Builds a VARIANT, OBJECT or ARRAY column. A string of a JSON file stays a string. Any other cell holds JSON.
pub(super) fn variants(cells: &[Cell<'_>], holds: Holds) -> Built {
    let read = |(row, cell): (usize, &Cell<'_>)| {
        let refuse = |why: String| ParseFailure::new(row, &cell.text, Reason::new(why));
        let mut json = String::new();
        match cell.kind {
            CellKind::JsonString if holds == Holds::Variant => quote(&cell.text, &mut json),
            _ if cell.text.trim().is_empty() => return Ok(None),
            _ => json = canonical(&cell.text).map_err(|cause| refuse(format!("is not JSON: {cause}")))?,
        }
        match holds {
            _ if holds.admits(&json) => Ok(Some(json)),
            _ if json == "null" => Ok(None),
            Holds::Array => Err(refuse("is not a JSON array".into())),
            _ => Err(refuse("is not a JSON object".into())),
        }
    };
    Ok(holds.array(cells.iter().enumerate().map(read).collect::<Result<StringArray, _>>()?))
}

fn object(text: &str) -> Parsed<Vec<json::Member<'_>>> {
    json::members(text).map_or_else(|| bad("is not a JSON object"), Ok)
}

/// Builds a child array, which may have NULLs only if `field` allows them or the parent is NULL.
fn child(
    cells: &[Cell<'_>],
    field: &FieldRef,
    has_parent: impl Fn(usize) -> bool,
    options: ParseOptions,
) -> Built {
    let notation = Notation { mark: Some(DecimalMark::Point), ..options.notation };
    let array = build(cells, field.data_type(), ParseOptions { notation, ..options })?;
    match (0..array.len()).find(|&row| !field.is_nullable() && array.is_null(row) && has_parent(row)) {
        Some(row) => Err(ParseFailure::new(row, field.name(), Reason::new("can't be NULL"))),
        None => Ok(array),
    }
}

/// The items of all the lists, with the offsets and the NULLs of the lists.
fn flatten<T>(
    lists: impl Iterator<Item = Result<Option<Vec<T>>, ParseFailure>>,
) -> Result<(Vec<T>, OffsetBuffer<i32>, NullBuffer), ParseFailure> {
    let lists = lists.collect::<Result<Vec<_>, _>>()?;
    let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)));
    let nulls = lists.iter().map(Option::is_some).collect();
    Ok((lists.into_iter().flatten().flatten().collect(), offsets, nulls))
}

/// Restates an item's failure for the row whose list holds it.
fn in_parent(failure: ParseFailure, offsets: &OffsetBuffer<i32>) -> ParseFailure {
    ParseFailure { row: offsets[1..].partition_point(|&end| end as usize <= failure.row), ..failure }
}
