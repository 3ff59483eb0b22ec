//! Rewriting the live rows of some partitions into fewer files, under the same row IDs.
//!
//! It holds no lock while it works, and makes no user's commit fail: rows that were deleted or updated
//! meanwhile are marked deleted in the new files, by the commit that adds them.

use std::collections::BTreeMap;
use std::sync::Arc;

use firndb_format::ObjectId;
use firndb_format::log::{Edit, LivePartition, Partition, PartitionKey, Removal, TableChange};
use roaring::RoaringBitmap;

use super::plan::{Effort, choose};
use crate::catalog::Table;
use crate::changes::in_row_id_order;
use crate::engine::Engine;
use crate::log::Proposed;
use crate::partitions::{Fetch, Part, Placement, Sink};
use crate::read::locate;
use crate::state::{State, live_positions};
use crate::transaction::retirement;
use crate::{Error, ErrorKind, Result};

/// The partitions that one round of compaction read and wrote.
pub(super) struct Round {
    table: Table,
    inputs: Vec<LivePartition>,
    outputs: Vec<Arc<Partition>>,
}

/// Runs one round, if any is worth it.
pub(super) fn compact(engine: &Arc<Engine>, table: ObjectId, effort: Effort) -> Result<Option<Arc<Round>>> {
    let pin = engine.pin()?;
    let Some(object) = pin.state.catalog.get_live(table) else { return Ok(None) };
    let table = Table::of(object, &pin.state)?;
    let inputs = choose(&table.rows, effort);
    if inputs.is_empty() {
        return Ok(None);
    }
    let mut sink = Sink::with_ids(&pin, &table, Placement::Files);
    for window in in_row_id_order(&pin, inputs.iter().map(Part::live).collect()) {
        let rows = window?.read(&engine.store, table.columns(), &[])?;
        sink.push(&rows.columns, &rows.ids)?;
    }
    let round = Arc::new(Round { table, inputs, outputs: sink.finish()? });
    engine.store.sync_names()?;

    let (settling, shared) = (Arc::clone(&round), Arc::clone(engine));
    let outcome = engine.log.commit(move |state, _| {
        let edits = vec![Edit::Change(Arc::new(settling.settle(&shared, state)?))];
        Ok(Proposed { edits, ..Proposed::default() })
    });
    if outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::OutcomeUnknown) {
        pin.keep_drafts(|_| true);
    }
    match outcome {
        Err(error) if error.kind() == ErrorKind::Conflict => Ok(None),
        outcome => outcome.map(|_| Some(round)),
    }
}

impl Round {
    fn settle(&self, engine: &Engine, latest: &State) -> Result<TableChange> {
        let id = self.table.object.id;
        let rows =
            latest.rows(id).filter(|rows| rows.head.maintained_at == self.table.rows.head.maintained_at);
        let rows = rows.ok_or_else(|| Error::conflict("The table was compacted or purged meanwhile"))?;
        let whole =
            |partition: &Arc<Partition>| LivePartition { partition: Arc::clone(partition), deleted: None };
        let outputs: Vec<_> = self.outputs.iter().map(whole).collect();
        let mut removed: BTreeMap<PartitionKey, RoaringBitmap> = BTreeMap::new();
        for input in &self.inputs {
            let still_live = rows.get(input.partition.key()).map(live_positions).unwrap_or_default();
            let lost = live_positions(input) - &still_live;
            if !lost.is_empty() {
                let ids =
                    Fetch::new(&engine.store, &[Part::of(Arc::clone(&input.partition), &lost)])?.row_ids()?;
                for part in locate(&engine.store, outputs.iter(), &ids)?.parts {
                    *removed.entry(part.partition.key()).or_default() |= part.to_bitmap();
                }
            }
            if !still_live.is_empty() {
                removed.insert(input.partition.key(), still_live);
            }
        }
        let removed = removed.into_iter().map(|(key, mut positions)| {
            positions.optimize();
            Removal { key, positions, source: None }
        });
        let (added, removed) = (self.outputs.clone(), removed.collect::<Vec<_>>());
        Ok(TableChange {
            table: id,
            version: None,
            retirement: retirement(rows, &added, &removed, &[]),
            added,
            removed,
        })
    }
}
