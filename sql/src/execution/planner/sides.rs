//! Which side of each join is held in memory. DataFusion holds the left one.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::{Aggregate, Expr, Join, JoinType, LogicalPlan, Projection};

use super::estimate::{Estimate, rows_of};
use super::order::between;
use super::{Planned, with_planned_inputs};

/// A semi or anti join loses the repeats of its subquery's keys first, if it would go through so many pairs for each row.
const MOST_PAIRS_PER_ROW: f64 = 4.0;

/// The plan with the smaller side of each join on the left. `largest` grows to the rows of the largest such side.
#[recursive::recursive]
pub(super) fn chosen(plan: LogicalPlan, largest: &mut f64) -> Result<Planned> {
    let (plan, inputs) = with_planned_inputs(plan, |input| chosen(input, largest))?;
    let estimate = Estimate::of(&plan, &inputs);
    let (LogicalPlan::Join(join), [left, right]) = (&plan, &inputs[..]) else { return Ok((plan, estimate)) };
    let (join, right_rows) = without_repeats(join.clone(), left, right)?;
    *largest = largest.max(left.rows.min(right_rows));
    Ok((if right_rows < left.rows { swapped(join)? } else { LogicalPlan::Join(join) }, estimate))
}

/// The join, and the rows of its right side, which may now be the distinct keys alone.
fn without_repeats(mut join: Join, left: &Estimate, right: &Estimate) -> Result<(Join, f64)> {
    let asks_for_any = matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark);
    if !asks_for_any
        || join.filter.is_some()
        || join.on.is_empty()
        || join.on.iter().any(|(_, key)| key.is_volatile())
        || rows_of(&join, JoinType::Inner, left, right) <= MOST_PAIRS_PER_ROW * (left.rows + right.rows)
    {
        return Ok((join, right.rows));
    }
    let is_key = |column: &_| join.on.iter().any(|(_, key)| key.column_refs().contains(column));
    let keys = join.right.schema().columns().into_iter().filter(is_key).map(Expr::Column).collect();
    let distinct = LogicalPlan::Aggregate(Aggregate::try_new(Arc::clone(&join.right), keys, Vec::new())?);
    let rows = Estimate::of(&distinct, std::slice::from_ref(right)).rows;
    join.right = Arc::new(distinct);
    Ok((join, rows))
}

/// The same rows and columns from the join of the right side with the left, if that can be had.
fn swapped(join: Join) -> Result<LogicalPlan> {
    // DataFusion has NOT IN's rules for NULL on the other side only in an anti join.
    if join.null_aware && join.join_type != JoinType::LeftAnti {
        return Ok(LogicalPlan::Join(join));
    }
    let on = join.on.iter().map(|(left, right)| (right.clone(), left.clone())).collect();
    let mirror = Join { on, join_type: join.join_type.swap(), ..join.clone() };
    let mirror = between([Arc::clone(&join.right), Arc::clone(&join.left)], mirror)?;
    let (columns, given) = (join.schema.columns(), mirror.schema.columns());
    Ok(if columns == given {
        LogicalPlan::Join(mirror)
    } else if columns.iter().all(|column| given.contains(column)) {
        let exprs = columns.into_iter().map(Expr::Column).collect();
        LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(LogicalPlan::Join(mirror)))?)
    } else {
        LogicalPlan::Join(join)
    })
}
