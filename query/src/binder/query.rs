//! Whole queries: WITH, set operations, ORDER BY and LIMIT.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, LogicalPlanBuilder, MaterializedCteId, Operator, Union, binary_expr,
};
use firndb::code;
use firndb::layer::NameMatch;
use sqlparser::ast::{self, LimitClause, Query, SetExpr, SetOperator, SetQuantifier, TopQuantity};

use super::limits::check_ctes;
use super::select::sorted;
use super::{Binder, Relation, refuse_clauses, spelled};
use crate::providers::{is_volatile, use_of_cte};
use crate::values::{Conversion, Value, common_type};
use crate::{Error, Raise, Result};

/// No query gives so many rows. DataFusion adds up nested limits and offsets, which larger ones would make overflow.
const ENDLESS: usize = 1 << 52;

/// A name that WITH gives. Its query is bound anew at each use, and the uses are marked as those of one CTE.
pub(super) struct Cte {
    name: String,
    meaning: Meaning,
}

enum Meaning {
    Query {
        id: MaterializedCteId,
        cte: Box<ast::Cte>,
        earlier: Vec<Arc<Cte>>,
        frames: usize,
    },
    /// Within a recursive CTE, the rows of its last round.
    LastRound {
        table: String,
        schema: Arc<Schema>,
        fields: Vec<Field>,
    },
}

