//! Strategies for a table's columns and rows.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Schema, SchemaRef};
use firndb_format::testing::{drawn, random_column, random_field};
use proptest::strategy::Strategy;

const MOST_COLUMNS: usize = 6;
const DEEPEST_NESTING: u32 = 2;

/// Schemas of one to six columns, named `c0`, `c1` and so on, of any types that a table stores. Lists, structs and maps nest
/// two deep.
pub fn schemas() -> impl Strategy<Value = SchemaRef> {
    drawn(|choices| {
        let columns = 0..=choices.below(MOST_COLUMNS);
        let fields = columns.map(|column| random_field(choices, &format!("c{column}"), DEEPEST_NESTING));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    })
}

/// Batches of `schema`, with a number of rows in `rows`.
///
/// A column is constant, in runs, of a few values, ascending or wild, and may hold its type's extremes, NaN and long text. Any
/// array may be a slice of a larger one. Values keep to the width of their type and to nothing else: a decimal may have more
/// digits than its precision, and a time may lie outside the day.
///
/// # Panics
///
/// If `rows` is empty, or a column has a type that a table doesn't store as it is, such as a dictionary.
pub fn batches(schema: SchemaRef, rows: RangeInclusive<usize>) -> impl Strategy<Value = RecordBatch> {
    assert!(!rows.is_empty(), "no number of rows is in {rows:?}");
    drawn(move |choices| {
        let count = rows.start() + choices.below(rows.end() - rows.start() + 1);
        let columns = schema.fields().iter().map(|field| random_column(choices, field, count)).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options).unwrap()
    })
}
