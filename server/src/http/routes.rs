//! The protocol's endpoints.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use firndb::{ErrorKind, code};
use firndb_sql::layer::served::FileTransfer;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HOST};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Request, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use super::body::{self, PATIENCE, Reply, file_reply, json_reply, read_json};
use crate::fault::{Fault, Result, success};
use crate::queries::Query;
use crate::results::Format;
use crate::secrets::Digest;
use crate::sessions::{Order, Purpose, Session, Sessions};

/// The limit on a login and on every other body that has no SQL.
const SMALL_BODY_BYTES: usize = 256 << 10;
/// How long a request waits for its query before the client is told to ask again.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

pub(super) struct Service {
    pub sessions: Sessions,
    pub scheme: &'static str,
    /// The bytes that the bodies of waiting and running queries may take together.
    pub request_memory: Arc<Semaphore>,
}

struct Head {
    parts: Parts,
    arguments: HashMap<String, String>,
}

impl Head {
    fn argument(&self, name: &str) -> Option<&str> {
        self.arguments.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The token in `Authorization: Snowflake Token="…"`.
    fn token(&self) -> &str {
        let header = self.parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        header.and_then(|text| text.split('"').nth(1)).unwrap_or_default()
    }
}

fn data(data: Value) -> Result<Reply> {
    Ok(json_reply(success(data).to_string()))
}

fn forbidden() -> Fault {
    Fault::http(StatusCode::FORBIDDEN, "The URL is wrong, or has expired.")
}

impl Service {
    pub async fn answer(&self, request: Request<Incoming>) -> Reply {
        let (parts, body) = request.into_parts();
        let query = parts.uri.query().unwrap_or_default();
        let arguments = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        self.route(&Head { parts, arguments }, body).await.unwrap_or_else(|fault| {
            let mut reply = json_reply(fault.reply(None).to_string());
            *reply.status_mut() = fault.status;
            reply
        })
    }

    async fn route(&self, head: &Head, body: Incoming) -> Result<Reply> {
        let path: Vec<_> = head.parts.uri.path().split('/').filter(|part| !part.is_empty()).collect();
        match (head.parts.method.as_str(), &path[..]) {
            ("POST", ["session", "v1", "login-request"]) => {
                // A stranger can't keep a connection by sending slowly.
                let login = tokio::time::timeout(PATIENCE, read_json(body, SMALL_BODY_BYTES, None)).await;
                let (login, _) = login.map_err(|_| body::stopped_short())??;
                let (database, schema) = (head.argument("databaseName"), head.argument("schemaName"));
                data(block_in_place(|| self.sessions.log_in(&login["data"], database, schema))?)
            }
            ("GET", ["chunks", id, index]) => self.chunk(head, id, index).ok_or_else(forbidden),
            // A driver that asks whether to skip an upload hasn't said under what name it would store the file.
            ("HEAD", ["files", ..]) => Err(Fault::http(StatusCode::NOT_FOUND, "")),
            // Whatever goes wrong with a file needs a status of its own, since drivers take 200 for success.
            ("GET" | "PUT", ["files", session, index]) => {
                self.file(head, session, index, body).await.map_err(|fault| {
                    if fault.status.is_success() {
                        Fault { status: StatusCode::UNPROCESSABLE_ENTITY, ..fault }
                    } else {
                        fault
                    }
                })
            }
            (method, path) => {
                let purpose =
                    if path == ["session", "token-request"] { Purpose::Renewal } else { Purpose::Requests };
                match self.sessions.authenticate(head.token(), purpose) {
                    Ok(session) => self.in_session(&session, head, method, path, body).await,
                    Err(fault) => {
                        // A client that is still sending would see a broken connection, and never learn to renew its token.
                        let rest = body::read(body, self.sessions.limits.request_bytes as u64, |_| Ok(()));
                        _ = tokio::time::timeout(PATIENCE, rest).await;
                        Err(fault)
                    }
                }
            }
        }
    }

