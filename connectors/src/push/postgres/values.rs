//! PostgreSQL's type for each of Firn's, and the text from which it reads a value back exactly.

use std::fmt::{Display, Write};

use arrow::array::{Array, ArrayRef, AsArray, Float32Array, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, TimeUnit};
use chrono::{Datelike, NaiveDate};
use firndb::layer::values::print::Printer;
use firndb::{Error, Result};

use crate::push::columns::decimal_digits;
use crate::push::target::cannot_hold;

const MICROS_A_SECOND: i128 = 1_000_000;
const MICROS_A_DAY: i128 = 86_400 * MICROS_A_SECOND;

pub(super) fn refusal(field: &Field, what: impl Display) -> Error {
    cannot_hold("PostgreSQL", field.name(), what)
}

/// The column's type, spelled as the catalog's `format_type` does.
pub(super) fn sql_type(field: &Field) -> Result<String> {
    use DataType as T;
    if let Some((precision, scale)) = decimal_digits(field.data_type()) {
        return Ok(format!("numeric({},{})", precision - scale.min(0), scale.max(0)));
    }
    let name = match field.data_type() {
        T::Boolean => "boolean",
        T::Int8 | T::Int16 | T::UInt8 => "smallint",
        T::Int32 | T::UInt16 => "integer",
        T::Int64 | T::UInt32 => "bigint",
        T::UInt64 => "numeric(20,0)",
        T::Float16 | T::Float32 => "real",
        T::Float64 => "double precision",
        T::Utf8 | T::LargeUtf8 | T::Utf8View | T::Null => "text",
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => "bytea",
        T::Date32 | T::Date64 => "date",
        T::Time32(_) | T::Time64(_) => "time without time zone",
        T::Timestamp(_, None) => "timestamp without time zone",
        T::Timestamp(_, Some(_)) => "timestamp with time zone",
        T::Duration(_) => "interval",
        // No type of PostgreSQL's keeps the offset of a TIMESTAMP_TZ.
        T::Struct(parts)
            if parts
                .iter()
                .map(|part| (part.name().as_str(), part.is_nullable()))
                .eq([("timestamp", false), ("offset_minutes", false)]) =>
        {
            "text"
        }
        nested if has_map(nested) => "json",
        T::List(_) | T::LargeList(_) | T::FixedSizeList(..) | T::Struct(_) => "jsonb",
        other => return Err(refusal(field, format!("the type {other}"))),
    };
    Ok(name.to_owned())
}

/// A map has an order and may repeat a key, both of which `jsonb` would lose.
fn has_map(data_type: &DataType) -> bool {
    match data_type {
        DataType::Map(..) => true,
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            has_map(item.data_type())
        }
        DataType::Struct(parts) => parts.iter().any(|part| has_map(part.data_type())),
        _ => false,
    }
}

/// What a count of time since 1970, or since midnight, or of no particular start, stands for.
#[derive(Clone, Copy)]
enum Temporal {
    Date,
    Time,
    Timestamp,
    Instant,
    Interval,
}

enum Form<'a> {
    /// The engine's text, after a prefix.
    Printed(&'static str, Printer<'a>),
    /// The shortest text of a half-precision float would stand for another `real`.
    Half(Float32Array),
    /// Counts of so many nanoseconds each.
    Ticks(Int64Array, i128, Temporal),
}

/// Writes the values of one array.
pub(super) struct ColumnText<'a> {
    field: &'a Field,
    nulls: Option<NullBuffer>,
    form: Form<'a>,
}

impl<'a> ColumnText<'a> {
    pub fn new(field: &'a Field, array: &'a ArrayRef) -> Result<Self> {
        use DataType as T;
        let nanos = |unit: &TimeUnit| match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        };
        let ticks = |nanos, temporal| {
            let narrow = if array.data_type().primitive_width() == Some(4) {
                cast(array, &T::Int32)?
            } else {
                array.clone()
            };
            Ok(Form::Ticks(cast(&narrow, &T::Int64)?.as_primitive().clone(), nanos, temporal))
        };
        let form = match array.data_type() {
            T::Date32 => ticks(MICROS_A_DAY * 1000, Temporal::Date),
            T::Date64 => ticks(nanos(&TimeUnit::Millisecond), Temporal::Date),
            T::Time32(unit) | T::Time64(unit) => ticks(nanos(unit), Temporal::Time),
            T::Timestamp(unit, None) => ticks(nanos(unit), Temporal::Timestamp),
            T::Timestamp(unit, Some(_)) => ticks(nanos(unit), Temporal::Instant),
            T::Duration(unit) => ticks(nanos(unit), Temporal::Interval),
            T::Float16 => cast(array, &T::Float32).map(|floats| Form::Half(floats.as_primitive().clone())),
            T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => {
                Printer::new(array).map(|hex| Form::Printed("\\x", hex))
            }
            _ => Printer::new(array).map(|printer| Form::Printed("", printer)),
        };
        Ok(Self { field, nulls: array.logical_nulls(), form: form.map_err(Error::external)? })
    }

    /// Appends a row's value to `out`, which is empty. Returns false for NULL.
    pub fn write(&self, row: usize, out: &mut String) -> Result<bool> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(false);
        }
        match &self.form {
            Form::Printed(prefix, printer) => {
                out.push_str(prefix);
                printer.text(row, out).map_err(|cause| refusal(self.field, format!("a value ({cause})")))?;
                if printer.is_text() && out.contains('\0') {
                    return Err(refusal(self.field, "text with a NUL"));
                }
            }
            Form::Half(floats) => out.push_str(&floats.value(row).to_string()),
            Form::Ticks(ticks, nanos, temporal) => {
                write_temporal(i128::from(ticks.value(row)) * nanos, *temporal, out)
                    .map_err(|what| refusal(self.field, what))?;
            }
        }
        Ok(true)
    }
}

/// The error says what PostgreSQL would have rounded or can't reach.
fn write_temporal(
    nanos: i128,
    temporal: Temporal,
    out: &mut String,
) -> std::result::Result<(), &'static str> {
    if nanos % 1000 != 0 {
        return Err("nanoseconds that aren't whole microseconds");
    }
    let micros = nanos / 1000;
    if let Temporal::Time | Temporal::Interval = temporal {
        write_clock(micros, out);
        return Ok(());
    }
    let date = i32::try_from(micros.div_euclid(MICROS_A_DAY)).ok().and_then(NaiveDate::from_epoch_days);
    let (date, time) = (date.ok_or("a date so far off")?, micros.rem_euclid(MICROS_A_DAY));
    let (is_common_era, year) = date.year_ce();
    let _ = write!(out, "{year:04}-{:02}-{:02}", date.month(), date.day());
    match temporal {
        Temporal::Date if time != 0 => return Err("a date with a time of day"),
        Temporal::Date => {}
        _ => {
            out.push(' ');
            write_clock(time, out);
        }
    }
    out.push_str(if let Temporal::Instant = temporal { "+00" } else { "" });
    out.push_str(if is_common_era { "" } else { " BC" });
    Ok(())
}

fn write_clock(micros: i128, out: &mut String) {
    let (sign, seconds, fraction) =
        (if micros < 0 { "-" } else { "" }, micros.abs() / MICROS_A_SECOND, micros.abs() % MICROS_A_SECOND);
    let _ =
        write!(out, "{sign}{:02}:{:02}:{:02}.{fraction:06}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}
