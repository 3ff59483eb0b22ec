//! Reading a table's rows.

use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use arrow_schema::{DataType, Field, SchemaRef};
use arrow_select::filter::filter_record_batch;
use firndb_format::log::{Column, LivePartition};
use firndb_format::pieces::Work;

use super::{Batches, Filter, Job, KeySet, Predicate, assemble, lookup};
use crate::catalog::Table;
use crate::conform::Given;
use crate::engine::Pin;
use crate::partitions::{Fetch, Part, Store, batched_up_to};
use crate::pieces::Piece;
use crate::state::live_rows;
use crate::{Error, ROW_ID_COLUMN, Result};

/// Below this share of matches, it is quicker to fetch the matching rows alone than to filter all.
const SPARSE_ONE_IN: usize = 16;

/// A read of a table, yet to start. Narrow it, then iterate over it for [`Batches`].
///
/// Rows come in no promised order.
#[derive(Clone)]
pub struct Scan {
    /// A piece has none.
    pin: Option<Arc<Pin>>,
    store: Arc<Store>,
    table: Table,
    columns: Vec<Column>,
    filter: Option<(Filter, Arc<Predicate>)>,
    keys: Option<Arc<(Vec<Column>, KeySet)>>,
    with_row_ids: bool,
    batch_rows: usize,
}

/// What a [`Scan`] will read, by the log's statistics alone.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScanEstimate {
    /// The partitions that may hold a matching row.
    pub partitions: u64,
    /// The partitions that won't be opened.
    pub partitions_skipped: u64,
    /// The most rows that it can give: with no filter, exactly how many.
    pub rows: u64,
}

impl Scan {
    pub(crate) fn new(pin: Arc<Pin>, table: Table) -> Self {
        let (store, columns) = (Arc::clone(&pin.engine.store), table.columns().to_vec());
        Self { pin: Some(pin), ..Self::unpinned(store, table, columns) }
    }

    pub(crate) fn unpinned(store: Arc<Store>, table: Table, columns: Vec<Column>) -> Self {
        Self {
            pin: None,
            store,
            columns,
            table,
            filter: None,
            keys: None,
            with_row_ids: false,
            batch_rows: usize::MAX,
        }
    }

    /// Reads only these columns, in this order.
    pub fn columns(mut self, names: &[&str]) -> Result<Self> {
        self.columns = self.table.select(names)?;
        Ok(self)
    }

    /// Gives only the rows for which `filter` is true, besides any filter set before.
    pub fn filter(mut self, filter: Filter) -> Result<Self> {
        let filter = self.filter.take().map_or_else(Filter::all, |(earlier, _)| earlier).and(filter);
        let predicate = Predicate::bind(&filter, &self.table)?;
        self.filter = Some((filter, Arc::new(predicate)));
        Ok(self)
    }

    /// Gives only the rows that equal some row of `keys` in the columns that it has, where NULL equals NULL.
    /// They are looked up as a merge looks them up, not scanned for.
    pub fn matching(mut self, keys: &RecordBatch) -> Result<Self> {
        let names: Vec<&str> = keys.schema_ref().fields().iter().map(|field| field.name().as_str()).collect();
        let key = self.table.key(&names)?;
        let keys = KeySet::new(Given::of(keys, &self.table)?.key(&self.table, &key)?)?;
        self.keys = Some(Arc::new((key, keys)));
        Ok(self)
    }

    /// Adds a last column, [`ROW_ID_COLUMN`], of each row's 64-bit ID. Rows that the reading transaction
    /// inserted have stand-in IDs, good within it.
    #[must_use]
    pub fn with_row_ids(mut self) -> Self {
        self.with_row_ids = true;
        self
    }

    /// Reads no more than about this many rows for each batch. Otherwise that is 65,536 rows, or 8 MB.
    #[doc(hidden)]
    #[must_use]
    pub fn batch_rows(mut self, rows: usize) -> Self {
        self.batch_rows = rows.max(1);
        self
    }

    /// The schema of its batches.
    pub fn schema(&self) -> SchemaRef {
        let row_id = self.with_row_ids.then(|| Field::new(ROW_ID_COLUMN, DataType::UInt64, false));
        self.table.schema_of(&self.columns, row_id)
    }

    /// How much it will read. This opens no partition.
    #[doc(hidden)]
    pub fn estimate(&self) -> Result<ScanEstimate> {
        let mut estimate = ScanEstimate::default();
        for live in self.table.rows.partitions() {
            if self.predicate().map_or(Ok(true), |predicate| predicate.may_match(&live.partition))? {
                estimate.partitions += 1;
                estimate.rows += live_rows(live);
            } else {
                estimate.partitions_skipped += 1;
            }
        }
        Ok(estimate)
    }

