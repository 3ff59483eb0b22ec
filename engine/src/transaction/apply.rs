//! Applying a stream's changes to another table, by key.
//!
//! A key can pass from one source row to another, and the new owner's INSERT may come batches before the old
//! owner's DELETE. So the transaction remembers which source row each target row was written from, and a
//! DELETE spares a row that came from another.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use firndb_format::log::{Column, Counts, Operations};
use firndb_format::values::hash_keys;
use foldhash::HashSet;
use rpds::RedBlackTreeMapSync;

use super::Transaction;
use crate::conform::InputRows;
use crate::partitions::{Fetch, Selection};
use crate::read::{KeySet, lookup};
use crate::state::Table;
use crate::write::unique;
use crate::{ACTION_COLUMN, Error, IS_UPDATE_COLUMN, IntoBatch, Name, ROW_ID_COLUMN, Result};

/// Which source row each target row was last written from, as runs in which both row IDs count up. Each run is kept under
/// its first target row, with its first source row and its length. No two overlap.
#[derive(Clone, Default)]
pub(super) struct Origins(RedBlackTreeMapSync<u64, (u64, u64)>);

impl Origins {
    fn of(&self, target: u64) -> Option<u64> {
        let (first, (source, rows)) = self.0.range(..=target).next_back()?;
        (target - first < *rows).then(|| source.wrapping_add(target - first))
    }

    fn note(&mut self, mut written: Vec<(u64, u64)>) {
        written.sort_unstable();
        for run in written.chunk_by(|a, b| (a.0 + 1, a.1.wrapping_add(1)) == *b) {
            let ((start, source), end) = (run[0], run[0].0 + run.len() as u64);
            while let Some((&first, &(old_source, rows))) = self.0.range(..end).next_back()
                && first + rows > start
            {
                self.0.remove_mut(&first);
                if first + rows > end {
                    self.0.insert_mut(end, (old_source.wrapping_add(end - first), first + rows - end));
                }
                if first < start {
                    self.0.insert_mut(first, (old_source, start - first));
                }
            }
            self.0.insert_mut(start, (source, end - start));
        }
    }
}

/// What a batch does to one key, in the end.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    /// Deletes the target's row, unless it was written from another source row than the one deleted.
    Delete,
    /// Writes this row of the batch.
    Write(u32),
    /// Deletes the target's row in any case, because the batch wrote over it and then deleted what it wrote.
    Clear,
}

impl Transaction {
    /// Brings a table in step with a stream's changes: each INSERT is merged by `key`, and each DELETE removes
    /// the row with its key. An update stays an update, so the table's own streams see what the source's did.
    ///
    /// The batches have [`ACTION_COLUMN`], and may come in one call or in several. If two source rows have one
    /// key, the later wins. Enforced keys are checked at the end of each call.
    pub fn apply_changes(
        &mut self,
        table: impl Into<Name>,
        key: &[&str],
        changes: impl IntoIterator<Item = impl IntoBatch>,
    ) -> Result<Counts> {
        let table = self.target(&table.into())?;
        let key = table.key(key)?;
        self.atomically(|tx| {
            let (mut counts, first) = (Counts::default(), tx.partitions_added(table.object.id));
            for batch in changes {
                counts += tx.apply_batch(&table, &key, &ChangeBatch::of(&batch.into_batch()?, &table)?)?;
            }
            tx.check_keys(&table, table.enforced_keys(), first).map(|()| counts)
        })
    }

