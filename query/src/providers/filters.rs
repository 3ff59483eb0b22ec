//! DataFusion's conditions as the engine's, where it has the same.

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use firndb::Filter;

use crate::values::Type;

/// From here on, several integers become one float.
const INEXACT_FLOATS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn translate(expr: &Expr, schema: &Schema) -> Option<Filter> {
    let part = |expr| translate(expr, schema);
    match expr {
        Expr::Column(column) => Some(Filter::eq(&column.name, true)),
        Expr::Not(inner) => part(inner).map(|filter| !filter),
        Expr::IsNull(inner) => Some(Filter::is_null(&inner.try_as_col()?.name)),
        Expr::IsNotNull(inner) => Some(!Filter::is_null(&inner.try_as_col()?.name)),
        Expr::InList(InList { expr, list, negated }) => {
            let (column, values) = (Operand::of(expr, schema)?, list.iter().map(Expr::as_literal));
            let filter = Filter::is_in(column.name, column.possible(values.collect::<Option<_>>()?)?);
            Some(if *negated { !filter } else { filter })
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (&**left, op, &**right) {
            (_, Operator::And, _) => Some(part(left)?.and(part(right)?)),
            (_, Operator::Or, _) => Some(part(left)?.or(part(right)?)),
            (column, _, Expr::Literal(value, _)) => Operand::of(column, schema)?.compared(*op, value),
            (Expr::Literal(value, _), _, column) => Operand::of(column, schema)?.compared(op.swap()?, value),
            _ => None,
        },
        _ => None,
    }
}

/// A column, perhaps under casts that keep its values' order.
struct Operand<'a> {
    name: &'a str,
    /// Its own type, if it is cast to another.
    cast_from: Option<&'a DataType>,
}

impl<'a> Operand<'a> {
    fn of(expr: &'a Expr, schema: &'a Schema) -> Option<Self> {
        let (mut inner, mut types) = (expr, Vec::new());
        while let Expr::Cast(cast) = inner {
            types.push(cast.field.data_type());
            inner = &cast.expr;
        }
        let name = &inner.try_as_col()?.name;
        let own = schema.field_with_name(name).ok()?.data_type();
        let cast_from = (!types.is_empty()).then_some(own);
        types.push(own);
        let keeps_order = |to: &DataType, from: &DataType| {
            (from.is_string() && to.is_string())
                || (own.is_integer() && from.is_integer() && *to == DataType::Float64)
                || (from.is_numeric() && Type::from(from.clone()).widens_to(&to.clone().into()))
        };
        types.windows(2).all(|pair| keeps_order(pair[0], pair[1])).then_some(Self { name, cast_from })
    }

    /// Those of the values that the column can equal, in its own type.
    fn possible(&self, values: Vec<&ScalarValue>) -> Option<ArrayRef> {
        let Some(own) = self.cast_from else {
            return ScalarValue::iter_to_array(values.into_iter().cloned()).ok();
        };
        let mut kept = Vec::new();
        for value in values {
            let value = match value {
                ScalarValue::Float64(Some(float)) if float.abs() >= INEXACT_FLOATS => return None,
                ScalarValue::Float64(Some(float)) if float.fract() != 0.0 => continue,
                ScalarValue::Float64(float) => ScalarValue::Int64(float.map(|float| float as i64)),
                exact => exact.clone(),
            };
            let is_same =
                |narrow: &ScalarValue| narrow.cast_to(&value.data_type()).is_ok_and(|it| it == value);
            kept.extend(value.cast_to(own).ok().filter(is_same));
        }
        if kept.is_empty() { Some(new_empty_array(own)) } else { ScalarValue::iter_to_array(kept).ok() }
    }

    fn compared(&self, operator: Operator, value: &ScalarValue) -> Option<Filter> {
        let value = self.possible(vec![value])?;
        let compare = match operator {
            Operator::Eq if value.is_empty() => Filter::is_in,
            Operator::NotEq if value.is_empty() => return Some(!Filter::is_in(self.name, value)),
            _ if value.is_empty() => return None,
            Operator::Eq => Filter::eq,
            Operator::NotEq => Filter::ne,
            Operator::Lt => Filter::lt,
            Operator::LtEq => Filter::le,
            Operator::Gt => Filter::gt,
            Operator::GtEq => Filter::ge,
            _ => return None,
        };
        Some(compare(self.name, value))
    }
}
