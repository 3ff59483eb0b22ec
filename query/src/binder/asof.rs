//! ASOF JOIN, which gives each left row the nearest right row. Both sides are sorted, and read once.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int64Type};
use datafusion::logical_expr::{
    AsOfJoin, AsOfMatch, Expr, ExprSchemable, JoinConstraint as Constraint, LogicalPlan, Operator,
};
use sqlparser::ast::{self, BinaryOperator, JoinConstraint, TableFactor};

use super::from::shared_column;
use super::predicates::unbracketed;
use super::{Attribute, Binder, Relation, Visibility};
use crate::values::numbers::plain_nan;
use crate::values::{Type, Value, comparable};
use crate::{Error, Raise, Result};

fn reads_only(value: &Value, side: &Relation) -> bool {
    let columns = value.expr.column_refs();
    !columns.is_empty() && columns.iter().all(|column| side.plan.schema().has_column(column))
}

/// The two sides of each `=` that the condition joins by AND.
fn equalities(condition: &ast::Expr) -> Result<Vec<[&ast::Expr; 2]>> {
    let (mut pending, mut found) = (vec![condition], Vec::new());
    while let Some(term) = pending.pop() {
        match unbracketed(term) {
            ast::Expr::BinaryOp { left, op: BinaryOperator::And, right } => pending.extend([&**right, left]),
            ast::Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => found.push([&**left, right]),
            other => {
                let message = format!("The ON of an ASOF JOIN takes only = and AND, and not {other}.");
                return Err(Error::compilation(message));
            }
        }
    }
    Ok(found)
}

fn comparison(condition: &ast::Expr) -> Option<([&ast::Expr; 2], Operator)> {
    let ast::Expr::BinaryOp { left, op, right } = unbracketed(condition) else { return None };
    let operator = match op {
        BinaryOperator::GtEq => Operator::GtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Lt => Operator::Lt,
        _ => return None,
    };
    Some(([left, right], operator))
}

/// DataFusion takes no floats as keys, so their bits stand in.
fn without_floats(key: Expr, side: &Relation) -> Result<Expr> {
    if !key.get_type(side.plan.schema())?.is_floating() {
        return Ok(key);
    }
    let floats = Value::new(datafusion::logical_expr::cast(key, Type::FLOAT.arrow), Type::FLOAT);
    let bits = floats.map("float_bits", Type::INTEGER, |floats| {
        let bits = |float: f64| plain_nan(float + 0.0).to_bits().cast_signed();
        Ok(Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Int64Type>(bits)))
    });
    Ok(bits.expr)
}

impl Binder<'_> {
    pub(super) fn asof_join(
        &mut self,
        mut left: Relation,
        right: &TableFactor,
        nearest: &ast::Expr,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        self.spend_join()?;
        let mut right = self.factor(right)?;
        let (operands, operator) = comparison(nearest).ok_or_else(|| {
            Error::compilation("MATCH_CONDITION must be one comparison, with >=, >, <= or <.")
        })?;
        let (times, is_swapped) = self.of_each_side(operands, [&left, &right])?;
        let operator = operator.swap().filter(|_| is_swapped).unwrap_or(operator);
        let (mut pairs, mut shared) = (Vec::new(), Vec::new());
        match constraint {
            JoinConstraint::None => {}
            JoinConstraint::On(condition) => {
                for operands in equalities(condition)? {
                    pairs.push(self.of_each_side(operands, [&left, &right])?.0);
                }
            }
            JoinConstraint::Using(names) => {
                for name in names {
                    let name = self.parts(name)?.pop().unwrap_or_default();
                    let places = (shared_column(&left, &name)?, shared_column(&right, &name)?);
                    let sides = [&mut left.attributes[places.0], &mut right.attributes[places.1]];
                    shared.push(Attribute::new(sides[0].name.clone(), sides[0].value.clone()));
                    pairs.push(Vec::from(sides.map(|side| {
                        side.visibility = Visibility::Qualified;
                        side.value.clone()
                    })));
                }
            }
            JoinConstraint::Natural => return Err(Error::unsupported("NATURAL ASOF JOIN")),
        }
        let mut keys = [Vec::new(), Vec::new()];
        for pair in pairs {
            for ((key, side), keys) in
                comparable(pair, &self.context)?.into_iter().zip([&left, &right]).zip(&mut keys)
            {
                keys.push(without_floats(key, side)?);
            }
        }
        keys.iter_mut().zip(comparable(times, &self.context)?).for_each(|(keys, time)| keys.push(time));
        let [left_keys, right_keys] = keys;
        let (left_plan, mut left_keys) = self.extend(left.plan, left_keys)?;
        let (right_plan, mut right_keys) = self.extend(right.plan, right_keys)?;
        let nearest = AsOfMatch::new(
            left_keys.pop().unwrap_or_default(),
            operator,
            right_keys.pop().unwrap_or_default(),
        );
        let on = left_keys.into_iter().zip(right_keys).collect();
        let join = AsOfJoin::try_new(Arc::new(left_plan), Arc::new(right_plan), on, nearest, Constraint::On)?;
        Ok(Relation {
            plan: LogicalPlan::AsOfJoin(join),
            attributes: [shared, left.attributes, right.attributes].concat(),
        })
    }

    /// The operand that reads the left side and the one that reads the right, and whether they were the other way round.
    fn of_each_side(
        &mut self,
        operands: [&ast::Expr; 2],
        [left, right]: [&Relation; 2],
    ) -> Result<(Vec<Value>, bool)> {
        let both = [left.attributes.as_slice(), &right.attributes].concat();
        let (first, second) = self.with_columns(&both, |binder| {
            Ok((binder.plain_value(operands[0], "ASOF JOIN")?, binder.plain_value(operands[1], "ASOF JOIN")?))
        })?;
        if reads_only(&first, left) && reads_only(&second, right) {
            Ok((vec![first, second], false))
        } else if reads_only(&second, left) && reads_only(&first, right) {
            Ok((vec![second, first], true))
        } else {
            let [first, second] = operands;
            Err(Error::compilation(format!(
                "ASOF JOIN compares a value of its left side with one of its right, which {first} and {second} are not."
            )))
        }
    }
}
