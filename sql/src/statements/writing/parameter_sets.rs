//! One row of VALUES for many sets of parameters, worked out a column at a time.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::Expr;
use firndb_query::binder::{Binder, Input};
use firndb_query::values::{Conversion, Type, Value, evaluate};
use sqlparser::ast::{self, visit_expressions};

use crate::Result;

/// The values of one cell for each set, in a column's type.
pub(super) fn values_of(
    binder: &mut Binder,
    cell: &ast::Expr,
    ty: &Type,
    sets: &[Vec<ScalarValue>],
) -> Result<ArrayRef> {
    // A subquery can't be worked out over a batch, nor can a function that needs a constant, such as a format. Binding
    // for each set does those, and gives any real error as a single statement would.
    match over_batches(binder, cell, ty, sets) {
        Ok(Some(values)) => Ok(values),
        Ok(None) | Err(_) => set_by_set(binder, cell, ty, sets),
    }
}

fn set_by_set(
    binder: &mut Binder,
    cell: &ast::Expr,
    ty: &Type,
    sets: &[Vec<ScalarValue>],
) -> Result<ArrayRef> {
    let (mut cells, mut streams) = (Vec::with_capacity(sets.len()), Vec::new());
    for parameters in sets {
        let input = Input { source: binder.source(), parameters };
        let mut own = Binder::new(binder.environment, &binder.snapshot, input);
        own.context = binder.context.clone();
        cells.push(own.constant(cell)?);
        streams = own.streams;
    }
    binder.streams.extend(streams);
    binder.column_of(cells, ty, Conversion::Assign)
}

/// Binds the cell once for each combination of types that its parameters have. Gives `None` if a set is too short.
fn over_batches(
    binder: &Binder,
    cell: &ast::Expr,
    ty: &Type,
    sets: &[Vec<ScalarValue>],
) -> Result<Option<ArrayRef>> {
    let used = parameters_in(cell);
    if used.last().is_some_and(|last| sets.iter().any(|set| set.len() <= *last)) {
        return Ok(None);
    }
    let (mut groups, mut places) = (Vec::<(Vec<DataType>, Vec<&[ScalarValue]>)>::new(), Vec::new());
    for set in sets {
        let types = || used.iter().map(|at| set[*at].data_type());
        let known = groups.iter().position(|(known, _)| known.iter().cloned().eq(types()));
        let group = known.unwrap_or_else(|| {
            groups.push((types().collect(), Vec::new()));
            groups.len() - 1
        });
        places.push((group, groups[group].1.len()));
        groups[group].1.push(set);
    }
    let arrays = groups.iter().map(|(_, sets)| over_batch(binder, cell, ty, &used, sets));
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    Ok(Some(interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)?))
}

fn over_batch(
    binder: &Binder,
    cell: &ast::Expr,
    ty: &Type,
    used: &BTreeSet<usize>,
    sets: &[&[ScalarValue]],
) -> Result<ArrayRef> {
    let input = Input { source: binder.source(), parameters: &[] };
    let mut own = Binder::new(binder.environment, &binder.snapshot, input);
    own.context = binder.context.clone();
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for &at in used {
        let values = ScalarValue::iter_to_array(sets.iter().map(|set| set[at].clone()))?;
        let (name, data_type) = (format!("?{at}"), values.data_type().clone());
        let value = match data_type {
            DataType::Null => Value::constant(ScalarValue::Null),
            _ => Value::new(Expr::Column(Column::from_name(&name)), Type::from(data_type.clone())),
        };
        own.parameter_columns.push((at + 1, value));
        fields.push(Field::new(name, data_type, true));
        columns.push(Value::parameters(values)?);
    }
    let value = own.standalone(cell)?.convert(ty, Conversion::Assign, &own.context)?;
    let options = RecordBatchOptions::new().with_row_count(Some(sets.len()));
    evaluate(
        &value.expr,
        &RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?,
    )
}

/// The indexes of the parameters that an expression names.
fn parameters_in(cell: &ast::Expr) -> BTreeSet<usize> {
    let mut used = BTreeSet::new();
    let _ = visit_expressions(cell, |expr| {
        if let ast::Expr::Value(value) = expr
            && let ast::Value::Placeholder(mark) = &value.value
            && let Some(number) = mark.strip_prefix(['?', ':']).and_then(|it| it.parse::<usize>().ok())
        {
            used.extend(number.checked_sub(1));
        }
        ControlFlow::<()>::Continue(())
    });
    used
}
