//! Rewriting the live rows of some partitions into fewer files, under the same row IDs.
//!
//! It holds no lock while it works, and makes no user's commit fail: rows that were deleted or updated
//! meanwhile are marked deleted in the new files, by the commit that adds them.

use std::collections::BTreeMap;
use std::sync::Arc;

use firndb_format::log::{Edit, LivePartition, Partition, PartitionKey, Removal, RowIds, TableChange};
use firndb_format::{ObjectId, PartitionId};
use roaring::{RoaringBitmap, RoaringTreemap};

use super::clustering::{self, Ordinals};
use super::plan::{Effort, choose};
use crate::base::Pace;
use crate::changes::in_row_id_order;
use crate::engine::{Engine, Pin};
use crate::log::Proposed;
use crate::partitions::{Fetch, Placement, Selection, Sink, Store};
use crate::state::{State, Table, TableRows, live_positions, retirement};
use crate::{Error, ErrorKind, Result};

/// The partitions that one round of compaction read and wrote.
pub(super) struct Round {
    table: Table,
    inputs: Vec<LivePartition>,
    outputs: Vec<Arc<Partition>>,
    moves: Moves,
}

/// Where each row went. This is kept in memory, so that no file, and above all none in a bucket, is read under the write
/// lock.
enum Moves {
    /// The rows were written in the order of their IDs. These are the IDs that were taken from each input that stores
    /// them, and all the IDs that were written.
    ById(BTreeMap<PartitionId, TakenIds>, RoaringTreemap),
    Listed(Ordinals),
}

enum TakenIds {
    Rising(RoaringTreemap),
    Listed(Vec<u64>),
}

/// Runs one round of compaction, if any partitions are worth rewriting.
pub(super) fn compact(engine: &Arc<Engine>, table: ObjectId, effort: Effort) -> Result<Option<Arc<Round>>> {
    let pin = engine.pin()?;
    let Some(object) = pin.state.catalog.get_live(table) else { return Ok(None) };
    let table = Table::of(object, &pin.state)?;
    let (mut inputs, is_clustered) = (choose(&table.rows, effort), table.definition.clustering().is_some());
    match inputs.as_slice() {
        [] => inputs = clustering::choose(&table, effort)?,
        [large] if !is_clustered => inputs.extend(displaced_rows(&engine.store, &table.rows, large)?),
        _ => {}
    }
    if inputs.is_empty() {
        return Ok(None);
    }
    let (outputs, moves) = Pace::Gentle.run(|| match is_clustered {
        true => clustering::merge(&pin, &table, &inputs)
            .map(|(outputs, ordinals)| (outputs, Moves::Listed(ordinals))),
        false => merge_by_id(&pin, &table, &inputs),
    })?;
    let round = Arc::new(Round { table, inputs, outputs, moves });
    engine.store.files.sync_names()?;

    let proposed = Arc::clone(&round);
    let outcome = engine.log.commit(move |state, _| {
        let edits = vec![Edit::Change(Arc::new(proposed.to_change(state)?))];
        Ok(Proposed { edits, ..Proposed::default() })
    });
    if outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::OutcomeUnknown) {
        pin.keep_files(|_| true);
    }
    match outcome {
        Err(error) if error.kind() == ErrorKind::Conflict => Ok(None),
        outcome => outcome.map(|_| Some(round)),
    }
}

fn merge_by_id(
    pin: &Arc<Pin>,
    table: &Table,
    inputs: &[LivePartition],
) -> Result<(Vec<Arc<Partition>>, Moves)> {
    let (store, mut taken_ids, mut written_ids) = (&pin.engine.store, BTreeMap::new(), RoaringTreemap::new());
    for input in inputs.iter().filter(|input| !input.partition.is_fresh()) {
        let ids = Fetch::new(store, &[Selection::live(input)])?.row_ids()?;
        let ids = if input.partition.has_rising_ids() {
            TakenIds::Rising(ids.into_iter().collect())
        } else {
            TakenIds::Listed(ids)
        };
        taken_ids.insert(input.partition.id, ids);
    }
    let mut sink = Sink::with_ids(pin, table, Placement::Files);
    for window in in_row_id_order(store, inputs.iter().map(Selection::live).collect()) {
        let rows = window?.read(store, table.columns(), &[])?;
        sink.push(&rows.columns, &rows.ids)?;
        written_ids.append(rows.ids.iter().copied()).map_err(|_| ids_out_of_order(table))?;
    }
    Ok((sink.finish()?, Moves::ById(taken_ids, written_ids)))
}

