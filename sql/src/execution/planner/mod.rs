//! Planning joins and groups by their cost. DataFusion alone would run joins in the order that they are written in.
//!
//! 1. `estimate.rs` says about how many rows each step gives, from the providers' statistics.
//! 2. `graph.rs` takes a tree of joins apart, and `order.rs` finds the cheapest way to put it together again.
//! 3. `group_codes.rs` has rows grouped by a number in place of text.
//! 4. `sides.rs` gives each join the smaller side to build its hash table of.
//! 5. `sieves.rs` hands that side's keys to the scans under the other.
//!
//! A plan of tiny tables is left as it is written, and so is one that reads anything of unknown size.

mod code_book;
mod estimate;
mod few_keys;
mod graph;
mod group_codes;
mod key_steps;
mod order;
mod sides;
mod sieves;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use firndb_query::providers::Provider;

use estimate::Estimate;
use graph::Graph;
pub(super) use sieves::with_sieves;

/// If no table has so many rows, planning takes longer than any order of the joins.
const FEWEST_ROWS: usize = 1024;
/// One thread builds a hash table that all then probe, until its rows times the threads that wait come to this.
const MOST_SHARED_BUILD: f64 = 32e6;
/// Integer keys index an array in place of a hash table, if their range is this short or they fill this share of it.
const SHORT_KEY_RANGE: usize = 1 << 18;
const LEAST_KEY_DENSITY: f64 = 0.02;

type Planned = (LogicalPlan, Estimate);

/// How many joins the plan has, if it is one to plan by cost.
fn costed_joins(plan: &LogicalPlan) -> Result<Option<usize>> {
    let (mut joins, mut largest, mut is_known) = (0, 0, true);
    plan.apply_with_subqueries(|step| {
        match step {
            LogicalPlan::Join(_) => joins += 1,
            LogicalPlan::TableScan(scan) => match Provider::of_scan(scan).filter(Provider::has_estimates) {
                Some(provider) => largest = largest.max(provider.estimated_rows()),
                None => is_known = false,
            },
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok((is_known && largest >= FEWEST_ROWS).then_some(joins))
}

/// The same plan, which is already optimised, with its joins in the cheapest order.
pub(super) fn in_cheapest_order(
    mut plan: LogicalPlan,
    state: &SessionState,
    is_memory_limited: bool,
) -> Result<LogicalPlan> {
    let Some(joins) = costed_joins(&plan)? else { return Ok(plan) };
    let mut has_changed = joins > 1;
    if has_changed {
        plan = with_top_joins(plan, &mut |join| Ok(ordered(join)?.0))?;
    }
    // Nothing counts the memory that codes take.
    if !is_memory_limited {
        let coded = group_codes::with_group_codes(plan)?;
        (plan, has_changed) = (coded.data, has_changed || coded.transformed);
    }
    Ok(if has_changed { OptimizeProjections::new().rewrite(plan, state)?.data } else { plan })
}

#[recursive::recursive]
fn ordered(plan: LogicalPlan) -> Result<Planned> {
    if let Some(graph) = Graph::of(&plan)? {
        let relations = graph.relations.iter().map(|relation| ordered(relation.plan.clone()));
        return order::cheapest(&graph, relations.collect::<Result<_>>()?);
    }
    let (plan, inputs) = with_planned_inputs(plan, ordered)?;
    let estimate = Estimate::of(&plan, &inputs);
    Ok((plan, estimate))
}

/// The plan with the sides of its joins chosen, and the state that keeps them so. Without a state, DataFusion chooses.
pub(super) fn with_sides_chosen(
    plan: LogicalPlan,
    state: &SessionState,
    is_memory_limited: bool,
) -> Result<(LogicalPlan, Option<SessionState>)> {
    if costed_joins(&plan)?.unwrap_or(0) == 0 {
        return Ok((plan, None));
    }
    let mut largest_build = 0.0;
    let plan = with_top_joins(plan, &mut |join| Ok(sides::chosen(join, &mut largest_build)?.0))?;
    let mut state = state.clone();
    let options = state.config_mut().options_mut();
    let threads = options.execution.target_partitions;
    options.optimizer.join_reordering = false;
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    options.optimizer.repartition_joins = largest_build * threads as f64 > MOST_SHARED_BUILD;
    if !is_memory_limited {
        options.execution.perfect_hash_join_small_build_threshold = SHORT_KEY_RANGE;
        options.execution.perfect_hash_join_min_key_density = LEAST_KEY_DENSITY;
    }
    Ok((plan, Some(state)))
}

/// About how many rows an optimised plan gives.
pub(super) fn estimated_rows(plan: &LogicalPlan) -> usize {
    estimate_of(plan).rows as usize
}

#[recursive::recursive]
fn estimate_of(plan: &LogicalPlan) -> Estimate {
    Estimate::of(plan, &plan.inputs().into_iter().map(estimate_of).collect::<Vec<_>>())
}

/// Rewrites each join that has no other above it, in the plan and in its subqueries.
#[recursive::recursive]
fn with_top_joins(
    plan: LogicalPlan,
    rewrite: &mut dyn FnMut(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let plan = plan.transform_up(|step| {
        step.map_subqueries(|subquery| {
            let LogicalPlan::Subquery(mut subquery) = subquery else { return Ok(Transformed::no(subquery)) };
            subquery.subquery = with_top_joins(LogicalPlan::clone(&subquery.subquery), rewrite)?.into();
            Ok(Transformed::yes(LogicalPlan::Subquery(subquery)))
        })
    });
    let plan = plan?.data.transform_down(|step| match step {
        LogicalPlan::Join(_) => Ok(Transformed::new(rewrite(step)?, true, TreeNodeRecursion::Jump)),
        other => Ok(Transformed::no(other)),
    });
    Ok(plan?.data)
}

/// The step over its inputs as `plan` makes them, and their estimates.
fn with_planned_inputs(
    step: LogicalPlan,
    mut plan: impl FnMut(LogicalPlan) -> Result<Planned>,
) -> Result<(LogicalPlan, Vec<Estimate>)> {
    let mut estimates = Vec::new();
    let step = step.map_children(|input| {
        let (input, estimate) = plan(input)?;
        estimates.push(estimate);
        Ok(Transformed::yes(input))
    });
    Ok((step?.data, estimates))
}
