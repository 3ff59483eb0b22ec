//! The engine's calls for streams, for a stream on anything: a table, a view, a stage or an external table.
//!
//! The engine decides where each read starts and ends, and moves the offsets. This only works out the rows.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use firndb::layer::NameMatch;
use firndb::{
    ACTION_COLUMN, Changes, IS_UPDATE_COLUMN, Name, ObjectKind, ROW_ID_COLUMN, Snapshot, StreamInfo,
    StreamOptions, Token, Transaction,
};
use firndb_query::binder::{Binder, Visibility, unknown_column};

use super::Connection;
use crate::Result;
use crate::execution::{Executor, Rows};
use crate::statements::kinds::streams::NewStream;

const METADATA_COLUMNS: [&str; 3] = [ACTION_COLUMN, IS_UPDATE_COLUMN, ROW_ID_COLUMN];

/// Streams on any source. Each call is the engine's of the same name, on the snapshot or transaction that it is given. The
/// engine's own `acknowledge`, `has_data`, `wait_for_data` and `wait_for_data_after` take any stream as they are.
impl Connection {
    /// Creates a stream on a table, a view, an external table or, if none of those has the name, a stage.
    pub fn create_stream_with(
        &self,
        transaction: &mut Transaction,
        name: impl Into<Name>,
        source: impl Into<Name>,
        options: StreamOptions,
    ) -> Result<()> {
        let (name, source) = (name.into(), source.into());
        let found =
            transaction.find(&source)?.or_else(|| transaction.object(ObjectKind::Stage, &source).ok());
        let Some(found) = found else { return Ok(transaction.create_stream_with(name, source, options)?) };
        let binder = Binder::without_statement(&self.session, transaction);
        transaction.atomically(|transaction| NewStream::on(found, options).create(binder, transaction, &name))
    }

    /// The changes from a stream's offset to the snapshot.
    pub fn read_stream(&self, snapshot: &Snapshot, stream: impl Into<Name>) -> Result<StreamChanges> {
        self.changes_of(&snapshot.stream(stream)?)
    }

    /// The changes from a stream's offset, up to the commit that brings those of one of its tables to about `rows`
    /// rows.
    pub fn read_stream_up_to(
        &self,
        snapshot: &Snapshot,
        stream: impl Into<Name>,
        rows: u64,
    ) -> Result<StreamChanges> {
        self.changes_of(&snapshot.stream(stream)?.up_to(rows)?)
    }

    /// The changes that follow an earlier read, wherever the stream's offset is.
    pub fn read_stream_after(&self, snapshot: &Snapshot, token: &Token) -> Result<StreamChanges> {
        self.changes_of(&snapshot.stream_after(token)?)
    }

    /// Reads a stream, and moves its offset past those changes when the transaction commits.
    pub fn consume(&self, transaction: &mut Transaction, stream: impl Into<Name>) -> Result<StreamChanges> {
        self.consume_up_to(transaction, stream, u64::MAX)
    }

    /// Consumes only as far as [`read_stream_up_to`](Self::read_stream_up_to) reads.
    pub fn consume_up_to(
        &self,
        transaction: &mut Transaction,
        stream: impl Into<Name>,
        rows: u64,
    ) -> Result<StreamChanges> {
        let changes = self.read_stream_up_to(transaction, stream, rows)?;
        transaction.acknowledge(&changes.token())?;
        Ok(changes)
    }

    pub(super) fn changes_of(&self, stream: &StreamInfo) -> Result<StreamChanges> {
        if stream.source().is_none_or(|source| source.kind() == ObjectKind::Table) {
            let changes = stream.changes()?;
            return Ok(StreamChanges { token: changes.token(), rows: Origin::Table(changes) });
        }
        let mut binder = Binder::without_statement(&self.session, stream.snapshot());
        let mut relation = binder.stream(stream)?;
        // An update's DELETE comes directly before its INSERT.
        let column = |name| relation.attributes.iter().rfind(|attribute| attribute.name == name);
        let order = [ROW_ID_COLUMN, ACTION_COLUMN].into_iter().filter_map(column);
        let order: Vec<_> = order.map(|attribute| attribute.value.expr.clone().sort(true, false)).collect();
        relation.plan = LogicalPlanBuilder::from(relation.plan).sort(order)?.build()?;
        relation.attributes.retain(|attribute| attribute.visibility != Visibility::Hidden);
        let (plan, schema) = binder.output(relation)?;
        let (executor, columns) = (self.session.executor.clone(), (0..schema.fields().len()).collect());
        Ok(StreamChanges {
            token: stream.token()?,
            rows: Origin::Query(Box::new(Query { executor, plan, schema, columns })),
        })
    }
}

