//! PUT and GET.

use serde_json::json;

use crate::client::serve;

#[test]
fn files_go_through_urls_that_need_their_tokens() {
    let server = serve(|options| options.limits.upload_bytes = 100);
    let client = server.login();
    client.sql("CREATE STAGE s");
    let url = |sql| client.sql(sql)["stageInfo"]["presignedUrl"].as_str().unwrap().to_owned();
    let put = url("PUT file:///only/on/the/client/a.csv @s/in");
    let (bare, _) = put.split_once('?').unwrap();
    assert_eq!(server.send("PUT", bare, &client.token, b"").0, 403);
    assert_eq!(server.send("PUT", &put.replace("token=", "token=0"), "", b"").0, 403);
    assert_eq!(server.send("GET", &put, "", b"").0, 403);
    assert_eq!(server.claim("PUT", &put, "", 101, b"").0, 413);
    assert_eq!(client.rows("LIST @s"), json!([]));

    assert_eq!([b"1\n", b"1\n", b"2\n"].map(|bytes| server.send("PUT", &put, "", bytes).0), [200, 200, 409]);
    assert_eq!(server.send("PUT", &url("PUT file://a.csv @s/in OVERWRITE = TRUE"), "", b"3\n").0, 200);
    assert_eq!(server.send("PUT", &url("PUT 'file:///a/..' @s"), "", b"3\n").0, 422);

    let get = client.sql("GET @s file:///only/on/the/client");
    assert_eq!(get["src_locations"], json!(["in/a.csv"]));
    let get = get["presignedUrls"][0].as_str().unwrap();
    assert_eq!(server.send("GET", get, "", b""), (200, b"3\n".to_vec()));
    assert_eq!(server.send("PUT", get, "", b"").0, 403);
    client.post("/session?delete=true", json!({}));
    assert_eq!(server.send("GET", get, "", b"").0, 403);
}

#[test]
fn a_stage_reaches_only_the_allowed_places() {
    let (allowed, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let server = serve(|options| options.allowed_places = vec![allowed.path().display().to_string()]);
    let client = server.login();
    client.sql(&format!("CREATE STAGE inside URL = 'file://{}'", allowed.path().display()));
    let outside = format!("CREATE STAGE outside URL = 'file://{}'", other.path().display());
    assert_eq!(client.try_sql(&outside)["success"], false);
    let indirect = format!("EXECUTE IMMEDIATE $$GET @inside file://{}/made$$", other.path().display());
    assert_eq!(client.try_sql(&indirect)["success"], false);
    assert!(!other.path().join("made").exists());
}

#[test]
fn a_repeated_put_may_have_a_name_that_is_not_escaped() {
    let server = serve(|_| {});
    let client = server.login();
    let names = [
        "a b.csv.gz",
        "a  b (1), c.csv",
        "it's.csv",
        "a;b.csv",
        "a; b.csv",
        "a @b.csv",
        "a -- b.csv",
        "a \"b.csv",
        "a $$b.csv",
        " é ü.csv",
    ];
    for (index, name) in names.into_iter().enumerate() {
        for sql in [
            format!("put file://{name} @~/w{index}/"),
            format!("/* again */ PUT 'file://{name}'\n'@~/w{index}/' OVERWRITE = TRUE;"),
        ] {
            let data = client.sql(&sql);
            assert_eq!(data["src_locations"], json!([name]), "{sql}");
            assert_eq!(
                server.send("PUT", data["stageInfo"]["presignedUrl"].as_str().unwrap(), "", b"1\n").0,
                200,
                "{sql}"
            );
        }
        let get = client.sql(&format!("GET @~/w{index}/ file:///here"));
        assert_eq!(get["src_locations"], json!([format!("w{index}/{name}")]));
    }
    assert_eq!(client.sql("PUT 'file://it''s' @~")["src_locations"], json!(["it's"]));
    assert_eq!(client.try_sql("PUT file://a b.csv")["success"], false);
}

#[test]
fn a_transfer_among_several_statements_is_refused_before_any_runs() {
    let server = serve(|_| {});
    let client = server.login();
    for sql in [
        "CREATE TABLE t (a INT); put file:///x @~/m",
        "CREATE TABLE t (a INT); /* down */ GET @~ file:///x",
        "PUT file://x @~; LIST @~",
    ] {
        let reply = client.request("", json!({"sqlText": sql, "parameters": {"MULTI_STATEMENT_COUNT": 2}}));
        assert!(reply["message"].as_str().unwrap_or_default().contains("Send each by itself"), "{reply}");
    }
    assert_eq!(client.try_sql("SELECT * FROM t")["success"], false);
}
