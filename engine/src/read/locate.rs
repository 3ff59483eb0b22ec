//! Finding rows by row ID.

use std::sync::Arc;

use arrow_array::{Array, UInt64Array};
use arrow_schema::{DataType, Field};
use firndb_format::key_index::KeyIndex;
use firndb_format::log::{Column, LivePartition, Partition, RowIds};
use firndb_format::values::hash_keys;
use firndb_format::{ColumnId, RowId};

use super::{Found, ROW_ID_COLUMN, inline_rows};
use crate::partitions::{Fetch, Selection, Store, fingerprint};
use crate::state::{InlineKey, Table};
use crate::{Error, Result};

/// Finds the live rows of `partitions` that have one of `ids`, which strictly ascend. Each row comes with the index of
/// its ID in `ids`.
pub(crate) fn locate<'a>(
    store: &Store,
    partitions: impl Iterator<Item = &'a LivePartition>,
    ids: &[u64],
) -> Result<Found> {
    let mut found = Found::default();
    for live in partitions {
        let partition = &live.partition;
        let start = ids.partition_point(|id| *id < partition.key().first.0);
        let within = &ids[start..ids.partition_point(|id| *id <= partition.last().0).max(start)];
        let positions: Vec<Option<u32>> = match partition.row_ids {
            _ if within.is_empty() => continue,
            RowIds::Fresh { first } => within.iter().map(|id| Some((id - first.0) as u32)).collect(),
            RowIds::Stored { .. } if partition.is_inline() => {
                let stored = Fetch::new(store, &[Selection::whole(Arc::clone(partition))])?.row_ids()?;
                within
                    .iter()
                    .map(|id| stored.binary_search(id).ok().map(|position| position as u32))
                    .collect()
            }
            RowIds::Stored { .. } if !partition.has_rising_ids() => {
                let hits = in_clustered(store, partition, within)?;
                found.push(live, hits.into_iter().map(|(position, at)| (position, start as u32 + at)));
                continue;
            }
            RowIds::Stored { base, .. } => {
                let as_stored = |id: &u64| {
                    id.checked_sub(base.0).map_or(*id, |nth| RowId::PROVISIONAL.0.wrapping_add(nth))
                };
                let needles = UInt64Array::from_iter_values(within.iter().map(as_stored));
                let file = store.open(partition)?;
                file.named(file.reader.search(ColumnId::ROW_ID, &needles))?
            }
        };
        found.push(
            live,
            positions.into_iter().zip(start as u32..).filter_map(|(position, at)| Some((position?, at))),
        );
    }
    Ok(found)
}

/// The positions of a partition that have one of `ids`, ascending, each with the index of its ID. The partition is in the
/// order of its table's clustering key, so a few IDs are found by a key index of them.
fn in_clustered(store: &Store, partition: &Arc<Partition>, ids: &[u64]) -> Result<Vec<(u32, u32)>> {
    let mut candidates = Selection::whole(Arc::clone(partition));
    if ids.len() * 8 < partition.rows as usize {
        let (key, hashes) =
            ([row_id_column()], hash_keys(&[Arc::new(UInt64Array::from(ids.to_vec())) as _])?);
        let hits = store
            .read_index(partition, (&key, fingerprint(&key)), |index: &KeyIndex| index.probe(&hashes))?;
        let positions = hits.into_iter().map(|(_, position)| position).collect();
        candidates = Selection::of(Arc::clone(partition), &positions);
    }
    if candidates.ranges.is_empty() {
        return Ok(Vec::new());
    }
    let stored = Fetch::new(store, std::slice::from_ref(&candidates))?.row_ids()?;
    let hit = |(position, id): (u32, u64)| Some((position, ids.binary_search(&id).ok()? as u32));
    Ok(candidates.positions().zip(stored).filter_map(hit).collect())
}

/// The column in which a partition stores its row IDs.
pub(crate) fn row_id_column() -> Column {
    Column::new(ColumnId::ROW_ID, Arc::new(Field::new(ROW_ID_COLUMN, DataType::UInt64, false)))
}

/// Finds the rows with these IDs, which may come in any order. Each row comes once, with the index of its ID in `ids`.
/// It fails if an ID is of no row.
pub(crate) fn find_by_ids(table: &Table, store: &Store, ids: &UInt64Array) -> Result<Found> {
    let mut asked: Vec<(u64, u32)> = ids.values().iter().copied().zip(0..).collect();
    asked.sort_unstable();
    asked.dedup_by_key(|(id, _)| *id);
    let (sorted, indexes): (Vec<u64>, Vec<u32>) = asked.into_iter().unzip();
    let inline = inline_rows::candidates(store, &table.rows, (InlineKey::RowId, &[]), &sorted)?;
    let inline = inline.iter().filter_map(|selection| table.rows.get(selection.partition.key()));
    let mut partitions: Vec<_> = table.rows.files().chain(inline).collect();
    partitions.sort_by_key(|live| live.partition.key());
    let mut found = locate(store, partitions.into_iter(), &sorted)?;
    if found.matched.len() < sorted.len() || ids.null_count() > 0 {
        return Err(Error::invalid(format!(
            "Some of the row IDs are of no row in table {}",
            table.object.name
        )));
    }
    for index in &mut found.matched {
        *index = indexes[*index as usize];
    }
    Ok(found)
}
