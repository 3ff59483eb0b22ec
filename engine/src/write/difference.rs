//! Replaces some rows of a dynamic table by others, with the fewest changes that a reader can see.
//!
//! | an old row and a new one have | outcome |
//! |---|---|
//! | the same values and lineage | the row stays |
//! | the same values | the row gets the new lineage, which no stream shows |
//! | the same lineage | an update |
//!
//! The other old rows are deleted, and the other new ones inserted. Rows are compared by their fingerprints, a bucket at a
//! time, so memory doesn't grow with them.

use std::cmp::Ordering;
use std::collections::VecDeque;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, UInt64Array};
use firndb_format::values::Fingerprinter;
use roaring::RoaringTreemap;

use super::TableWriter;
use super::merge::buckets::{Buckets, bucket_of};
use super::merge::random_fingerprinter;
use super::merge::spool::Spool;
use crate::Result;
use crate::conform::InputRows;
use crate::engine::Engine;
use crate::partitions::{Fetch, Selection, batched};
use crate::read::{KeySet, find_by_ids, lookup};
use crate::state::Table;

/// The two halves of a row's fingerprint, its lineage, and its row ID or else its number among the new rows.
type Record = [u64; 4];

/// What stands for a row ID in the outcome of a new row that is inserted.
const INSERTED: u64 = u64::MAX;
const OUTCOMES_IN_A_BUCKET: u64 = 1 << 20;
const DELETED_AT_ONCE: usize = 1 << 20;

pub(crate) struct Difference<'a> {
    engine: &'a Engine,
    fingerprinter: Fingerprinter,
    old: Buckets<4>,
    new: Buckets<4>,
    rows: Spool,
    new_rows: u64,
}

struct Outcomes {
    /// The numbers of the new rows that must be written.
    written: RoaringTreemap,
    /// Each of those numbers, with the ID of the row that it updates.
    targets: Buckets<2>,
    /// The IDs of the rows to delete.
    deleted: RoaringTreemap,
}

/// The records of rows whose last column is their lineage.
fn records(
    fingerprinter: &Fingerprinter,
    columns: &[ArrayRef],
    names: impl Iterator<Item = u64>,
) -> Result<Vec<Record>> {
    let Some((lineage, values)) = columns.split_last() else { return Ok(Vec::new()) };
    let mut prints = fingerprinter.start(lineage.len());
    values.iter().try_for_each(|column| fingerprinter.absorb(&mut prints, column))?;
    let both = prints.into_iter().zip(lineage.as_primitive::<UInt64Type>().values());
    Ok(both.zip(names).map(|(([first, second], lineage), name)| [first, second, *lineage, name]).collect())
}

/// Passes on each pair of an old and a new record that have the same key, and leaves the others in their lists.
fn pair_off<T: Copy, K: Ord>(
    old: &mut Vec<T>,
    new: &mut Vec<T>,
    key: impl Fn(&T) -> K,
    mut paired: impl FnMut(T, T) -> Result<()>,
) -> Result<()> {
    old.sort_unstable_by_key(&key);
    new.sort_unstable_by_key(&key);
    let (mut olds, mut news) =
        (std::mem::take(old).into_iter().peekable(), std::mem::take(new).into_iter().peekable());
    while let (Some(first), Some(second)) = (olds.peek().copied(), news.peek().copied()) {
        match key(&first).cmp(&key(&second)) {
            Ordering::Less => old.extend(olds.next()),
            Ordering::Greater => new.extend(news.next()),
            Ordering::Equal => {
                (_, _) = (olds.next(), news.next());
                paired(first, second)?;
            }
        }
    }
    old.extend(olds);
    new.extend(news);
    Ok(())
}

fn contents<const N: usize>(buckets: &Buckets<N>, bucket: usize) -> Result<Vec<[u64; N]>> {
    let mut all = Vec::with_capacity(buckets.records(bucket));
    buckets.read(bucket, |records| {
        all.extend_from_slice(records);
        Ok(())
    })?;
    Ok(all)
}

impl<'a> Difference<'a> {
    pub fn new(engine: &'a Engine) -> Result<Self> {
        let (old, new, rows) = (Buckets::new(engine), Buckets::new(engine), Spool::new(engine));
        Ok(Self { engine, fingerprinter: random_fingerprinter(engine)?, old, new, rows, new_rows: 0 })
    }

    /// Adds stored rows that are to be replaced.
    pub fn add_old(&mut self, table: &Table, selections: impl Iterator<Item = Selection>) -> Result<()> {
        for selections in batched(selections.map(Ok)) {
            let selections = selections?;
            let fetch = Fetch::new(&self.engine.store, &selections)?;
            for record in
                records(&self.fingerprinter, &fetch.columns(table.columns())?, fetch.row_ids()?.into_iter())?
            {
                self.old.push(bucket_of(record[0]), record)?;
            }
        }
        Ok(())
    }

