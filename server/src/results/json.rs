//! A chunk as rows of JSON, in which every value is a string or null.

use std::io::Write;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type};
use firndb_query::values::Kind;

use super::columns::{Column, NANOSECONDS};
use crate::fault::{Fault, Result};

/// The rows with commas between them. Drivers add the outer brackets.
pub(super) fn write(columns: &[Column], arrays: &[ArrayRef], rows: usize) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    for row in 0..rows {
        out.extend_from_slice(if row == 0 { b"[" } else { b",[" });
        for (position, (column, array)) in columns.iter().zip(arrays).enumerate() {
            if position > 0 {
                out.push(b',');
            }
            if array.is_null(row) {
                out.extend_from_slice(b"null");
            } else if let Some(texts) = array.as_string_opt::<i32>() {
                serde_json::to_writer(&mut out, texts.value(row)).map_err(Fault::internal)?;
            } else {
                out.push(b'"');
                plain(column.kind, array, row, &mut out)?;
                out.push(b'"');
            }
        }
        out.push(b']');
    }
    Ok(out)
}

/// Writes a value that needs no escapes.
fn plain(kind: Kind, array: &ArrayRef, row: usize, out: &mut Vec<u8>) -> std::io::Result<()> {
    match kind {
        Kind::Boolean => write!(out, "{}", u8::from(array.as_boolean().value(row))),
        Kind::Integer => write!(out, "{}", array.as_primitive::<Int64Type>().value(row)),
        Kind::Decimal => write!(out, "{}", array.as_primitive::<Decimal128Type>().value_as_string(row)),
        Kind::Float => write!(out, "{:?}", array.as_primitive::<Float64Type>().value(row)),
        Kind::Binary => write!(out, "{}", hex::encode_upper(array.as_binary::<i32>().value(row))),
        Kind::Date => write!(out, "{}", array.as_primitive::<Date32Type>().value(row)),
        Kind::Time => seconds(array.as_primitive::<Int64Type>().value(row).into(), out),
        _ => {
            let parts = array.as_struct().columns();
            let whole = i128::from(parts[0].as_primitive::<Int64Type>().value(row));
            let fraction = i128::from(parts[1].as_primitive::<Int32Type>().value(row));
            seconds(whole * i128::from(NANOSECONDS) + fraction, out)?;
            parts
                .get(2)
                .map_or(Ok(()), |zones| write!(out, " {}", zones.as_primitive::<Int32Type>().value(row)))
        }
    }
}

fn seconds(nanoseconds: i128, out: &mut Vec<u8>) -> std::io::Result<()> {
    let (sign, size) = (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.abs());
    write!(out, "{sign}{}.{:09}", size / i128::from(NANOSECONDS), size % i128::from(NANOSECONDS))
}
