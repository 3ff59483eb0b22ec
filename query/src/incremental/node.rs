//! From an optimised plan to a tree of rules.

use std::fmt::Write;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, Projection, SkipType};
use datafusion::physical_expr::create_physical_expr;
use firndb::code;

use super::aggregate::Grouping;
use super::first::First;
use super::join::Join;
use super::leaves::{Leaf, Role, numbered, schema_of, stand_in, with_inputs};
use super::linear::Project;
use super::top::Top;
use super::weighted::Compiled;
use super::window::Windows;
use crate::values::subquery_of;
use crate::{Error, Raise, Result};

/// A query as rules that work out its change.
pub struct Circuit {
    pub(super) root: Node,
    /// The columns of each stateful operator's table, and those of its key.
    states: Vec<(Schema, Vec<usize>)>,
}

pub(super) struct Node {
    /// A plan for all the operator's rows. It reads the state of a stateful operator in place of that operator.
    pub plan: LogicalPlan,
    pub rule: Rule,
    pub inputs: Vec<Node>,
    /// The rows of the largest table under it.
    pub size: usize,
}

pub(super) enum Rule {
    /// Rows that depend on no table.
    Constant,
    /// These columns of a source, where `None` stands for its row IDs.
    Scan {
        table: u64,
        columns: Vec<Option<String>>,
    },
    /// The rows of all its inputs.
    Union,
    Project(Project),
    Filter(Compiled),
    /// The list in this column makes a row of each item.
    Unnest(usize),
    Join(Join),
    Aggregate(Grouping),
    Window(Windows),
    First(Box<First>),
    Top(Top),
}

/// Why a query's change can't be worked out from those of its tables.
pub(super) fn no_rule_for(construct: impl std::fmt::Display) -> Error {
    Error::new(code::UNSUPPORTED, construct.to_string())
}

pub(super) fn compile(expr: &Expr, schema: &DFSchema) -> Result<Compiled> {
    Ok(create_physical_expr(expr, schema, &ExecutionProps::new(), &Default::default())?)
}

pub(super) struct Builder {
    /// Absent if no state is kept, as for a view.
    states: Option<Vec<(Schema, Vec<usize>)>>,
}

impl Circuit {
    /// The rules for an optimised, [traced](super::Tracer) plan. The error names the construct that has none.
    pub(crate) fn new(plan: &LogicalPlan, keeps_state: bool) -> Result<Self> {
        let mut builder = Builder { states: keeps_state.then(Vec::new) };
        Ok(Self { root: builder.node(plan)?, states: builder.states.unwrap_or_default() })
    }

    /// The columns and the key of each table of state that the circuit needs.
    pub fn states(&self) -> Vec<(Schema, Vec<&str>)> {
        self.states
            .iter()
            .map(|(schema, key)| {
                (schema.clone(), key.iter().map(|at| schema.field(*at).name().as_str()).collect())
            })
            .collect()
    }

    /// Each source's ID, with a column that is read of it.
    pub fn columns_read(&self) -> Vec<(u64, &str)> {
        let (mut pending, mut found) = (vec![&self.root], Vec::new());
        while let Some(node) = pending.pop() {
            if let Rule::Scan { table, columns } = &node.rule {
                found.extend(columns.iter().flatten().map(|column| (*table, column.as_str())));
            }
            pending.extend(&node.inputs);
        }
        found
    }

    /// A line for each operator, which says how its change is worked out. `name_of` names a source.
    pub fn describe(&self, name_of: &dyn Fn(u64) -> String) -> String {
        let (mut pending, mut text) = (vec![(&self.root, 0)], String::new());
        while let Some((node, depth)) = pending.pop() {
            let line = match &node.rule {
                Rule::Constant => Some("Constant rows".to_owned()),
                Rule::Scan { table, .. } => Some(format!("Changes of {}", name_of(*table))),
                Rule::Union if node.inputs.len() > 1 => Some("UNION ALL: each branch's changes".to_owned()),
                Rule::Union | Rule::Project(_) => None,
                Rule::Filter(_) => Some("Filter: the changed rows".to_owned()),
                Rule::Unnest(_) => Some("FLATTEN: the changed rows".to_owned()),
                Rule::Join(join) => Some(join.describe()),
                Rule::Aggregate(grouping) => Some(grouping.describe().to_owned()),
                Rule::Window(windows) => Some(windows.describe().to_owned()),
                Rule::First(_) => {
                    Some("First row of each partition: the changes are compared with it".to_owned())
                }
                Rule::Top(_) => Some("ORDER BY with LIMIT: the changes merge into the first rows".to_owned()),
            };
            pending
                .extend(node.inputs.iter().rev().map(|input| (input, depth + usize::from(line.is_some()))));
            if let Some(line) = line {
                let _ = writeln!(text, "{}{line}", "  ".repeat(depth));
            }
        }
        text
    }
}

impl Node {
    /// A node whose plan is `step` over its inputs' plans.
    pub fn over(step: &LogicalPlan, rule: Rule, inputs: Vec<Node>) -> Result<Self> {
        Ok(Self::new(with_inputs(step, inputs.iter().map(|input| input.plan.clone()))?, rule, inputs))
    }

    pub fn new(plan: LogicalPlan, rule: Rule, inputs: Vec<Node>) -> Self {
        Self { size: inputs.iter().map(|input| input.size).max().unwrap_or(0), plan, rule, inputs }
    }

