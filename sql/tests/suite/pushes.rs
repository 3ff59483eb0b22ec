//! Pushes of views and dynamic tables. Those of tables are tested with the connectors.

use firndb_sql::Connection;
use firndb_sql::transfers::Control;
use firndb_sql::transfers::push::PushOptions;
use tempfile::TempDir;

use crate::support::{prepared, run};

const ORDERS: &str = "CREATE TABLE orders (id INT, shop TEXT, amount INT);
    INSERT INTO orders VALUES (1, 'a', 10), (2, 'a', 20), (3, 'b', 5);";
const CHANGES: &str = "UPDATE orders SET amount = 11 WHERE id = 1; DELETE FROM orders WHERE id = 3;
    INSERT INTO orders VALUES (4, 'c', 1)";

/// Pushes `V`, and gives the count of rows that were written and the target's rows.
fn push(
    connection: &Connection,
    folder: &TempDir,
    key: &[&str],
    resync: bool,
) -> firndb::Result<(u64, String)> {
    let (file, mut options) = (folder.path().join("out.db"), PushOptions::default());
    (options.key, options.resync) = (key.iter().map(|name| name.to_string()).collect(), resync);
    let pushed =
        connection.push("v", &format!("sqlite:{}", file.display()), &options, &Control::default())?;
    let query = "SELECT group_concat(shop || ' ' || amount, ', ' ORDER BY shop, amount) FROM v";
    Ok((
        pushed.rows,
        rusqlite::Connection::open(file).unwrap().query_row(query, [], |row| row.get(0)).unwrap(),
    ))
}

#[test]
fn a_view_of_groups_is_pushed_with_or_without_a_key() {
    for key in [&["shop"][..], &[]] {
        let view = "CREATE VIEW v AS SELECT shop, SUM(amount) AS amount FROM orders GROUP BY shop";
        let ((_folder, _database, mut connection), out) =
            (prepared(&format!("{ORDERS} {view}")), TempDir::new().unwrap());
        assert_eq!(push(&connection, &out, key, false).unwrap(), (2, "a 30, b 5".into()));
        run(&mut connection, CHANGES);
        assert_eq!(push(&connection, &out, key, false).unwrap(), (3, "a 31, c 1".into()));
        assert_eq!(push(&connection, &out, key, false).unwrap().0, 0);
        assert_eq!(push(&connection, &out, key, true).unwrap().0, 0);
    }
}

#[test]
fn a_view_that_is_replaced_or_loses_its_table_needs_a_resync() {
    let view = "CREATE OR REPLACE VIEW v AS SELECT shop, amount FROM orders";
    let ((_folder, _database, mut connection), out) =
        (prepared(&format!("{ORDERS} {view}")), TempDir::new().unwrap());
    push(&connection, &out, &[], false).unwrap();
    for (script, rows) in [
        (format!("{view} WHERE amount > 5"), "a 10, a 20"),
        ("CREATE OR REPLACE TABLE orders AS SELECT * FROM orders WHERE id > 1".to_owned(), "a 20"),
    ] {
        run(&mut connection, &script);
        let error = push(&connection, &out, &[], false).unwrap_err().to_string();
        assert!(error.contains("--resync"), "{error}");
        assert_eq!(push(&connection, &out, &[], true).unwrap().1, rows);
    }
    run(&mut connection, "UPDATE orders SET amount = 6");
    assert_eq!(push(&connection, &out, &[], false).unwrap(), (2, "a 6, b 6".into()));
}

#[test]
fn a_view_keeps_the_time_zone_of_its_first_push() {
    let script =
        "CREATE TABLE times (moment TIMESTAMP_LTZ); INSERT INTO times VALUES ('2026-01-01 00:00:00 +00:00');
        CREATE VIEW v AS SELECT 'hour' AS shop, HOUR(moment) AS amount FROM times;
        ALTER SESSION SET TIMEZONE = 'Asia/Tokyo'";
    let ((_folder, _database, mut connection), out) = (prepared(script), TempDir::new().unwrap());
    assert_eq!(push(&connection, &out, &[], false).unwrap(), (1, "hour 9".into()));
    run(&mut connection, "ALTER SESSION SET TIMEZONE = 'UTC'");
    assert_eq!(push(&connection, &out, &[], true).unwrap(), (0, "hour 9".into()));
}

#[test]
fn a_dynamic_table_is_pushed_as_it_is_refreshed() {
    let table = "CREATE DYNAMIC TABLE v TARGET_LAG = '1 minute' WAREHOUSE = w
        AS SELECT shop, SUM(amount) AS amount FROM orders GROUP BY shop";
    let ((_folder, _database, mut connection), out) =
        (prepared(&format!("{ORDERS} {table}")), TempDir::new().unwrap());
    assert_eq!(push(&connection, &out, &["shop"], false).unwrap(), (2, "a 30, b 5".into()));
    run(&mut connection, &format!("{CHANGES}; ALTER DYNAMIC TABLE v REFRESH"));
    assert_eq!(push(&connection, &out, &["shop"], false).unwrap().1, "a 31, c 1");
}

#[test]
fn the_clone_of_a_schema_has_no_push_and_no_stream_of_one() {
    let view = "CREATE VIEW v AS SELECT shop, amount FROM orders";
    let ((_folder, database, mut connection), out) =
        (prepared(&format!("{ORDERS} {view}")), TempDir::new().unwrap());
    push(&connection, &out, &[], false).unwrap();
    run(&mut connection, "CREATE SCHEMA copy CLONE public");
    let now = database.snapshot().unwrap();
    assert_eq!((now.objects(firndb::ObjectKind::Push).len(), now.streams().len()), (1, 1));
}
