//! FROM: joins, and what stands between them.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Subquery, when};
use firndb::code;
use firndb::layer::NameMatch;
use sqlparser::ast::{
    BinaryOperator, Ident, JoinConstraint, JoinOperator, NullInclusion, ObjectName, TableFactor,
    TableWithJoins,
};

use super::flatten::Expansion;
use super::sequences::getnextval;
use super::{Attribute, Binder, FileSource, Relation, Visibility, unknown_column};
use crate::values::{Conversion, Value, binary, common_type};
use crate::{Error, Raise, Result};

impl Binder<'_> {
    /// A comma joins as CROSS JOIN does, from left to right.
    pub fn tables(&mut self, tables: &[TableWithJoins]) -> Result<Relation> {
        let mut joined = None;
        for table in tables {
            joined = Some(self.joined(joined, table)?);
        }
        joined.map_or_else(Relation::one_row, Ok)
    }

    pub(crate) fn joined(&mut self, left: Option<Relation>, table: &TableWithJoins) -> Result<Relation> {
        let mut joined = match left {
            Some(left) => self.join(left, JoinType::Inner, &table.relation, &JoinConstraint::None)?,
            None => self.factor(&table.relation)?,
        };
        for join in &table.joins {
            let (kind, constraint) = match &join.join_operator {
                JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => {
                    (JoinType::Inner, on)
                }
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinType::Left, on),
                JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinType::Right, on),
                JoinOperator::FullOuter(on) => (JoinType::Full, on),
                JoinOperator::AsOf { match_condition, constraint } => {
                    joined = self.asof_join(joined, &join.relation, match_condition, constraint)?;
                    continue;
                }
                _ => return Err(Error::unsupported(join.to_string().trim())),
            };
            joined = self.join(joined, kind, &join.relation, constraint)?;
        }
        Ok(joined)
    }

    /// Binds one item of FROM: a table, a subquery, a stage or a table function.
    pub fn factor(&mut self, factor: &TableFactor) -> Result<Relation> {
        if let Some(call) = getnextval(factor) {
            return self.with_next_values(Relation::one_row()?, call);
        }
        if let Some(call) = Expansion::of(factor) {
            return self.expand(Relation::one_row()?, JoinType::Inner, &call, &JoinConstraint::None);
        }
        let rows = self.nested(|binder| match factor {
            TableFactor::Table { name, alias, args, version: None, .. }
                if let Some(path) = stage_in(name) =>
            {
                let options = args.as_ref().map_or(&[][..], |it| &it.args);
                binder
                    .environment
                    .files(binder, FileSource::StagePath(path, options))?
                    .aliased(alias.as_ref())
            }
            TableFactor::Table { name, alias, args: Some(arguments), .. } => {
                binder.table_function(name, &arguments.args)?.aliased(alias.as_ref())
            }
            TableFactor::Table { name, alias, version, .. } => {
                binder.table(name, version.as_ref())?.aliased(alias.as_ref())
            }
            TableFactor::Derived { subquery, alias, .. } => {
                binder.query(subquery)?.named(&[]).aliased(alias.as_ref())
            }
            TableFactor::TableFunction { expr, alias } => {
                binder.table_expression(expr)?.aliased(alias.as_ref())
            }
            TableFactor::Function { name, args, alias, .. } => {
                binder.table_function(name, args)?.aliased(alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                binder.joined(None, table_with_joins)?.aliased(alias.as_ref())
            }
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null,
                alias,
            } => {
                let (source, default) = (binder.factor(table)?, default_on_null.as_ref());
                binder
                    .pivot(source, aggregate_functions, value_column, value_source, default)?
                    .aliased(alias.as_ref())
            }
            TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } => {
                let (source, keeps_nulls) =
                    (binder.factor(table)?, *null_inclusion == Some(NullInclusion::IncludeNulls));
                binder.unpivot(source, (name, value), columns, keeps_nulls)?.aliased(alias.as_ref())
            }
            TableFactor::MatchRecognize { .. } => Err(Error::unsupported("MATCH_RECOGNIZE")),
            other => Err(Error::unsupported(other)),
        })?;
        self.sampled(rows, factor)
    }

    fn join(
        &mut self,
        left: Relation,
        kind: JoinType,
        right: &TableFactor,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        self.spend_join()?;
        if let (Some(call), JoinType::Inner, JoinConstraint::None) = (getnextval(right), kind, constraint) {
            return self.with_next_values(left, call);
        }
        if let Some(call) = Expansion::of(right) {
            return self.expand(left, kind, &call, constraint);
        }
        let right = match right {
            TableFactor::Derived { lateral: true, .. }
            | TableFactor::TableFunction { .. }
            | TableFactor::Function { .. } => {
                let Relation { plan, attributes } =
                    self.with_columns(&left.attributes, |binder| binder.factor(right))?;
                let plan = if plan.all_out_ref_exprs().is_empty() {
                    plan
                } else {
                    LogicalPlan::Subquery(subquery(plan)?)
                };
                Relation { plan, attributes }
            }
            _ => self.factor(right)?,
        };
        let shared = match constraint {
            JoinConstraint::None => return join_on(left, kind, right, None),
            JoinConstraint::On(condition) => {
                let both = [left.attributes.as_slice(), &right.attributes].concat();
                let condition = self.with_columns(&both, |binder| binder.plain_condition(condition, "ON"))?;
                return self.join_where(left, kind, right, condition);
            }
            JoinConstraint::Using(names) => names
                .iter()
                .map(|name| Ok(self.parts(name)?.pop().unwrap_or_default()))
                .collect::<Result<Vec<_>>>()?,
            JoinConstraint::Natural => {
                let names = left
                    .attributes
                    .iter()
                    .filter(|a| a.visibility == Visibility::Plain)
                    .map(|a| a.name.clone());
                names.filter(|name| shared_column(&right, name).is_ok()).collect()
            }
        };
        self.join_using(left, kind, right, &shared)
    }

    /// The shared columns come first, and once.
    fn join_using(
        &mut self,
        mut left: Relation,
        kind: JoinType,
        mut right: Relation,
        shared: &[String],
    ) -> Result<Relation> {
        let (mut conditions, mut merged) = (Vec::new(), Vec::new());
        for name in shared {
            let sides = (shared_column(&left, name)?, shared_column(&right, name)?);
            let sides = [&mut left.attributes[sides.0], &mut right.attributes[sides.1]];
            let name = sides[0].name.clone();
            let [first, second] = sides.map(|side| {
                side.visibility = Visibility::Qualified;
                side.value.clone()
            });
            conditions.push(binary(first.clone(), &BinaryOperator::Eq, second.clone(), &self.context)?.expr);
            let value = match kind {
                JoinType::Right => second,
                JoinType::Full => {
                    let ty = common_type(&[first.clone(), second.clone()])?;
                    let [first, second] =
                        [first, second].map(|side| side.convert(&ty, Conversion::Cast, &self.context));
                    let first = first?.expr;
                    Value::new(when(first.clone().is_not_null(), first).otherwise(second?.expr)?, ty)
                }
                _ => first,
            };
            merged.push(Attribute::new(name, value));
        }
        let joined = join_on(left, kind, right, conditions.into_iter().reduce(Expr::and))?;
        let (plan, columns) =
            self.extend(joined.plan, merged.iter().map(|a| a.value.expr.clone()).collect())?;
        merged.iter_mut().zip(columns).for_each(|(attribute, column)| attribute.value.expr = column);
        merged.extend(joined.attributes);
        Ok(Relation { plan, attributes: merged })
    }
}