    async fn in_session(
        &self,
        session: &Session,
        head: &Head,
        method: &str,
        path: &[&str],
        body: Incoming,
    ) -> Result<Reply> {
        let (queries, limits) = (&self.sessions.queries, &self.sessions.limits);
        if (method, path) == ("POST", &["queries", "v1", "query-request"]) {
            let (body, memory) = read_json(body, limits.request_bytes, Some(&self.request_memory)).await?;
            let is_asynchronous = body["asyncExec"] == true;
            let order = Order { body, origin: self.origin(head)?, _memory: memory };
            let query = session.submit(queries, head.argument("requestId"), order)?;
            return match is_asynchronous {
                true => Ok(json_reply(query.pending("333334"))),
                false => self.result(session, head, &query).await,
            };
        }
        if path == ["telemetry", "send"] {
            body::read(body, limits.request_bytes as u64, |_| Ok(())).await?;
            return data(Value::Null);
        }
        let (body, _) = read_json(body, SMALL_BODY_BYTES, None).await?;
        let find = |id: &str| {
            let unknown = || {
                Fault::new(code::UNKNOWN_STATEMENT, format!("Statement {id} not found, or no longer kept."))
            };
            queries.find(id).ok_or_else(unknown)
        };
        match (method, path) {
            ("GET", ["queries", id, "result"]) => self.result(session, head, &*find(id)?).await,
            ("GET", ["monitoring", "queries", id]) => {
                data(json!({"queries": Vec::from_iter(queries.find(id).map(|query| status(id, &query)))}))
            }
            ("POST", ["queries", "v1", "abort-request"]) => {
                let request = body["requestId"].as_str().unwrap_or_default();
                find(&session.query_of(request).unwrap_or_else(|| request.to_owned()))?.cancel();
                data(Value::Null)
            }
            ("POST", ["queries", id, "abort-request"]) => {
                find(id)?.cancel();
                data(Value::Null)
            }
            ("POST", ["session", "token-request"]) => data(self.sessions.renew(session)?),
            ("POST", ["session", "heartbeat"]) => data(Value::Null),
            ("POST", ["session"]) if head.argument("delete") == Some("true") => {
                session.end();
                // The client may count on the rollback, and on the session's place being free.
                let left = async {
                    while self.sessions.is_alive(session.id) {
                        tokio::time::sleep(Duration::from_millis(2)).await;
                    }
                };
                _ = tokio::time::timeout(Duration::from_secs(3), left).await;
                data(Value::Null)
            }
            _ => Err(Fault::http(StatusCode::NOT_FOUND, "The server has no such endpoint.")),
        }
    }

    /// The start of the URLs that lead this client back here.
    fn origin(&self, head: &Head) -> Result<String> {
        let host = head.parts.headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = host.ok_or_else(|| Fault::http(StatusCode::BAD_REQUEST, "The request names no host."))?;
        Ok(format!("{}://{host}", self.scheme))
    }

    async fn result(&self, session: &Session, head: &Head, query: &Query) -> Result<Reply> {
        // A client that waits comes back before its session counts as idle.
        query.wait(LONGEST_WAIT.min(self.sessions.limits.idle / 2)).await;
        session.touch();
        Ok(json_reply(query.reply(&self.origin(head)?)))
    }

    fn chunk(&self, head: &Head, id: &str, index: &str) -> Option<Reply> {
        let query = self.sessions.queries.find(id)?;
        let chunks = query.outcome()?.as_ref().ok()?.chunks.as_ref()?;
        let chunk = chunks.spool.chunks.get(index.parse::<usize>().ok()?)?;
        if !Digest::of(&chunks.key).admits(head.argument("token")?) {
            return None;
        }
        query.owner.and_then(|owner| self.sessions.find(owner)).inspect(|session| session.touch());
        // A chunk's rows have no brackets around them, and Node's driver would parse whatever is called JSON.
        let content_type =
            if chunks.format == Format::Json { "text/plain; charset=utf-8" } else { body::BYTES };
        Some(file_reply(Arc::clone(&chunks.spool.file), chunk.bytes.clone(), content_type))
    }

    async fn file(&self, head: &Head, session: &str, index: &str, body: Incoming) -> Result<Reply> {
        let limits = &self.sessions.limits;
        let session = session.parse().ok().and_then(|id| self.sessions.find(id)).ok_or_else(forbidden)?;
        let transfer =
            head.argument("token").and_then(|token| session.tickets.find(token, limits.token_life));
        match (head.parts.method.as_str(), &*transfer.ok_or_else(forbidden)?) {
            ("PUT", FileTransfer::Put(upload)) => {
                let mut draft = NamedTempFile::with_prefix("firn-")?;
                let write = |piece: &[u8]| {
                    session.touch();
                    Ok(draft.write_all(piece)?)
                };
                body::read(body, limits.upload_bytes, write).await?;
                session.tickets.require_name(upload, draft.reopen()?)?;
                block_in_place(|| upload.store(draft.path())).map_err(|error| match error.kind() {
                    ErrorKind::AlreadyExists
                        if head.parts.headers.contains_key("x-goog-if-generation-match") =>
                    {
                        Fault { status: StatusCode::PRECONDITION_FAILED, ..error.into() }
                    }
                    ErrorKind::AlreadyExists => Fault { status: StatusCode::CONFLICT, ..error.into() },
                    _ => error.into(),
                })?;
                data(Value::Null)
            }
            ("GET", FileTransfer::Get(download)) => {
                session.touch();
                let index = index.parse().map_err(|_| forbidden())?;
                let file = block_in_place(|| download.open(index))?.ok_or_else(forbidden)?;
                let size = file.metadata()?.len();
                Ok(file_reply(Arc::new(Mutex::new(file)), 0..size, body::BYTES))
            }
            _ => Err(forbidden()),
        }
    }
}

fn status(id: &str, query: &Query) -> Value {
    match query.outcome() {
        None => json!({"id": id, "status": "RUNNING"}),
        Some(Ok(_)) => json!({"id": id, "status": "SUCCESS"}),
        Some(Err(fault)) => json!({
            "id": id, "status": "FAILED_WITH_ERROR", "errorCode": fault.code, "errorMessage": fault.message,
            "sqlState": fault.sql_state,
        }),
    }
}
