//! Copying what can still be read of a damaged database into a new one.

mod readable;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use firndb_format::log::{Definition, LivePartition, Object, Operations};
use firndb_format::objects::NOTHING;
use firndb_format::objects::hidden_tables::is_kept_by_refresh;
use firndb_format::{PartitionId, Sequence};
use roaring::RoaringTreemap;

use crate::audit::{Rebuild, refuse_inside, staged};
use crate::catalog::{ACCOUNT, redirected, stream_of};
use crate::log::DamagedLog;
use crate::partitions::{Fetch, Selection, Store, batched};
use crate::state::{State, Table};
use crate::storage::{Folder, LocalStorage, StagedFilesLock};
use crate::write::{OWN_COMMIT, unique};
use crate::{
    Backup, Database, Error, ErrorKind, Loss, Name, Options, Result, Snapshot, Transaction, property,
};
use readable::Reader;

/// What [`salvage`] copied, and what it couldn't.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Salvage {
    /// Each table, and how many of its rows were copied.
    pub tables: Vec<(Name, u64)>,
    /// Each stream that had changes to deliver, and the new table that holds them. The streams themselves start anew.
    pub pending: Vec<(Name, Name)>,
    /// Empty if every current row and every pending change was copied.
    pub losses: Vec<Loss>,
}

/// Copies the catalog and the current rows of the database in `damaged`, as far as they can be read, into a new database
/// in `out`. It changes nothing in `damaged`. Rows get new IDs, and old versions are not copied.
pub fn salvage(damaged: impl AsRef<Path>, out: impl AsRef<Path>) -> Result<Salvage> {
    refuse_inside(damaged.as_ref(), out.as_ref())?;
    let folder = Folder::new(Arc::new(LocalStorage::new(damaged.as_ref())));
    let mut options = Options::default().read_only(true).plain_reads(true);
    let identity = DamagedLog::identity(&folder)?;
    let store = Store::new(folder.clone(), identity.database, identity.bucket.as_deref(), &options);
    store.files.require_bucket()?;
    options.identity = Some(identity);
    // The database may be in use. A folder of stages that can't be locked is reported when it is listed.
    let _lock = StagedFilesLock::exclusive(&folder, &options.listener);
    // If it opens, its lease keeps a live collector off the files.
    let opened = Database::open_with(&damaged, options.clone()).and_then(|database| database.snapshot());
    let mut rescue = Rescue { store, added: BTreeMap::new(), done: Salvage::default() };
    let state = match &opened {
        Ok(snapshot) => State::clone(&snapshot.state),
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Io) => {
            let mut rebuild = Rebuild::default();
            let state = rebuild.replay(DamagedLog::of(&folder)?);
            (rescue.added, rescue.done.losses) = (rebuild.added, rebuild.losses);
            state
        }
        Err(error) => return Err(error.clone()),
    };
    let new = Database::open(&out)?;
    let mut transaction = new.begin()?;
    if transaction.commits() > 0 {
        return Err(Error::invalid(format!(
            "{} already holds a database: choose a new folder",
            out.as_ref().display()
        )));
    }
    rescue.copy(&state, opened.as_ref(), &mut transaction)?;
    staged::mirror(damaged.as_ref(), out.as_ref(), &mut Backup::default(), &mut |file, error| {
        rescue.done.losses.push(Loss::StagedFile { file: file.to_owned(), cause: error.to_string() });
        Ok(())
    })?;
    transaction.commit().map(|()| rescue.done)
}

struct Rescue {
    store: Store,
    /// The commit that added each partition, where some are lost and so a row may be in two.
    added: BTreeMap<PartitionId, Sequence>,
    done: Salvage,
}

impl Rescue {
    fn copy(
        &mut self,
        state: &State,
        opened: Result<&Snapshot, &Error>,
        new: &mut Transaction,
    ) -> Result<()> {
        let catalog = &state.catalog;
        let is_temporary = |object: &Object| {
            catalog.lineage(object).any(|holder| holder.properties.contains_key(property::TEMPORARY))
        };
        // Without its offsets and its state, a dynamic table is rebuilt at its next refresh, and so misses no change.
        let is_of_refresh =
            |object: &Object| catalog.owner(object).is_some() && is_kept_by_refresh(&object.name);
        let is_copied = |object: &&Arc<Object>| {
            catalog.is_live(object) && !is_temporary(object) && !is_of_refresh(object)
        };
        let objects: Vec<_> = catalog.objects().filter(is_copied).collect();
        // The new database's own first objects give way to these, which keep their IDs.
        let fresh: Vec<_> = new
            .state
            .catalog
            .objects()
            .filter(|object| object.id != ACCOUNT && catalog.get_live(object.id).is_none())
            .cloned()
            .collect();
        for object in fresh {
            new.put(Object { dropped: Some(new.now()), ..Object::clone(&object) });
        }
        let copied: BTreeSet<_> = objects.iter().map(|object| object.id).collect();
        for object in &objects {
            let mut object = Object::clone(object);
            object.properties.remove(property::WRITE_TIME_SINCE);
            if let Definition::Stream(stream) = &mut object.definition {
                (stream.offset, stream.initial_rows) = (OWN_COMMIT, false);
            }
            if let Definition::Table(table) = &mut object.definition {
                // These name commits of the damaged log.
                let table = Arc::make_mut(table);
                table.alterations.clear();
                // The keys come back after the rows, so that a repeated value costs the key and not the table.
                table.indexes.retain(|index| !index.role.is_enforced());
            }
            if let Definition::Typed(envelope) = &mut object.definition {
                *envelope =
                    Arc::new(redirected(envelope, |id| if copied.contains(&id) { id } else { NOTHING }));
            }
            new.put(object);
        }
        let mut by_name: Vec<_> = objects.iter().map(|object| (catalog.full_name(object), *object)).collect();
        by_name.sort_by(|first, second| first.0.cmp(&second.0));
        for (name, object) in &by_name {
            if let Ok(table) = Table::of(object, state) {
                new.touch_table(object.id, Operations::CREATE)?;
                let rows = self.copy_table(name, &table, new)?;
                self.enforce_keys(name, &table, new)?;
                new.set_counters(object.id, table.rows.head.counters.clone());
                self.done.tables.extend(catalog.owner(object).is_none().then(|| (name.clone(), rows)));
            }
        }
        for (name, _) in by_name
            .iter()
            .filter(|(_, object)| stream_of(object).is_some() && catalog.owner(object).is_none())
        {
            let kept = opened
                .map_err(Error::clone)
                .and_then(|snapshot| new.atomically(|new| keep_changes(snapshot, name, new)));
            match kept {
                Ok(table) => self.done.pending.extend(table.map(|table| (name.clone(), table))),
                Err(error) => {
                    self.done.losses.push(Loss::Changes { stream: name.clone(), cause: error.to_string() })
                }
            }
        }
        Ok(())
    }

