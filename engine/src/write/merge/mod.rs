//! Keyed merges and mirrors.
//!
//! The given rows are read once, a chunk at a time, and matched with the table as it was when the statement began.
//!
//! | the keys | how their stored rows are found |
//! |---|---|
//! | are few, or come in the table's order | by a lookup for each chunk (`read/lookup.rs`) |
//! | are many and scattered | by hashing every stored row once, into an index in memory (`index.rs`) |
//! | likewise, and that index would be too large | by dealing the hashes of both sides into buckets on disk (`by_hashes.rs`) |
//!
//! A merge starts with lookups, and turns to hashing once they have cost about as much as that will. A key that is given
//! twice either matches a stored row twice, or is found among the inserted keys at the end (`repeats.rs`).

pub(super) mod buckets;
mod by_hashes;
mod deletes;
mod hashing;
mod index;
mod options;
mod repeats;
pub(super) mod spool;
mod stored;

use arrow_array::{ArrayRef, UInt64Array};
use firndb_format::RowId;
use firndb_format::log::Column;
use firndb_format::values::distinct_rows;

pub use options::{Duplicates, MergeOptions, Merged};

use super::TableWriter;
use crate::base::{code, parallel};
use crate::conform::InputRows;
use crate::engine::Engine;
use crate::partitions::Fetch;
use crate::read::{Found, KeySet, find_by_ids, lookup, lookup_cost, spelled};
use crate::state::Table;
use crate::{Error, Result};
use deletes::Deletes;
use hashing::given_beside_key;
pub(super) use hashing::random_fingerprinter;
pub(super) use repeats::SeenKeys;
use repeats::one_row_a_key;
use spool::detached;
use stored::StoredRows;

pub(crate) const CHUNK_ROWS: usize = 32 << 10;
pub(crate) const CHUNK_BYTES: usize = 16 << 20;

/// A mirror compares every column of the rows that it finds, and goes on to nearly all of the table. So its lookups of
/// scattered keys count this many times.
const SCATTERED_MIRROR_WEIGHT: u64 = 256;

pub(crate) struct Merge<'a> {
    engine: &'a Engine,
    /// The table when the statement began.
    table: &'a Table,
    key: &'a [Column],
    options: &'a MergeOptions,
    stored: StoredRows<'a>,
    /// The keys of the inserted rows, if one of them may come again in another chunk.
    inserted: Option<SeenKeys>,
}

impl<'a> Merge<'a> {
    pub fn new(engine: &'a Engine, table: &'a Table, key: &'a [Column], options: &'a MergeOptions) -> Self {
        Self { engine, table, key, options, stored: StoredRows::of(table), inserted: None }
    }

    /// Gives all of the merge's changes to `writer`, which has the counts. [`Self::refuse_repeated_inserts`] must follow.
    pub fn write(
        &mut self,
        writer: &mut TableWriter,
        batches: &mut dyn Iterator<Item = Result<InputRows>>,
    ) -> Result<Merged> {
        let deletes = Deletes::of(self.table, self.key, self.options)?;
        let chunk_bytes = (self.engine.options.merge_memory_bytes / 32).clamp(1, CHUNK_BYTES);
        let mut chunks = InputRows::in_chunks(batches, CHUNK_ROWS, chunk_bytes);
        let mut merged = Merged::default();
        if self.options.duplicates == Duplicates::Refuse {
            self.write_chunks(writer, &mut chunks)?;
        } else {
            let (mut chunks, left_out) =
                one_row_a_key(self.engine, self.table, self.key, self.options.duplicates, chunks)?;
            merged.duplicates = left_out;
            self.write_chunks(writer, &mut chunks)?;
        }
        if let Some(deletes) = deletes {
            merged.warning = deletes.run(&self.engine.store, self.key, &self.stored, writer)?;
        }
        Ok(merged)
    }

    /// Fails if two inserted rows have one key. `written` is the table with those rows, whose IDs start at `first`.
    pub fn refuse_repeated_inserts(&self, written: &Table, first: RowId) -> Result<()> {
        let (Some(inserted), mut earliest) = (&self.inserted, None) else { return Ok(()) };
        inserted.for_each_repeat(|_, later| earliest = Some(later.min(earliest.unwrap_or(later))))?;
        let Some(row) = earliest else { return Ok(()) };
        let found = find_by_ids(written, &self.engine.store, &UInt64Array::from(vec![first.0 + row]))?;
        Err(self.repeated_key(&Fetch::new(&self.engine.store, &found.selections)?.columns(self.key)?, 0))
    }

