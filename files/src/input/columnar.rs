//! Parquet and Arrow files, which bring their own types.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{CastOptions, cast, cast_with_options, nullif};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};

use super::chunks::threads;
use super::error::{InputError, Result};
use super::source::{Content, Progress, Source};
use super::{Batches, Matching, Rules};

/// About how much of a Parquet file one batch holds, going by its uncompressed size.
const BATCH_BYTES: i64 = 4 << 20;

pub(super) fn schema(source: &Source, content: Content) -> Result<SchemaRef> {
    guarded(|| match content {
        Content::Parquet => Ok(parquet_metadata(source)?.schema().clone()),
        Content::ArrowFile => {
            Ok(FileReader::try_new_buffered(source.file()?, None).map_err(damaged)?.schema())
        }
        _ => Ok(StreamReader::try_new(source.bytes(&Progress::default())?, None).map_err(damaged)?.schema()),
    })
}

pub(super) fn read(source: &Source, content: Content, progress: &Progress) -> Result<Batches> {
    let progress = progress.clone();
    guarded(|| match content {
        Content::Parquet => read_parquet(source, progress),
        Content::ArrowFile => {
            let reader = FileReader::try_new_buffered(source.file()?, None).map_err(damaged)?;
            let share = source.size() / reader.num_batches().max(1) as u64;
            Ok(Box::new(read_ahead(reader)?.into_iter().inspect(move |_| progress.add(share))))
        }
        _ => {
            let reader = StreamReader::try_new(source.bytes(&progress)?, None).map_err(damaged)?;
            Ok(Box::new(read_ahead(reader)?.into_iter()))
        }
    })
}

/// What the rules change in a file's columns.
#[derive(Clone)]
pub(super) struct Adjustment {
    binary_as_text: bool,
    nulls: Vec<String>,
}

impl Adjustment {
    pub fn of(rules: &Rules) -> Self {
        let nulls = rules.nulls.clone().filter(|_| rules.matching != Matching::Position);
        Self { binary_as_text: rules.binary_as_text, nulls: nulls.unwrap_or_default() }
    }

    pub fn schema(&self, schema: &Schema) -> SchemaRef {
        let adjusted = |field: &FieldRef| {
            let field = if self.binary_as_text { as_text(field) } else { Field::clone(field) };
            let is_nullable = field.is_nullable() || self.has_nulls_for(field.data_type());
            field.with_nullable(is_nullable)
        };
        let fields: Vec<_> = schema.fields().iter().map(adjusted).collect();
        Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
    }

    fn has_nulls_for(&self, data_type: &DataType) -> bool {
        match data_type {
            DataType::Dictionary(_, values) => self.has_nulls_for(values),
            other => other.is_string() && !self.nulls.is_empty(),
        }
    }

    pub fn batch(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if !self.binary_as_text && self.nulls.is_empty() {
            return Ok(batch);
        }
        let (schema, mut columns) = (self.schema(batch.schema_ref()), Vec::new());
        for (field, values) in schema.fields().iter().zip(batch.columns()) {
            let strictly = CastOptions { safe: false, ..CastOptions::default() };
            let mut values = cast_with_options(values, field.data_type(), &strictly).map_err(|_| {
                InputError::new("its bytes aren't UTF-8 text; set BINARY_AS_TEXT = FALSE")
                    .in_column(field.name())
            })?;
            if self.has_nulls_for(field.data_type()) {
                let texts = cast(&values, &DataType::LargeUtf8).map_err(damaged)?;
                let is_null = |text: &str| self.nulls.iter().any(|null| null == text);
                values = nullif(&values, &BooleanArray::from_unary(texts.as_string::<i64>(), is_null))
                    .map_err(damaged)?;
            }
            columns.push(values);
        }
        RecordBatch::try_new(schema, columns).map_err(damaged)
    }
}

/// The field with text in place of binary values, at any depth.
fn as_text(field: &Field) -> Field {
    let inner = |field: &FieldRef| Arc::new(as_text(field));
    field.clone().with_data_type(match field.data_type() {
        DataType::Binary => DataType::Utf8,
        DataType::LargeBinary => DataType::LargeUtf8,
        DataType::BinaryView => DataType::Utf8View,
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    })
}

fn parquet_metadata(source: &Source) -> Result<ArrowReaderMetadata> {
    ArrowReaderMetadata::load(&source.file()?, Default::default()).map_err(damaged)
}

/// Each thread decodes its own columns, so memory doesn't depend on the size of a row group.
fn read_parquet(source: &Source, progress: Progress) -> Result<Batches> {
    let metadata = parquet_metadata(source)?;
    let schema = metadata.schema().clone();
    let rows = metadata.metadata().file_metadata().num_rows().max(1);
    let bytes = metadata
        .metadata()
        .row_groups()
        .iter()
        .map(|group| group.total_byte_size())
        .fold(0, i64::saturating_add);
    let batch_rows = (BATCH_BYTES / (bytes / rows).max(1)).clamp(1, 32_768) as usize;

    let columns = schema.fields().len();
    let readers = threads().min(columns);
    let parts = (0..readers).map(|first| {
        let mask = ProjectionMask::roots(metadata.parquet_schema(), (first..columns).step_by(readers));
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(source.file()?, metadata.clone());
        read_ahead(builder.with_projection(mask).with_batch_size(batch_rows).build().map_err(damaged)?)
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let bytes_a_row = source.size() as f64 / rows as f64;
    Ok(Box::new(std::iter::from_fn(move || {
        let parts: Vec<_> = parts.iter().filter_map(|part| part.recv().ok()).collect();
        (!parts.is_empty()).then(|| {
            let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
            if parts.len() < readers {
                return Err(damaged("its columns differ in length"));
            }
            progress.add((parts[0].num_rows() as f64 * bytes_a_row) as u64);
            let columns =
                (0..columns).map(|index| Arc::clone(parts[index % readers].column(index / readers)));
            RecordBatch::try_new(schema.clone(), columns.collect()).map_err(damaged)
        })
    })))
}

/// Runs a reader on a thread of its own, one batch ahead of the caller.
fn read_ahead(
    mut reader: impl Iterator<Item = std::result::Result<RecordBatch, ArrowError>> + Send + 'static,
) -> Result<Receiver<Result<RecordBatch>>> {
    let (sender, receiver) = sync_channel(1);
    thread::Builder::new().spawn(move || {
        while let Some(batch) = guarded(|| reader.next().transpose().map_err(damaged)).transpose() {
            let failed = batch.is_err();
            if sender.send(batch).is_err() || failed {
                break;
            }
        }
    })?;
    Ok(receiver)
}

/// The Parquet and Arrow readers panic on some damaged files, which must not pass for the file's end.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(damaged("its decoder gave up")))
}

fn damaged(cause: impl std::fmt::Display) -> InputError {
    InputError::new(format!("the file can't be read, and may be damaged or cut short: {cause}"))
}
