//! Checks that a benchmark read the right rows, in any order.

use std::hash::{DefaultHasher, Hasher};

use anyhow::{Context, Result, ensure};
use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::cmp::eq;
use arrow::row::{RowConverter, SortField};
use firndb::{ACTION_COLUMN, IS_UPDATE_COLUMN};

/// Rows that a step wrote, and those that they replaced.
pub struct Change {
    pub old: Vec<RecordBatch>,
    pub new: Vec<RecordBatch>,
}

/// The sum of the rows' hashes.
fn digest<'a>(batches: impl IntoIterator<Item = &'a RecordBatch>) -> Result<u128> {
    let mut sum = 0;
    for batch in batches {
        let fields = batch.columns().iter().map(|column| SortField::new(column.data_type().clone()));
        for row in &RowConverter::new(fields.collect())?.convert_columns(batch.columns())? {
            let mut hasher = DefaultHasher::new();
            hasher.write(row.data());
            sum += u128::from(hasher.finish());
        }
    }
    Ok(sum)
}

/// The rows of a delta that have this action, without the metadata columns.
fn images(delta: &RecordBatch, action: &str) -> Result<RecordBatch> {
    let index = delta.schema().index_of(ACTION_COLUMN)?;
    let chosen = eq(delta.column(index), &StringArray::new_scalar(action))?;
    Ok(filter_record_batch(&delta.project(&Vec::from_iter(0..index))?, &chosen)?)
}

/// Checks that `delta` is exactly `change`.
pub fn delta(delta: &[RecordBatch], change: &Change) -> Result<()> {
    for (action, expected) in [("DELETE", &change.old), ("INSERT", &change.new)] {
        let found = delta.iter().map(|batch| images(batch, action)).collect::<Result<Vec<_>>>()?;
        ensure!(digest(&found)? == digest(expected)?, "the stream's {action} rows are wrong");
    }
    for batch in delta {
        let flags = batch.column_by_name(IS_UPDATE_COLUMN).and_then(AsArray::as_boolean_opt);
        let updates = flags.with_context(|| format!("the stream lacks {IS_UPDATE_COLUMN}"))?.true_count();
        let expected = if change.old.is_empty() { 0 } else { batch.num_rows() };
        ensure!(updates == expected, "the stream's {IS_UPDATE_COLUMN} is wrong");
    }
    Ok(())
}

/// Checks that `table` is exactly `loaded` after `changes`.
pub fn table(table: &[RecordBatch], loaded: &[RecordBatch], changes: &[&Change]) -> Result<()> {
    let kept_or_removed = table.iter().chain(changes.iter().flat_map(|change| &change.old));
    let written = loaded.iter().chain(changes.iter().flat_map(|change| &change.new));
    ensure!(digest(kept_or_removed)? == digest(written)?, "the table's rows are wrong");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::orders::{generate, with_clerk};

    #[test]
    fn one_wrong_value_is_noticed_and_order_is_not() {
        let loaded = [generate(1000).next().unwrap().unwrap()];
        let (first, rest) = (loaded[0].slice(0, 1), loaded[0].slice(1, 999));
        let change = Change { new: vec![with_clerk(&first, "other").unwrap()], old: vec![first] };
        let changed = [rest, change.new[0].clone()];
        assert!(table(&changed, &loaded, &[&change]).is_ok());
        assert!(table(&changed, &loaded, &[]).is_err());
        assert!(table(&loaded, &loaded, &[&change]).is_err());
    }
}
