//! Turns a run of events into the inserts, updates and deletes that it comes to.
//!
//! No stored value is read. A stored row is followed by its ID from key to key, and is updated only in the columns that events gave.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{SchemaRef, UInt64Type};
use arrow::row::{RowConverter, Rows, SortField};
use firndb::{Counts, Name, ROW_ID_COLUMN, RowEdit, Transaction};

use super::run::{Run, Slot, key_columns};
use crate::error::Error;
use crate::formats::debezium::Operation;
use crate::options::ReadOptions;

/// A row that exists at some point of a run.
#[derive(Default)]
struct Live {
    /// Its ID, if the table has it.
    id: Option<u64>,
    /// For each column, the event that last gave it a value. It is empty until one does.
    writers: Vec<Option<u64>>,
}

/// The key in one image of each event.
struct Keys {
    columns: Vec<ArrayRef>,
    rows: Rows,
    is_given: Vec<bool>,
}

impl Keys {
    fn get(&self, at: usize) -> Option<&[u8]> {
        self.is_given[at].then(|| self.rows.row(at).data())
    }
}

pub(super) struct Editor<'a> {
    table: &'a Name,
    schema: SchemaRef,
    key: Vec<usize>,
    converter: RowConverter,
    options: &'a ReadOptions,
    /// The `source` of the read of a Firn stream that is under way, and the keys that it has written. Such a read is a net change, in
    /// no order, so what it removes under one of those keys is the row that was there before.
    read: (String, HashSet<Box<[u8]>>),
    pub counts: Counts,
}

fn plain<T>(outcome: Result<T, arrow::error::ArrowError>) -> firndb::Result<T> {
    outcome.map_err(firndb::Error::external)
}

impl<'a> Editor<'a> {
    pub fn new(
        transaction: &Transaction,
        table: &'a Name,
        key: &[String],
        options: &'a ReadOptions,
    ) -> firndb::Result<Self> {
        let info = transaction.table(table)?;
        let (schema, own_key) = (info.schema(), info.key());
        let key = key_columns(&schema, if key.is_empty() { &own_key } else { key })?;
        let types = key.iter().map(|at| SortField::new(schema.field(*at).data_type().clone()));
        let converter = plain(RowConverter::new(types.collect()))?;
        Ok(Self {
            table,
            schema,
            key,
            converter,
            options,
            read: Default::default(),
            counts: Counts::default(),
        })
    }

    pub fn apply(&mut self, transaction: &mut Transaction, run: &Run<'_>) -> firndb::Result<()> {
        match run.events.first() {
            None => return Ok(()),
            Some((first, _)) if first.operation == Operation::Truncate => {
                self.counts.deleted += transaction.truncate(self.table)?.deleted
            }
            Some(_) => {}
        }
        let schema = Arc::clone(&self.schema);
        let slots = run.slots(&schema, |_| true, |event| &event.after)?;
        let before =
            self.keys(run, &run.slots(&schema, |at| self.key.contains(&at), |event| &event.before)?)?;
        let after = self.keys(run, &slots)?;
        let values =
            schema.fields().iter().zip(&slots).map(|(field, slots)| run.array(field, slots, self.options));
        let values = values.collect::<firndb::Result<Vec<_>>>()?;

        let sought = self.distinct_keys(&before, &after)?;
        let mut rows = self.look_up(transaction, &sought)?;
        let mut deleted: HashSet<_> = rows.values().filter_map(|row| row.id).collect();
        self.replay(run, &slots, [&before, &after], &mut rows)?;

        // Rows that are given the same columns go in one batch, in the order of their events.
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for row in rows.into_values() {
            if let Some(id) = row.id {
                deleted.remove(&id);
            }
            let given: Vec<_> = (0..row.writers.len()).filter(|at| row.writers[*at].is_some()).collect();
            if !given.is_empty() {
                groups.entry((row.id.is_none(), given)).or_default().push(row);
            }
        }
        let mut edits = vec![RowEdit::LookedUp(sought), RowEdit::Delete(deleted.into_iter().collect())];
        for ((is_new, given), mut rows) in groups {
            rows.sort_by_key(|row| row.writers[self.key[0]]);
            let column = |at: &usize| {
                take(&values[*at], &rows.iter().map(|row| row.writers[*at]).collect::<UInt64Array>(), None)
            };
            let batch = self.batch(&given, plain(given.iter().map(column).collect())?)?;
            edits.push(if is_new {
                RowEdit::Insert(batch)
            } else {
                RowEdit::Update(rows.iter().map(|row| row.id).collect(), batch)
            });
        }
        let counts = transaction.edit_rows(self.table, Some(&self.key_names()), edits.into_iter().map(Ok))?;
        self.counts.inserted += counts.inserted;
        self.counts.updated += counts.updated;
        self.counts.deleted += counts.deleted;
        Ok(())
    }

