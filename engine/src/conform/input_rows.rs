//! The caller's batches, matched to a table's columns by name.

use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use firndb_format::log::Column;
use firndb_format::values::plain_bytes;

use super::cast::{cast_to_column, check_extension};
use super::column::check_values;
use crate::base::{code, parallel};
use crate::partitions::joined;
use crate::state::Table;
use crate::{Error, Result};

/// One item of the rows that a write takes: a batch, a reference to one, or a `Result` of one.
pub trait IntoBatch {
    /// The batch, or why there is none.
    fn into_batch(self) -> Result<RecordBatch>;
}

impl IntoBatch for RecordBatch {
    fn into_batch(self) -> Result<RecordBatch> {
        Ok(self)
    }
}

impl IntoBatch for &RecordBatch {
    fn into_batch(self) -> Result<RecordBatch> {
        Ok(self.clone())
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> IntoBatch for Result<RecordBatch, E> {
    fn into_batch(self) -> Result<RecordBatch> {
        self.map_err(Error::external)
    }
}

/// The caller's rows, cast to a table's types. There is an entry for each of the table's columns, which is `None` where
/// the caller left the column out.
#[derive(Clone)]
pub(crate) struct InputRows {
    pub columns: Vec<Option<ArrayRef>>,
    pub rows: usize,
}

impl InputRows {
    pub fn of(batch: &RecordBatch, table: &Table) -> Result<Self> {
        let mut columns = vec![None; table.columns().len()];
        for (at, (field, values)) in batch.schema_ref().fields().iter().zip(batch.columns()).enumerate() {
            let (index, column) = match table.columns().get(at) {
                Some(column) if column.field.name() == field.name() => (at, column),
                _ => table.column(field.name())?,
            };
            check_extension(field, column)?;
            if columns[index].replace(cast_to_column(values, column)?).is_some() {
                let message = format!("The rows have two columns for {}", column.field.name());
                return Err(Error::invalid(message).with_code(code::DUPLICATE_COLUMN));
            }
        }
        Ok(Self { columns, rows: batch.num_rows() })
    }

    /// The values of the columns `key`, which must have been given.
    pub fn key(&self, table: &Table, key: &[Column]) -> Result<Vec<ArrayRef>> {
        let values = |wanted: &Column| {
            let index = table.columns().iter().position(|column| column.id == wanted.id);
            let values = index.and_then(|index| self.columns[index].clone());
            values.ok_or_else(|| {
                Error::invalid(format!("The rows lack the key column {}", wanted.field.name()))
            })
        };
        key.iter().map(values).collect()
    }

    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        if rows.iter().copied().eq(0..self.rows as u32) {
            return Ok(self.clone());
        }
        let indices = UInt32Array::from(rows.to_vec());
        let columns = parallel::map(&self.columns, rows.len() * self.columns.len() > 32 << 10, |column| {
            Ok(column.as_ref().map(|values| arrow_select::take::take(values, &indices, None)).transpose()?)
        })?;
        Ok(Self { columns, rows: rows.len() })
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().flatten().map(|values| plain_bytes(values)).sum()
    }

    fn slice(&self, start: usize, rows: usize) -> Self {
        Self {
            columns: self.columns.iter().map(|c| c.as_ref().map(|c| c.slice(start, rows))).collect(),
            rows,
        }
    }

    fn has_same_columns(&self, other: &Self) -> bool {
        self.columns.iter().map(Option::is_some).eq(other.columns.iter().map(Option::is_some))
    }

    fn join(slices: &[Self]) -> Result<Self> {
        let column =
            |at: usize| slices.iter().map(|slice| slice.columns[at].clone()).collect::<Option<Vec<_>>>();
        let columns = (0..slices[0].columns.len()).map(|at| column(at).map(joined).transpose());
        Ok(Self {
            columns: columns.collect::<Result<_>>()?,
            rows: slices.iter().map(|slice| slice.rows).sum(),
        })
    }

    /// The same rows in chunks of about `most_rows` rows or `most_bytes` bytes, however they were batched.
    pub fn in_chunks(
        batches: impl Iterator<Item = Result<Self>>,
        most_rows: usize,
        most_bytes: usize,
    ) -> impl Iterator<Item = Result<Self>> {
        let slices = batches.flat_map(move |batch| match batch {
            Ok(batch) => {
                let count = batch.rows.div_ceil(most_rows).max(batch.bytes().div_ceil(most_bytes)).max(1);
                let step = batch.rows.div_ceil(count).max(1);
                let starts = (0..batch.rows).step_by(step);
                starts.map(|start| Ok(batch.slice(start, step.min(batch.rows - start)))).collect()
            }
            Err(error) => vec![Err(error)],
        });
        let mut slices = slices.fuse().peekable();
        std::iter::from_fn(move || {
            Some(slices.next()?.and_then(|first| {
                let (mut rows, mut bytes, mut chunk) = (first.rows, first.bytes(), vec![first]);
                while let Some(Ok(slice)) = slices.next_if(|slice| {
                    slice.as_ref().is_ok_and(|slice| {
                        let fits =
                            rows + slice.rows / 2 < most_rows && bytes + slice.bytes() / 2 < most_bytes;
                        fits && chunk[0].has_same_columns(slice)
                    })
                }) {
                    (rows, bytes) = (rows + slice.rows, bytes + slice.bytes());
                    chunk.push(slice);
                }
                Self::join(&chunk)
            }))
        })
    }
}

/// The values of every column, checked against the column's rules. `otherwise` fills the columns that the caller left
/// out.
pub(crate) fn complete(
    table: &Table,
    given: &InputRows,
    mut otherwise: impl FnMut(&Column) -> Result<ArrayRef>,
) -> Result<Vec<ArrayRef>> {
    let columns = table.columns().iter().zip(&given.columns).map(|(column, values)| {
        let values = values.clone().map_or_else(|| otherwise(column), Ok)?;
        check_values(&values, column, table).map(|()| values)
    });
    columns.collect()
}
