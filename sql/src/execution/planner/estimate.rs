//! About how many rows a step gives, and how many values its columns have.

use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchemaRef};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, FetchType, Filter, Join, JoinType, LogicalPlan, Operator, TableScan,
};
use firndb_query::providers::Provider;
use firndb_query::values::subquery_of;

/// The share of rows that meet a condition of which nothing is known.
const UNKNOWN_SHARE: f64 = 1.0 / 3.0;
const NULL_SHARE: f64 = 0.1;
/// The optimiser copies what it can of a join's filter to the sides, so little is left for the filter itself to drop.
const LEAST_SHARE_IN_A_JOIN: f64 = 0.1;
/// A query that asks for the rows without a partner expects some, even where the statistics leave none.
const LEAST_UNMATCHED_SHARE: f64 = 0.2;
const ENTRIES_OF_AN_ARRAY: f64 = 4.0;

#[derive(Clone)]
pub(super) struct Estimate {
    /// At least 1.
    pub rows: f64,
    schema: DFSchemaRef,
    columns: Vec<Values>,
}

/// Where a column's values come from. They are counted only if a join or a group asks, since that may take a sample.
#[derive(Clone)]
struct Values {
    source: Option<(Rc<Provider>, Rc<str>)>,
    /// There are no more than this, as some step on the way had no more rows.
    most: f64,
}

/// How the values of a key are spread.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    /// The distinct values in its table.
    domain: f64,
    /// Those of them that are left.
    present: f64,
    table_rows: f64,
}

impl Spread {
    /// The spread of two keys that have been joined.
    pub fn meet(self, other: Self) -> Self {
        Self {
            domain: self.domain.min(other.domain),
            present: self.present.min(other.present),
            table_rows: self.table_rows.max(other.table_rows),
        }
    }
}

