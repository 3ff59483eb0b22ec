//! Choosing how to reach the rows that a filter may match.
//!
//! | the filter | the way |
//! |---|---|
//! | fixes every column of the declared key or of an enforced one | a [lookup](super::lookup) |
//! | confines the first columns of an index | those ranges of the index, in each file where they are few of its rows |
//! | fixes columns that an earlier lookup left an index of | that index, likewise |
//! | otherwise | the blocks whose statistics allow a match |

use std::sync::Arc;

use firndb_format::key_index::KeyIndex;
use firndb_format::log::{Column, IndexRole, LivePartition};
use firndb_format::values::has_order;
use roaring::RoaringBitmap;

use super::constraints::KeyRange;
use super::sorted_file::{OrderKey, SortedFile};
use super::{KeySet, Predicate, inline_rows, lookup};
use crate::Result;
use crate::partitions::{SCANNED_ROWS, Selection, Store, fingerprint, is_sorted_by};
use crate::state::Table;

/// Scattered rows take about this many times as long to fetch as rows that lie together.
pub(super) const SPARSE_ONE_IN: usize = 16;

pub(crate) type Candidates = Box<dyn Iterator<Item = Result<Selection>> + Send>;

pub(crate) enum Access {
    Keys(Arc<(Vec<Column>, KeySet)>),
    /// The flag says that the key is the clustering key, which has no index of its own in a file that isn't sorted yet.
    Ranges(OrderKey, Vec<KeyRange>, bool),
    /// The fingerprints of the keys that the filter fixes, each with the hashes of its values.
    Blocks(Vec<(u64, Vec<u64>)>),
}

impl Access {
    pub fn choose(table: &Table, predicate: Option<&Predicate>) -> Result<Self> {
        let Some(predicate) = predicate else { return Ok(Self::Blocks(Vec::new())) };
        let fixed = predicate.fixed_columns();
        for ids in table.lookup_keys().filter(|ids| ids.iter().all(|id| fixed.contains(id))) {
            let key = table.key_of(ids);
            if let Some(keys) = predicate.fixed_keys(&key)? {
                return Ok(Self::Keys(Arc::new((key, keys))));
            }
        }
        // An index whose first column is fixed is preferred, and then the one of which most is confined.
        let mut best: Option<((bool, usize, bool), _, _)> = None;
        for index in &table.definition.indexes {
            let (key, is_clustering) =
                (table.columns_of(&index.columns), index.role == IndexRole::Clustering);
            if key.iter().all(|column| has_order(column.field.data_type()))
                && let Some((ranges, confined)) = predicate.ranges(&key)?
            {
                let merit = (fixed.contains(&key[0].id), confined, is_clustering);
                if best.as_ref().is_none_or(|(other, ..)| merit > *other) {
                    best = Some((merit, key, ranges));
                }
            }
        }
        if let Some(((.., is_clustering), key, ranges)) = best {
            return Ok(Self::Ranges(OrderKey::new(key)?, ranges, is_clustering));
        }
        let singly = fixed.chunks(1).filter(|_| fixed.len() > 1);
        let mut implicit = Vec::new();
        for key in [fixed.as_slice()]
            .into_iter()
            .filter(|ids| !ids.is_empty())
            .chain(singly)
            .map(|ids| table.key_of(ids))
        {
            implicit.extend(predicate.fixed_keys(&key)?.map(|keys| (fingerprint(&key), keys.hashes)));
        }
        Ok(Self::Blocks(implicit))
    }

    /// The live rows that may match, a partition at a time. Nothing is read until the first is asked for.
    pub fn candidates(
        self,
        store: Arc<Store>,
        table: Table,
        predicate: Option<Arc<Predicate>>,
    ) -> Candidates {
        if let Self::Keys(keys) = self {
            return lazily(move || Ok(lookup(&store, &table.rows, &keys.0, &keys.1)?.selections));
        }
        let (mut inline, mut partitions): (Candidates, Vec<_>) = (Box::new(std::iter::empty()), Vec::new());
        match &self {
            Self::Ranges(key, ranges, _) if table.rows.sizes.inline_rows > 0 => {
                let (store, rows, key, ranges) =
                    (Arc::clone(&store), Arc::clone(&table.rows), key.clone(), ranges.clone());
                inline = lazily(move || {
                    let entries = inline_rows::in_order(&store, &rows, &key.columns, key.print)?;
                    Ok(inline_rows::within(
                        &rows,
                        &entries,
                        ranges.iter().map(|it| (&it.start[..], &it.end[..])),
                    ))
                });
                partitions.extend(table.rows.files().cloned());
            }
            _ => partitions.extend(table.rows.partitions().cloned()),
        }
        let in_partition = move |live: LivePartition| {
            let Some(predicate) = &predicate else { return Ok(Selection::live(&live)) };
            let is_worth_an_index = !live.partition.is_inline() && live.partition.rows > SCANNED_ROWS;
            if is_worth_an_index
                && predicate.may_match(&live.partition)?
                && let Some(mut positions) = self.by_index(&store, &table, &live)?
            {
                if let Some(deleted) = &live.deleted {
                    positions -= &**deleted;
                }
                return Ok(Selection::of(live.partition, &positions));
            }
            predicate.candidates(&store, &live)
        };
        Box::new(partitions.into_iter().map(in_partition).chain(inline))
    }

    /// The positions that an index gives, unless going by blocks is quicker.
    fn by_index(&self, store: &Store, table: &Table, live: &LivePartition) -> Result<Option<RoaringBitmap>> {
        let partition = &live.partition;
        let is_sparse = |rows: usize| rows * SPARSE_ONE_IN < partition.rows as usize;
        match self {
            Self::Keys(_) => Ok(None),
            Self::Blocks(implicit) => {
                for (print, hashes) in implicit.iter().filter(|(_, hashes)| is_sparse(hashes.len())) {
                    let index = store.existing_index::<KeyIndex>(partition, &*store.open(partition)?, *print);
                    if let Some(Ok(hits)) = index.map(|index| index.probe(hashes))
                        && is_sparse(hits.len())
                    {
                        return Ok(Some(hits.into_iter().map(|(_, position)| position).collect()));
                    }
                }
                Ok(None)
            }
            Self::Ranges(key, ranges, is_clustering) => {
                if *is_clustering && !is_sorted_by(table, partition, &key.columns, None) {
                    return Ok(None);
                }
                let file = SortedFile::open(store, table, live, key)?;
                let ranks = |range: &KeyRange| {
                    Ok(file.rank(store, key, &range.start)?..file.rank(store, key, &range.end)?)
                };
                let ranks = ranges.iter().map(ranks).collect::<Result<Vec<_>>>()?;
                if !file.is_as_stored() && !is_sparse(ranks.iter().map(ExactSizeIterator::len).sum()) {
                    return Ok(None);
                }
                let mut positions = RoaringBitmap::new();
                for ranks in ranks.into_iter().filter(|ranks| !ranks.is_empty()) {
                    match file.is_as_stored() {
                        true => _ = positions.insert_range(ranks),
                        false => positions.extend(file.read(store, key, ranks)?.1),
                    }
                }
                Ok(Some(positions))
            }
        }
    }
}

fn lazily(find: impl FnOnce() -> Result<Vec<Selection>> + Send + 'static) -> Candidates {
    Box::new(std::iter::once_with(find).flat_map(|found| match found {
        Ok(selections) => selections.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    }))
}
