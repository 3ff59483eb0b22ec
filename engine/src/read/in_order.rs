//! A table's rows in the order of a key: a merge of its files, each in that order, and of the rows in the log.
//!
//! A file is opened only when the merge reaches the start of its range, so a short read of a clustered table opens one.

use std::ops::Bound::{Excluded, Included};
use std::ops::Range;
use std::sync::Arc;

use firndb_format::log::{LivePartition, Partition};
use firndb_format::values::SortKeys;

use super::constraints::KeyRange;
use super::inline_rows::{self, InlineEntries, holder, least_entry};
use super::sorted_file::{OrderKey, SortedFile};
use super::{Gathered, Place};
use crate::Result;
use crate::partitions::Store;
use crate::state::{InlineEntry, Table, is_live};

/// A source reads this many keys ahead at first, and twice as many each time, up to the second number.
const STEPS: [u32; 2] = [8, 4096];

pub(crate) struct InOrder {
    store: Arc<Store>,
    table: Table,
    key: OrderKey,
    range: KeyRange,
    descending: bool,
    /// The partitions that the places of rows refer to.
    partitions: Vec<Arc<Partition>>,
    /// The cursors that have rows left, with the one whose row comes next at the end.
    cursors: Vec<Cursor>,
}

struct Cursor {
    source: Source,
    /// The keys that were read ahead. An unopened file has one: a bound on all of its own.
    keys: SortKeys,
    /// The live rows among them, the next one last, each with the index of its key.
    rows: Vec<(u32, Place)>,
    step: u32,
}

enum Source {
    Unopened(LivePartition),
    File { live: LivePartition, number: u32, file: SortedFile, unread: Range<u32> },
    Inline { entries: InlineEntries, last: Option<InlineEntry> },
    Spent,
}

impl Cursor {
    fn new(source: Source, bound: &[u8]) -> Self {
        let mut keys = SortKeys::default();
        keys.push(bound);
        Self { source, keys, rows: Vec::new(), step: STEPS[0] }
    }

    /// The key of the next row, or one that is no further on.
    fn key(&self) -> &[u8] {
        self.keys.get(self.rows.last().map_or(0, |(key, _)| *key as usize))
    }
}

impl InOrder {
    /// The live rows whose keys lie in `range`.
    pub fn new(
        store: Arc<Store>,
        table: Table,
        key: OrderKey,
        range: KeyRange,
        descending: bool,
    ) -> Result<Self> {
        let mut cursors = Vec::new();
        for live in table.rows.files().filter(|_| range.start < range.end) {
            let span = key.span_of(&store, &live.partition)?;
            if span.start < range.end && range.start < span.end {
                cursors.push(Cursor::new(
                    Source::Unopened(live.clone()),
                    if descending { &span.end } else { &span.start },
                ));
            }
        }
        if table.rows.sizes.inline_rows > 0 && range.start < range.end {
            let entries = inline_rows::in_order(&store, &table.rows, &key.columns, key.print)?;
            cursors.push(Cursor::new(
                Source::Inline { entries, last: None },
                if descending { &range.end } else { &[] },
            ));
        }
        cursors.sort_by(|a, b| if descending { a.key().cmp(b.key()) } else { b.key().cmp(a.key()) });
        Ok(Self { store, table, key, range, descending, partitions: Vec::new(), cursors })
    }

