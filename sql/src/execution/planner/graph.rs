//! A tree of joins as its relations and the conditions between them, which may be joined in any order.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, DFSchemaRef, NullEquality, Result};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};

/// Some of a graph's relations, a bit for each.
pub(super) type Set = u64;

pub(super) struct Relation {
    pub plan: LogicalPlan,
    /// For the right side of a left, semi or anti join: that join, and the relations that its left side must have.
    pub attachment: Option<(Join, Set)>,
}

pub(super) struct Graph {
    pub relations: Vec<Relation>,
    /// The columns of all the relations, in their order.
    pub schema: DFSchemaRef,
    /// Groups of keys that must all be equal, each key with its relation. Any two of a group make a join.
    pub equal_keys: Vec<Vec<(usize, Expr)>>,
    /// Pairs of keys that can't be in such a group, each with the relations that it reads.
    pub other_keys: Vec<[(Set, Expr); 2]>,
    pub filters: Vec<(Set, Expr)>,
    /// What gives the columns of the tree.
    pub outputs: Vec<Expr>,
}

impl Graph {
    /// The graph of the joins at the top of a plan, if there is more than one order for them.
    pub fn of(plan: &LogicalPlan) -> Result<Option<Self>> {
        if !matches!(plan, LogicalPlan::Join(_)) {
            return Ok(None);
        }
        let mut parts = Parts::default();
        let columns = parts.add(plan)?;
        let schemas = || parts.relations.iter().map(|(plan, _)| plan.schema());
        let fields =
            schemas().flat_map(|it| it.iter().map(|(table, field)| (table.cloned(), Arc::clone(field))));
        // Copies of one plan have columns of the same names, which only their places in the tree tell apart.
        let mut seen = HashSet::new();
        let is_distinct = schemas().flat_map(|schema| schema.columns()).all(|column| seen.insert(column));
        let schema = DFSchema::new_with_metadata(fields.collect(), HashMap::<String, String>::new());
        let Some(schema) = schema.ok().filter(|_| is_distinct && parts.relations.len() > 2) else {
            return Ok(None);
        };
        let output = |(own, shown): (Column, Column)| match own == shown {
            true => Expr::Column(own),
            false => Expr::Column(own).alias_qualified(shown.relation, shown.name),
        };
        let outputs = columns.into_iter().zip(plan.schema().columns()).map(output).collect();
        Ok(Some(parts.into_graph(Arc::new(schema), outputs)))
    }
}

/// What has been found in a tree so far. Every expression reads the relations' own columns.
#[derive(Default)]
struct Parts {
    relations: Vec<(LogicalPlan, Option<Join>)>,
    keys: Vec<(Expr, Expr)>,
    filters: Vec<Expr>,
    joins: u32,
}

impl Parts {
    /// Takes a plan apart, and says which of the relations' columns its own are.
    #[recursive::recursive]
    fn add(&mut self, plan: &LogicalPlan) -> Result<Vec<Column>> {
        match plan {
            _ if self.joins + 1 == Set::BITS || !leads_to_join(plan) => {}
            LogicalPlan::Projection(projection) => {
                let (below, schema) = (self.add(&projection.input)?, projection.input.schema());
                let column = |it: &Column| Ok(below[schema.index_of_column(it)?].clone());
                return projection.expr.iter().filter_map(plain_column).map(column).collect();
            }
            LogicalPlan::Filter(filter) => {
                let below = self.add(&filter.input)?;
                let names = filter.input.schema().columns().into_iter().zip(below.clone()).collect();
                self.filters.extend(split_conjunction_owned(renamed(&filter.predicate, &names)?));
                return Ok(below);
            }
            LogicalPlan::Join(join) => return self.add_join(join),
            _ => {}
        }
        self.relations.push((plan.clone(), None));
        Ok(plan.schema().columns())
    }

    fn add_join(&mut self, join: &Join) -> Result<Vec<Column>> {
        self.joins += 1;
        let is_mirrored = join.join_type == JoinType::Right;
        let (kept, other) = if is_mirrored { (&join.right, &join.left) } else { (&join.left, &join.right) };
        let is_inner = join.join_type == JoinType::Inner;
        let kept_columns = self.add(kept)?;
        let other_columns = if is_inner { self.add(other)? } else { other.schema().columns() };
        let names = (kept.schema().columns().into_iter().zip(kept_columns.clone()))
            .chain(other.schema().columns().into_iter().zip(other_columns.clone()))
            .collect();
        let key = |(left, right): &(Expr, Expr)| {
            let (left, right) = (renamed(left, &names)?, renamed(right, &names)?);
            Ok(if is_mirrored { (right, left) } else { (left, right) })
        };
        let on = join.on.iter().map(key).collect::<Result<Vec<_>>>()?;
        let filter = join.filter.as_ref().map(|filter| renamed(filter, &names)).transpose()?;
        if is_inner {
            self.keys.extend(on);
            self.filters.extend(filter.into_iter().flat_map(split_conjunction_owned));
        } else {
            let join_type = if is_mirrored { JoinType::Left } else { join.join_type };
            self.relations
                .push((LogicalPlan::clone(other), Some(Join { on, filter, join_type, ..join.clone() })));
        }
        Ok(match join.join_type {
            JoinType::LeftSemi | JoinType::LeftAnti => kept_columns,
            JoinType::Right => [other_columns, kept_columns].concat(),
            _ => [kept_columns, other_columns].concat(),
        })
    }

