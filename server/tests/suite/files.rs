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
