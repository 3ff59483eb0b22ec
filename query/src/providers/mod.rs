//! Tables, streams and feeds as DataFusion's table providers.

mod ctes;
mod file_set;
mod filters;
mod keys;
mod order;
mod read_exec;
mod sieve;
mod statistics;

use std::fmt;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Statistics, TableReference};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use firndb::layer::definitions::declared_indexes;
use firndb::{Changes, Feed, IndexKind, Name, ObjectKind, Scan, Snapshot, StreamInfo, TableInfo};

use crate::Result;
pub(crate) use ctes::use_of_cte;
pub use ctes::{is_volatile, marked_cte};
pub use file_set::FileSet;
pub use keys::{Key, column_under, scans_table};
pub use order::OrderedColumn;
use read_exec::{Open, Read, ReadExec};
pub use read_exec::{PARALLEL_ROWS, Share, with_sieve};
pub use sieve::JoinKeys;

/// The column of a generator's rows, which counts them from 0.
pub(crate) const NUMBER_COLUMN: &str = "$number";
const BATCH_ROWS: usize = 8192;
/// How many columns a stream or a feed has after its table's.
const CHANGE_COLUMNS: usize = 3;

/// A table or a stream, as of a snapshot, for a DataFusion context of your own. Reading a stream doesn't move it.
pub fn table_provider(snapshot: &Snapshot, name: impl Into<Name>) -> Result<Arc<dyn TableProvider>> {
    let name = name.into();
    let is_stream = snapshot.find(&name)?.is_some_and(|object| object.kind() == ObjectKind::Stream);
    Ok(Arc::new(if is_stream {
        Provider::stream(&snapshot.stream(&name)?)?
    } else {
        Provider::table(snapshot, &name)?
    }))
}

/// Registers the tables, and the readable streams on tables, of one schema, such as `"MAIN.PUBLIC"`, in a DataFusion context of
/// your own. A name in upper case is registered in lower case, to which DataFusion folds.
pub fn register_tables(context: &SessionContext, snapshot: &Snapshot, schema: impl Into<Name>) -> Result<()> {
    let schema = snapshot.object(ObjectKind::Schema, schema)?.name();
    let mut names: Vec<_> = snapshot.tables().iter().map(|table| table.name()).collect();
    for stream in snapshot.streams() {
        let is_readable = stream.source_kind() == ObjectKind::Table && stream.status()?.problem.is_none();
        names.extend(is_readable.then(|| stream.name()));
    }
    for name in names.iter().filter(|name| name.parts().starts_with(schema.parts())) {
        let own = name.object();
        let own = if own == own.to_uppercase() { own.to_lowercase() } else { own.to_owned() };
        context.register_table(TableReference::bare(own), table_provider(snapshot, name)?)?;
    }
    Ok(())
}

/// A leaf of a plan: a table, its changes, files, or rows in memory.
#[derive(Clone)]
pub struct Provider {
    label: String,
    /// The columns, with the metadata that says more of each type.
    declared: SchemaRef,
    /// Without it, since DataFusion wants the metadata of a plan's branches to agree.
    schema: SchemaRef,
    rows: Precision<usize>,
    origin: Origin,
    learned: Arc<statistics::Learned>,
}

#[derive(Clone)]
enum Origin {
    Table(TableRead),
    Stream(Changes),
    Range(Changes<()>),
    Feed(Feed),
    Batches(Arc<[RecordBatch]>),
    Numbers(usize),
    External(Arc<dyn FileSet>),
    Awaited,
    Spooled(Open),
}

#[derive(Clone)]
struct TableRead {
    scan: Scan,
    with_row_ids: bool,
    /// The columns of each enforced or declared key.
    keys: Vec<Vec<String>>,
    /// The columns of each index that gives rows in order.
    orders: Vec<Vec<String>>,
    /// What EXPLAIN says of the scan's order and limit, if it has them.
    shown_order: String,
    /// Whether a join may look its rows up by any columns, and not only by a key.
    is_sought: bool,
    is_looked_up: bool,
}

impl Provider {
    fn new(label: String, declared: SchemaRef, rows: Precision<usize>, origin: Origin) -> Self {
        let plain =
            declared.fields().iter().map(|f| Field::new(f.name(), f.data_type().clone(), f.is_nullable()));
        let schema = Arc::new(Schema::new(plain.collect::<Vec<_>>()));
        Self { label, schema, declared, rows, origin, learned: Arc::default() }
    }

    /// The table with this name.
    pub fn table(snapshot: &Snapshot, name: &Name) -> Result<Self> {
        Ok(Self::of_table(&snapshot.table(name)?))
    }

