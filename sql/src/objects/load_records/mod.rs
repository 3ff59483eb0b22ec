//! Which files a table or a pipe has loaded.
//!
//! The record is a hidden table with a row for each attempt at a file, keyed by the file and the attempt's number.
//! Two transactions that load one file merge one key, so only one of them commits.

mod rows;

use std::collections::HashMap;
use std::time::SystemTime;

pub(crate) use firndb::layer::definitions::LoadStatus as Status;
use firndb::layer::features::{self, Feature};
use firndb::layer::hidden_tables::{self, LOADS, RELEASED_LOADS};
use firndb::{ObjectInfo, ObjectKind, Snapshot, Transaction};
use firndb_connectors::stages::{Location, StagedFile};

use rows::Attempt;
pub(crate) use rows::{Load, loads};

use super::hidden_rows::micros;
use crate::Result;

const BATCH_ROWS: usize = 8192;

/// A status as COPY's result has it.
pub(crate) fn status_word(status: Status) -> &'static str {
    match status {
        Status::Loaded => "LOADED",
        Status::PartlyLoaded => "PARTIALLY_LOADED",
        Status::Failed => "LOAD_FAILED",
    }
}

#[derive(Clone, Debug)]
pub(crate) struct FirstError {
    pub message: String,
    pub line: Option<u64>,
    pub column: Option<String>,
}

/// What became of one file.
#[derive(Clone, Debug)]
pub(crate) struct FileOutcome {
    pub file: StagedFile,
    /// The file's version just before it was read.
    pub version: String,
    /// The file's name, as LIST shows it.
    pub name: String,
    pub status: Status,
    pub rows_parsed: u64,
    pub rows_loaded: u64,
    pub error_limit: u64,
    pub errors_seen: u64,
    pub first_error: Option<FirstError>,
    /// How the file changed the table's columns, in a phrase for each change.
    pub column_changes: Vec<String>,
}

/// What a record says of some files.
pub(crate) struct Record<'a> {
    owner: &'a ObjectInfo,
    location: &'a Location,
    latest: HashMap<String, Attempt>,
}

/// The files that a table or a pipe has yet to load in their present versions.
pub(crate) fn unloaded(
    snapshot: &Snapshot,
    owner: &ObjectInfo,
    location: &Location,
    mut files: Vec<StagedFile>,
) -> Result<Vec<StagedFile>> {
    let record = Record::read(snapshot, owner, location, &files)?;
    files.retain(|file| !record.has(file));
    Ok(files)
}

/// Keeps what a cloned pipe has loaded out of COPY_HISTORY, where it would show as loads of the source's table.
pub(crate) fn hide_history(transaction: &mut Transaction, pipe: &ObjectInfo) -> Result<()> {
    let mut loads = loads(transaction, pipe, None)?;
    if loads.is_empty() {
        return Ok(());
    }
    for load in &mut loads {
        load.table = None;
    }
    hidden_tables::remove(transaction, pipe, &RELEASED_LOADS)?;
    save(transaction, pipe, &loads)
}

fn save(transaction: &mut Transaction, owner: &ObjectInfo, loads: &[Load]) -> Result<()> {
    let table = hidden_tables::ensure(transaction, owner, &LOADS)?;
    features::require(transaction, Feature::FileDigests);
    let batches = loads.chunks(BATCH_ROWS).map(rows::batch).collect::<Result<Vec<_>>>()?;
    transaction.merge(table, LOADS.key, batches)?;
    Ok(())
}

impl<'a> Record<'a> {
    pub fn read(
        snapshot: &Snapshot,
        owner: &'a ObjectInfo,
        location: &'a Location,
        files: &[StagedFile],
    ) -> Result<Self> {
        let mut record = Self { owner, location, latest: HashMap::new() };
        if files.is_empty() {
            return Ok(record);
        }
        for attempt in rows::attempts(snapshot, owner, files.iter().map(|file| record.key(file)))? {
            if record.latest.get(&attempt.file).is_none_or(|known| known.number < attempt.number) {
                record.latest.insert(attempt.file.clone(), attempt);
            }
        }
        Ok(record)
    }

    /// The file's key in the record. It is the same through any stage over the file's folder, and after a stage is
    /// renamed.
    fn key(&self, file: &StagedFile) -> String {
        match self.location.is_internal() {
            true => format!("{}/{}", self.location.stage().id(), file.path),
            false => self.location.shown(&file.path),
        }
    }

    /// A COPY tries a failed file again. A pipe would never stop trying, so it waits for the file to be written or touched.
    pub fn has(&self, file: &StagedFile) -> bool {
        let Some(last) = self.latest.get(&self.key(file)) else { return false };
        if last.status == Status::Failed && self.owner.kind() != ObjectKind::Pipe {
            return false;
        }
        last.modified.is_none_or(|time| micros(time) == micros(file.modified))
            && self.location.has_version(file, &last.version)
    }

    /// Whether the file's last load left some of its rows out.
    pub fn has_in_part(&self, file: &StagedFile) -> bool {
        self.latest.get(&self.key(file)).is_some_and(|last| last.status == Status::PartlyLoaded)
    }

    pub fn add(
        &self,
        transaction: &mut Transaction,
        (table_id, now): (u64, SystemTime),
        outcomes: &[FileOutcome],
    ) -> Result<()> {
        let load = |outcome: &FileOutcome| {
            let (file, status) = (self.key(&outcome.file), outcome.status);
            let number = self.latest.get(&file).map_or(1, |last| last.number.saturating_add(1));
            let waits_for_touch = status == Status::Failed && self.location.bucket().is_none();
            let modified = waits_for_touch.then_some(outcome.file.modified);
            Load {
                attempt: Attempt { file, number, version: outcome.version.clone(), modified, status },
                table: Some(table_id),
                path: outcome.file.path.clone(),
                stage_url: self.location.shown(""),
                time: now,
                size: outcome.file.size,
                rows_parsed: outcome.rows_parsed,
                rows_loaded: outcome.rows_loaded,
                errors: outcome.errors_seen,
                error_limit: Some(outcome.error_limit),
                first_error: outcome.first_error.clone(),
            }
        };
        save(transaction, self.owner, &outcomes.iter().map(load).collect::<Vec<_>>())
    }
}
