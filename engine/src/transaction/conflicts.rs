//! Checking a transaction against what was committed since it began.
//!
//! | meanwhile, another commit | outcome |
//! |---|---|
//! | updated or deleted a row that this one did | conflict |
//! | merged in a key that this one did | conflict |
//! | changed the table's definition; or anything of it, if this one changes the definition or restores it | conflict |
//! | changed an object that this one changed, as by consuming the same stream | conflict |
//! | took a name that this one gives, or dropped what it writes to | conflict |
//! | flushed or compacted rows that this one changed | they are found again by row ID |

use std::sync::Arc;

use firndb_format::Sequence;
use firndb_format::log::{
    Column, Counts, Definition, Edit, LivePartition, Object, Operations, Partition, Removal, StreamDefinition,
};
use roaring::RoaringBitmap;

use super::{OWN_COMMIT, with_tracking};
use crate::catalog::{Table, stream_of};
use crate::changes::{Versions, has_lost_changes};
use crate::engine::Engine;
use crate::partitions::{Fetch, Part, batched};
use crate::read::{KeySet, locate, lookup};
use crate::state::{Catalog, State, TableRows};
use crate::{Error, ObjectKind, Result};

/// The catalog edits of a commit that writes `objects`, and the catalog that they lead to.
pub(super) fn settle_catalog(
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
            let (kind, name) = (ObjectKind::of(object), seen.full_name(object));
            let verb = if kind == ObjectKind::Stream { "consumed or changed" } else { "changed" };
            return Err(Error::conflict(format!("{kind} {name} was {verb} by another transaction")));
        }
        let mut object = Arc::clone(object);
        if let Some(mut stream) = stream_of(&object).filter(|stream| stream.offset == OWN_COMMIT) {
            stream.offset = sequence;
            Arc::make_mut(&mut object).definition = Definition::Stream(stream);
        }
        put(&mut catalog, object);
    }
    for object in objects.iter().filter(|object| object.dropped.is_none()) {
        let is_rival = |other: &Arc<Object>| {
            other.id != object.id
                && other.name == object.name
                && ObjectKind::of(object).shares_names_with(other)
        };
        if catalog.named_like(object.parent, &object.name).iter().any(is_rival) {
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
        // What the transaction saw of the stream was whole, so this is the collector's doing since.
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
                source.into_iter().for_each(|source| put(&mut catalog, source));
            }
        }
    }
    Ok((edits, catalog))
}

/// All that a transaction does to one table.
pub(super) struct TableWrite {
    /// As the transaction left it.
    pub table: Table,
    /// The committed rows that it has been checked against; none if it creates the table.
    pub seen: Option<Arc<TableRows>>,
    /// Whether the transaction went on to drop the table.
    pub is_dropped: bool,
    pub operations: Operations,
    pub counts: Counts,
    pub merge_keys: Vec<Vec<Column>>,
    pub counters: super::counters::OwnCounters,
    pub added: Vec<Arc<Partition>>,
    /// Positions in `added`.
    pub own_removed: Vec<Removal>,
    /// Positions in partitions of `seen`.
    pub removed: Vec<Removed>,
    pub old_images: Vec<Arc<Partition>>,
}

pub(super) struct Removed {
    pub partition: Arc<Partition>,
    pub positions: RoaringBitmap,
    /// Whether the rows are among the old images.
    pub has_images: bool,
}

impl TableWrite {
    /// Whether checking it may take more than a glance.
    pub fn can_meet_others(&self) -> bool {
        !(self.removed.is_empty() && self.merge_keys.is_empty())
    }

    fn conflict(&self, deed: &str) -> Error {
        Error::conflict(format!("Another transaction {deed} table {}", self.table.object.name))
    }

    pub fn check_exists(&self, catalog: &Catalog) -> Result<()> {
        if self.is_dropped || catalog.get_live(self.table.object.id).is_some() {
            Ok(())
        } else {
            Err(self.conflict("dropped"))
        }
    }

