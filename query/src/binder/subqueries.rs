//! Subqueries, put into the shapes and places in which DataFusion can turn them into joins.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::{
    Aggregate, Expr, FetchType, JoinType, LogicalPlan, SkipType, SortExpr, Subquery, lit,
};
use sqlparser::ast;

use super::from::subquery;
use super::{Binder, Relation, join_on};
use crate::Result;
use crate::error::subquery_rows;
use crate::providers::marked_cte;
use crate::values::{Kernel, Value, subquery_of};

/// The subquery that this very node holds, if it must become a join. An uncorrelated subquery that stands for a value
/// needn't.
fn joined_subquery(expr: &Expr) -> Option<&Subquery> {
    let is_value = matches!(expr, Expr::ScalarSubquery(_));
    subquery_of(expr).filter(|subquery| !is_value || !subquery.outer_ref_columns.is_empty())
}

/// Whether the plan has all the columns that the expression reads, those in its subqueries too.
fn can_work_out(plan: &LogicalPlan, expr: &Expr) -> bool {
    let lacks = |expr: &Expr| match expr {
        Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => !plan.schema().has_column(column),
        _ => false,
    };
    let inside = |expr: &Expr| joined_subquery(expr).is_some_and(|it| it.outer_ref_columns.iter().any(lacks));
    expr.exists(|expr| Ok(lacks(expr) || inside(expr))).is_ok_and(|is_lacking| !is_lacking)
}

/// Takes `[ORDER BY …] LIMIT 1` apart into its rows, the value wanted of the first, and the order.
fn first_row(plan: &LogicalPlan, value: &Expr) -> Option<(LogicalPlan, Expr, Vec<SortExpr>)> {
    let LogicalPlan::Limit(limit) = plan else { return None };
    let (Ok(SkipType::Literal(0)), Ok(FetchType::Literal(Some(1)))) =
        (limit.get_skip_type(), limit.get_fetch_type())
    else {
        return None;
    };
    let (below, shown) = match (&*limit.input, limit.input.inputs().as_slice()) {
        (LogicalPlan::Projection(items), [below @ LogicalPlan::Sort(_)]) => {
            (*below, items.expr.first()?.clone().unalias())
        }
        (input, _) => (input, value.clone()),
    };
    Some(match below {
        LogicalPlan::Sort(sort) => (LogicalPlan::clone(&sort.input), shown, sort.expr.clone()),
        rows => (rows.clone(), shown, Vec::new()),
    })
}

/// DataFusion knows no bound on the rows of a marked CTE, so the marks are left out.
fn has_one_row_at_most(plan: &LogicalPlan) -> Result<bool> {
    let unmarked = plan.clone().transform_up(|step| match marked_cte(&step) {
        Some(marked) => Ok(Transformed::yes(LogicalPlan::clone(&marked.cte))),
        None => Ok(Transformed::no(step)),
    });
    Ok(unmarked?.data.max_rows().is_some_and(|rows| rows <= 1))
}

impl Binder<'_> {
    /// A subquery that stands for a value. DataFusion joins a correlated one only if it is an aggregate.
    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Value> {
        let (plan, value) = self.single_column(query)?;
        let is_correlated = !plan.all_out_ref_exprs().is_empty();
        if is_correlated && let Some((rows, shown, order)) = first_row(&plan, &value.expr) {
            return Ok(Value::new(self.aggregated(rows, first_value(shown, order))?, value.ty));
        }
        // The rules for changes need a join here too, and a join doesn't check that there is only one row.
        if !(is_correlated || self.tracking.is_some()) || has_one_row_at_most(&plan)? {
            let column = self.project(plan, [("value".to_owned(), value.clone())])?;
            return Ok(Value::new(Expr::ScalarSubquery(subquery(column.plan)?), value.ty));
        }
        // The count is checked outside, so that duplicates which no row asks for do no harm.
        let first = self.aggregated(plan.clone(), first_value(value.expr, Vec::new()))?;
        let count = self.aggregated(plan, count_udaf().call(vec![lit(1)]))?;
        Ok(Kernel::call("only_row", [first, count], value.ty, |arrays| {
            if arrays[1].as_primitive::<Int64Type>().iter().flatten().any(|rows| rows > 1) {
                return Err(subquery_rows());
            }
            Ok(Arc::clone(&arrays[0]))
        }))
    }

    fn aggregated(&mut self, rows: LogicalPlan, call: Expr) -> Result<Expr> {
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(rows), Vec::new(), vec![call])?);
        let columns = plan.schema().columns().into_iter();
        let named: Vec<_> =
            columns.map(|column| Expr::Column(column).alias(self.fresh("value").name)).collect();
        let plan = datafusion::logical_expr::Projection::try_new(named, Arc::new(plan))?;
        Ok(Expr::ScalarSubquery(subquery(LogicalPlan::Projection(plan))?))
    }

    /// Makes columns of the plan out of those subqueries of `expr` that need nothing else.
    pub(super) fn hoist_subqueries(&mut self, mut plan: LogicalPlan, expr: &mut Expr) -> Result<LogicalPlan> {
        let hoist = |expr: Expr| {
            if joined_subquery(&expr).is_none() || !can_work_out(&plan, &expr) {
                return Ok(Transformed::no(expr));
            }
            let (extended, mut columns) = self.extend(std::mem::take(&mut plan), vec![expr])?;
            plan = extended;
            Ok(Transformed::new(columns.pop().unwrap_or_default(), true, TreeNodeRecursion::Jump))
        };
        *expr = std::mem::take(expr).transform_down(hoist)?.data;
        Ok(plan)
    }

    /// A join whose condition may hold subqueries.
    pub fn join_where(
        &mut self,
        mut left: Relation,
        kind: JoinType,
        mut right: Relation,
        mut condition: Expr,
    ) -> Result<Relation> {
        if kind == JoinType::Inner && condition.exists(|expr| Ok(joined_subquery(expr).is_some()))? {
            return join_on(left, kind, right, None)?.filtered(Some(condition));
        }
        left.plan = self.hoist_subqueries(left.plan, &mut condition)?;
        right.plan = self.hoist_subqueries(right.plan, &mut condition)?;
        join_on(left, kind, right, Some(condition))
    }
}
