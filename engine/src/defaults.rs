//! The values of a column in rows that are inserted without it.
//!
//! A constant default is stored as a value. One that is an expression is stored as SQL, which only the SQL layer can work
//! out, so that layer gives the handle a function for it.

use std::sync::Arc;
use std::time::SystemTime;

use arrow_array::{ArrayRef, Datum, RecordBatch, UInt32Array, new_null_array};
use firndb_format::inline;
use firndb_format::log::{Column, Definition, Object};

use crate::catalog::Table;
use crate::conform::Given;
use crate::database::WeakDatabase;
use crate::engine::Pin;
use crate::partitions::repeated;
use crate::{Database, Error, Result, Snapshot, TableInfo, clock, column};

/// What a [`DefaultEvaluator`] is asked for.
#[derive(Debug)]
#[non_exhaustive]
pub struct DefaultRequest {
    /// The table's database.
    pub database: Database,
    /// The table that is being written to.
    pub table: TableInfo,
    /// The index of the column in the table's schema. Its field has the key [`column::DEFAULT`].
    pub column: usize,
    /// How many rows lack it.
    pub rows: usize,
    /// The time at which the write's transaction began.
    pub now: SystemTime,
}

/// Works out a default that is an expression: a scalar if it is the same for every row, and else an array.
pub type DefaultEvaluator = fn(&DefaultRequest) -> Result<Box<dyn Datum>>;

pub(crate) struct Evaluator {
    evaluate: DefaultEvaluator,
    database: WeakDatabase,
}

impl Database {
    /// Has every write through this handle fill defaults that are expressions. Only the first call counts.
    /// `firndb_sql::attach` makes it, and so does each new `firndb_sql::Connection`.
    pub fn evaluate_defaults_with(&self, evaluate: DefaultEvaluator) {
        self.engine().evaluator.get_or_init(|| Evaluator { evaluate, database: self.downgrade() });
    }
}

/// Whether the column's default is only known as SQL.
pub(crate) fn has_expression(column: &Column) -> bool {
    column.default.is_none() && column.field.metadata().contains_key(column::DEFAULT)
}

/// The values of an expression in the column's type: one if all rows have the same, and else `rows`.
fn evaluated(pin: &Arc<Pin>, table: &Table, column: &Column, rows: usize) -> Result<ArrayRef> {
    let Some(Evaluator { evaluate, database }) = pin.engine.evaluator.get() else {
        return Ok(new_null_array(column.field.data_type(), 1));
    };
    let (index, _) = table.column(column.field.name())?;
    let request = DefaultRequest {
        database: database.upgrade().ok_or_else(|| Error::invalid("The database is closed"))?,
        table: TableInfo {
            info: Snapshot::of(Arc::clone(pin)).describe(&table.object),
            table: table.clone(),
        },
        column: index,
        rows,
        now: clock::system_time(pin.now),
    };
    let values = evaluate(&request)?;
    let (values, is_scalar) = values.get();
    let given = RecordBatch::try_from_iter([(column.field.name(), values.slice(0, values.len()))])?;
    let fitted = Given::of(&given, table)?.columns.swap_remove(index);
    let miscounted = || {
        Error::invalid(format!(
            "The default of column {} gave too few or too many values",
            column.field.name()
        ))
    };
    fitted.filter(|values| values.len() == if is_scalar { 1 } else { rows }).ok_or_else(miscounted)
}

/// The column's default in each of some rows, or NULL if it has none.
pub(crate) fn values(pin: &Arc<Pin>, table: &Table, column: &Column, rows: usize) -> Result<ArrayRef> {
    if !has_expression(column) {
        return repeated(column.default.as_deref(), column, rows);
    }
    match evaluated(pin, table, column, rows)? {
        values if values.len() == rows => Ok(values),
        value => Ok(arrow_select::take::take(&value, &UInt32Array::from_value(0, rows), None)?),
    }
}

/// Turns the expressions of `table`, whose copy `object` is, into constants, for writers that have no handle. One that differs
/// from row to row, or fails, stays an expression, so that only a writer which needs it is refused.
pub(crate) fn fix_expressions(pin: &Arc<Pin>, table: &Table, object: &mut Object) -> Result<()> {
    let Definition::Table(definition) = &mut object.definition else { return Ok(()) };
    for column in Arc::make_mut(definition).columns.iter_mut().filter(|column| has_expression(column)) {
        if let Ok(value) = evaluated(pin, table, column, 2)
            && value.len() == 1
        {
            column.default = Some(inline::encode(&[(column.id, value)])?);
        }
    }
    Ok(())
}
