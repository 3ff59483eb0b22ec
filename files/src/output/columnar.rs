//! Parquet and Arrow, which keep the columns' types.

use std::fs::File;
use std::io::{self, BufWriter};
use std::sync::Arc;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use super::Encoder;

/// A row group is held in memory until it is written.
const ROW_GROUP_BYTES: usize = 64 << 20;

pub(super) fn parquet(file: File, schema: SchemaRef) -> Result<ArrowWriter<File>> {
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    ArrowWriter::try_new(file, schema, Some(properties.build())).map_err(parquet_cause)
}

impl Encoder for ArrowWriter<File> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        ArrowWriter::write(self, batch).map_err(parquet_cause)?;
        if self.memory_size() >= ROW_GROUP_BYTES {
            ArrowWriter::flush(self).map_err(parquet_cause)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        ArrowWriter::finish(self).map(drop).map_err(parquet_cause)
    }
}

pub(super) fn arrow_stream(file: File, schema: &Schema) -> Result<StreamWriter<BufWriter<File>>> {
    StreamWriter::try_new_buffered(file, schema).map_err(arrow_cause)
}

impl Encoder for StreamWriter<BufWriter<File>> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        StreamWriter::write(self, batch).map_err(arrow_cause)
    }

    fn flush(&mut self) -> Result<()> {
        StreamWriter::flush(self).map_err(arrow_cause)
    }

    fn finish(&mut self) -> Result<()> {
        StreamWriter::finish(self).map_err(arrow_cause)?;
        Encoder::flush(self)
    }
}

pub(super) struct ArrowFile {
    writer: FileWriter<BufWriter<File>>,
    schema: SchemaRef,
}

impl ArrowFile {
    pub fn new(file: File, schema: &Schema) -> Result<Self> {
        // An Arrow file has one dictionary a column, and each batch may come with its own.
        let fields = schema.fields().iter().map(|field| match field.data_type() {
            DataType::Dictionary(_, values) => Field::clone(field).with_data_type((**values).clone()),
            _ => Field::clone(field),
        });
        let schema =
            Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone()));
        Ok(Self { writer: FileWriter::try_new_buffered(file, &schema).map_err(arrow_cause)?, schema })
    }
}

impl Encoder for ArrowFile {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns =
            batch.columns().iter().zip(self.schema.fields()).map(|(array, to)| cast(array, to.data_type()));
        let batch = RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_, _>>()?)?;
        self.writer.write(&batch).map_err(arrow_cause)
    }

    fn finish(&mut self) -> Result<()> {
        self.writer.finish().and_then(|()| self.writer.flush()).map_err(arrow_cause)
    }
}

/// Unwraps an I/O error, so that a full disk or a closed pipe reads the same in every format.
fn arrow_cause(error: ArrowError) -> anyhow::Error {
    match error {
        ArrowError::IoError(_, cause) => cause.into(),
        other => anyhow::anyhow!("{other}"),
    }
}

fn parquet_cause(error: ParquetError) -> anyhow::Error {
    match error {
        ParquetError::External(cause) => {
            cause.downcast::<io::Error>().map_or_else(anyhow::Error::from_boxed, |cause| (*cause).into())
        }
        other => other.into(),
    }
}
