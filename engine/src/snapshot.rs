//! A consistent view of the whole database.

use std::fmt;
use std::sync::Arc;

use crate::catalog::{Table, resolve};
use crate::engine::Pin;
use crate::state::State;
use crate::{Name, ObjectKind, Result, Scan};

/// The database as of one commit. Later commits don't show in it, and nothing that it needs is collected
/// while it, a clone of it or a read that came from it lives.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) pin: Arc<Pin>,
    /// The pinned state, and on top of it a transaction's own writes.
    pub(crate) state: Arc<State>,
}

impl Snapshot {
    pub(crate) fn of(pin: Arc<Pin>) -> Self {
        Self { state: Arc::clone(&pin.state), pin }
    }

    /// Reads a table's rows.
    pub fn scan(&self, table: impl Into<Name>) -> Result<Scan> {
        Ok(Scan::new(Arc::clone(&self.pin), self.resolve_table(&table.into())?))
    }

    pub(crate) fn resolve_table(&self, name: &Name) -> Result<Table> {
        Table::of(resolve(&self.state.catalog, ObjectKind::Table, name)?, &self.state)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("commit", &self.state.sequence.0).finish_non_exhaustive()
    }
}
