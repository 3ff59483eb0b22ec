//! Reads by key and in a key's order cost the rows that they give, and give what a table without indexes does.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use firndb::TableOptions;
use firndb_sql::Connection;
use tempfile::TempDir;

use crate::support::{open, prepared, run, text};

/// `t` and its `twin` without indexes. No column is in order, and each has some rows in the log and some deleted.
fn tables(rows: u64) -> TempDir {
    let rows_of = |first: u64, count: u64| {
        format!(
            "select n * 7919 % 1000003, md5(n::text), n * 104729 % 1000003, n % 50, iff(n % 997 = 0, null, n * 611953 % 1000003),
               md5(n || 'x') from (select seq8() + {first} as n from table(generator(rowcount => {count})))"
        )
    };
    let (folder, database, mut connection) = prepared(&format!(
        "create hybrid table t (id int primary key, tag text unique, price number(12, 2) unique, shop int, score int, note text,
           index by_score (score), index by_shop (shop, tag));
         insert into t {}",
        rows_of(0, rows)
    ));
    database.maintain().unwrap();
    let rest = format!("insert into t {}; delete from t where id % 101 = 0", rows_of(rows, 20));
    run(&mut connection, &format!("{rest}; create table twin as select * from t"));
    folder
}

/// A statement's result and the bytes that it read, on a new handle. Its writes are rolled back.
fn cost(folder: &TempDir, sql: &str, parameters: &[ScalarValue]) -> (String, u64) {
    let database = open(folder);
    let mut connection = Connection::new(&database).unwrap();
    run(&mut connection, "begin");
    let before = database.io_stats().bytes_read;
    let rows = text(connection.execute(sql, parameters).unwrap_or_else(|error| panic!("{sql}: {error}")));
    (rows, database.io_stats().bytes_read - before)
}

#[test]
fn reads_by_key_and_in_order_read_little() {
    let (folder, mut costly) = (tables(100_000), Vec::new());
    let mut check = |sql: &str, parameters: &[ScalarValue]| {
        // The first read in an order may build its index.
        cost(&folder, &sql.replace("{}", "t"), parameters);
        let [(found, bytes), (expected, whole)] =
            ["t", "twin"].map(|table| cost(&folder, &sql.replace("{}", table), parameters));
        assert!(!found.is_empty() && found == expected, "{sql} gives {found}, not {expected}");
        costly.extend((bytes > whole / 2).then(|| format!("{bytes} of {whole} bytes: {sql}")));
    };
    for condition in [
        "id = 7919",
        "id = '7919'",
        "id = 7919.0",
        "id = 7919::float",
        "id::number(30, 4) = 7919",
        "id in (7919, 0.5)",
        "id in (7919, 0.5, 1e30, -1, -2, null)",
        "price = 104729",
        "price in (104729, 0.001, 7, 1e20)",
        "tag = md5('1')",
        "score = 611953",
    ] {
        check(&format!("select shop from {{}} where {condition}"), &[]);
    }
    check("update {} set shop = 0 where tag = md5('1')", &[]);
    check("delete from {} where price in (104729, 0.001)", &[]);
    for parameter in
        [7919_i32.into(), 7919.0.into(), "7919".into(), ScalarValue::Decimal128(Some(79190), 20, 1)]
    {
        check("select shop from {} where id = ?", &[parameter]);
    }
    check("select shop from (select md5(column1) m from values ('1')) s join {} on tag = m", &[]);
    check("select note from {} order by tag desc limit 2 offset 1", &[]);
    check("select note from {} where shop = 7 order by tag limit 2", &[]);
    assert!(costly.is_empty(), "{costly:#?}");
}