impl Binder<'_> {
    /// Binds a whole query.
    pub fn query(&mut self, query: &Query) -> Result<Relation> {
        refuse_clauses(&[
            (!query.locks.is_empty(), "FOR UPDATE"),
            (query.for_clause.is_some(), "FOR XML and FOR JSON"),
            (
                query.fetch.as_ref().is_some_and(|fetch| fetch.percent || fetch.with_ties),
                "FETCH with PERCENT or TIES",
            ),
        ])?;
        let known = self.ctes.len();
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            check_ctes(self.ctes.len() + 1)?;
            let meaning = Meaning::Query {
                id: MaterializedCteId::next(),
                cte: Box::new(cte.clone()),
                earlier: self.ctes.clone(),
                frames: self.frames.len(),
            };
            self.ctes.push(Arc::new(Cte { name: spelled(&cte.alias.name), meaning }));
        }
        let bound = self.nested(|binder| binder.ordered(&query.body, query.order_by.as_ref()));
        self.ctes.truncate(known);
        let (limit, offset) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|o| &o.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        let fetch =
            query.fetch.as_ref().map(|fetch| fetch.quantity.as_ref().map_or(Ok(Some(1)), |n| self.count(n)));
        let limit = limit.map(|limit| self.count(limit)).or(fetch).transpose()?.flatten();
        limited(bound?, offset.map(|offset| self.count(offset)).transpose()?.flatten(), limit)
    }

    /// A number of rows. NULL means no limit.
    pub(super) fn count(&mut self, expr: &ast::Expr) -> Result<Option<usize>> {
        let negative =
            |_| Error::new(code::BAD_ARGUMENT, format!("A number of rows can't be negative, as {expr} is."));
        self.integer(expr)?.map(usize::try_from).transpose().map_err(negative)
    }

    fn ordered(&mut self, body: &SetExpr, order: Option<&ast::OrderBy>) -> Result<Relation> {
        let relation = match body {
            SetExpr::Select(select) => {
                self.spend_select()?;
                let top = match &select.top {
                    Some(top) if top.percent || top.with_ties => {
                        return Err(Error::unsupported("TOP with PERCENT or TIES"));
                    }
                    Some(ast::Top { quantity: Some(TopQuantity::Constant(rows)), .. }) => {
                        usize::try_from(*rows).ok()
                    }
                    Some(ast::Top { quantity: Some(TopQuantity::Expr(rows)), .. }) => self.count(rows)?,
                    _ => None,
                };
                return limited(self.select(select, order)?, None, top);
            }
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::Values(values) => self.spend_select().and_then(|()| self.values_list(values))?,
            SetExpr::SetOperation { .. } => self.set_operation(body)?,
            _ => return Err(Error::unsupported("a statement inside a query")),
        };
        let outputs: Vec<_> = relation.outputs().collect();
        let keys = self.with_columns(&relation.attributes, |binder| binder.order(order, &outputs))?;
        Ok(Relation { plan: sorted(relation.plan, keys)?, ..relation })
    }

    fn set_operation(&mut self, body: &SetExpr) -> Result<Relation> {
        let SetExpr::SetOperation { left, op, set_quantifier: quantifier, right } = body else {
            return self.nested(|binder| binder.ordered(body, None));
        };
        // A long chain of UNIONs is one node, however it leans.
        let (mut first, mut later) = (left, vec![right]);
        while let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = &**first
            && (*op, quantifier) == (SetOperator::Union, set_quantifier)
        {
            later.push(right);
            first = left;
        }
        let branches = std::iter::once(first).chain(later.into_iter().rev());
        let branches = branches.map(|branch| self.nested(|binder| binder.set_operation(branch)));
        let mut branches = branches.collect::<Result<Vec<_>>>()?;
        if matches!(
            quantifier,
            SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName
        ) {
            align_by_name(&mut branches);
        }
        let keeps_all = matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName);
        if *op == SetOperator::Union {
            let union = self.union(branches)?;
            return if keeps_all { Ok(union) } else { self.distinct(union) };
        }
        refuse_clauses(&[(keeps_all, &format!("{op} ALL"))])?;
        let mut sides = self.in_common_types(branches)?.into_iter();
        let (Some(left), Some(right)) = (sides.next(), sides.next()) else { return Relation::one_row() };
        // The join goes through every pair of equal rows, so one side loses its repeats first.
        let left = self.distinct(left)?;
        let same = |(left, right): ((_, Value), (_, Value))| {
            Ok(binary_expr(left.1.into_key()?, Operator::IsNotDistinctFrom, right.1.into_key()?))
        };
        let condition = left.outputs().zip(right.outputs()).map(same).collect::<Result<Vec<Expr>>>()?;
        let kind = if *op == SetOperator::Intersect { JoinType::LeftSemi } else { JoinType::LeftAnti };
        let plan = LogicalPlanBuilder::from(left.plan).join_on(right.plan, kind, condition)?.build()?;
        Ok(Relation { plan, attributes: left.attributes })
    }

    /// All the rows of all the branches, under the names of the first.
    pub(crate) fn union(&mut self, branches: Vec<Relation>) -> Result<Relation> {
        let mut branches = self.in_common_types(branches)?;
        if branches.len() == 1 {
            return Ok(branches.swap_remove(0));
        }
        let attributes = branches.first().map(|first| first.attributes.clone()).unwrap_or_default();
        let plans = branches.into_iter().map(|branch| Arc::new(branch.plan)).collect();
        Ok(Relation { plan: LogicalPlan::Union(Union::try_new(plans)?), attributes })
    }

    fn in_common_types(&mut self, branches: Vec<Relation>) -> Result<Vec<Relation>> {
        let width = branches.first().map_or(0, |first| first.attributes.len());
        branches.iter().try_for_each(|branch| same_width(width, branch))?;
        let column =
            |at: usize| branches.iter().map(|branch| branch.attributes[at].value.clone()).collect::<Vec<_>>();
        let types = (0..width).map(|at| common_type(&column(at))).collect::<Result<Vec<_>>>()?;
        branches.into_iter().map(|branch| self.converted(branch, types.iter())).collect()
    }

    fn converted<'t>(
        &mut self,
        relation: Relation,
        types: impl Iterator<Item = &'t crate::values::Type>,
    ) -> Result<Relation> {
        let convert = |((name, value), ty): ((_, Value), _)| {
            Ok((name, value.convert(ty, Conversion::Cast, &self.context)?))
        };
        let values = relation.outputs().zip(types).map(convert).collect::<Result<Vec<_>>>()?;
        self.project(relation.plan, values)
    }

    /// The relation that WITH gives this name, if it does.
    pub(super) fn cte(&mut self, name: &str) -> Result<Option<Relation>> {
        let Some(found) = self.ctes.iter().rfind(|cte| cte.name == name).cloned().or_else(|| {
            let alike = NameMatch::find(name, self.ctes.iter().map(|cte| (cte.name.as_str(), cte)));
            if let NameMatch::One(cte) = alike { Some(Arc::clone(cte)) } else { None }
        }) else {
            return Ok(None);
        };
        let relation = match &found.meaning {
            Meaning::LastRound { table, schema, fields } => {
                self.scan(name, Arc::new(CteWorkTable::new(table, Arc::clone(schema))), fields)?
            }
            Meaning::Query { id, cte, earlier, frames } => {
                let inner_frames = self.frames.split_off((*frames).min(self.frames.len()));
                let later = std::mem::replace(&mut self.ctes, earlier.clone());
                let bound = self.cte_query(cte);
                self.ctes = later;
                self.frames.extend(inner_frames);
                let Relation { plan, attributes } = bound?;
                // The rules for changes need each use written out. They are never made for a volatile query.
                let is_marked =
                    self.tracking.as_ref().is_none_or(|it| it.unstable.is_some() && is_volatile(&plan));
                Relation {
                    plan: if is_marked { use_of_cte(*id, &found.name, plan) } else { plan },
                    attributes,
                }
            }
        };
        Ok(Some(relation.named(std::slice::from_ref(&found.name))))
    }

    /// As in Snowflake, a CTE whose last branch reads the CTE is recursive, with or without the word.
    fn cte_query(&mut self, cte: &ast::Cte) -> Result<Relation> {
        let name = spelled(&cte.alias.name);
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = &*cte.query.body
        else {
            return self.query(&cte.query)?.aliased(Some(&cte.alias));
        };
        if !reads(right, &name) || reads(left, &name) {
            return self.query(&cte.query)?.aliased(Some(&cte.alias));
        }
        let Query { with, order_by, limit_clause, .. } = &*cte.query;
        let has_more = with.is_some() || order_by.is_some() || limit_clause.is_some();
        refuse_clauses(&[(has_more, "WITH, ORDER BY or LIMIT directly in a recursive CTE")])?;
        let anchor = self.set_operation(left)?.aliased(Some(&cte.alias))?;
        let types: Vec<_> =
            anchor.attributes.iter().map(|a| crate::values::Type::from(a.value.ty.arrow.clone())).collect();
        let anchor = self.converted(anchor, types.iter())?;
        let fields: Vec<_> = anchor.attributes.iter().map(|a| a.value.ty.field(&a.name, true)).collect();
        let own = anchor.plan.schema().fields().iter().map(|field| Field::clone(field).with_nullable(true));
        let (table, schema) = (self.fresh(&name).name, Arc::new(Schema::new(own.collect::<Vec<_>>())));
        self.ctes.push(Arc::new(Cte {
            name,
            meaning: Meaning::LastRound { table: table.clone(), schema, fields },
        }));
        let step = self.set_operation(right)?;
        same_width(types.len(), &step)?;
        let step = self.converted(step, types.iter())?.plan;
        let is_distinct = *set_quantifier != SetQuantifier::All;
        let plan =
            LogicalPlanBuilder::from(anchor.plan).to_recursive_query(table, step, is_distinct)?.build()?;
        Ok(Relation { plan, attributes: anchor.attributes })
    }
}

