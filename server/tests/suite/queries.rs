//! Running statements, and reading their results.

use std::thread;

use arrow::array::AsArray;
use arrow::datatypes::{Decimal128Type, Int64Type};
use arrow::ipc::reader::StreamReader;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::client::{ENDLESS, eventually, serve};

const MANY: &str = "SELECT SEQ8() AS n FROM TABLE(GENERATOR(ROWCOUNT => 100000)) ORDER BY n";

#[test]
fn json_has_each_type_as_drivers_read_it() {
    let server = serve(|_| {});
    let client = server.login();
    let rows = client.rows(
        "SELECT -1.50, TRUE, NULL, 'a\"', TO_BINARY('ab'), '1969-12-31'::DATE, '00:00:01.5'::TIME,
         '1969-12-31 23:59:59.75'::TIMESTAMP, '1970-01-01 02:00:01 +02:00'::TIMESTAMP_TZ, [1]",
    );
    let wanted = json!([[
        "-1.50",
        "1",
        null,
        "a\"",
        "AB",
        "-1",
        "1.500000000",
        "-0.250000000",
        "1.000000000 1560",
        "[1]"
    ]]);
    assert_eq!(rows, wanted);
    let failure = client.try_sql("SELECT * FROM absent");
    assert_eq!((&failure["code"], &failure["data"]["sqlState"]), (&json!("002003"), &json!("42S02")));
}

#[test]
fn chunks_hold_every_row_in_order_and_need_their_token() {
    let server = serve(|_| {});
    let chunks = |data: &Value| -> Vec<Vec<u8>> {
        let urls = data["chunks"].as_array().unwrap().iter().map(|chunk| chunk["url"].as_str().unwrap());
        let fetch = |url: &str| {
            assert_eq!(server.send("GET", url.split_once('?').unwrap().0, "", b"").0, 403);
            assert_eq!(server.send("GET", &format!("{url}0"), "", b"").0, 403);
            server.send("GET", url, "", b"").1
        };
        urls.map(fetch).collect()
    };
    let data = server.login().sql(MANY);
    let mut rows: Vec<[String; 1]> = serde_json::from_value(data["rowset"].clone()).unwrap();
    for chunk in chunks(&data) {
        rows.extend(serde_json::from_slice::<Vec<[String; 1]>>(&[b"[", &chunk[..], b"]"].concat()).unwrap());
    }
    assert_eq!(data["total"], 100_000);
    assert!(rows.iter().map(|[n]| n.parse::<i64>().unwrap()).eq(0..100_000));

    let data = server.login_as("PythonConnector").sql(MANY);
    let first = BASE64_STANDARD.decode(data["rowsetBase64"].as_str().unwrap()).unwrap();
    let mut numbers: Vec<i64> = Vec::new();
    for chunk in [first].into_iter().chain(chunks(&data)) {
        for batch in StreamReader::try_new(&chunk[..], None).unwrap() {
            numbers.extend(batch.unwrap().column(0).as_primitive::<Int64Type>().values());
        }
    }
    assert!(numbers.into_iter().eq(0..100_000));
}

#[test]
fn a_number_has_one_arrow_type_in_all_chunks() {
    let server = serve(|_| {});
    let data = server.login_as("PythonConnector").sql(
        "SELECT IFF(n = 150000, 100000000000000000000, n)::NUMBER(38, 2), n::NUMBER(30, 0)
         FROM (SELECT SEQ8() AS n FROM TABLE(GENERATOR(ROWCOUNT => 400000))) ORDER BY n",
    );
    let first = BASE64_STANDARD.decode(data["rowsetBase64"].as_str().unwrap()).unwrap();
    let rest = data["chunks"].as_array().unwrap().iter();
    let rest = rest.map(|chunk| server.send("GET", chunk["url"].as_str().unwrap(), "", b"").1);
    let (mut wide, mut small) = (Vec::<i128>::new(), Vec::<i64>::new());
    for chunk in [first].into_iter().chain(rest) {
        for batch in StreamReader::try_new(&chunk[..], None).unwrap().map(Result::unwrap) {
            let decimals = batch.column(0).as_primitive::<Decimal128Type>();
            assert_eq!((decimals.precision(), decimals.scale()), (38, 2));
            wide.extend(decimals.values());
            small.extend(batch.column(1).as_primitive::<Int64Type>().values());
        }
    }
    assert!(wide.into_iter().eq((0..400_000).map(|n| if n == 150_000 { 10_i128.pow(22) } else { n * 100 })));
    assert!(small.into_iter().eq(0..400_000));
}

#[test]
fn a_repeated_request_runs_once_and_a_described_one_never() {
    let server = serve(|_| {});
    let client = server.login();
    client.sql("CREATE TABLE t (a INT)");
    let insert = json!({"sqlText": "INSERT INTO t VALUES (?)", "bindings": {"1": {"type": "FIXED", "value": ["1", null, "3"]}}});
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                assert_eq!(client.request("same", insert.clone())["data"]["rowset"], json!([["3"]]))
            });
        }
    });
    assert_eq!(
        client.request("", json!({"sqlText": "DELETE FROM t", "describeOnly": true}))["success"],
        true
    );
    let described = client.request("", json!({"sqlText": insert["sqlText"], "describeOnly": true}));
    assert_eq!(described["data"]["arrayBindSupported"], true, "{described}");
    assert_eq!(client.rows("SELECT COUNT(*), SUM(a) FROM t"), json!([["3", "4"]]));
}

#[test]
fn several_statements_run_only_when_they_are_announced() {
    let server = serve(|_| {});
    let (client, sql) = (server.login(), "CREATE TABLE t (a INT); SELECT 2");
    assert_eq!(client.try_sql(sql)["code"], "000008");
    let reply = client.request("", json!({"sqlText": sql, "parameters": {"MULTI_STATEMENT_COUNT": 2}}));
    let (_, second) = reply["data"]["resultIds"].as_str().unwrap().split_once(',').unwrap();
    assert_eq!(client.get(&format!("/queries/{second}/result"))["data"]["rowset"], json!([["2"]]));
    client.sql("ALTER SESSION SET MULTI_STATEMENT_COUNT = 0");
    assert_eq!(client.try_sql("SELECT 1; SELECT 1 / 0; DROP TABLE t")["code"], "100051");
    assert_eq!(client.rows("SELECT * FROM t"), json!([]));
}

#[test]
fn a_query_is_cancelled_or_runs_out_of_time_and_its_session_goes_on() {
    let server = serve(|_| {});
    let client = server.login();
    let started = client.request("long", json!({"sqlText": ENDLESS, "asyncExec": true}));
    let path = format!("/monitoring/queries/{}", started["data"]["queryId"].as_str().unwrap());
    assert_eq!(client.get(&path)["data"]["queries"][0]["status"], "RUNNING");
    client.post("/queries/v1/abort-request", json!({"requestId": "long"}));
    eventually(|| client.get(&path)["data"]["queries"][0]["errorCode"] == "000604");
    let timed = json!({"sqlText": ENDLESS, "parameters": {"STATEMENT_TIMEOUT_IN_SECONDS": 1}});
    assert_eq!(client.request("", timed)["code"], "000630");
    assert_eq!(client.rows("SELECT 1"), json!([["1"]]));
}