    fn enforce_keys(&mut self, name: &Name, old: &Table, new: &mut Transaction) -> Result<()> {
        for (place, index) in
            old.definition.indexes.iter().enumerate().filter(|(_, index)| index.role.is_enforced())
        {
            let table = new.resolve_table(name)?;
            match unique::check_all(&new.pin.engine, &table, index) {
                Err(error) if error.violated_key().is_some() => {
                    self.done.losses.push(Loss::Key { table: name.clone(), cause: error.to_string() });
                }
                checked => {
                    let mut definition = checked.map(|()| Arc::unwrap_or_clone(table.definition))?;
                    definition.indexes.insert(place.min(definition.indexes.len()), index.clone());
                    new.put(Object {
                        definition: Definition::Table(Arc::new(definition)),
                        ..Object::clone(&table.object)
                    });
                }
            }
        }
        Ok(())
    }

    fn copy_table(&mut self, name: &Name, table: &Table, new: &mut Transaction) -> Result<u64> {
        let mut partitions: Vec<&LivePartition> = table.rows.partitions().collect();
        // Of two images of a row, the later counts.
        let has_gaps = self.done.losses.iter().any(|loss| matches!(loss, Loss::Commits(_)));
        if has_gaps {
            partitions.sort_by_key(|live| std::cmp::Reverse(self.added.get(&live.partition.id)));
        }
        let mut reader = Reader {
            store: &self.store,
            table,
            seen: has_gaps.then(RoaringTreemap::new),
            lost: BTreeMap::new(),
        };
        let selections =
            partitions.into_iter().flat_map(|live| batched(std::iter::once(Ok(Selection::live(live)))));
        let batches = selections.flatten().flatten().flat_map(|selection| reader.readable(&selection));
        let copied = match table.is_dynamic() {
            true => new.as_refresh(name, |new, _| new.append(name, batches))?.inserted,
            false => new.append(name, batches)?.inserted,
        };
        for (selection, cause) in reader
            .lost
            .into_values()
            .map(|(partition, positions, cause)| (Selection::of(partition, &positions), cause))
        {
            let mut ids: Vec<u64> = match selection.partition.row_ids {
                firndb_format::log::RowIds::Fresh { first } => {
                    selection.positions().map(|position| first.0 + u64::from(position)).collect()
                }
                _ => Fetch::new(&self.store, std::slice::from_ref(&selection))
                    .and_then(|fetch| fetch.row_ids())
                    .unwrap_or_default(),
            };
            ids.sort_unstable();
            let row_ids =
                ids.chunk_by(|id, next| id + 1 == *next).map(|run| run[0]..=run[run.len() - 1]).collect();
            self.done.losses.push(Loss::Rows {
                table: Some(name.clone()),
                rows: selection.rows() as u64,
                row_ids,
                cause,
            });
        }
        Ok(copied)
    }
}

/// Copies what a stream has yet to deliver into a new table beside it, if it has anything.
fn keep_changes(snapshot: &Snapshot, stream: &Name, new: &mut Transaction) -> Result<Option<Name>> {
    if !snapshot.stream(stream)?.has_data() {
        return Ok(None);
    }
    let changes = snapshot.read_stream(stream)?.with_text_row_ids();
    let holder = stream.parts().split_last().map_or(&[][..], |(_, holder)| holder);
    let mut names = (1..).map(|nth| {
        format!("{}_PENDING{}", stream.object(), if nth > 1 { format!("_{nth}") } else { String::new() })
    });
    let name = |own: String| Name::from_parts(holder.iter().cloned().chain([own]));
    let table = names
        .by_ref()
        .map(name)
        .find(|name| !matches!(new.find(name), Ok(Some(_))))
        .unwrap_or_else(|| stream.clone());
    new.create_table(&table, &changes.schema())?;
    new.append(&table, changes).map(|_| Some(table))
}