    pub fn schema(&self) -> &DFSchema {
        self.plan.schema()
    }

    pub fn width(&self) -> usize {
        self.schema().fields().len()
    }

    /// The node with a column for each of these expressions, and the positions of those columns. Any new ones come last.
    pub fn with_columns<'e>(self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<(Self, Vec<usize>)> {
        let mut all: Vec<Expr> = self.schema().columns().into_iter().map(Expr::Column).collect();
        let mut position = |expr: &Expr| {
            expr.try_as_col().and_then(|column| self.schema().maybe_index_of_column(column)).unwrap_or_else(
                || {
                    all.push(expr.clone().alias(format!("key#{}#", all.len())));
                    all.len() - 1
                },
            )
        };
        let positions = exprs.into_iter().map(&mut position).collect();
        if all.len() == self.width() {
            return Ok((self, positions));
        }
        let rule = Rule::Project(Project::new(&all, self.schema())?);
        let plan = LogicalPlan::Projection(Projection::try_new(all, Arc::new(self.plan.clone()))?);
        Ok((Self::new(plan, rule, vec![self]), positions))
    }
}

fn reads_source(plan: &LogicalPlan) -> Result<bool> {
    let mut is_found = false;
    plan.apply_with_subqueries(|step| {
        is_found |= matches!(step, LogicalPlan::TableScan(scan) if Leaf::of_scan(scan).is_some());
        Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(is_found)
}

impl Builder {
    #[recursive::recursive]
    pub fn node(&mut self, step: &LogicalPlan) -> Result<Node> {
        if !reads_source(step)? {
            return Ok(Node::new(step.clone(), Rule::Constant, Vec::new()));
        }
        for expr in step.expressions() {
            if expr.exists(|part| Ok(subquery_of(part).is_some()))? {
                return Err(no_rule_for("a subquery that can't become a join"));
            }
        }
        let inputs = |builder: &mut Self| {
            step.inputs().into_iter().map(|input| builder.node(input)).collect::<Result<Vec<_>>>()
        };
        match step {
            LogicalPlan::TableScan(scan)
                if let Some(Leaf { role: Role::Source(table), schema, rows }) = Leaf::of_scan(scan) =>
            {
                let row_ids = schema.fields().last().map(|last| last.name());
                let names = scan
                    .projected_schema
                    .fields()
                    .iter()
                    .map(|field| Some(field.name()).filter(|name| Some(*name) != row_ids).cloned());
                Ok(Node {
                    size: rows,
                    ..Node::new(step.clone(), Rule::Scan { table, columns: names.collect() }, Vec::new())
                })
            }
            LogicalPlan::Projection(projection) => Node::over(
                step,
                Rule::Project(Project::new(&projection.expr, projection.input.schema())?),
                inputs(self)?,
            ),
            LogicalPlan::Filter(filter) => {
                let first = First::under_filter(self, &filter.predicate, &filter.input)?;
                let input = first.map_or_else(|| self.node(&filter.input), Ok)?;
                Node::over(
                    step,
                    Rule::Filter(compile(&filter.predicate, filter.input.schema())?),
                    vec![input],
                )
            }
            LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => {
                Node::over(step, Rule::Union, inputs(self)?)
            }
            // A table's rows have no order.
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => self.node(&sort.input),
            LogicalPlan::Unnest(unnest) if let [(column, _)] = unnest.list_type_columns[..] => {
                Node::over(step, Rule::Unnest(column), inputs(self)?)
            }
            LogicalPlan::Join(join) => {
                Join::node(step, join, self.node(&join.left)?, self.node(&join.right)?)
            }
            LogicalPlan::Aggregate(aggregate) => {
                let input = self.node(&aggregate.input)?;
                Grouping::node(self, aggregate, input)
            }
            LogicalPlan::Window(window) => Windows::node(step, window, self.node(&window.input)?),
            LogicalPlan::Limit(limit) => match (limit.get_skip_type()?, limit.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(Some(fetch))) => {
                    Top::node(self, skip, fetch, &limit.input)
                }
                _ => Err(no_rule_for("OFFSET without LIMIT")),
            },
            LogicalPlan::AsOfJoin(_) => Err(no_rule_for("ASOF JOIN")),
            LogicalPlan::RecursiveQuery(_) => Err(no_rule_for("a recursive CTE")),
            LogicalPlan::Subquery(_) => Err(no_rule_for("a LATERAL subquery that can't become a join")),
            other => Err(no_rule_for(other.display())),
        }
    }

    pub fn keeps_state(&self) -> bool {
        self.states.is_some()
    }

    /// Sets a table aside for an operator's state, if state is kept. Its first columns are those of `shown`, and the plan reads those.
    pub fn state(
        &mut self,
        shown: &DFSchema,
        more: Vec<Field>,
        key: Vec<usize>,
    ) -> Result<Option<(usize, LogicalPlan)>> {
        let Some(states) = &mut self.states else { return Ok(None) };
        let (number, schema) = (states.len(), schema_of([numbered(shown), more].concat()));
        states.push((Schema::clone(&schema), key));
        Ok(Some((number, stand_in(shown, Arc::new(Leaf { role: Role::State(number), schema, rows: 0 }))?)))
    }
}
