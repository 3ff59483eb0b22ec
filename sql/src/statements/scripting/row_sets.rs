//! The rows of a RESULTSET or of an open cursor.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use firndb::code;
use firndb_query::Raise;
use firndb_query::values::Value;

use crate::execution::{Rows, batch_bytes};
use crate::{Error, Result};

/// A whole result, and a position in it. Its copies share the rows.
#[derive(Clone)]
pub(super) struct RowSet {
    pub schema: SchemaRef,
    pub batches: Arc<[RecordBatch]>,
    batch: usize,
    row: usize,
}

impl RowSet {
    pub fn read(rows: Rows, memory_limit: Option<usize>) -> Result<Self> {
        let (schema, mut batches, mut bytes) = (rows.schema(), Vec::new(), 0);
        for batch in rows {
            let batch = batch?;
            bytes += batch_bytes(&batch);
            if memory_limit.is_some_and(|limit| bytes > limit) {
                let message =
                    "The rows of a cursor or a RESULTSET need more memory than MEMORY_LIMIT allows.";
                return Err(Error::new(code::EXECUTION, message));
            }
            batches.extend((batch.num_rows() > 0).then_some(batch));
        }
        Ok(Self::new(schema, batches))
    }

    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { schema, batches: batches.into(), batch: 0, row: 0 }
    }

    pub fn rewound(&self) -> Self {
        Self { batch: 0, row: 0, ..self.clone() }
    }

    pub fn next_row(&mut self) -> Result<Option<Vec<Value>>> {
        let Some(batch) = self.batches.get(self.batch) else { return Ok(None) };
        let value = |column: &_| Ok(Value::constant(ScalarValue::try_from_array(column, self.row)?));
        let values = batch.columns().iter().map(|column| value(column.as_ref())).collect::<Result<_>>()?;
        self.row += 1;
        if self.row == batch.num_rows() {
            (self.batch, self.row) = (self.batch + 1, 0);
        }
        Ok(Some(values))
    }

    /// Every row, wherever the position is.
    pub fn into_rows(self) -> Rows {
        Rows::new(self.schema, (0..self.batches.len()).map(move |at| Ok(self.batches[at].clone())))
    }
}

/// The only row of a result, if it has any.
pub(super) fn only_row(rows: Rows) -> Result<RowSet> {
    let (schema, mut found) = (rows.schema(), None);
    for batch in rows {
        let batch = batch?;
        if batch.num_rows() > usize::from(found.is_none()) {
            return Err(Error::new(
                code::SUBQUERY_ROWS,
                "INTO expects one row, and the statement gave more.",
            ));
        }
        found = found.or((batch.num_rows() == 1).then_some(batch));
    }
    Ok(RowSet::new(schema, Vec::from_iter(found)))
}
