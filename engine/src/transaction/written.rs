//! Committing what other processes wrote, and writing each of a writer's numbered batches only once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use firndb_format::log::{Counts, Operations, Partition, RowIds};
use firndb_format::objects::hidden_tables::BATCHES;
use foldhash::HashSet;

use super::Transaction;
use crate::base::parallel;
use crate::pieces::Receipt;
use crate::{Error, Filter, Name, Result};

/// Writing from [other processes](crate::pieces).
impl Transaction {
    /// Inserts the rows that these receipts stand for. Their permits end with the commit.
    ///
    /// If the caller may give the same receipts again after a crash, it should [claim a batch](Self::claim_batch) too.
    pub fn append_written(&mut self, table: impl Into<Name>, receipts: &[Receipt]) -> Result<Counts> {
        let table = self.target(&table.into())?;
        for receipt in receipts {
            receipt.check_fit(&self.pin, &table)?;
            if self.permits.iter().all(|(lease, _)| lease.id != receipt.lease().id) {
                let secured = receipt.secure(&self.pin)?;
                self.permits.push((receipt.lease(), secured));
            }
        }
        // A crash after the commit can leave the permit valid, so the latest state is searched for these partitions
        // too.
        let (engine, id) = (Arc::clone(&self.pin.engine), table.object.id);
        let latest = engine.log.refresh()?;
        let known =
            table.rows.partitions().chain(latest.rows(id).into_iter().flat_map(|rows| rows.partitions()));
        let mut known: HashSet<_> = known.map(|live| live.partition.id).collect();
        let written: Vec<_> = receipts.iter().flat_map(Receipt::partitions).collect();
        if !written.iter().all(|partition| known.insert(partition.id)) {
            return Err(Error::invalid("The same written rows were given twice"));
        }
        // A writer with other settings may have reached another bucket or folder of the same name.
        parallel::map(&written, true, |partition| engine.store.open(partition).map(drop))?;

        self.atomically(|tx| {
            let (mut added, mut counts) = (Vec::new(), Counts::default());
            for partition in written {
                added.push(Arc::new(Partition {
                    row_ids: RowIds::Fresh { first: tx.next_row_id() },
                    ..Partition::clone(partition)
                }));
                tx.pending.inserted_rows += u64::from(partition.rows);
                counts.inserted += u64::from(partition.rows);
            }
            let first = tx.partitions_added(id);
            if !added.is_empty() {
                tx.change_rows(id, added, Vec::new())?;
                tx.edit_pending_table(id, |pending| {
                    pending.operations |= Operations::INSERT;
                    pending.counts += counts;
                });
            }
            tx.check_keys(&table, table.enforced_keys(), first).map(|()| counts)
        })
    }

    /// As [`overwrite_where`](Self::overwrite_where), with the rows that these receipts stand for.
    pub fn replace_written(
        &mut self,
        table: impl Into<Name>,
        filter: Filter,
        receipts: &[Receipt],
    ) -> Result<Counts> {
        let name = table.into();
        self.replace_filtered(&name, &filter, |tx| tx.append_written(&name, receipts))
    }

    /// Notes that this transaction writes a writer's numbered batch to a table, and gives true. If that batch or a
    /// later one is in the table already, it gives false, and the caller should write nothing.
    pub fn claim_batch(&mut self, table: impl Into<Name>, writer: &str, batch: u64) -> Result<bool> {
        let table = table.into();
        if self.last_batch(&table, writer)?.is_some_and(|last| last >= batch) {
            return Ok(false);
        }
        let columns: Vec<ArrayRef> =
            vec![Arc::new(StringArray::from(vec![writer])), Arc::new(UInt64Array::from(vec![batch]))];
        let (owner, claim) =
            (self.target(&table)?.object.id, RecordBatch::try_new(BATCHES.schema(), columns)?);
        self.atomically(|tx| {
            let batches = tx.ensure_hidden_table(owner, &BATCHES, &claim.schema())?;
            tx.merge(&batches, &["writer"], [&claim]).map(|_| true)
        })
    }

    /// The last batch that a writer has [claimed](Self::claim_batch) for a table. A writer that numbers its batches
    /// without gaps can tell by it that the table has lost some, as after a restore from a backup.
    pub fn last_batch(&self, table: impl Into<Name>, writer: &str) -> Result<Option<u64>> {
        let (catalog, owner) = (&self.state.catalog, self.target(&table.into())?.object.id);
        let Some(batches) = catalog.hidden_table(owner, &BATCHES)? else { return Ok(None) };
        let batches = catalog.full_name(batches);
        let mut last = None;
        for claims in self.scan(batches)?.filter(Filter::eq("writer", writer))?.columns(&["batch"])? {
            let claims = claims?;
            let numbers = claims.column(0).as_primitive_opt::<UInt64Type>();
            last = last.max(numbers.and_then(|numbers| numbers.values().iter().copied().max()));
        }
        Ok(last)
    }
}
