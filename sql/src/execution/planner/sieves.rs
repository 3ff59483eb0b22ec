//! Handing the keys of a join's left side to the scans under its right side.
//!
//! A hash join reads all of its left side before any of its right. So those scans can drop the rows that will find no partner.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use firndb_query::providers::{JoinKeys, with_sieve};

use super::key_steps::KeyStep;

type Step = Arc<dyn ExecutionPlan>;

/// More keys than this take too long to go through, and no longer fit a cache as bits.
const MOST_KEYS: usize = 4 << 20;
/// A join may collect one key for each so many bytes of a memory limit. Keys stay in memory even if their join spills.
const LIMIT_BYTES_PER_KEY: usize = 256;

/// The plan with sieves wherever a join's key can be followed down to a table. It may not be recursive.
pub(in crate::execution) fn with_sieves(plan: Step, memory_limit: Option<usize>) -> Result<Step> {
    let room = memory_limit.map_or(MOST_KEYS, |bytes| MOST_KEYS.min(bytes / LIMIT_BYTES_PER_KEY));
    let sieved = plan.transform_down(|step| {
        let Some(join) = step.downcast_ref::<HashJoinExec>().filter(|join| drops_unmatched_right(join))
        else {
            return Ok(Transformed::no(step));
        };
        let (mut left, mut right) = (Arc::clone(join.left()), Arc::clone(join.right()));
        for (own, other) in join.on() {
            let keys = Arc::default();
            if let Some(column) = own.downcast_ref::<Column>().map(Column::index)
                && JoinKeys::takes(left.schema().field(column).data_type())
                && let Some(sieved) = by_expression(&right, other, &keys)?
            {
                (left, right) = (KeyStep::collecting(left, column, keys, room), sieved);
            }
        }
        Ok(match Arc::ptr_eq(&right, join.right()) {
            true => Transformed::no(step),
            false => Transformed::yes(with_inputs(&step, vec![left, right])?),
        })
    });
    Ok(sieved?.data)
}

fn drops_unmatched_right(join: &HashJoinExec) -> bool {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, RightSemi};
    matches!(join.join_type(), Inner | Left | LeftSemi | RightSemi | LeftAnti | LeftMark)
        && compares_plainly(join)
}

/// Whether a NULL key finds no partner, and says nothing of the other rows.
fn compares_plainly(join: &HashJoinExec) -> bool {
    join.null_equality() == NullEquality::NullEqualsNothing && !join.null_aware
}

fn with_inputs(step: &Step, inputs: Vec<Step>) -> Result<Step> {
    let mut inputs = inputs.into_iter();
    Ok(Arc::clone(step).map_children(|own| Ok(Transformed::yes(inputs.next().unwrap_or(own))))?.data)
}

/// The column whose values an expression over `input` gives, perhaps as another type of whole number.
fn column_of(expr: &Arc<dyn PhysicalExpr>, input: &Step) -> Option<usize> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else {
        return expr.downcast_ref::<Column>().map(Column::index);
    };
    let is_whole = |it: &DataType| it.is_signed_integer() || matches!(it, DataType::Decimal128(_, 0));
    let from = cast.expr().data_type(&input.schema()).ok()?;
    column_of(cast.expr(), input).filter(|_| is_whole(&from) && is_whole(cast.cast_type()))
}

fn by_expression(step: &Step, expr: &Arc<dyn PhysicalExpr>, keys: &Arc<JoinKeys>) -> Result<Option<Step>> {
    column_of(expr, step).map_or(Ok(None), |column| by_column(step, column, keys))
}

/// The step with a sieve on each scan that its column comes from, if there is any.
#[recursive::recursive]
fn by_column(step: &Step, column: usize, keys: &Arc<JoinKeys>) -> Result<Option<Step>> {
    if let Some(scan) = with_sieve(step.as_ref(), column, keys) {
        return Ok(Some(scan));
    }
    let mut inputs: Vec<_> = step.children().into_iter().cloned().collect();
    let mut is_sieved = false;
    for (input, column) in origins(step, column) {
        if let Some(sieved) = by_column(&inputs[input], column, keys)? {
            (inputs[input], is_sieved) = (sieved, true);
        }
    }
    if !is_sieved {
        return Ok(None);
    }
    let sieved = with_inputs(step, inputs)?;
    // A scan may drop only some of a group's rows. Such a group must go before its wrong totals can make an expression fail.
    let gives_totals = step.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        aggregate.mode().output_mode() == AggregateOutputMode::Final && !aggregate.aggr_expr().is_empty()
    });
    Ok(Some(if gives_totals { KeyStep::sifting(sieved, column, Arc::clone(keys)) } else { sieved }))
}

/// The inputs, each with a column, whose rows with some value there make only the step's rows with that value in `column`.
fn origins(step: &Step, column: usize) -> Vec<(usize, usize)> {
    let only_input = |column: Option<usize>| Vec::from_iter(column.map(|column| (0, column)));
    // A limit would keep other rows, and a volatile function would give each row another value.
    let mut has_volatile = false;
    let looked = step.apply_expressions(&mut |expr| {
        has_volatile |= is_volatile(expr);
        Ok(TreeNodeRecursion::Continue)
    });
    if step.fetch().is_some() || has_volatile || looked.is_err() {
        Vec::new()
    } else if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
        only_input(column_of(&projection.expr()[column].expr, projection.input()))
    } else if let Some(filter) = step.downcast_ref::<FilterExec>() {
        only_input(Some(filter.projection().as_ref().map_or(column, |picks| picks[column])))
    } else if let Some(aggregate) = step.downcast_ref::<AggregateExec>() {
        let is_plain = aggregate.group_expr().is_single() && aggregate.limit_options().is_none();
        let key = aggregate.group_expr().expr().get(column).filter(|_| is_plain);
        only_input(key.and_then(|(key, _)| column_of(key, aggregate.input())))
    } else if let Some(join) = step.downcast_ref::<HashJoinExec>() {
        origins_in_join(join, join.projection.as_ref().map_or(column, |picks| picks[column]))
    } else if step.is::<KeyStep>()
        || step.is::<RepartitionExec>()
        || step.is::<CoalescePartitionsExec>()
        || step.is::<CooperativeExec>()
        || step.is::<UnionExec>()
        || step.is::<InterleaveExec>()
    {
        (0..step.children().len()).map(|input| (input, column)).collect()
    } else {
        Vec::new()
    }
}

fn origins_in_join(join: &HashJoinExec, column: usize) -> Vec<(usize, usize)> {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi};
    let sides = [join.left(), join.right()];
    let [left_width, right_width] = sides.map(|side| side.schema().fields().len());
    let (side, column) = match join.join_type() {
        Inner | Left | LeftSemi | LeftAnti | LeftMark if column < left_width => (0, column),
        Inner | Right if column >= left_width => (1, column - left_width),
        RightSemi | RightAnti | RightMark if column < right_width => (1, column),
        _ => return Vec::new(),
    };
    // Where the column is itself a key, its partners have the same value.
    let partner = |(left, right): &(Arc<dyn PhysicalExpr>, Arc<dyn PhysicalExpr>)| {
        let pair = [column_of(left, sides[0])?, column_of(right, sides[1])?];
        (pair[side] == column && compares_plainly(join)).then_some((1 - side, pair[1 - side]))
    };
    // The right side gets the left side's keys anyway.
    let follows_keys = side == 1 && matches!(join.join_type(), Inner | RightSemi);
    std::iter::once((side, column))
        .chain(join.on().iter().filter(|_| follows_keys).filter_map(partner))
        .collect()
}
