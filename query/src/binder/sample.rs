//! SAMPLE and TABLESAMPLE. Each row draws a number, and the rows with the least are kept.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, Window, cast, lit};
use firndb::code;
use sqlparser::ast::{self, TableFactor, TableSampleKind, TableSampleUnit};

use super::{Binder, Relation, refuse_clauses};
use crate::values::{Type, Value};
use crate::{Error, Raise, Result};

/// Snowflake's limit on a sample of a fixed size.
const MOST_ROWS: i64 = 1_000_000;

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(code::BAD_ARGUMENT, format!("Invalid argument for SAMPLE: {why}."))
}

impl Binder<'_> {
    /// The rows that the factor's SAMPLE clause keeps, if it has one.
    pub(super) fn sampled(&mut self, rows: Relation, factor: &TableFactor) -> Result<Relation> {
        let (TableFactor::Table { sample: Some(sample), .. }
        | TableFactor::Derived { sample: Some(sample), .. }) = factor
        else {
            return Ok(rows);
        };
        let (TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) = sample;
        refuse_clauses(&[(sample.offset.is_some(), "SAMPLE with OFFSET")])?;
        let size = sample.quantity.as_ref().ok_or_else(|| Error::unsupported("SAMPLE with BUCKET"))?;
        self.note_unstable("SAMPLE")?;
        let (plan, draw) = match &sample.seed {
            Some(seed) => self.seeded_draws(&rows, &ast::Expr::Value(seed.value.clone()))?,
            None => (rows.plan, self.scalar("RANDOM", &[])?),
        };
        // As a column, the draw can't be moved to one side of a join under it.
        let (plan, mut draws) = self.extend(plan, vec![draw.expr])?;
        let (plan, draw) = (LogicalPlanBuilder::from(plan), draws.pop().unwrap_or_default());
        let plan = if size.unit == Some(TableSampleUnit::Rows) {
            let count = self.integer(&size.value)?.filter(|count| (0..=MOST_ROWS).contains(count));
            let count = count
                .ok_or_else(|| invalid(format_args!("the number of rows must be from 0 to {MOST_ROWS}")))?;
            plan.sort([draw.sort(true, false)])?.limit(0, Some(count as usize))?
        } else {
            let ScalarValue::Float64(Some(percent @ 0.0..=100.0)) =
                self.constant_as(&size.value, &Type::FLOAT)?
            else {
                return Err(invalid("the probability must be from 0 to 100"));
            };
            let bound = i64::try_from(i128::from(i64::MIN) + (percent / 100.0 * u64::MAX as f64) as i128);
            plan.filter(bound.map_or(lit(true), |bound| draw.lt(lit(bound))))?
        };
        Ok(Relation { plan: plan.build()?, attributes: rows.attributes })
    }

    /// Draws that depend only on the seed and the rows' values, and not on the order in which threads read them.
    /// Equal rows are numbered, so that each has a draw of its own.
    fn seeded_draws(&mut self, rows: &Relation, seed: &ast::Expr) -> Result<(LogicalPlan, Value)> {
        let values: Vec<_> =
            [self.constant(seed)?].into_iter().chain(rows.outputs().map(|(_, it)| it)).collect();
        let hash = self.scalar("HASH", &values)?;
        let (plan, hashes) = self.extend(rows.plan.clone(), vec![hash.expr])?;
        let nth = self.fresh("sample");
        let count = row_number().partition_by(hashes.clone()).build()?.alias(&nth.name);
        let plan = LogicalPlan::Window(Window::try_new(vec![count], Arc::new(plan))?);
        let parts = hashes.into_iter().chain([cast(Expr::Column(nth), Type::INTEGER.arrow)]);
        let parts: Vec<_> = parts.map(|part| Value::new(part, Type::INTEGER)).collect();
        Ok((plan, self.scalar("HASH", &parts)?))
    }
}
