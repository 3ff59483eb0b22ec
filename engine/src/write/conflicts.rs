//! Checking a transaction against what was committed since it began.
//!
//! | meanwhile, another commit | outcome |
//! |---|---|
//! | updated or deleted a row that this one did | conflict |
//! | wrote a value of an enforced key that this one wrote | conflict |
//! | merged or overwrote a key that this one's merges looked for | conflict |
//! | merged, overwrote or truncated a table that this one overwrote, truncated or mirrored | conflict |
//! | changed the table's definition; or anything of it, if this one changes the definition or restores it | conflict |
//! | changed an object that this one changed, as by consuming the same stream | conflict |
//! | took a name that this one gives, or dropped what it writes to | conflict |
//! | wrote to a hidden table of which this one begins a later version | conflict |
//! | flushed or compacted rows that this one changed | they are found again by row ID |

use std::sync::Arc;

use firndb_format::Sequence;
use firndb_format::log::{
    Counts, Definition, Edit, LivePartition, Object, Operations, Partition, Removal, StreamDefinition,
    TableChange,
};
use firndb_format::objects::hidden_tables::label_and_version;
use roaring::RoaringBitmap;

use super::lookups::{SoughtKeys, deciding_operations};
use super::unique::Claims;
use super::{Lookups, OWN_COMMIT, OwnCounters};
use crate::catalog::{Catalog, are_rivals, stream_of, with_tracking};
use crate::engine::Engine;
use crate::partitions::{Fetch, Selection};
use crate::past::{Versions, has_lost_changes};
use crate::read::locate;
use crate::state::{State, Table, TableRows};
use crate::{Error, ObjectKind, Result};

/// The catalog edits of a commit that writes `objects`, and the catalog that they lead to.
pub(super) fn merge_catalog(
    objects: &[Arc<Object>],
    seen: &Catalog,
    state: &State,
    sequence: Sequence,
) -> Result<(Vec<Edit>, Catalog)> {
    let latest = &state.catalog;
    let (mut edits, mut catalog) = (Vec::new(), latest.clone());
    let mut put = |catalog: &mut Catalog, object: Arc<Object>| {
        catalog.put(Arc::clone(&object));
        edits.push(Edit::Put(object));
    };
    for object in objects {
        if seen.get(object.id) != latest.get(object.id) {
            let (kind, name) = (
                ObjectKind::of(object),
                seen.full_name(seen.owner(object).filter(|_| stream_of(object).is_some()).unwrap_or(object)),
            );
            let verb = if kind == ObjectKind::Stream { "consumed or changed" } else { "changed" };
            return Err(Error::conflict(format!("{kind} {name} was {verb} by another transaction")));
        }
        let mut object = Arc::clone(object);
        if let Some(mut stream) = stream_of(&object).filter(|stream| stream.offset == OWN_COMMIT) {
            stream.offset = sequence;
            Arc::make_mut(&mut object).definition = Definition::Stream(stream);
        }
        if matches!(&object.definition, Definition::Table(table) if table.alterations.iter().any(|it| it.commit == OWN_COMMIT))
            && let Definition::Table(table) = &mut Arc::make_mut(&mut object).definition
        {
            for alteration in Arc::make_mut(table).alterations.iter_mut().filter(|it| it.commit == OWN_COMMIT)
            {
                alteration.commit = sequence;
            }
        }
        put(&mut catalog, object);
    }
    for object in objects.iter().filter(|object| object.dropped.is_none()) {
        if catalog.named_like(object.parent, &object.name).iter().any(|other| are_rivals(object, other)) {
            return Err(Error::conflict(format!(
                "Another transaction took the name {}",
                catalog.full_name(object)
            )));
        }
        let was_dropped_by_others =
            |holder: &Object| holder.dropped.is_some() && objects.iter().all(|own| own.id != holder.id);
        if catalog.get(object.parent).is_none() || catalog.lineage(object).any(was_dropped_by_others) {
            return Err(Error::conflict(format!("Another transaction dropped what holds {}", object.name)));
        }
        let is_lost = |stream: StreamDefinition| {
            state.rows(stream.source).is_some_and(|rows| has_lost_changes(&stream, rows))
        };
        // The stream was readable in the transaction's snapshot, so its changes must have expired since.
        let has_moved = seen.get(object.id).is_none_or(|before| stream_of(before) != stream_of(object));
        if has_moved && stream_of(object).is_some_and(is_lost) {
            return Err(Error::conflict(format!(
                "Changes that stream {} needs expired meanwhile",
                object.name
            )));
        }
        match latest.get(object.id) {
            Some(before) => catalog.check_tracking(before, object)?,
            None => {
                let source = stream_of(object).and_then(|stream| with_tracking(catalog.get(stream.source)?));
                if let Some(source) = source {
                    put(&mut catalog, source);
                }
            }
        }
    }
    Ok((edits, catalog))
}