    /// Applies the events to `rows`, which are by their keys.
    fn replay(
        &mut self,
        run: &Run<'_>,
        slots: &[Vec<Slot<'_>>],
        [before, after]: [&Keys; 2],
        rows: &mut HashMap<Box<[u8]>, Live>,
    ) -> firndb::Result<()> {
        let mut just_deleted = None;
        for (at, (event, _)) in run.events.iter().enumerate() {
            if self.read.0 != event.source {
                self.read = (event.source.clone(), HashSet::new());
            }
            let old =
                before.get(at).filter(|key| !self.read.1.contains(*key)).and_then(|key| rows.remove(key));
            let lacks_key = |image| {
                let cause = format!("\"{image}\" has no value for the key ({})", self.key_names().join(", "));
                run.fault(at, Error::new(cause))
            };
            let key = match event.operation {
                Operation::Truncate => continue,
                Operation::Delete if before.get(at).is_none() => return Err(lacks_key("before")),
                Operation::Delete => {
                    just_deleted = old.map(|row| (row, &event.source));
                    continue;
                }
                Operation::Write => after.get(at).ok_or_else(|| lacks_key("after"))?,
            };
            // Both halves of a change of key have the same source. The delete of some other row must not lend its values.
            let first_half = just_deleted
                .take()
                .filter(|(_, source)| !source.is_empty() && **source == event.source)
                .map(|(row, _)| row);
            let unavailable = slots.iter().position(|column| matches!(column[at], Slot::Unavailable));
            let mut row = match (old.or(rows.remove(key)), unavailable) {
                (Some(row), _) => row,
                (None, None) => Live::default(),
                (None, Some(column)) => first_half.ok_or_else(|| {
                    let cause = "the event leaves the value out as unchanged, and the table has no such row; import a snapshot first";
                    run.fault(at, Error::new(cause).in_column(self.schema.field(column).name()))
                })?,
            };
            row.writers.resize(slots.len(), None);
            for (writer, _) in
                row.writers.iter_mut().zip(slots).filter(|(_, column)| matches!(column[at], Slot::Given(_)))
            {
                *writer = Some(at as u64);
            }
            rows.insert(key.into(), row);
            if event.is_own {
                self.read.1.insert(key.into());
            }
        }
        Ok(())
    }

    fn key_names(&self) -> Vec<&str> {
        self.key.iter().map(|at| self.schema.field(*at).name().as_str()).collect()
    }

    fn batch(&self, places: &[usize], columns: Vec<ArrayRef>) -> firndb::Result<RecordBatch> {
        let named =
            places.iter().zip(columns).map(|(at, column)| (self.schema.field(*at).name(), column, true));
        plain(RecordBatch::try_from_iter_with_nullable(named))
    }

    /// NULL in a part of a key is a value like any other. A key of nothing but NULLs is one that the source didn't send.
    fn keys(&self, run: &Run<'_>, slots: &[Vec<Slot<'_>>]) -> firndb::Result<Keys> {
        let columns = self.key.iter().map(|at| run.array(self.schema.field(*at), &slots[*at], self.options));
        let columns = columns.collect::<firndb::Result<Vec<_>>>()?;
        let is_given = |row: usize| {
            self.key.iter().all(|at| matches!(slots[*at][row], Slot::Given(_)))
                && columns.iter().any(|column| column.is_valid(row))
        };
        let is_given = (0..run.events.len()).map(is_given).collect();
        Ok(Keys { rows: plain(self.converter.convert_columns(&columns))?, columns, is_given })
    }

    fn distinct_keys(&self, before: &Keys, after: &Keys) -> firndb::Result<RecordBatch> {
        let (events, mut seen) = (before.is_given.len(), HashSet::new());
        let all = [before, after].into_iter().flat_map(|keys| (0..events).map(|at| keys.get(at)));
        let firsts: UInt64Array = (0..)
            .zip(all)
            .filter(|(_, key)| key.is_some_and(|key| seen.insert(key)))
            .map(|(at, _)| Some(at))
            .collect();
        let columns = before
            .columns
            .iter()
            .zip(&after.columns)
            .map(|(before, after)| take(&concat(&[before, after])?, &firsts, None));
        self.batch(&self.key, plain(columns.collect())?)
    }

    fn look_up(
        &self,
        transaction: &Transaction,
        keys: &RecordBatch,
    ) -> firndb::Result<HashMap<Box<[u8]>, Live>> {
        let (names, mut rows) = (self.key_names(), HashMap::new());
        for batch in transaction.scan(self.table)?.columns(&names)?.with_row_ids().matching(keys)? {
            let batch = batch?;
            let found = plain(self.converter.convert_columns(&batch.columns()[..names.len()]))?;
            let ids = plain(batch.schema().index_of(ROW_ID_COLUMN))?;
            for (key, id) in found.iter().zip(batch.column(ids).as_primitive::<UInt64Type>()) {
                if rows.insert(key.data().into(), Live { id, writers: Vec::new() }).is_some() {
                    let cause = format!(
                        "two rows of the table have an event's value of the key ({}); give a key that is unique",
                        names.join(", ")
                    );
                    return Err(firndb::Error::external(Error::new(cause)));
                }
            }
        }
        Ok(rows)
    }
}
