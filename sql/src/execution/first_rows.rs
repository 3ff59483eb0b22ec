//! ORDER BY with LIMIT, at the cost of the rows that it gives.
//!
//! The scan under the sort is narrowed to its first rows in the order of an index, and the sort itself stays as it was.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, Sort, SortExpr};
use firndb_query::providers::{OrderedColumn, Provider, column_under};

use crate::Result;

/// The same plan, which is already optimised, with ordered scans where indexes allow them.
pub(super) fn follow_indexes(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_down_with_subqueries(|step| {
        let LogicalPlan::Sort(sort) = step else { return Ok(Transformed::no(step)) };
        let columns = places(sort.expr.iter().map(|key| &key.expr), sort.input.schema());
        let input =
            sort.fetch.zip(columns).and_then(|(rows, at)| narrowed(&sort.input, &at, &sort.expr, rows));
        Ok(match input {
            Some(input) => Transformed::yes(LogicalPlan::Sort(Sort { input, ..sort })),
            None => Transformed::no(LogicalPlan::Sort(sort)),
        })
    });
    Ok(rewritten?.data)
}

/// The place of the column that each expression gives, if all are just columns.
fn places<'a>(exprs: impl Iterator<Item = &'a Expr>, schema: &DFSchema) -> Option<Vec<usize>> {
    let place = |column: Column| schema.maybe_index_of_column(&column);
    exprs.map(|expr| column_under(expr, schema).and_then(place)).collect()
}

/// The plan with only its first `rows`, where the `keys` are the columns at the places `at`. Any step that drops rows,
/// such as a filter that the scan didn't take, rules that out.
#[recursive::recursive]
fn narrowed(plan: &LogicalPlan, at: &[usize], keys: &[SortExpr], rows: usize) -> Option<Arc<LogicalPlan>> {
    let mut step = plan.clone();
    match &mut step {
        LogicalPlan::Projection(projection) if !projection.expr.iter().any(Expr::is_volatile) => {
            let below = places(at.iter().map(|at| &projection.expr[*at]), projection.input.schema())?;
            projection.input = narrowed(&projection.input, &below, keys, rows)?;
        }
        LogicalPlan::SubqueryAlias(alias) => alias.input = narrowed(&alias.input, at, keys, rows)?,
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
            let column = |(at, key): (&usize, &SortExpr)| OrderedColumn {
                name: plan.schema().field(*at).name().clone(),
                is_ascending: key.asc,
                nulls_first: key.nulls_first,
            };
            let order: Vec<_> = at.iter().zip(keys).map(column).collect();
            let first = Provider::of_scan(scan)?.first_rows(&order, &scan.filters, rows)?;
            scan.source = provider_as_source(Arc::new(first));
        }
        _ => return None,
    }
    Some(Arc::new(step))
}
