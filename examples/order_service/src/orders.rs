//! The orders, and the rules that every change to them keeps.

use std::fmt;
use std::time::Duration;

use firndb::arrow_array::cast::AsArray;
use firndb::arrow_array::types::Int64Type;
use firndb::arrow_schema::{Field, Schema};
use firndb::{Database, Filter, StreamOptions, TableOptions, Transaction, WriteOptions, column, structs};
use serde::{Deserialize, Serialize};

/// The stream of the events that the ledger has yet to get.
pub const OUTBOX: &str = "outbox";

/// A request that can't commit in this time is refused, so that its client can try again.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a client asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewOrder {
    /// The client's own name for the order. It is a unique key, so a request that is sent twice places one order.
    pub reference: String,
    /// Who pays.
    pub customer: String,
    /// The price.
    pub cents: i64,
}

/// A row of `orders`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// The primary key, which Firn numbers.
    pub id: i64,
    /// The client's name for it.
    pub reference: String,
    /// Who pays.
    pub customer: String,
    /// The price.
    pub cents: i64,
    /// Whether it has been called off.
    pub is_cancelled: bool,
}

/// A row of `events`: a change of what a customer owes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// The order.
    pub order: i64,
    /// Its customer.
    pub customer: String,
    /// What the customer owes more, or less.
    pub cents: i64,
}

/// Why a request changed nothing.
#[derive(Debug)]
pub enum Refusal {
    /// An order has that reference.
    AlreadyPlaced,
    /// No open order has that ID.
    NotOpen,
    /// The store failed.
    Store(firndb::Error),
}

impl From<firndb::Error> for Refusal {
    fn from(error: firndb::Error) -> Self {
        if error.violated_key() == Some("unique_reference") {
            Self::AlreadyPlaced
        } else {
            Self::Store(error)
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AlreadyPlaced => f.write_str("an order has that reference already"),
            Self::NotOpen => f.write_str("no open order has that ID"),
            Self::Store(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Refusal {}

/// The store. Its calls block, and any number of threads and processes may make them.
#[derive(Clone)]
pub struct Orders {
    /// The database.
    pub db: Database,
}

impl Orders {
    /// Creates the tables, unless they are there.
    pub fn open(db: Database) -> firndb::Result<Self> {
        db.write(|tx| if tx.find("orders")?.is_some() { Ok(()) } else { create_tables(tx) })?;
        Ok(Self { db })
    }

    /// Places an order, and gives its ID once that is durable.
    pub fn place(&self, new: &NewOrder) -> Result<i64, Refusal> {
        self.write(|tx| {
            let row = structs::to_batch(&tx.table("orders")?, &[new])?;
            let id =
                tx.append_returning("orders", [row], &["id"])?["id"].as_primitive::<Int64Type>().value(0);
            announce(tx, Event { order: id, customer: new.customer.clone(), cents: new.cents }).map(|()| id)
        })
    }

    /// Calls an order off. Of two requests at once, one conflicts, runs again, and finds the order cancelled.
    pub fn cancel(&self, id: i64) -> Result<(), Refusal> {
        self.write(|tx| {
            let order = structs::from_row::<Order>(tx.get("orders", id)?)?;
            let order = order.filter(|order| !order.is_cancelled).ok_or(Refusal::NotOpen)?;
            let cancelled =
                structs::to_batch(&tx.table("orders")?, &[Order { is_cancelled: true, ..order.clone() }]);
            tx.merge("orders", &["id"], [cancelled])?;
            announce(tx, Event { order: id, customer: order.customer, cents: -order.cents })
        })
    }

    /// The order with a client's reference.
    pub fn find(&self, reference: &str) -> firndb::Result<Option<Order>> {
        structs::from_row(self.db.snapshot()?.get_by("orders", &["reference"], reference)?)
    }

    /// A customer's latest orders, newest first.
    pub fn latest(&self, customer: &str, most: usize) -> firndb::Result<Vec<Order>> {
        let theirs = self.db.snapshot()?.scan("orders")?.filter(Filter::eq("customer", customer))?;
        structs::from_batches(theirs.order_by(&["customer", "id"])?.reversed().limit(most))
    }

    fn write<T>(&self, work: impl FnMut(&mut Transaction) -> Result<T, Refusal>) -> Result<T, Refusal> {
        self.db.write_with(&WriteOptions::default().timeout(PATIENCE), work).map(|(outcome, _)| outcome)
    }
}

fn create_tables(tx: &mut Transaction) -> firndb::Result<()> {
    let mut fields: Vec<Field> =
        structs::schema::<Order>()?.fields().iter().map(|field| Field::clone(field)).collect();
    fields[0].metadata_mut().insert(column::IDENTITY.to_owned(), "1,1".to_owned());
    let keys = TableOptions::default()
        .primary_key(&["id"])
        .unique_key(&["reference"])
        .index("by_customer", &["customer", "id"]);
    tx.create_table_with("orders", &Schema::new(fields), keys)?;
    tx.set_default("orders", "is_cancelled", Some(false.into()))?;
    tx.create_table("events", &structs::schema::<Event>()?)?;
    tx.create_stream_with(OUTBOX, "events", StreamOptions::default().append_only(true))
}

fn announce(tx: &mut Transaction, event: Event) -> Result<(), Refusal> {
    let row = structs::to_batch(&tx.table("events")?, &[event])?;
    Ok(tx.append("events", [row]).map(drop)?)
}