/// A read of a stream, yet to start. Narrow it, then iterate over it.
///
/// As in the engine's [`Changes`], a batch has the source's columns and then those of the metadata, and an update's two rows
/// follow one another in one batch. Unless the stream is on a table, its row IDs are always text.
#[derive(Clone)]
pub struct StreamChanges {
    token: Token,
    rows: Origin,
}

#[derive(Clone)]
enum Origin {
    Table(Changes),
    Query(Box<Query>),
}

#[derive(Clone)]
struct Query {
    executor: Executor,
    plan: LogicalPlan,
    schema: SchemaRef,
    /// The columns of `schema` that are wanted.
    columns: Vec<usize>,
}

impl StreamChanges {
    /// Stands for the end of this read. Once its rows are safe elsewhere, give it to
    /// [`Database::acknowledge`](firndb::Database::acknowledge).
    pub fn token(&self) -> Token {
        self.token
    }

    /// Reads only these of the source's columns, in this order, and the metadata. The rows stay the same.
    pub fn columns(self, names: &[&str]) -> Result<Self> {
        let rows = match self.rows {
            Origin::Table(changes) => Origin::Table(changes.columns(names)?),
            Origin::Query(mut query) => {
                let fields =
                    query.schema.fields().iter().enumerate().map(|(at, field)| (field.name().as_str(), at));
                let (metadata, own): (Vec<_>, Vec<_>) =
                    fields.partition(|(name, _)| METADATA_COLUMNS.contains(name));
                let place = |name: &&str| match NameMatch::find(name, own.iter().copied()) {
                    NameMatch::One(at) => Ok(at),
                    _ => Err(unknown_column(&[(*name).to_owned()])),
                };
                let metadata = metadata.into_iter().map(|(_, at)| Ok(at));
                query.columns = names.iter().map(place).chain(metadata).collect::<Result<_>>()?;
                Origin::Query(query)
            }
        };
        Ok(Self { rows, ..self })
    }

    /// Gives a table's row IDs as SQL shows them, in 40 hexadecimal digits, instead of as 64-bit numbers.
    #[must_use]
    pub fn with_text_row_ids(self) -> Self {
        match self.rows {
            Origin::Table(changes) => Self { rows: Origin::Table(changes.with_text_row_ids()), ..self },
            Origin::Query(_) => self,
        }
    }

    /// The schema of its batches.
    pub fn schema(&self) -> SchemaRef {
        match &self.rows {
            Origin::Table(changes) => changes.schema(),
            Origin::Query(query) => {
                let fields: Vec<_> = query.columns.iter().map(|at| query.schema.field(*at).clone()).collect();
                Arc::new(arrow::datatypes::Schema::new(fields))
            }
        }
    }
}

/// The items are the engine's, so that the batches can go straight into `append` or `apply_changes`.
impl IntoIterator for StreamChanges {
    type Item = firndb::Result<RecordBatch>;
    type IntoIter = Box<dyn Iterator<Item = Self::Item> + Send>;

    fn into_iter(self) -> Self::IntoIter {
        let Query { executor, plan, schema, columns } = match self.rows {
            Origin::Table(changes) => return Box::new(changes.into_iter()),
            Origin::Query(query) => *query,
        };
        executor.start_statement();
        match Rows::of_plan(&executor, plan, schema) {
            Ok(rows) => Box::new(keeping_updates_whole(rows).map(move |batch| Ok(batch?.project(&columns)?))),
            Err(error) => Box::new(std::iter::once(Err(error.into()))),
        }
    }
}

/// Cuts the rows into batches so that the two rows of an update are always in one batch.
fn keeping_updates_whole(rows: Rows) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut held = RecordBatch::new_empty(rows.schema());
    rows.map(move |batch| {
        let batch = concat_batches(held.schema_ref(), [&held, &batch?])?;
        let ready = batch.num_rows() - usize::from(ends_inside_update(&batch) == Some(true));
        held = batch.slice(ready, batch.num_rows() - ready);
        Ok(batch.slice(0, ready))
    })
}

fn ends_inside_update(batch: &RecordBatch) -> Option<bool> {
    let last = batch.num_rows().checked_sub(1)?;
    let action = batch.column_by_name(ACTION_COLUMN)?.as_string_opt::<i32>()?.value(last);
    Some(action == "DELETE" && batch.column_by_name(IS_UPDATE_COLUMN)?.as_boolean_opt()?.value(last))
}

impl fmt::Debug for StreamChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamChanges").field("token", &self.token).finish_non_exhaustive()
    }
}