impl Estimate {
    /// The estimate of a step whose inputs have these.
    pub fn of(step: &LogicalPlan, inputs: &[Self]) -> Self {
        let passed_on = || inputs.iter().flat_map(|input| input.columns.iter().cloned()).collect::<Vec<_>>();
        let (rows, columns) = match (step, inputs) {
            (LogicalPlan::TableScan(scan), _) => of_scan(scan),
            (LogicalPlan::Values(values), _) => (values.values.len() as f64, Vec::new()),
            (LogicalPlan::Projection(projection), [input]) => {
                (input.rows, projection.expr.iter().map(|expr| input.values(expr)).collect())
            }
            (LogicalPlan::Filter(filter), [input]) => (input.rows_passing(filter), passed_on()),
            (LogicalPlan::Aggregate(aggregate), [input]) => input.grouped(aggregate),
            (LogicalPlan::Join(join), [left, right]) => {
                let columns = match join.join_type {
                    JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => left.columns.clone(),
                    JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => right.columns.clone(),
                    _ => passed_on(),
                };
                (rows_of(join, join.join_type, left, right), columns)
            }
            (LogicalPlan::Union(_), _) => {
                let largest = inputs.iter().max_by(|a, b| a.rows.total_cmp(&b.rows));
                let column = |(at, values): (usize, &Values)| Values {
                    source: values.source.clone(),
                    most: inputs.iter().filter_map(|input| input.columns.get(at)).map(|it| it.most).sum(),
                };
                let columns = largest.iter().flat_map(|it| it.columns.iter().enumerate()).map(column);
                (inputs.iter().map(|input| input.rows).sum(), columns.collect())
            }
            (LogicalPlan::Sort(sort), [input]) => (at_most(input.rows, sort.fetch), passed_on()),
            (LogicalPlan::Limit(limit), [input]) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(fetch)) => (at_most(input.rows, fetch), passed_on()),
                _ => (input.rows, passed_on()),
            },
            (LogicalPlan::Unnest(_), [input]) => (input.rows * ENTRIES_OF_AN_ARRAY, passed_on()),
            _ => (inputs.first().map_or(1.0, |input| input.rows), passed_on()),
        };
        Self::new(rows, step.schema(), columns)
    }

    /// The columns of several plans side by side, each with its own counts, under their joint schema.
    pub fn side_by_side<'a>(parts: impl Iterator<Item = &'a Self>, schema: &DFSchemaRef) -> Self {
        Self::new(f64::MAX, schema, parts.flat_map(|part| part.columns.iter().cloned()).collect())
    }

    fn new(rows: f64, schema: &DFSchemaRef, mut columns: Vec<Values>) -> Self {
        let rows = rows.clamp(1.0, f64::MAX);
        columns.resize(schema.fields().len(), Values { source: None, most: rows });
        for values in &mut columns {
            values.most = values.most.min(rows);
        }
        Self { rows, schema: Arc::clone(schema), columns }
    }

    /// A function of one column is taken to have as many values as the column.
    fn values(&self, expr: &Expr) -> Values {
        let of_column = |column: &Column| self.columns.get(self.schema.maybe_index_of_column(column)?);
        let read: Vec<_> = expr.column_refs().into_iter().filter_map(of_column).collect();
        match read[..] {
            [only] => only.clone(),
            _ => Values { source: None, most: read.iter().map(|it| it.most).fold(1.0, f64::max) },
        }
    }

    pub fn spread(&self, expr: &Expr) -> Spread {
        let Values { source, most } = self.values(expr);
        let counted = source.and_then(|(provider, column)| {
            Some((provider.distinct_values(&column)?.max(1.0), provider.estimated_rows() as f64))
        });
        let (domain, table_rows) = counted.unwrap_or((most, most));
        Spread { domain, present: domain.min(most), table_rows }
    }

    pub fn distinct_values(&self, expr: &Expr) -> f64 {
        self.spread(expr).present
    }

    fn grouped(&self, aggregate: &Aggregate) -> (f64, Vec<Values>) {
        let keys = &aggregate.group_expr;
        if keys.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
            return (self.rows, Vec::new());
        }
        let mut groups = 1.0;
        for key in keys {
            if groups < self.rows {
                groups *= self.distinct_values(key);
            }
        }
        (groups.min(self.rows), keys.iter().map(|key| self.values(key)).collect())
    }

    /// The rows that pass a filter over this step. Right above a scan, a sample tells.
    fn rows_passing(&self, filter: &Filter) -> f64 {
        let is_plain = |term: &&Expr| {
            term.any_column_refs()
                && !term.exists(|it| Ok(it.is_volatile_node() || subquery_of(it).is_some())).unwrap_or(true)
        };
        let (plain, others): (Vec<_>, Vec<_>) =
            split_conjunction(&filter.predicate).into_iter().partition(is_plain);
        let share = |terms: &[&Expr]| terms.iter().map(|term| self.share_meeting(term)).product::<f64>();
        let sampled = sampled_rows(&filter.input, plain.iter().copied().cloned().collect());
        sampled.unwrap_or_else(|| self.rows * share(&plain)) * share(&others)
    }

    /// The share of the rows that meet a condition, going by its form.
    #[recursive::recursive]
    fn share_meeting(&self, condition: &Expr) -> f64 {
        let one_value = |expr: &Expr| 1.0 / self.distinct_values(expr);
        match condition {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => self.share_meeting(left) * self.share_meeting(right),
                Operator::Or => (self.share_meeting(left) + self.share_meeting(right)).min(1.0),
                Operator::Eq | Operator::IsNotDistinctFrom => one_value(left).min(one_value(right)),
                Operator::NotEq | Operator::IsDistinctFrom => 1.0 - NULL_SHARE,
                _ => UNKNOWN_SHARE,
            },
            Expr::InList(test) if !test.negated => (test.list.len() as f64 * one_value(&test.expr)).min(1.0),
            Expr::IsNull(_) => NULL_SHARE,
            Expr::IsNotNull(_) | Expr::InList(_) => 1.0 - NULL_SHARE,
            _ => UNKNOWN_SHARE,
        }
    }

    /// The share of a join's pairs that meet its filter.
    pub fn share_in_join(&self, filter: Option<&Expr>) -> f64 {
        filter.map_or(1.0, |filter| self.share_meeting(filter).max(LEAST_SHARE_IN_A_JOIN))
    }
}

fn at_most(rows: f64, limit: Option<usize>) -> f64 {
    limit.map_or(rows, |limit| rows.min(limit as f64))
}

