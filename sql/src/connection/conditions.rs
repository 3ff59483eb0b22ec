//! A condition in SQL as the filter of a program's own scan or write.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use firndb::{Scan, TableInfo};
use firndb_query::binder::{Binder, Input};
use firndb_query::providers::Provider;
use firndb_query::syntax::{Source, Stack};
use sqlparser::tokenizer::Token;

use super::Connection;
use crate::Result;
use crate::execution::{Executor, Rows};

/// The rows of a table for which `condition`, the text that would follow WHERE, is true. They have the table's own types.
///
/// Only `columns` are given, if there are any, and `parameters` are the values of the condition's `?` marks.
pub fn rows_where(
    connection: &Connection,
    table: &TableInfo,
    columns: Option<&[&str]>,
    condition: &str,
    parameters: &[ScalarValue],
) -> Result<MatchingRows> {
    let scan = columns.map_or_else(|| Ok(table.scan()), |names| table.scan().columns(names))?;
    let (all, wanted) = (table.schema(), scan.schema());
    let places = wanted.fields().iter().map(|field| all.index_of(field.name()));
    let places = places.collect::<Result<Vec<_>, _>>()?;
    matching(connection, table, &scan, &places, condition, parameters)
}

/// As [`rows_where`], with only a column of row IDs, for [`edit_rows`](firndb::Transaction::edit_rows).
pub fn row_ids_where(
    connection: &Connection,
    table: &TableInfo,
    condition: &str,
    parameters: &[ScalarValue],
) -> Result<MatchingRows> {
    let scan = table.scan().columns(&[])?.with_row_ids();
    matching(connection, table, &scan, &[table.schema().fields().len()], condition, parameters)
}

/// `places` count the table's columns and then the row ID. `like` is a scan that gives the same columns.
fn matching(
    connection: &Connection,
    table: &TableInfo,
    like: &Scan,
    places: &[usize],
    condition: &str,
    parameters: &[ScalarValue],
) -> Result<MatchingRows> {
    let source = Source::stored(condition)?;
    let plan = source.stack.run(|| -> Result<LogicalPlan> {
        let mut parser = source.parser();
        let condition = parser.parse_expr()?;
        if parser.peek_token_ref().token != Token::EOF {
            return Ok(parser.expected("the end of the condition", parser.peek_token())?);
        }
        let mut binder =
            Binder::new(&connection.session, table.snapshot(), Input { source: &source, parameters });
        let name = table.name();
        let rows = binder.read(name.object(), Provider::of_table(table).sought())?.named(name.parts());
        let columns = &rows.attributes[..rows.attributes.len() - 1];
        let condition = binder.with_columns(columns, |binder| binder.plain_condition(&condition, "WHERE"))?;
        let outputs: Vec<_> = rows.outputs().collect();
        let wanted = places.iter().map(|at| outputs[*at].clone());
        Ok(binder.project(rows.filtered(Some(condition))?.plan, wanted)?.plan)
    })?;
    let (executor, schema) = (connection.session.executor.clone(), like.schema());
    Ok(MatchingRows { executor, plan: Arc::new(plan), schema, stack: source.stack })
}

/// A read of the rows that meet a condition, yet to start. It keeps its snapshot, and each copy reads them anew.
#[derive(Clone)]
pub struct MatchingRows {
    executor: Executor,
    plan: Arc<LogicalPlan>,
    schema: SchemaRef,
    stack: Stack,
}

impl MatchingRows {
    /// The schema of its batches.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}

/// The items are the engine's, so that the batches can go straight into its writes.
impl IntoIterator for MatchingRows {
    type Item = firndb::Result<RecordBatch>;
    type IntoIter = Box<dyn Iterator<Item = Self::Item> + Send>;

    fn into_iter(self) -> Self::IntoIter {
        let Self { executor, plan, schema, stack } = self;
        executor.start_statement();
        match stack.run(|| Rows::of_plan(&executor, Arc::unwrap_or_clone(plan), schema)) {
            Ok(rows) => Box::new(rows.map(|batch| Ok(batch?))),
            Err(error) => Box::new(std::iter::once(Err(error.into()))),
        }
    }
}

impl fmt::Debug for MatchingRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MatchingRows").field("schema", &self.schema).finish_non_exhaustive()
    }
}