    /// Makes the write apply to `latest`, or says why it can't.
    pub fn rebase(&mut self, engine: &Engine, latest: &State) -> Result<()> {
        let Some(seen) = self.seen.as_ref().map(|seen| (seen.head.latest.sequence, seen.head.maintained_at))
        else {
            return Ok(());
        };
        let rows = latest.rows(self.table.object.id).ok_or_else(|| self.conflict("dropped"))?;
        if seen == (rows.head.latest.sequence, rows.head.maintained_at) {
            return Ok(());
        }
        let (since, _) = seen;
        if rows.head.defined_at > since {
            return Err(self.conflict("changed the definition of"));
        }
        if self.operations.meets(Operations::ALTER | Operations::RESTORE) && rows.head.latest.sequence > since
        {
            return Err(self.conflict("wrote to"));
        }
        if rows.head.latest.totals.last_insert > since {
            self.check_keys(engine, rows, since)?;
        }
        let is_taken = |removed: &Removed| {
            let deleted = rows.get(removed.partition.key()).and_then(|live| live.deleted.as_ref());
            deleted.is_some_and(|deleted| !deleted.is_disjoint(&removed.positions))
        };
        if self.removed.iter().any(is_taken) {
            return Err(self.conflict("changed the same rows of"));
        }
        self.follow_moved_rows(engine, rows, since)?;
        self.seen = Some(Arc::clone(rows));
        Ok(())
    }

    /// The partitions that others added to the table since, in versions that pass `wanted`.
    fn added_since(
        &self,
        engine: &Engine,
        rows: &TableRows,
        since: Sequence,
        wanted: impl Fn(Operations, &Partition) -> bool,
    ) -> Result<Vec<LivePartition>> {
        let versions = Versions::new(&engine.log, self.table.object.id, &rows.head);
        let mut added = Vec::new();
        for entry in versions.back_from(versions.since(since)?, since) {
            let entry = entry?;
            let is_wanted =
                |partition: &&Arc<Partition>| entry.version().any(|v| wanted(v.operations, partition));
            let partitions = entry.change.added.iter().filter(is_wanted).cloned();
            added.extend(partitions.map(|partition| LivePartition { partition, deleted: None }));
        }
        Ok(added)
    }

    fn check_keys(&self, engine: &Engine, rows: &TableRows, since: Sequence) -> Result<()> {
        if self.merge_keys.is_empty() {
            return Ok(());
        }
        let is_merged_in = |operations: Operations, added: &Partition| {
            added.is_fresh() && operations.meets(Operations::MERGE)
        };
        let theirs = self.added_since(engine, rows, since, is_merged_in)?;
        let ours = self.added.iter().filter(|added| added.is_fresh() && !theirs.is_empty());
        for parts in batched(ours.cloned().map(Part::whole).map(Ok)) {
            let parts = parts?;
            let fetch = Fetch::new(&engine.store, &parts)?;
            for key in &self.merge_keys {
                if !lookup(&engine.store, theirs.iter(), key, &KeySet::new(fetch.columns(key)?)?)?
                    .parts
                    .is_empty()
                {
                    return Err(self.conflict("merged one of the same keys into"));
                }
            }
        }
        Ok(())
    }

    /// A partition that is gone was emptied by others or folded by maintenance. Its rows may be removed from
    /// where they are now, if they are still there and no one has given them new values on the way.
    fn follow_moved_rows(&mut self, engine: &Engine, rows: &TableRows, since: Sequence) -> Result<()> {
        let moved: Vec<_> =
            self.removed.extract_if(.., |removed| rows.get(removed.partition.key()).is_none()).collect();
        if moved.is_empty() {
            return Ok(());
        }
        let updated = self.added_since(engine, rows, since, |_, added| !added.is_fresh())?;
        for Removed { partition, positions, has_images } in moved {
            let ids =
                Fetch::new(&engine.store, &[Part::of(Arc::clone(&partition), &positions)])?.row_ids()?;
            let found =
                locate(&engine.store, rows.overlapping(partition.key().first, partition.last()), &ids)?;
            if found.answers.len() < ids.len()
                || !locate(&engine.store, updated.iter(), &ids)?.parts.is_empty()
            {
                return Err(self.conflict("changed the same rows of"));
            }
            for part in found.parts {
                let is_same = |known: &&mut Removed| {
                    known.partition.id == part.partition.id && known.has_images == has_images
                };
                match self.removed.iter_mut().find(is_same) {
                    Some(known) => known.positions |= part.to_bitmap(),
                    None => self.removed.push(Removed {
                        positions: part.to_bitmap(),
                        partition: part.partition,
                        has_images,
                    }),
                }
            }
        }
        Ok(())
    }
}
