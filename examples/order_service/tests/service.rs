//! The service under racing clients, and under a power cut at every call that it makes to its disk.

#![allow(clippy::unwrap_used, reason = "a helper fails as its test would")]

use std::sync::{Arc, Mutex};

use firndb::testing::cut_power_at_every_call;
use firndb::{Database, Options};
use order_service::ledger::Ledger;
use order_service::orders::{NewOrder, Orders};
use order_service::server;
use rusqlite::Connection;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

fn order(number: i64) -> NewOrder {
    NewOrder { reference: format!("cart-{number}"), customer: "ada".to_owned(), cents: 100 * number }
}

fn owed(orders: &Orders) -> i64 {
    orders
        .latest("ada", usize::MAX)
        .unwrap()
        .iter()
        .filter(|order| !order.is_cancelled)
        .map(|order| order.cents)
        .sum()
}

/// What has left the process.
#[derive(Clone)]
enum Outside {
    Ledger(Arc<Mutex<Ledger>>),
    Confirmed(i64),
}

#[test]
fn a_power_cut_loses_no_order_and_the_ledger_gets_each_event_once() {
    let options = || Options::default().background_maintenance(false);
    let cuts = cut_power_at_every_call(
        options(),
        |disk| Ok(Orders::open(disk.open(options())?).map(drop)?),
        |disk, outside| {
            let ledger = Arc::new(Mutex::new(Ledger::open(Connection::open_in_memory()?)?));
            outside.push(Outside::Ledger(Arc::clone(&ledger)));
            let orders = Orders::open(disk.open(options())?)?;
            for number in 1..=2 {
                orders.place(&order(number))?;
                outside.push(Outside::Confirmed(number));
                ledger.lock().unwrap().catch_up(&orders.db)?;
            }
            orders.cancel(1)?;
            Ok(ledger.lock().unwrap().catch_up(&orders.db)?)
        },
        |db, outside| {
            let orders = Orders::open(db)?;
            for seen in outside {
                match seen {
                    Outside::Confirmed(number) => assert!(orders.find(&order(*number).reference)?.is_some()),
                    Outside::Ledger(ledger) => {
                        let mut ledger = ledger.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
                        ledger.catch_up(&orders.db)?;
                        assert_eq!(ledger.balance("ada")?, owed(&orders));
                    }
                }
            }
            Ok(())
        },
    );
    assert!(cuts > 50, "{cuts}");
}

async fn ask(client: &mut BufReader<TcpStream>, request: Value) -> Value {
    let mut answer = String::new();
    client.write_all(format!("{request}\n").as_bytes()).await.unwrap();
    client.read_line(&mut answer).await.unwrap();
    serde_json::from_str(&answer).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_that_race_place_and_cancel_each_order_once() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Orders::open(Database::open(folder.path().join("orders")).unwrap()).unwrap();
    let ledger = || Ledger::open(Connection::open(folder.path().join("ledger")).unwrap()).unwrap();
    // Two servers share the folder and the ledger, as two processes would.
    let (mut servers, mut clients) = (Vec::new(), Vec::new());
    for _ in 0..2 {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        servers.push(tokio::spawn(server::run(listener, open(), ledger())));
        clients.extend((0..3).map(|_| {
            tokio::spawn(async move {
                let (mut client, mut granted) =
                    (BufReader::new(TcpStream::connect(address).await.unwrap()), 0);
                for number in 1..=20 {
                    let mut answers = vec![ask(&mut client, json!({ "place": order(number) })).await];
                    if number % 2 == 0 {
                        let found = ask(&mut client, json!({ "find": order(number).reference })).await;
                        answers.push(ask(&mut client, json!({ "cancel": found["ok"]["id"] })).await);
                    }
                    granted += answers.iter().filter(|answer| answer.get("ok").is_some()).count();
                }
                granted
            })
        }));
    }
    let mut granted = 0;
    for client in clients {
        granted += client.await.unwrap();
    }
    assert!(servers.iter().all(|server| !server.is_finished()));
    servers.iter().for_each(tokio::task::JoinHandle::abort);
    let (orders, mut ledger) = (open(), ledger());
    ledger.catch_up(&orders.db).unwrap();
    assert_eq!((granted, owed(&orders), ledger.balance("ada").unwrap()), (30, 10_000, 10_000));
    assert!(orders.latest("ada", 5).unwrap().is_sorted_by(|a, b| a.id > b.id));
}
