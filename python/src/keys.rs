//! The arguments that declare keys and indexes, and reading one row by a key.

use arrow::array::RecordBatch;
use firndb::{IndexKind, TableOptions};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::array_of_one;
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

pub(crate) fn key_values(values: &[Bound<'_, PyAny>]) -> Result<Vec<firndb::Value>> {
    values.iter().map(|value| Ok(array_of_one(&Value::of(value)?)?.into())).collect()
}

/// A batch of one row as a dict.
pub(crate) fn dict_of<'py>(py: Python<'py>, row: &RecordBatch) -> Result<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (field, column) in row.schema_ref().fields().iter().zip(row.columns()) {
        dict.set_item(field.name(), objects_of(py, column)?.pop())?;
    }
    Ok(dict)
}