    /// The same read in [pieces](crate::pieces) of about `rows` rows, or one partition if that has more. Partitions
    /// that the log's statistics rule out are in none.
    pub fn pieces(self, rows: u64) -> Result<Vec<Piece>> {
        let pin = self.pin.as_ref().filter(|_| self.keys.is_none());
        let pin =
            pin.ok_or_else(|| Error::invalid("A lookup by key can't be read in pieces: use a filter"))?;
        let (mut shares, mut filled) = (Vec::<Vec<LivePartition>>::new(), 0);
        for live in self.table.rows.partitions() {
            if !self.predicate().map_or(Ok(true), |predicate| predicate.may_match(&live.partition))? {
                continue;
            }
            filled += live_rows(live);
            match shares.last_mut() {
                Some(share) if filled <= rows => share.push(live.clone()),
                _ => {
                    shares.push(vec![live.clone()]);
                    filled = live_rows(live);
                }
            }
        }
        let filter = self.filter.as_ref().map(|(filter, _)| filter.0.to_message()).transpose()?;
        let work =
            |partitions| Work::Rows { partitions, filter: filter.clone(), with_row_ids: self.with_row_ids };
        Piece::all(pin, &self.table, &self.columns, shares.into_iter().map(work))
    }

    fn predicate(&self) -> Option<&Predicate> {
        self.filter.as_ref().map(|(_, predicate)| predicate.as_ref())
    }

    /// The rows that may be wanted, a partition at a time.
    fn candidates(self: Arc<Self>) -> Box<dyn Iterator<Item = Result<Part>> + Send> {
        if let Some(keys) = self.keys.clone() {
            let found = move || lookup(&self.store, self.table.rows.partitions(), &keys.0, &keys.1);
            return Box::new(std::iter::once_with(found).flat_map(|found| match found {
                Ok(found) => found.parts.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }));
        }
        let partitions: Vec<LivePartition> = self.table.rows.partitions().cloned().collect();
        Box::new(partitions.into_iter().map(move |live| match self.predicate() {
            Some(predicate) => predicate.candidates(&self.store, &live),
            None => Ok(Part::live(&live)),
        }))
    }

    fn read(&self, schema: &SchemaRef, parts: &[Part]) -> Result<RecordBatch> {
        let Some(predicate) = self.predicate() else { return self.fetch(schema, parts, &[]) };
        let fetch = Fetch::new(&self.store, parts)?;
        let tested = fetch.columns(&predicate.columns)?;
        let matches = predicate.evaluate(&tested, fetch.rows)?;
        if matches.count_set_bits() * SPARSE_ONE_IN < fetch.rows {
            return self.fetch(schema, &Part::narrow(parts, |row| matches.value(row)), &[]);
        }
        let known: Vec<_> = predicate.columns.iter().zip(tested).collect();
        Ok(filter_record_batch(&self.fetch(schema, parts, &known)?, &BooleanArray::new(matches, None))?)
    }

    fn fetch(
        &self,
        schema: &SchemaRef,
        parts: &[Part],
        known: &[(&Column, ArrayRef)],
    ) -> Result<RecordBatch> {
        if self.columns.is_empty() && !self.with_row_ids {
            return assemble(schema, Vec::new(), parts.iter().map(Part::rows).sum());
        }
        let fetch = Fetch::new(&self.store, parts)?;
        let mut columns =
            crate::parallel::map(&self.columns, fetch.is_large(self.columns.len()), |column| {
                let known = known.iter().find(|(tested, _)| tested.id == column.id);
                known.map_or_else(|| fetch.column(column), |(_, values)| Ok(Arc::clone(values)))
            })?;
        if self.with_row_ids {
            columns.push(Arc::new(UInt64Array::from(fetch.row_ids()?)));
        }
        assemble(schema, columns, fetch.rows)
    }
}

impl IntoIterator for Scan {
    type Item = Result<RecordBatch>;
    type IntoIter = Batches;

    fn into_iter(self) -> Batches {
        let (schema, scan) = (self.schema(), Arc::new(self));
        let batches = batched_up_to(Arc::clone(&scan).candidates(), scan.batch_rows);
        Batches::new(
            Arc::clone(&schema),
            batches.map(move |parts| {
                let (scan, schema, parts) = (Arc::clone(&scan), Arc::clone(&schema), parts?);
                Ok(Box::new(move || scan.read(&schema, &parts)) as Job)
            }),
        )
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").field("table", &self.table.object.name).finish_non_exhaustive()
    }
}
