//! The arguments that declare keys and indexes, and reading one row by a key.

use arrow::array::RecordBatch;
use firndb::{IndexKind, Name, Snapshot, TableOptions};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{array_of, guides_values, type_among};
use crate::error::{Failure, Result};
use crate::objects::objects_of;
use crate::selection::borrowed;
use crate::values::Value;

/// The keys and indexes of a new table, from a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Keys {
    key: Vec<String>,
    primary_key: Vec<String>,
    unique: Vec<Vec<String>>,
    indexes: Vec<(String, Vec<String>)>,
    cluster_by: Vec<String>,
}

impl Keys {
    pub fn options(&self) -> TableOptions {
        let mut options =
            TableOptions::default().key(&borrowed(&self.key)).cluster_by(&borrowed(&self.cluster_by));
        if !self.primary_key.is_empty() {
            options = options.primary_key(&borrowed(&self.primary_key));
        }
        let options = self.unique.iter().fold(options, |it, columns| it.unique_key(&borrowed(columns)));
        self.indexes.iter().fold(options, |it, (name, columns)| it.index(name, &borrowed(columns)))
    }
}

pub(crate) fn index_kind(text: &str) -> Result<IndexKind> {
    let kinds = [IndexKind::Secondary, IndexKind::Unique, IndexKind::PrimaryKey];
    kinds.into_iter().find(|kind| kind.to_string() == text).ok_or_else(|| {
        Failure::input(format!("An index's kind is 'secondary', 'unique' or 'primary key', not '{text}'"))
    })
}

/// The row with these values in `columns`, or else in the table's key.
pub(crate) fn get(
    snapshot: &Snapshot,
    name: &Name,
    columns: Option<&[String]>,
    values: &[Value],
) -> firndb::Result<Option<RecordBatch>> {
    let table = snapshot.table(name)?;
    let schema = table.schema();
    // A value is converted as a write would convert it, so that a time keeps its offset and a dict becomes JSON.
    let guide = |column: &String| type_among(schema.fields(), column).filter(|it| guides_values(it));
    let mut key = columns.map_or_else(|| table.key(), <[String]>::to_vec);
    if columns.is_none() && key.len() > 1 && key.iter().any(|column| guide(column).is_some()) {
        // The values come in the primary key's order, which only the list of indexes gives.
        let primary = table.indexes()?.into_iter().find(|index| index.kind == IndexKind::PrimaryKey);
        key = primary.map_or(key, |index| index.columns);
    }
    let converted = |(at, value)| match array_of(&[value], key.get(at).and_then(guide)) {
        Ok(array) => Ok(array.into()),
        Err(cause) => Err(Failure::input(format!("A key can't have this value: {cause}"))),
    };
    let values = (0_usize..).zip(values).map(converted).collect::<Result<Vec<firndb::Value>>>()?;
    match columns {
        Some(columns) => snapshot.get_by(name, &borrowed(columns), values),
        None => snapshot.get(name, values),
    }
}

/// A batch of one row as a dict.
pub(crate) fn dict_of<'py>(py: Python<'py>, row: &RecordBatch) -> Result<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (field, column) in row.schema_ref().fields().iter().zip(row.columns()) {
        dict.set_item(field.name(), objects_of(py, column)?.pop())?;
    }
    Ok(dict)
}
