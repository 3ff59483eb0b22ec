//! The other store: what each customer owes, in SQLite.
//!
//! Adding an event twice would give a wrong sum, and so would missing one. The stream's token is saved in the transaction that
//! has the events, and only then acknowledged. After a crash between the two, acknowledging it again skips those events.

use anyhow::Result;
use firndb::{Database, structs};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use crate::orders::{Event, OUTBOX};

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS balances (customer TEXT PRIMARY KEY, cents INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS position (stream TEXT PRIMARY KEY, token TEXT NOT NULL);";

/// A connection to the ledger.
pub struct Ledger(Connection);

impl Ledger {
    /// Creates the tables, unless they are there.
    pub fn open(connection: Connection) -> Result<Self> {
        connection.execute_batch(TABLES)?;
        Ok(Self(connection))
    }

    /// Adds the events that wait in the outbox. SQLite's write lock keeps two processes from doing so at once.
    pub fn catch_up(&mut self, db: &Database) -> Result<()> {
        let ledger = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let saved: Option<String> =
            ledger.query_row("SELECT token FROM position", [], |row| row.get(0)).optional()?;
        if let Some(saved) = saved {
            db.acknowledge(&saved.parse()?)?;
        }
        let changes = db.snapshot()?.read_stream(OUTBOX)?;
        let token = changes.token();
        for batch in changes {
            for Event { customer, cents, .. } in structs::from_batches([batch])? {
                let add = "INSERT INTO balances VALUES (?1, ?2) ON CONFLICT (customer) DO UPDATE SET cents = cents + ?2";
                ledger.execute(add, (customer, cents))?;
            }
        }
        ledger.execute("INSERT OR REPLACE INTO position VALUES (?, ?)", (OUTBOX, token.to_string()))?;
        ledger.commit()?;
        Ok(db.acknowledge(&token)?)
    }

    /// What a customer owes.
    pub fn balance(&self, customer: &str) -> Result<i64> {
        Ok(self.0.query_row(
            "SELECT coalesce(sum(cents), 0) FROM balances WHERE customer = ?",
            [customer],
            |row| row.get(0),
        )?)
    }
}
