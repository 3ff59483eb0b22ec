//! COPY INTO a table: which files to load, and what becomes of each.
//!
//! The rows of consecutive small files go to one append, so they share partitions. A file that is large, or that doesn't
//! fit, is loaded alone. The table's columns may then change for it, and change back if it fails all the same.

use std::rc::Rc;

use firndb::{ObjectInfo, ObjectKind, Snapshot, Transaction};
use firndb_connectors::stages::StagedFile;
use firndb_files::Survey;
use firndb_query::binder::settings::Given;
use firndb_query::binder::{Binder, Input};
use firndb_query::syntax::{CopyInto, TableForm};

use super::evolution;
use super::failure::{Cause, Read};
use super::loader::Loader;
use super::options::OnError;
use super::pass::Pass;
use super::reading::{Extent, Reading};
use crate::Result;
use crate::objects::load_records::{FileOutcome, Record, Status};
use crate::objects::table_forms::has_form;
use crate::session::Session;

/// Loads the files that `owner`, the table or a pipe, has yet to load: those of `only`, or else all that the
/// statement names. PURGE is the caller's to do.
///
/// A pipe's load ends early at a file that can't be fetched. That file's outcome comes last and is not recorded, so
/// the pipe tries it again.
pub(crate) fn load(
    session: &Session,
    transaction: &mut Transaction,
    input: Input,
    copy: &CopyInto,
    owner: &ObjectInfo,
    only: Option<&[StagedFile]>,
) -> Result<Vec<FileOutcome>> {
    let mut binder = Binder::new(session, transaction, input);
    let loader = Loader::new(&mut binder, copy, owner.kind() == ObjectKind::Pipe)?;
    let given = Given(&copy.settings);
    let mut files = only.map_or_else(|| loader.files(&mut binder, given), |only| Ok(only.to_vec()))?;
    let location = loader.location.clone();
    let record = Record::read(transaction, owner, &location, &files)?;
    if !given.is_on(&mut binder, "FORCE")? {
        files.retain(|file| !record.has(file));
    }
    if loader.is_pipe && loader.location.bucket().is_none() {
        // A pipe may have listed a file long ago. A file that was written or removed since waits for the next listing.
        files.retain(|file| !loader.location.find(&file.path).is_ok_and(|now| now.as_ref() != Some(file)));
    }
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let loader = Rc::new(loader.find_vacant(transaction)?);
    let versions: Vec<_> = files.iter().map(|file| loader.location.version(file)).collect();
    let now = binder.context.now;
    let mut load = Load { session, binder, copy, loader: Rc::clone(&loader), outcomes: Vec::new() };
    let unfetched = load.files(transaction, &files)?;
    let mut outcomes = load.outcomes;
    for (outcome, version) in outcomes.iter_mut().zip(versions) {
        outcome.version = version;
        loader.check_version(outcome)?;
    }
    if !outcomes.is_empty() {
        record.add(transaction, (transaction.table(&loader.target.name)?.id(), now), &outcomes)?;
    }
    outcomes.extend(unfetched);
    Ok(outcomes)
}

struct Load<'a> {
    session: &'a Session,
    binder: Binder<'a>,
    copy: &'a CopyInto,
    /// It is bound again whenever the table's columns change.
    loader: Rc<Loader>,
    /// One for each file so far.
    outcomes: Vec<FileOutcome>,
}

