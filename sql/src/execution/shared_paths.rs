//! Several paths into one VARIANT, followed in one pass over each value.
//!
//! A new projection follows them all, below the first step of the plan that uses one. The steps above it pick their parts
//! from its column.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use firndb_query::values::variant::SharedPaths;

/// The same plan, which is optimised, with the paths into each column shared.
pub(super) fn share(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let shared = plan.transform_down_with_subqueries(|step| {
        let mut step = Transformed::no(step);
        for column in entered_columns(&step.data)? {
            step = step.transform_data(|step| share_column(step, &column, config))?;
        }
        Ok(step)
    })?;
    // A value whose parts have been taken often needs to go no further.
    if shared.transformed {
        Ok(OptimizeProjections::new().rewrite(shared.data, config)?.data)
    } else {
        Ok(shared.data)
    }
}

/// Calls `visit` on each node of the step's expressions.
fn for_each_node(step: &LogicalPlan, mut visit: impl FnMut(&Expr)) -> Result<()> {
    let mut visit = |node: &Expr| {
        visit(node);
        Ok(TreeNodeRecursion::Continue)
    };
    step.apply_expressions(|expr| expr.apply(&mut visit)).map(drop)
}

/// The columns into which the step has a path, if it is a kind of step that can share them.
fn entered_columns(step: &LogicalPlan) -> Result<Vec<Column>> {
    let can_share = match step {
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => true,
        // A grouping set can't be given an alias, which it would need to keep its columns' names.
        LogicalPlan::Aggregate(aggregate) => !matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]),
        _ => false,
    };
    let mut columns = Vec::new();
    if can_share {
        for_each_node(step, |node| {
            columns.extend(SharedPaths::column_of(node).filter(|column| !columns.contains(*column)).cloned());
        })?;
    }
    Ok(columns)
}

/// The step's input, if that is a filter or a projection which passes the column on as it is.
fn input_passing<'a>(step: &'a LogicalPlan, column: &Column) -> Option<&'a LogicalPlan> {
    step.inputs().pop().filter(|input| match input {
        LogicalPlan::Filter(_) => true,
        LogicalPlan::Projection(projection) => {
            projection.expr.iter().any(|expr| expr.try_as_col() == Some(column))
        }
        _ => false,
    })
}

/// Shares the paths into one column, between `top` and the steps right below it.
fn share_column(
    top: LogicalPlan,
    column: &Column,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let (mut paths, mut uses, mut lowest) = (SharedPaths::new(column.clone()), 0, 0);
    for (depth, step) in std::iter::successors(Some(&top), |step| input_passing(step, column)).enumerate() {
        for_each_node(step, |node| {
            if paths.add(node) {
                (uses, lowest) = (uses + 1, depth);
            }
        })?;
    }
    if uses < 2 {
        return Ok(Transformed::no(top));
    }
    let parts = Column::from_name(config.alias_generator().next("__paths"));
    let columns = top.schema().columns();
    let shared = using_parts(top, lowest, &paths, &parts)?;
    // The step's own columns stay as they were, without the new one.
    Ok(Transformed::yes(match shared {
        LogicalPlan::Projection(mut projection) => {
            projection.expr.pop();
            project(projection.expr, projection.input)?
        }
        LogicalPlan::Filter(_) => project(columns.into_iter().map(Expr::Column).collect(), Arc::new(shared))?,
        other => other,
    }))
}

/// Rewrites the step, and the `below` steps under it, to pick from the column `parts`. Filters and projections pass it on.
#[recursive::recursive]
fn using_parts(step: LogicalPlan, below: usize, paths: &SharedPaths, parts: &Column) -> Result<LogicalPlan> {
    let step = step.map_children(|input| {
        if below > 0 {
            return using_parts(input, below - 1, paths, parts).map(Transformed::yes);
        }
        let columns = input.schema().columns().into_iter().map(Expr::Column);
        let exprs = columns.chain([paths.followed().alias(&parts.name)]).collect();
        project(exprs, Arc::new(input)).map(Transformed::yes)
    })?;
    let names = NamePreserver::new(&step.data);
    let step = step.data.map_expressions(|expr| {
        let name = names.save(&expr);
        let picked = expr.transform_down(|node| {
            Ok(paths.picked(&node, parts).map_or_else(|| Transformed::no(node), Transformed::yes))
        });
        Ok(picked?.update_data(|expr| name.restore(expr)))
    })?;
    match step.data {
        LogicalPlan::Projection(mut projection) => {
            projection.expr.push(Expr::Column(parts.clone()));
            project(projection.expr, projection.input)
        }
        other => other.recompute_schema(),
    }
}

fn project(exprs: Vec<Expr>, input: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    Projection::try_new(exprs, input).map(LogicalPlan::Projection)
}
