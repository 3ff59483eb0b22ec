//! Stages as objects. `firndb-connectors` has their files.

pub(crate) mod directory;

use std::collections::BTreeSet;

use firndb::layer::definitions::{self, FormatChoice, Stage};
use firndb::{ObjectInfo, ObjectKind, code};
use firndb_connectors::stages::{Location, StagedFile};
use firndb_query::Raise;
use firndb_query::binder::Binder;
use firndb_query::syntax::{StageOwner, StagePath};

use super::lookup;
use crate::{Error, Result};

/// A stage's FILE_FORMAT option, if it has one.
pub(crate) fn file_format(stage: &ObjectInfo) -> Result<Option<FormatChoice>> {
    if stage.kind() != ObjectKind::Stage {
        return Ok(None);
    }
    Ok(definitions::read::<Stage>(stage)?.format)
}

/// The files that `@stage/path` means in a statement.
pub(crate) fn location(binder: &mut Binder, path: &StagePath) -> Result<Location> {
    let owner = match &path.owner {
        StageOwner::Stage(name) => {
            let name = binder.name(ObjectKind::Stage, name)?;
            lookup::get(binder.environment, &binder.snapshot, [ObjectKind::Stage], &name)?
        }
        StageOwner::Table(name) => lookup::table(binder, name)?,
        StageOwner::User => binder.snapshot.object(ObjectKind::Account, "")?,
    };
    Location::of_stage(&owner, &path.prefix).map_err(|error| Error::from(error).at(path.place))
}

/// The same, for something that `@~` and `@%table` can't have.
pub(crate) fn named_location(binder: &mut Binder, path: &StagePath, what: &str) -> Result<Location> {
    if !matches!(path.owner, StageOwner::Stage(_)) {
        let message = format!("{what} needs a stage that CREATE STAGE made, not the user's or a table's.");
        return Err(Error::compilation(message).at(path.place));
    }
    location(binder, path)
}

/// The files that a list of FILES names, each once, and an error for each name that no file has.
pub(crate) fn named_files(location: &Location, names: &[String]) -> Result<(Vec<StagedFile>, Vec<Error>)> {
    let (mut files, mut missing, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    let prefix = location.prefix();
    let slash = if prefix.is_empty() || prefix.ends_with('/') { "" } else { "/" };
    for name in names {
        let path = format!("{prefix}{slash}{}", name.trim_start_matches('/'));
        match location.find(&path)? {
            Some(file) => files.extend(seen.insert(file.path.clone()).then_some(file)),
            None => {
                let message = format!("Remote file '{}' was not found.", location.shown(&path));
                missing.push(Error::new(code::FILE_NOT_FOUND, message));
            }
        }
    }
    Ok((files, missing))
}
