//! [`Snapshot`]: a consistent view of the whole database, and what it says of its objects.

mod composite;
mod explain;
mod indexes;
mod info;
mod objects;
mod past;
mod pieces;
mod stream_info;
mod stream_read;
mod streams;

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use firndb_format::log::IndexRole;

pub use explain::{DeltaPlan, PlannedPartition};
pub(crate) use indexes::{CLUSTERING_NAME, declared_indexes, files_of_index, listed_indexes};
pub use indexes::{IndexInfo, IndexKind};
pub use info::{ObjectInfo, TableInfo};
pub use stream_info::{StreamInfo, StreamStatus};

use crate::audit::read_log;
use crate::catalog::resolve;
use crate::engine::Pin;
use crate::read::get;
use crate::state::{State, Table};
use crate::{CommitInfo, Error, IntoKey, Name, ObjectKind, Result, Scan, StatementId};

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

    /// The row with this value of the table's primary key, or else of its declared key, as a batch of one row.
    ///
    /// ```
    /// # use firndb::{Database, TableOptions, arrow_array::record_batch};
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let db = Database::open(folder.path())?;
    /// let rows = record_batch!(("shop", Utf8, ["north"]), ("id", Int64, [7]), ("total", Int64, [120]))?;
    /// db.write(|tx| {
    ///     tx.create_table_with("orders", &rows.schema(), TableOptions::default().primary_key(&["shop", "id"]))?;
    ///     tx.append("orders", [&rows])
    /// })?;
    /// assert!(db.snapshot()?.get("orders", ("north", 7))?.is_some());
    /// # Ok(())
    /// # }
    /// ```
    pub fn get(&self, table: impl Into<Name>, key: impl IntoKey) -> Result<Option<RecordBatch>> {
        let table = self.resolve_table(&table.into())?.shown();
        let primary = table.enforced_keys().find(|index| index.role == IndexRole::Primary);
        let ids = primary.map_or(&table.definition.key, |index| &index.columns);
        if ids.is_empty() {
            let name = &table.object.name;
            return Err(Error::invalid(format!(
                "Table {name} has no key: give it one, or name the columns to get a row by"
            )));
        }
        let columns: Vec<_> =
            ids.iter().filter_map(|id| table.columns().iter().find(|it| it.id == *id)).collect();
        get(&self.pin.engine.store, &table, &columns, key.into_values())
    }

    /// The row with these values in these columns, such as those of a unique key. It fails if several rows have them.
    pub fn get_by(
        &self,
        table: impl Into<Name>,
        columns: &[&str],
        key: impl IntoKey,
    ) -> Result<Option<RecordBatch>> {
        let table = self.resolve_table(&table.into())?.shown();
        table.key(columns)?;
        let columns = table.select(columns)?;
        get(&self.pin.engine.store, &table, &columns.iter().collect::<Vec<_>>(), key.into_values())
    }

    /// How many commits the database had by then, those of maintenance included.
    pub fn commits(&self) -> u64 {
        self.pin.state.sequence.0
    }

    /// A new ID for a statement that read this snapshot and wrote nothing.
    pub fn statement_id(&self) -> Result<StatementId> {
        StatementId::of_read(&self.pin)
    }

    /// Shows `visit` the [commits](Self::commits) after the first `after`, up to this snapshot and as far back as the log
    /// is retained, until it gives false.
    pub fn read_log(&self, after: u64, visit: impl FnMut(CommitInfo) -> bool) -> Result<()> {
        read_log(&self.pin, after, visit)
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
