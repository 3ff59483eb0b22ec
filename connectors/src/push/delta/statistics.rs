//! The statistics of an `add`, by which readers skip files.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{SortOptions, sort_limit};
use arrow::datatypes::{DataType, Date32Type, Float32Type, Float64Type, Schema, TimestampMicrosecondType};
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, Datelike};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::ParquetMetaData;
use serde_json::value::{RawValue, to_raw_value};

/// Delta keeps statistics for so many columns, unless told otherwise.
const COLUMNS: usize = 32;

/// What a Parquet footer doesn't tell of a file's columns.
#[derive(Default)]
pub(super) struct Tally {
    nulls: [usize; COLUMNS],
    has_nan: [bool; COLUMNS],
}

impl Tally {
    pub fn count(&mut self, rows: &RecordBatch) {
        for (at, column) in rows.columns().iter().take(COLUMNS).enumerate() {
            self.nulls[at] += column.null_count();
            self.has_nan[at] |= match column.data_type() {
                DataType::Float32 => column.as_primitive::<Float32Type>().iter().flatten().any(f32::is_nan),
                DataType::Float64 => column.as_primitive::<Float64Type>().iter().flatten().any(f64::is_nan),
                _ => false,
            };
        }
    }

    pub fn statistics(&self, schema: &Schema, footer: &ParquetMetaData) -> String {
        let (mut least, mut most, mut nulls) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let fields = schema.fields().iter().take(COLUMNS).enumerate();
        for (at, field) in fields.filter(|(_, field)| !field.data_type().is_nested()) {
            nulls.insert(field.name(), self.nulls[at]);
            let bounds = || {
                let stored = footer.file_metadata().schema_descr();
                let column = StatisticsConverter::try_new(field.name(), schema, stored).ok()?;
                let least = bound(&column.row_group_mins(footer.row_groups()).ok()?, false)?;
                Some((least, bound(&column.row_group_maxes(footer.row_groups()).ok()?, true)?))
            };
            if let Some(bounds) = bounds().filter(|_| !self.has_nan[at]) {
                least.insert(field.name(), bounds.0);
                most.insert(field.name(), bounds.1);
            }
        }
        let parts = [
            ("numRecords", to_raw_value(&footer.file_metadata().num_rows())),
            ("minValues", to_raw_value(&least)),
            ("maxValues", to_raw_value(&most)),
            ("nullCount", to_raw_value(&nulls)),
        ];
        let parts: BTreeMap<_, _> =
            parts.into_iter().filter_map(|(name, it)| Some((name, it.ok()?))).collect();
        serde_json::to_string(&parts).unwrap_or_default()
    }
}

/// The least or the greatest of the row groups' bounds. It is raw JSON, so that a decimal keeps all its digits.
fn bound(bounds: &ArrayRef, is_upper: bool) -> Option<Box<RawValue>> {
    let first =
        sort_limit(bounds, Some(SortOptions { descending: is_upper, nulls_first: false }), Some(1)).ok()?;
    let time = |millis: i64, format: &str| {
        let time =
            DateTime::from_timestamp_millis(millis).filter(|time| (1..=9999).contains(&time.year()))?;
        to_raw_value(&time.format(format).to_string()).ok()
    };
    let float = |value: f64| to_raw_value(&value).ok().filter(|_| value.is_finite());
    match first.data_type() {
        _ if first.is_empty() || first.is_null(0) => None,
        DataType::Utf8 => to_raw_value(first.as_string::<i32>().value(0)).ok(),
        DataType::Float32 => float(first.as_primitive::<Float32Type>().value(0).into()),
        DataType::Float64 => float(first.as_primitive::<Float64Type>().value(0)),
        DataType::Date32 => time(i64::from(first.as_primitive::<Date32Type>().value(0)) * 86_400_000, "%F"),
        DataType::Timestamp(_, zone) => {
            let micros = first.as_primitive::<TimestampMicrosecondType>().value(0);
            let millis = micros.div_euclid(1000) + i64::from(is_upper && micros % 1000 != 0);
            time(millis, if zone.is_some() { "%FT%T%.3fZ" } else { "%FT%T%.3f" })
        }
        DataType::Binary => None,
        _ => RawValue::from_string(array_value_to_string(&first, 0).ok()?).ok(),
    }
}

/// The statistics of a file that has gained a deletion vector: they count all its rows, and may be wider than the live ones.
pub(super) fn loosened(statistics: Option<&str>, rows: u64) -> Option<String> {
    let mut parts: BTreeMap<String, Box<RawValue>> =
        statistics.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    parts.insert("numRecords".into(), to_raw_value(&rows).ok()?);
    parts.insert("tightBounds".into(), to_raw_value(&false).ok()?);
    serde_json::to_string(&parts).ok()
}
