//! Gives each row of a bound plan an identity. Wherever an order decides which rows there are, that breaks its ties.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, ExprSchemable, GroupingSet, JoinType, LogicalPlan, LogicalPlanBuilder,
    Projection, Sort, Union, Window, lit,
};
use firndb::TableInfo;
use firndb::layer::dynamic_tables::LINEAGE_COLUMN;

use super::leaves::{Leaf, with_inputs};
use super::row_ids;
use super::ties::{with_ordered_aggregates, without_ties};
use crate::Result;
use crate::providers::{marked_cte, use_of_cte};
use crate::values::Value;
use crate::values::variant::flatten::{Part, entry_type};

/// Each grouping set is maintained as a GROUP BY of its own, up to this many.
pub(super) const MOST_GROUPING_SETS: usize = 64;

pub(crate) struct Tracer<'a> {
    /// The table of each scan, by the scan's name.
    tables: &'a HashMap<TableReference, TableInfo>,
    names: usize,
}

/// A plan, and the identity of its rows.
type Traced = (LogicalPlan, Expr);

fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

fn project(input: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(exprs.into_iter().collect(), Arc::new(input))?))
}

impl<'a> Tracer<'a> {
    pub fn new(tables: &'a HashMap<TableReference, TableInfo>) -> Self {
        Self { tables, names: 0 }
    }

    /// The plan with leaves in place of its tables, and with a last column of identities. `is_short` makes them 64 bits.
    pub fn traced(mut self, plan: LogicalPlan, is_short: bool) -> Result<LogicalPlan> {
        let shown = columns_of(&plan);
        let plan = self.with_leaves(plan)?;
        let (plan, id) = self.trace(&plan)?;
        let id = if is_short { row_ids::shortened(id) } else { id };
        project(plan, shown.into_iter().chain([id.alias(self.fresh().name)]))
    }

    /// The binder's names end in a number, so none of them is one of these.
    fn fresh(&mut self) -> Column {
        self.names += 1;
        Column::new_unqualified(format!("lineage#{}#", self.names))
    }

    fn with_leaves(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let swapped = plan.transform_up_with_subqueries(|mut step| {
            if let LogicalPlan::TableScan(scan) = &mut step
                && let Some(table) = self.tables.get(&scan.table_name)
            {
                scan.projection = Some((0..scan.projected_schema.fields().len()).collect());
                scan.source = provider_as_source(Arc::new(Leaf::source(table)));
                return Ok(Transformed::yes(step));
            }
            // A subquery's rows need no identity, so their values break its ties.
            step.map_subqueries(|subquery| {
                subquery.transform_up(|step| {
                    let step = with_ordered_aggregates(&step)?;
                    let [input] = step.inputs()[..] else { return Ok(Transformed::no(step)) };
                    if let Some((aggregate, sets)) = grouping_sets_of(&step) {
                        let (union, _) = self.grouping_sets(&step, aggregate, sets, input.clone())?;
                        return Ok(Transformed::yes(project(union, columns_of(&step))?));
                    }
                    let (input, id) = (input.clone(), row_ids::of_values(columns_of(input)));
                    Ok(Transformed::yes(without_ties(&step, input, id)?.unwrap_or(step)))
                })
            })
        });
        Ok(swapped?.data)
    }

