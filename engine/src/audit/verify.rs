//! Checking every byte that a database needs, and every rule that spans its files.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firndb_format::log::{Commit, Edit, Link, Partition};
use firndb_format::{ObjectId, PartitionId};

use super::Rebuild;
use super::definitions::{check_definitions, check_references};
use super::rules::{check_catalog, check_file, check_table};
use crate::base::parallel;
use crate::engine::{Engine, Pin};
use crate::log::DamagedLog;
use crate::retention::Holdings;
use crate::state::State;
use crate::storage::{Folder, LocalStorage, layout};
use crate::{Error, ErrorKind, Name, ObjectKind, Options, Result};

/// What [`verify`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// The commits that it replayed.
    pub commits: u64,
    /// The partition files that it decoded.
    pub partitions: u64,
    /// The bytes that it read.
    pub bytes_read: u64,
    /// Empty if the database is whole.
    pub damage: Vec<Damage>,
    /// What it could not check, and why, in a sentence each.
    pub unchecked: Vec<String>,
}

/// One fault in a database's files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Damage {
    /// The file, or the folder if the fault is in no one file.
    pub file: PathBuf,
    /// The byte at or near which it lies.
    pub byte: Option<u64>,
    /// The file, the byte and the fault, in words.
    pub message: String,
    /// What can't be read because of it, as far as is known. A damaged index or checkpoint may cost nothing.
    pub affected: Vec<Affected>,
}

/// Versions of one table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Affected {
    /// The table.
    pub table: Name,
    /// The versions, of those that are retained.
    pub versions: RangeInclusive<u64>,
}

/// Checks the database in `folder`, beside any writers: every checksum, every value against its statistics, the log
/// against its checkpoints, and the rules of row IDs, versions, names, offsets and references.
///
/// Damage is part of the answer. This fails if there is no database, a later Firn wrote it, or a file can't be read for a
/// cause that is no damage, such as a missing permission or a bucket that doesn't answer.
pub fn verify(folder: impl AsRef<Path>) -> Result<Verification> {
    for _ in 0..UNLEASED_ATTEMPTS {
        if let Some(found) = verify_once(folder.as_ref())? {
            return Ok(found);
        }
    }
    Err(Error::new(
        ErrorKind::Io,
        format!(
            "Can't verify {}: files went while it was checked, since no lease can be written there. Run this as a user who can \
             write to it, or while nobody else does.",
            folder.as_ref().display()
        ),
    ))
}

/// Without a lease, the collector may take files from under a check. It starts again this many times.
const UNLEASED_ATTEMPTS: usize = 3;

/// Gives `None` if what looks like damage may be the collector's doing.
fn verify_once(folder: &Path) -> Result<Option<Verification>> {
    let (mut found, mut is_overtaken) = (Verification::default(), false);
    let opened = Engine::open(
        Folder::new(Arc::new(LocalStorage::new(folder))),
        Options::default().read_only(true).plain_reads(true),
    );
    let checked = opened.and_then(|engine| {
        engine.store.files.require_bucket()?;
        let pin = engine.pin()?;
        let checked = Check { pin: &pin, found: &mut found, uses: BTreeMap::new(), obstacle: None }.all();
        found.bytes_read = engine.folder.stats().bytes_read;
        is_overtaken = pin.require_lease().is_err() && engine.log.refresh()?.sequence > pin.state.sequence;
        checked
    });
    match checked {
        Err(error) if error.is_damage() => {
            found.damage.push(Damage { affected: everything(folder), ..Damage::of(&error, folder) })
        }
        other => other?,
    }
    found.damage.dedup_by(|later, first| later.message == first.message);
    Ok((found.damage.is_empty() || !is_overtaken).then_some(found))
}

impl Damage {
    fn of(error: &Error, folder: &Path) -> Self {
        let (file, byte) = error.place().unwrap_or((folder, None));
        Self { file: file.to_owned(), byte, message: error.to_string(), affected: Vec::new() }
    }
}

/// A partition, and the versions of each table that read it.
struct Use {
    partition: Arc<Partition>,
    /// For each table, the first and the last version that read the partition. There is no last one while the table
    /// still has it.
    versions: BTreeMap<ObjectId, (u64, Option<u64>)>,
}

struct Check<'a> {
    pin: &'a Arc<Pin>,
    found: &'a mut Verification,
    uses: BTreeMap<PartitionId, Use>,
    /// The first failure that says nothing of the files, and so leaves the check without an answer.
    obstacle: Option<Error>,
}