fn of_scan(scan: &TableScan) -> (f64, Vec<Values>) {
    let Some(provider) = Provider::of_scan(scan).map(Rc::new) else { return (1.0, Vec::new()) };
    let rows = provider.rows_passing(&scan.filters).unwrap_or(provider.estimated_rows() as f64);
    let rows = at_most(rows, scan.fetch);
    let column = |name: &str| Values { source: Some((Rc::clone(&provider), name.into())), most: rows };
    (rows, scan.projected_schema.fields().iter().map(|field| column(field.name())).collect())
}

/// The rows of `plan` that meet the conditions, if it is a scan, perhaps under a projection.
fn sampled_rows(plan: &LogicalPlan, conditions: Vec<Expr>) -> Option<f64> {
    match plan {
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
            Provider::of_scan(scan)?.rows_passing(&[scan.filters.clone(), conditions].concat())
        }
        LogicalPlan::Projection(projection)
            if matches!(*projection.input, LogicalPlan::TableScan(_))
                && !projection.expr.iter().any(Expr::is_volatile) =>
        {
            let written_out = |node: Expr| {
                Ok(match node.try_as_col().and_then(|it| projection.schema.maybe_index_of_column(it)) {
                    Some(at) => Transformed::yes(projection.expr[at].clone().unalias()),
                    None => Transformed::no(node),
                })
            };
            let below = conditions.into_iter().map(|it| Some(it.transform_up(written_out).ok()?.data));
            sampled_rows(&projection.input, below.collect::<Option<_>>()?)
        }
        _ => None,
    }
}

/// The rows that a join would give if it were of this kind.
pub(super) fn rows_of(join: &Join, kind: JoinType, left: &Estimate, right: &Estimate) -> f64 {
    let keys: Vec<_> = join.on.iter().map(|(own, other)| [left.spread(own), right.spread(other)]).collect();
    let share = if join.filter.is_some() { UNKNOWN_SHARE } else { 1.0 };
    joined_rows(kind, [left.rows, right.rows], &keys, share)
}

/// The rows of a join of two sides of these sizes, by these pairs of keys, where `share` of the pairs meet its filter.
pub(super) fn joined_rows(kind: JoinType, rows: [f64; 2], keys: &[[Spread; 2]], share: f64) -> f64 {
    let present = |key: &[Spread; 2], side: usize| key[side].present.min(rows[side]);
    // Both keys are drawn from the smaller domain, unless one side has more values than that.
    let each =
        keys.iter().map(|key| key[0].domain.min(key[1].domain).max(present(key, 0)).max(present(key, 1)));
    let (combined, largest) = each.fold((1.0, 1.0_f64), |(all, most), one| (all * one, most.max(one)));
    // The columns of a compound key are seldom independent. It has about as many values as one of its tables has rows.
    let table_rows = |side: usize| keys.iter().map(|key| key[side].table_rows).fold(1.0, f64::max);
    let values = combined.min((table_rows(0) * table_rows(1)).sqrt()).max(largest);
    let pairs = (rows[0] / values * rows[1] * share).min(f64::MAX);
    let matched = |side: usize| {
        let offered = keys.iter().map(|key| present(key, 1 - side)).product::<f64>().min(rows[1 - side]);
        (rows[side] * (offered / values).min(1.0)).min(pairs)
    };
    let unmatched = |side: usize| rows[side] - matched(side);
    let joined = match kind {
        JoinType::Inner => pairs,
        JoinType::Left => pairs + unmatched(0),
        JoinType::Right => pairs + unmatched(1),
        JoinType::Full => pairs + unmatched(0) + unmatched(1),
        JoinType::LeftSemi => matched(0),
        JoinType::RightSemi => matched(1),
        JoinType::LeftAnti => unmatched(0).max(rows[0] * LEAST_UNMATCHED_SHARE),
        JoinType::RightAnti => unmatched(1).max(rows[1] * LEAST_UNMATCHED_SHARE),
        JoinType::LeftMark => rows[0],
        JoinType::RightMark => rows[1],
    };
    joined.clamp(1.0, f64::MAX)
}
