//! What only the log can say about a partition file, or about two versions of a table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use firndb_format::log::{Definition, Edit, Object, Stamp, TableDefinition};
use firndb_format::{ColumnId, ObjectId, PartitionId, Sequence};

use crate::audit::{alterations, start_of_log};
use crate::past::Past;
use crate::snapshot::files_of_index;
use crate::{IndexInfo, Name, Point, Result, Snapshot};

/// A table that has a partition, or had it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PartitionUser {
    /// The table's latest name.
    pub table: Name,
    /// Whether the table is dropped.
    pub is_dropped: bool,
    /// Whether the partition is in the table's latest version.
    pub is_current: bool,
    /// Whether the table got the partition by being cloned.
    pub is_clone: bool,
    /// The names of the table's columns.
    pub columns: BTreeMap<ColumnId, String>,
    /// The last names of its dropped columns, as far back as the log goes.
    pub dropped_columns: BTreeMap<ColumnId, String>,
    /// Its indexes, each with the fingerprint of a file that it may have.
    pub indexes: Vec<(u64, IndexInfo)>,
}

/// The tables that have had a partition, as far back as the log goes. This reads all of that log.
pub fn users_of(snapshot: &Snapshot, partition: PartitionId) -> Result<Vec<PartitionUser>> {
    let (pin, start) = (&snapshot.pin, start_of_log(&snapshot.pin, Sequence(0))?);
    let (mut catalog, mut names) = (start.catalog.clone(), BTreeMap::new());
    // Each table that has had the partition, and whether it is a clone.
    let mut users = BTreeMap::new();
    catalog.objects().for_each(|object| note_names(object, &mut names));
    for (table, rows) in start.tables() {
        let found = rows.files().find(|live| live.partition.id == partition);
        users.extend(found.map(|live| (table, live.partition.origin.is_some())));
    }
    pin.engine.log.each_commit_after(&start, pin.state.sequence, |_, commit| {
        for edit in &commit.edits {
            // Purges are left out, so that a table which is gone for good still has a name.
            if let Edit::Put(object) = edit {
                note_names(object, &mut names);
                catalog.put(Arc::clone(object));
            }
        }
        for change in commit.changes() {
            let images = change.version.iter().flat_map(|version| &version.old_images);
            let found = change.added.iter().chain(images).find(|added| added.id == partition);
            users.extend(found.map(|added| (change.table, added.origin.is_some())));
        }
        true
    })?;
    let mut described = Vec::new();
    for (id, is_clone) in users {
        let Some(object) = catalog.get(id) else { continue };
        let Definition::Table(definition) = &object.definition else { continue };
        let present: BTreeSet<_> = definition.columns.iter().map(|column| column.id).collect();
        let (columns, dropped_columns) =
            names.remove(&id).unwrap_or_default().into_iter().partition(|(id, _)| present.contains(id));
        let table = pin.state.catalog.get(id).and_then(|object| snapshot.describe(object).as_table());
        let mut indexes = Vec::new();
        for index in table.as_ref().map(|table| table.indexes()).transpose()?.unwrap_or_default() {
            let prints: BTreeSet<_> = files_of_index(&index).into_iter().map(|(print, _)| print).collect();
            indexes.extend(prints.into_iter().map(|print| (print, index.clone())));
        }
        described.push(PartitionUser {
            table: catalog.full_name(object),
            is_dropped: pin.state.catalog.get_live(id).is_none(),
            is_current: table
                .is_some_and(|it| it.table.rows.files().any(|live| live.partition.id == partition)),
            is_clone,
            columns,
            dropped_columns,
            indexes,
        });
    }
    described.sort_by_key(|user| (user.is_clone, user.table.clone()));
    Ok(described)
}

fn note_names(object: &Object, names: &mut BTreeMap<ObjectId, BTreeMap<ColumnId, String>>) {
    let Definition::Table(table) = &object.definition else { return };
    let earlier = table.alterations.iter().filter_map(|it| Some((it.column, it.before.as_ref()?)));
    let present = table.columns.iter().map(|column| (column.id, &column.field));
    names
        .entry(object.id)
        .or_default()
        .extend(earlier.chain(present).map(|(id, field)| (id, field.name().clone())));
}

/// The version that a table had at a point, if it can still be read.
pub fn version_at(snapshot: &Snapshot, table: &Name, point: Point) -> Result<u64> {
    Ok(snapshot.past(table)?.resolve(point)?.version.0)
}

/// What leads from a table's columns, keys and indexes at one point to those at another, which may be the earlier.
/// The sentences are those of [`Action::alterations`](crate::Action::alterations).
pub fn alterations_between(snapshot: &Snapshot, table: &Name, from: Point, to: Point) -> Result<Vec<String>> {
    let past = snapshot.past(table)?;
    let at = |point| definition_at(snapshot, &past, past.resolve(point)?);
    alterations(&*at(from)?, &*at(to)?)
}

fn definition_at(snapshot: &Snapshot, past: &Past, version: Stamp) -> Result<Arc<TableDefinition>> {
    // The log is kept from just before the version after the oldest, so that is where each version is looked at.
    let next = past.versions().first(version.sequence, |_| true)?;
    let earlier =
        next.map(|next| snapshot.pin.engine.log.state_at(Sequence(next.link.sequence.0 - 1))).transpose()?;
    let catalog = &earlier.as_ref().unwrap_or(&snapshot.pin.state).catalog;
    match catalog.get(past.table.object.id).map(|object| &object.definition) {
        Some(Definition::Table(definition)) => Ok(Arc::clone(definition)),
        _ => {
            Err(past.not_retained(&format!("The columns of version {} are not in the log", version.version)))
        }
    }
}
