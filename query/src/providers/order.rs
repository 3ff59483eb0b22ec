//! Narrowing the scan of a table to its first rows in the order of an index.

use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::{Origin, Provider};

/// For more than this share of a table, reading it all and sorting is quicker than following an index.
const AT_MOST_ONE_IN: usize = 16;
/// So many rows are cheap to fetch from a table of any size.
const FEW_ROWS: usize = 1024;

/// One column of an ORDER BY.
pub struct OrderedColumn {
    /// The column's name in its table.
    pub name: String,
    /// Whether the least value comes first.
    pub is_ascending: bool,
    /// Whether NULL comes before the values.
    pub nulls_first: bool,
}

impl Provider {
    /// The table, narrowed to the first `rows` of those that pass `filters`, if one of its indexes has them in this order.
    pub fn first_rows(&self, order: &[OrderedColumn], filters: &[Expr], rows: usize) -> Option<Self> {
        let Origin::Table(table) = &self.origin else { return None };
        let is_ascending = order.first()?.is_ascending;
        // The engine's NULL is the greatest value.
        let agrees = |column: &OrderedColumn| {
            column.is_ascending == is_ascending
                && (column.nulls_first != is_ascending
                    || self.schema.field_with_name(&column.name).is_ok_and(|field| !field.is_nullable()))
        };
        if !order.iter().all(agrees) || rows > FEW_ROWS.max(self.estimated_rows() / AT_MOST_ONE_IN) {
            return None;
        }
        // A column with one value in all the rows makes no difference to their order.
        let fixed: Vec<_> = filters.iter().filter_map(fixed_column).collect();
        let wanted: Vec<_> =
            order.iter().map(|column| column.name.as_str()).filter(|name| !fixed.contains(name)).collect();
        let columns = table.orders.iter().filter_map(|index| start_for(index, &wanted, &fixed));
        let columns = columns.max_by_key(Vec::len)?;
        let scan = table.scan.clone().order_by(&columns).ok()?.limit(rows);
        let mut table = table.clone();
        table.scan = if is_ascending { scan } else { scan.reversed() };
        let direction = if is_ascending { "" } else { " DESC" };
        table.shown_order = format!(", order=[{}]{direction}, first={rows}", columns.join(", "));
        let rows = Precision::Inexact(rows.min(self.estimated_rows()));
        Some(Self { origin: Origin::Table(table), rows, learned: Arc::default(), ..self.clone() })
    }
}

/// The first columns of an index, if they are the `wanted` ones with only `fixed` ones before and among them.
fn start_for<'a>(index: &'a [String], wanted: &[&str], fixed: &[&str]) -> Option<Vec<&'a str>> {
    let last = index.iter().position(|name| Some(&name.as_str()) == wanted.last())?;
    let start: Vec<_> = index[..=last].iter().map(String::as_str).collect();
    let is_in_order = start.iter().filter(|name| !fixed.contains(name)).eq(wanted);
    is_in_order.then_some(start)
}

pub(super) fn fixed_column(filter: &Expr) -> Option<&str> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = filter else { return None };
    match (&**left, &**right) {
        (Expr::Column(column), Expr::Literal(..)) | (Expr::Literal(..), Expr::Column(column)) => {
            Some(&column.name)
        }
        _ => None,
    }
}
