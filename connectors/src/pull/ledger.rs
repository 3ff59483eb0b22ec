//! What Firn remembers of a pull, and the transaction in which that commits together with the rows.

use std::collections::{BTreeMap, HashSet};

use arrow::datatypes::FieldRef;
use firndb::layer::definitions::{self, ObjectId, Pull, PulledTable, RunError, TransferProgress};
use firndb::{
    Counts, Database, Error, Name, ObjectInfo, ObjectKind, Result, Snapshot, TableInfo, Transaction, code,
};

use super::catalog::{SourceTable, Storage};
use super::slot::needs_resync;

/// The property of a pull that has a [`Note`] for each table, as JSON.
const NOTES: &str = "pull.tables";

#[derive(Clone, Default, serde::Deserialize, serde::Serialize)]
pub(super) struct Note {
    /// The Firn table's last version that the pull made or checked. Rows that changed in a later one were changed by someone else.
    pub version: u64,
    /// The source's files, as of a moment when it had the columns that the pull knows.
    pub storage: Storage,
    /// The source's stamp of its columns at that moment.
    pub columns_stamp: String,
    /// The stamp of its place in the pull's publication, as of its last copy.
    pub publication_stamp: Option<String>,
}

/// Changes to the fields last once [`commit`](Self::commit) succeeds. After any error the ledger must be loaded again.
pub(super) struct Ledger<'a> {
    db: &'a Database,
    id: ObjectId,
    pub pull: Pull,
    pub progress: TransferProgress,
    /// By the table's OID in the source.
    pub notes: BTreeMap<u64, Note>,
    pub committed_position: u64,
    transaction: Option<Transaction>,
    /// The tables that get a new version with the open transaction.
    written: HashSet<u64>,
    /// The rows that the open transaction has changed.
    pub rows: u64,
}

fn pull_object(snapshot: &Snapshot, id: ObjectId) -> Result<ObjectInfo> {
    definitions::referent(snapshot, id)
        .ok_or_else(|| Error::coded(code::NOT_FOUND, "The pull has been dropped."))
}

fn progress_of(object: &ObjectInfo) -> Result<TransferProgress> {
    Ok(definitions::attached(object)?.unwrap_or_default())
}

/// The Firn table, unless it has been dropped.
pub(super) fn table_of(snapshot: &Snapshot, pulled: &PulledTable) -> Option<TableInfo> {
    definitions::referent(snapshot, pulled.table)?.as_table()
}

/// A Firn table, with the field that has the values of each column of its source.
pub(super) struct Target {
    pub name: Name,
    pub fields: Vec<FieldRef>,
}

impl Target {
    pub fn of(snapshot: &Snapshot, pulled: &PulledTable) -> Result<Self> {
        let table = table_of(snapshot, pulled).ok_or_else(|| dropped(pulled))?;
        let (ids, schema, name) = (definitions::column_ids(&table), table.schema(), table.name());
        let fields = pulled.columns.iter().map(|column| {
            let field = ids.iter().zip(schema.fields()).find(|(id, _)| **id == column.column);
            field.map(|(_, field)| field.clone()).ok_or_else(|| {
                needs_resync(format_args!("Column {} of {name} was dropped in Firn.", column.name))
            })
        });
        Ok(Self { fields: fields.collect::<Result<_>>()?, name: Name::exact(name) })
    }
}

fn dropped(pulled: &PulledTable) -> Error {
    let message = format!(
        "The table that {}.{} is pulled into was dropped in Firn. Undrop it, or resync the pull (--resync) to copy it again. A resync \
         that names only other tables leaves it out.",
        pulled.schema, pulled.name
    );
    Error::coded(code::NOT_FOUND, message)
}

impl<'a> Ledger<'a> {
    pub fn load(db: &'a Database, id: ObjectId) -> Result<Self> {
        let object = pull_object(&db.snapshot()?, id)?;
        let notes = object.properties().get(NOTES).map(|notes| serde_json::from_str(notes));
        let progress = progress_of(&object)?;
        Ok(Self {
            db,
            id,
            pull: definitions::read(&object)?,
            notes: notes.transpose().map_err(Error::external)?.unwrap_or_default(),
            committed_position: progress.position,
            progress,
            transaction: None,
            written: HashSet::new(),
            rows: 0,
        })
    }

