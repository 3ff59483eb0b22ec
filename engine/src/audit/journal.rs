//! The log, commit by commit, in words.

use std::time::SystemTime;

use firndb_format::log::{Commit, Counts, Definition, Edit, Object, TableChange};
use firndb_format::{ObjectId, Sequence};

use super::alterations;
use crate::base::system_time;
use crate::catalog::property::{READER_FEATURES, WRITER_FEATURES, session_of};
use crate::catalog::{Catalog, stream_of};
use crate::engine::Pin;
use crate::retention::Holdings;
use crate::state::State;
use crate::{Name, ObjectKind, Result};

/// One commit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CommitInfo {
    /// Its place in the log, from 1.
    pub number: u64,
    /// When it was made.
    pub time: SystemTime,
    /// What it did, in order.
    pub actions: Vec<Action>,
}

/// What a commit did to one object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Action {
    /// The object's [ID](crate::ObjectInfo::id).
    pub id: u64,
    /// What it is.
    pub kind: ObjectKind,
    /// Its name at the time.
    pub name: Name,
    /// In a few words, such as `create`, `insert, update`, `consume up to commit 7` or `compact`.
    pub what: String,
    /// The definition that a view, a task or the like got, as JSON. It is absent if this build can't read it.
    pub definition: Option<String>,
    /// How the columns, keys and indexes of an existing table changed, a sentence each, such as
    /// `column "qty" was renamed to "quantity"`.
    pub alterations: Vec<String>,
    /// The version that a table got.
    pub version: Option<u64>,
    /// The rows that it touched.
    pub counts: Counts,
    /// The partition files that it added.
    pub files_added: u64,
    /// The partition files that only the table's past needs from then on.
    pub files_retired: u64,
}

/// Shows `visit` the commits after the first `after`, up to the pinned one, until it gives false.
pub(crate) fn read_log(pin: &Pin, after: u64, mut visit: impl FnMut(CommitInfo) -> bool) -> Result<()> {
    let (log, start) = (&pin.engine.log, start_of_log(pin, Sequence(after))?);
    let State { mut catalog, .. } = start.clone();
    log.each_commit_after(&start, pin.state.sequence, |link, commit| {
        let actions = actions(commit, &mut catalog);
        link.sequence.0 <= after
            || visit(CommitInfo { number: link.sequence.0, time: system_time(commit.time), actions })
    })
}

/// The last saved state up to the commit `after`, or else the earliest from which the log is retained.
pub(crate) fn start_of_log(pin: &Pin, after: Sequence) -> Result<State> {
    let log = &pin.engine.log;
    match log.checkpoints.last_by(after)? {
        start if log.has_segment(start.end.segment)? => Ok(start),
        _ => log.checkpoints.last_by(Holdings::of(log, &pin.state, pin.now)?.oldest_state),
    }
}

/// Moves `catalog` on by the commit.
fn actions(commit: &Commit, catalog: &mut Catalog) -> Vec<Action> {
    let (before, mut actions) = (catalog.clone(), Vec::<Action>::new());
    for edit in &commit.edits {
        if let Edit::Put(object) = edit {
            catalog.put(object.clone())
        }
    }
    let action = |id, what: String| {
        let object = catalog.get(id)?;
        let (kind, name) = (ObjectKind::of(object), catalog.full_name(object));
        Some(Action {
            id: id.0,
            kind,
            name,
            what,
            definition: None,
            alterations: Vec::new(),
            version: None,
            counts: Counts::default(),
            files_added: 0,
            files_retired: 0,
        })
    };
    // A commit may put a table several times, and each put is told against the one before it.
    let mut stepped = before.clone();
    for edit in &commit.edits {
        actions.extend(match edit {
            // A new table is reported by its change, which says more.
            Edit::Put(object)
                if before.get(object.id).is_none() && ObjectKind::of(object) == ObjectKind::Table =>
            {
                None
            }
            Edit::Put(object) => {
                let (definition, alterations) = (new_definition(&before, object), altered(&stepped, object));
                stepped.put(object.clone());
                action(object.id, put(&before, object)).map(|action| Action {
                    definition,
                    alterations,
                    ..action
                })
            }
            Edit::Purge(id) => action(*id, "purge".to_owned()),
            Edit::Count(table, ..) => action(*table, "reserve identity numbers".to_owned()),
            Edit::Expire(table, horizon) => action(
                *table,
                format!("expire up to version {}", horizon.readable.unwrap_or_default().version),
            ),
            Edit::Change(change) => action(change.table, String::new()).map(|action| changed(action, change)),
        });
    }
    // A temporary object may share its name with a permanent one.
    for action in &mut actions {
        if catalog.get(ObjectId(action.id)).is_some_and(|object| session_of(object).is_some()) {
            action.what += " (temporary)";
        }
    }
    for edit in &commit.edits {
        if let Edit::Purge(id) = edit {
            catalog.purge(*id)
        }
    }
    actions
}

fn new_definition(before: &Catalog, object: &Object) -> Option<String> {
    let envelope = object.envelope().ok()??;
    let old = before.get(object.id).and_then(|old| old.envelope().ok()?);
    if old.as_ref() == Some(&envelope) {
        return None;
    }
    Some(envelope.to_json().ok()?.to_string())
}

fn altered(before: &Catalog, object: &Object) -> Vec<String> {
    match (before.get(object.id).map(|old| &old.definition), &object.definition) {
        // One unreadable default must not hide the rest of the log from someone who is looking for damage.
        (Some(Definition::Table(old)), Definition::Table(new)) => {
            alterations(old, new).unwrap_or_else(|error| {
                vec![format!("its columns changed in a way that can't be read: {error}")]
            })
        }
        _ => Vec::new(),
    }
}

fn put(before: &Catalog, object: &Object) -> String {
    let Some(old) = before.get(object.id) else { return "create".to_owned() };
    let lists = [READER_FEATURES, WRITER_FEATURES].into_iter();
    let grown = lists.filter(|list| old.properties.get(*list) != object.properties.get(*list));
    let features: Vec<_> = grown.filter_map(|list| object.properties.get(list)).map(String::as_str).collect();
    if !features.is_empty() {
        return format!("require the features {}", features.join(","));
    }
    match (old.dropped, object.dropped, stream_of(object)) {
        (None, Some(_), _) => "drop".to_owned(),
        (Some(_), None, _) => "undrop".to_owned(),
        _ if (old.parent, &old.name) != (object.parent, &object.name) => {
            format!("rename from {}", before.full_name(old))
        }
        (.., Some(stream)) if old.properties == object.properties => {
            format!("consume up to commit {}", stream.offset)
        }
        _ if old.definition == object.definition => "set properties".to_owned(),
        _ => "redefine".to_owned(),
    }
}

fn changed(action: Action, change: &TableChange) -> Action {
    let files_added = change.added.iter().filter(|partition| !partition.is_inline()).count() as u64;
    let files_retired = change.retirement.as_ref().map_or(0, |retirement| retirement.files.len() as u64);
    let action = Action { files_added, files_retired, ..action };
    let Some(version) = &change.version else { return Action { what: "compact".to_owned(), ..action } };
    let what = version.operations.names().collect::<Vec<_>>().join(", ").to_lowercase();
    Action { what, version: Some(version.number.0), counts: version.counts, ..action }
}
