//! Running a pipe's COPY over the files that wait.

use std::path::{Path, PathBuf};

use firndb::layer::locks::ObjectLock;
use firndb::{Database, ObjectInfo, Snapshot};
use firndb_connectors::stages::confinement::Confined;
use firndb_connectors::stages::{Anchor, Location, StagedFile};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Input, Namespace};
use firndb_query::syntax::{CopyInto, Source, Statement};
use serde_json::json;

use super::arrival;
use crate::objects::event_tables::{Level, Outcome};
use crate::objects::load_records::{self, FileOutcome, Status, status_word};
use crate::objects::lookup::find_again;
use crate::objects::pipes::Pipe;
use crate::session::Session;
use crate::statements::event::Event;
use crate::statements::{copy, new_session};
use crate::{Error, Result};

/// The most that one commit takes, so that a backlog flows on as it loads and a kill undoes little.
const MOST_FILES: usize = 100;
const MOST_BYTES: u64 = 256 << 20;

/// A pipe's COPY, with a session in the pipe's schema.
pub(crate) struct PipeCopy {
    session: Session,
    pipe: ObjectInfo,
    source: Source,
    copy: Box<CopyInto>,
}

impl PipeCopy {
    pub fn of(database: &Database, pipe: &Pipe) -> Result<Self> {
        let (mut session, source) = (new_session(database)?, Source::stored(&pipe.definition.copy)?);
        session.namespace = Namespace::of(&pipe.object.name());
        let Statement::Load(copy) = Statement::parse(&source)? else {
            return Err(Error::compilation("A pipe's statement must be a COPY INTO a table."));
        };
        Ok(Self { session, pipe: pipe.object.clone(), source, copy })
    }

    fn input(&self) -> Input<'_> {
        Input { source: &self.source, parameters: &[] }
    }

    /// Finds what is wrong with it, without reading a file.
    pub fn check(&self, snapshot: &Snapshot) -> Result<()> {
        let _confined = Confined::to(&self.pipe)?;
        copy::check(&mut Binder::new(&self.session, snapshot, self.input()), &self.copy).map(drop)
    }

    /// Where the pipe's files are, and its PATTERN.
    pub fn source(&self, snapshot: &Snapshot) -> Result<(Location, Option<String>)> {
        let _confined = Confined::to(&self.pipe)?;
        copy::source(&mut Binder::new(&self.session, snapshot, self.input()), &self.copy)
    }

    /// The files that it has yet to load, whole or not.
    pub fn waiting(&self, snapshot: &Snapshot) -> Result<(Location, Vec<StagedFile>)> {
        let (location, pattern) = self.source(snapshot)?;
        let mut files = location.list_matching(pattern.as_deref(), Anchor::Pipe)?;
        files.retain(arrival::is_candidate);
        let files = load_records::unloaded(snapshot, &self.pipe, &location, files)?;
        Ok((location, files))
    }

    /// Loads the files in one commit. Nothing loads if the pipe has been dropped or paused meanwhile.
    fn load(&self, files: &[StagedFile]) -> Result<Vec<FileOutcome>> {
        let _confined = Confined::to(&self.pipe)?;
        Ok(self.session.database.write(|transaction| {
            let pipe = find_again(transaction, &self.pipe).map(Pipe::of).transpose()?;
            let Some(pipe) = pipe.filter(|pipe| !pipe.definition.is_paused) else { return Ok(Vec::new()) };
            let outcomes = copy::load(&self.session, transaction, self.input(), &self.copy, &pipe.object, Some(files))?;
            for FileOutcome { file, status, rows_loaded, first_error, .. } in &outcomes {
                let level = match status {
                    Status::Loaded => Level::Info,
                    Status::PartlyLoaded => Level::Warn,
                    Status::Failed => Level::Error,
                };
                let message = first_error.as_ref().map(|error| &error.message);
                let value = json!({ "state": status_word(*status), "file": file.path, "rows": rows_loaded, "message": message });
                let time = self.session.database.now();
                Outcome { origin: &pipe.object, time, level, value, woken_by: &[] }.record(transaction)?;
            }
            Ok(outcomes)
        })?)
    }
}

/// Loads a pipe's files. The record alone keeps a file from loading twice: the lock only saves the work of trying.
pub(crate) struct Loader {
    pipe_copy: PipeCopy,
    _lock: Option<ObjectLock>,
}

impl Loader {
    pub fn new(database: &Database, pipe: &ObjectInfo, lock: Option<ObjectLock>) -> Result<Self> {
        Ok(Self { pipe_copy: PipeCopy::of(database, &Pipe::of(pipe.clone())?)?, _lock: lock })
    }

    fn database(&self) -> &Database {
        &self.pipe_copy.session.database
    }

    pub fn folder(&self) -> Result<Option<PathBuf>> {
        Ok(self.pipe_copy.source(&self.database().snapshot()?)?.0.local_folder())
    }

    /// The waiting files in two lists: those that are whole, and those that are still being written.
    pub fn ready_files(
        &self,
        is_unclosed: &dyn Fn(&Path) -> bool,
    ) -> Result<(Vec<StagedFile>, Vec<StagedFile>)> {
        let (location, files) = self.pipe_copy.waiting(&self.database().snapshot()?)?;
        arrival::sort_out(&location, files, is_unclosed)
    }

    pub fn load(
        &self,
        mut files: &[StagedFile],
        is_stopped: &dyn Fn() -> bool,
        report: &mut dyn FnMut(Event),
    ) -> Result<()> {
        while !files.is_empty() && !is_stopped() {
            let mut bytes = 0_u64;
            let fits = |file: &&StagedFile| {
                bytes = bytes.saturating_add(file.size);
                bytes <= MOST_BYTES
            };
            let batch = &files[..files.iter().take(MOST_FILES).take_while(fits).count().max(1)];
            let outcomes = self.pipe_copy.load(batch)?;
            // A load ends at a file that can't be fetched, and the next one starts after it.
            let last =
                outcomes.last().and_then(|last| batch.iter().position(|file| file.path == last.file.path));
            files = &files[last.map_or(batch.len(), |last| last + 1)..];
            for FileOutcome { file, status, rows_loaded, first_error, column_changes, .. } in outcomes {
                let event = Event::new(&self.pipe_copy.pipe, self.database().now(), status_word(status));
                report(Event {
                    file: Some(file.path),
                    rows: Some(rows_loaded),
                    error: first_error.map(|it| it.message),
                    column_changes,
                    ..event
                });
            }
        }
        Ok(())
    }
}
