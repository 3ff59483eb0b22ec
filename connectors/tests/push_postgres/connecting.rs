//! URLs, passwords and TLS.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use firndb_connectors::push::PushOptions;

use crate::fixture::{Fixture, assert_fails};

/// A push of `t` to a table of its own, so that each has all the rows to send.
fn push(f: &Fixture, url: &str, table: &str) -> firndb::Result<u64> {
    let mut options = PushOptions::default();
    (options.name, options.target_table) = (Some(table.into()), Some(table.to_owned()));
    f.push_to("t", url, &options)
}

fn contains(path: &Path, text: &str) -> bool {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().any(|entry| contains(&entry.unwrap().path(), text));
    }
    fs::read(path).is_ok_and(|bytes| bytes.windows(text.len()).any(|window| window == text.as_bytes()))
}

#[test]
fn a_password_comes_from_the_url_or_a_file_and_is_neither_stored_nor_printed() {
    let Some(mut f) = Fixture::new() else { return };
    f.sql("CREATE ROLE ann LOGIN SUPERUSER PASSWORD 'sesame:/\\@'");
    f.server.write_file("pg_hba.conf", b"host all all 127.0.0.1/32 scram-sha-256\n");
    f.server.restart();
    let (port, file) = (f.server.port(), f.folder.path().join("pgpass"));
    let url = |password: &str| {
        format!(
            "postgres://ann{password}@127.0.0.1:{port}/postgres?sslmode=disable&passfile={}",
            file.display()
        )
    };
    assert_eq!(push(&f, &url(":sesame%3A%2F%5C%40"), "a").unwrap(), 3);
    for (password, cause) in
        [(":sesame", "password authentication failed"), (":sesame/x", "malformed"), (":sesame%", "malformed")]
    {
        assert!(!assert_fails(push(&f, &url(password), "b"), &[cause]).contains("sesame"));
    }
    let lines = format!(
        "# note\n127.0.0.1:1:*:ann:no\n*:*:*:bob:no\n127.0.0.1:{port}:*:ann:sesame\\:/\\\\@\r\n*:*:*:*:no\n"
    );
    fs::write(&file, lines).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    assert_fails(push(&f, &url(""), "c"), &["asks for a password", "0600"]);
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    assert_eq!(push(&f, &url(""), "c").unwrap(), 3);
    assert_eq!(push(&f, &url(""), "a").unwrap(), 0);
    assert!(
        contains(&f.folder.path().join("db"), "ann@127.0.0.1")
            && !contains(&f.folder.path().join("db"), "sesame")
    );
}

#[test]
fn tls_checks_what_the_mode_asks_for() {
    let Some(mut f) = Fixture::new() else { return };
    let (folder, port) = (f.folder.path().to_owned(), f.server.port());
    let url = |host: &str, options: &str| format!("postgresql://postgres@{host}:{port}/postgres?{options}");
    assert_fails(push(&f, &url("127.0.0.1", "sslmode=require"), "a"), &["does not support TLS"]);
    for (options, cause) in [
        ("sslcert=x", "'sslcert'"),
        ("sslmode=allow", "'allow'"),
        ("sslmode=require&sslrootcert=system", "verify-full"),
    ] {
        assert_fails(push(&f, &url("127.0.0.1", options), "a"), &[cause]);
    }
    let certify = |name: &str, more: &str| {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
        );
        let output =
            Command::new("openssl").args(line.split_whitespace()).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    certify("ours", "");
    certify("theirs", "");
    certify(
        "server",
        "-CA ours.crt -CAkey ours.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
    );
    for name in ["server.crt", "server.key"] {
        f.server.write_file(name, &fs::read(folder.join(name)).unwrap());
    }
    f.server.write_file("postgresql.auto.conf", b"ssl = on\n");
    f.server.write_file("pg_hba.conf", b"hostssl all all 127.0.0.1/32 trust\n");
    f.server.restart();

    let rooted =
        |mode: &str, root: &str| format!("sslmode={mode}&sslrootcert={}/{root}.crt", folder.display());
    let cases = [
        ("localhost", rooted("verify-full", "ours"), None),
        ("127.0.0.1", rooted("verify-ca", "ours"), None),
        ("127.0.0.1", "sslmode=require".into(), None),
        ("127.0.0.1", "sslmode=prefer".into(), None),
        ("127.0.0.1", "sslmode=disable".into(), Some("no encryption")),
        ("127.0.0.1", rooted("verify-full", "ours"), Some("not valid for name")),
        ("localhost", rooted("verify-full", "theirs"), Some("UnknownIssuer")),
        ("localhost", rooted("require", "theirs"), Some("UnknownIssuer")),
        ("localhost", "sslrootcert=system".into(), Some("UnknownIssuer")),
        ("localhost", rooted("verify-ca", "absent"), Some("absent.crt")),
    ];
    for (at, (host, options, cause)) in cases.into_iter().enumerate() {
        match (push(&f, &url(host, &options), &format!("t{at}")), cause) {
            (outcome, None) => assert_eq!(outcome.unwrap(), 3),
            (outcome, Some(cause)) => {
                assert!(!firndb_connectors::transfer::is_outage(outcome.as_ref().unwrap_err()));
                assert_fails(outcome, &[cause]);
            }
        }
    }
}

#[test]
fn another_option_in_the_url_finds_the_same_push() {
    let Some(f) = Fixture::pushed() else { return };
    f.merge(&[(4, "d")]);
    let address = f.server.url("postgres");
    let url = format!("{}?connect_timeout=7", address.split('?').next().unwrap());
    assert_eq!(f.push_to("t", &url, &PushOptions::default()).unwrap(), 1);
}
