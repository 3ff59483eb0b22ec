//! Estimates for the planner: how many of a provider's rows pass some conditions, and how many values a column has.
//!
//! Declared keys and the log's summaries answer where they can. The rest comes from a sample of about a thousand rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, filter_record_batch, take_record_batch};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, plan_datafusion_err};
use datafusion::logical_expr::Expr;
use firndb::layer::planning::{column_statistics, sample};
use parking_lot::Mutex;

use super::order::fixed_column;
use super::{Origin, Provider, TableRead, filters};
use crate::Result;
use crate::values::evaluate;

const DRAWS: usize = 1024;
/// With so many rows for each value of its range, a column is taken to have all those values.
const ROWS_OF_A_FULL_RANGE: f64 = 8.0;

/// The estimates that have been made of one provider. A plan is estimated more than once.
#[derive(Default)]
pub(super) struct Learned {
    passing: Mutex<HashMap<Vec<Expr>, Option<f64>>>,
    distinct: Mutex<HashMap<String, Option<f64>>>,
}

impl Provider {
    /// Whether its size is known. That of a table which is sought isn't, until its rows have been looked up.
    pub fn has_estimates(&self) -> bool {
        let is_sought = matches!(&self.origin, Origin::Table(table) if table.is_sought);
        self.rows.get_value().is_some() && !is_sought
    }

    /// About how many rows meet all the conditions, if a sample can tell. They may be neither volatile nor subqueries.
    pub fn rows_passing(&self, conditions: &[Expr]) -> Option<f64> {
        if conditions.is_empty() {
            return Some(self.estimated_rows() as f64);
        }
        let mut known = self.learned.passing.lock();
        // A condition that fails on the sample is left for the query to report.
        *known.entry(conditions.to_vec()).or_insert_with(|| self.count_passing(conditions).ok().flatten())
    }

    /// About how many distinct values a column has in all the rows.
    pub fn distinct_values(&self, column: &str) -> Option<f64> {
        let mut known = self.learned.distinct.lock();
        *known.entry(column.to_owned()).or_insert_with(|| self.count_distinct(column).ok().flatten())
    }

    /// The table, unless the read is already narrowed to a few rows, which a sample would cost more than.
    fn whole_table(&self) -> Option<&TableRead> {
        let Origin::Table(table) = &self.origin else { return None };
        (!table.is_looked_up && table.shown_order.is_empty()).then_some(table)
    }

    fn count_passing(&self, conditions: &[Expr]) -> Result<Option<f64>> {
        let fixed: Vec<_> = conditions.iter().filter_map(fixed_column).collect();
        let is_fixed = |key: &Vec<String>| key.iter().all(|name| fixed.contains(&name.as_str()));
        if self.whole_table().is_some_and(|table| table.keys.iter().any(is_fixed)) {
            return Ok(Some(1.0));
        }
        let mut columns: Vec<_> =
            conditions.iter().flat_map(Expr::column_refs).map(|column| column.name.as_str()).collect();
        columns.sort_unstable();
        columns.dedup();
        let Some((mut rows, weight)) = self.sampled(&columns, conditions, 1)? else { return Ok(None) };
        for condition in conditions {
            let passes = evaluate(&unqualified(condition.clone())?, &rows)?;
            let passes = passes.as_boolean_opt().ok_or_else(|| plan_datafusion_err!("not a condition"))?;
            rows = filter_record_batch(&rows, passes)?;
        }
        // Rows may pass though none of the sample does.
        Ok(Some((rows.num_rows() as f64).max(0.5) * weight))
    }

