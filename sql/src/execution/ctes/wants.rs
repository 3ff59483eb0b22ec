//! The columns and the rows of a shared CTE that its uses want between them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, Result, TableReference};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection, lit};

use super::uses::has_subquery;

/// One use's filters, by the columns that they read.
type Filters = BTreeMap<BTreeSet<String>, Vec<Expr>>;

#[derive(Clone, Default)]
pub(super) struct Wants {
    columns: BTreeSet<String>,
    uses: Vec<Filters>,
}

/// Adds what the scans of an optimised plan want.
pub(super) fn note(
    plan: &LogicalPlan,
    scans: &HashMap<TableReference, usize>,
    all: &mut [Wants],
) -> Result<()> {
    plan.apply_with_subqueries(|step| {
        if let LogicalPlan::TableScan(scan) = step
            && let Some(wants) = scans.get(&scan.table_name).and_then(|at| all.get_mut(*at))
        {
            wants.columns.extend(scan.projected_schema.fields().iter().map(|field| field.name().clone()));
            let mut filters = Filters::new();
            for filter in scan.filters.iter().filter(|it| !it.is_volatile() && !has_subquery(it)) {
                let columns = filter.column_refs().into_iter().map(|column| column.name.clone());
                filters.entry(columns.collect()).or_default().push(unnormalize_col(filter.clone()));
            }
            wants.uses.push(filters);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

impl Wants {
    /// Whether each use has a filter, and yet no filter serves them all. Written out, each use would read less than the whole.
    pub fn have_unrelated_filters(&self) -> bool {
        self.uses.len() > 1
            && self.uses.iter().all(|filters| !filters.is_empty())
            && self.condition().is_none()
    }

    /// A condition that every wanted row meets. It has a term for each column that all uses filter, so that each term can
    /// go down to its own table.
    fn condition(&self) -> Option<Expr> {
        let term = |columns| {
            let mut choices = Vec::new();
            for filters in &self.uses {
                let choice = conjunction(filters.get(columns)?.iter().cloned())?;
                if !choices.contains(&choice) {
                    choices.push(choice);
                }
            }
            disjunction(choices)
        };
        conjunction(self.uses.first()?.keys().filter_map(term))
    }

    /// The plan for just what is wanted of `body`, and its schema. There is none if the optimiser dropped every use.
    pub fn narrowed(
        &self,
        mut body: LogicalPlan,
        schema: &Schema,
    ) -> Result<Option<(LogicalPlan, SchemaRef)>> {
        if self.uses.is_empty() {
            return Ok(None);
        }
        if let Some(condition) = self.condition() {
            body = LogicalPlan::Filter(Filter::try_new(condition, Arc::new(body))?);
        }
        let mut fields: Vec<_> =
            schema.fields().iter().filter(|field| self.columns.contains(field.name())).cloned().collect();
        let mut exprs: Vec<_> =
            fields.iter().map(|field| Expr::Column(Column::new_unqualified(field.name()))).collect();
        // Rows that are only counted still need a column to be kept in.
        if fields.is_empty() {
            fields.push(Arc::new(Field::new("row", DataType::Boolean, false)));
            exprs.push(lit(true).alias("row"));
        }
        let plan = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(body))?);
        Ok(Some((plan, Arc::new(Schema::new(fields)))))
    }
}
