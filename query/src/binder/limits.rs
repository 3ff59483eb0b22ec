//! How large a statement may come to, with each alias, CTE and view that it uses written out.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;

use super::Binder;
use crate::syntax::MOST_JOINS;
use crate::{Error, Raise, Result};

/// How deeply expressions, queries and views may nest, all together.
const DEEPEST: usize = 500;
/// The most expressions, columns and tables that a statement may have in all.
const MOST_NODES: usize = 2_000_000;
/// A copy of a long constant counts as one expression for each so many bytes.
const BYTES_PER_NODE: usize = 512;
const MOST_SELECTS: usize = 5000;
const MOST_CTES: usize = 1000;
/// Two of the widest tables.
const MOST_COLUMNS: usize = 20_000;
/// The most operations in one expression. Aliases, and operators that use an operand twice, make an expression larger
/// than its text.
const MOST_OPERATIONS: usize = 100_000;
const DEEPEST_OPERATION: usize = 1000;

/// What a statement has used up, its views included.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub names: usize,
    /// How often NEXTVAL has been bound.
    pub draws: usize,
    nodes: usize,
    selects: usize,
    joins: usize,
    depth: usize,
}

impl Binder<'_> {
    /// Goes one level down, on a stack that grows as needed.
    pub(super) fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.spend(1)?;
        if self.usage.depth == DEEPEST {
            let message = format!(
                "Expressions, queries and views nest more than {DEEPEST} deep, or a view reads itself."
            );
            return Err(Error::compilation(message));
        }
        self.usage.depth += 1;
        let bound = self.input.source.stack.run(|| bind(self));
        self.usage.depth -= 1;
        bound
    }

    pub(super) fn spend(&mut self, nodes: usize) -> Result<()> {
        self.usage.nodes += nodes;
        at_most(self.usage.nodes, MOST_NODES, "A statement", "expressions")
    }

    /// Pays for so many more copies of an expression, before they are made.
    pub(super) fn spend_copies(&mut self, expr: &Expr, copies: usize) -> Result<()> {
        let mut nodes = 0_usize;
        expr.apply(|node| {
            nodes += 1 + node.as_literal().map_or(0, |constant| constant.size() / BYTES_PER_NODE);
            Ok(TreeNodeRecursion::Continue)
        })?;
        self.spend(nodes.saturating_mul(copies).min(MOST_NODES + 1))
    }

    pub(super) fn spend_select(&mut self) -> Result<()> {
        self.usage.selects += 1;
        at_most(self.usage.selects, MOST_SELECTS, "A statement", "SELECTs")
    }

    pub(super) fn spend_join(&mut self) -> Result<()> {
        self.usage.joins += 1;
        at_most(self.usage.joins, MOST_JOINS, "A statement", "joins")
    }
}

pub(super) fn check_ctes(in_scope: usize) -> Result<()> {
    at_most(in_scope, MOST_CTES, "A query", "CTEs")
}

pub(super) fn check_width(columns: usize) -> Result<()> {
    at_most(columns, MOST_COLUMNS, "A SELECT", "columns")
}

pub(super) fn check_expression(expr: &Expr) -> Result<()> {
    let (mut operations, mut deepest) = (0, 0);
    let (mut next, mut pending) = (Some((expr, 1)), Vec::new());
    while let Some((expr, depth)) = next {
        let known = pending.len();
        expr.apply_children(|operand| {
            pending.push((operand, depth + 1));
            Ok(TreeNodeRecursion::Continue)
        })?;
        if pending.len() > known {
            (operations, deepest) = (operations + 1, deepest.max(depth));
        }
        next = pending.pop();
    }
    at_most(deepest, DEEPEST_OPERATION, "An expression", "levels")?;
    at_most(operations, MOST_OPERATIONS, "An expression", "operations")
}

fn at_most(count: usize, most: usize, whole: &str, parts: &str) -> Result<()> {
    if count > most {
        return Err(Error::compilation(format!(
            "{whole} may have at most {most} {parts}, with each alias, CTE and view that it uses written out."
        )));
    }
    Ok(())
}
