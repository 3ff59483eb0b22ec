//! Reading a table's rows.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt64Array};
use arrow_schema::{DataType, Field, SchemaRef};
use firndb_format::log::{Column, IndexRole, LivePartition};
use firndb_format::partition::BLOCK_ROWS;
use firndb_format::pieces::Work;

use super::access::Candidates;
use super::read_ahead::reading_ahead;
use super::{Access, Batches, Filter, Gathered, Job, KeySet, OrderKey, Predicate, Sieve, assemble};
use crate::conform::InputRows;
use crate::partitions::{Fetch, Selection, Store, batched_up_to};
use crate::state::{Table, live_rows};
use crate::{Error, Result};

/// The column of row IDs, which last through updates and compaction.
pub const ROW_ID_COLUMN: &str = "METADATA$ROW_ID";

/// What a [`Scan`](crate::Scan) will read, by the log's statistics alone.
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

/// Which rows and columns of a table to read. It needs no log, so a piece can run it in any process.
#[derive(Clone)]
pub(crate) struct TableScan {
    pub(super) store: Arc<Store>,
    pub table: Table,
    pub columns: Vec<Column>,
    filter: Option<(Filter, Arc<Predicate>)>,
    pub(super) keys: Option<Arc<(Vec<Column>, KeySet)>>,
    pub sieves: Vec<(Column, Arc<dyn Sieve>)>,
    order: Option<OrderKey>,
    pub descending: bool,
    pub limit: Option<usize>,
    pub with_row_ids: bool,
    pub batch_rows: usize,
}

impl TableScan {
    pub fn new(store: Arc<Store>, table: Table, columns: Vec<Column>) -> Self {
        Self {
            store,
            table,
            columns,
            filter: None,
            keys: None,
            sieves: Vec::new(),
            order: None,
            descending: false,
            limit: None,
            with_row_ids: false,
            batch_rows: usize::MAX,
        }
    }

    pub fn add_filter(&mut self, filter: Filter) -> Result<()> {
        let filter = self.filter.take().map_or_else(Filter::all, |(earlier, _)| earlier).and(filter);
        let predicate = Predicate::bind(&filter, &self.table)?;
        self.filter = Some((filter, Arc::new(predicate)));
        Ok(())
    }

    pub fn set_keys(&mut self, keys: &RecordBatch) -> Result<()> {
        let names: Vec<&str> = keys.schema_ref().fields().iter().map(|field| field.name().as_str()).collect();
        let key = self.table.key(&names)?;
        let keys = KeySet::new(InputRows::of(keys, &self.table)?.key(&self.table, &key)?)?;
        self.keys = Some(Arc::new((key, keys)));
        Ok(())
    }

    /// Orders the rows by these columns. An index that starts with them serves, and then also settles ties.
    pub fn set_order(&mut self, names: &[&str]) -> Result<()> {
        let wanted = OrderKey::new(self.table.select(names)?)?;
        let ids: Vec<_> = wanted.columns.iter().map(|column| column.id).collect();
        let indexes = self.table.definition.indexes.iter().filter(|index| index.columns.starts_with(&ids));
        let index =
            indexes.max_by_key(|index| index.role == IndexRole::Clustering).filter(|it| it.columns != ids);
        let longer = index.and_then(|index| OrderKey::new(self.table.columns_of(&index.columns)).ok());
        self.order = Some(longer.unwrap_or(wanted));
        Ok(())
    }

    pub fn schema(&self) -> SchemaRef {
        let row_id = self.with_row_ids.then(|| Field::new(ROW_ID_COLUMN, DataType::UInt64, false));
        self.table.schema_of(&self.columns, row_id)
    }

    pub fn estimate(&self) -> Result<ScanEstimate> {
        // The log keeps no statistics of the rows that it holds itself.
        let sizes = &self.table.rows.sizes;
        let mut estimate = ScanEstimate {
            partitions: sizes.inline_partitions,
            rows: sizes.inline_rows,
            partitions_skipped: 0,
        };
        for live in self.table.rows.files() {
            if self.predicate().map_or(Ok(true), |predicate| predicate.may_match(&live.partition))? {
                estimate.partitions += 1;
                estimate.rows += live_rows(live);
            } else {
                estimate.partitions_skipped += 1;
            }
        }
        estimate.rows = estimate.rows.min(self.limit.map_or(u64::MAX, |limit| limit as u64));
        Ok(estimate)
    }

    /// Cuts the read into the work of pieces, each of about `rows` rows or one partition.
    pub fn divide(&self, rows: u64) -> Result<Vec<Work>> {
        if self.keys.is_some() {
            return Err(Error::invalid("A lookup by key can't be read in pieces: use a filter"));
        }
        if self.order.is_some() || self.descending || self.limit.is_some() {
            return Err(Error::invalid("A scan with an order or a limit can't be read in pieces"));
        }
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
        Ok(shares.into_iter().map(work).collect())
    }

