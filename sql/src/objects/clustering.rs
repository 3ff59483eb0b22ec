//! A table's CLUSTER BY. The engine sorts by columns, and a property keeps the text, which may have expressions.

use arrow::datatypes::{DataType, Field, Schema};
use firndb::layer::definitions::declared_indexes;
use firndb::{IndexKind, Name, ObjectKind, TableInfo, Transaction};
use firndb_query::binder::Environment;
use firndb_query::syntax::Source;
use firndb_query::values::{Kind, Type};
use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::lookup;
use super::property_keys as key;
use crate::Result;

/// The columns that the engine keeps the table sorted by.
pub(crate) fn columns(table: &TableInfo) -> Vec<String> {
    let index = declared_indexes(table).into_iter().find(|index| index.kind == IndexKind::Clustering);
    index.map(|index| index.columns).unwrap_or_default()
}

/// The key as a statement wrote it, unless a program has since set another.
pub(crate) fn text(table: &TableInfo) -> Option<String> {
    let (written, columns) = (table.properties().get(key::CLUSTER_BY).cloned(), columns(table));
    let is_current = |text: &String| Sorting::of(text, &table.schema()).is_ok_and(|it| it.columns == columns);
    if columns.is_empty() || written.as_ref().is_some_and(is_current) {
        return written;
    }
    Some(columns.iter().map(|name| Name::from_parts([name]).to_string()).collect::<Vec<_>>().join(", "))
}

/// The columns to sort a table by for this key. A notice names any part of the key that they leave out.
pub(crate) fn sorted_columns(
    environment: &dyn Environment,
    (name, schema): (&Name, &Schema),
    text: Option<&str>,
) -> Result<Vec<String>> {
    let Some(text) = text else { return Ok(Vec::new()) };
    let Sorting { columns, unused } = Sorting::of(text, schema)?;
    if !unused.is_empty() {
        let sorted = if columns.is_empty() {
            "not sorted".to_owned()
        } else {
            format!("sorted by {}", columns.join(", "))
        };
        environment.notice(format!(
            "Table {name} is {sorted}. Of its clustering key, this is only recorded: {}.",
            unused.join(", ")
        ));
    }
    Ok(columns)
}

/// Gives a table this key, or none.
pub(crate) fn set(
    environment: &dyn Environment,
    transaction: &mut Transaction,
    name: &Name,
    text: Option<&str>,
) -> Result<()> {
    let columns = sorted_columns(environment, (name, &transaction.table(name)?.schema()), text)?;
    transaction.set_property(ObjectKind::Table, name, key::CLUSTER_BY, text)?;
    Ok(transaction.cluster_by(name, &borrowed(&columns))?)
}

/// Runs a change of columns that may leave one of the key's without an order. The key then sorts by what
/// it still can.
pub(crate) fn around_change(
    environment: &dyn Environment,
    transaction: &mut Transaction,
    name: &Name,
    change: impl FnOnce(&mut Transaction) -> Result<()>,
) -> Result<()> {
    let table = transaction.table(name)?;
    if columns(&table).is_empty() {
        return change(transaction);
    }
    transaction.cluster_by(name, &[])?;
    change(transaction)?;
    set(environment, transaction, name, text(&table).as_deref())
}

/// Gives a table back the key that it had `before`, if that went with a column that has been replaced.
pub(crate) fn renew(transaction: &mut Transaction, before: &TableInfo) -> Result<()> {
    let (name, now) = (before.name(), transaction.table(before.name())?);
    match text(before).filter(|_| !columns(before).is_empty() && columns(&now).is_empty()) {
        Some(text) => {
            Ok(transaction.cluster_by(name, &borrowed(&Sorting::of(&text, &now.schema())?.columns))?)
        }
        None => Ok(()),
    }
}

pub(crate) fn borrowed(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

pub(crate) fn is_sortable(ty: &Type) -> bool {
    !(ty.arrow.is_nested() || matches!(ty.arrow, DataType::Interval(_) | DataType::Decimal256(..)))
}

/// What the engine can do for a key.
struct Sorting {
    columns: Vec<String>,
    /// The key's expressions from the first that those columns don't order.
    unused: Vec<String>,
}

impl Sorting {
    fn of(text: &str, schema: &Schema) -> Result<Self> {
        let source = Source::stored(text)?;
        source.stack.run(|| {
            let exprs = source.parser().parse_comma_separated(|parser| parser.parse_expr())?;
            let (mut columns, mut used) = (Vec::new(), 0);
            for expr in &exprs {
                let Some((field, is_bare)) = ordering_column(expr, schema) else { break };
                let is_new = !columns.contains(field.name());
                columns.extend(is_new.then(|| field.name().clone()));
                used += 1;
                // Rows that tie in the expression differ in its column, so later parts would order nothing.
                if is_new && !is_bare {
                    break;
                }
            }
            Ok(Self { columns, unused: exprs[used..].iter().map(Expr::to_string).collect() })
        })
    }
}

/// The column whose order is also that of the expression, and whether the expression is just that column.
fn ordering_column<'a>(expr: &Expr, schema: &'a Schema) -> Option<(&'a Field, bool)> {
    let is_of_calendar = |kind: Kind| kind.is_temporal() && kind != Kind::Time;
    let (inner, fits): (&Expr, fn(Kind) -> bool) = match expr {
        Expr::Identifier(name) => {
            let field =
                schema.field(lookup::column_index(schema.fields().iter().map(|it| it.name()), name).ok()?);
            return is_sortable(&Type::of(field)).then_some((field, true));
        }
        Expr::Nested(inner) => return ordering_column(inner, schema),
        Expr::Cast { expr, data_type, .. } if is_of_calendar(Type::declared(data_type).ok()?.kind()) => {
            (expr, is_of_calendar)
        }
        Expr::Floor { expr, .. } | Expr::Ceil { expr, .. } => (expr, Kind::is_numeric),
        Expr::Substring { expr, substring_from: Some(start), .. } if start.to_string() == "1" => {
            (expr, |kind| kind == Kind::Text)
        }
        Expr::Function(call) => {
            let FunctionArguments::List(list) = &call.args else { return None };
            let argument = |nth: usize| match list.args.get(nth)? {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
                _ => None,
            };
            match call.name.to_string().to_uppercase().as_str() {
                "TO_DATE" | "DATE" | "YEAR" | "TIME_SLICE" => (argument(0)?, is_of_calendar),
                "DATE_TRUNC" => (argument(1)?, Kind::is_temporal),
                "TRUNC" | "ROUND" => (argument(0)?, |kind| kind.is_numeric() || kind.is_temporal()),
                "LEFT" => (argument(0)?, |kind| kind == Kind::Text),
                _ => return None,
            }
        }
        _ => return None,
    };
    let (field, _) = ordering_column(inner, schema)?;
    fits(Type::of(field).kind()).then_some((field, false))
}