    fn count_distinct(&self, column: &str) -> Result<Option<f64>> {
        let mut most = self.estimated_rows() as f64;
        if let Some(table) = self.whole_table() {
            let summary = column_statistics(&table.scan, column)?;
            let present = most * (1.0 - summary.nulls as f64 / summary.rows.max(1) as f64);
            let range = summary.range.map(|(least, greatest)| greatest.abs_diff(least) as f64 + 1.0);
            most = range.map_or(present, |range| range.min(present));
            let is_whole_number = self.schema.field_with_name(column)?.data_type().is_integer();
            let is_key = summary.is_increasing || table.keys.iter().any(|key| *key == [column]);
            if is_key || (is_whole_number && most * ROWS_OF_A_FULL_RANGE <= present) {
                return Ok(Some(most));
            }
        }
        let Some((rows, weight)) = self.sampled(&[column], &[], 2)? else { return Ok(None) };
        Ok(Some(distinct_in(rows.column(0), weight)?.min(most)))
    }

    /// Runs of `run` rows, and how many each row stands for. Those that fail the conditions may be left out.
    fn sampled(
        &self,
        columns: &[&str],
        conditions: &[Expr],
        run: usize,
    ) -> Result<Option<(RecordBatch, f64)>> {
        if let Some(table) = self.whole_table() {
            let mut scan = table.scan.clone().columns(columns)?;
            for filter in conditions.iter().filter_map(|it| filters::translate(it, &self.schema)) {
                scan = scan.clone().filter(filter).unwrap_or(scan);
            }
            let sample = sample(&scan, DRAWS, run)?;
            return Ok(Some((sample.rows, sample.weight)));
        }
        let Origin::Batches(batches) = &self.origin else { return Ok(None) };
        let places = columns.iter().map(|name| self.schema.index_of(name)).collect::<Result<Vec<_>, _>>()?;
        let (schema, stride) = (Arc::new(self.schema.project(&places)?), self.estimated_rows() / DRAWS);
        let (stride, mut first, mut drawn) = (stride.max(run), 0, Vec::new());
        for batch in batches.iter() {
            let rows = (first..batch.num_rows()).step_by(stride).flat_map(|start| start..start + run);
            let rows = UInt32Array::from_iter_values(rows.map(|row| row.min(batch.num_rows() - 1) as u32));
            first = (first + stride - batch.num_rows() % stride) % stride;
            drawn.push(take_record_batch(&batch.project(&places)?, &rows)?);
        }
        Ok(Some((concat_batches(&schema, &drawn)?, stride as f64 / run as f64)))
    }
}

fn unqualified(expr: Expr) -> Result<Expr> {
    let renamed = expr.transform_up(|node| match node {
        Expr::Column(column) => Ok(Transformed::yes(Expr::Column(Column::new_unqualified(column.name)))),
        other => Ok(Transformed::no(other)),
    });
    Ok(renamed?.data)
}

/// The distinct values of a column, from pairs of neighbouring ones that each stand for `weight` rows.
fn distinct_in(pairs: &ArrayRef, weight: f64) -> Result<f64> {
    let mut hashes = vec![0; pairs.len()];
    create_hashes([pairs], &RandomState::default(), &mut hashes)?;
    let step = if weight > 1.0 { 2 } else { 1 };
    let mut counts: HashMap<u64, usize> = HashMap::new();
    for row in (0..pairs.len()).step_by(step).filter(|row| pairs.is_valid(*row)) {
        *counts.entry(hashes[row]).or_default() += 1;
    }
    let (seen, drawn) = (counts.len() as f64, counts.values().sum::<usize>() as f64);
    if step == 1 || counts.is_empty() {
        return Ok(seen);
    }
    // The estimator of Haas and Stokes: the more values were drawn only once, the more were never drawn.
    let lone = counts.values().filter(|count| **count == 1).count() as f64;
    let scattered = drawn * seen / (drawn - lone + lone / (2.0 * weight));
    // Scattered draws miss repeats that lie together. But there are no more values than changes between neighbours.
    let changes = hashes.as_chunks::<2>().0.iter().filter(|[first, second]| first != second).count();
    Ok(scattered.min((changes as f64 * 2.0 * weight).max(seen)))
}