    /// A table as it is now, or as it was.
    pub fn of_table(table: &TableInfo) -> Self {
        let indexes = declared_indexes(table);
        let columns_of = |kinds: &[IndexKind]| {
            indexes.iter().filter(|it| kinds.contains(&it.kind)).map(|it| it.columns.clone()).collect()
        };
        let read = TableRead {
            scan: table.scan(),
            with_row_ids: false,
            keys: columns_of(&[IndexKind::PrimaryKey, IndexKind::Unique, IndexKind::DeclaredKey]),
            orders: columns_of(&[
                IndexKind::PrimaryKey,
                IndexKind::Unique,
                IndexKind::Secondary,
                IndexKind::Clustering,
            ]),
            shown_order: String::new(),
            is_sought: false,
            is_looked_up: false,
        };
        Self::new(
            table.name().to_string(),
            table.schema(),
            Precision::Exact(table.rows() as usize),
            Origin::Table(read),
        )
    }

    /// The table with a last column of row IDs, for a statement that seeks a few of its rows.
    pub fn sought(mut self) -> Self {
        if let Origin::Table(read) = &mut self.origin {
            read.is_sought = true;
        }
        self.with_row_ids()
    }

    /// The table with a last column of row IDs.
    pub(crate) fn with_row_ids(mut self) -> Self {
        let Origin::Table(read) = &mut self.origin else { return self };
        read.with_row_ids = true;
        // A copy of a stream has a column of that name already.
        let mut name = firndb::ROW_ID_COLUMN.to_owned();
        while self.declared.index_of(&name).is_ok() {
            name.push('_');
        }
        let row_id = Arc::new(Field::new(name, DataType::UInt64, false));
        let fields: Vec<_> = self.declared.fields().iter().cloned().chain([row_id]).collect();
        Self::new(self.label, Arc::new(Schema::new(fields)), self.rows, self.origin)
    }

    /// The pending changes of a stream on a table.
    pub fn stream(stream: &StreamInfo) -> Result<Self> {
        let (name, changes) = (stream.name(), stream.changes()?);
        let rows = Precision::Inexact(stream.status()?.pending_rows as usize);
        let schema = changes.clone().with_text_row_ids().schema();
        Ok(Self::new(name.to_string(), schema, rows, Origin::Stream(changes)))
    }

    /// The net changes between two points.
    pub(crate) fn range(name: &Name, changes: Changes<()>) -> Self {
        let schema = changes.clone().with_text_row_ids().schema();
        Self::new(name.to_string(), schema, Precision::Absent, Origin::Range(changes))
    }

    /// The net changes with row IDs as numbers. They have no estimate, so in a join they are the side that looks the
    /// other up.
    pub(crate) fn delta(name: &Name, changes: Changes<()>) -> Self {
        Self::new(format!("{name}, changes"), changes.schema(), Precision::Absent, Origin::Range(changes))
    }

    pub(crate) fn feed(name: &Name, feed: Feed) -> Self {
        let label = format!("{name}, versions={}..{}", feed.versions().start(), feed.versions().end());
        Self::new(label, feed.schema(), Precision::Absent, Origin::Feed(feed))
    }

    /// The batches have the schema's types, under any names.
    pub fn batches(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        let rows = Precision::Exact(batches.iter().map(RecordBatch::num_rows).sum());
        Self::new("memory".to_owned(), schema, rows, Origin::Batches(batches.into()))
    }

    /// The rows of an external table's files.
    pub fn external(read: Arc<dyn FileSet>) -> Self {
        Self::new(
            read.name(),
            read.schema(),
            Precision::Inexact(read.estimated_rows()),
            Origin::External(read),
        )
    }

    pub(crate) fn numbers(rows: usize) -> Self {
        let schema = Schema::new(vec![Field::new(NUMBER_COLUMN, DataType::Int64, false)]);
        Self::new("generator".to_owned(), Arc::new(schema), Precision::Exact(rows), Origin::Numbers(rows))
    }

    /// How many rows the provider gives, or 0 if that is unknown.
    pub fn estimated_rows(&self) -> usize {
        self.rows.get_value().copied().unwrap_or(0)
    }

    pub(crate) fn declared_schema(&self) -> SchemaRef {
        Arc::clone(&self.declared)
    }

