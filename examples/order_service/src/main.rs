//! `order-service FOLDER LEDGER` serves on a port of this machine, which it prints.

use anyhow::{Context, Result};
use order_service::ledger::Ledger;
use order_service::orders::Orders;
use order_service::server;

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (folder, ledger) =
        arguments.next().zip(arguments.next()).context("usage: order-service FOLDER LEDGER")?;
    let orders = Orders::open(firndb::Database::open(folder)?)?;
    let ledger = Ledger::open(rusqlite::Connection::open(ledger)?)?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    server::run(listener, orders, ledger).await
}