/// Refuses to begin a later version of a hidden table if an earlier version was written since `seen`. An older Firn records its
/// work there, so the keys in the new table can't conflict with that work.
pub(super) fn check_earlier_hidden_tables(
    objects: &[Arc<Object>],
    seen: &State,
    latest: &State,
) -> Result<()> {
    for object in objects.iter().filter(|object| seen.catalog.get(object.id).is_none()) {
        let (label, version) = label_and_version(&object.name);
        let Some(owner) = seen.catalog.owner(object).filter(|_| version > 1) else { continue };
        let earlier = |state: &State| -> Vec<_> {
            let tables = state.catalog.hidden_tables(owner.id, label).filter(|(_, other)| *other < version);
            tables
                .map(|(table, _)| (table.id, state.rows(table.id).map(|rows| rows.next_version().0)))
                .collect()
        };
        if earlier(seen) != earlier(latest) {
            let name = seen.catalog.full_name(owner);
            return Err(Error::conflict(format!("An earlier Firn recorded {label} of {name} meanwhile")));
        }
    }
    Ok(())
}

/// All that a transaction does to one table.
pub(crate) struct TableWrite {
    /// The table as the transaction left it.
    pub table: Table,
    /// The committed rows against which the write was last checked. A table that the transaction creates has none.
    pub seen: Option<Arc<TableRows>>,
    /// Whether the transaction went on to drop the table.
    pub is_dropped: bool,
    pub operations: Operations,
    pub counts: Counts,
    pub lookups: Lookups,
    /// The keys of `lookups`, gathered when another merge is first met.
    pub sought: Option<SoughtKeys>,
    /// The values of enforced keys in `added`, gathered when another write is first met.
    pub claims: Option<Claims>,
    pub counters: OwnCounters,
    pub added: Vec<Arc<Partition>>,
    /// The positions that the transaction removed from its own partitions, `added`.
    pub own_removed: Vec<Removal>,
    /// The positions that it removed from committed partitions, those of `seen`.
    pub removed: Vec<Removed>,
    pub old_images: Vec<Arc<Partition>>,
}

pub(crate) struct Removed {
    pub partition: Arc<Partition>,
    pub positions: RoaringBitmap,
    /// Whether the rows are among the old images.
    pub has_images: bool,
}

impl Removed {
    /// The removed positions that no longer hold a row in `rows`.
    fn gone_from(&self, rows: &TableRows) -> RoaringBitmap {
        match rows.get(self.partition.key()) {
            None => self.positions.clone(),
            Some(live) => {
                live.deleted.as_deref().map(|deleted| &self.positions & deleted).unwrap_or_default()
            }
        }
    }
}

/// Whether a check may read partition files. Under the write lock, that would make every writer wait for a disk or a bucket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileAccess {
    Allowed,
    Forbidden,
}

impl TableWrite {
    /// Whether this write can conflict with another over rows or keys, and so should be rebased before the lock.
    pub fn can_conflict(&self) -> bool {
        !(self.removed.is_empty() && self.lookups.is_empty()) || self.claims_keys()
    }

    fn claims_keys(&self) -> bool {
        !self.added.is_empty() && self.table.enforced_keys().next().is_some()
    }

    fn conflict(&self, action: &str) -> Error {
        Error::conflict(format!("Another transaction {action} table {}", self.table.object.name))
    }

    pub fn check_exists(&self, catalog: &Catalog) -> Result<()> {
        if self.is_dropped || catalog.get_live(self.table.object.id).is_some() {
            Ok(())
        } else {
            Err(self.conflict("dropped"))
        }
    }

    /// Adjusts the write so that it applies to `latest`, or fails with the conflict. If that needs partition files and
    /// reading them is forbidden, it gives false and leaves the write as it was.
    pub(super) fn rebase(&mut self, engine: &Engine, latest: &State, files: FileAccess) -> Result<bool> {
        let Some((since, maintained_at)) =
            self.seen.as_ref().map(|seen| (seen.head.latest.sequence, seen.head.maintained_at))
        else {
            return Ok(true);
        };
        let rows = latest.rows(self.table.object.id).ok_or_else(|| self.conflict("dropped"))?;
        if (since, maintained_at) == (rows.head.latest.sequence, rows.head.maintained_at) {
            return Ok(true);
        }
        if rows.head.defined_at > since {
            return Err(self.conflict("changed the definition of"));
        }
        if self.operations.meets(Operations::ALTER | Operations::RESTORE) && rows.head.latest.sequence > since
        {
            return Err(self.conflict("wrote to"));
        }
        let has_lost_rows = self.removed.iter().any(|removed| !removed.gone_from(rows).is_empty());
        if has_lost_rows && rows.head.maintained_at == maintained_at {
            return Err(self.conflict("changed the same rows of"));
        }
        if (has_lost_rows && files == FileAccess::Forbidden)
            || !self.check_lookups(engine, rows, since, files)?
            || !self.check_claims(engine, rows, since, files)?
        {
            return Ok(false);
        }
        if has_lost_rows {
            self.follow_moved_rows(engine, rows, since)?;
        }
        self.seen = Some(Arc::clone(rows));
        Ok(true)
    }