impl Check<'_> {
    fn all(&mut self) -> Result<()> {
        let (engine, state) = (&self.pin.engine, &self.pin.state);
        let holdings = Holdings::of(&engine.log, state, self.pin.now);
        let oldest = holdings.as_ref().map_or(firndb_format::Sequence(0), |holdings| holdings.oldest_state);
        let replayed = engine.log.with_start(oldest, |start| {
            *self.found = Verification::default();
            self.uses.clear();
            self.note_live(&start);
            self.replay(start)
        });
        if let Err(error) = replayed {
            // The latest checkpoint stands in for the log before it, so only the past is lost.
            let past = state
                .tables()
                .filter_map(|(id, rows)| self.affected(id, 0, rows.head.latest.version.0.checked_sub(1)));
            self.report(&error, past.collect());
            self.note_live(state);
        }
        let needed = self.passed(holdings).map(|holdings| holdings.files);
        self.uses.retain(|id, used| {
            needed.as_ref().map_or(used.is_live(), |needed| needed.contains_key(id) || used.is_live())
        });
        self.partitions()?;
        for (id, _) in state.tables() {
            let checked = check_table(self.pin, id);
            // A damaged partition was reported above, and is not reported again.
            if !checked.as_ref().is_err_and(|error| {
                self.found.damage.iter().any(|known| Some(&*known.file) == error.place().map(|place| place.0))
            }) {
                self.passed(checked);
            }
        }
        let checked = check_catalog(self.pin);
        self.passed(checked);
        let checked = check_references(self.pin);
        self.passed(checked);
        let unchecked = check_definitions(self.pin);
        let unchecked = self.passed(unchecked).unwrap_or_default();
        self.found.unchecked.extend(unchecked);
        self.note_unchecked()?;
        self.obstacle.take().map_or(Ok(()), Err)
    }

    /// Says which of the database's data has no checksum of Firn's.
    fn note_unchecked(&mut self) -> Result<()> {
        let (folder, catalog) = (&self.pin.engine.folder, &self.pin.state.catalog);
        let live = |kind| {
            catalog.objects().filter(move |object| ObjectKind::of(object) == kind && catalog.is_live(object))
        };
        for (kind, what) in [(ObjectKind::Stage, "stage"), (ObjectKind::ExternalTable, "external table")] {
            let names: Vec<_> = live(kind).map(|object| catalog.full_name(object).to_string()).collect();
            if !names.is_empty() {
                let (plural, names) = (if names.len() == 1 { "" } else { "s" }, names.join(", "));
                self.found
                    .unchecked
                    .push(format!("The files of {what}{plural} {names} have no checksums of Firn's."));
            }
        }
        folder.check_in_place()
    }

    fn report(&mut self, error: &Error, affected: Vec<Affected>) {
        if error.kind() == ErrorKind::Io && !error.is_damage() {
            self.obstacle.get_or_insert_with(|| error.clone());
        } else {
            self.found.damage.push(Damage { affected, ..Damage::of(error, self.pin.engine.folder.root()) });
        }
    }

    fn passed<T>(&mut self, checked: Result<T>) -> Option<T> {
        if let Err(error) = &checked {
            self.report(error, Vec::new());
        }
        checked.ok()
    }

    fn affected(&self, table: ObjectId, first: u64, last: Option<u64>) -> Option<Affected> {
        let (state, catalog) = (&self.pin.state, &self.pin.state.catalog);
        let oldest = state.rows(table)?.head.horizon.kept.map_or(0, |kept| kept.version.0);
        Some(Affected { table: catalog.full_name(catalog.get(table)?), versions: first.max(oldest)..=last? })
            .filter(|a| !a.versions.is_empty())
    }

    fn note(&mut self, table: ObjectId, partition: &Arc<Partition>, versions: (u64, Option<u64>)) {
        let used = self
            .uses
            .entry(partition.id)
            .or_insert_with(|| Use { partition: Arc::clone(partition), versions: BTreeMap::new() });
        used.versions.entry(table).or_insert(versions);
    }

    fn note_live(&mut self, state: &State) {
        for (table, rows) in state.tables() {
            for live in rows.partitions() {
                self.note(table, &live.partition, (rows.head.latest.version.0, None));
            }
        }
    }

    /// Replays the log from `state`, and compares each checkpoint with the state that the log leads to.
    fn replay(&mut self, mut state: State) -> Result<()> {
        let (pin, log) = (self.pin, &self.pin.engine.log);
        let mut checkpoints = log.checkpoints.list()?;
        checkpoints.retain(|name| (state.sequence..=pin.state.sequence).contains(&name.sequence));
        // A damaged checkpoint that was passed over for an earlier start is among these, and so is reported below.
        let mut checkpoints = checkpoints.into_iter().peekable();
        log.check_segments(&mut state, pin.state.sequence, |state, applied| {
            if let Some((link, commit)) = applied {
                self.commit(state, link, commit)?;
            }
            while let Some(name) = checkpoints.next_if(|name| name.sequence <= state.sequence) {
                let is_true = |saved: Option<State>| {
                    saved.is_none_or(|saved| saved.to_checkpoint() == state.to_checkpoint())
                };
                let wrong = || {
                    Error::corrupt(
                        &pin.engine.folder.path(&layout::checkpoint(name)),
                        0,
                        "it isn't the state that the log leads to",
                    )
                };
                let checked = log
                    .checkpoints
                    .load(name)
                    .and_then(|saved| is_true(saved).then_some(()).ok_or_else(wrong));
                self.passed(checked);
            }
            Ok(())
        })
    }

    /// Notes which partitions a commit added and retired. `state` is the one that the commit leads to.
    fn commit(&mut self, state: &State, link: Link, commit: &Commit) -> Result<()> {
        self.found.commits += 1;
        for edit in &commit.edits {
            // A table that is purged no longer needs its partitions, though no removal says so.
            if let Edit::Purge(table) = edit {
                self.uses
                    .retain(|_, used| used.versions.remove(table).is_none() || !used.versions.is_empty());
            }
        }
        for change in commit.changes() {
            let Some(rows) = state.rows(change.table) else { continue };
            let version = rows.head.latest.version.0;
            let images = change.version.iter().flat_map(|version| &version.old_images);
            for (partition, last) in change
                .added
                .iter()
                .map(|added| (added, None))
                .chain(images.map(|images| (images, Some(version))))
            {
                if partition.last() >= state.next_row_id {
                    return Err(self
                        .pin
                        .engine
                        .log
                        .inconsistent(link, "has row IDs that were not given out"));
                }
                self.note(change.table, partition, (version, last));
            }
            for key in change.removed.iter().map(|removal| removal.key).filter(|key| rows.get(*key).is_none())
            {
                let Some(used) = self.uses.get_mut(&key.id) else { continue };
                used.versions.entry(change.table).and_modify(|(_, last)| *last = Some(version));
                if used.partition.is_inline() && !used.is_live() {
                    self.uses.remove(&key.id);
                }
            }
        }
        Ok(())
    }

    fn partitions(&mut self) -> Result<()> {
        let (uses, pin) = (std::mem::take(&mut self.uses), self.pin);
        let files: Vec<_> = uses.values().filter(|used| !used.partition.is_inline()).collect();
        self.found.partitions = files.len() as u64;
        let outcomes = parallel::map(&files, true, |used| Ok(check_file(pin, &used.partition).err()))?;
        for (used, error) in files.into_iter().zip(outcomes).filter_map(|(used, error)| Some((used, error?)))
        {
            let latest = |table: &ObjectId| pin.state.rows(*table).map(|rows| rows.head.latest.version.0);
            let affected = used
                .versions
                .iter()
                .filter_map(|(table, (first, last))| self.affected(*table, *first, last.or(latest(table))));
            self.report(&error, affected.collect());
        }
        for name in pin.engine.folder.list(layout::INDEXES)? {
            if let Some((used, (key, kind))) =
                layout::partition_of(&name).and_then(|id| uses.get(&id)).zip(layout::key_of(&name))
            {
                match pin.engine.store.verify_index(&used.partition, key, kind) {
                    Err(error) if error.is_damage() && is_unfinished(&pin.engine.folder, &name)? => {
                        self.found.unchecked.push(format!(
                            "The index {name} was cut short, as a power cut may leave one. It is built again when it is needed."
                        ));
                    }
                    checked => _ = self.passed(checked),
                }
            }
        }
        Ok(())
    }
}

