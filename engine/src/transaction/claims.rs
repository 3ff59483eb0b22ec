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
            if tx.last_batch_in(&batches, writer)?.is_some_and(|last| last >= batch) {
                return Ok(false);
            }
            if tx.find(&batches)?.is_none() {
                tx.create_table(&batches, &claim.schema())?;
            }
            tx.merge(&batches, &["writer"], [&claim]).map(|_| true)
        })
    }

    /// The last batch that a writer has [claimed](Self::claim_batch) for a table. A writer that numbers its batches
    /// without gaps can tell by it that the table has lost some, as after a restore from a backup.
    pub fn last_batch(&self, table: impl Into<Name>, writer: &str) -> Result<Option<u64>> {
        self.last_batch_in(&self.describe(&self.target(&table.into())?.object).attachment(BATCHES), writer)
    }

    fn last_batch_in(&self, batches: &Name, writer: &str) -> Result<Option<u64>> {
        if self.find(batches)?.is_none() {
            return Ok(None);
        }
        let mut last = None;
        for claims in self.scan(batches)?.filter(Filter::eq("writer", writer))?.columns(&["batch"])? {
            let claims = claims?;
            let numbers = claims.column(0).as_primitive_opt::<UInt64Type>();
            last = last.max(numbers.and_then(|numbers| numbers.values().iter().copied().max()));
        }
        Ok(last)
    }
}
