//! Requests and answers as lines of JSON, such as `{"cancel": 7}`. Firn's calls block, so they run on tokio's threads for that.

use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_blocking;

use crate::ledger::Ledger;
use crate::orders::{NewOrder, OUTBOX, Orders};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Place(NewOrder),
    Cancel(i64),
    Find(String),
    Latest(String),
}

/// Serves clients and feeds the ledger, until either fails or the future is dropped.
pub async fn run(listener: TcpListener, orders: Orders, mut ledger: Ledger) -> Result<()> {
    // The feeder's wait for data is cancelled once this future no longer holds `running`.
    let running = Arc::new(());
    let (watched, db) = (Arc::downgrade(&running), orders.db.clone());
    let mut feed = move || -> Result<()> {
        loop {
            ledger.catch_up(&db)?;
            db.wait_for_data(OUTBOX, None)?;
        }
    };
    let mut feeder =
        spawn_blocking(move || firndb::cancellable(move || watched.strong_count() == 0, &mut feed));
    loop {
        tokio::select! {
            client = listener.accept() => drop(tokio::spawn(serve(client?.0, orders.clone()))),
            stopped = &mut feeder => return stopped?,
        }
    }
}

async fn serve(client: TcpStream, orders: Orders) -> Result<()> {
    let (reader, mut writer) = client.into_split();
    let mut lines = BufReader::new(reader).lines();
    while let Some(line) = lines.next_line().await? {
        let orders = orders.clone();
        let answer = spawn_blocking(move || answer(&orders, &line)).await?;
        let answer =
            answer.map_or_else(|error| json!({ "error": error.to_string() }), |value| json!({ "ok": value }));
        writer.write_all(format!("{answer}\n").as_bytes()).await?;
    }
    Ok(())
}

fn answer(orders: &Orders, line: &str) -> Result<Value> {
    Ok(match serde_json::from_str(line)? {
        Request::Place(new) => json!(orders.place(&new)?),
        Request::Cancel(id) => json!(orders.cancel(id)?),
        Request::Find(reference) => json!(orders.find(&reference)?),
        Request::Latest(customer) => json!(orders.latest(&customer, 20)?),
    })
}
