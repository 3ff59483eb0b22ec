//! The stored database with a real object of every kind in format version 2 keeps working. `FIRN_REWRITE_FIXTURE=1` writes it again.

mod generate;
#[path = "../../../../connectors/tests/support/postgres.rs"]
mod server;

use std::sync::Once;

use firndb::layer::definitions::{self, Pull, Push, TransferProgress};
use firndb::{Database, ObjectKind};
use firndb_sql::Connection;
use firndb_sql::transfers::Control;
use firndb_sql::transfers::pull::{self, PullOptions};
use firndb_sql::transfers::push::PushOptions;

use crate::released::{Shop, is_rewrite_wanted};
use server::TestServer;

const NAME: &str = "v2-every-kind";
const PULL: &str = "shop.sales.catalogue";
const PUSH: &str = "shop.sales.outbound";
/// The table in PostgreSQL that is pulled.
const SOURCE: &str =
    "create table products (id int primary key, price int); insert into products values (1, 2), (2, 3)";

fn open() -> Shop {
    static REWRITE: Once = Once::new();
    if is_rewrite_wanted() {
        REWRITE.call_once(generate::write_fixture);
    }
    Shop::open(NAME)
}

/// Runs the pull, and gives its count of rows.
fn pull(database: &Database, server: &TestServer, resync: bool) -> firndb::Result<u64> {
    let mut options = PullOptions::default();
    (options.name, options.into, options.resync) = (Some(PULL.into()), Some("shop.sales".into()), resync);
    options.tables = vec!["products".to_owned()];
    Ok(pull::pull(database, &server.url("postgres"), &options, &Control::default())?.rows)
}

/// Runs the push, and gives its count of rows.
fn push(sql: &Connection, server: &TestServer, resync: bool) -> firndb::Result<u64> {
    let mut options = PushOptions::default();
    (options.name, options.key, options.resync) = (Some(PUSH.into()), vec!["id".to_owned()], resync);
    options.target_table = Some("sent".to_owned());
    Ok(sql.push("shop.sales.orders", &server.url("postgres"), &options, &Control::default())?.rows)
}

#[test]
fn keys_indexes_and_counters_go_on() {
    let mut shop = open();
    let claim = |batch| {
        shop.database.write(|transaction| transaction.claim_batch("shop.sales.audit", "writer", batch))
    };
    assert_eq!([7, 8].map(|batch| claim(batch).unwrap()), [false, true]);
    shop.run("insert into users (mail, age) values ('cy@example.com', 36)");
    assert_eq!(shop.run("select id from users where age = 36 order by 1"), "5, 9");
    for repeated in ["(5, 'di@example.com', 1)", "(1, 'bo@example.com', 1)"] {
        let error =
            shop.connection.execute(&format!("insert into users values {repeated}"), &[]).unwrap_err();
        assert_eq!(error.code(), "200001", "{error}");
    }
    assert_eq!(
        shop.run("insert into visits values (0, 'z'); optimize visits; select page from visits"),
        "z, a, b, c"
    );
    shop.verify();
}

#[test]
fn routines_and_tasks_run() {
    let mut shop = open();
    assert_eq!(shop.run("select sum(amount), twice(2) from doubled"), "122.50 4.00");
    assert_eq!(shop.run("select * from table(older(30))"), "ada@example.com");
    assert_eq!(shop.run("call note('called')"), "1");
    shop.run("execute task nightly");
    assert_eq!(
        shop.run("select note, count(*) from audit group by 1 order by 1"),
        "called 1, configured 2, tidied 2"
    );
    assert_eq!(shop.run("select count(*) > 0 from events"), "true");
    shop.verify();
}