#[test]
fn a_filter_under_a_cast_keeps_its_meaning() {
    let (_folder, _, mut connection) =
        prepared("create table t (k int unique); insert into t values (1), (2), (null), (9007199254740993)");
    for condition in [
        "k = 1.5",
        "k <> 1.5",
        "k > 1.5",
        "k not in (1, 1.5, 2.5, 3.5)",
        "k not in (1.5, 2.5, 3.5, null)",
        "not (k = 0.5 or k = 2)",
        "k >= 2::float",
        "k = 9007199254740992::float",
        "k <> 'nan'::float",
        "k < 'nan'::float",
    ] {
        let expected = run(&mut connection, &format!("select sum(iff({condition}, 1, 0)) from t"));
        assert_eq!(
            run(&mut connection, &format!("select count(*) from t where {condition}")),
            expected,
            "{condition}"
        );
    }
}

#[test]
fn an_ordered_scan_gives_what_a_sort_gives() {
    let folder = tables(6000);
    let mut connection = Connection::new(&open(&folder)).unwrap();
    for (query, order) in [
        ("select * from {} order by id limit 5", Some("[ID], first=5")),
        ("select * from {} order by id desc nulls last limit 5 offset 7", Some("[ID] DESC, first=12")),
        ("select price p from {} where price > 500 order by p limit 5", Some("[PRICE], first=5")),
        ("select id from {} where shop < 3 order by tag limit 5", Some("[TAG], first=5")),
        ("select score from {} order by score desc limit 12", Some("[SCORE] DESC, first=12")),
        ("select id from {} order by shop desc, tag desc limit 5", Some("[SHOP, TAG] DESC, first=5")),
        ("select id from {} where shop = 7 order by tag limit 5", Some("[SHOP, TAG], first=5")),
        ("select id from {} at (version => 1) order by id limit 5", Some("[ID], first=5")),
        ("select score from {} order by score nulls first limit 12", None),
        ("select score from {} order by score desc nulls last limit 12", None),
        ("select id from {} order by shop, tag desc limit 5", None),
        ("select id from {} order by shop, id limit 5", None),
        ("select id from {} where id % 7 = 3 order by id limit 5", None),
        ("select id from {} order by -id limit 5", None),
        ("select id from {} order by id::text limit 5", None),
        ("select id from {} order by id::variant limit 5", None),
        ("select id, count(*) over () from {} order by id limit 5", None),
    ] {
        let own = query.replace("{}", "t");
        let plan = run(&mut connection, &format!("explain {own}"));
        assert_eq!(
            plan.contains(&format!("order={}", order.unwrap_or(""))),
            order.is_some(),
            "{query}: {plan}"
        );
        let twin = query.replace("{} at", "(select id + 0 as id from t at").replace("1) order", "1)) order");
        assert_eq!(run(&mut connection, &own), run(&mut connection, &twin.replace("{}", "twin")), "{query}");
    }
}

#[test]
fn sql_shows_and_keeps_the_keys_that_a_program_set() {
    let (_folder, database, mut connection) = prepared("create table other (a int, b int) cluster by (a)");
    let schema =
        Arc::new(Schema::new(["id", "email"].map(|name| Field::new(name, DataType::Int32, true)).to_vec()));
    let options = TableOptions::default().primary_key(&["id"]).unique_key(&["email"]).cluster_by(&["email"]);
    let define = |transaction: &mut firndb::Transaction| {
        transaction.create_table_with("users", &schema, options.clone())?;
        transaction.cluster_by("other", &["B"])
    };
    database.write(define).unwrap();
    let listed = "select clustering_key, auto_clustering_on, is_hybrid from information_schema.tables order by is_hybrid";
    assert_eq!(run(&mut connection, listed), "LINEAR(B) YES NO, LINEAR(email) YES YES");
    let error = connection.execute("insert into users values (1, 5), (2, 5)", &[]).unwrap_err();
    assert_eq!(error.code(), "200001");
    let script = "alter table users drop constraint unique_email; insert into users values (1, 5), (2, 5)";
    assert_eq!(run(&mut connection, script), "2");
    assert!(run(&mut connection, "explain select * from users order by id limit 1").contains("order=[id]"));
}
