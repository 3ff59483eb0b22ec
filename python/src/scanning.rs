//! A read of a table, with its columns, its filter, its order and its limit.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::UInt64Type;
use firndb::{Scan, TableInfo};
use firndb_sql::Connection;
use firndb_sql::layer::conditions::{row_ids_where, rows_where};

use crate::error::Result;
use crate::interrupt;
use crate::replay::Batches;
use crate::rows::Rows;
use crate::selection::{Where, borrowed};

/// The columns to order by, whether to reverse that, and how many rows to give at most.
pub(crate) type Order = (Option<Vec<String>>, bool, Option<usize>);

pub(crate) fn scan(
    table: &TableInfo,
    columns: Option<&[&str]>,
    condition: Option<Where>,
    (order, is_reversed, limit): Order,
    connect: impl Fn() -> Result<Connection>,
) -> Result<Rows> {
    let mut scan = table.scan();
    if let Some(order) = &order {
        scan = scan.order_by(&borrowed(order))?;
    }
    if is_reversed {
        scan = scan.reversed();
    }
    if let Some(columns) = columns {
        scan = scan.columns(columns)?;
    }
    let most = limit.unwrap_or(usize::MAX);
    let (scan, count) = match condition {
        None => (scan, Some(table.rows())),
        Some(Where::Filter(filter)) => (scan.filter(filter)?, None),
        Some(Where::Sql(text, parameters)) if order.is_none() => {
            let rows = rows_where(&connect()?, table, columns, &text, &parameters)?;
            let (schema, start) = (rows.schema(), move || rows.clone().into_iter().map(|batch| Ok(batch?)));
            return Ok(Rows::computed(schema, move || limited(start(), most)));
        }
        // SQL gives rows in no order, so it only says which rows of the ordered scan to keep.
        Some(Where::Sql(text, parameters)) => {
            let mut ids = HashSet::new();
            for batch in row_ids_where(&connect()?, table, &text, &parameters)? {
                ids.extend(batch?.column(0).as_primitive::<UInt64Type>().values().iter().copied());
            }
            let (most, ids) = (most.min(ids.len()), Arc::new(ids));
            return Ok(Rows::computed(scan.schema(), move || {
                limited(among(scan.clone(), Arc::clone(&ids)), most)
            }));
        }
    };
    Ok(match limit {
        // Polars must not push its filters into this scan, where they would come before the limit.
        Some(limit) => Rows::repeatable(scan.schema(), scan.limit(limit)),
        None => Rows::of_scan(scan, count),
    })
}

/// The rows of a scan that have these IDs.
fn among(scan: Scan, ids: Arc<HashSet<u64>>) -> impl Iterator<Item = Result<RecordBatch>> {
    scan.with_row_ids().into_iter().map(move |batch| {
        interrupt::check()?;
        let mut batch = batch?;
        let own = batch.remove_column(batch.num_columns() - 1);
        let is_wanted = BooleanArray::from_unary(own.as_primitive::<UInt64Type>(), |id| ids.contains(&id));
        Ok(filter_record_batch(&batch, &is_wanted)?)
    })
}

fn limited(
    mut batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    mut left: usize,
) -> Batches {
    Box::new(std::iter::from_fn(move || {
        let batch = if left == 0 { None } else { batches.next() }?;
        Some(batch.map(|batch| {
            let kept = left.min(batch.num_rows());
            left -= kept;
            batch.slice(0, kept)
        }))
    }))
}
