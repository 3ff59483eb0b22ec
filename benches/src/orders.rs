//! The data of every benchmark: TPC-H `orders`, with text as plain `Utf8`.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::{cast, interleave_record_batch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use arrow::error::ArrowError;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tpchgen::distribution::Distributions;
use tpchgen::generators::{CustomerGenerator, OrderGenerator};
use tpchgen::text::TextPool;
use tpchgen_arrow::{CustomerArrow, OrderArrow};

pub const TABLE: &str = "orders";
pub const CUSTOMERS: &str = "customers";
pub const STREAM: &str = "changes";
pub const KEY: &str = "o_orderkey";
/// The column that updates change.
pub const CLERK: &str = "o_clerk";

pub const BATCH_ROWS: usize = 1 << 16;

pub type Batch = Result<RecordBatch, ArrowError>;

/// Generates `rows` orders, lazily.
pub fn generate(rows: usize) -> impl Iterator<Item = Batch> {
    let generator = OrderGenerator::new_with_distributions_and_text_pool(
        scale_factor(rows),
        1,
        1,
        Distributions::static_default(),
        text_pool(rows),
    );
    OrderArrow::new(generator).with_batch_size(BATCH_ROWS).map(without_views)
}

/// Generates the customers of `orders` generated orders, who are a tenth as many.
pub fn customers(orders: usize) -> impl Iterator<Item = Batch> {
    let generator = CustomerGenerator::new_with_distributions_and_text_pool(
        scale_factor(orders),
        1,
        1,
        Distributions::static_default(),
        text_pool(orders),
    );
    CustomerArrow::new(generator).with_batch_size(BATCH_ROWS).map(without_views)
}

fn text_pool(orders: usize) -> &'static TextPool {
    // Making the standard's 300 MB of text would be most of the work of a trial run.
    const TRIAL_ROWS: usize = 100_000;
    static TRIAL_TEXT: LazyLock<TextPool> =
        LazyLock::new(|| TextPool::new(1 << 20, Distributions::static_default()));
    if orders < TRIAL_ROWS { &TRIAL_TEXT } else { TextPool::get_or_init_default() }
}

fn scale_factor(orders: usize) -> f64 {
    // The generator rounds down.
    (orders as f64 + 0.5) / f64::from(OrderGenerator::SCALE_BASE)
}

/// Reads a Parquet file of orders, lazily.
pub fn read_parquet(path: &Path) -> Result<impl Iterator<Item = Batch> + use<>> {
    let open = || -> Result<_> {
        Ok(ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?
            .with_batch_size(BATCH_ROWS)
            .build()?)
    };
    Ok(open().with_context(|| format!("can't read {}", path.display()))?.map(without_views))
}

/// Writes `rows` generated orders.
pub fn write_parquet(path: &Path, rows: usize) -> Result<()> {
    write_batches(path, generate(rows))
}

/// Writes a Parquet file.
pub fn write_batches(path: &Path, mut batches: impl Iterator<Item = Batch>) -> Result<()> {
    let first = batches.next().context("there are no rows")??;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(2 * BATCH_ROWS));
    let mut writer = ArrowWriter::try_new(create(path)?, first.schema(), Some(properties.build()))?;
    for batch in [Ok(first)].into_iter().chain(batches) {
        writer.write(&batch?)?;
    }
    writer.close()?;
    Ok(())
}

/// Writes `rows` generated orders, under a header.
pub fn write_csv(path: &Path, rows: usize) -> Result<()> {
    let mut writer = arrow::csv::Writer::new(create(path)?);
    Ok(generate(rows).try_for_each(|batch| writer.write(&batch?))?)
}

fn create(path: &Path) -> Result<File> {
    File::create(path).with_context(|| format!("can't create {}", path.display()))
}

fn without_views(batch: Batch) -> Batch {
    let mut batch = batch?;
    for field in batch.schema().fields().iter().filter(|field| *field.data_type() == DataType::Utf8View) {
        batch = replace(&batch, field.name(), |views| cast(views, &DataType::Utf8))?;
    }
    Ok(batch)
}

fn replace(
    batch: &RecordBatch,
    name: &str,
    new: impl Fn(&ArrayRef) -> Result<ArrayRef, ArrowError>,
) -> Batch {
    let (mut fields, mut columns) = (batch.schema().fields().to_vec(), batch.columns().to_vec());
    let index = batch.schema().index_of(name)?;
    columns[index] = new(&columns[index])?;
    fields[index] = Field::clone(&fields[index]).with_data_type(columns[index].data_type().clone()).into();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
}

/// The same orders, all taken by `clerk`.
pub fn with_clerk(batch: &RecordBatch, clerk: &str) -> Batch {
    replace(batch, CLERK, |old| Ok(Arc::new(StringArray::new_repeated(clerk, old.len()))))
}

fn keys(column: &ArrayRef) -> Result<&Int64Array, ArrowError> {
    column.as_primitive_opt().ok_or_else(|| ArrowError::SchemaError(format!("{KEY} must be an Int64")))
}

/// The same orders under keys that are greater by `shift`.
pub fn with_later_keys(batch: &RecordBatch, shift: i64) -> Batch {
    replace(batch, KEY, |old| Ok(Arc::new(keys(old)?.unary::<_, Int64Type>(|key| key + shift))))
}

/// The same orders under keys of 32 hex digits, which are distinct and in no order.
pub fn with_text_keys(batch: &RecordBatch) -> Batch {
    // Multiplying by an odd number is one-to-one.
    const ODD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    let text = |key: &i64| format!("{:032x}", ODD.wrapping_mul(*key as u128));
    replace(batch, KEY, |old| {
        Ok(Arc::new(StringArray::from_iter_values(keys(old)?.values().iter().map(text))))
    })
}

pub fn count(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}

/// `amount` distinct numbers below `rows`, in an order that is random but the same in every run.
pub fn scattered(rows: usize, amount: usize) -> Vec<usize> {
    rand::seq::index::sample(&mut StdRng::seed_from_u64(1), rows, amount).into_vec()
}

/// The rows at `positions` of `batches` end to end.
pub fn pick(batches: &[RecordBatch], positions: &[usize]) -> Batch {
    let mut starts = vec![0];
    for (index, batch) in batches.iter().enumerate() {
        starts.push(starts[index] + batch.num_rows());
    }
    let locate = |&position: &usize| {
        let batch = starts.partition_point(|&start| start <= position) - 1;
        (batch, position - starts[batch])
    };
    let places: Vec<_> = positions.iter().map(locate).collect();
    interleave_record_batch(&batches.iter().collect::<Vec<_>>(), &places)
}
