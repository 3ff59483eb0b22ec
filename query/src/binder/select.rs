//! One SELECT. All its clauses are bound over the rows of FROM, and then planned in the order in which they run.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan, Sort, SortExpr};
use firndb::code;
use firndb::layer::NameMatch;
use sqlparser::ast::{self, Distinct, OrderByKind, OrderByOptions, OrderBySort, Select};

use super::grouping::{Groups, has_aggregate, has_window};
use super::relation::filter;
use super::scope::{Frame, Precedence};
use super::{Binder, Relation, refuse_clauses};
use crate::values::Value;
use crate::{Error, Raise, Result};

/// A value to order by, and how.
pub(super) struct SortKey {
    value: Value,
    ascending: bool,
    nulls_first: bool,
}

impl SortKey {
    /// NULL is greater than any value.
    fn new(value: Value, options: &OrderByOptions) -> Self {
        let ascending = !matches!(options.sort, Some(OrderBySort::Desc));
        Self { value, ascending, nulls_first: options.nulls_first.unwrap_or(!ascending) }
    }

    pub fn into_expr(self) -> Result<SortExpr> {
        Ok(self.value.into_key()?.sort(self.ascending, self.nulls_first))
    }
}

pub(super) fn sorted(plan: LogicalPlan, keys: Vec<SortKey>) -> Result<LogicalPlan> {
    if keys.is_empty() {
        return Ok(plan);
    }
    let expr = keys.into_iter().map(SortKey::into_expr).collect::<Result<_>>()?;
    Ok(LogicalPlan::Sort(Sort { expr, input: Arc::new(plan), fetch: None }))
}

struct Clauses {
    items: Vec<(String, Value)>,
    selection: Option<Expr>,
    groups: Groups,
    having: Option<Expr>,
    qualify: Option<Expr>,
    order: Vec<SortKey>,
}

