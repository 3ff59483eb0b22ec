//! PIVOT, which is a GROUP BY with a filtered aggregate for each value, and UNPIVOT, which is a join with the columns' names.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Case, Expr, JoinType, Operator, lit};
use sqlparser::ast::{self, ExprWithAlias, OrderByKind, PivotValueSource};

use super::grouping::{Groups, has_aggregate, has_window};
use super::select::sorted;
use super::{Attribute, Binder, Relation, Visibility, join_on, spelled};
use crate::values::{Conversion, Kind, Type, Value, common_type, compare};
use crate::{Error, Raise, Result};

/// The most columns that a PIVOT may make.
const MOST_PIVOTED: usize = 10_000;

/// A constant that gets a column, and the alias that the script gives it.
type Heading = (Value, Option<String>);

fn too_wide() -> Error {
    Error::compilation(format!("PIVOT may make at most {MOST_PIVOTED} columns."))
}

/// The columns of `*` that none of these values reads.
fn untouched<'a>(source: &Relation, values: impl Iterator<Item = &'a Value>) -> Vec<Attribute> {
    let read: HashSet<_> = values.flat_map(|value| value.expr.column_refs()).collect();
    let is_kept = |attribute: &&Attribute| {
        attribute.visibility == Visibility::Plain
            && !attribute.value.expr.try_as_col().is_some_and(|column| read.contains(column))
    };
    source.attributes.iter().filter(is_kept).cloned().collect()
}

/// Gives the first columns the qualifiers that they had.
fn requalified(mut relation: Relation, kept: Vec<Attribute>) -> Relation {
    relation.attributes.iter_mut().zip(kept).for_each(|(new, old)| new.relation = old.relation);
    relation
}