    /// Up to `most` more rows, or `None` after the last.
    pub fn next(&mut self, most: usize) -> Result<Option<Gathered>> {
        let (mut places, descending) = (Vec::with_capacity(most.min(1024)), self.descending);
        let precedes =
            move |first: &[u8], second: &[u8]| if descending { first > second } else { first < second };
        while places.len() < most
            && let Some(mut cursor) = self.cursors.pop()
        {
            if cursor.rows.is_empty() {
                self.read_ahead(&mut cursor, most - places.len())?;
                if cursor.rows.is_empty() {
                    continue;
                }
            }
            let rival = self.cursors.last().map(Cursor::key);
            let mut last_key = 0;
            while places.len() < most
                && let Some((key, place)) = cursor.rows.last().copied()
                && rival.is_none_or(|rival| !precedes(rival, cursor.keys.get(key as usize)))
            {
                cursor.rows.pop();
                places.push(place);
                last_key = key;
            }
            if cursor.rows.is_empty() {
                // It reads on only if it is needed again, and until then its last key stands for its next.
                let last = cursor.keys.get(last_key as usize).to_vec();
                cursor.keys.clear();
                cursor.keys.push(&last);
            }
            let place = self.cursors.partition_point(|other| precedes(cursor.key(), other.key()));
            self.cursors.insert(place, cursor);
        }
        Ok((!places.is_empty()).then(|| Gathered::new(&self.partitions, &places)))
    }

    /// Reads a cursor's keys until it has a live row, or is spent. The merge still wants `wanted` rows.
    fn read_ahead(&mut self, cursor: &mut Cursor, wanted: usize) -> Result<()> {
        let (store, key, range) = (&*self.store, &self.key, &self.range);
        if let Source::Unopened(live) = &cursor.source {
            let file = SortedFile::open(store, &self.table, live, key)?;
            let unread = match self.descending {
                true => 0..file.rank(store, key, &range.end)?,
                false => file.rank(store, key, &range.start)?..file.len(),
            };
            // Sorted files seldom overlap, so the first is likely to have all the rows that are wanted.
            if file.is_as_stored() {
                cursor.step = wanted.min(STEPS[1] as usize) as u32;
            }
            self.partitions.push(Arc::clone(&live.partition));
            cursor.source =
                Source::File { live: live.clone(), number: self.partitions.len() as u32 - 1, file, unread };
        }
        while cursor.rows.is_empty() {
            let step = cursor.step;
            cursor.step = STEPS[1].min(2 * step);
            let is_spent = match &mut cursor.source {
                Source::File { live, number, file, unread } if unread.start < unread.end => {
                    let count = step.min(unread.end - unread.start);
                    let ranks = if self.descending {
                        unread.end - count..unread.end
                    } else {
                        unread.start..unread.start + count
                    };
                    *unread = if self.descending { unread.start..ranks.start } else { ranks.end..unread.end };
                    let positions;
                    (cursor.keys, positions) = file.read(store, key, ranks)?;
                    let within = cursor.keys.rank(&range.start)..cursor.keys.rank(&range.end);
                    let rows = within.clone().filter(|at| is_live(live, positions[*at]));
                    cursor.rows.extend(rows.map(|at| (at as u32, (*number, positions[at]))));
                    within.len() < positions.len()
                }
                Source::Inline { entries, last } => {
                    let (mut start, mut end) =
                        (Included(least_entry(&range.start)), Excluded(least_entry(&range.end)));
                    if let Some(last) = last.take() {
                        *(if self.descending { &mut end } else { &mut start }) = Excluded(last);
                    }
                    let mut unread = entries.range((start, end));
                    let next = || if self.descending { unread.next_back() } else { unread.next() };
                    let mut read: Vec<_> = std::iter::from_fn(next).take(step as usize).collect();
                    *last = read.last().copied().cloned();
                    if self.descending {
                        read.reverse();
                    }
                    cursor.keys.clear();
                    for (entry, live) in
                        read.iter().filter_map(|entry| Some((entry, holder(&self.table.rows, entry)?)))
                    {
                        cursor.rows.push((cursor.keys.len() as u32, (self.partitions.len() as u32, entry.2)));
                        cursor.keys.push(&entry.0);
                        self.partitions.push(Arc::clone(&live.partition));
                    }
                    read.len() < step as usize
                }
                _ => break,
            };
            if is_spent {
                cursor.source = Source::Spent;
            }
        }
        if !self.descending {
            cursor.rows.reverse();
        }
        Ok(())
    }
}
