//! GROUP BY, DISTINCT and windows. Each takes its calls out of the expressions that hold them, and leaves a
//! column in their place.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, Window};
use firndb::code;
use sqlparser::ast::{self, GroupByExpr};

use super::{Attribute, Binder, Relation, refuse_clauses};
use crate::values::Value;
use crate::{Error, Raise, Result};

/// CUBE doubles the sets with each column.
const MOST_SETS: usize = 4096;

#[derive(Default)]
pub(super) struct Groups {
    values: Vec<Value>,
    /// The grouping sets of ROLLUP, CUBE or GROUPING SETS, each as indexes into the values.
    sets: Option<Vec<Vec<usize>>>,
}

impl Groups {
    pub fn of(values: Vec<Value>) -> Self {
        Self { values, sets: None }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.sets.is_none()
    }

    fn index(&mut self, value: Value) -> usize {
        self.values.iter().position(|known| *known == value).unwrap_or_else(|| {
            self.values.push(value);
            self.values.len() - 1
        })
    }
}

pub(super) fn has_aggregate(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(matches!(expr, Expr::AggregateFunction(_)))).unwrap_or(false)
}

pub(super) fn has_window(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(matches!(expr, Expr::WindowFunction(_)))).unwrap_or(false)
}

pub(super) fn refuse_calls_over_rows(expr: &Expr, place: &str) -> Result<()> {
    let kind = [(has_aggregate(expr), "An aggregate"), (has_window(expr), "A window")]
        .into_iter()
        .find(|kind| kind.0);
    kind.map_or(Ok(()), |(_, kind)| {
        Err(Error::compilation(format!("{kind} function can't be used in {place}.")))
    })
}

