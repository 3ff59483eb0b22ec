//! A stage's directory table: its files as of the last refresh.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use chrono::{DateTime, Utc};
use firndb::layer::features::{self, Feature};
use firndb::layer::hidden_tables::{self, DIRECTORY};
use firndb::{ObjectInfo, TableInfo, Transaction};
use firndb_connectors::stages::{Location, StagedFile};
use firndb_query::Raise;

use crate::{Error, Result};

pub(crate) const PATH: &str = "RELATIVE_PATH";
pub(crate) const FILE_URL: &str = "FILE_URL";
const LAST_MODIFIED: &str = "LAST_MODIFIED";
const ETAG: &str = "ETAG";

/// What a refresh did about a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Registration {
    New,
    Changed,
    Removed,
}

/// The files that differ between two lists of paths and versions.
pub(crate) fn differences(
    before: &BTreeMap<String, String>,
    after: &BTreeMap<String, String>,
) -> BTreeMap<String, Registration> {
    let compare = |path: &String| {
        let change = match (before.get(path), after.get(path)) {
            (None, _) => Registration::New,
            (_, None) => Registration::Removed,
            (old, new) if old == new => return None,
            _ => Registration::Changed,
        };
        Some((path.clone(), change))
    };
    before.keys().chain(after.keys()).filter_map(compare).collect()
}

/// A column of a list of files that Firn keeps.
pub(crate) fn texts<'a>(
    batch: &'a RecordBatch,
    column: &str,
) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
    let values = batch.column_by_name(column).and_then(|values| values.as_string_opt::<i32>());
    let missing = || Error::new(firndb::code::INTERNAL, format!("A list of files has no column {column}."));
    Ok(values.ok_or_else(missing)?.iter().map(Option::unwrap_or_default))
}

pub(crate) fn is_enabled(stage: &ObjectInfo) -> bool {
    table(stage).is_ok()
}

pub(crate) fn table(stage: &ObjectInfo) -> Result<TableInfo> {
    hidden_tables::find(stage.snapshot(), stage, &DIRECTORY)?.ok_or_else(|| {
        let stage = stage.name();
        Error::compilation(format!(
            "DIRECTORY not enabled for the stage {stage}. Run ALTER STAGE {stage} SET DIRECTORY = (ENABLE = TRUE)."
        ))
    })
}

pub(crate) fn set_enabled(transaction: &mut Transaction, stage: &ObjectInfo, is_wanted: bool) -> Result<()> {
    if is_wanted {
        hidden_tables::ensure(transaction, stage, &DIRECTORY)?;
    } else {
        hidden_tables::remove(transaction, stage, &DIRECTORY)?;
    }
    Ok(())
}

/// Brings the rows of the files under the location's prefix up to date. Only new and changed files are read.
pub(crate) fn refresh(
    transaction: &mut Transaction,
    location: &Location,
) -> Result<BTreeMap<String, Registration>> {
    let table = table(location.stage())?;
    let old = table.scan().into_iter().collect::<Result<Vec<_>, _>>()?;
    let (mut before, mut times) = (BTreeMap::new(), BTreeMap::new());
    for batch in &old {
        let files = texts(batch, PATH)?.zip(texts(batch, ETAG)?);
        let files = files.filter(|(path, _)| path.starts_with(location.prefix()));
        before.extend(files.map(|(path, etag)| (path.to_owned(), etag.to_owned())));
        let modified = batch.column_by_name(LAST_MODIFIED);
        let modified = modified.and_then(|times| times.as_primitive_opt::<TimestampMicrosecondType>());
        times.extend(texts(batch, PATH)?.zip(modified.into_iter().flatten().flatten()));
    }
    let (mut after, mut fresh) = (BTreeMap::new(), Vec::new());
    // A user's folder shows when a file was last touched. In the database's own, a copy may have set the times.
    let follows_times = !location.is_internal() && location.bucket().is_none();
    for file in location.list(None)? {
        let is_touched = follows_times && times.get(file.path.as_str()) != Some(&micros(&file));
        match before.get(&file.path) {
            Some(known) if !is_touched && location.has_version(&file, known) => {
                after.insert(file.path, known.clone());
            }
            _ => {
                let etag = location.version(&file);
                let Some(md5) = location.md5(&file)? else { continue };
                // The URL of an internal stage's file depends on where the database is, so queries work it out.
                let url = if location.is_internal() { None } else { location.file_url(&file)? };
                after.insert(file.path.clone(), etag.clone());
                fresh.push((StagedFile { etag, ..file }, md5, url));
            }
        }
    }
    let mut changes = differences(&before, &after);
    for (file, ..) in &fresh {
        changes.entry(file.path.clone()).or_insert(Registration::Changed);
    }
    if !changes.is_empty() {
        let mut batches = vec![rows(&fresh)?];
        for batch in &old {
            let stays: BooleanArray =
                texts(batch, PATH)?.map(|path| Some(!changes.contains_key(path))).collect();
            batches.push(filter_record_batch(batch, &stays)?);
        }
        features::require(transaction, Feature::FileDigests);
        transaction.mirror(table.name(), &[PATH], batches)?;
    }
    Ok(changes)
}

fn micros(file: &StagedFile) -> i64 {
    DateTime::<Utc>::from(file.modified).timestamp_micros()
}

/// The directory table's rows for these files. Each comes with its version as its ETag, its MD5 and its URL.
fn rows(files: &[(StagedFile, String, Option<String>)]) -> Result<RecordBatch> {
    let staged = || files.iter().map(|(file, ..)| file);
    let times = staged().map(micros);
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(staged().map(|file| &file.path))),
        Arc::new(staged().map(|file| file.size.try_into().ok()).collect::<Int64Array>()),
        Arc::new(TimestampMicrosecondArray::from_iter_values(times).with_timezone("UTC")),
        Arc::new(StringArray::from_iter_values(files.iter().map(|(_, md5, _)| md5))),
        Arc::new(StringArray::from_iter_values(staged().map(|file| &file.etag))),
        Arc::new(files.iter().map(|(.., url)| url.as_deref()).collect::<StringArray>()),
    ];
    Ok(RecordBatch::try_new(DIRECTORY.schema(), columns)?)
}
