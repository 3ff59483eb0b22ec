//! Reading the one row that has a key.

use arrow_array::{Array, ArrayRef, RecordBatch};
use firndb_format::log::Column;
use firndb_format::values::not_distinct;

use super::lookup::candidates_for_one;
use super::{Value, assemble};
use crate::partitions::{Fetch, Selection, Store};
use crate::state::Table;
use crate::values::print::Printer;
use crate::{Error, Result};

/// The values of a key, one for each of its columns: a single value, a tuple of values, or a `Vec<Value>`.
pub trait IntoKey {
    /// The values, in the order of the key's columns.
    fn into_values(self) -> Vec<Value>;
}

impl<T: Into<Value>> IntoKey for T {
    fn into_values(self) -> Vec<Value> {
        vec![self.into()]
    }
}

impl IntoKey for Vec<Value> {
    fn into_values(self) -> Vec<Value> {
        self
    }
}

macro_rules! tuples {
    ($(($($part:ident $at:tt),+)),+) => {$(
        impl<$($part: Into<Value>),+> IntoKey for ($($part,)+) {
            fn into_values(self) -> Vec<Value> {
                vec![$(self.$at.into()),+]
            }
        }
    )+};
}
tuples!((A 0, B 1), (A 0, B 1, C 2), (A 0, B 1, C 2, D 3));

/// The row that has these values in the columns `key`. It fails if several do.
pub(crate) fn get(
    store: &Store,
    table: &Table,
    key: &[&Column],
    values: Vec<Value>,
) -> Result<Option<RecordBatch>> {
    if values.len() != key.len() {
        let names: Vec<_> = key.iter().map(|column| column.field.name().as_str()).collect();
        let (table, names, given) = (&table.object.name, names.join(", "), values.len());
        return Err(Error::invalid(format!(
            "The key of {table} is ({names}): give a value for each, not {given}"
        )));
    }
    // An index has its columns in the table's order.
    let place =
        |wanted: &Column| table.columns().iter().position(|column| column.id == wanted.id).unwrap_or(0);
    let given = key.iter().zip(values).map(|(column, value)| Ok((place(column), value.into_one_of(column)?)));
    let mut given = given.collect::<Result<Vec<_>>>()?;
    given.sort_by_key(|(at, _)| *at);
    let (places, values): (Vec<usize>, Vec<ArrayRef>) = given.into_iter().unzip();
    if values.iter().any(|value| value.logical_null_count() > 0) {
        return Ok(None);
    }
    let key: Vec<_> = places.iter().map(|at| table.columns()[*at].clone()).collect();
    let mut selections = candidates_for_one(store, &table.rows, &key, &values)?;
    let matches = |stored: Vec<&ArrayRef>| -> Result<Vec<usize>> {
        let same = stored.iter().zip(&values).map(|(stored, value)| not_distinct(stored, value));
        let same = same.collect::<Result<Vec<_>, _>>()?;
        Ok((0..stored[0].len()).filter(|row| same.iter().all(|same| same(*row, 0))).collect())
    };
    // A single candidate is nearly always the row, so its key is fetched with the rest. Of several, the keys come first.
    if selections.iter().map(Selection::rows).sum::<usize>() > 1 {
        let found = matches(Fetch::new(store, &selections)?.columns(&key)?.iter().collect())?;
        if found.len() > 1 {
            let (count, table, values) = (found.len(), &table.object.name, spelled(&key, &values, 0));
            let message = format!(
                "Table {table} has {count} rows with {values}, which is no enforced key: scan for them"
            );
            return Err(Error::invalid(message));
        }
        selections = Selection::narrow(&selections, |row| found.contains(&row));
    }
    if selections.iter().all(|selection| selection.ranges.is_empty()) {
        return Ok(None);
    }
    let columns = Fetch::new(store, &selections)?.columns(table.columns())?;
    if matches(places.iter().map(|at| &columns[*at]).collect())?.is_empty() {
        return Ok(None);
    }
    assemble(&table.schema_of(table.columns(), None), columns, 1).map(Some)
}

/// One row of a key's values for a message, as `a = 1, b = x`.
pub(crate) fn spelled(key: &[Column], values: &[ArrayRef], row: usize) -> String {
    let parts = key.iter().zip(values).map(|(column, values)| {
        let mut value = String::new();
        if values.is_null(row)
            || Printer::new(values).and_then(|printer| printer.text(row, &mut value)).is_err()
        {
            "NULL".clone_into(&mut value);
        }
        format!("{} = {value}", column.field.name())
    });
    parts.collect::<Vec<_>>().join(", ")
}
