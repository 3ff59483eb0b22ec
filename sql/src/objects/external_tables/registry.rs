//! The files that an external table reads: those that its last refresh found.
//!
//! They are the rows of a table, keyed by path and identity. So an overwritten file is an insert like any new one, and
//! a stream on the external table is an append-only stream on this.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::{SchemaRef, UInt64Type};
use firndb::layer::features::{self, Feature};
use firndb::layer::hidden_tables::{self, FILES, LAKE_COLUMNS};
use firndb::{ObjectInfo, TableInfo, Transaction};
use firndb_connectors::lakes::{self, LakeFile};
use firndb_query::Raise;

use super::{ExternalTable, hidden_table};
use crate::objects::stages::directory::{Registration, differences, texts};
use crate::{Error, Result};

/// A file that a refresh found. Its path is relative to the stage. A plain file's identity is its version, and it has
/// no detail.
pub(crate) type Registered = LakeFile;

pub(crate) fn create(transaction: &mut Transaction, external: &ObjectInfo) -> Result<()> {
    hidden_tables::ensure(transaction, external, &FILES)?;
    Ok(())
}

pub(crate) fn table(external: &ObjectInfo) -> Result<TableInfo> {
    hidden_table(external, &FILES)
}

pub(super) fn lake_columns(external: &ObjectInfo) -> Result<SchemaRef> {
    Ok(hidden_table(external, &LAKE_COLUMNS)?.schema())
}

fn rows(files: &[Registered]) -> Result<RecordBatch> {
    let text = |of: fn(&Registered) -> &String| {
        Arc::new(StringArray::from_iter_values(files.iter().map(of))) as ArrayRef
    };
    let sizes = Arc::new(UInt64Array::from_iter_values(files.iter().map(|file| file.size)));
    let columns =
        vec![text(|file| &file.path), text(|file| &file.identity), sizes, text(|file| &file.detail)];
    Ok(RecordBatch::try_new(FILES.schema(), columns)?)
}

fn files_in(batches: impl IntoIterator<IntoIter = firndb::Batches>) -> Result<Vec<Registered>> {
    let mut files = Vec::new();
    for batch in batches {
        let batch = &batch?;
        let sizes = batch.column_by_name("size").and_then(|sizes| sizes.as_primitive_opt::<UInt64Type>());
        let keys = texts(batch, "path")?.zip(texts(batch, "identity")?);
        let rest = texts(batch, "detail")?.zip(sizes.into_iter().flat_map(|sizes| sizes.values()));
        files.extend(keys.zip(rest).map(|((path, identity), (detail, &size))| Registered {
            path: path.to_owned(),
            size,
            identity: identity.to_owned(),
            detail: detail.to_owned(),
        }));
    }
    Ok(files)
}

/// The registered files, in the order of their paths.
pub(super) fn files(external: &ObjectInfo) -> Result<Vec<Registered>> {
    let mut files = files_in(table(external)?.scan())?;
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

/// The files that were registered since a stream's offset, and still are.
pub(super) fn added(external: &ObjectInfo, since: firndb::Changes) -> Result<Vec<Registered>> {
    let key = |file: &Registered| (file.path.clone(), file.identity.clone());
    let added: HashSet<_> = files_in(since)?.iter().map(key).collect();
    let mut files = if added.is_empty() { Vec::new() } else { files(external)? };
    files.retain(|file| added.contains(&key(file)));
    Ok(files)
}

impl ExternalTable {
    /// The files under a path of the table's location, as they are now, and the columns of a Delta or Iceberg table.
    pub fn survey(&self, subpath: &str) -> Result<(Vec<Registered>, Option<SchemaRef>)> {
        self.survey_after(subpath, &[])
    }

    /// Lists the files, and lets each that is still one of the `known` keep its identity. `known` is in the order of
    /// the paths.
    fn survey_after(
        &self,
        subpath: &str,
        known: &[Registered],
    ) -> Result<(Vec<Registered>, Option<SchemaRef>)> {
        let Some(format) = self.lake else {
            let pattern = self.definition.pattern.as_deref();
            let files = self.location.under(subpath)?.list(pattern)?.into_iter().map(|file| {
                let known =
                    known.binary_search_by(|known| known.path.cmp(&file.path)).map(|at| &known[at].identity);
                let identity = match known {
                    Ok(known) if self.location.has_version(&file, known) => known.clone(),
                    _ => self.location.version(&file),
                };
                Registered { path: file.path, size: file.size, identity, detail: String::new() }
            });
            return Ok((files.collect(), None));
        };
        if !subpath.is_empty() {
            return Err(Error::compilation(format!(
                "A table of the format {format} is refreshed whole, with no path."
            )));
        }
        let prefix = self.lake_prefix(format)?;
        let mut snapshot = lakes::snapshot(format, self.lake_place(format)?)?;
        snapshot.files.iter_mut().for_each(|file| file.path.insert_str(0, &prefix));
        Ok((snapshot.files, Some(snapshot.schema)))
    }

    pub fn refresh(
        &self,
        transaction: &mut Transaction,
        subpath: &str,
    ) -> Result<BTreeMap<String, Registration>> {
        let old = files(&self.object)?;
        let (mut found, columns) = self.survey_after(subpath, &old)?;
        let known = lake_columns(&self.object).ok();
        if let Some(columns) = columns.filter(|columns| Some(columns) != known.as_ref()) {
            self.follow_columns(transaction, &columns)?;
            hidden_tables::set_columns(transaction, &self.object, &LAKE_COLUMNS, &columns)?;
        }
        let within = self.location.under(subpath)?;
        found.extend(
            old.iter().filter(|file| !subpath.is_empty() && !file.path.starts_with(within.prefix())).cloned(),
        );
        if found != old {
            let batches = found.chunks(1024).map(rows).collect::<Result<Vec<_>>>()?;
            let batches = if batches.is_empty() { vec![rows(&[])?] } else { batches };
            features::require(transaction, Feature::FileDigests);
            transaction.mirror(table(&self.object)?.name(), &["path", "identity"], batches)?;
        }
        let identities =
            |files: Vec<Registered>| files.into_iter().map(|file| (file.path, file.identity)).collect();
        Ok(differences(&identities(old), &identities(found)))
    }
}
