//! Columns' DEFAULTs. The engine gets the values of the constant ones, so that a program's inserts have them too.

use arrow::datatypes::Field;
use firndb::{Name, Transaction, column};
use firndb_query::binder::{Binder, Namespace};
use firndb_query::values::Type;
use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};

use crate::Result;
use crate::objects::qualifiers::{Qualifier, Stored, requalify};

/// Whether it is made of literals, operators and conversions. Binding can't tell: it folds the time and the
/// session's names and variables into literals.
pub(crate) fn is_constant(expr: &Expr) -> bool {
    let mut unseen = vec![expr];
    while let Some(expr) = unseen.pop() {
        match expr {
            Expr::Value(value) if !matches!(value.value, ast::Value::Placeholder(_)) => {}
            Expr::TypedString(_) => {}
            Expr::Nested(expr) | Expr::UnaryOp { expr, .. } | Expr::Cast { expr, .. } => unseen.push(expr),
            Expr::BinaryOp { left, right, .. } => unseen.extend([&**left, &**right]),
            Expr::Function(call) if call.name.to_string().to_uppercase().starts_with("TO_") => {
                let FunctionArguments::List(list) = &call.args else { return false };
                for argument in &list.args {
                    let FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) = argument else {
                        return false;
                    };
                    unseen.push(argument);
                }
            }
            _ => return false,
        }
    }
    true
}

/// The value of a column's DEFAULT, if it has one that is a constant.
pub(crate) fn value(binder: &mut Binder, field: &Field) -> Result<Option<firndb::Value>> {
    let Some(text) = field.metadata().get(column::DEFAULT) else { return Ok(None) };
    binder.stored(text, binder.namespace.clone(), |binder, source| {
        let expr = source.parser().parse_expr()?;
        if !is_constant(&expr) {
            return Ok(None);
        }
        let value = binder.constant_as(&expr, &Type::of(field))?;
        Ok(if value.is_null() { None } else { Some(value.to_array()?.into()) })
    })
}

/// A DEFAULT of table `from` for table `to`. It keeps its sequence, since another would repeat the numbers.
fn carried_text(text: &str, from: &Name, to: &Name) -> String {
    requalify(text, Stored::Expression, &|written: &Qualifier| {
        let [meant, after] =
            [from, to].map(|it| Namespace::of(it).qualify(written.kind, written.parts.clone()));
        (meant != after).then(|| meant.parts().to_vec())
    })
}

/// A column of table `from` for table `to`.
pub(crate) fn carried(field: &Field, from: &Name, to: &Name) -> Field {
    let mut field = field.clone();
    if let Some(text) = field.metadata().get(column::DEFAULT) {
        let text = carried_text(text, from, to);
        field.metadata_mut().insert(column::DEFAULT.to_owned(), text);
    }
    field
}

/// Carries the DEFAULTs of the table that was called `from`, and is now called `to`.
pub(crate) fn follow_move(transaction: &mut Transaction, from: &Name, to: &Name) -> Result<()> {
    let stored = transaction.table(to)?.name();
    rewrite(transaction, to, |text| carried_text(text, from, &stored))
}

/// Gives each of a table's DEFAULTs the text that `change` makes of it.
pub(crate) fn rewrite(
    transaction: &mut Transaction,
    table: &Name,
    change: impl Fn(&str) -> String,
) -> Result<()> {
    for field in transaction.table(table)?.schema().fields() {
        let Some(old) = field.metadata().get(column::DEFAULT) else { continue };
        let new = change(old);
        if new != *old {
            transaction.set_column_metadata(table, field.name(), column::DEFAULT, Some(&new))?;
        }
    }
    Ok(())
}