    fn write_chunks(
        &mut self,
        writer: &mut TableWriter,
        chunks: &mut dyn Iterator<Item = Result<InputRows>>,
    ) -> Result<()> {
        let mut chunks = chunks.filter(|chunk| !chunk.as_ref().is_ok_and(|chunk| chunk.rows == 0)).peekable();
        let (mut cost, mut is_first) = (0, true);
        while let Some(chunk) = chunks.next().transpose()? {
            let has_more = chunks.peek().is_some();
            if has_more && self.inserted.is_none() && self.options.duplicates == Duplicates::Refuse {
                self.inserted = Some(SeenKeys::new(self.engine)?);
            }
            let keys = self.keys_of(&chunk)?;
            if has_more || self.options.mirror {
                cost += self.avoidable_cost(&keys)?;
                if cost > self.stored.rows() {
                    return self.write_by_hashes(writer, chunk, chunks);
                }
            }
            let found = lookup(&self.engine.store, &self.table.rows, self.key, &keys)?;
            if std::mem::take(&mut is_first) && !has_more && !self.options.mirror {
                return write_only_chunk(writer, &chunk, &found);
            }
            self.write_chunk(writer, &chunk, found)?;
        }
        Ok(())
    }

    /// What looking these keys up costs beyond what hashing them would, where hashing one stored row costs 1.
    fn avoidable_cost(&self, keys: &KeySet) -> Result<u64> {
        let cost = lookup_cost(&self.engine.store, &self.table.rows, self.key, keys)?;
        Ok(match (keys.look_ordered(), self.options.mirror) {
            (true, _) => cost.saturating_sub(2 * keys.firsts.len() as u64),
            (false, true) => cost * SCATTERED_MIRROR_WEIGHT,
            (false, false) => cost,
        })
    }

    /// The keys of a chunk, unless it has one twice.
    fn keys_of(&self, chunk: &InputRows) -> Result<KeySet> {
        let keys = KeySet::new(chunk.key(self.table, self.key)?)?;
        match keys.repeated() {
            Some(row) => Err(self.repeated_key(&keys.columns, row)),
            None => Ok(keys),
        }
    }

    /// Updates the stored rows that were `found` for a chunk, and inserts the chunk's other rows.
    fn write_chunk(&mut self, writer: &mut TableWriter, chunk: &InputRows, mut found: Found) -> Result<()> {
        // Of several stored rows with one key, a mirror keeps the first, and leaves the others to be deleted.
        let (mut has_match, mut is_first) =
            (vec![false; chunk.rows], Vec::with_capacity(found.matched.len()));
        let mut matched = found.matched.iter();
        for selection in &found.selections {
            for (place, row) in self.stored.places(selection).zip(matched.by_ref()) {
                if self.stored.is_matched(place) {
                    return Err(self.repeated_key(&chunk.key(self.table, self.key)?, *row));
                }
                let is_new = !std::mem::replace(&mut has_match[*row as usize], true);
                is_first.push(is_new && self.stored.note_match(place));
            }
        }
        if self.options.mirror {
            let differs = self.differing_rows(&found, chunk)?;
            found = found.narrow(|row| differs[row] && is_first[row]);
        }
        writer.update(&found.selections, &detached(chunk, &found.matched)?)?;
        let new: Vec<u32> = (0..).zip(has_match).filter(|(_, has)| !has).map(|(row, _)| row).collect();
        let new = detached(chunk, &new)?;
        if let Some(inserted) = &mut self.inserted {
            inserted.push(&new.key(self.table, self.key)?, new.rows)?;
        }
        writer.insert(&new)
    }

    /// For each found row, whether the row that it matches has another value in some column.
    fn differing_rows(&self, found: &Found, chunk: &InputRows) -> Result<Vec<bool>> {
        let fetch = Fetch::new(&self.engine.store, &found.selections)?;
        let compared = given_beside_key(self.table, self.key, chunk);
        let columns =
            compared.iter().filter_map(|at| Some((&self.table.columns()[*at], chunk.columns[*at].as_ref()?)));
        let distinct = parallel::map(columns, fetch.is_large(compared.len()), |(column, given)| {
            Ok(distinct_rows(&fetch.column(column)?, given, &found.matched)?)
        })?;
        let mut differs = vec![false; fetch.rows];
        for row in distinct.into_iter().flatten() {
            differs[row as usize] = true;
        }
        Ok(differs)
    }

    fn repeated_key(&self, keys: &[ArrayRef], row: u32) -> Error {
        let key = spelled(self.key, keys, row as usize);
        let message =
            format!("Duplicate row detected during DML action: more than one source row has the key {key}");
        Error::invalid(message).with_code(code::DUPLICATE_ROW)
    }
}

/// Writes all the rows of a plain merge. No other chunk can match the same stored rows, so the matches need no record.
fn write_only_chunk(writer: &mut TableWriter, chunk: &InputRows, found: &Found) -> Result<()> {
    let mut is_new = vec![true; chunk.rows];
    found.matched.iter().for_each(|row| is_new[*row as usize] = false);
    if !found.matched.is_empty() {
        writer.update(&found.selections, &detached(chunk, &found.matched)?)?;
    }
    let new: Vec<u32> = (0..).zip(is_new).filter(|(_, is_new)| *is_new).map(|(row, _)| row).collect();
    if new.is_empty() { Ok(()) } else { writer.insert(&detached(chunk, &new)?) }
}
