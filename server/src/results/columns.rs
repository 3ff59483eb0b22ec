//! A result's columns in the protocol's few types, from which both formats are written.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array, StringBuilder, StructArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Int16Type, Int64Type, TimeUnit};
use firndb::layer::values::print::Printer;
use firndb_query::values::{Kind, Type};
use serde_json::{Value, json};

use crate::fault::Result;

/// The protocol adds this to a zone's offset in minutes, so that none is negative.
pub(crate) const OFFSET_BIAS: i16 = 1440;
pub(super) const NANOSECONDS: i64 = 1_000_000_000;

pub(super) struct Column {
    pub name: String,
    pub kind: Kind,
    nullable: bool,
    pub precision: Option<u8>,
    pub scale: Option<i8>,
    pub length: Option<u32>,
}

pub(super) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

impl Column {
    pub fn of(field: &Field) -> Self {
        let usual = Type::of(field).usual();
        let (precision, scale, length) = match (usual.kind(), &usual.arrow) {
            (_, DataType::Decimal128(precision, scale)) => (Some(*precision), Some(*scale), None),
            (Kind::Integer, _) => (Some(38), Some(0), None),
            (Kind::Text | Kind::Null, _) => (None, None, usual.length.or(Some(16_777_216))),
            (Kind::Binary, _) => (None, None, usual.length.or(Some(8_388_608))),
            (kind, _) if kind == Kind::Time || kind.is_timestamp() => (Some(0), Some(9), None),
            _ => (None, None, None),
        };
        Self {
            name: field.name().clone(),
            kind: usual.kind(),
            nullable: field.is_nullable(),
            precision,
            scale,
            length,
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self.kind {
            Kind::Boolean => "boolean",
            Kind::Integer | Kind::Decimal => "fixed",
            Kind::Float => "real",
            Kind::Text | Kind::Null => "text",
            Kind::Binary => "binary",
            Kind::Date => "date",
            Kind::Time => "time",
            Kind::TimestampNtz => "timestamp_ntz",
            Kind::TimestampLtz => "timestamp_ltz",
            Kind::TimestampTz => "timestamp_tz",
            Kind::Variant | Kind::Other => "variant",
            Kind::Object => "object",
            Kind::Array => "array",
        }
    }

    /// The column's entry in `rowtype`.
    pub fn description(&self) -> Value {
        json!({
            "name": self.name, "type": self.type_name(), "nullable": self.nullable,
            "precision": self.precision, "scale": self.scale, "length": self.length, "byteLength": self.length,
            "database": "", "schema": "", "table": "", "collation": null,
        })
    }

    /// The values as the protocol's Arrow has them.
    pub fn convert(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let array = match array.data_type() {
            DataType::Dictionary(_, values) => &cast(array, values)?,
            _ => array,
        };
        match self.kind {
            Kind::Boolean => cast(array, &DataType::Boolean),
            Kind::Integer => cast(array, &DataType::Int64),
            Kind::Decimal => cast(array, &DataType::Decimal128(38, self.scale.unwrap_or(0))),
            Kind::Float => cast(array, &DataType::Float64),
            Kind::Text | Kind::Null => cast(array, &DataType::Utf8),
            Kind::Binary => cast(array, &DataType::Binary),
            Kind::Date => cast(array, &DataType::Date32),
            Kind::Time => cast(&cast(array, &DataType::Time64(TimeUnit::Nanosecond))?, &DataType::Int64),
            Kind::TimestampNtz | Kind::TimestampLtz => instants(array, array, None),
            Kind::TimestampTz => {
                let parts = array.as_struct();
                let offsets = parts.column(1).as_primitive::<Int16Type>().values().iter();
                let zones = offsets.map(|offset| i32::from(*offset) + i32::from(OFFSET_BIAS));
                instants(array, parts.column(0), Some(Int32Array::from_iter_values(zones)))
            }
            Kind::Variant | Kind::Object | Kind::Array | Kind::Other => json_texts(array),
        }
    }
}

/// Whole seconds, the nanoseconds after them and perhaps the zone, which are NULL where `whole` is.
fn instants(whole: &dyn Array, times: &dyn Array, zones: Option<Int32Array>) -> Result<ArrayRef> {
    let per_second = match times.data_type() {
        DataType::Timestamp(TimeUnit::Second, _) => 1,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000_000,
        _ => NANOSECONDS,
    };
    let ticks = cast(times, &DataType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>().values();
    let seconds = ticks.iter().map(|tick| tick.div_euclid(per_second));
    let fractions =
        ticks.iter().map(|tick| (tick.rem_euclid(per_second) * (NANOSECONDS / per_second)) as i32);
    let mut parts: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from_iter_values(seconds)),
        Arc::new(Int32Array::from_iter_values(fractions)),
    ];
    parts.extend(zones.map(|zones| Arc::new(zones) as ArrayRef));
    let named = ["epoch", "fraction", "timezone"].into_iter().zip(&parts);
    let fields = named.map(|(name, part)| Field::new(name, part.data_type().clone(), true)).collect();
    Ok(Arc::new(StructArray::try_new(fields, parts, whole.logical_nulls())?))
}

fn json_texts(array: &dyn Array) -> Result<ArrayRef> {
    let (printer, mut texts, mut text) = (Printer::new(array)?, StringBuilder::new(), String::new());
    for row in 0..array.len() {
        if printer.is_null(row) {
            texts.append_null();
        } else {
            text.clear();
            printer.json(row, &mut text)?;
            texts.append_value(&text);
        }
    }
    Ok(Arc::new(texts.finish()))
}
