//! Grouping rows by a number, in place of text.
//!
//! Each distinct combination of group keys gets a code, the groups are found by that, and the keys are looked up again for
//! the groups. Keys that the small side of a join brings get their codes before the join, which then copies only a number.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Aggregate, Expr, JoinType, LogicalPlan, Projection};
use firndb_query::providers::PARALLEL_ROWS;

use super::code_book::CodeBook;
use super::graph::plain_column;
use super::order::between;
use super::{FEWEST_ROWS, estimate_of, estimated_rows};

/// A side's keys are coded if the join gives so many rows for each of its own.
const LEAST_REPEATS: usize = 4;
/// Several keys with so few groups between them are found more quickly by their codes, join or no join.
const FEW_GROUPS: f64 = 100.0;

/// A group key's place in the aggregate, and its column in some plan under that.
type Key = (usize, Column);

/// The plan with codes wherever they pay. An aggregate under a join keeps its keys, since that join may sieve by them.
pub(super) fn with_group_codes(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_down(|step| match step {
        LogicalPlan::Aggregate(aggregate) => coded(aggregate),
        LogicalPlan::Join(_) => Ok(Transformed::new(step, false, TreeNodeRecursion::Jump)),
        other => Ok(Transformed::no(other)),
    })
}

fn coded(aggregate: Aggregate) -> Result<Transformed<LogicalPlan>> {
    let Aggregate { input, group_expr, aggr_expr, schema, .. } = &aggregate;
    let columns =
        group_expr.iter().enumerate().filter_map(|(at, key)| Some((at, plain_column(key)?.clone())));
    let keys: Vec<Key> = columns.filter(|(at, _)| CodeBook::takes(schema.field(*at).data_type())).collect();
    let has_sets = group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
    if has_sets || !has_text(input, &keys) {
        return Ok(Transformed::no(LogicalPlan::Aggregate(aggregate)));
    }
    let estimate = estimate_of(input);
    let mut coder = Coder { most_rows: estimate.rows as usize / LEAST_REPEATS, codes: Vec::new() };
    let mut input = coder.within(input, keys.clone())?;
    let groups = || group_expr.iter().map(|key| estimate.distinct_values(key)).product::<f64>();
    if coder.codes.is_empty()
        && keys.len() > 1
        && estimate.rows >= PARALLEL_ROWS as f64
        && groups() <= FEW_GROUPS
    {
        input = coder.with_code(&input, keys)?;
    }
    if coder.codes.is_empty() {
        return Ok(Transformed::no(LogicalPlan::Aggregate(aggregate)));
    }
    let mut outputs: Vec<_> = schema.columns().into_iter().map(Expr::Column).collect();
    let mut keys: Vec<_> = group_expr.iter().cloned().map(Some).collect();
    for Code { book, column, places } in coder.codes {
        for (part, at) in places.into_iter().enumerate() {
            let (table, field) = schema.qualified_field(at);
            let key = book.decoded(Expr::Column(column.clone()), part);
            (outputs[at], keys[at]) = (key.alias_qualified(table.cloned(), field.name()), None);
        }
        keys.push(Some(Expr::Column(column)));
    }
    let grouped = Aggregate::try_new(input, keys.into_iter().flatten().collect(), aggr_expr.clone())?;
    let decoded = Projection::try_new(outputs, Arc::new(LogicalPlan::Aggregate(grouped)))?;
    Ok(Transformed::new(LogicalPlan::Projection(decoded), true, TreeNodeRecursion::Jump))
}

fn has_text(plan: &LogicalPlan, keys: &[Key]) -> bool {
    let field = |(_, column): &Key| plan.schema().qualified_field_from_column(column).ok().map(|it| it.1);
    keys.iter().filter_map(field).any(|field| field.data_type().is_string())
}

struct Code {
    book: CodeBook,
    column: Column,
    /// The places of the group keys that it stands for.
    places: Vec<usize>,
}

struct Coder {
    most_rows: usize,
    codes: Vec<Code>,
}

impl Coder {
    /// The plan with a further column for each code that is made under it.
    #[recursive::recursive]
    fn within(&mut self, plan: &Arc<LogicalPlan>, keys: Vec<Key>) -> Result<Arc<LogicalPlan>> {
        let known = self.codes.len();
        let step = match &**plan {
            _ if self.most_rows < FEWEST_ROWS || !has_text(plan, &keys) => return Ok(Arc::clone(plan)),
            LogicalPlan::Projection(projection) => {
                let below = |(at, column): Key| {
                    let expr = &projection.expr[projection.schema.maybe_index_of_column(&column)?];
                    Some((at, plain_column(expr)?.clone()))
                };
                let input = self.within(&projection.input, keys.into_iter().filter_map(below).collect())?;
                let codes = self.codes[known..].iter().map(|code| Expr::Column(code.column.clone()));
                let exprs = projection.expr.iter().cloned().chain(codes).collect();
                LogicalPlan::Projection(Projection::try_new(exprs, input)?)
            }
            LogicalPlan::Filter(filter) => {
                let mut filter = filter.clone();
                filter.input = self.within(&filter.input, keys)?;
                LogicalPlan::Filter(filter)
            }
            // An outer join's NULLs would make a group apart from the side's own NULLs.
            LogicalPlan::Join(join) => {
                use JoinType::{Inner, Left, LeftAnti, LeftSemi, Right};
                let left = self.side(
                    &join.left,
                    &keys,
                    matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti),
                )?;
                let right = self.side(&join.right, &keys, matches!(join.join_type, Inner | Right))?;
                LogicalPlan::Join(between([left, right], join.clone())?)
            }
            _ => return Ok(Arc::clone(plan)),
        };
        Ok(Arc::new(step))
    }

    fn side(&mut self, side: &Arc<LogicalPlan>, keys: &[Key], may_code: bool) -> Result<Arc<LogicalPlan>> {
        let keys: Vec<Key> =
            keys.iter().filter(|(_, it)| may_code && side.schema().has_column(it)).cloned().collect();
        if !has_text(side, &keys) || estimated_rows(side) > self.most_rows {
            return self.within(side, keys);
        }
        self.with_code(side, keys)
    }

    fn with_code(&mut self, side: &Arc<LogicalPlan>, keys: Vec<Key>) -> Result<Arc<LogicalPlan>> {
        let field = |(_, column): &Key| Ok(Arc::clone(side.schema().qualified_field_from_column(column)?.1));
        let book = CodeBook::new(keys.iter().map(field).collect::<Result<_>>()?)?;
        let (places, columns): (Vec<_>, Vec<_>) =
            keys.into_iter().map(|(at, it)| (at, Expr::Column(it))).unzip();
        // The binder's names end in a number, so none of them is this one.
        let column = Column::new_unqualified(format!("group#{}#", self.codes.len()));
        let code = book.encoded(columns).alias(&column.name);
        let exprs = side.schema().columns().into_iter().map(Expr::Column).chain([code]).collect();
        self.codes.push(Code { book, column, places });
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(exprs, Arc::clone(side))?)))
    }
}
