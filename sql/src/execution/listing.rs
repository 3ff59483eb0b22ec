//! A result with a row for each item of a list, built column by column.

use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::compute::cast;
use arrow::compute::kernels::comparison::ilike;
use arrow::datatypes::DataType;
use chrono::{DateTime, Utc};
use firndb::layer::values::variant::Holds;
use firndb_query::binder::Environment;

use super::Rows;
use crate::Result;

pub(crate) struct Listing<'a, T> {
    items: &'a [T],
    columns: Vec<(&'static str, ArrayRef)>,
}

/// `yes` or `no`, as one of Snowflake's columns spells them.
pub(crate) fn either(condition: bool, yes: &str, no: &str) -> String {
    (if condition { yes } else { no }).to_owned()
}

/// Which of the names a LIKE picks.
pub(crate) fn like(names: &[String], pattern: Option<&str>) -> Result<BooleanArray> {
    Ok(ilike(&StringArray::from_iter_values(names), &StringArray::new_scalar(pattern.unwrap_or("%")))?)
}

impl<'a, T> Listing<'a, T> {
    pub fn of(items: &'a [T]) -> Self {
        Self { items, columns: Vec::new() }
    }

    fn with(mut self, name: &'static str, values: ArrayRef) -> Self {
        self.columns.push((name, values));
        self
    }

    pub fn text<V: Into<Option<String>>>(self, name: &'static str, value: impl Fn(&T) -> V) -> Self {
        let values: StringArray = self.items.iter().map(|item| value(item).into()).collect();
        self.with(name, Arc::new(values))
    }

    /// An OBJECT column, from canonical JSON.
    pub fn object(self, name: &'static str, json: impl Fn(&T) -> String) -> Self {
        let texts = StringArray::from_iter_values(self.items.iter().map(json));
        self.with(name, Holds::Object.array(texts))
    }

    pub fn number<V: Into<Option<u64>>>(self, name: &'static str, value: impl Fn(&T) -> V) -> Self {
        let values: Int64Array = self.items.iter().map(|item| value(item).into()?.try_into().ok()).collect();
        self.with(name, Arc::new(values))
    }

    pub fn signed(self, name: &'static str, value: impl Fn(&T) -> i64) -> Self {
        let values = Int64Array::from_iter_values(self.items.iter().map(value));
        self.with(name, Arc::new(values))
    }

    pub fn flag(self, name: &'static str, value: impl Fn(&T) -> bool) -> Self {
        let values: BooleanArray = self.items.iter().map(|item| Some(value(item))).collect();
        self.with(name, Arc::new(values))
    }

    pub fn time(self, name: &'static str, value: impl Fn(&T) -> Option<SystemTime>) -> Self {
        let micros = |item| Some(DateTime::<Utc>::from(value(item)?).timestamp_micros());
        let values: TimestampMicrosecondArray = self.items.iter().map(micros).collect();
        self.with(name, Arc::new(values.with_timezone("UTC")))
    }

    /// Columns that have this text in every row.
    pub fn same(self, names: &[&'static str], text: &str) -> Self {
        names.iter().fold(self, |listing, name| listing.text(name, |_| text.to_owned()))
    }

    /// Text columns that are NULL in every row.
    pub fn null(self, names: &[&'static str]) -> Self {
        names.iter().fold(self, |listing, name| listing.text(name, |_| None))
    }

    /// The columns that `more` adds, if the condition holds.
    pub fn when(self, condition: bool, more: impl FnOnce(Self) -> Self) -> Self {
        if condition { more(self) } else { self }
    }

    /// The listing as a batch, for a query to read.
    pub fn batch(self) -> Result<RecordBatch> {
        let columns = self.columns.into_iter().map(|(name, values)| (name, values, true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }

    /// The listing as a statement's result, with times in the session's zone.
    pub fn rows(mut self, environment: &dyn Environment) -> Result<Rows> {
        let zone = environment.context().zone_name;
        for (_, values) in &mut self.columns {
            if let DataType::Timestamp(unit, _) = *values.data_type() {
                *values = cast(values, &DataType::Timestamp(unit, Some(zone.as_str().into())))?;
            }
        }
        Rows::of_columns(self.columns)
    }
}
