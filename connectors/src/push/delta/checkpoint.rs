//! Checkpoints: the log's actions as the rows of a Parquet file.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, ListArray, MapArray, RecordBatch,
    StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Fields, Int32Type, Int64Type, Schema};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use serde_json::Value;

use super::actions::Action;
use super::types::{list_of, map_of};

const BATCH_ROWS: usize = 4096;

fn action_fields() -> Fields {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let record = |fields: &[(&str, DataType)]| {
        DataType::Struct(fields.iter().map(|(name, it)| Field::new(*name, it.clone(), true)).collect())
    };
    let (names, properties) = (|| list_of(Utf8), || map_of(Utf8, Utf8));
    let vector = record(&[
        ("storageType", Utf8),
        ("pathOrInlineDv", Utf8),
        ("offset", Int32),
        ("sizeInBytes", Int32),
        ("cardinality", Int64),
    ]);
    let file = [
        ("path", Utf8),
        ("partitionValues", properties()),
        ("size", Int64),
        ("dataChange", Boolean),
        ("deletionVector", vector),
    ];
    let add = [("modificationTime", Int64), ("stats", Utf8), ("tags", properties())];
    let remove = [("deletionTimestamp", Int64), ("extendedFileMetadata", Boolean)];
    let metadata = [
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("format", record(&[("provider", Utf8), ("options", properties())])),
        ("schemaString", Utf8),
        ("partitionColumns", names()),
        ("configuration", properties()),
        ("createdTime", Int64),
    ];
    let protocol = [
        ("minReaderVersion", Int32),
        ("minWriterVersion", Int32),
        ("readerFeatures", names()),
        ("writerFeatures", names()),
    ];
    let actions = [
        ("txn", record(&[("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)])),
        ("add", record(&[&file[..], &add].concat())),
        ("remove", record(&[&file[..], &remove].concat())),
        ("metaData", record(&metadata)),
        ("protocol", record(&protocol)),
    ];
    actions.into_iter().map(|(name, it)| Field::new(name, it, true)).collect()
}

/// Each action is as a commit would have it.
pub(super) fn encode(actions: impl Iterator<Item = Value>) -> Result<Bytes> {
    let fields = action_fields();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), Schema::new(fields.clone()).into(), Some(properties))?;
    let mut actions = actions.peekable();
    while actions.peek().is_some() {
        let some: Vec<_> = actions.by_ref().take(BATCH_ROWS).collect();
        let rows = to_array(&Vec::from_iter(&some), &DataType::Struct(fields.clone()))?;
        writer.write(&RecordBatch::from(rows.as_struct()))?;
    }
    writer.into_inner().map(Bytes::from)
}

pub(super) fn decode(file: Bytes, mut visit: impl FnMut(Action)) -> Result<()> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    for batch in ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)?.build()? {
        let rows = StructArray::from(batch?);
        for row in 0..rows.len() {
            let action = serde_json::from_value(to_json(&rows, row));
            visit(action.map_err(|error| ParquetError::External(error.into()))?);
        }
    }
    Ok(())
}

fn to_array(values: &[&Value], data_type: &DataType) -> Result<ArrayRef> {
    let nulls = Some(NullBuffer::from_iter(values.iter().map(|value| !value.is_null())));
    let each = values.iter();
    Ok(match data_type {
        DataType::Boolean => Arc::new(BooleanArray::from_iter(each.map(|it| it.as_bool()))),
        DataType::Int32 => Arc::new(Int32Array::from_iter(each.map(|it| it.as_i64().map(|it| it as i32)))),
        DataType::Int64 => Arc::new(Int64Array::from_iter(each.map(|it| it.as_i64()))),
        DataType::Struct(fields) => {
            let part = |field: &Arc<Field>| {
                to_array(&Vec::from_iter(values.iter().map(|it| &it[field.name()])), field.data_type())
            };
            Arc::new(StructArray::try_new(
                fields.clone(),
                fields.iter().map(part).collect::<Result<_>>()?,
                nulls,
            )?)
        }
        DataType::List(item) => {
            let offsets =
                OffsetBuffer::from_lengths(values.iter().map(|it| it.as_array().map_or(0, Vec::len)));
            let items = Vec::from_iter(each.filter_map(|it| it.as_array()).flatten());
            Arc::new(ListArray::try_new(
                Arc::clone(item),
                offsets,
                to_array(&items, item.data_type())?,
                nulls,
            )?)
        }
        DataType::Map(entry, _) => {
            let offsets =
                OffsetBuffer::from_lengths(values.iter().map(|it| it.as_object().map_or(0, |it| it.len())));
            let pairs = each.filter_map(|it| it.as_object()).flatten();
            let pairs =
                Vec::from_iter(pairs.map(|(key, value)| serde_json::json!({"key": key, "value": value})));
            let entries = to_array(&Vec::from_iter(&pairs), entry.data_type())?.as_struct().clone();
            Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, false)?)
        }
        _ => Arc::new(StringArray::from_iter(each.map(|it| it.as_str()))),
    })
}

/// A type that no action's own fields have, as in other writers' parsed statistics, counts as NULL.
fn to_json(array: &dyn Array, row: usize) -> Value {
    match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        DataType::Boolean => array.as_boolean().value(row).into(),
        DataType::Int32 => array.as_primitive::<Int32Type>().value(row).into(),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).into(),
        DataType::Utf8 => array.as_string::<i32>().value(row).into(),
        DataType::Struct(fields) => {
            let parts = fields.iter().zip(array.as_struct().columns());
            let parts = parts.map(|(field, part)| (field.name().clone(), to_json(part, row)));
            parts.filter(|(_, value)| !value.is_null()).collect()
        }
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            (0..items.len()).map(|at| to_json(&items, at)).collect()
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let pair = |at| {
                Some((to_json(entries.column(0), at).as_str()?.to_owned(), to_json(entries.column(1), at)))
            };
            (0..entries.len()).filter_map(pair).collect()
        }
        _ => Value::Null,
    }
}
