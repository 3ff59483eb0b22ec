//! A read of a table's rows.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use crate::engine::Pin;
use crate::pieces::Piece;
use crate::read::TableScan;
use crate::state::Table;
use crate::{Batches, Filter, Result, ScanEstimate};

/// A read of a table, yet to start. Narrow it, then iterate over it for [`Batches`].
///
/// Rows come in no promised order, unless [one is asked for](Self::order_by).
#[derive(Clone)]
pub struct Scan {
    pin: Arc<Pin>,
    pub(crate) read: TableScan,
}

impl Scan {
    pub(crate) fn new(pin: Arc<Pin>, table: Table) -> Self {
        let table = table.shown();
        let (store, columns) = (Arc::clone(&pin.engine.store), table.columns().to_vec());
        Self { pin, read: TableScan::new(store, table, columns) }
    }

    /// Reads only these columns, in this order.
    pub fn columns(mut self, names: &[&str]) -> Result<Self> {
        self.read.columns = self.read.table.select(names)?;
        Ok(self)
    }

    /// Gives only the rows for which `filter` is true, besides any filter set before.
    pub fn filter(mut self, filter: Filter) -> Result<Self> {
        self.read.add_filter(filter)?;
        Ok(self)
    }

    /// Gives only the rows that equal some row of `keys` in the columns that it has, where NULL equals NULL.
    /// They are looked up as a merge looks them up, not scanned for.
    pub fn matching(mut self, keys: &RecordBatch) -> Result<Self> {
        self.read.set_keys(keys)?;
        Ok(self)
    }

    /// Gives the rows in the order of these columns, with NULL last. Those that tie come in any order, and so do
    /// the batches of a [split](Batches::split).
    ///
    /// A filter on the first of the columns says where to start and to stop. The read costs what it gives, if the table is
    /// [clustered](crate::TableOptions::cluster_by) by them or has an index that starts with them. Otherwise the first such scan
    /// builds an [implicit index](crate::IndexKind::Implicit).
    pub fn order_by(mut self, columns: &[&str]) -> Result<Self> {
        self.read.set_order(columns)?;
        Ok(self)
    }

    /// Turns the [order](Self::order_by) around, so that NULL and the greatest values come first.
    #[must_use]
    pub fn reversed(mut self) -> Self {
        self.read.descending = !self.read.descending;
        self
    }

    /// Stops after this many of the rows that pass the filters.
    #[must_use]
    pub fn limit(mut self, rows: usize) -> Self {
        self.read.limit = Some(self.read.limit.map_or(rows, |earlier| earlier.min(rows)));
        self
    }

    /// Adds a last column, [`ROW_ID_COLUMN`](crate::ROW_ID_COLUMN), of each row's 64-bit ID. Rows that the reading
    /// transaction inserted have provisional IDs, which are valid only within it.
    #[must_use]
    pub fn with_row_ids(mut self) -> Self {
        self.read.with_row_ids = true;
        self
    }

    /// Reads no more than about this many rows for each batch. Otherwise that is 65,536 rows, or 8 MB.
    #[must_use]
    pub fn batch_rows(mut self, rows: usize) -> Self {
        self.read.batch_rows = rows.max(1);
        self
    }

    /// The schema of its batches.
    pub fn schema(&self) -> SchemaRef {
        self.read.schema()
    }

    /// How much it will read. This opens no partition.
    pub fn estimate(&self) -> Result<ScanEstimate> {
        self.read.estimate()
    }

    /// Cuts the read into [pieces](crate::pieces) of about `rows` rows, or of one partition if that has more.
    /// Partitions that the log's statistics rule out are left out.
    pub fn pieces(self, rows: u64) -> Result<Vec<Piece>> {
        Piece::all(&self.pin, &self.read.table, &self.read.columns, self.read.divide(rows)?)
    }
}

impl IntoIterator for Scan {
    type Item = Result<RecordBatch>;
    type IntoIter = Batches;

    fn into_iter(self) -> Batches {
        self.read.batches().under(self.pin)
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").field("table", &self.read.table.object.name).finish_non_exhaustive()
    }
}
