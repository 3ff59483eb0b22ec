//! The table's log, replayed to its latest version.
//!
//! Each commit of a push has a `txn` action whose number is that commit's own version, and the position's text in its
//! `commitInfo`. A checkpoint keeps the `txn`, and so the way to the text. The commits after that one are others' work.

use std::collections::BTreeMap;

use bytes::Bytes;
use firndb::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::actions::{Action, Add, Metadata, Protocol, Remove, Txn, Vector};
use super::store::Store;
use super::{checkpoint, types};
use crate::push::target::{Position, State};

pub(super) const LOG: &str = "_delta_log";
pub(super) const APP_ID: &str = "firn-push";
const LAST_CHECKPOINT: &str = "_delta_log/_last_checkpoint";

/// What a push keeps under `firn` in a `commitInfo`.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Saved {
    pub push: String,
    pub token: String,
    pub columns: String,
    /// The [`types::fingerprint`] of the schema that the push left.
    pub schema: String,
}

/// A version of the table.
#[derive(Default)]
pub(super) struct Log {
    /// The number of the next commit. It is 0 if there is no table.
    pub next: u64,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    pub files: BTreeMap<String, Add>,
    pub tombstones: BTreeMap<(String, Option<Vector>), Remove>,
    pub checkpoint: u64,
    pub saved: Option<Saved>,
    transactions: BTreeMap<String, Txn>,
    have_others_changed_rows: bool,
    /// The text of the latest commit, by which a table that was replaced is noticed.
    latest: Option<Bytes>,
}

pub(super) fn commit_path(version: u64) -> String {
    format!("{LOG}/{version:020}.json")
}

fn checkpoint_path(version: u64) -> String {
    format!("{LOG}/{version:020}.checkpoint.parquet")
}

/// The version that a file of the log belongs to, and the rest of its name.
pub(super) fn split_name(name: &str) -> Option<(u64, &str)> {
    let (version, rest) = name.split_at_checked(20)?;
    Some((version.parse::<i64>().ok()?.try_into().ok()?, rest))
}

/// The paths of the parts of each whole checkpoint among the log's files, by version.
pub(super) fn checkpoints<'a>(names: impl Iterator<Item = &'a str>) -> BTreeMap<u64, Vec<String>> {
    let mut found = BTreeMap::<(u64, usize), Vec<String>>::new();
    for name in names {
        let Some((version, rest)) = split_name(name) else { continue };
        let parts = match rest.split('.').collect::<Vec<_>>()[..] {
            ["", "checkpoint", "parquet"] | ["", "checkpoint", _, "parquet"] => 1,
            ["", "checkpoint", _, parts, "parquet"] => parts.parse().unwrap_or(0),
            _ => continue,
        };
        found.entry((version, parts)).or_default().push(format!("{LOG}/{name}"));
    }
    let whole = found.into_iter().filter(|((_, parts), paths)| *parts == paths.len());
    whole.map(|((version, _), paths)| (version, paths)).collect()
}

fn parse(store: &Store, version: u64, text: &[u8]) -> Result<Vec<Action>> {
    let actions: Result<_, _> = serde_json::Deserializer::from_slice(text).into_iter().collect();
    actions.map_err(|error| store.fault(&commit_path(version), error))
}

impl Log {
    /// Reads what has been committed since.
    pub fn refresh(&mut self, store: &Store) -> Result<()> {
        // After a failure the log is empty, and so is loaded anew.
        let mut log = std::mem::take(self);
        if log.next > 0 && log.is_still_there(store)? {
            log.read_on(store)?;
        } else {
            log = Self::load(store)?;
        }
        *self = log;
        Ok(())
    }

    /// Whether the commit that this was read up to is still the log's. If not, the number after it may be free though used.
    pub fn is_still_there(&self, store: &Store) -> Result<bool> {
        Ok(self.next == 0 || store.read(&commit_path(self.next - 1))? == self.latest)
    }

    fn load(store: &Store) -> Result<Self> {
        let hint = store.read(LAST_CHECKPOINT)?.and_then(|text| serde_json::from_slice::<Value>(&text).ok());
        if let Some(version) = hint.and_then(|hint| u64::try_from(hint["version"].as_i64()?).ok()) {
            let path = checkpoint_path(version);
            if let Some(file) = store.read(&path)? {
                let mut log = Self::default();
                log.read_checkpoint(store, &path, file)?;
                log.resume(store, version)?;
                if log.latest.is_some() {
                    return log.read_on(store).map(|()| log);
                }
            }
        }
        let (names, mut log) = (store.list(LOG)?, Self::default());
        if let Some((version, paths)) = checkpoints(names.iter().map(|(name, _)| name.as_str())).pop_last() {
            paths.iter().try_for_each(|path| log.read_checkpoint(store, path, store.read_needed(path)?))?;
            log.resume(store, version)?;
        }
        log.read_on(store)?;
        if names.iter().filter_map(|(name, _)| split_name(name)).any(|(version, _)| version >= log.next) {
            return Err(store.fault(&commit_path(log.next), "it is missing, though later commits are there"));
        }
        Ok(log)
    }