    fn apply_batch(&mut self, table: &Table, key: &[Column], batch: &ChangeBatch) -> Result<Counts> {
        let (mut writer, store) = (self.writer(table)?, &self.pin.engine.store);
        unique::refuse_null_match(table, key, &batch.values)?;
        let keys = KeySet::new(batch.values.key(table, key)?)?;
        let outcomes = batch.outcomes(&keys);
        let found = lookup(store, &writer.table.rows, key, &keys)?;
        let outcome_of = |row: usize| outcomes[found.matched[row] as usize];

        let doomed = found.narrow(|row| !matches!(outcome_of(row), Outcome::Write(_)));
        let origins = self
            .pending
            .tables
            .get(&table.object.id)
            .map(|pending| pending.origins.clone())
            .unwrap_or_default();
        let mut deleted = None;
        let targets = Fetch::new(store, &doomed.selections)?.row_ids()?;
        writer.delete(&Selection::narrow(&doomed.selections, |row| {
            let key = doomed.matched[row];
            outcomes[key as usize] == Outcome::Clear
                || origins.of(targets[row]).is_none_or(|source| {
                    deleted.get_or_insert_with(|| batch.deleted(&keys)).contains(&(key, source))
                })
        }))?;

        let written =
            |key: u32| if let Outcome::Write(row) = outcomes[key as usize] { Some(row) } else { None };
        let updated = found.narrow(|row| matches!(outcome_of(row), Outcome::Write(_)));
        let mut rows: Vec<u32> = updated.matched.iter().copied().filter_map(written).collect();
        let mut targets = writer.update(&updated.selections, &batch.values.take(&rows)?)?;

        let mut is_matched = vec![false; outcomes.len()];
        for key in &updated.matched {
            is_matched[*key as usize] = true;
        }
        let inserted: Vec<u32> =
            keys.distinct().filter(|key| !is_matched[*key as usize]).filter_map(written).collect();
        writer.insert(&batch.values.take(&inserted)?)?;
        targets.extend((self.next_row_id().0..).take(inserted.len()));
        rows.extend(inserted);

        let counts = self.take_written(writer.finish()?, Operations::MERGE, Some(key))?;
        if !rows.is_empty() {
            let sources = rows.into_iter().map(|row| batch.sources[row as usize]);
            self.edit_pending_table(table.object.id, |pending| {
                pending.origins.note(targets.into_iter().zip(sources).collect())
            });
        }
        Ok(counts)
    }
}

struct ChangeBatch {
    values: InputRows,
    is_insert: Vec<bool>,
    /// The source's row IDs. If the batch has none, all are 0, so the changes simply apply in order.
    sources: Vec<u64>,
}

impl ChangeBatch {
    fn of(batch: &RecordBatch, table: &Table) -> Result<Self> {
        let fields = batch.schema_ref().fields();
        let find = |name: &str| fields.iter().position(|field| field.name().eq_ignore_ascii_case(name));
        let metadata @ [action, _, row_id] = [ACTION_COLUMN, IS_UPDATE_COLUMN, ROW_ID_COLUMN].map(find);
        let action =
            action.ok_or_else(|| Error::invalid(format!("Changes need the column {ACTION_COLUMN}")))?;
        let actions = arrow_cast::cast(batch.column(action), &DataType::Utf8)?;
        let is_insert = actions.as_string::<i32>().iter().map(|action| match action {
            Some("INSERT") => Ok(true),
            Some("DELETE") => Ok(false),
            other => Err(Error::invalid(format!(
                "{ACTION_COLUMN} is {}, not INSERT or DELETE",
                other.unwrap_or("NULL")
            ))),
        });
        let own: Vec<usize> = (0..fields.len()).filter(|at| !metadata.contains(&Some(*at))).collect();
        Ok(Self {
            values: InputRows::of(&batch.project(&own)?, table)?,
            is_insert: is_insert.collect::<Result<_>>()?,
            sources: row_id
                .map_or_else(|| Ok(vec![0; batch.num_rows()]), |at| as_numbers(batch.column(at)))?,
        })
    }

    /// The outcome for each key, at the index of the first row that has the key.
    fn outcomes(&self, keys: &KeySet) -> Vec<Outcome> {
        let mut outcomes = vec![Outcome::Delete; self.values.rows];
        for (row, key) in keys.firsts.iter().enumerate() {
            let outcome = &mut outcomes[*key as usize];
            match *outcome {
                _ if self.is_insert[row] => *outcome = Outcome::Write(row as u32),
                Outcome::Write(earlier) if self.sources[earlier as usize] == self.sources[row] => {
                    *outcome = Outcome::Clear
                }
                _ => {}
            }
        }
        outcomes
    }

    /// The key and the source row of each DELETE.
    fn deleted(&self, keys: &KeySet) -> HashSet<(u32, u64)> {
        (0..self.values.rows)
            .filter(|row| !self.is_insert[*row])
            .map(|row| (keys.firsts[row], self.sources[row]))
            .collect()
    }
}

fn as_numbers(row_ids: &ArrayRef) -> Result<Vec<u64>> {
    match row_ids.as_primitive_opt::<UInt64Type>() {
        Some(numbers) => Ok(numbers.values().to_vec()),
        None => Ok(hash_keys(&[Arc::clone(row_ids)])?),
    }
}