/// Whether a key index lacks whole sectors. Indexes are never synced, so that is no damage.
fn is_unfinished(folder: &Folder, index: &str) -> Result<bool> {
    let bytes = folder.read_if_present(&format!("{}/{index}", layout::INDEXES))?.unwrap_or_default();
    // A disk loses whole sectors, which then read as zeros. No stretch of a whole index is that empty.
    Ok(bytes.len().is_multiple_of(512)
        || bytes.chunks(512).any(|sector| sector.len() > 8 && sector.iter().all(|byte| *byte == 0)))
}

impl Use {
    fn is_live(&self) -> bool {
        self.versions.values().any(|(_, last)| last.is_none())
    }
}

/// Every version of every table, as far as a log that doesn't open still tells of them.
fn everything(folder: &Path) -> Vec<Affected> {
    let Ok(remains) = DamagedLog::of(&Folder::new(Arc::new(LocalStorage::new(folder)))) else {
        return Vec::new();
    };
    let state = Rebuild::default().replay(remains);
    let tables = state.tables().filter_map(|(id, rows)| {
        let oldest = rows.head.horizon.kept.map_or(0, |kept| kept.version.0);
        let table = state.catalog.full_name(state.catalog.get(id)?);
        Some(Affected { table, versions: oldest..=rows.head.latest.version.0 })
    });
    tables.collect()
}
