//! A scan whose rows come in the order of a key.

use std::sync::Arc;

use firndb_format::log::Partition;
use firndb_format::values::SortKeys;

use super::constraints::KeyRange;
use super::{Access, Gathered, InOrder, OrderKey, Place, TableScan};
use crate::Result;
use crate::partitions::{batch_rows, batched};

/// If another index finds no more rows than this, they are sorted in memory. Otherwise the order's own index is walked.
const MOST_SORTED_ROWS: usize = 1 << 16;

/// A scan with no limit starts with a batch of this many rows, in case its reader stops early.
const FIRST_BATCH_ROWS: usize = 1024;

enum Rows {
    Merged(Box<InOrder>),
    /// The rows are in order, the first one last.
    Sorted(Vec<Arc<Partition>>, Vec<Place>),
}

impl TableScan {
    /// The rows that may be wanted, in order, in batches that grow. Nothing is read until the first is asked for.
    pub(super) fn in_order(self: Arc<Self>, key: OrderKey) -> impl Iterator<Item = Result<Gathered>> + Send {
        let (mut rows, mut step) = (None, self.limit.unwrap_or(FIRST_BATCH_ROWS).max(1));
        let most = self.table.rows.files().map(|live| batch_rows(&live.partition)).min().unwrap_or(1 << 16);
        let most = most.min(self.batch_rows);
        let mut next = move || -> Result<Option<Gathered>> {
            let started = rows.take().map_or_else(|| self.start(&key), Ok)?;
            let count = step.min(most);
            step = count.saturating_mul(2);
            match rows.insert(started) {
                Rows::Merged(merged) => merged.next(count),
                Rows::Sorted(_, places) if places.is_empty() => Ok(None),
                Rows::Sorted(partitions, places) => {
                    let batch: Vec<_> = places.drain(places.len().saturating_sub(count)..).rev().collect();
                    Ok(Some(Gathered::new(partitions, &batch)))
                }
            }
        };
        std::iter::from_fn(move || next().transpose())
    }

    fn start(&self, key: &OrderKey) -> Result<Rows> {
        let confined =
            self.predicate().map(|predicate| predicate.ranges(&key.columns)).transpose()?.flatten();
        let is_one_range = confined.as_ref().is_some_and(|(ranges, _)| ranges.len() <= 1);
        let has_fixed = self.predicate().is_some_and(|predicate| !predicate.fixed_columns().is_empty());
        if self.keys.is_some() || has_fixed || !is_one_range {
            let most = match self.access()? {
                access @ Access::Keys(_) => Some((access, usize::MAX)),
                Access::Ranges(other, ..) if other.print == key.print && is_one_range => None,
                Access::Blocks(_) => None,
                access @ Access::Ranges(..) => Some((access, MOST_SORTED_ROWS)),
            };
            if let Some(sorted) =
                most.map(|(access, most)| self.sorted(key, access, most)).transpose()?.flatten()
            {
                return Ok(sorted);
            }
        }
        let range = match confined.as_ref().map(|(ranges, _)| (ranges.first(), ranges.last())) {
            None => KeyRange::all(),
            Some((Some(first), Some(last))) => KeyRange { start: first.start.clone(), end: last.end.clone() },
            Some(_) => return Ok(Rows::Sorted(Vec::new(), Vec::new())),
        };
        let merged =
            InOrder::new(Arc::clone(&self.store), self.table.clone(), key.clone(), range, self.descending)?;
        Ok(Rows::Merged(Box::new(merged)))
    }

    /// The rows that `access` finds, sorted, unless they are more than `most`.
    fn sorted(&self, key: &OrderKey, access: Access, most: usize) -> Result<Option<Rows>> {
        let (mut selections, mut count) = (Vec::new(), 0_usize);
        for selection in self.candidates(access) {
            let selection = selection?;
            count += selection.rows();
            if count > most {
                return Ok(None);
            }
            selections.push(selection);
        }
        let (mut keys, mut partitions, mut places) = (SortKeys::default(), Vec::new(), Vec::new());
        for batch in batched(selections.into_iter().map(Ok)) {
            let batch = batch?;
            key.read(&self.store, &batch)?.iter().for_each(|key| keys.push(key));
            for selection in batch {
                places.extend(selection.positions().map(|position| (partitions.len() as u32, position)));
                partitions.push(selection.partition);
            }
        }
        let mut places: Vec<_> = keys.order().into_iter().map(|row| places[row as usize]).collect();
        if !self.descending {
            places.reverse();
        }
        Ok(Some(Rows::Sorted(partitions, places)))
    }
}
