//! Writing each of a writer's numbered batches only once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt64Array};

use super::Transaction;
use crate::{Filter, Name, Result};

/// The table, attached to a written one, of each writer's last batch.
const BATCHES: &str = "batches";

impl Transaction {
    /// Notes that this transaction writes a writer's numbered batch to a table, and gives true. If that batch or a
    /// later one is in the table already, it gives false, and the caller should write nothing.
    pub fn claim_batch(&mut self, table: impl Into<Name>, writer: &str, batch: u64) -> Result<bool> {
        let batches = self.describe(&self.target(&table.into())?.object).attachment(BATCHES);
        let columns: [(_, ArrayRef); 2] = [
            ("writer", Arc::new(StringArray::from(vec![writer]))),
            ("batch", Arc::new(UInt64Array::from(vec![batch]))),
        ];
        let claim = RecordBatch::try_from_iter(columns)?;
        self.atomically(|tx| {
            if tx.find(&batches)?.is_none() {
                tx.create_table(&batches, &claim.schema())?;
            }
            for last in tx.scan(&batches)?.filter(Filter::eq("writer", writer))?.columns(&["batch"])? {
                let last = last?;
                let last = last.column(0).as_primitive_opt::<UInt64Type>();
                if last.is_some_and(|last| last.values().iter().any(|last| *last >= batch)) {
                    return Ok(false);
                }
            }
            tx.merge(&batches, &["writer"], [&claim]).map(|_| true)
        })
    }
}
