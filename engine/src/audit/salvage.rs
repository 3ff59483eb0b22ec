//! Copying what can still be read of a damaged database into a new one.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use firndb_format::log::{Commit, Definition, Edit, LivePartition, Object, Operations};
use firndb_format::partition::BLOCK_ROWS;
use firndb_format::{PartitionId, Sequence};
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::catalog::{Table, stream_of};
use crate::log::Remains;
use crate::partitions::{Fetch, Part, Store, batched};
use crate::read::assemble;
use crate::state::{ACCOUNT, State, live_positions};
use crate::storage::{Folder, LocalStorage};
use crate::transaction::OWN_COMMIT;
use crate::{Database, Error, ErrorKind, Name, Options, Result, Snapshot, Transaction, property};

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

/// Something that [`salvage`] couldn't copy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// Commits whose records can't be read. What they inserted is missing, and what they updated or deleted is as it
    /// was before.
    Commits(std::ops::RangeInclusive<u64>),
    /// Rows of a table, in one partition.
    #[non_exhaustive]
    Rows {
        /// The table, unless the commit that created it is lost.
        table: Option<Name>,
        /// How many.
        rows: u64,
        /// Their IDs, if those are known.
        row_ids: Vec<std::ops::RangeInclusive<u64>>,
        /// The damage, which names the file.
        cause: String,
    },
    /// The changes that a stream had yet to deliver.
    #[non_exhaustive]
    Changes {
        /// The stream.
        stream: Name,
        /// Why they can't be read.
        cause: String,
    },
}