impl Binder<'_> {
    pub(super) fn groups(&mut self, clause: &GroupByExpr, items: &[(String, Value)]) -> Result<Groups> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = clause;
        refuse_clauses(&[(!modifiers.is_empty(), "GROUP BY … WITH")])?;
        let mut groups = Groups::default();
        let GroupByExpr::Expressions(exprs, _) = clause else {
            let is_plain = |value: &&Value| !has_aggregate(&value.expr) && !has_window(&value.expr);
            items
                .iter()
                .map(|(_, value)| value)
                .filter(is_plain)
                .for_each(|value| _ = groups.index(value.clone()));
            return Ok(groups);
        };
        let mut sets = vec![Vec::new()];
        for expr in exprs {
            let mut lists = |lists: &[Vec<ast::Expr>]| {
                let mut index = |expr| {
                    let value = self.item_or_value(expr, items)?;
                    refuse_calls_over_rows(&value.expr, "GROUP BY").map(|()| groups.index(value))
                };
                lists
                    .iter()
                    .map(|list| list.iter().map(&mut index).collect())
                    .collect::<Result<Vec<Vec<_>>>>()
            };
            let choices = match expr {
                ast::Expr::GroupingSets(given) => lists(given)?,
                ast::Expr::Rollup(given) => {
                    let lists = lists(given)?;
                    (0..=lists.len()).rev().map(|kept| lists[..kept].concat()).collect()
                }
                ast::Expr::Cube(given) => {
                    let with_or_without = |sets, list| product(sets, vec![list, Vec::new()]);
                    lists(given)?.into_iter().try_fold(vec![Vec::new()], with_or_without)?
                }
                ast::Expr::Tuple(list) => lists(std::slice::from_ref(list))?,
                plain => lists(&[vec![plain.clone()]])?,
            };
            sets = product(sets, choices)?;
        }
        groups.sets = (sets.len() > 1).then_some(sets);
        Ok(groups)
    }

    /// Groups the rows, and makes `late` read the groups. `source` names the columns in errors.
    pub(super) fn aggregate(
        &mut self,
        input: LogicalPlan,
        groups: Groups,
        late: Vec<&mut Expr>,
        source: &[Attribute],
    ) -> Result<LogicalPlan> {
        let keys = groups.values.iter().cloned().map(Value::into_key).collect::<Result<Vec<_>>>()?;
        let (mut input, columns) = self.extend(input, keys.clone())?;
        let mut calls: Vec<(Expr, Expr)> = Vec::new();
        let mut column_of_call = |call: Expr| match calls.iter().find(|(known, _)| *known == call) {
            Some((_, column)) => column.clone(),
            None => {
                calls.push((call, Expr::Column(self.fresh("aggregate"))));
                calls[calls.len() - 1].1.clone()
            }
        };
        let group_of = |expr: &Expr| groups.values.iter().position(|value| value.expr == *expr);
        for expr in late {
            let mut replace = |expr: Expr| match (group_of(&expr), expr) {
                // Where the key is not the value itself, any row of the group stands for all.
                (Some(at), expr)
                    if keys[at] != expr && expr_type_differs(&groups.values[at], &keys[at], &input) =>
                {
                    Ok(Transformed::new(
                        column_of_call(first_value_udaf().call(vec![expr])),
                        true,
                        TreeNodeRecursion::Jump,
                    ))
                }
                (Some(at), _) => Ok(Transformed::new(columns[at].clone(), true, TreeNodeRecursion::Jump)),
                (None, Expr::AggregateFunction(mut call)) => {
                    if call.func.name() == "grouping" {
                        for argument in &mut call.params.args {
                            *argument = columns
                                [group_of(argument).ok_or_else(|| not_grouped(argument, source))?]
                            .clone();
                        }
                    }
                    Ok(Transformed::new(
                        column_of_call(Expr::AggregateFunction(call)),
                        true,
                        TreeNodeRecursion::Jump,
                    ))
                }
                (None, column @ Expr::Column(_)) => Err(not_grouped(&column, source).into()),
                (None, other) => Ok(Transformed::no(other)),
            };
            *expr = std::mem::take(expr).transform_down(&mut replace)?.data;
        }
        for (call, _) in &mut calls {
            input = self.hoist_subqueries(input, call)?;
        }
        let by = match groups.sets {
            Some(sets) => {
                let set = |set: Vec<usize>| set.into_iter().map(|at| columns[at].clone()).collect();
                vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets.into_iter().map(set).collect()))]
            }
            None => columns,
        };
        let calls =
            calls.into_iter().map(|(call, column)| call.alias(column.schema_name().to_string())).collect();
        Ok(LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), by, calls)?))
    }

    pub(super) fn distinct(&mut self, relation: Relation) -> Result<Relation> {
        let mut items: Vec<_> = relation.outputs().collect();
        let groups = Groups { values: items.iter().map(|(_, value)| value.clone()).collect(), sets: None };
        let late = items.iter_mut().map(|(_, value)| &mut value.expr).collect();
        let plan = self.aggregate(relation.plan, groups, late, &[])?;
        self.project(plan, items)
    }

    /// Works out the windows of `late`, and makes it read their results.
    pub(super) fn windows(&mut self, mut plan: LogicalPlan, late: Vec<&mut Expr>) -> Result<LogicalPlan> {
        let mut calls: Vec<(Expr, datafusion::common::Column)> = Vec::new();
        for expr in late {
            let replace = |expr: Expr| {
                if !matches!(expr, Expr::WindowFunction(_)) {
                    return Ok(Transformed::no(expr));
                }
                let at = calls.iter().position(|(known, _)| *known == expr).unwrap_or_else(|| {
                    calls.push((expr, self.fresh("window")));
                    calls.len() - 1
                });
                Ok(Transformed::yes(Expr::Column(calls[at].1.clone())))
            };
            *expr = std::mem::take(expr).transform_down(replace)?.data;
        }
        for (call, _) in &mut calls {
            plan = self.hoist_subqueries(plan, call)?;
        }
        // Calls that need their rows in one order share a pass.
        let order = |expr: &Expr| match expr {
            Expr::WindowFunction(call) => {
                Some((call.params.partition_by.clone(), call.params.order_by.clone()))
            }
            _ => None,
        };
        while let Some(wanted) = calls.first().map(|(call, _)| order(call)) {
            let alike = calls.extract_if(.., |(call, _)| order(call) == wanted);
            let alike = alike.map(|(call, column)| call.alias(column.name)).collect();
            plan = LogicalPlan::Window(Window::try_new(alike, Arc::new(plan))?);
        }
        Ok(plan)
    }
}

fn expr_type_differs(value: &Value, key: &Expr, input: &LogicalPlan) -> bool {
    use datafusion::logical_expr::ExprSchemable;
    key.get_type(input.schema()).is_ok_and(|key| key != value.ty.arrow)
}

/// Every grouping set that is one of `sets` followed by one of `choices`.
fn product(sets: Vec<Vec<usize>>, choices: Vec<Vec<usize>>) -> Result<Vec<Vec<usize>>> {
    if sets.len() * choices.len() > MOST_SETS {
        return Err(Error::compilation(format!("GROUP BY may make at most {MOST_SETS} grouping sets.")));
    }
    let joined = |set: &Vec<usize>, choice: &Vec<usize>| {
        set.iter().chain(choice.iter().filter(|index| !set.contains(index))).copied().collect()
    };
    Ok(sets.iter().flat_map(|set| choices.iter().map(move |choice| joined(set, choice))).collect())
}

fn not_grouped(expr: &Expr, source: &[Attribute]) -> Error {
    let name = source.iter().find(|attribute| attribute.value.expr == *expr).map_or_else(
        || "an expression".to_owned(),
        |attribute| {
            attribute
                .relation
                .last()
                .into_iter()
                .chain([&attribute.name])
                .cloned()
                .collect::<Vec<_>>()
                .join(".")
        },
    );
    Error::new(code::NOT_GROUPED, format!("[{name}] is not a valid group by expression"))
}
