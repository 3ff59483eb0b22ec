//! What a commit says of itself.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use firndb_format::ObjectId;

use crate::base::system_time;
use crate::catalog::resolve;
use crate::state::State;
use crate::{Name, ObjectKind};

/// A durable commit. A transaction that changed nothing makes none, and then has no number, time or versions.
#[derive(Clone, Default)]
pub struct Committed {
    /// The state just after the commit.
    pub(super) state: Option<Arc<State>>,
    pub(super) tables: Vec<ObjectId>,
}

impl Committed {
    /// Its place among all the database's [commits](crate::Snapshot::commits).
    pub fn number(&self) -> Option<u64> {
        self.state.as_ref().map(|state| state.sequence.0)
    }

    /// Its time, as the change feed and time travel know it.
    pub fn time(&self) -> Option<SystemTime> {
        self.state.as_ref().map(|state| system_time(state.time))
    }

    /// The version that it gave a table, if it changed that table.
    pub fn version(&self, table: impl Into<Name>) -> Option<u64> {
        let state = self.state.as_ref()?;
        let id = resolve(&state.catalog, ObjectKind::Table, &table.into()).ok()?.id;
        state.rows(id).filter(|_| self.tables.contains(&id)).map(|rows| rows.head.latest.version.0)
    }

    /// The tables that it changed, by name, each with the version that it gave.
    pub fn versions(&self) -> Vec<(Name, u64)> {
        let Some(state) = &self.state else { return Vec::new() };
        let version = |id: &ObjectId| {
            let table = state.catalog.get_live(*id).filter(|table| state.catalog.owner(table).is_none())?;
            Some((state.catalog.full_name(table), state.rows(*id)?.head.latest.version.0))
        };
        let mut versions: Vec<_> = self.tables.iter().filter_map(version).collect();
        versions.sort();
        versions
    }
}

impl fmt::Debug for Committed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Committed")
            .field("number", &self.number())
            .field("versions", &self.versions())
            .finish()
    }
}