    fn read_checkpoint(&mut self, store: &Store, path: &str, file: Bytes) -> Result<()> {
        checkpoint::decode(file, |action| self.apply(action)).map_err(|error| store.fault(path, error))
    }

    /// After a checkpoint, finds the position and what others did between it and the checkpoint.
    fn resume(&mut self, store: &Store, checkpoint: u64) -> Result<()> {
        (self.checkpoint, self.next) = (checkpoint, checkpoint + 1);
        self.latest = store.read(&commit_path(checkpoint))?;
        let pushed = self.transactions.get(APP_ID).and_then(|txn| u64::try_from(txn.version).ok());
        for version in pushed.unwrap_or(self.next)..self.next {
            let Some(text) = store.read(&commit_path(version))? else {
                // Someone else has cleaned the log up, so what they did to the table can't be known.
                self.saved = None;
                break;
            };
            self.note_author(version, &parse(store, version, &text)?);
        }
        Ok(())
    }

    fn read_on(&mut self, store: &Store) -> Result<()> {
        while let Some(text) = store.read(&commit_path(self.next))? {
            self.append(store, text)?;
        }
        if self.next > 0 && (self.protocol.is_none() || self.metadata.is_none()) {
            return Err(store.fault(LOG, "it has no protocol or no metadata"));
        }
        Ok(())
    }

    /// Takes in the next commit.
    pub fn append(&mut self, store: &Store, text: Bytes) -> Result<()> {
        let actions = parse(store, self.next, &text)?;
        self.note_author(self.next, &actions);
        for action in actions {
            self.apply(action);
        }
        (self.next, self.latest) = (self.next + 1, Some(text));
        Ok(())
    }

    fn note_author(&mut self, version: u64, actions: &[Action]) {
        let is_push = |txn: &Txn| txn.app_id == APP_ID && u64::try_from(txn.version) == Ok(version);
        if actions.iter().filter_map(|action| action.txn.as_ref()).any(is_push) {
            self.saved =
                actions.iter().find_map(|it| Saved::deserialize(&it.commit_info.as_ref()?["firn"]).ok());
            self.have_others_changed_rows = false;
        } else {
            self.have_others_changed_rows |= actions.iter().any(|action| {
                action.add.as_ref().is_some_and(|add| add.data_change)
                    || action.remove.as_ref().is_some_and(|remove| remove.data_change)
            });
        }
    }

    fn apply(&mut self, action: Action) {
        if let Some(add) = action.add {
            self.tombstones.remove(&(add.path.clone(), add.deletion_vector.clone()));
            self.files.insert(add.path.clone(), add);
        }
        if let Some(remove) = action.remove {
            // A file with a new vector is added and removed in one commit, in either order.
            if self.files.get(&remove.path).is_some_and(|add| add.deletion_vector == remove.deletion_vector) {
                self.files.remove(&remove.path);
            }
            self.tombstones.insert((remove.path.clone(), remove.deletion_vector.clone()), remove);
        }
        if let Some(txn) = action.txn {
            self.transactions.insert(txn.app_id.clone(), txn);
        }
        self.protocol = action.protocol.or(self.protocol.take());
        self.metadata = action.meta_data.or(self.metadata.take());
    }

    pub fn state(&self) -> State {
        let Some(metadata) = &self.metadata else { return State::Missing };
        let Some(Saved { push, token, columns, schema }) = self.saved.clone() else { return State::Foreign };
        let position = Position { push, token, columns };
        if types::fingerprint(&metadata.schema_string) != schema {
            State::ChangedByOthers(position, "its columns were changed".into())
        } else if self.have_others_changed_rows {
            State::ChangedByOthers(position, "its rows were changed".into())
        } else {
            State::At(position)
        }
    }

    /// Saves a checkpoint of the latest version.
    pub fn save_checkpoint(&mut self, store: &Store) -> Result<()> {
        let version = self.next - 1;
        let path = checkpoint_path(version);
        let actions = [json!({"protocol": self.protocol}), json!({"metaData": self.metadata})]
            .into_iter()
            .chain(self.transactions.values().map(|txn| json!({"txn": txn})))
            .chain(self.files.values().map(|it| json!({"add": Add { data_change: false, ..it.clone() }})))
            .chain(
                self.tombstones
                    .values()
                    .map(|it| json!({"remove": Remove { data_change: false, ..it.clone() }})),
            );
        let file = checkpoint::encode(actions).map_err(|error| store.fault(&path, error))?;
        store.create(&path, file)?;
        let size = 2 + self.transactions.len() + self.files.len() + self.tombstones.len();
        store.replace(LAST_CHECKPOINT, json!({"version": version, "size": size}).to_string().into())?;
        self.checkpoint = version;
        Ok(())
    }
}
