//! redb, with a cache that holds all of its file.

use std::borrow::Borrow;
use std::path::Path;

use anyhow::Result;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use crate::orders::{Order, Store, checksum};

const ORDERS: TableDefinition<&str, (i64, i64, &str)> = TableDefinition::new("orders");

pub struct Redb(Database);

impl Redb {
    pub fn load(file: &Path, orders: impl Iterator<Item = Order>) -> Result<Self> {
        let redb = Self(Database::builder().set_cache_size(4 << 30).create(file)?);
        redb.write(orders).map(|()| redb)
    }

    fn write(&self, orders: impl Iterator<Item = impl Borrow<Order>>) -> Result<()> {
        let transaction = self.0.begin_write()?;
        let mut table = transaction.open_table(ORDERS)?;
        for order in orders {
            let Order { key, customer, cents, note } = order.borrow();
            table.insert(key.as_str(), (*customer, *cents, note.as_str()))?;
        }
        drop(table);
        Ok(transaction.commit()?)
    }
}

fn checksum_of(key: &str, (customer, cents, note): (i64, i64, &str)) -> u64 {
    checksum(key, customer, cents, note)
}

impl Store for Redb {
    fn get(&mut self, orders: &[Order]) -> Result<u64> {
        let table = self.0.begin_read()?.open_table(ORDERS)?;
        let get = |order: &Order| {
            Ok(table.get(order.key.as_str())?.map_or(0, |row| checksum_of(&order.key, row.value())))
        };
        orders.iter().map(get).sum()
    }

    fn ranges(&mut self, orders: &[Order], rows: usize) -> Result<u64> {
        let (table, mut sum) = (self.0.begin_read()?.open_table(ORDERS)?, 0);
        for order in orders {
            for (row, place) in table.range(order.key.as_str()..)?.take(rows).zip(1..) {
                let (key, values) = row?;
                sum += checksum_of(key.value(), values.value()) * place;
            }
        }
        Ok(sum)
    }

    fn upsert(&mut self, orders: &[Order]) -> Result<()> {
        self.write(orders.iter())
    }
}