/// Joins two relations. The result has the columns of `left`, and then those of `right`.
pub fn join_on(
    mut left: Relation,
    kind: JoinType,
    right: Relation,
    condition: Option<Expr>,
) -> Result<Relation> {
    let builder = LogicalPlanBuilder::from(left.plan);
    let builder = match condition {
        None if kind == JoinType::Inner => builder.cross_join(right.plan)?,
        condition => {
            builder.join_on(right.plan, kind, [condition.unwrap_or(datafusion::logical_expr::lit(true))])?
        }
    };
    left.attributes.extend(right.attributes);
    Ok(Relation { plan: builder.build()?, attributes: left.attributes })
}

pub(super) fn subquery(plan: LogicalPlan) -> Result<Subquery> {
    super::copies::check_copies(&plan)?;
    Ok(Subquery {
        outer_ref_columns: plan.all_out_ref_exprs(),
        subquery: Arc::new(plan),
        spans: Default::default(),
    })
}

pub(super) fn shared_column(side: &Relation, name: &str) -> Result<usize> {
    let plain = side.attributes.iter().enumerate().filter(|(_, a)| a.visibility == Visibility::Plain);
    match NameMatch::find(name, plain.map(|(at, attribute)| (attribute.name.as_str(), at))) {
        NameMatch::One(at) => Ok(at),
        NameMatch::None => Err(unknown_column(&[name.to_owned()])),
        NameMatch::Several => {
            Err(Error::new(code::AMBIGUOUS_COLUMN, format!("ambiguous column name '{name}'")))
        }
    }
}

/// The path, if what FROM names is a stage's.
fn stage_in(name: &ObjectName) -> Option<&Ident> {
    let [only] = name.0.as_slice() else { return None };
    only.as_ident().filter(|path| path.quote_style == Some('\'') && path.value.starts_with('@'))
}
