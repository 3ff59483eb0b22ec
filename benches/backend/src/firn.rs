//! Firn, with its default options.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use firndb::arrow_array::cast::AsArray;
use firndb::arrow_array::types::Int64Type;
use firndb::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use firndb::arrow_schema::{DataType, Field, Schema, SchemaRef};
use firndb::{Database, Filter, TableOptions};

use crate::orders::{Order, Store, checksum};

const BATCH_ROWS: u64 = 1 << 16;

/// Maintenance is taken to be over when it has made no commit for this long.
const QUIET: Duration = Duration::from_millis(60);

pub struct Firn {
    db: Database,
    schema: SchemaRef,
}

impl Firn {
    pub fn load(folder: &Path, rows: u64, is_clustered: bool) -> Result<Self> {
        let columns = [
            ("key", DataType::Utf8),
            ("customer", DataType::Int64),
            ("cents", DataType::Int64),
            ("note", DataType::Utf8),
        ];
        let schema =
            Schema::new(columns.map(|(name, data_type)| Field::new(name, data_type, false)).to_vec());
        let firn = Self { db: Database::open(folder)?, schema: Arc::new(schema) };
        let options = TableOptions::default().primary_key(&["key"]).cluster_by(if is_clustered {
            &["key"]
        } else {
            &[]
        });
        firn.db.write(|tx| {
            tx.create_table_with("orders", &firn.schema, options.clone())?;
            let orders = |start| {
                (start..rows.min(start + BATCH_ROWS)).map(|number| Order::new(number, 0)).collect::<Vec<_>>()
            };
            tx.append(
                "orders",
                (0..rows).step_by(BATCH_ROWS as usize).map(|start| firn.batch(&orders(start))),
            )
        })?;
        firn.db.optimize("orders")?;
        Ok(firn)
    }

    fn batch(&self, orders: &[Order]) -> Result<RecordBatch, firndb::arrow_schema::ArrowError> {
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(orders.iter().map(|order| &order.key))),
            Arc::new(Int64Array::from_iter_values(orders.iter().map(|order| order.customer))),
            Arc::new(Int64Array::from_iter_values(orders.iter().map(|order| order.cents))),
            Arc::new(StringArray::from_iter_values(orders.iter().map(|order| &order.note))),
        ];
        RecordBatch::try_new(Arc::clone(&self.schema), columns)
    }
}

fn checksums(batch: &RecordBatch) -> impl Iterator<Item = u64> {
    let (keys, notes) = (batch.column(0).as_string::<i32>(), batch.column(3).as_string::<i32>());
    let (customers, cents) =
        (batch.column(1).as_primitive::<Int64Type>(), batch.column(2).as_primitive::<Int64Type>());
    (0..batch.num_rows())
        .map(|row| checksum(keys.value(row), customers.value(row), cents.value(row), notes.value(row)))
}

impl Store for Firn {
    fn get(&mut self, orders: &[Order]) -> Result<u64> {
        let now = self.db.snapshot()?;
        orders
            .iter()
            .map(|order| Ok(now.get("orders", &order.key)?.map_or(0, |row| checksums(&row).sum())))
            .sum()
    }

    fn ranges(&mut self, orders: &[Order], rows: usize) -> Result<u64> {
        let (now, mut sum) = (self.db.snapshot()?, 0);
        for order in orders {
            let mut places = 1..;
            for batch in
                now.scan("orders")?.filter(Filter::ge("key", &order.key))?.order_by(&["key"])?.limit(rows)
            {
                sum += checksums(&batch?).zip(&mut places).map(|(sum, place)| sum * place).sum::<u64>();
            }
        }
        Ok(sum)
    }

    fn upsert(&mut self, orders: &[Order]) -> Result<()> {
        Ok(self.db.write(|tx| {
            orders.chunks(1).try_for_each(|one| tx.merge("orders", &["key"], [self.batch(one)]).map(drop))
        })?)
    }

    fn settle(&mut self) -> Result<()> {
        while self.db.wait_for_commit(self.db.snapshot()?.commits(), Some(QUIET))? {}
        Ok(())
    }
}