fn reads(body: &SetExpr, name: &str) -> bool {
    let found = ast::visit_relations(body, |table| match table.0.as_slice() {
        [only] if only.as_ident().is_some_and(|only| spelled(only) == name) => {
            std::ops::ControlFlow::Break(())
        }
        _ => std::ops::ControlFlow::Continue(()),
    });
    found.is_break()
}

fn same_width(width: usize, branch: &Relation) -> Result<()> {
    if branch.attributes.len() == width {
        return Ok(());
    }
    let found = branch.attributes.len();
    let message = format!(
        "invalid number of result columns for set operator input branches, expected {width}, got {found}"
    );
    Err(Error::new(code::BRANCH_WIDTH, message))
}

/// Gives every branch every branch's columns, in one order, with NULL for those that it lacks.
fn align_by_name(branches: &mut [Relation]) {
    let mut names: Vec<String> = Vec::new();
    for attribute in branches.iter().flat_map(|branch| &branch.attributes) {
        if !names.iter().any(|name| name.eq_ignore_ascii_case(&attribute.name)) {
            names.push(attribute.name.clone());
        }
    }
    for branch in branches {
        let column = |name: &String| {
            let own = branch.attributes.iter().find(|attribute| attribute.name.eq_ignore_ascii_case(name));
            let value = own.map_or_else(
                || Value::constant(datafusion::common::ScalarValue::Null),
                |own| own.value.clone(),
            );
            super::Attribute::new(name.clone(), value)
        };
        branch.attributes = names.iter().map(column).collect();
    }
}

fn limited(relation: Relation, offset: Option<usize>, limit: Option<usize>) -> Result<Relation> {
    let (offset, limit) = (offset.map(|rows| rows.min(ENDLESS)), limit.filter(|rows| *rows < ENDLESS));
    if offset.is_none() && limit.is_none() {
        return Ok(relation);
    }
    Ok(Relation {
        plan: LogicalPlanBuilder::from(relation.plan).limit(offset.unwrap_or(0), limit)?.build()?,
        ..relation
    })
}
