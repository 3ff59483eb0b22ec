//! Locks by which processes take turns at an object.

use crate::storage::{Access, OpenFile};
use crate::{Database, ObjectInfo, Result, layout};

/// Keeps other threads and processes from the same lock, until it is dropped or its process ends.
#[doc(hidden)]
pub struct ObjectLock(#[expect(dead_code, reason = "closing the file ends the lock")] OpenFile);

impl Database {
    /// Takes a lock that goes with an object, such as a task, if it is free. The engine itself heeds none.
    #[doc(hidden)]
    pub fn try_lock(&self, object: &ObjectInfo) -> Result<Option<ObjectLock>> {
        let file = self.engine().folder.open(&layout::object_lock(object.object.id), Access::Create)?;
        Ok(file.try_lock()?.then(|| ObjectLock(file)))
    }
}
