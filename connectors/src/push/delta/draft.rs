//! The table's next version, while it is put together, and its commit.

use std::collections::BTreeMap;

use bytes::Bytes;
use firndb::Result;
use roaring::RoaringTreemap;
use serde_json::{Value, json};

use super::actions::{Add, Metadata, Txn, new_uuid, now, uuid_text};
use super::index::INDEXES;
use super::log::{APP_ID, Log, Saved, commit_path};
use super::protocol::{self, FEED_PROPERTY, LOCAL_TIMESTAMPS, VECTORS, VECTORS_PROPERTY};
use super::reading::{Origin, Reading, select};
use super::statistics;
use super::store::Store;
use super::types::{Shape, fingerprint};
use super::vectors::{self, VectorFile};
use super::writing::{Limits, NewFiles, Writer};
use crate::push::target::Position;

/// For some files, by path, all the rows that no longer count.
pub(super) type Deleted = BTreeMap<String, RoaringTreemap>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Write,
    Compact,
}

pub(super) struct Draft<'a> {
    pub store: &'a Store,
    pub log: &'a Log,
    pub shape: &'a Shape,
    pub has_vectors: bool,
    /// The data files that the version will have.
    pub files: BTreeMap<String, Add>,
    /// The change files. Readers of the feed take a commit that has none for inserts and deletes of whole files.
    pub changes: Vec<Add>,
    pub new: NewFiles<'a>,
}

impl<'a> Draft<'a> {
    pub fn new(store: &'a Store, log: &'a Log, shape: &'a Shape, has_vectors: bool) -> Self {
        let new = NewFiles { store, paths: Vec::new() };
        Self { store, log, shape, has_vectors, files: log.files.clone(), changes: Vec::new(), new }
    }

    pub fn data_writer(&self) -> Writer<'a> {
        Writer::of_data(self.shape, Limits::of(self.has_vectors))
    }

    pub fn add(&mut self, files: Vec<Add>) {
        self.files.extend(files.into_iter().map(|file| (file.path.clone(), file)));
    }

    /// Whether the files that the table has are still right under the new shape's schema.
    pub fn keeps_schema(&self) -> bool {
        self.log.metadata.as_ref().is_none_or(|metadata| self.shape.extends(&metadata.schema_string))
    }

    /// Replaces files by new ones that have their live rows. A file that `deleted` lacks goes by its own vector.
    pub fn rewrite(&mut self, paths: &[String], reading: &Reading, mut deleted: Deleted) -> Result<()> {
        let mut writer = self.data_writer();
        for path in paths {
            let Some(file) = self.files.remove(path) else { continue };
            let deleted = deleted.remove(path).map_or_else(|| vectors::read(self.store, &file), Ok)?;
            reading.visit(self.store, &file, |first, rows| {
                writer.write(&mut self.new, &select(&rows, first, |row| !deleted.contains(row))?)
            })?;
        }
        let written = writer.finish(&mut self.new)?;
        self.add(written);
        Ok(())
    }

    /// Takes rows out of the table, by vectors if it has them.
    pub fn delete(&mut self, deleted: Deleted) -> Result<()> {
        let (mut vectors, mut rewritten) = (VectorFile::new(), Deleted::new());
        for (path, gone) in deleted {
            let Some(file) = self.files.get_mut(&path) else { continue };
            match file.rows() {
                Some(rows) if rows == gone.len() => drop(self.files.remove(&path)),
                Some(rows) if self.has_vectors => {
                    file.deletion_vector = Some(vectors.push(&gone)?);
                    file.stats = statistics::loosened(file.stats.as_deref(), rows);
                }
                _ => drop(rewritten.insert(path, gone)),
            }
        }
        if let Some((path, bytes)) = vectors.finish() {
            self.new.write(&path, bytes)?;
        }
        let paths = Vec::from_iter(rewritten.keys().cloned());
        self.rewrite(&paths, &Reading::by_name(&self.shape.schema, Origin::Stored), rewritten)
    }

    /// The actions that change the protocol and the metadata, where they have to change.
    fn definition(&self, schema_string: String) -> Vec<Value> {
        let needed = [(VECTORS, self.has_vectors), (LOCAL_TIMESTAMPS, self.shape.has_local_timestamps())];
        let needed =
            Vec::from_iter(needed.into_iter().filter_map(|(name, is_needed)| is_needed.then_some(name)));
        let protocol = protocol::raised(self.log.protocol.as_ref(), &needed);
        let mut metadata = self.log.metadata.clone().unwrap_or_else(Metadata::new);
        if fingerprint(&metadata.schema_string) != fingerprint(&schema_string) {
            metadata.schema_string = schema_string;
        }
        for property in [FEED_PROPERTY].into_iter().chain(self.has_vectors.then_some(VECTORS_PROPERTY)) {
            metadata.configuration.insert(property.into(), Some("true".into()));
        }
        let protocol = (self.log.protocol.as_ref() != Some(&protocol)).then(|| json!({"protocol": protocol}));
        let metadata = (self.log.metadata.as_ref() != Some(&metadata)).then(|| json!({"metaData": metadata}));
        protocol.into_iter().chain(metadata).collect()
    }

    fn actions(&self, operation: Operation, position: &Position) -> Vec<Value> {
        let Position { push, token, columns } = position.clone();
        let schema_string = self.shape.schema_string();
        let data_change = operation == Operation::Write;
        let info = json!({
            "timestamp": now(),
            "operation": if data_change { "MERGE" } else { "OPTIMIZE" },
            "operationParameters": {},
            "engineInfo": concat!("Firn/", env!("CARGO_PKG_VERSION")),
            "txnId": uuid_text(new_uuid()),
            "firn": Saved { push, token, columns, schema: fingerprint(&schema_string) },
        });
        let txn = Txn { app_id: APP_ID.into(), version: self.log.next as i64, last_updated: None };
        let mut actions = vec![json!({"commitInfo": info}), json!({"txn": txn})];
        actions.extend(self.definition(schema_string));
        let removed = self.log.files.values().filter(|file| self.files.get(&file.path) != Some(file));
        actions.extend(removed.map(|file| json!({"remove": file.removal(data_change)})));
        let added = self.files.values().filter(|file| self.log.files.get(&file.path) != Some(file));
        actions.extend(added.map(|file| json!({"add": Add { data_change, ..file.clone() }})));
        actions.extend(self.changes.iter().map(|file| {
            json!({"cdc": {"path": file.path, "partitionValues": {}, "size": file.size, "dataChange": false}})
        }));
        actions
    }

    /// Gives the commit's text, or nothing if another has taken its number.
    pub fn commit(mut self, operation: Operation, position: &Position) -> Result<Option<Bytes>> {
        let text: String =
            self.actions(operation, position).iter().map(|action| format!("{action}\n")).collect();
        let (text, mut needed) = (Bytes::from(text), self.new.paths.clone());
        needed.retain(|path| !path.starts_with(INDEXES));
        self.store.sync(&needed)?;
        if !self.log.is_still_there(self.store)? {
            return Ok(None);
        }
        // After an error the commit may have been made all the same, so its files must stay.
        let paths = std::mem::take(&mut self.new.paths);
        if self.store.create(&commit_path(self.log.next), text.clone())? {
            return Ok(Some(text));
        }
        self.new.paths = paths;
        Ok(None)
    }
}
