//! A partition's columns, encodings, statistics and rows.

use std::ops::Range;

use anyhow::Result;
use arrow::array::{Decimal128Array, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use firndb_format::anatomy::LayoutPart;
use firndb_format::partition::{BLOCK_ROWS, ColumnSummary, Reader};
use firndb_format::values::Bound;
use serde_json::{Value, json};

use super::{Owners, batch};
use crate::commands::report::{align, cell};
use crate::terminal::say;

pub fn columns(reader: &Reader, owners: &Owners) -> Value {
    let describe = |column: &ColumnSummary| {
        // An error here is ignored, since the report names the file's damage anyway.
        let stored = reader.describe(column.id).ok();
        let sizes = stored.map(|stored| (stored.stored_bytes, stored.decoded_bytes));
        let ratio = sizes.and_then(|(stored, plain)| plain.saturating_mul(10).checked_div(stored));
        let bound = |bound: &Option<Bound>| bound.as_ref().map(|bound| spell(bound, &column.data_type));
        json!({
            "name": owners.label(column.id),
            "type": column.data_type.to_string(),
            "bytes": sizes.map(|sizes| sizes.0),
            "plain_bytes": sizes.map(|sizes| sizes.1),
            "ratio": ratio.map(|tenths| tenths as f64 / 10.0),
            "nulls": column.stats.nulls,
            "min": bound(&column.stats.min),
            "max": bound(&column.stats.max),
            "increasing": column.strictly_increasing,
            "layout": tree(&reader.layout(column.id).unwrap_or_default().0),
        })
    };
    reader.columns().map(describe).collect()
}

/// Adds to each of the [`columns`] what its table calls it.
pub fn add_names(reader: &Reader, owners: &Owners, columns: &mut Value) {
    for (stored, column) in reader.columns().zip(columns.as_array_mut().into_iter().flatten()) {
        let (name, is_dropped) = owners.column(stored.id).unzip();
        (column["name_in_table"], column["dropped"]) = (name.into(), is_dropped.into());
    }
}

fn spell(bound: &Bound, data_type: &DataType) -> String {
    match bound {
        Bound::Int(number) => typed(*number, data_type).unwrap_or_else(|| number.to_string()),
        Bound::Float(number) => format!("{number:?}"),
        Bound::Bytes(bytes) => {
            str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), str::to_owned)
        }
    }
}

/// The decimal, date or time that a bound's integer stands for.
fn typed(number: i128, data_type: &DataType) -> Option<String> {
    use DataType::*;
    if let Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) = data_type {
        let decimal = Decimal128Array::from(vec![number]).with_precision_and_scale(38, *scale).ok()?;
        return array_value_to_string(&decimal, 0).ok();
    }
    let width = if matches!(data_type, Date32 | Time32(_)) { Int32 } else { Int64 };
    let integer = cast(&Int64Array::from(vec![i64::try_from(number).ok()?]), &width).ok()?;
    array_value_to_string(&cast(&integer, data_type).ok()?, 0).ok()
}

fn tree(parts: &[LayoutPart]) -> Value {
    let node = |part: &LayoutPart| json!({"name": part.name, "bytes": part.bytes.end - part.bytes.start, "parts": tree(&part.parts)});
    parts.iter().map(node).collect()
}

/// Draws the trees that [`columns`] gave.
pub fn draw_layouts(columns: &Value) {
    let Some(columns) = columns.as_array() else { return };
    let mut lines = Vec::new();
    for column in columns {
        lines.push(vec![cell("", &column["name"]), cell("bytes", &column["bytes"])]);
        branches(&column["layout"], "", &mut lines);
    }
    say("\nencodings:");
    align("  ", lines, &[false, true]);
}

fn branches(parts: &Value, indent: &str, lines: &mut Vec<Vec<String>>) {
    let parts = parts.as_array().map_or(&[][..], Vec::as_slice);
    for (index, part) in parts.iter().enumerate() {
        let (branch, below) = if index + 1 == parts.len() { ("└ ", "  ") } else { ("├ ", "│ ") };
        let (mut name, mut last) = (cell("", &part["name"]), part);
        while let Some([only]) = last["parts"].as_array().map(Vec::as_slice) {
            (name, last) = (format!("{name} > {}", cell("", &only["name"])), only);
        }
        lines.push(vec![format!("{indent}{branch}{name}"), cell("bytes", &part["bytes"])]);
        branches(&last["parts"], &format!("{indent}{below}"), lines);
    }
}

/// Reads the rows a block at a time, so that damage hides few of them.
pub fn blocks(reader: &Reader, owners: &Owners) -> impl Iterator<Item = Result<RecordBatch>> {
    (0..reader.rows()).step_by(BLOCK_ROWS as usize).map(|start| {
        let rows = [Range { start, end: reader.rows().min(start + BLOCK_ROWS) }];
        batch(reader.columns().map(|column| Ok((column.id, reader.read(column.id, &rows)?))), owners)
    })
}
