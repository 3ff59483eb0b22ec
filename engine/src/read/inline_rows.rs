//! Finding rows that are still in the log, by the indexes that each state keeps of them.

use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

use firndb_format::log::{Column, LivePartition, PartitionKey};
use firndb_format::values::{SortKeys, hash_keys};
use firndb_format::{LeaseId, PartitionId, RowId};
use rpds::{ListSync, RedBlackTreeSetSync};

use crate::Result;
use crate::base::StayOnThread;
use crate::partitions::{Fetch, Selection, Store, batched};
use crate::state::{InlineEntry, InlineKey, TableRows, is_live};

/// A key's first lookups read the rows instead. A short command makes no more, and an index would only slow it.
const USES_BEFORE_BUILDING: u32 = 2;

/// Finding a key in an index takes about as long as reading this many keys.
const ROWS_READ_FOR_ONE_KEY: u64 = 8;

pub(super) type InlineEntries = RedBlackTreeSetSync<InlineEntry>;

/// The index's least entry that could have this key.
pub(super) fn least_entry(key: &[u8]) -> InlineEntry {
    (key.into(), PartitionKey { first: RowId(0), id: PartitionId { lease: LeaseId(0), number: 0 } }, 0)
}

/// The partition of an entry's row, unless the row has been deleted.
pub(super) fn holder<'a>(
    rows: &'a TableRows,
    (_, partition, position): &InlineEntry,
) -> Option<&'a LivePartition> {
    rows.get(*partition).filter(|live| is_live(live, *position))
}

/// The live rows in the log that may have one of these numbers as their hash or their row ID. If reading all the rows is
/// quicker, it gives them all.
pub(super) fn candidates(
    store: &Store,
    rows: &TableRows,
    (kind, key): (InlineKey, &[Column]),
    numbers: &[u64],
) -> Result<Vec<Selection>> {
    let all = || Ok(rows.inline().map(Selection::live).collect());
    if rows.sizes.inline_rows <= numbers.len() as u64 * ROWS_READ_FOR_ONE_KEY {
        return all();
    }
    let mut index = rows.inline_indexes.lock(kind);
    index.uses = index.uses.saturating_add(1);
    if index.uses <= USES_BEFORE_BUILDING {
        return all();
    }
    let unindexed = std::mem::replace(&mut index.unindexed, ListSync::new_sync());
    let built = caught_up(store, rows, (kind, key), index.entries.take(), &unindexed)?;
    let entries = index.entries.insert(built);
    let mut found = Vec::new();
    for number in numbers {
        let start = least_entry(&number.to_be_bytes());
        let wanted = Arc::clone(&start.0);
        let hits: Vec<_> = entries.range(start..).take_while(|entry| entry.0 == wanted).cloned().collect();
        for entry in hits {
            // A row that is updated again and again would otherwise leave more to pass over each time.
            if holder(rows, &entry).is_some() {
                found.push((entry.1, entry.2))
            } else {
                _ = entries.remove_mut(&entry)
            }
        }
    }
    Ok(selections_of(rows, found))
}

/// The log's rows in the order of `key`, whose fingerprint is `print`.
pub(super) fn in_order(store: &Store, rows: &TableRows, key: &[Column], print: u64) -> Result<InlineEntries> {
    let kind = InlineKey::Order(print);
    let mut index = rows.inline_indexes.lock(kind);
    let unindexed = std::mem::replace(&mut index.unindexed, ListSync::new_sync());
    let built = caught_up(store, rows, (kind, key), index.entries.take(), &unindexed)?;
    Ok(index.entries.insert(built).clone())
}

/// The live rows among the entries whose sort keys lie in some ranges.
pub(super) fn within<'a>(
    rows: &TableRows,
    entries: &InlineEntries,
    ranges: impl Iterator<Item = (&'a [u8], &'a [u8])>,
) -> Vec<Selection> {
    let hits = ranges
        .flat_map(|(start, end)| entries.range((Included(least_entry(start)), Excluded(least_entry(end)))));
    selections_of(
        rows,
        hits.filter(|entry| holder(rows, entry).is_some()).map(|entry| (entry.1, entry.2)).collect(),
    )
}

fn selections_of(rows: &TableRows, mut found: Vec<(PartitionKey, u32)>) -> Vec<Selection> {
    found.sort_unstable();
    found.dedup();
    let of_one_partition = |found: &[(PartitionKey, u32)]| {
        let partition = Arc::clone(&rows.get(found[0].0)?.partition);
        Some(Selection::at(partition, found.iter().map(|(_, position)| *position)))
    };
    found.chunk_by(|a, b| a.0 == b.0).filter_map(of_one_partition).collect()
}

/// The entries with those of the `unindexed` partitions. They are made anew if there are none, or most are of rows that
/// have gone.
fn caught_up(
    store: &Store,
    rows: &TableRows,
    (kind, key): (InlineKey, &[Column]),
    entries: Option<InlineEntries>,
    unindexed: &ListSync<PartitionKey>,
) -> Result<InlineEntries> {
    // The caller holds the index's lock, which another task of the pool may be waiting for.
    let _serial = StayOnThread::new();
    let (mut entries, new): (_, Vec<_>) = match entries {
        Some(entries) if entries.size() as u64 <= 2 * rows.sizes.inline_rows + 64 => {
            (entries, unindexed.iter().filter_map(|key| rows.get(*key)).collect())
        }
        _ => (InlineEntries::new_sync(), rows.inline().collect()),
    };
    for selections in batched(new.into_iter().map(Selection::live).map(Ok)) {
        let selections = selections?;
        let fetch = Fetch::new(store, &selections)?;
        let of_numbers =
            |numbers: Vec<u64>| numbers.iter().map(|it| Arc::from(&it.to_be_bytes()[..])).collect();
        let keys: Vec<Arc<[u8]>> = match kind {
            InlineKey::Hash(_) => of_numbers(hash_keys(&fetch.columns(key)?)?),
            InlineKey::RowId => of_numbers(fetch.row_ids()?),
            InlineKey::Order(_) => SortKeys::of(&fetch.columns(key)?)?.iter().map(Arc::from).collect(),
        };
        let places =
            selections.iter().flat_map(|it| it.positions().map(|position| (it.partition.key(), position)));
        for (key, (partition, position)) in keys.into_iter().zip(places) {
            entries.insert_mut((key, partition, position));
        }
    }
    Ok(entries)
}