    pub fn batches(self) -> Batches {
        let (schema, scan) = (self.schema(), Arc::new(self));
        let (output, limit) = (Arc::clone(&schema), scan.limit);
        let jobs = Arc::clone(&scan).planned().map(move |rows| {
            let (scan, schema, rows) = (Arc::clone(&scan), Arc::clone(&schema), rows?);
            Ok(Box::new(move || match scan.order {
                Some(_) => scan.read_in_order(&schema, rows),
                None => scan.read(&schema, rows.selections),
            }) as Job)
        });
        match limit {
            Some(rows) => Batches::new(output, limited(jobs, rows)),
            None => Batches::new(output, jobs),
        }
    }

    /// The rows that may be wanted, a batch at a time.
    fn planned(self: Arc<Self>) -> Box<dyn Iterator<Item = Result<Gathered>> + Send> {
        let access = match self.order.clone() {
            Some(key) => return Box::new(self.in_order(key)),
            None if self.descending => {
                Err(Error::invalid("Only a scan with an order can be reversed: call order_by"))
            }
            None => self.access(),
        };
        let most = self.batch_rows.min(self.limit.map_or(usize::MAX, |limit| limit.max(BLOCK_ROWS as usize)));
        let mut candidates = match access {
            Ok(access) => self.candidates(access),
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        if self.limit.is_none() {
            // Under a filter, only the columns that it tests are sure to be read in full.
            let certain = self.predicate().map_or(&self.columns, |predicate| &predicate.columns);
            let certain = certain.iter().map(|column| column.id).collect();
            candidates = Box::new(reading_ahead(Arc::clone(&self.store), certain, candidates));
        }
        Box::new(batched_up_to(candidates, most).map(|it| it.map(Gathered::as_stored)))
    }

    pub(super) fn predicate(&self) -> Option<&Predicate> {
        self.filter.as_ref().map(|(_, predicate)| predicate.as_ref())
    }

    pub(super) fn access(&self) -> Result<Access> {
        self.keys
            .clone()
            .map_or_else(|| Access::choose(&self.table, self.predicate()), |keys| Ok(Access::Keys(keys)))
    }

    pub(super) fn candidates(&self, access: Access) -> Candidates {
        let predicate = self.filter.as_ref().map(|(_, predicate)| Arc::clone(predicate));
        access.candidates(Arc::clone(&self.store), self.table.clone(), predicate)
    }

    fn read_in_order(&self, schema: &SchemaRef, mut rows: Gathered) -> Result<RecordBatch> {
        let mut known = Vec::new();
        if let Some(predicate) = self.predicate() {
            let fetch = Fetch::new(&self.store, &rows.selections)?;
            let tested = fetch.columns(&predicate.columns)?;
            let matches = predicate.evaluate(&tested, fetch.rows)?;
            match matches.count_set_bits() == matches.len() {
                true => known.extend(predicate.columns.iter().zip(tested)),
                false => rows = rows.narrow(&matches),
            }
        }
        let (schema, columns, count) = self.fetch(schema, &rows.selections, &known)?.into_parts();
        assemble(
            &schema,
            columns.into_iter().map(|values| rows.arrange(values)).collect::<Result<_>>()?,
            count,
        )
    }

    pub(super) fn fetch(
        &self,
        schema: &SchemaRef,
        selections: &[Selection],
        known: &[(&Column, ArrayRef)],
    ) -> Result<RecordBatch> {
        if self.columns.is_empty() && !self.with_row_ids {
            return assemble(schema, Vec::new(), selections.iter().map(Selection::rows).sum());
        }
        let fetch = Fetch::new(&self.store, selections)?;
        let mut columns = fetch.columns_besides(&self.columns, known)?;
        if self.with_row_ids {
            columns.push(Arc::new(UInt64Array::from(fetch.row_ids()?)));
        }
        assemble(schema, columns, fetch.rows)
    }
}

/// Runs the jobs one after another, so that none is run once there are enough rows.
fn limited(
    mut jobs: impl Iterator<Item = Result<Job>>,
    mut left: usize,
) -> impl Iterator<Item = Result<Job>> {
    std::iter::from_fn(move || {
        let job = if left == 0 { None } else { jobs.next() }?;
        Some(job.and_then(|job| job()).map(|batch| {
            let batch = if batch.num_rows() > left { batch.slice(0, left) } else { batch };
            left -= batch.num_rows();
            Box::new(move || Ok(batch)) as Job
        }))
    })
}