impl Load<'_> {
    /// Gives the outcome of the file at which a pipe's load ended, because a request for it failed.
    fn files(&mut self, transaction: &mut Transaction, files: &[StagedFile]) -> Result<Option<FileOutcome>> {
        let mut files = files.iter();
        while let Some((file, reading)) = self.together(transaction, &mut files)? {
            let failure = match self.alone(transaction, file, reading) {
                Ok(outcome) => {
                    self.outcomes.push(outcome);
                    continue;
                }
                Err(failure) => *failure,
            };
            match failure.cause {
                Cause::File | Cause::Key if self.loader.on_error != OnError::Abort => {
                    self.outcomes.push(Pass::failed(&self.loader, file, failure.first));
                }
                Cause::Fetch if self.loader.is_pipe => {
                    return Ok(Some(Pass::failed(&self.loader, file, failure.first)));
                }
                _ => return Err(failure.error),
            }
        }
        Ok(None)
    }

    /// Loads files in one append, up to the first that must be loaded alone. Gives that one.
    fn together<'f>(
        &mut self,
        transaction: &mut Transaction,
        files: &mut std::slice::Iter<'f, StagedFile>,
    ) -> Result<Option<(&'f StagedFile, Read<Reading>)>> {
        let (session, loader, outcomes, mut last) = (self.session, &self.loader, &mut self.outcomes, None);
        // A repeated key must be laid to one file, if the others are to load.
        let is_each_alone =
            loader.on_error != OnError::Abort && has_form(&loader.target.table, TableForm::Hybrid);
        let next_file = || {
            if let Err(error) = session.executor.check_cancelled() {
                return Some(vec![Err(error)]);
            }
            let file = files.next()?;
            match Reading::of(loader, session, file) {
                Ok(Reading { is_misfit, extent: Extent::Whole(rows, outcome) })
                    if !(is_each_alone || (is_misfit && loader.may_change_columns())) =>
                {
                    outcomes.push(*outcome);
                    Some(rows.into_iter().map(Ok).collect())
                }
                reading => {
                    last = Some((file, reading));
                    None
                }
            }
        };
        let mut rows = std::iter::from_fn(next_file).fuse().flatten().peekable();
        if rows.peek().is_some() {
            transaction.append(&loader.target.name, &mut rows)?;
        }
        drop(rows);
        Ok(last)
    }

    fn alone(
        &mut self,
        transaction: &mut Transaction,
        file: &StagedFile,
        reading: Read<Reading>,
    ) -> Read<FileOutcome> {
        let (session, loader) = (self.session, Rc::clone(&self.loader));
        let misfit = match reading {
            Ok(reading) if !reading.is_misfit => match reading.append(&loader, session, transaction, file) {
                Ok(outcome) => return Ok(outcome),
                Err(failure) if failure.is_provisional => {
                    return self.alone(
                        transaction,
                        file,
                        Reading::surveyed(&loader, session, file, Survey::Whole),
                    );
                }
                Err(failure) => Err(failure),
            },
            reading => reading,
        };
        if !misfit.as_ref().is_err_and(|failure| failure.cause != Cause::File) {
            match transaction.atomically(|transaction| self.with_changed_columns(transaction, file)) {
                Ok(outcome) => return Ok(outcome),
                Err(Some(failed)) => return *failed,
                Err(None) => {}
            }
        }
        if misfit.is_ok() && !loader.vacant.is_empty() {
            // An earlier file of this load may have given the columns their first values.
            self.loader = Rc::new(Loader::clone(&loader).find_vacant(transaction)?);
        }
        as_it_is(&loader, session, transaction, file, misfit)
    }

    /// Changes the table's columns for a file, and loads it. The error is `None` if there is nothing to change, and else what
    /// became of a file that didn't load even so.
    fn with_changed_columns(
        &mut self,
        transaction: &mut Transaction,
        file: &StagedFile,
    ) -> Result<FileOutcome, Option<Box<Read<FileOutcome>>>> {
        let column_changes = evolution::change_columns(&self.loader, transaction, file);
        let column_changes = column_changes.map_err(|failure| Some(Box::new(Err(failure))))?;
        if column_changes.is_empty() {
            return Err(None);
        }
        self.binder.snapshot = Snapshot::clone(transaction);
        let loader = Loader::new(&mut self.binder, self.copy, self.loader.is_pipe);
        let loader = Rc::new(loader.map_err(|error| Some(Box::new(Err(error.into()))))?);
        match as_it_is(&loader, self.session, transaction, file, Reading::of(&loader, self.session, file)) {
            Ok(outcome) if outcome.status != Status::Failed => {
                let loader = Loader::clone(&loader).find_vacant(transaction);
                self.loader = Rc::new(loader.map_err(|error| Some(Box::new(Err(error.into()))))?);
                Ok(FileOutcome { column_changes, ..outcome })
            }
            failed => Err(Some(Box::new(failed))),
        }
    }
}

/// Loads what the table's present columns take of a file.
fn as_it_is(
    loader: &Rc<Loader>,
    session: &Session,
    transaction: &mut Transaction,
    file: &StagedFile,
    reading: Read<Reading>,
) -> Read<FileOutcome> {
    let mut append = |reading: Read<Reading>| reading?.append(loader, session, transaction, file);
    let outcome = match append(reading) {
        Err(failure) if failure.is_provisional => {
            append(Reading::surveyed(loader, session, file, Survey::Whole))
        }
        outcome => outcome,
    };
    outcome.map_err(|failure| evolution::explained(loader, session, transaction, file, failure))
}