/// Copies the catalog and the current rows of the database in `damaged`, as far as they can be read, into a new database
/// in `out`. It changes nothing in `damaged`. Rows get new IDs, and old versions are not copied.
pub fn salvage(damaged: impl AsRef<Path>, out: impl AsRef<Path>) -> Result<Salvage> {
    let options = Options::default().read_only(true).plain_reads(true);
    // If it opens, its lease keeps a live collector off the files.
    let opened = Database::open_with(&damaged, options.clone()).and_then(|database| database.snapshot());
    let folder = Folder::new(Arc::new(LocalStorage::new(damaged.as_ref())));
    let mut rescue = Rescue {
        store: Store::new(folder.clone(), &options),
        added: BTreeMap::new(),
        done: Salvage::default(),
    };
    let state = match &opened {
        Ok(snapshot) => State::clone(&snapshot.state),
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Io) => {
            rescue.rebuild(Remains::of(&folder)?)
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
    transaction.commit().map(|()| rescue.done)
}

struct Rescue {
    store: Store,
    /// The commit that added each partition, where some are lost and so a row may be in two.
    added: BTreeMap<PartitionId, Sequence>,
    done: Salvage,
}

impl Rescue {
    fn rebuild(&mut self, Remains { start: mut state, commits, durable }: Remains) -> State {
        let mut last = state.sequence;
        for (sequence, commit) in &commits {
            // Past what is known to have been durable, a gap is a torn write, and no one was told of what follows it.
            if sequence.0 > last.0 + 1 && last >= durable {
                break;
            }
            self.done
                .losses
                .extend((sequence.0 > last.0 + 1).then(|| Loss::Commits(last.0 + 1..=sequence.0 - 1)));
            self.apply(&mut state, *sequence, commit);
            last = *sequence;
        }
        self.done.losses.extend((last < durable).then(|| Loss::Commits(last.0 + 1..=durable.0)));
        state
    }

    /// Applies as much of a commit as fits a state that may have missed some.
    fn apply(&mut self, state: &mut State, sequence: Sequence, commit: &Commit) {
        for edit in &commit.edits {
            match edit {
                Edit::Put(object) => state.catalog.put(Arc::clone(object)),
                Edit::Purge(id) => state.catalog.purge(*id),
                Edit::Count(table, column, given) => {
                    _ = state.rows_mut(*table).map(|rows| rows.head.counters.insert(*column, *given))
                }
                Edit::Expire(..) => {}
                Edit::Change(change) => {
                    let Ok(rows) = state.rows_mut(change.table) else {
                        let rows = change.version.as_ref().map_or(0, |version| version.counts.inserted);
                        let cause = format!("commit {sequence} wrote them to a table whose creation is lost");
                        self.done.losses.extend((rows > 0).then(|| Loss::Rows {
                            table: None,
                            rows,
                            row_ids: Vec::new(),
                            cause,
                        }));
                        continue;
                    };
                    for partition in
                        change.added.iter().filter(|partition| rows.add(Arc::clone(partition)).is_ok())
                    {
                        self.added.insert(partition.id, sequence);
                    }
                    for removal in &change.removed {
                        let there = rows.get(removal.key).map(live_positions).unwrap_or_default()
                            & &removal.positions;
                        let _ = rows.remove(removal.key, &there);
                    }
                }
            }
        }
    }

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
        let objects: Vec<_> =
            catalog.objects().filter(|object| catalog.is_live(object) && !is_temporary(object)).collect();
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
        for object in &objects {
            let mut object = Object::clone(object);
            object.properties.remove(property::WRITE_TIME_SINCE);
            if let Definition::Stream(stream) = &mut object.definition {
                (stream.offset, stream.initial_rows) = (OWN_COMMIT, false);
            }
            new.put(object);
        }
        let mut by_name: Vec<_> = objects.iter().map(|object| (catalog.full_name(object), *object)).collect();
        by_name.sort_by(|first, second| first.0.cmp(&second.0));
        for (name, object) in &by_name {
            if let Ok(table) = Table::of(object, state) {
                new.touch_table(object.id, Operations::CREATE)?;
                let rows = self.copy_table(name, &table, new)?;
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
        let pieces = partitions.into_iter().flat_map(|live| batched(std::iter::once(Ok(Part::live(live)))));
        let batches = pieces.flatten().flatten().flat_map(|part| reader.readable(&part));
        let copied = new.append(name, batches)?.inserted;
        for (part, cause) in reader
            .lost
            .into_values()
            .map(|(partition, positions, cause)| (Part::of(partition, &positions), cause))
        {
            let ids = match part.partition.row_ids {
                firndb_format::log::RowIds::Fresh { first } => {
                    part.positions().map(|position| first.0 + u64::from(position)).collect()
                }
                _ => Fetch::new(&self.store, std::slice::from_ref(&part))
                    .and_then(|fetch| fetch.row_ids())
                    .unwrap_or_default(),
            };
            let row_ids =
                ids.chunk_by(|id, next| id + 1 == *next).map(|run| run[0]..=run[run.len() - 1]).collect();
            self.done.losses.push(Loss::Rows {
                table: Some(name.clone()),
                rows: part.rows() as u64,
                row_ids,
                cause,
            });
        }
        Ok(copied)
    }
}

/// Reads around damage.
struct Reader<'a> {
    store: &'a Store,
    table: &'a Table,
    seen: Option<RoaringTreemap>,
    lost: BTreeMap<PartitionId, (Arc<firndb_format::log::Partition>, RoaringBitmap, String)>,
}

impl Reader<'_> {
    /// The rows of `part` that can be read. One that fails is tried again block by block, and then row by row.
    fn readable(&mut self, part: &Part) -> Vec<RecordBatch> {
        let error = match self.read(part) {
            Ok(batch) => return vec![batch],
            Err(error) => error,
        };
        let does_open = part.partition.is_inline() || self.store.open(&part.partition).is_ok();
        if part.rows() == 1 || !does_open {
            let lost = self.lost.entry(part.partition.id);
            lost.or_insert_with(|| (Arc::clone(&part.partition), RoaringBitmap::new(), error.to_string()))
                .1 |= part.to_bitmap();
            return Vec::new();
        }
        let (positions, step): (Vec<u32>, _) = (
            part.positions().collect(),
            if part.rows() > BLOCK_ROWS as usize { BLOCK_ROWS as usize } else { 1 },
        );
        positions
            .chunks(step)
            .flat_map(|piece| self.readable(&Part::at(Arc::clone(&part.partition), piece.iter().copied())))
            .collect()
    }

    fn read(&mut self, part: &Part) -> Result<RecordBatch> {
        let fetch = Fetch::new(self.store, std::slice::from_ref(part))?;
        let batch = assemble(
            &self.table.schema_of(self.table.columns(), None),
            fetch.columns(self.table.columns())?,
            fetch.rows,
        )?;
        let Some(seen) = &mut self.seen else { return Ok(batch) };
        let is_first: arrow_array::BooleanArray =
            fetch.row_ids()?.into_iter().map(|id| Some(seen.insert(id))).collect();
        Ok(arrow_select::filter::filter_record_batch(&batch, &is_first)?)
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