/// The value, with each of its aggregates over only the rows that meet the condition.
fn restricted(value: &Value, condition: &Expr) -> Result<Value> {
    let restrict = |expr| match expr {
        Expr::AggregateFunction(mut call) => {
            let own = call.params.filter.take();
            call.params.filter = Some(own.into_iter().fold(condition.clone(), |a, b| a.and(*b)).into());
            Ok(Transformed::yes(Expr::AggregateFunction(call)))
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(Value::new(value.expr.clone().transform_up(restrict)?.data, value.ty.clone()))
}

impl Binder<'_> {
    pub(super) fn pivot(
        &mut self,
        source: Relation,
        calls: &[ExprWithAlias],
        columns: &[ast::Expr],
        values: &PivotValueSource,
        default: Option<&ast::Expr>,
    ) -> Result<Relation> {
        let ([call], [column]) = (calls, columns) else {
            return Err(Error::unsupported("PIVOT with several aggregates or several columns after FOR"));
        };
        let (aggregate, (name, key), default) = self.with_columns(&source.attributes, |binder| {
            let default =
                default.map(|default| binder.plain_value(default, "DEFAULT ON NULL")).transpose()?;
            Ok((binder.value(&call.expr)?, binder.only_column(column, "PIVOT")?, default))
        })?;
        if !has_aggregate(&aggregate.expr) || has_window(&aggregate.expr) {
            return Err(Error::compilation(format!("PIVOT needs an aggregate, which {} is not.", call.expr)));
        }
        let kept = untouched(&source, [&aggregate, &key].into_iter());
        let mut items: Vec<_> = kept.iter().map(|kept| (kept.name.clone(), kept.value.clone())).collect();
        let groups = Groups::of(items.iter().map(|(_, value)| value.clone()).collect());
        let suffix = call.alias.as_ref().map(|alias| format!("_{}", spelled(alias))).unwrap_or_default();
        let headings = self.headings(&source, (name, key.clone()), values)?;
        if headings.len() > MOST_PIVOTED {
            return Err(too_wide());
        }
        self.spend_copies(&aggregate.expr, headings.len())?;
        for (heading, alias) in headings {
            let name = alias.map_or_else(|| self.title(&heading, &suffix), |alias| Ok(alias + &suffix))?;
            let condition = match heading.as_constant().is_some_and(ScalarValue::is_null) {
                true => key.expr.clone().is_null(),
                false => compare(key.clone(), Operator::Eq, heading, &self.context)?.expr,
            };
            let cell = restricted(&aggregate, &condition)?;
            items.push(match &default {
                Some(default) => (name, self.scalar("COALESCE", &[cell, default.clone()])?),
                None => (name, cell),
            });
        }
        if items.is_empty() {
            return Err(Error::compilation("PIVOT found no value, and has no other column to give."));
        }
        let late = items.iter_mut().map(|(_, value)| &mut value.expr).collect();
        let plan = self.aggregate(source.plan, groups, late, &source.attributes)?;
        Ok(requalified(self.project(plan, items)?, kept))
    }

    fn only_column(&mut self, expr: &ast::Expr, clause: &str) -> Result<(String, Value)> {
        let column = self.column(expr)?;
        column
            .ok_or_else(|| Error::compilation(format!("{clause} needs a column's name in place of {expr}.")))
    }

    /// Snowflake names a column by its value's literal, quotes and all.
    fn title(&self, heading: &Value, suffix: &str) -> Result<String> {
        let text = self.folded("PIVOT", heading, &Type::TEXT)?;
        Ok(match (text.try_as_str().flatten(), heading.ty.kind()) {
            (None, _) => format!("NULL{suffix}"),
            (Some(text), kind) if kind.is_numeric() || kind == Kind::Boolean => text.to_uppercase() + suffix,
            (Some(text), _) => format!("'{text}{suffix}'"),
        })
    }

    fn headings(
        &mut self,
        source: &Relation,
        key: (String, Value),
        values: &PivotValueSource,
    ) -> Result<Vec<Heading>> {
        if !matches!(values, PivotValueSource::List(_)) {
            self.require_trackable("a PIVOT whose columns depend on the rows")?;
        }
        let (plan, value) = match values {
            PivotValueSource::List(list) => {
                let heading =
                    |it: &ExprWithAlias| Ok((self.constant(&it.expr)?, it.alias.as_ref().map(spelled)));
                return list.iter().map(heading).collect();
            }
            PivotValueSource::Subquery(query) => self.single_column(query)?,
            PivotValueSource::Any(keys) => {
                let own = source.attributes.iter().filter(|it| it.value == key.1).cloned().collect();
                let found = self.project(source.plan.clone(), [key])?;
                let found = requalified(self.distinct(found)?, own);
                let kind = match keys.is_empty() {
                    true => OrderByKind::All(Default::default()),
                    false => OrderByKind::Expressions(keys.clone()),
                };
                let (order, items) =
                    (ast::OrderBy { kind, interpolate: None }, Vec::from_iter(found.outputs()));
                let keys =
                    self.with_columns(&found.attributes, |binder| binder.order(Some(&order), &items))?;
                (sorted(found.plan, keys)?, items[0].1.clone())
            }
        };
        if !plan.all_out_ref_exprs().is_empty() {
            return Err(Error::unsupported("a PIVOT whose columns depend on an enclosing query"));
        }
        let (plan, mut seen) = (self.project(plan, [(String::new(), value.clone())])?.plan, HashSet::new());
        let mut headings = Vec::new();
        for batch in self.environment.run(plan)? {
            let batch = batch?;
            for row in 0..batch.num_rows() {
                let found = ScalarValue::try_from_array(batch.column(0), row)?;
                if seen.insert(found.clone()) {
                    headings.push((Value::new(lit(found), value.ty.clone()), None));
                }
            }
            if headings.len() > MOST_PIVOTED {
                return Err(too_wide());
            }
        }
        Ok(headings)
    }

    /// `names` are those of the two new columns: for the old columns' names, and for their values.
    pub(super) fn unpivot(
        &mut self,
        source: Relation,
        names: (&ast::Ident, &ast::Expr),
        columns: &[ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<Relation> {
        let (label_name, ast::Expr::Identifier(value_name)) = names else {
            return Err(Error::unsupported("UNPIVOT into several columns of values"));
        };
        let (labels, values): (Vec<_>, Vec<_>) = self.with_columns(&source.attributes, |binder| {
            let labelled = |column: &ExprWithAlias| {
                let (name, value) = binder.only_column(&column.expr, "UNPIVOT")?;
                let given = column.alias.as_ref();
                let label =
                    given.map(|it| if it.quote_style.is_some() { it.value.clone() } else { spelled(it) });
                Ok((label.unwrap_or(name), value))
            };
            columns.iter().map(labelled).collect()
        })?;
        let (kept, ty) = (untouched(&source, values.iter()), common_type(&values)?);
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..labels.len() as i64));
        let labels = RecordBatch::try_from_iter([
            ("number", numbers),
            ("label", Arc::new(StringArray::from(labels))),
        ])?;
        let labels = self.in_memory("UNPIVOT", &labels.schema(), vec![labels])?;
        let [number, label] = [0, 1].map(|at| labels.attributes[at].value.clone());
        let branch = |(nth, value): (i64, Value)| {
            Ok((lit(nth).into(), value.convert(&ty, Conversion::Cast, &self.context)?.expr.into()))
        };
        let branches = (0..).zip(values).map(branch).collect::<Result<_>>()?;
        let value = Value::new(Expr::Case(Case::new(Some(number.expr.into()), branches, None)), ty);

        self.spend_join()?;
        let joined = join_on(source, JoinType::Inner, labels, None)?;
        let items = kept.iter().map(|kept| (kept.name.clone(), kept.value.clone()));
        let rows = self.project(
            joined.plan,
            items.chain([(spelled(label_name), label), (spelled(value_name), value)]),
        )?;
        let has_value = rows.attributes.last().map(|value| value.value.expr.clone().is_not_null());
        requalified(rows, kept).filtered(has_value.filter(|_| !keeps_nulls))
    }
}
