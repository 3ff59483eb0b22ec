//! Committing what other processes wrote.

use std::sync::Arc;

use firndb_format::log::{Counts, Operations, Partition, RowIds};
use foldhash::HashSet;

use super::Transaction;
use crate::pieces::Receipt;
use crate::{Error, Filter, Name, Result, parallel};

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
        // A commit that was cut off before it could end its permit must not be repeated.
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
            if !added.is_empty() {
                tx.change_rows(id, added, Vec::new())?;
                tx.edit_draft(id, |draft| {
                    draft.operations |= Operations::INSERT;
                    draft.counts += counts;
                });
            }
            Ok(counts)
        })
    }

    /// Overwrites the rows for which `filter` is true with those that these receipts stand for, as Delta's
    /// `replaceWhere` does. It fails unless the filter is true for every new row too. Of two that overlap, the later conflicts.
    pub fn replace_written(
        &mut self,
        table: impl Into<Name>,
        filter: Filter,
        receipts: &[Receipt],
    ) -> Result<Counts> {
        let name = table.into();
        let id = self.target(&name)?.object.id;
        self.atomically(|tx| {
            let mut counts = tx.delete(&name, filter.clone())?;
            counts += tx.append_written(&name, receipts)?;
            let mut matching = 0;
            for batch in tx.scan(&name)?.filter(filter)?.columns(&[])? {
                matching += batch?.num_rows() as u64;
            }
            if matching < counts.inserted {
                let outside = counts.inserted - matching;
                return Err(Error::invalid(format!(
                    "The condition of the rows to replace in {name} is not true for {outside} of the new rows"
                )));
            }
            tx.note_whole_table(id, Operations::OVERWRITE);
            if counts != Counts::default() {
                tx.edit_draft(id, |draft| draft.operations |= Operations::OVERWRITE);
            }
            Ok(counts)
        })
    }
}
