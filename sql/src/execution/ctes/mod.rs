//! Working a CTE out once, when a statement uses it more than once.
//!
//! The uses become scans of rows that are still to come (`uses.rs`). Optimising the plan around them shows which
//! columns and rows they want (`wants.rs`). The CTE then runs for just those, and its rows are kept (`spool.rs`). So the
//! joins above it are ordered by its real size.

mod spool;
mod uses;
mod wants;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, MaterializedCteId};
use firndb_query::providers::{Provider, marked_cte};

pub(super) use spool::keep;
use uses::Split;
use wants::Wants;

use super::subqueries;
use crate::Result;

type Optimise<'a> = &'a dyn Fn(LogicalPlan) -> Result<LogicalPlan>;

/// Gives the rows of the CTE with this name and this optimised plan, under the schema.
type WorkOut<'a> = &'a mut dyn FnMut(&str, LogicalPlan, SchemaRef) -> Result<Provider>;

/// The plan, optimised, with each CTE either written out or read from the rows that `work_out` gave.
pub(super) fn share(plan: LogicalPlan, optimise: Optimise, work_out: WorkOut) -> Result<LogicalPlan> {
    let stop_at_cte = |step: &LogicalPlan| {
        Ok(if marked_cte(step).is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    if plan.apply_with_subqueries(stop_at_cte)? != TreeNodeRecursion::Stop {
        return optimise(plan);
    }
    let mut for_speed = HashSet::new();
    match share_all_but(HashSet::new(), plan.clone(), optimise, work_out, &mut for_speed) {
        // Shared, a CTE works out each wanted column for all wanted rows. So it can meet a zero divisor that no use would.
        Err(error) if !error.is_cancelled() && !for_speed.is_empty() => {
            share_all_but(for_speed, plan, optimise, work_out, &mut HashSet::new())
        }
        outcome => outcome,
    }
}

/// Writes the CTEs that are `inlined` out. Notes in `for_speed` those that it shares although they aren't volatile.
fn share_all_but(
    mut inlined: HashSet<MaterializedCteId>,
    plan: LogicalPlan,
    optimise: Optimise,
    work_out: WorkOut,
    for_speed: &mut HashSet<MaterializedCteId>,
) -> Result<LogicalPlan> {
    let mut split = |plan, inlined: &HashSet<_>| -> Result<Split> {
        let split = uses::split(plan, inlined)?;
        for_speed.extend(split.shared.iter().filter(|cte| !cte.is_volatile).map(|cte| cte.id));
        Ok(split)
    };
    // Deep subqueries run while their plan is optimised, so the CTEs must be there before, and whole.
    if subqueries::depth(&plan)? > subqueries::SHALLOW {
        let (Split { main, shared, scans }, mut rows) = (split(plan, &inlined)?, HashMap::new());
        for (at, cte) in shared.into_iter().enumerate() {
            let body = optimise(filled(cte.body, &scans, &rows)?)?;
            rows.insert(at, work_out(&cte.name, body, cte.schema)?);
        }
        return optimise(filled(main, &scans, &rows)?);
    }
    loop {
        let Split { main, shared, scans } = split(plan.clone(), &inlined)?;
        let main = optimise(main)?;
        let mut wants = vec![Wants::default(); shared.len()];
        wants::note(&main, &scans, &mut wants)?;
        // A CTE that is better written out starts a second round, which shares all the others.
        let (may_inline, mut bodies) = (inlined.is_empty(), Vec::new());
        for (at, cte) in shared.into_iter().enumerate().rev() {
            if may_inline && !cte.is_volatile && wants[at].have_unrelated_filters() {
                inlined.insert(cte.id);
            } else if let Some((body, schema)) = wants[at].narrowed(cte.body, &cte.schema)? {
                let body = optimise(body)?;
                wants::note(&body, &scans, &mut wants)?;
                bodies.push((at, cte.name, body, schema));
            }
        }
        if may_inline && !inlined.is_empty() {
            continue;
        }
        let mut rows = HashMap::new();
        for (at, name, body, schema) in bodies.into_iter().rev() {
            rows.insert(at, work_out(&name, filled(body, &scans, &rows)?, schema)?);
        }
        return filled(main, &scans, &rows);
    }
}

/// The plan with the CTEs' rows behind their scans.
fn filled(
    plan: LogicalPlan,
    scans: &HashMap<TableReference, usize>,
    rows: &HashMap<usize, Provider>,
) -> Result<LogicalPlan> {
    let filled = plan.transform_up_with_subqueries(|mut step| {
        let LogicalPlan::TableScan(scan) = &mut step else { return Ok(Transformed::no(step)) };
        let Some(provider) = scans.get(&scan.table_name).and_then(|at| rows.get(at)) else {
            return Ok(Transformed::no(step));
        };
        let (schema, wanted) = (provider.schema(), scan.projected_schema.fields().iter());
        scan.projection = Some(wanted.map(|field| schema.index_of(field.name())).collect::<Result<_, _>>()?);
        scan.source = provider_as_source(Arc::new(provider.clone()));
        // The filters were only noted, and are still above the scan.
        scan.filters.clear();
        Ok(Transformed::yes(step))
    });
    Ok(filled?.data)
}
