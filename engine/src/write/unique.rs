//! Keeping the values of an enforced key apart: within a transaction's own state, and between transactions.
//!
//! A value with a NULL in it equals no other, as in SQL. So such rows are left out of every check.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::NullBuffer;
use arrow_select::filter::filter;
use firndb_format::log::{Column, Index, IndexRole, Partition};
use firndb_format::values::hash_keys;

use super::merge::SeenKeys;
use crate::base::code;
use crate::conform::InputRows;
use crate::engine::Engine;
use crate::partitions::{Fetch, Selection, Store, batched};
use crate::read::{KeySet, lookup, spelled};
use crate::state::{Table, live_rows};
use crate::{Error, Result};

/// Fails if a row of the partitions `added` has a value of the key that another row of `table` has too.
pub(crate) fn check_added(
    engine: &Engine,
    table: &Table,
    index: &Index,
    added: &[Arc<Partition>],
) -> Result<()> {
    let added = || added.iter().filter_map(|partition| table.rows.get(partition.key()));
    let (rows, sizes) = (added().map(live_rows).sum::<u64>(), &table.rows.sizes);
    // Each new row is looked for in every file. For a large load it is less work to hash the whole table once.
    let repeated = match rows > 1024 && rows.saturating_mul(sizes.files + 2) > 2 * sizes.rows {
        true => repeated_value(engine, table, index)?,
        false => repeated_among(&engine.store, table, index, added().map(Selection::live))?,
    };
    repeated.map_or(Ok(()), |values| Err(violation(table, index, &values)))
}

/// Fails if any two rows of the table have one value of the key.
pub(crate) fn check_all(engine: &Engine, table: &Table, index: &Index) -> Result<()> {
    repeated_value(engine, table, index)?.map_or(Ok(()), |values| Err(violation(table, index, &values)))
}

/// Fails if rows are to be matched by a unique key and have a NULL in it. Any number of stored rows may have one, and a merge
/// would overwrite them all.
pub(crate) fn refuse_null_match(table: &Table, key: &[Column], rows: &InputRows) -> Result<()> {
    let is_key = |index: &&Index| {
        index.role == IndexRole::Unique
            && index.columns.len() == key.len()
            && key.iter().all(|column| index.columns.contains(&column.id))
    };
    let Some(index) = table.enforced_keys().find(is_key) else { return Ok(()) };
    let Some((column, _)) =
        key.iter().zip(rows.key(table, key)?).find(|(_, values)| values.logical_null_count() > 0)
    else {
        return Ok(());
    };
    let (column, key) = (column.field.name(), &index.name);
    let message = format!(
        "A row has NULL in {column}, so the unique key {key} can't tell which row it stands for: append it"
    );
    Err(Error::coded(code::NULL_NOT_ALLOWED, message))
}

fn violation(table: &Table, index: &Index, values: &str) -> Error {
    let kind = if index.role == IndexRole::Primary { "primary key" } else { "unique key" };
    let (key, table) = (&index.name, &table.object.name);
    Error::of_key(
        key,
        format!(
            "Duplicate key value violates the {kind} \"{key}\" of table {table}: two rows would have {values}"
        ),
    )
}

/// A value of the key that one of some rows shares with another of the table's.
fn repeated_among(
    store: &Store,
    table: &Table,
    index: &Index,
    rows: impl Iterator<Item = Selection>,
) -> Result<Option<String>> {
    let key = table.key_of(&index.columns);
    for selections in batched(rows.map(Ok)) {
        let keys = KeySet::new(complete_values(store, &selections?, &key)?)?;
        let mut is_met = vec![false; keys.firsts.len()];
        let matched = lookup(store, &table.rows, &key, &keys)?.matched;
        if let Some(row) = matched.into_iter().find(|row| std::mem::replace(&mut is_met[*row as usize], true))
        {
            return Ok(Some(spelled(&key, &keys.columns, row as usize)));
        }
    }
    Ok(None)
}

/// A value of the key that two of the table's rows share, spelled for a message.
pub(crate) fn repeated_value(engine: &Engine, table: &Table, index: &Index) -> Result<Option<String>> {
    let (key, mut seen) = (table.key_of(&index.columns), SeenKeys::new(engine)?);
    let batches = || {
        let selections = batched(table.rows.partitions().map(Selection::live).map(Ok));
        selections.map(|selections| complete_values(&engine.store, &selections?, &key))
    };
    for values in batches() {
        let values = values?;
        seen.push(&values, values[0].len())?;
    }
    let mut earliest = None;
    seen.for_each_repeat(|_, later| earliest = Some(later.min(earliest.unwrap_or(later))))?;
    let Some(mut row) = earliest.map(|row| row as usize) else { return Ok(None) };
    for values in batches() {
        let values = values?;
        match row.checked_sub(values[0].len()) {
            Some(further) => row = further,
            None => return Ok(Some(spelled(&key, &values, row))),
        }
    }
    Ok(None)
}

/// The values of the key in those of the rows where no part of it is NULL.
fn complete_values(store: &Store, selections: &[Selection], key: &[Column]) -> Result<Vec<ArrayRef>> {
    let values = Fetch::new(store, selections)?.columns(key)?;
    let nulls = values
        .iter()
        .fold(None, |nulls, values| NullBuffer::union(nulls.as_ref(), values.logical_nulls().as_ref()));
    let Some(present) = nulls.map(|nulls| BooleanArray::new(nulls.into_inner(), None)) else {
        return Ok(values);
    };
    values.iter().map(|values| Ok(filter(values, &present)?)).collect()
}

/// For each enforced key, the sorted hashes of the values that a transaction wrote. Two values with one hash only cost a
/// retry.
pub(crate) struct Claims(Vec<(Index, Vec<u64>)>);

impl Claims {
    pub fn of(store: &Store, table: &Table, written: &[Arc<Partition>]) -> Result<Self> {
        let claim = |index: &Index| {
            let mut all = Vec::new();
            for hashes in hashes_in(store, table, index, written) {
                all.extend(hashes?);
            }
            all.sort_unstable();
            Ok((index.clone(), all))
        };
        table.enforced_keys().map(claim).collect::<Result<_>>().map(Self)
    }

    /// The key of which a row of another transaction's partitions has one of the values.
    pub fn met_in(&self, store: &Store, table: &Table, theirs: &[Arc<Partition>]) -> Result<Option<&Index>> {
        for (index, claimed) in self.0.iter().filter(|(_, claimed)| !claimed.is_empty()) {
            for hashes in hashes_in(store, table, index, theirs) {
                if hashes?.iter().any(|hash| claimed.binary_search(hash).is_ok()) {
                    return Ok(Some(index));
                }
            }
        }
        Ok(None)
    }
}

fn hashes_in<'a>(
    store: &'a Store,
    table: &Table,
    index: &Index,
    partitions: &'a [Arc<Partition>],
) -> impl Iterator<Item = Result<Vec<u64>>> + use<'a> {
    let key = table.key_of(&index.columns);
    let selections = batched(partitions.iter().cloned().map(Selection::whole).map(Ok));
    selections.map(move |selections| Ok(hash_keys(&complete_values(store, &selections?, &key)?)?))
}
