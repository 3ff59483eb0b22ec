//! The columns that a target should have, and how they differ from those that it last got.

use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::{DataType, Field, Schema};
use firndb::layer::NameMatch;
use firndb::layer::definitions;
use firndb::{Error, ObjectInfo, Result, StreamInfo, code};
use serde::{Deserialize, Serialize};

use super::address::invalid;
use super::target::{Column, ColumnChange, Layout, ROW_ID, Target};

const ROW_ID_ID: u64 = u64::MAX;
/// A stream's rows end with the action, whether it is an update, and the row ID.
pub(super) const METADATA_COLUMNS: usize = 3;

/// A layout as a target saves it.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct SavedLayout {
    /// The table or the view whose columns the IDs stand for.
    source: u64,
    columns: Vec<SavedColumn>,
    /// The IDs of the key's columns.
    key: Vec<u64>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct SavedColumn {
    id: u64,
    name: String,
    r#type: String,
}

/// The layout for a stream's rows of this schema. The key is that of `saved`, whatever its columns are called now, or else `key`.
pub(super) fn layout(
    source: &ObjectInfo,
    stream_schema: &Schema,
    key: &[String],
    saved: Option<&SavedLayout>,
) -> Result<Layout> {
    let fields = &stream_schema.fields()[..stream_schema.fields().len().saturating_sub(METADATA_COLUMNS)];
    let ids: Vec<u64> = match source.as_table() {
        Some(table) => definitions::column_ids(&table).into_iter().map(|id| u64::from(id.0)).collect(),
        None => (0..fields.len() as u64).collect(),
    };
    // The old image of a row may have NULL in a column that is NOT NULL today.
    let column = |(id, field): (u64, &Arc<Field>)| Column {
        id,
        field: Arc::new(Field::clone(field).with_nullable(true)),
    };
    let mut columns: Vec<_> = ids.into_iter().zip(fields).map(column).collect();
    if key.is_empty() {
        if columns.iter().any(|column| column.field.name().eq_ignore_ascii_case(ROW_ID)) {
            return Err(invalid(format!(
                "{} has a column {ROW_ID} of its own, so its push needs a key.",
                source.name()
            )));
        }
        let data_type = if source.as_table().is_some() { DataType::Int64 } else { DataType::Utf8 };
        columns.push(Column { id: ROW_ID_ID, field: Arc::new(Field::new(ROW_ID, data_type, true)) });
        return Ok(Layout { key: vec![columns.len() - 1], columns });
    }
    let by_ids =
        saved.filter(|saved| saved.source == source.id() && source.as_table().is_some()).and_then(|saved| {
            saved.key.iter().map(|id| columns.iter().position(|column| column.id == *id)).collect()
        });
    let key = by_ids.map_or_else(|| places(&columns, key), Ok)?;
    Ok(Layout { columns, key })
}

/// Where the columns of a key are.
pub(super) fn places(columns: &[Column], key: &[String]) -> Result<Vec<usize>> {
    let mut places = Vec::new();
    for name in key {
        let names = columns.iter().enumerate().map(|(at, column)| (column.field.name().as_str(), at));
        let NameMatch::One(at) = NameMatch::find(name, names) else {
            return Err(Error::coded(
                code::UNKNOWN_COLUMN,
                format!(
                    "The key's column '{name}' is not in the source. If it was dropped, remove the push, and push with another key and --resync."
                ),
            ));
        };
        if places.contains(&at) {
            return Err(invalid(format!("The key names column '{name}' twice.")));
        }
        places.push(at);
    }
    Ok(places)
}

pub(super) fn has_row_ids(layout: &Layout) -> bool {
    layout.columns.last().is_some_and(|column| column.id == ROW_ID_ID)
}

/// The names of the key's columns, or none if rows are found by their IDs.
pub(super) fn key_names(layout: &Layout) -> Vec<String> {
    let own = layout.key.iter().map(|at| &layout.columns[*at]).filter(|column| column.id != ROW_ID_ID);
    own.map(|column| column.field.name().clone()).collect()
}