fn ids_out_of_order(table: &Table) -> Error {
    Error::new(
        ErrorKind::Corrupt,
        format!("The row IDs of table {} repeat or fall: verify the database", table.object.name),
    )
}

/// The rows in `home`'s range of row IDs that updates have moved to other partitions. Each of those is given with its
/// other rows marked deleted. Rewriting them with `home` keeps its keys in order, and leaves no partition with a wide
/// range that every lookup must open.
fn displaced_rows(store: &Store, rows: &TableRows, home: &LivePartition) -> Result<Vec<LivePartition>> {
    let (first, last) = (home.partition.key().first, home.partition.last());
    let spread = |partition: &Partition| {
        (partition.last().0 - partition.key().first.0 + 1) as f64 / f64::from(partition.rows)
    };
    let is_thinner = |other: &&LivePartition| {
        !other.partition.is_fresh()
            && other.partition.has_rising_ids()
            && spread(&other.partition) > 1.25 * spread(&home.partition)
    };
    let mut displaced_rows = Vec::new();
    for LivePartition { partition, deleted } in rows.overlapping(first, last).filter(is_thinner) {
        let ids = Fetch::new(store, &[Selection::whole(Arc::clone(partition))])?.row_ids()?;
        let mut left_out = deleted.as_deref().cloned().unwrap_or_default();
        left_out.insert_range(0..ids.partition_point(|id| *id < first.0) as u32);
        left_out.insert_range(ids.partition_point(|id| *id <= last.0) as u32..partition.rows);
        if left_out.len() < partition.rows.into() {
            displaced_rows
                .push(LivePartition { partition: Arc::clone(partition), deleted: Some(Arc::new(left_out)) });
        }
    }
    Ok(displaced_rows)
}

/// What [`Database::optimize`](crate::Database::optimize) did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compaction {
    /// The partitions, in files or in the log, that it took rows from.
    pub partitions_read: u64,
    /// The files that it wrote.
    pub files_written: u64,
    /// The rows in the written files.
    pub rows: u64,
    /// Their bytes.
    pub bytes_written: u64,
}

impl Round {
    pub fn add_to(&self, total: &mut Compaction) {
        total.partitions_read += self.inputs.len() as u64;
        total.files_written += self.outputs.len() as u64;
        total.rows += self.outputs.iter().map(|output| u64::from(output.rows)).sum::<u64>();
        total.bytes_written += self.outputs.iter().map(|output| output.stored_bytes()).sum::<u64>();
    }

    /// Whether the round read any partition that `rows` has.
    pub fn took_from(&self, rows: &TableRows) -> bool {
        self.inputs.iter().any(|input| rows.get(input.partition.key()).is_some())
    }

    /// The output that has the row from `position` of an input, and its position there.
    fn place_of(
        &self,
        input: &Partition,
        taken: &RoaringBitmap,
        position: u32,
    ) -> Option<(PartitionKey, u32)> {
        let mut ordinal = match &self.moves {
            Moves::Listed(ordinals) => u64::from(*ordinals.get(&input.id)?.get(position as usize)?),
            Moves::ById(taken_ids, written_ids) => {
                let id = match (input.row_ids, taken_ids.get(&input.id)) {
                    (RowIds::Fresh { first }, _) => first.0 + u64::from(position),
                    (_, Some(TakenIds::Rising(ids))) => ids.select(taken.rank(position) - 1)?,
                    (_, Some(TakenIds::Listed(ids))) => *ids.get(taken.rank(position) as usize - 1)?,
                    (_, None) => return None,
                };
                written_ids.rank(id).checked_sub(1)?
            }
        };
        for output in &self.outputs {
            match ordinal.checked_sub(output.rows.into()) {
                Some(further) => ordinal = further,
                None => return Some((output.key(), ordinal as u32)),
            }
        }
        None
    }

    fn to_change(&self, latest: &State) -> Result<TableChange> {
        let id = self.table.object.id;
        let rows =
            latest.rows(id).filter(|rows| rows.head.maintained_at == self.table.rows.head.maintained_at);
        let rows = rows.ok_or_else(|| Error::conflict("The table was compacted or purged meanwhile"))?;
        let mut removed: BTreeMap<PartitionKey, RoaringBitmap> = BTreeMap::new();
        for input in &self.inputs {
            let taken = live_positions(input);
            let still_live = rows.get(input.partition.key()).map(live_positions).unwrap_or_default() & &taken;
            for lost in &taken - &still_live {
                let place = self.place_of(&input.partition, &taken, lost);
                let (output, position) = place.ok_or_else(|| ids_out_of_order(&self.table))?;
                removed.entry(output).or_default().insert(position);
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