    fn read(&self, projection: &[usize], filters: &[Expr]) -> Result<Read> {
        let mut read = Read {
            label: self.label.clone(),
            rows: self.rows,
            picks: projection.to_vec(),
            open: Arc::new(|_| Vec::new()),
            table: None,
        };
        let width = self.schema.fields().len();
        read.open = match &self.origin {
            Origin::Table(table) => {
                let stored = width - usize::from(table.with_row_ids);
                let mut scan = table
                    .scan
                    .clone()
                    .batch_rows(BATCH_ROWS)
                    .columns(&self.select(&mut read.picks, stored))?;
                if projection.contains(&stored) {
                    scan = scan.with_row_ids();
                }
                for filter in filters.iter().filter_map(|filter| filters::translate(filter, &self.schema)) {
                    scan = scan.filter(filter)?;
                }
                let estimate = scan.estimate()?;
                read.label += &format!(
                    ", partitions={}, partitions_skipped={}",
                    estimate.partitions, estimate.partitions_skipped
                );
                if !filters.is_empty() {
                    let filters: Vec<_> =
                        filters.iter().map(|filter| filter.human_display().to_string()).collect();
                    read.label += &format!(", filter={}", filters.join(" AND "));
                    read.rows = Precision::Inexact(estimate.rows as usize).min(&self.rows).to_inexact();
                }
                read.label += &table.shown_order;
                read.table = table.shown_order.is_empty().then(|| scan.clone());
                Arc::new(opener(scan))
            }
            Origin::Stream(changes) => Arc::new(opener(self.narrowed(changes, &mut read.picks)?)),
            Origin::Range(changes) => Arc::new(opener(self.narrowed(changes, &mut read.picks)?)),
            Origin::Feed(feed) => {
                Arc::new(opener(feed.clone().columns(&self.select(&mut read.picks, width - CHANGE_COLUMNS))?))
            }
            Origin::Batches(batches) => {
                let batches = Arc::clone(batches);
                Arc::new(move |count| {
                    let share =
                        |first| Vec::from_iter(batches.iter().skip(first).step_by(count).cloned().map(Ok));
                    (0..count).map(|first| Box::new(share(first).into_iter()) as Share).collect()
                })
            }
            Origin::External(all) => {
                let (files, columns) = (all.narrowed(filters)?, projection.to_vec());
                let (count, skipped) = (all.file_count(), all.file_count() - files.file_count());
                read.label += &format!(", files={count}, files_skipped={skipped}");
                (read.rows, read.picks) =
                    (Precision::Inexact(files.estimated_rows()), (0..columns.len()).collect());
                Arc::new(move |count| (0..count).map(|first| files.share(&columns, first, count)).collect())
            }
            Origin::Awaited => Arc::new(|_| Vec::new()),
            Origin::Spooled(open) => Arc::clone(open),
            &Origin::Numbers(rows) => {
                let schema = Arc::clone(&self.schema);
                Arc::new(move |count| {
                    (0..count).map(|first| numbers(Arc::clone(&schema), rows, first, count)).collect()
                })
            }
        };
        Ok(read)
    }

    fn narrowed<End: Clone>(&self, changes: &Changes<End>, picks: &mut [usize]) -> Result<Changes<End>> {
        let width = self.schema.fields().len();
        let has_text_ids =
            picks.contains(&(width - 1)) && self.schema.field(width - 1).data_type().is_string();
        let changes = changes.clone().columns(&self.select(picks, width - CHANGE_COLUMNS))?;
        Ok(if has_text_ids { changes.with_text_row_ids() } else { changes })
    }

    /// The names of those `picks` that are among the first `stored` columns. The picks then point into a batch of
    /// just those, followed by all the later columns.
    fn select(&self, picks: &mut [usize], stored: usize) -> Vec<&str> {
        let names: Vec<_> = picks
            .iter()
            .filter(|at| **at < stored)
            .map(|at| self.schema.field(*at).name().as_str())
            .collect();
        let mut next = 0..;
        for pick in picks {
            *pick = pick
                .checked_sub(stored)
                .map_or_else(|| next.next().unwrap_or(0), |later| names.len() + later);
        }
        names
    }
}

/// Alone, a read keeps its order and uses the engine's own threads.
fn opener(read: impl IntoIterator<IntoIter = firndb::Batches> + Clone) -> impl Fn(usize) -> Vec<Share> {
    move |count| {
        let batches = read.clone().into_iter();
        let shares = if count == 1 { vec![batches] } else { batches.split(count) };
        shares.into_iter().map(|share| Box::new(share.map(|batch| Ok(batch?))) as Share).collect()
    }
}

fn numbers(schema: SchemaRef, rows: usize, first: usize, shares: usize) -> Share {
    Box::new((0..rows).step_by(BATCH_ROWS).skip(first).step_by(shares).map(move |start| {
        let numbers =
            Int64Array::from_iter_values(start as i64..rows.min(start.saturating_add(BATCH_ROWS)) as i64);
        Ok(RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(numbers)])?)
    }))
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(Statistics::new_unknown(&self.schema).with_num_rows(self.rows))
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match (&self.origin, filters::translate(filter, &self.schema)) {
            (Origin::Table(table), Some(filter)) if table.scan.clone().filter(filter.clone()).is_ok() => {
                TableProviderFilterPushDown::Exact
            }
            (Origin::External(files), _) if files.can_narrow_by(filter) => {
                TableProviderFilterPushDown::Inexact
            }
            (Origin::Awaited, _) => TableProviderFilterPushDown::Inexact,
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let projection =
            projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let (schema, read) = (Arc::new(self.schema.project(&projection)?), self.read(&projection, filters)?);
        Ok(Arc::new(ReadExec::new(schema, read, limit, session.config().target_partitions())))
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}
