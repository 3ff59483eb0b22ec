//! Who gets in, and for how long.

use std::time::Duration;

use firndb::Database;
use firndb_server::{Options, Server};
use serde_json::json;

use crate::client::{PASSWORD, eventually, serve};

#[test]
fn only_the_password_and_a_token_of_the_right_kind_get_in() {
    let server = serve(|_| {});
    for wrong in ["", "open", "open sesame "] {
        assert_eq!(server.try_login(wrong, "")["code"], "390100");
    }
    assert_eq!(server.post("/session/v1/login-request", "", json!([1]))["code"], "390100");
    let client = server.login();
    assert_ne!(client.token, server.login().token);
    for token in ["", PASSWORD, &client.master, &client.token[1..]] {
        let reply =
            server.post("/queries/v1/query-request", token, json!({"sqlText": "CREATE TABLE t (a INT)"}));
        assert_eq!(reply["code"], "390104");
    }
    assert_eq!(client.post("/session/token-request", json!({}))["code"], "390104");
    assert_eq!(client.rows("SHOW TABLES"), json!([]));
}

#[test]
fn a_server_needs_a_password_and_beyond_loopback_a_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path()).unwrap();
    let refusal = |options| Server::bind(&database, options).err().unwrap().to_string();
    assert!(refusal(Options::new("")).contains("password"));
    let mut options = Options::new(PASSWORD);
    options.host = "0.0.0.0".to_owned();
    assert!(refusal(options).contains("TLS"));
    let mut options = Options::new(PASSWORD);
    options.tls = Some((folder.path().join("absent.pem"), folder.path().join("key.pem")));
    assert!(refusal(options).contains("absent.pem"));
}

#[test]
fn a_token_expires_and_is_renewed_within_its_session() {
    let server = serve(|options| options.limits.token_life = Duration::from_secs(2));
    let mut client = server.login();
    client.sql("SET kept = 7");
    eventually(|| client.post("/session/heartbeat", json!({}))["code"] == "390112");
    let renewed = server.post("/session/token-request", &client.master, json!({"requestType": "RENEW"}));
    client.token = renewed["data"]["sessionToken"].as_str().unwrap().to_owned();
    assert_eq!(client.rows("SELECT $kept"), json!([["7"]]));
}

#[test]
fn an_idle_session_rolls_back_and_gives_up_its_place() {
    let server =
        serve(|options| (options.limits.idle, options.limits.sessions) = (Duration::from_secs(1), 1));
    let idle = server.login();
    for sql in [
        "CREATE TABLE t (a INT)",
        "CREATE TEMPORARY TABLE scratch (a INT)",
        "BEGIN",
        "INSERT INTO t VALUES (1)",
    ] {
        idle.sql(sql);
    }
    let mut login = json!(null);
    eventually(|| {
        login = server.try_login(PASSWORD, "");
        login["success"] == true
    });
    assert_eq!(idle.try_sql("COMMIT")["code"], "390104");
    let mut next = idle;
    next.token = login["data"]["token"].as_str().unwrap().to_owned();
    assert_eq!(next.rows("SELECT COUNT(*) FROM t"), json!([["0"]]));
    assert_eq!(next.try_sql("SELECT * FROM scratch")["code"], "002003");
}

#[test]
fn a_request_that_makes_no_sense_is_refused_and_the_session_goes_on() {
    let server = serve(|_| {});
    let client = server.login();
    for body in [&b"{"[..], b"\x1f\x8b\x08 no gzip", b"\xff"] {
        assert_eq!(server.send("POST", "/queries/v1/query-request", &client.token, body).0, 400);
    }
    assert_eq!(server.send("GET", "/elsewhere", &client.token, b"").0, 404);
    for bindings in [
        json!({"2": {"type": "FIXED", "value": "1"}}),
        json!({"1": {"type": "FIXED", "value": "one"}}),
        json!({"1": {"type": "TIME", "value": "-1"}}),
        json!({"1": {"type": "TEXT", "value": ["a"]}, "2": {"type": "TEXT", "value": ["a", "b"]}}),
    ] {
        assert_eq!(
            client.request("", json!({"sqlText": "SELECT ?", "bindings": bindings}))["code"],
            "002049"
        );
    }
    assert_eq!(client.rows("SELECT 1"), json!([["1"]]));
}