    fn into_graph(self, schema: DFSchemaRef, outputs: Vec<Expr>) -> Graph {
        let (mut owners, mut attached) = (HashMap::new(), 0);
        for (at, (plan, join)) in self.relations.iter().enumerate() {
            owners.extend(plan.schema().columns().into_iter().map(|column| (column, at)));
            attached |= Set::from(join.is_some()) << at;
        }
        let reads = |expr: &Expr| {
            expr.column_refs()
                .into_iter()
                .filter_map(|it| owners.get(it))
                .fold(0, |set: Set, at| set | 1 << at)
        };
        let (mut equal_keys, mut other_keys) = (Vec::<Vec<(usize, Expr)>>::new(), Vec::new());
        for (left, right) in self.keys {
            let pair = [left, right].map(|key| (reads(&key), key));
            if !pair.iter().all(|(set, _)| set.is_power_of_two() && set & attached == 0) {
                other_keys.push(pair);
                continue;
            }
            let mut group = pair.map(|(set, key)| (set.trailing_zeros() as usize, key)).to_vec();
            let pair = group.clone();
            for known in equal_keys.extract_if(.., |known| pair.iter().any(|key| known.contains(key))) {
                group.retain(|key| !known.contains(key));
                group.splice(..0, known);
            }
            equal_keys.push(group);
        }
        let relation = |(at, (plan, join)): (usize, (LogicalPlan, Option<Join>))| {
            let attachment = join.map(|join| {
                let exprs = join.on.iter().map(|(left, _)| left).chain(&join.filter);
                let needs = exprs.fold(0, |set, expr| set | reads(expr)) & !(1 << at);
                (join, needs)
            });
            Relation { plan, attachment }
        };
        let relations = self.relations.into_iter().enumerate().map(relation).collect();
        let filters = self.filters.into_iter().map(|filter| (reads(&filter), filter)).collect();
        Graph { relations, schema, equal_keys, other_keys, filters, outputs }
    }
}

/// Whether the plan is a join that may be moved, perhaps under filters and projections that only pick columns.
fn leads_to_join(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::Projection(it) if it.expr.iter().all(|expr| plain_column(expr).is_some()) => {
                &it.input
            }
            LogicalPlan::Filter(filter) if is_movable(&filter.predicate) => &filter.input,
            LogicalPlan::Join(join) => {
                let mut exprs = join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter);
                let may_move = match join.join_type {
                    JoinType::Inner => join.null_equality == NullEquality::NullEqualsNothing,
                    JoinType::Left | JoinType::Right | JoinType::LeftSemi | JoinType::LeftAnti => true,
                    _ => false,
                };
                return may_move && exprs.all(is_movable);
            }
            _ => return false,
        };
    }
}

/// Whether an expression may be worked out for other rows than those that reach it as the query is written. A quotient or a
/// conversion may not, since an earlier join may have dropped the rows for which it fails.
fn is_movable(expr: &Expr) -> bool {
    /// These fail for no value, or only past the range of their type.
    #[rustfmt::skip]
    const TOTAL: &[&str] = &[
        "add", "subtract", "multiply", "negate", "plus_days", "minus_days", "days_between", "plus_interval", "minus_interval",
        "ABS", "COALESCE", "LOWER", "SUBSTR", "TRIM", "UPPER",
    ];
    let may_fail = |node: &Expr| {
        Ok(match node {
            // A name may end in the function's settings, as in `plus_days[UTC]`.
            Expr::ScalarFunction(call) => {
                let name = call.name().split('[').next().unwrap_or_default();
                !TOTAL.iter().any(|total| total.eq_ignore_ascii_case(name))
            }
            _ => false,
        })
    };
    !expr.is_volatile() && !expr.exists(may_fail).unwrap_or(true)
}

/// The column that an expression gives as it is, perhaps under another name.
pub(super) fn plain_column(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Alias(alias) => plain_column(&alias.expr),
        other => other.try_as_col(),
    }
}

fn renamed(expr: &Expr, names: &HashMap<Column, Column>) -> Result<Expr> {
    let renamed = expr.clone().transform_up(|node| {
        Ok(match node.try_as_col().and_then(|column| names.get(column)) {
            Some(column) => Transformed::yes(Expr::Column(column.clone())),
            None => Transformed::no(node),
        })
    });
    Ok(renamed?.data)
}