    /// Adds rows that take their place. They have every column.
    pub fn add_new(&mut self, rows: InputRows) -> Result<()> {
        let columns: Vec<_> = rows.columns.iter().flatten().cloned().collect();
        for record in records(&self.fingerprinter, &columns, self.new_rows..)? {
            self.new.push(bucket_of(record[0]), record)?;
        }
        self.new_rows += rows.rows as u64;
        self.rows.push(rows)
    }

    pub fn write(self, writer: &mut TableWriter) -> Result<()> {
        let (table, store) = (writer.table.clone(), &self.engine.store);
        let Outcomes { targets: outcomes, written, deleted } = self.outcomes()?;
        let mut deleted = deleted.into_iter().peekable();
        while deleted.peek().is_some() {
            let ids = UInt64Array::from_iter_values(deleted.by_ref().take(DELETED_AT_ONCE));
            writer.delete(&find_by_ids(&table, store, &ids)?.selections)?;
        }
        let (mut pending, mut buckets) = (VecDeque::new(), 0..outcomes.end());
        for rows in self.rows.replay(|number| written.contains(number)) {
            let rows = rows?;
            while pending.len() < rows.rows
                && let Some(bucket) = buckets.next()
            {
                let mut more = contents(&outcomes, bucket)?;
                more.sort_unstable();
                pending.extend(more.into_iter().map(|[_, id]| id));
            }
            let ids: Vec<u64> = pending.drain(..rows.rows).collect();
            let (inserts, updates): (Vec<u32>, Vec<u32>) =
                (0..rows.rows as u32).partition(|row| ids[*row as usize] == INSERTED);
            if !updates.is_empty() {
                let found =
                    find_by_ids(&table, store, &updates.iter().map(|row| ids[*row as usize]).collect())?;
                let in_order: Vec<u32> = found.matched.iter().map(|nth| updates[*nth as usize]).collect();
                writer.update(&found.selections, &rows.take(&in_order)?)?;
            }
            writer.insert(&rows.take(&inserts)?)?;
        }
        Ok(())
    }

    fn outcomes(&self) -> Result<Outcomes> {
        let [mut targets, mut old_left, mut new_left] = [(); 3].map(|()| Buckets::<2>::new(self.engine));
        let mut written = RoaringTreemap::new();
        let mut decide = |number: u64, id: u64| {
            written.insert(number);
            targets.push((number / OUTCOMES_IN_A_BUCKET) as usize, [number, id])
        };
        for bucket in 0..self.old.end().max(self.new.end()) {
            let (mut old, mut new) = (contents(&self.old, bucket)?, contents(&self.new, bucket)?);
            pair_off(&mut old, &mut new, |it| [it[0], it[1], it[2]], |_, _| Ok(()))?;
            pair_off(&mut old, &mut new, |it| [it[0], it[1]], |old, new| decide(new[3], old[3]))?;
            for (records, left) in [(old, &mut old_left), (new, &mut new_left)] {
                records
                    .into_iter()
                    .try_for_each(|[.., lineage, name]| left.push(bucket_of(lineage), [lineage, name]))?;
            }
        }
        let mut deleted = RoaringTreemap::new();
        for bucket in 0..old_left.end().max(new_left.end()) {
            let (mut old, mut new) = (contents(&old_left, bucket)?, contents(&new_left, bucket)?);
            pair_off(&mut old, &mut new, |it| it[0], |old, new| decide(new[1], old[1]))?;
            deleted.extend(old.iter().map(|[_, id]| *id));
            new.iter().try_for_each(|[_, number]| decide(*number, INSERTED))?;
        }
        Ok(Outcomes { targets, written, deleted })
    }
}

/// A stored row for each of `rows`, unless the table lacks one. It has the same lineage and, if any such row does, the same
/// values. They may differ where the query is free to choose, as in the last digit of a sum of floats.
pub(crate) fn stored_counterparts(
    engine: &Engine,
    table: &Table,
    rows: &InputRows,
) -> Result<Option<Vec<Selection>>> {
    let (fingerprinter, lineage) =
        (random_fingerprinter(engine)?, &table.columns()[table.columns().len() - 1..]);
    let found = lookup(&engine.store, &table.rows, lineage, &KeySet::new(rows.key(table, lineage)?)?)?;
    let values = Fetch::new(&engine.store, &found.selections)?.columns(table.columns())?;
    let given: Vec<_> = rows.columns.iter().flatten().cloned().collect();
    let (mut stored, mut wanted) =
        (records(&fingerprinter, &values, 0..)?, records(&fingerprinter, &given, 0..)?);
    let mut is_chosen = vec![false; stored.len()];
    let mut choose = |stored: Record, _| {
        is_chosen[stored[3] as usize] = true;
        Ok(())
    };
    pair_off(&mut stored, &mut wanted, |it| [it[0], it[1], it[2]], &mut choose)?;
    pair_off(&mut stored, &mut wanted, |it| it[2], &mut choose)?;
    Ok(wanted.is_empty().then(|| Selection::narrow(&found.selections, |row| is_chosen[row])))
}
