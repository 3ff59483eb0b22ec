//! Locks by which processes take turns at an object.

use firndb_format::ObjectId;

use super::Engine;
use crate::Result;
use crate::storage::{Access, OpenFile, layout};

const LOCKS: &str = "locks";

/// Keeps other threads and processes from the same lock, until it is dropped or its process ends.
pub struct ObjectLock(#[expect(dead_code, reason = "closing the file ends the lock")] OpenFile);

impl ObjectLock {
    pub(crate) fn try_take(engine: &Engine, object: ObjectId) -> Result<Option<Self>> {
        let file = engine.folder.open(&layout::object_lock(object), Access::Create)?;
        Ok(file.try_lock()?.then(|| Self(file)))
    }
}

/// Removes the lock files of dropped objects. A file may be removed while it is locked, so that a second lock is then
/// taken on a new file. That is safe because whoever takes a lock reads the catalog next, and finds the object dropped.
/// An object in a dropped schema may be undropped, so it keeps its file.
pub(crate) fn remove_dropped_locks(engine: &Engine) -> Result<()> {
    let names = engine.folder.list(LOCKS)?;
    if names.is_empty() {
        return Ok(());
    }
    // Only committed objects are locked, so a state from after the listing knows them all.
    let state = engine.log.refresh()?;
    let object_of = |name: &str| {
        let digits = name.strip_suffix(".lock").or_else(|| name.strip_suffix(".turn"))?;
        u64::from_str_radix(digits, 16).ok().map(ObjectId)
    };
    for name in &names {
        if object_of(name)
            .is_some_and(|id| state.catalog.get(id).is_none_or(|object| object.dropped.is_some()))
        {
            engine.folder.remove(&format!("{LOCKS}/{name}"))?;
        }
    }
    Ok(())
}