    pub fn db(&self) -> &'a Database {
        self.db
    }

    pub fn is_open(&self) -> bool {
        self.transaction.is_some()
    }

    /// The open transaction, which is begun if need be.
    pub fn tx(&mut self) -> Result<&mut Transaction> {
        let tx = match self.transaction.take() {
            Some(tx) => tx,
            None => self.begin()?,
        };
        Ok(self.transaction.insert(tx))
    }

    fn begin(&mut self) -> Result<Transaction> {
        let tx = self.db.begin()?;
        let object = pull_object(&tx, self.id)?;
        if progress_of(&object)?.position != self.committed_position {
            return Err(Error::coded(
                code::CONFLICT,
                format!("Another process is running pull {}.", object.name()),
            ));
        }
        // Without a slot, every table is about to be made equal to its source anyway.
        let is_following = self.pull.server.is_some();
        for pulled in &self.pull.tables {
            let table = match table_of(&tx, pulled) {
                Some(table) => table,
                None if is_following => return Err(dropped(pulled)),
                None => continue,
            };
            let note = self.notes.entry(pulled.relation).or_default();
            let later = table.version().saturating_sub(note.version) as usize;
            if is_following && later > 0 {
                let history = tx.history(Name::exact(table.name()), later)?;
                if history.iter().any(|version| version.version > note.version && total(version.counts) > 0) {
                    return Err(needs_resync(format_args!(
                        "Table {} was written to in Firn, outside its pull.",
                        table.name()
                    )));
                }
            }
            note.version = table.version();
        }
        Ok(tx)
    }

    /// Notes a table that the open transaction created, or took over at `version`.
    pub fn adopt(&mut self, relation: u64, version: Option<u64>) {
        self.notes.entry(relation).or_default().version = version.unwrap_or(0);
        if version.is_none() {
            self.written.insert(relation);
        }
    }

    /// Notes a moment at which the Firn table had the columns of this source.
    pub fn saw(&mut self, source: &SourceTable) {
        let note = self.notes.entry(source.relation.into()).or_default();
        note.storage.clone_from(&source.storage);
        note.columns_stamp.clone_from(&source.columns_stamp);
        note.publication_stamp = source.publication_stamps.get(&self.pull.publication).cloned();
    }

    pub fn wrote(&mut self, relation: u64, counts: Counts) {
        if total(counts) > 0 && self.written.insert(relation) {
            self.notes.entry(relation).or_default().version += 1;
        }
        self.rows += total(counts);
    }

    /// Commits, and gives the number of rows that changed.
    pub fn commit(&mut self) -> Result<u64> {
        let mut tx = self.transaction.take().map_or_else(|| self.begin(), Ok)?;
        let mut object = pull_object(&tx, self.id)?;
        if definitions::read::<Pull>(&object)? != self.pull {
            object = definitions::replace(&mut tx, &object, &self.pull)?;
            let relations: HashSet<_> = self.pull.tables.iter().map(|table| table.relation).collect();
            self.notes.retain(|relation, _| relations.contains(relation));
        }
        let notes = serde_json::to_string(&self.notes).map_err(Error::external)?;
        tx.set_property(ObjectKind::Pull, Name::exact(object.name()), NOTES, Some(&notes))?;
        self.progress.rows += self.rows;
        self.progress.error = None;
        definitions::attach(&mut tx, &object, &self.progress)?;
        tx.commit()?;
        self.committed_position = self.progress.position;
        self.written.clear();
        Ok(std::mem::take(&mut self.rows))
    }
}

fn total(counts: Counts) -> u64 {
    counts.inserted + counts.updated + counts.deleted
}

/// Records why a run failed, unless that is on record already.
pub(super) fn record_failure(db: &Database, id: ObjectId, error: &Error) -> Result<()> {
    let code = error.code().unwrap_or(code::EXECUTION.digits()).to_owned();
    let error = Some(RunError { code, message: error.to_string() });
    db.write(|tx| {
        let object = pull_object(tx, id)?;
        let progress = progress_of(&object)?;
        if progress.error == error {
            return Ok(());
        }
        definitions::attach(tx, &object, &TransferProgress { error: error.clone(), ..progress })
    })
}