    /// The changes that other transactions made to the table after commit `since`.
    fn changes_since(
        &self,
        engine: &Engine,
        rows: &TableRows,
        since: Sequence,
    ) -> Result<Vec<Arc<TableChange>>> {
        let versions = Versions::new(&engine.log, self.table.object.id, &rows.head);
        versions.back_from(versions.since(since)?, since).map(|entry| Ok(entry?.change)).collect()
    }

    /// Fails if another transaction has changed what a merge or an overwrite read. Gives false if the check needs
    /// partition files and reading them is forbidden.
    fn check_lookups(
        &mut self,
        engine: &Engine,
        rows: &TableRows,
        since: Sequence,
        files: FileAccess,
    ) -> Result<bool> {
        if self.lookups.is_empty() {
            return Ok(true);
        }
        let mut rivals = self.changes_since(engine, rows, since)?;
        rivals.retain(|change| {
            change.version.iter().any(|version| version.operations.meets(deciding_operations()))
        });
        if rivals.is_empty() {
            return Ok(true);
        }
        if self.lookups.covers_whole_table() {
            return Err(self.conflict("merged into or replaced the rows of"));
        }
        let theirs: Vec<_> = rivals.iter().flat_map(|change| self.lookups.rows_to_compare(change)).collect();
        let unread = if self.sought.is_none() { self.added.as_slice() } else { &[] };
        let mut to_read = theirs.iter().map(|selection| &selection.partition).chain(unread);
        if files == FileAccess::Forbidden && !to_read.all(|partition| partition.is_inline()) {
            return Ok(false);
        }
        let sought = match self.sought.take() {
            Some(sought) => sought,
            None => self.lookups.gather(&engine.store, &self.added)?,
        };
        if self.sought.insert(sought).are_among(&engine.store, theirs)? {
            return Err(self.conflict("merged one of the same keys into"));
        }
        Ok(true)
    }

    /// Fails if another transaction has written one of the same values of an enforced key. Gives false if the check needs
    /// partition files and reading them is forbidden.
    fn check_claims(
        &mut self,
        engine: &Engine,
        rows: &TableRows,
        since: Sequence,
        files: FileAccess,
    ) -> Result<bool> {
        if !self.claims_keys() {
            return Ok(true);
        }
        let rivals = self.changes_since(engine, rows, since)?;
        let theirs: Vec<_> = rivals.iter().flat_map(|change| change.added.iter().cloned()).collect();
        let unread = if self.claims.is_none() { self.added.as_slice() } else { &[] };
        if theirs.is_empty() {
            return Ok(true);
        }
        if files == FileAccess::Forbidden
            && !theirs.iter().chain(unread).all(|partition| partition.is_inline())
        {
            return Ok(false);
        }
        let claims =
            self.claims.take().map_or_else(|| Claims::of(&engine.store, &self.table, &self.added), Ok)?;
        match self
            .claims
            .insert(claims)
            .met_in(&engine.store, &self.table, &theirs)?
            .map(|key| key.name.clone())
        {
            Some(key) => Err(self.conflict(&format!("wrote one of the same values of the key {key} to"))),
            None => Ok(true),
        }
    }

    /// Finds again, by row ID, the rows that this write removes and that have left their positions. If maintenance
    /// moved them, they are removed from their new places. If another transaction deleted or updated one, that is a
    /// conflict.
    fn follow_moved_rows(&mut self, engine: &Engine, rows: &TableRows, since: Sequence) -> Result<()> {
        let mut moved = Vec::new();
        for removed in &mut self.removed {
            let positions = removed.gone_from(rows);
            if !positions.is_empty() {
                removed.positions -= &positions;
                moved.push(Removed { partition: Arc::clone(&removed.partition), positions, ..*removed });
            }
        }
        self.removed.retain(|removed| !removed.positions.is_empty());
        let updated: Vec<_> = (self.changes_since(engine, rows, since)?.iter())
            .flat_map(|change| change.added.iter().filter(|added| !added.is_fresh()).cloned())
            .map(|partition| LivePartition { partition, deleted: None })
            .collect();
        for Removed { partition, positions, has_images } in moved {
            let mut ids =
                Fetch::new(&engine.store, &[Selection::of(Arc::clone(&partition), &positions)])?.row_ids()?;
            ids.sort_unstable();
            let found =
                locate(&engine.store, rows.overlapping(partition.key().first, partition.last()), &ids)?;
            if found.matched.len() < ids.len()
                || !locate(&engine.store, updated.iter(), &ids)?.selections.is_empty()
            {
                return Err(self.conflict("changed the same rows of"));
            }
            for selection in found.selections {
                let is_same = |known: &&mut Removed| {
                    known.partition.id == selection.partition.id && known.has_images == has_images
                };
                match self.removed.iter_mut().find(is_same) {
                    Some(known) => known.positions |= selection.to_bitmap(),
                    None => self.removed.push(Removed {
                        positions: selection.to_bitmap(),
                        partition: selection.partition,
                        has_images,
                    }),
                }
            }
        }
        Ok(())
    }
}
