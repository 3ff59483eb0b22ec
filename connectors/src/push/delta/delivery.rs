//! Applying a delivery's changes, at a cost that grows with them and not with the table.

use std::iter::repeat_n;

use firndb::{Error, Result};

use super::actions::Add;
use super::draft::{Deleted, Draft};
use super::keys::{self, HELD_BYTES, Sorter, Strings};
use super::reading::{Origin, Reading, select};
use super::types::hold;
use super::writing::Writer;
use super::{index, vectors};
use crate::push::target::{
    ChangeBatch, ChangeKind, ColumnChange, Delivery, Layout, duplicate_key, needs_resync,
};

/// Puts the changes into the draft, and counts them.
pub(super) fn apply(draft: &mut Draft, delivery: Delivery<'_>) -> Result<u64> {
    let shape = draft.shape;
    // Inserts alone need no change files, so these start with the first change of another kind.
    let mut changes = follow_columns(draft, delivery.columns)?.then(|| Writer::of_changes(shape));
    let (mut data, mut added, mut touched, mut count) =
        (draft.data_writer(), Vec::new(), Sorter::default(), 0);
    for batch in delivery.rows {
        let ChangeBatch { rows, kinds } = batch?;
        let rows = shape.hold(&rows)?;
        if changes.is_none() && kinds.iter().any(|kind| *kind != ChangeKind::Insert) {
            added = data.finish(&mut draft.new)?;
            changes = Some(record_inserts(draft, &added)?);
        }
        if let Some(changes) = &mut changes {
            changes.write_changes(&mut draft.new, &rows, kinds.iter().copied())?;
        }
        data.write(&mut draft.new, &select(&rows, 0, |row| !kinds[row as usize].is_removal())?)?;
        let key = shape.key_of(&rows);
        for (row, kind) in kinds.iter().enumerate() {
            touched.push_with(|out| {
                keys::encode(&key, row, out);
                out.push(u8::from(!kind.is_removal()));
            })?;
            count += u64::from(*kind != ChangeKind::BeforeUpdate);
        }
    }
    added.extend(data.finish(&mut draft.new)?);
    let deleted = locate(draft, delivery.layout, touched)?;
    draft.delete(deleted)?;
    draft.add(added);
    if let Some(mut changes) = changes {
        draft.changes = changes.finish_some(&mut draft.new)?;
    }
    Ok(count)
}

/// Rewrites the table if its files would be misread under the new columns, and tells whether it did.
///
/// Column mapping and type widening would spare that, but Polars reads neither, and deltalake no feed with them.
fn follow_columns(draft: &mut Draft, changes: &[ColumnChange]) -> Result<bool> {
    let schema = &draft.shape.schema;
    let mut reading = Reading::by_name(schema, Origin::Stored);
    let mut must_rewrite = !draft.keeps_schema();
    for change in changes {
        match change {
            ColumnChange::Dropped(_) => must_rewrite = true,
            ColumnChange::Retyped { .. } => {}
            ColumnChange::Renamed { from, column } => {
                let at = schema.index_of(column.field.name()).map_err(Error::external)?;
                reading.origins[at] = Origin::Stored(from.clone());
                must_rewrite = true;
            }
            ColumnChange::Added { column, value } => {
                let at = schema.index_of(column.field.name()).map_err(Error::external)?;
                reading.origins[at] = Origin::Constant(hold(value, schema.field(at))?);
                must_rewrite |= value.logical_null_count() == 0;
            }
        }
    }
    if must_rewrite {
        draft.rewrite(&Vec::from_iter(draft.files.keys().cloned()), &reading, Deleted::new())?;
    }
    Ok(must_rewrite)
}

/// Starts the change files with the rows that have been inserted so far.
fn record_inserts<'a>(draft: &mut Draft<'a>, files: &[Add]) -> Result<Writer<'a>> {
    let mut changes = Writer::of_changes(draft.shape);
    let reading = Reading::by_name(&draft.shape.schema, Origin::Stored);
    for file in files {
        reading.visit(draft.store, file, |_, rows| {
            changes.write_changes(&mut draft.new, &rows, repeat_n(ChangeKind::Insert, rows.num_rows()))
        })?;
    }
    Ok(changes)
}

/// Some keys, in order. A key that leaves must be in the table, and one that only arrives must not.
#[derive(Default)]
struct Sought {
    keys: Strings,
    leaves: Vec<bool>,
}

/// Finds the rows that leave. Each of `touched` is a key, and then 0 if it leaves or 1 if it arrives.
fn locate(draft: &Draft, layout: &Layout, touched: Sorter) -> Result<Deleted> {
    let (mut deleted, mut sought, mut last) = (Deleted::new(), Sought::default(), Vec::new());
    touched.drain(|record| {
        if record == last {
            return Err(duplicate_key(layout, None));
        }
        let (key, arrives) = record.split_at(record.len() - 1);
        if !last.starts_with(key) {
            sought.keys.push_with(|out| out.extend_from_slice(key));
            sought.leaves.push(arrives == [0]);
        }
        record.clone_into(&mut last);
        if sought.keys.size() >= HELD_BYTES {
            look_up(draft, layout, std::mem::take(&mut sought), &mut deleted)?;
        }
        Ok(())
    })?;
    look_up(draft, layout, sought, &mut deleted)?;
    Ok(deleted)
}

fn look_up(draft: &Draft, layout: &Layout, mut sought: Sought, deleted: &mut Deleted) -> Result<()> {
    let keys = Vec::from_iter((0..sought.keys.len()).map(|at| sought.keys.get(at)));
    let identity = draft.shape.key_identity();
    for file in draft.files.values() {
        let candidates = index::candidates(file, &identity, &keys);
        if candidates.is_empty() {
            continue;
        }
        let found = search(draft, file, &identity, &keys[candidates.clone()])?;
        if found.is_empty() {
            continue;
        }
        let mut gone = deleted.remove(&file.path).map_or_else(|| vectors::read(draft.store, file), Ok)?;
        for (at, row) in found {
            if gone.insert(row) && !std::mem::take(&mut sought.leaves[candidates.start + at]) {
                return Err(duplicate_key(layout, None));
            }
        }
        if gone.len() > file.deleted_rows() {
            deleted.insert(file.path.clone(), gone);
        }
    }
    match sought.leaves.contains(&true) {
        true => Err(needs_resync("The Delta table lacks a row that was pushed to it")),
        false => Ok(()),
    }
}

/// Asks a file's index, which is made first if it is missing or damaged.
fn search(draft: &Draft, file: &Add, identity: &str, keys: &[&[u8]]) -> Result<Vec<(usize, u64)>> {
    let (store, path) = (draft.store, index::path(&file.path, identity));
    let search = || index::search(keys, store.cheap_gap(), |ranges| store.read_ranges(&path, ranges));
    if let Some(found) = search()? {
        return Ok(found);
    }
    let (key, mut stored) = (draft.shape.schema.project(&draft.shape.key), Strings::default());
    Reading::by_name(&key.map_err(Error::external)?.into(), Origin::Stored).visit(
        store,
        file,
        |_, rows| {
            (0..rows.num_rows())
                .for_each(|row| stored.push_with(|out| keys::encode(rows.columns(), row, out)));
            Ok(())
        },
    )?;
    store.replace(&path, index::build(&stored, identity).0)?;
    search()?.ok_or_else(|| store.fault(&path, "it was damaged as soon as it was written"))
}