impl SavedLayout {
    pub fn of(source: &ObjectInfo, layout: &Layout) -> Self {
        let saved = |Column { id, field }: &Column| SavedColumn {
            id: *id,
            name: field.name().clone(),
            r#type: field.data_type().to_string(),
        };
        let key = layout.key.iter().map(|at| layout.columns[*at].id).collect();
        Self { source: source.id(), columns: layout.columns.iter().map(saved).collect(), key }
    }

    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub fn to_text(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::external)
    }

    /// The changes that bring a target from this layout to `layout`, or `None` if that takes comparing all rows. `stream` starts
    /// where the target is.
    pub fn changes_to(
        &self,
        layout: &Layout,
        stream: &StreamInfo,
        target: &dyn Target,
    ) -> Result<Option<Vec<ColumnChange>>> {
        let Some(source) = stream.source() else { return Ok(None) };
        let now = Self::of(&source, layout);
        if now == *self {
            return Ok(Some(Vec::new()));
        }
        // A view's columns have no lasting IDs, and nothing tells what a new one has in the old rows.
        if source.as_table().is_none() || now.key != self.key {
            return Ok(None);
        }
        let [mut dropped, mut renamed, mut retyped, mut added] = [const { Vec::new() }; 4];
        for old in self.columns.iter().filter(|old| now.columns.iter().all(|new| new.id != old.id)) {
            let Ok(data_type) = old.r#type.parse() else { return Ok(None) };
            let field = Arc::new(Field::new(&old.name, data_type, true));
            dropped.push(ColumnChange::Dropped(Column { id: old.id, field }));
        }
        let alterations = stream.column_changes()?;
        for (new, column) in now.columns.iter().zip(&layout.columns) {
            let to = column.field.data_type();
            let Some(old) = self.columns.iter().find(|old| old.id == new.id) else {
                let value = alterations.iter().find_map(|change| match change {
                    firndb::ColumnChange::Added { field, old_rows, .. } if *field.name() == new.name => {
                        Some(old_rows.clone().unwrap_or_else(|| new_null_array(to, 1)))
                    }
                    _ => None,
                });
                let Some(value) = value else { return Ok(None) };
                added.push(ColumnChange::Added { column: column.clone(), value });
                continue;
            };
            if old.name != new.name {
                renamed.push(ColumnChange::Renamed { from: old.name.clone(), column: column.clone() });
            }
            if old.r#type != new.r#type {
                let from = old
                    .r#type
                    .parse()
                    .ok()
                    .filter(|from| is_widening(from, to) && target.can_widen(from, to));
                let Some(from) = from else { return Ok(None) };
                retyped.push(ColumnChange::Retyped { from, column: column.clone() });
            }
        }
        Ok(Some([dropped, renamed, retyped, added].concat()))
    }
}

/// The precision and the scale of a decimal type.
pub(super) fn decimal_digits(data_type: &DataType) -> Option<(i16, i16)> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    match *data_type {
        Decimal32(all, scale) | Decimal64(all, scale) | Decimal128(all, scale) | Decimal256(all, scale) => {
            Some((all.into(), scale.into()))
        }
        _ => None,
    }
}

/// Whether `to` is of the same family as `from` and holds all its values, so that every system converts them alike.
fn is_widening(from: &DataType, to: &DataType) -> bool {
    if let (Some((all, scale)), Some((new_all, new_scale))) = (decimal_digits(from), decimal_digits(to)) {
        return new_scale >= scale && new_all - new_scale >= all - scale;
    }
    let is_wider = to.primitive_width() > from.primitive_width();
    match (from, to) {
        (DataType::Timestamp(unit, zone), DataType::Timestamp(new_unit, new_zone)) => {
            zone == new_zone && new_unit >= unit
        }
        _ if from.is_integer() => {
            is_wider && (to.is_signed_integer() || to.is_integer() && from.is_unsigned_integer())
        }
        _ if from.is_floating() => is_wider && to.is_floating(),
        _ => from.is_string() && to.is_string(),
    }
}
