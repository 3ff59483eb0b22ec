//! The uses of a CTE. The binder marks each, and whoever runs the plan decides whether they share one set of rows.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{
    LogicalPlan, MaterializedCte, MaterializedCteId, MaterializedCtePlan, MaterializedCteScan,
};

use super::{Origin, Provider, Share};

/// Marks `body` as one use of a CTE. All uses have the same `id`, and bodies that differ only in their columns' names.
pub(crate) fn use_of_cte(id: MaterializedCteId, name: &str, body: LogicalPlan) -> LogicalPlan {
    let scan = MaterializedCtePlan::Scan(MaterializedCteScan::new(id, name, Arc::clone(body.schema())));
    let (cte, continuation) = (Arc::new(body), Arc::new(LogicalPlan::MaterializedCte(scan)));
    let name = name.to_owned();
    LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(MaterializedCte { id, name, cte, continuation }))
}

/// The use of a CTE that this step marks, if it marks one.
pub fn marked_cte(step: &LogicalPlan) -> Option<&MaterializedCte> {
    if let LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(marked)) = step {
        Some(marked)
    } else {
        None
    }
}

/// Whether two runs of the plan can give other values, as with RANDOM or NEXTVAL.
pub fn is_volatile(plan: &LogicalPlan) -> bool {
    let stop_if = |is_found| Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    let end = plan.apply_with_subqueries(|step| {
        step.apply_expressions(|expr| stop_if(expr.exists(|node| Ok(node.is_volatile_node()))?))
    });
    matches!(end, Ok(TreeNodeRecursion::Stop))
}

impl Provider {
    /// Stands for the rows of a CTE until they are worked out. Its scans note the columns and the rows that each use wants.
    pub fn awaited(name: &str, schema: SchemaRef, estimated_rows: usize) -> Self {
        Self::new(format!("CTE {name}"), schema, Precision::Inexact(estimated_rows), Origin::Awaited)
    }

    /// Rows that were put aside. `open` starts a read of them all, in so many shares.
    pub fn spooled(
        schema: SchemaRef,
        rows: usize,
        open: impl Fn(usize) -> Vec<Share> + Send + Sync + 'static,
    ) -> Self {
        Self::new("disk".to_owned(), schema, Precision::Exact(rows), Origin::Spooled(Arc::new(open)))
    }
}
