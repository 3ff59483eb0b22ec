//! What a client may take.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::json;

use crate::client::{ENDLESS, PASSWORD, eventually, serve};

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_body_is_limited_as_sent_and_as_decompressed() {
    let server = serve(|options| options.limits.request_bytes = 10_000);
    let (client, path) = (server.login(), "/queries/v1/query-request");
    let padded = |spaces| gzipped(&json!({"sqlText": format!("SELECT 1{}", " ".repeat(spaces))}).to_string());
    assert_eq!(server.claim("POST", path, &client.token, 10_001, b"").0, 413);
    assert_eq!(server.claim("POST", "/session/v1/login-request", "", 1 << 20, b"").0, 413);
    assert_eq!(server.send("POST", path, &client.token, &padded(100_000)).0, 413);
    // Each request gives its memory back.
    for _ in 0..10 {
        assert_eq!(server.send("POST", path, &client.token, &padded(9000)).0, 200);
    }
}

#[test]
fn a_session_beyond_the_limit_is_refused_until_another_closes() {
    let server = serve(|options| options.limits.sessions = 2);
    let (first, _second) = (server.login(), server.login());
    assert_eq!(server.try_login(PASSWORD, "")["data"]["sqlState"], "54000");
    first.request("", json!({"sqlText": ENDLESS, "asyncExec": true}));
    first.post("/session?delete=true", json!({}));
    assert_eq!(first.try_sql("SELECT 1")["code"], "390104");
    eventually(|| server.try_login(PASSWORD, "")["success"] == true);
}

#[test]
fn only_so_many_queries_wait_in_a_session() {
    let server = serve(|_| {});
    let client = server.login();
    let queue =
        |_: &usize| client.request("", json!({"sqlText": ENDLESS, "asyncExec": true}))["success"] == true;
    assert!((64..=65).contains(&(0..100).take_while(queue).count()));
}

#[test]
fn results_share_the_disk_and_the_oldest_gives_way() {
    let server = serve(|options| options.limits.result_bytes = 1_000_000);
    let client = server.login();
    let query = |rows| format!("SELECT REPEAT('x', 100) FROM TABLE(GENERATOR(ROWCOUNT => {rows}))");
    let status =
        |data: &serde_json::Value| server.send("GET", data["chunks"][0]["url"].as_str().unwrap(), "", b"").0;
    let first = client.sql(&query(10_000));
    assert_eq!(client.try_sql(&query(30_000))["data"]["sqlState"], "54000");
    assert_eq!(status(&first), 200);
    let second = client.sql(&query(10_000));
    assert_eq!((status(&first), status(&second)), (403, 200));
    client.post("/session?delete=true", json!({}));
    eventually(|| status(&second) == 403);
}

#[test]
fn a_session_cannot_lift_its_limit_on_memory() {
    let server = serve(|options| options.limits.memory_bytes = 100_000);
    let client = server.login();
    client.sql("ALTER SESSION SET MEMORY_LIMIT = '10GB'");
    let reply = client.try_sql("SELECT COUNT(DISTINCT SEQ8()) FROM TABLE(GENERATOR(ROWCOUNT => 1000000))");
    assert!(reply["message"].as_str().unwrap_or_default().contains("MEMORY_LIMIT"), "{reply}");
}
