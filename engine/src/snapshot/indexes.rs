//! Listing a table's indexes: those that it declares, and those that reads have built by themselves.

use std::collections::BTreeMap;

use firndb_format::log::{Column, IndexRole};
use foldhash::HashSet;

use super::TableInfo;
use crate::Result;
use crate::engine::Engine;
use crate::partitions::fingerprint;
use crate::read::row_id_column;
use crate::state::Table;
use crate::storage::layout::{self, IndexFile};

pub(crate) const CLUSTERING_NAME: &str = "clustering";

/// An index's file names its columns only by a hash. This many lists of columns are tried against it, the shortest first.
const MOST_GUESSES: usize = 200_000;

/// What an index is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexKind {
    /// An enforced key whose columns are NOT NULL. A table has one at most.
    PrimaryKey,
    /// An enforced key. Any number of rows may have a NULL in it.
    Unique,
    /// It finds rows by its first columns, and gives them in its order.
    Secondary,
    /// The columns that compaction [sorts the table by](crate::TableOptions::cluster_by).
    Clustering,
    /// The [declared key](crate::TableOptions::key), which is not enforced.
    DeclaredKey,
    /// A merge, a lookup or an ordered scan built it for columns that had no index.
    Implicit,
}

impl IndexKind {
    pub(crate) fn of(role: IndexRole) -> Self {
        match role {
            IndexRole::Primary => Self::PrimaryKey,
            IndexRole::Unique => Self::Unique,
            IndexRole::Secondary => Self::Secondary,
            IndexRole::Clustering => Self::Clustering,
        }
    }
}

impl std::fmt::Display for IndexKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::PrimaryKey => "primary key",
            Self::Unique => "unique",
            Self::Secondary => "secondary",
            Self::Clustering => "clustering",
            Self::DeclaredKey => "declared key",
            Self::Implicit => "implicit",
        })
    }
}

/// One of a table's indexes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexInfo {
    /// The name that [drops it](crate::Transaction::drop_index).
    pub name: String,
    /// What it is for.
    pub kind: IndexKind,
    /// Its columns, the most significant first. An implicit one has none if they have since been dropped or retyped.
    pub columns: Vec<String>,
    /// What its files take on disk. Rows that are few, or in its order already, need none.
    pub bytes: u64,
    files: Vec<(u64, IndexFile)>,
}

impl TableInfo {
    /// Its enforced keys, its indexes, its clustering key and its declared key, and then its implicit indexes.
    pub fn indexes(&self) -> Result<Vec<IndexInfo>> {
        listed_indexes(&self.snapshot.pin.engine, &self.table)
    }
}

/// The fingerprints and kinds of an index's files.
pub(crate) fn files_of_index(index: &IndexInfo) -> Vec<(u64, IndexFile)> {
    index.files.clone()
}

/// The indexes in the table's definition, without their sizes.
pub(crate) fn declared_indexes(table: &Table) -> Vec<IndexInfo> {
    let described = |name: &str, kind, columns: Vec<Column>, files| IndexInfo {
        name: name.to_owned(),
        kind,
        columns: columns.iter().map(|column| column.field.name().clone()).collect(),
        bytes: 0,
        files,
    };
    let by_hash = |ids| (fingerprint(&table.key_of(ids)), IndexFile::Keys);
    let mut listed = Vec::new();
    for index in &table.definition.indexes {
        let columns = table.columns_of(&index.columns);
        let mut files = vec![(fingerprint(&columns), IndexFile::Order)];
        files.extend(index.role.is_enforced().then(|| by_hash(&index.columns)));
        files.extend(
            (index.role == IndexRole::Clustering).then(|| (fingerprint([&row_id_column()]), IndexFile::Keys)),
        );
        listed.push(described(&index.name, IndexKind::of(index.role), columns, files));
    }
    let key = &table.definition.key;
    if !key.is_empty()
        && !table.is_dynamic()
        && listed.iter().all(|index| index.kind != IndexKind::PrimaryKey)
    {
        listed.push(described("declared_key", IndexKind::DeclaredKey, table.key_of(key), vec![by_hash(key)]));
    }
    listed
}

pub(crate) fn listed_indexes(engine: &Engine, table: &Table) -> Result<Vec<IndexInfo>> {
    let partitions: HashSet<_> = table.rows.files().map(|live| live.partition.id).collect();
    let mut bytes = BTreeMap::<_, u64>::new();
    for name in engine.folder.list(layout::INDEXES)? {
        if layout::partition_of(&name).is_some_and(|id| partitions.contains(&id))
            && let Some(file) = layout::key_of(&name)
        {
            *bytes.entry(file).or_default() +=
                engine.folder.length(&format!("{}/{name}", layout::INDEXES))?;
        }
    }
    let mut listed = declared_indexes(table);
    for index in &mut listed {
        index.bytes = index.files.iter().filter_map(|file| bytes.remove(file)).sum();
    }
    let mut implicit = BTreeMap::<u64, IndexInfo>::new();
    let names = columns_by_fingerprint(table, bytes.keys().map(|(print, _)| *print).collect());
    for ((print, kind), bytes) in bytes {
        let index = implicit.entry(print).or_insert_with(|| {
            let columns = names.get(&print).cloned().unwrap_or_default();
            let name = if columns.is_empty() { format!("{print:016x}") } else { columns.join("_") };
            IndexInfo {
                name: format!("implicit_{name}"),
                kind: IndexKind::Implicit,
                columns,
                bytes: 0,
                files: Vec::new(),
            }
        });
        index.bytes += bytes;
        index.files.push((print, kind));
    }
    let mut implicit: Vec<_> = implicit.into_values().collect();
    implicit.sort_by(|first, second| first.name.cmp(&second.name));
    listed.extend(implicit);
    Ok(listed)
}

/// The names of the columns that have each of these fingerprints, where they can be found.
fn columns_by_fingerprint(table: &Table, wanted: HashSet<u64>) -> BTreeMap<u64, Vec<String>> {
    let row_id = row_id_column();
    let all: Vec<_> = table.columns().iter().chain([&row_id]).collect();
    let (mut found, mut lists, mut next) = (BTreeMap::new(), vec![Vec::<&Column>::new()], 0);
    while found.len() < wanted.len() && next < lists.len() && lists.len() < MOST_GUESSES {
        let start = lists[next].clone();
        next += 1;
        for column in all.iter().filter(|column| start.iter().all(|used| used.id != column.id)) {
            let list = [&start[..], &[column]].concat();
            let print = fingerprint(list.iter().copied());
            if wanted.contains(&print) {
                found.insert(print, list.iter().map(|column| column.field.name().clone()).collect());
            }
            lists.push(list);
        }
    }
    found
}
