//! SQLite at its best for this: clustered by the key, mapped into memory, with prepared statements and a synced WAL.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, Row, params};

use crate::orders::{Order, Store, checksum};

const SETUP: &str = "
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = FULL;
    PRAGMA mmap_size = 2000000000;
    PRAGMA cache_size = -1000000;
    CREATE TABLE orders (key TEXT PRIMARY KEY, customer INTEGER NOT NULL, cents INTEGER NOT NULL, note TEXT NOT NULL) WITHOUT ROWID;";
const UPSERT: &str = "INSERT INTO orders VALUES (?1, ?2, ?3, ?4) ON CONFLICT (key) DO UPDATE SET customer = ?2, cents = ?3, note = ?4";

pub struct Sqlite(Connection);

impl Sqlite {
    pub fn load(file: &Path, orders: impl Iterator<Item = Order>) -> Result<Self> {
        let mut sqlite = Self(Connection::open(file)?);
        sqlite.0.execute_batch(SETUP)?;
        sqlite.write(orders)?;
        sqlite.0.execute_batch("PRAGMA journal_mode = WAL")?;
        Ok(sqlite)
    }

    fn write(&mut self, orders: impl Iterator<Item = impl std::borrow::Borrow<Order>>) -> Result<()> {
        let transaction = self.0.transaction()?;
        let mut upsert = transaction.prepare_cached(UPSERT)?;
        for order in orders {
            let Order { key, customer, cents, note } = order.borrow();
            upsert.execute(params![key, customer, cents, note])?;
        }
        drop(upsert);
        Ok(transaction.commit()?)
    }

    /// Runs a query for each order's key. One statement is a transaction by itself.
    fn read(&mut self, query: &str, orders: &[Order]) -> Result<u64> {
        let _transaction = (orders.len() > 1).then(|| self.0.unchecked_transaction()).transpose()?;
        let (mut statement, mut sum) = (self.0.prepare_cached(query)?, 0);
        for order in orders {
            let (mut rows, mut place) = (statement.query([&order.key])?, 1);
            while let Some(row) = rows.next()? {
                sum += checksum_of(row)? * place;
                place += 1;
            }
        }
        Ok(sum)
    }
}

fn checksum_of(row: &Row) -> Result<u64> {
    Ok(checksum(row.get_ref(0)?.as_str()?, row.get(1)?, row.get(2)?, row.get_ref(3)?.as_str()?))
}

impl Store for Sqlite {
    fn get(&mut self, orders: &[Order]) -> Result<u64> {
        self.read("SELECT * FROM orders WHERE key = ?", orders)
    }

    fn ranges(&mut self, orders: &[Order], rows: usize) -> Result<u64> {
        self.read(&format!("SELECT * FROM orders WHERE key >= ? ORDER BY key LIMIT {rows}"), orders)
    }

    fn upsert(&mut self, orders: &[Order]) -> Result<()> {
        self.write(orders.iter())
    }
}
