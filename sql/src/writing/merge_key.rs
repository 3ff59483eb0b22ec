//! The key by which a MERGE looks rows up, which decides whether it conflicts with another.

use arrow::array::{RecordBatch, new_null_array};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, Operator};

use crate::Result;
use crate::binder::Attribute;

/// Each column under a COALESCE doubles the keys that a row looks for. Further ones are left out of the key, which is safe.
const MOST_COALESCED: usize = 3;

/// Columns of the table, each with the value that ON requires it to equal. A row that differs from a source row in one of
/// them can't match it, whatever else ON says. With no columns, any row might.
#[derive(Default)]
pub(super) struct MergeKey(pub Vec<KeyColumn>);

pub(super) struct KeyColumn {
    pub column: usize,
    pub value: Expr,
    /// Whether a NULL in the column may match the value too, as in `COALESCE(t.id, 0) = s.id`.
    is_coalesced: bool,
}

impl MergeKey {
    /// `own` are the table's columns. `keeps_source` says whether the join gives unmatched source rows anyway.
    pub fn of(on: &Expr, own: &[Attribute], keeps_source: bool) -> Self {
        // A key needs every source row. Joining them all could make a function fail on a row that ON filters out.
        let has_calls = on.exists(|expr| Ok(matches!(expr, Expr::ScalarFunction(_)))).unwrap_or(true);
        if has_calls && !keeps_source {
            return Self::default();
        }
        let mut key: Vec<KeyColumn> = Vec::new();
        for term in split_conjunction(on) {
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::IsNotDistinctFrom, right }) =
                term
            else {
                continue;
            };
            for (own_side, value) in [(left, right), (right, left)] {
                let is_coalesced = bare_column(own_side, own).is_none();
                if let Some(column) = bare_column(under_coalesce(own_side), own)
                    && is_of_source(value, own)
                    && key.iter().all(|known| known.column != column)
                    && !(is_coalesced
                        && key.iter().filter(|known| known.is_coalesced).count() == MOST_COALESCED)
                {
                    key.push(KeyColumn { column, value: *value.clone(), is_coalesced });
                }
            }
        }
        Self(key)
    }

    /// All the keys that source rows look for, given a batch of their values.
    pub fn sought_by(&self, values: RecordBatch) -> Result<Vec<RecordBatch>> {
        let mut sought = vec![values];
        for (at, _) in self.0.iter().enumerate().filter(|(_, key)| key.is_coalesced) {
            for batch in sought.clone() {
                let mut columns = batch.columns().to_vec();
                columns[at] = new_null_array(columns[at].data_type(), batch.num_rows());
                sought.push(RecordBatch::try_new(batch.schema(), columns)?);
            }
        }
        Ok(sought)
    }
}

/// The first argument of a COALESCE, which is bound as a CASE; or else the expression itself.
fn under_coalesce(expr: &Expr) -> &Expr {
    match expr {
        Expr::Cast(cast) => under_coalesce(&cast.expr),
        Expr::Case(Case { expr: None, when_then_expr, .. }) => match when_then_expr.first() {
            Some((test, first)) if matches!(&**test, Expr::IsNotNull(tested) if uncast(tested) == uncast(first)) => {
                first
            }
            _ => expr,
        },
        _ => expr,
    }
}

fn uncast(expr: &Expr) -> &Expr {
    if let Expr::Cast(cast) = expr { uncast(&cast.expr) } else { expr }
}

/// The column that `expr` is, under casts that lose nothing. Any other function could make two values equal.
fn bare_column(expr: &Expr, own: &[Attribute]) -> Option<usize> {
    own.iter().position(|attribute| uncast(&attribute.value.expr) == uncast(expr))
}

/// Whether the source row alone decides the value.
fn is_of_source(value: &Expr, own: &[Attribute]) -> bool {
    let is_foreign = |expr: &Expr| {
        own.iter().any(|attribute| attribute.value.expr == *expr)
            || matches!(expr, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_))
    };
    !value.is_volatile() && !value.exists(|expr| Ok(is_foreign(expr))).unwrap_or(true)
}
