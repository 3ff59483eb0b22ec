//! Reading the table's data files, in the columns that it has or is about to have.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{filter_record_batch, take};
use arrow::datatypes::{FieldRef, SchemaRef};
use firndb::{Error, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::actions::{Add, path_within};
use super::store::Store;
use super::types::hold;

const BATCH_ROWS: usize = 8192;

/// Where the values of a column come from.
pub(super) enum Origin {
    /// The file's column of this name. They are NULL if it has none.
    Stored(String),
    /// The same, but also NULL if the file's type can't be converted.
    StoredIfConvertible(String),
    /// One value for all rows.
    Constant(ArrayRef),
}

/// Some columns, and how to get them from a file.
pub(super) struct Reading {
    pub schema: SchemaRef,
    pub origins: Vec<Origin>,
}

impl Reading {
    pub fn by_name(schema: &SchemaRef, origin: fn(String) -> Origin) -> Self {
        let origins = schema.fields().iter().map(|field| origin(field.name().clone())).collect();
        Self { schema: Arc::clone(schema), origins }
    }

    /// Visits all of a file's rows, deleted ones too, with the number of each batch's first.
    pub fn visit(
        &self,
        store: &Store,
        file: &Add,
        mut visit: impl FnMut(u64, RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let path = path_within(&file.path)
            .ok_or_else(|| store.fault(&file.path, "it is outside the table's folder"))?;
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let reader =
            ParquetRecordBatchReaderBuilder::try_new_with_options(store.read_needed(&path)?, options)
                .map_err(|error| store.fault(&path, error))?;
        let wanted = self.origins.iter().filter_map(|origin| match origin {
            Origin::Stored(name) | Origin::StoredIfConvertible(name) => reader.schema().index_of(name).ok(),
            Origin::Constant(_) => None,
        });
        let wanted = ProjectionMask::roots(reader.parquet_schema(), wanted);
        let batches = reader.with_projection(wanted).with_batch_size(BATCH_ROWS).build();
        let mut first = 0;
        for stored in batches.map_err(|error| store.fault(&path, error))? {
            let stored = stored.map_err(|error| store.fault(&path, error))?;
            let columns = self.schema.fields().iter().zip(&self.origins);
            let columns =
                columns.map(|(field, origin)| column(&stored, field, origin)).collect::<Result<_>>()?;
            visit(first, RecordBatch::try_new(Arc::clone(&self.schema), columns).map_err(Error::external)?)?;
            first += stored.num_rows() as u64;
        }
        Ok(())
    }
}

fn column(stored: &RecordBatch, field: &FieldRef, origin: &Origin) -> Result<ArrayRef> {
    let held = |name| stored.column_by_name(name).map(|values| hold(values, field));
    let values = match origin {
        Origin::Stored(name) => held(name).transpose()?,
        Origin::StoredIfConvertible(name) => held(name).and_then(Result::ok),
        Origin::Constant(value) => {
            Some(take(value, &UInt32Array::from(vec![0; stored.num_rows()]), None).map_err(Error::external)?)
        }
    };
    Ok(values.unwrap_or_else(|| new_null_array(field.data_type(), stored.num_rows())))
}

/// The rows whose numbers are wanted, where the first is numbered `first`.
pub(super) fn select(rows: &RecordBatch, first: u64, is_wanted: impl Fn(u64) -> bool) -> Result<RecordBatch> {
    let wanted = Vec::from_iter((first..first + rows.num_rows() as u64).map(is_wanted));
    filter_record_batch(rows, &BooleanArray::from(wanted)).map_err(Error::external)
}