impl Clauses {
    /// The expressions that are worked out after grouping.
    fn late(&mut self) -> Vec<&mut Expr> {
        let values = self
            .items
            .iter_mut()
            .map(|(_, value)| value)
            .chain(self.order.iter_mut().map(|key| &mut key.value));
        values.map(|value| &mut value.expr).chain(&mut self.having).chain(&mut self.qualify).collect()
    }
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &Select, order: Option<&ast::OrderBy>) -> Result<Relation> {
        let has_layout =
            !(select.cluster_by.is_empty() && select.distribute_by.is_empty() && select.sort_by.is_empty());
        refuse_clauses(&[
            (select.into.is_some(), "SELECT INTO"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (!select.lateral_views.is_empty(), "LATERAL VIEW"),
            (has_layout, "CLUSTER BY, DISTRIBUTE BY or SORT BY in a query"),
            (matches!(select.distinct, Some(Distinct::On(_))), "DISTINCT ON"),
        ])?;
        let Relation { mut plan, attributes } = self.tables(&select.from)?;
        self.frames.push(Frame { windows: select.named_window.clone(), ..Frame::of(attributes) });
        let clauses = self.clauses(select, order);
        let (frame, mut clauses) = (self.frames.pop().unwrap_or_default(), clauses?);

        if let Some(column) = frame.sequence {
            plan = super::calls::numbered(plan, &column)?;
        }
        plan = filter(plan, clauses.selection.take())?;
        let groups = std::mem::take(&mut clauses.groups);
        if !groups.is_empty() || clauses.late().iter().any(|expr| has_aggregate(expr)) {
            plan = self.aggregate(plan, groups, clauses.late(), &frame.attributes)?;
        }
        plan = filter(plan, clauses.having.take())?;
        plan = self.windows(plan, clauses.late())?;
        plan = filter(plan, clauses.qualify.take())?;
        self.finish(plan, clauses, matches!(select.distinct, Some(Distinct::Distinct)))
    }

    fn clauses(&mut self, select: &Select, order: Option<&ast::OrderBy>) -> Result<Clauses> {
        let items = self.items(select)?;
        let selection = select
            .selection
            .as_ref()
            .map(|condition| self.plain_condition(condition, "WHERE"))
            .transpose()?;
        let groups = self.groups(&select.group_by, &items)?;
        self.frame()?.precedence = Precedence::AliasesOfAggregates;
        let having = select.having.as_ref().map(|condition| self.condition(condition)).transpose()?;
        if having.as_ref().is_some_and(has_window) {
            return Err(Error::compilation("A window function can't be used in HAVING: use QUALIFY."));
        }
        let qualify = select.qualify.as_ref().map(|condition| self.condition(condition)).transpose()?;
        self.frame()?.precedence = Precedence::Aliases;
        let order = self.order(order, &items)?;
        Ok(Clauses { items, selection, groups, having, qualify, order })
    }

    /// DISTINCT, ORDER BY and the items.
    fn finish(&mut self, plan: LogicalPlan, clauses: Clauses, is_distinct: bool) -> Result<Relation> {
        let Clauses { mut items, mut order, .. } = clauses;
        let shown = items.len();
        let mut place_of = |key: &SortKey| {
            items.iter().position(|(_, item)| *item == key.value).unwrap_or_else(|| {
                items.push(("order".to_owned(), key.value.clone()));
                items.len() - 1
            })
        };
        let places: Vec<usize> = order.iter().map(&mut place_of).collect();
        if is_distinct && items.len() > shown {
            return Err(Error::compilation(
                "With DISTINCT, what ORDER BY names must be among the selected items.",
            ));
        }
        let mut relation = self.project(plan, items)?;
        if is_distinct {
            relation = self.distinct(relation)?;
        }
        order
            .iter_mut()
            .zip(places)
            .for_each(|(key, place)| key.value = relation.attributes[place].value.clone());
        relation.plan = sorted(relation.plan, order)?;
        if relation.attributes.len() == shown {
            return Ok(relation);
        }
        let items: Vec<_> = relation.outputs().take(shown).collect();
        self.project(relation.plan, items)
    }

    pub(super) fn order(
        &mut self,
        order: Option<&ast::OrderBy>,
        items: &[(String, Value)],
    ) -> Result<Vec<SortKey>> {
        let all = |options: &OrderByOptions| {
            items.iter().map(|(_, item)| SortKey::new(item.clone(), options)).collect()
        };
        match order.map(|order| &order.kind) {
            None => Ok(Vec::new()),
            Some(OrderByKind::All(options)) => Ok(all(options)),
            // The parser takes this dialect's ALL for a column.
            Some(OrderByKind::Expressions(keys))
                if keys.len() == 1
                    && matches!(&keys[0].expr, ast::Expr::Identifier(word)
                        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("all")) =>
            {
                Ok(all(&keys[0].options))
            }
            Some(OrderByKind::Expressions(keys)) => {
                let key = |key: &ast::OrderByExpr| {
                    Ok(SortKey::new(self.item_or_value(&key.expr, items)?, &key.options))
                };
                keys.iter().map(key).collect()
            }
        }
    }

    /// The keys of a window's or an aggregate's ORDER BY, in which a number is no position.
    pub(super) fn sort_exprs(&mut self, keys: &[ast::OrderByExpr]) -> Result<Vec<SortExpr>> {
        keys.iter().map(|key| SortKey::new(self.value(&key.expr)?, &key.options).into_expr()).collect()
    }

    /// In GROUP BY and ORDER BY, a number means the item at that position.
    pub(super) fn item_or_value(&mut self, expr: &ast::Expr, items: &[(String, Value)]) -> Result<Value> {
        if let ast::Expr::Identifier(name) = expr
            && self.frame()?.precedence == Precedence::Aliases
            && let NameMatch::One(item) =
                NameMatch::find(&super::spelled(name), items.iter().map(|(name, item)| (name.as_str(), item)))
        {
            return self.spend_copies(&item.expr, 1).map(|()| item.clone());
        }
        let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), span }) = expr else {
            return self.value(expr);
        };
        let item = digits.parse::<usize>().ok().and_then(|position| items.get(position.checked_sub(1)?));
        let missing =
            || Error::new(code::UNKNOWN_COLUMN, format!("[{digits}] is not the position of a selected item"));
        let (_, item) = item.ok_or_else(|| missing().at(span.start))?;
        self.spend_copies(&item.expr, 1).map(|()| item.clone())
    }
}