    #[recursive::recursive]
    fn trace(&mut self, step: &LogicalPlan) -> Result<Traced> {
        let step = &with_ordered_aggregates(step)?;
        let over =
            |inputs: Vec<LogicalPlan>| Ok::<_, crate::Error>(with_inputs(step, inputs)?.recompute_schema()?);
        Ok(match step {
            LogicalPlan::TableScan(scan) if let Some(leaf) = Leaf::of_scan(scan) => {
                let whole =
                    LogicalPlanBuilder::scan(scan.table_name.clone(), Arc::clone(&scan.source), None)?
                        .build()?;
                let has_lineage = leaf.schema.fields().len() > scan.projected_schema.fields().len() + 1;
                let id = if has_lineage {
                    LINEAGE_COLUMN
                } else {
                    leaf.schema.fields().last().map_or("", |last| last.name())
                };
                (whole, Expr::Column(Column::new(Some(scan.table_name.clone()), id)))
            }
            LogicalPlan::Projection(projection) => {
                let ((input, id), name) = (self.trace(&projection.input)?, self.fresh());
                (
                    project(input, projection.expr.iter().cloned().chain([id.alias(&name.name)]))?,
                    Expr::Column(name),
                )
            }
            LogicalPlan::Filter(filter) => {
                let (input, id) = self.trace(&filter.input)?;
                (over(vec![input])?, id)
            }
            LogicalPlan::Sort(Sort { input, .. }) | LogicalPlan::Window(Window { input, .. }) => {
                let (input, id) = self.trace(input)?;
                (without_ties(step, input, row_ids::shortened(id.clone()))?.unwrap_or_default(), id)
            }
            LogicalPlan::Limit(limit) => {
                let (mut input, id) = self.trace(&limit.input)?;
                if !is_sorted(&input) {
                    let expr = vec![row_ids::shortened(id.clone()).sort(true, false)];
                    input = LogicalPlan::Sort(Sort { expr, input: Arc::new(input), fetch: None });
                }
                (over(vec![input])?, id)
            }
            LogicalPlan::Join(join) if matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti) => {
                let ((left, id), (right, _)) = (self.trace(&join.left)?, self.trace(&join.right)?);
                (over(vec![left, right])?, id)
            }
            LogicalPlan::Join(join) => {
                let ((left, left_id), (right, right_id)) =
                    (self.trace(&join.left)?, self.trace(&join.right)?);
                (over(vec![left, right])?, row_ids::of_join(left_id, right_id))
            }
            LogicalPlan::Union(union) => {
                let branches = union.inputs.iter().map(|input| Ok((self.trace(input)?, columns_of(input))));
                let branches = branches.collect::<Result<Vec<_>>>()?;
                self.union(step, branches)?
            }
            LogicalPlan::Unnest(unnest) => {
                let (input, id) = self.trace(&unnest.input)?;
                let path = |entry: &Column| {
                    Part::Path.of(&Value::new(Expr::Column(entry.clone()), entry_type())).expr
                };
                let entry = row_ids::of_values(unnest.exec_columns.iter().map(path).collect());
                let plan = LogicalPlanBuilder::from(input)
                    .unnest_columns_with_options(unnest.exec_columns.clone(), unnest.options.clone())?;
                (plan.build()?, row_ids::of_join(id, entry))
            }
            LogicalPlan::Aggregate(aggregate) => {
                let (input, _) = self.trace(&aggregate.input)?;
                if let Some((aggregate, sets)) = grouping_sets_of(step) {
                    return self.grouping_sets(step, aggregate, sets, input);
                }
                let keys = columns_of(step)
                    .into_iter()
                    .take(step.schema().fields().len() - aggregate.aggr_expr.len());
                (over(vec![input])?, row_ids::of_values(keys.collect()))
            }
            LogicalPlan::MaterializedCte(_) if let Some(marked) = marked_cte(step) => {
                let ((body, id), name) = (self.trace(&marked.cte)?, self.fresh());
                let body = project(body, columns_of(step).into_iter().chain([id.alias(&name.name)]))?;
                (use_of_cte(marked.id, &marked.name, body), Expr::Column(name))
            }
            LogicalPlan::EmptyRelation(_) => (step.clone(), row_ids::of_values(Vec::new())),
            // Rows that come from no table may be equal, as in VALUES, so each is also counted among its equals.
            other => {
                let (hash, number) = (row_ids::of_values(columns_of(other)), self.fresh());
                let count = row_number().partition_by(vec![hash.clone()]).build()?.alias(&number.name);
                let counted = LogicalPlan::Window(Window::try_new(vec![count], Arc::new(other.clone()))?);
                (counted, row_ids::of_values(vec![hash, Expr::Column(number)]))
            }
        })
    }

    /// The union of traced branches, each with its values for the columns of `like`.
    fn union(&mut self, like: &LogicalPlan, branches: Vec<(Traced, Vec<Expr>)>) -> Result<Traced> {
        let (id, shared) = (self.fresh(), like.schema().columns());
        let inner: Vec<Column> = shared.iter().map(|_| self.fresh()).collect();
        let branch = |(nth, ((plan, own_id), values)): (usize, (Traced, Vec<Expr>))| {
            let values = values.into_iter().zip(&inner).map(|(value, name)| value.alias(&name.name));
            Ok(Arc::new(project(plan, values.chain([row_ids::of_branch(nth, own_id).alias(&id.name)]))?))
        };
        let union = Union::try_new(branches.into_iter().enumerate().map(branch).collect::<Result<_>>()?)?;
        let outer = inner
            .into_iter()
            .zip(shared)
            .map(|(inner, outer)| Expr::Column(inner).alias_qualified(outer.relation, outer.name));
        let id = Expr::Column(id);
        Ok((project(LogicalPlan::Union(union), outer.chain([id.clone()]))?, id))
    }

    /// ROLLUP, CUBE and GROUPING SETS, as a union of one GROUP BY for each set.
    fn grouping_sets(
        &mut self,
        step: &LogicalPlan,
        aggregate: &Aggregate,
        sets: &[Vec<Expr>],
        input: LogicalPlan,
    ) -> Result<Traced> {
        let input = Arc::new(input);
        let grouping_of = |call: &Expr| match call.clone().unalias() {
            Expr::AggregateFunction(call) if call.func.name() == "grouping" => Some(call.params.args),
            _ => None,
        };
        let calls: Vec<Expr> =
            aggregate.aggr_expr.iter().filter(|call| grouping_of(call).is_none()).cloned().collect();
        let mut branches = Vec::new();
        for set in sets {
            // An aggregate must have a key or a call, and the optimiser drops a call that nothing reads.
            let filler = datafusion::functions_aggregate::count::count(lit(1_i64)).alias(self.fresh().name);
            let calls = calls.iter().cloned().chain([filler]).collect();
            let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::clone(&input), set.clone(), calls)?);
            let value = |column: Expr| -> Result<Expr> {
                let call = aggregate
                    .aggr_expr
                    .iter()
                    .find(|call| column.try_as_col().is_some_and(|it| call.qualified_name().1 == it.name));
                let data_type = column.get_type(step.schema())?;
                Ok(match call.map(grouping_of) {
                    Some(Some(keys)) => {
                        let bits =
                            keys.iter().fold(0_i64, |bits, key| bits << 1 | i64::from(!set.contains(key)));
                        lit(ScalarValue::from(bits).cast_to(&data_type)?)
                    }
                    None if !set.contains(&column) => lit(ScalarValue::try_from(&data_type)?),
                    _ => column,
                })
            };
            let values = columns_of(step).into_iter().map(value).collect::<Result<_>>()?;
            branches.push(((plan, row_ids::of_values(set.clone())), values));
        }
        self.union(step, branches)
    }
}

fn grouping_sets_of(step: &LogicalPlan) -> Option<(&Aggregate, &[Vec<Expr>])> {
    let LogicalPlan::Aggregate(aggregate) = step else { return None };
    let [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] = &aggregate.group_expr[..] else { return None };
    (sets.len() <= MOST_GROUPING_SETS).then_some((aggregate, sets))
}

fn is_sorted(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_sorted(&projection.input),
        other => matches!(other, LogicalPlan::Sort(_)),
    }
}