#[test]
fn files_load_once_and_the_dynamic_table_follows() {
    let mut shop = open();
    shop.put("more", "4,1\n", "@landing/copied");
    shop.put("more", "5,2\n", "@landing/piped");
    shop.put("more", r#"{"kind": "view"}"#, "@landing/clicks");
    shop.run(
        "copy into orders from @landing/copied; alter pipe loader refresh; alter external table clicks refresh;
         alter external table lake refresh; alter dynamic table totals refresh",
    );
    assert_eq!(shop.run("select * from totals order by 1"), "0 21.00, 1 43.25");
    assert_eq!(shop.run("select kind, n from clicks, lake order by 1"), "click 7, view 7");
    shop.verify();
}

#[test]
fn every_stream_has_its_changes_and_is_consumed() {
    let mut shop = open();
    for (stream, summary, pending) in [
        (
            "reading_changes",
            "count(*), sum(level), count_if(place = 'the meter on the north wall of room ' || (id % 7))",
            "4000 39982000 4000",
        ),
        ("order_arrivals", "count(*), sum(amount)", "3 60.75"),
        ("doubled_changes", "count(*), sum(amount)", "3 122.50"),
        ("new_totals", "count(*), sum(total)", "2 60.75"),
        ("landed", "count_if(relative_path like '%first')", "3"),
        ("new_clicks", "max(kind)", "click"),
    ] {
        shop.run(&format!("create or replace table taken as select * from {stream}"));
        assert_eq!(shop.run(&format!("select {summary} from taken")), pending, "{stream}");
        assert_eq!(shop.run(&format!("select count(*) from {stream}")), "0", "{stream}");
    }
    assert_eq!(shop.run("update readings set level = 0; select count(*) from reading_changes"), "4000");
    assert_eq!(shop.run("select sum(level) from readings_copy"), "39982000");
    shop.verify();
}

#[test]
fn the_pull_and_the_push_go_on_with_another_server() {
    let (mut shop, Some(server)) = (open(), TestServer::start()) else { return };
    assert_eq!(shop.run("select * from products order by 1"), "1 2, 2 4");
    assert_eq!(shop.run("select amount from outbound_stream order by 1"), "10.50, 11.00");
    // The stored port was the generator's, and may be another program's by now.
    let moved = |url: &str| {
        let (start, rest) = url.rsplit_once(':').unwrap();
        format!("{start}:{}/{}", server.port(), rest.split_once('/').unwrap().1)
    };
    let repointed = shop.database.write(|transaction| {
        let (pull, push) =
            (transaction.object(ObjectKind::Pull, PULL)?, transaction.object(ObjectKind::Push, PUSH)?);
        for transfer in [&pull, &push] {
            assert_eq!(definitions::attached::<TransferProgress>(transfer)?.unwrap().rows, 3);
        }
        let (source, target) = (definitions::read::<Pull>(&pull)?, definitions::read::<Push>(&push)?);
        definitions::replace(transaction, &pull, &Pull { url: moved(&source.url), ..source })?;
        definitions::replace(transaction, &push, &Push { url: moved(&target.url), ..target })
    });
    repointed.unwrap();

    let mut client = server.client("postgres");
    client.batch_execute(SOURCE).unwrap();
    for refusal in [pull(&shop.database, &server, false), push(&shop.connection, &server, false)] {
        assert!(refusal.as_ref().is_err_and(|error| error.to_string().contains("--resync")), "{refusal:?}");
    }
    pull(&shop.database, &server, true).unwrap();
    push(&shop.connection, &server, true).unwrap();
    client.batch_execute("insert into products values (3, 9)").unwrap();
    shop.run("delete from orders where id = 2");
    assert_eq!(pull(&shop.database, &server, false).unwrap(), 1);
    assert_eq!(push(&shop.connection, &server, false).unwrap(), 1);
    assert_eq!(shop.run("select * from products order by 1"), "1 2, 2 3, 3 9");
    let sent = client.query_one(r#"select sum("AMOUNT")::text from sent"#, &[]).unwrap();
    assert_eq!(sent.get::<_, &str>(0), "41.25");
    shop.verify();
}
