//! Which CTEs are shared, and the plan with scans in place of their uses.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, TableReference};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, MaterializedCte, MaterializedCteId, Projection,
};
use firndb_query::providers::{Provider, is_volatile, marked_cte};
use firndb_query::values::subquery_of;

/// A CTE that is worked out once.
pub(super) struct Shared {
    pub id: MaterializedCteId,
    pub name: String,
    /// The plan of its rows, whose columns are those of `schema`.
    pub body: LogicalPlan,
    pub schema: SchemaRef,
    pub is_volatile: bool,
}

pub(super) struct Split {
    pub main: LogicalPlan,
    /// Each comes after those that it reads.
    pub shared: Vec<Shared>,
    /// The CTE that each scan reads, as its place in `shared`.
    pub scans: HashMap<TableReference, usize>,
}

/// Takes the shared CTEs out of the plan, and writes the others out, as it does those that are `inlined`.
pub(super) fn split(plan: LogicalPlan, inlined: &HashSet<MaterializedCteId>) -> Result<Split> {
    let mut splitter = Splitter { inlined, ctes: HashMap::new(), shared: Vec::new(), scans: HashMap::new() };
    splitter.count(&plan)?;
    let main = splitter.rewritten(plan)?;
    Ok(Split { main, shared: splitter.shared, scans: splitter.scans })
}

struct Cte {
    body: Arc<LogicalPlan>,
    /// Unknown until its second use.
    treatment: Option<Treatment>,
    /// Its place among the shared ones, once it has one.
    place: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    Inlined,
    SharedForSpeed,
    /// It is volatile, so that only sharing gives each use the same rows.
    SharedForSameRows,
}

struct Splitter<'a> {
    inlined: &'a HashSet<MaterializedCteId>,
    ctes: HashMap<MaterializedCteId, Cte>,
    shared: Vec<Shared>,
    scans: HashMap<TableReference, usize>,
}

impl Splitter<'_> {
    /// Finds the CTEs with a second use. Those inside a shared CTE count once, however often that is used.
    fn count(&mut self, plan: &LogicalPlan) -> Result<()> {
        plan.apply_with_subqueries(|step| {
            let Some(marked) = marked_cte(step) else { return Ok(TreeNodeRecursion::Continue) };
            let Some(cte) = self.ctes.get_mut(&marked.id) else {
                self.ctes
                    .insert(marked.id, Cte { body: Arc::clone(&marked.cte), treatment: None, place: None });
                return Ok(TreeNodeRecursion::Continue);
            };
            let treatment = match cte.treatment {
                Some(treatment) => treatment,
                None if self.inlined.contains(&marked.id) => Treatment::Inlined,
                None => treatment_of(&cte.body)?,
            };
            cte.treatment = Some(treatment);
            // In a dynamic table, some uses have a last column of row identities.
            let is_wider = marked.cte.schema().fields().len() > cte.body.schema().fields().len();
            if is_wider {
                cte.body = Arc::clone(&marked.cte);
            }
            let is_run = is_wider || treatment == Treatment::Inlined;
            Ok(if is_run { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Jump })
        })?;
        Ok(())
    }

    #[recursive::recursive]
    fn rewritten(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let rewritten = plan.transform_down_with_subqueries(|step| {
            let Some(marked) = marked_cte(&step) else { return Ok(Transformed::no(step)) };
            let plan = match self.ctes.get(&marked.id).and_then(|cte| cte.treatment) {
                None | Some(Treatment::Inlined) => self.rewritten(LogicalPlan::clone(&marked.cte))?,
                Some(treatment) => self.shared_use(marked, &marked.cte, treatment)?,
            };
            Ok(Transformed::new(plan, true, TreeNodeRecursion::Jump))
        });
        Ok(rewritten?.data)
    }

    /// One use's `body`, over a scan of the shared rows.
    #[recursive::recursive]
    fn shared_use(
        &mut self,
        marked: &MaterializedCte,
        body: &LogicalPlan,
        treatment: Treatment,
    ) -> Result<LogicalPlan> {
        if let Some(projection) = own_projection(body, treatment) {
            let input = Arc::new(self.shared_use(marked, &projection.input, treatment)?);
            return Ok(LogicalPlan::Projection(Projection::try_new(projection.expr.clone(), input)?));
        }
        let place = self.place_of(marked, treatment)?;
        let name = TableReference::bare(format!("{}#use{}", marked.name, self.scans.len()));
        self.scans.insert(name.clone(), place);
        let rows = Provider::awaited(&marked.name, Arc::clone(&self.shared[place].schema), 0);
        let scan = LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(rows)), None)?.build()?;
        renamed(scan, body.schema().columns())
    }

    fn place_of(&mut self, marked: &MaterializedCte, treatment: Treatment) -> Result<usize> {
        let cte = self.ctes.get(&marked.id);
        if let Some(place) = cte.and_then(|cte| cte.place) {
            return Ok(place);
        }
        let mut body: &LogicalPlan = cte.map_or(&marked.cte, |cte| &cte.body);
        while let Some(projection) = own_projection(body, treatment) {
            body = &projection.input;
        }
        let numbered = |(at, field): (usize, &Arc<Field>)| {
            Field::new(format!("c{at}"), field.data_type().clone(), field.is_nullable())
        };
        let fields: Vec<_> = body.schema().fields().iter().enumerate().map(numbered).collect();
        let names = fields.iter().map(|field| Column::new_unqualified(field.name())).collect();
        let body = renamed(self.rewritten(body.clone())?, names)?;
        let (id, name, schema) = (marked.id, marked.name.clone(), Arc::new(Schema::new(fields)));
        let place = self.shared.len();
        self.shared.push(Shared {
            id,
            name,
            body,
            schema,
            is_volatile: treatment == Treatment::SharedForSameRows,
        });
        self.ctes.entry(id).and_modify(|cte| cte.place = Some(place));
        Ok(place)
    }
}

