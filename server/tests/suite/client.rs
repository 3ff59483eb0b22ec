//! A server on a database of its own, and the least that a client must do.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use firndb::Database;
use firndb_server::{Options, Server, Stopper};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const PASSWORD: &str = "open sesame";
/// A query that runs until it is stopped.
pub const ENDLESS: &str = "SELECT MAX(SEQ8()) FROM TABLE(GENERATOR(ROWCOUNT => 1000000000000))";

pub struct Served {
    pub address: SocketAddr,
    stopper: Stopper,
    thread: Option<JoinHandle<()>>,
    _folder: TempDir,
}

pub fn serve(adjust: impl FnOnce(&mut Options)) -> Served {
    let (folder, mut options) = (tempfile::tempdir().unwrap(), Options::new(PASSWORD));
    adjust(&mut options);
    let server = Server::bind(&Database::open(folder.path()).unwrap(), options).unwrap();
    let (address, stopper) = (server.address(), server.stopper());
    Served { address, stopper, thread: Some(thread::spawn(|| server.run().unwrap())), _folder: folder }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.stopper.stop();
        self.thread.take().unwrap().join().unwrap();
    }
}

pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came true");
        thread::sleep(Duration::from_millis(25));
    }
}

impl Served {
    /// Sends a request that claims a body of `length` bytes, and gives the reply's status and body.
    pub fn claim(&self, method: &str, url: &str, token: &str, length: usize, body: &[u8]) -> (u16, Vec<u8>) {
        let (host, mut stream) = (self.address, TcpStream::connect(self.address).unwrap());
        let path = url.strip_prefix(&format!("http://{host}")).unwrap_or(url);
        let head = format!(
            "{method} {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nContent-Length: {length}\r\n\
             Authorization: Snowflake Token=\"{token}\"\r\n\r\n"
        );
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).unwrap();
        let end = reply.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
        (str::from_utf8(&reply[9..12]).unwrap().parse().unwrap(), reply.split_off(end + 4))
    }

    pub fn send(&self, method: &str, url: &str, token: &str, body: &[u8]) -> (u16, Vec<u8>) {
        self.claim(method, url, token, body.len(), body)
    }

    pub fn post(&self, path: &str, token: &str, body: Value) -> Value {
        serde_json::from_slice(&self.send("POST", path, token, body.to_string().as_bytes()).1).unwrap()
    }

    pub fn try_login(&self, password: &str, driver: &str) -> Value {
        self.post(
            "/session/v1/login-request",
            "",
            json!({"data": {"PASSWORD": password, "CLIENT_APP_ID": driver}}),
        )
    }

    pub fn login_as(&self, driver: &str) -> Client<'_> {
        let data = &self.try_login(PASSWORD, driver)["data"];
        let text = |key: &str| data[key].as_str().unwrap().to_owned();
        Client { server: self, token: text("token"), master: text("masterToken") }
    }

    pub fn login(&self) -> Client<'_> {
        self.login_as("JavaScript")
    }
}

pub struct Client<'a> {
    server: &'a Served,
    pub token: String,
    pub master: String,
}

impl Client<'_> {
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.server.post(path, &self.token, body)
    }

    pub fn get(&self, path: &str) -> Value {
        serde_json::from_slice(&self.server.send("GET", path, &self.token, b"").1).unwrap()
    }

    /// The final reply to a query, unless it is asynchronous.
    pub fn request(&self, id: &str, body: Value) -> Value {
        let mut reply = self.post(&format!("/queries/v1/query-request?requestId={id}"), body);
        while reply["code"] == "333333" {
            reply = self.get(reply["data"]["getResultUrl"].as_str().unwrap());
        }
        reply
    }

    pub fn try_sql(&self, sql: &str) -> Value {
        self.request("", json!({"sqlText": sql}))
    }

    pub fn sql(&self, sql: &str) -> Value {
        let mut reply = self.try_sql(sql);
        assert_eq!(reply["success"], true, "{sql}: {reply}");
        reply["data"].take()
    }

    pub fn rows(&self, sql: &str) -> Value {
        self.sql(sql)["rowset"].take()
    }
}