/// The plan's first columns, under these names.
fn renamed(plan: LogicalPlan, names: Vec<Column>) -> Result<LogicalPlan> {
    let columns = plan.schema().columns().into_iter().zip(names);
    let exprs = columns.map(|(column, name)| Expr::Column(column).alias_qualified(name.relation, name.name));
    Ok(LogicalPlan::Projection(Projection::try_new(exprs.collect(), Arc::new(plan))?))
}

/// The CTE's last step, if each use works it out for itself. A quotient then fails only for rows that its use keeps.
fn own_projection(body: &LogicalPlan, treatment: Treatment) -> Option<&Projection> {
    let LogicalPlan::Projection(projection) = body else { return None };
    (treatment == Treatment::SharedForSpeed && !projection.expr.iter().any(has_subquery))
        .then_some(projection)
}

pub(super) fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|node| Ok(subquery_of(node).is_some())).unwrap_or(true)
}

fn treatment_of(body: &LogicalPlan) -> Result<Treatment> {
    let (mut outer, mut own_columns) = (Vec::new(), HashSet::new());
    let (mut recursions, mut last_rounds) = (HashSet::new(), Vec::new());
    let mut is_costly = false;
    body.apply_with_subqueries(|step| {
        match step {
            LogicalPlan::TableScan(scan) => {
                let provider = source_as_provider(&scan.source)?;
                let any: &dyn std::any::Any = provider.as_ref();
                last_rounds.extend(any.downcast_ref::<CteWorkTable>().map(|table| table.name().to_owned()));
            }
            LogicalPlan::RecursiveQuery(recursion) => _ = recursions.insert(recursion.name.clone()),
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Union(_)
            | LogicalPlan::Values(_)
            | LogicalPlan::EmptyRelation(_)
            | LogicalPlan::MaterializedCte(_) => {}
            _ => is_costly = true,
        }
        own_columns.extend(step.schema().columns());
        step.apply_expressions(|expr| {
            expr.apply(|node| {
                if let Expr::OuterReferenceColumn(_, column) = node {
                    outer.push(column.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    let can_run_alone = outer.iter().all(|column| own_columns.contains(column))
        && last_rounds.iter().all(|name| recursions.contains(name));
    Ok(if can_run_alone && is_volatile(body) {
        Treatment::SharedForSameRows
    } else if can_run_alone && is_costly && recursions.is_empty() {
        Treatment::SharedForSpeed
    } else {
        // A plain scan is as quickly read again, and a recursion may rely on its use's LIMIT to end.
        Treatment::Inlined
    })
}
