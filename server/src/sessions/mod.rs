//! Logging in, and the tokens by which later requests find their sessions.

mod session;
mod settings;
mod transfers;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use firndb::Database;
use firndb_sql::Connection;
use firndb_sql::layer::served;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::session::MOST_WAITING;
pub(crate) use self::session::{Order, Session};
use self::settings::{format_parameter, text_of};
use self::worker::Worker;
use crate::fault::{self, Fault, Result};
use crate::options::Limits;
use crate::queries::Queries;
use crate::secrets::{Digest, random_token};

const STACK_BYTES: usize = 16 << 20;
/// How many times as long as a session's token its master token lasts.
const MASTER_LIVES: u32 = 4;
/// The release of Snowflake that drivers are told of. Some refuse an old one.
const SERVER_VERSION: &str = "9.0.0";

/// A session's token is for its requests, and its master token for getting a new pair.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Requests,
    Renewal,
}

struct Token {
    session: u64,
    purpose: Purpose,
    issued: Instant,
}

#[derive(Default)]
struct Open {
    /// A session stays here, and counts against the limit, until its thread has left.
    sessions: HashMap<u64, (Arc<Session>, JoinHandle<()>)>,
    tokens: HashMap<Digest, Token>,
    last_id: u64,
}

pub(crate) struct Sessions {
    database: Database,
    password: Digest,
    pub limits: Limits,
    pub queries: Arc<Queries>,
    open: Mutex<Open>,
}

impl Sessions {
    pub fn new(database: Database, password: &str, limits: Limits) -> Self {
        let queries = Arc::new(Queries::new(limits.result_bytes));
        Self { database, password: Digest::of(password), limits, queries, open: Mutex::default() }
    }

    /// Starts a session, and gives the reply's data. It blocks.
    pub fn log_in(&self, login: &Value, database: Option<&str>, schema: Option<&str>) -> Result<Value> {
        if !self.password.admits(login["PASSWORD"].as_str().unwrap_or_default()) {
            return Err(Fault::of_session(
                fault::WRONG_PASSWORD,
                "Incorrect username or password was specified.",
            ));
        }
        let mut connection = Connection::new(&self.database)?;
        served::cap_memory(&mut connection, self.limits.memory_bytes);
        for (name, value) in login["SESSION_PARAMETERS"].as_object().into_iter().flatten() {
            set(&mut connection, &name.to_uppercase(), value)?;
        }
        if let Some(name) = database {
            let used = connection.execute("USE DATABASE IDENTIFIER(?)", &[name.into()]);
            used.map_err(|error| Fault::of_session(fault::NO_DATABASE, error.cause()))?;
        }
        if let Some(name) = schema {
            // Tools such as dbt log in to a schema that they have yet to create.
            _ = connection.execute("USE SCHEMA IDENTIFIER(?)", &[name.into()]);
        }
        let (database, schema) = connection.namespace();
        let info =
            json!({"databaseName": database, "schemaName": schema, "warehouseName": null, "roleName": null});
        let parameters = worker::parameters(&connection);
        let id = self.start(connection, login["CLIENT_APP_ID"].as_str().unwrap_or_default())?;
        let (token, master) = self.issue(id)?;
        Ok(json!({
            "token": token, "validityInSeconds": self.life(Purpose::Requests).as_secs(),
            "masterToken": master, "masterValidityInSeconds": self.life(Purpose::Renewal).as_secs(),
            "sessionId": id, "serverVersion": SERVER_VERSION, "displayUserName": login["LOGIN_NAME"],
            "firstLogin": false, "healthCheckInterval": 45, "parameters": parameters, "sessionInfo": info,
        }))
    }

    fn start(&self, connection: Connection, driver: &str) -> Result<u64> {
        let mut open = self.open.lock();
        open.sessions.retain(|_, (_, thread)| !thread.is_finished());
        if open.sessions.len() >= self.limits.sessions {
            let most = self.limits.sessions;
            return Err(Fault::limit(format!(
                "The server has its most sessions open, {most}. Close one first."
            )));
        }
        open.last_id += 1;
        let (id, (sender, jobs)) = (open.last_id, sync_channel(MOST_WAITING));
        let session = Arc::new(Session::new(id, connection.canceller(), sender));
        let worker = Worker {
            connection,
            format_parameter: format_parameter(driver),
            session: Arc::clone(&session),
            queries: Arc::clone(&self.queries),
        };
        let builder = thread::Builder::new().name(format!("firn-session-{id}")).stack_size(STACK_BYTES);
        open.sessions.insert(id, (session, builder.spawn(move || worker.run(jobs))?));
        Ok(id)
    }

    fn life(&self, purpose: Purpose) -> Duration {
        self.limits.token_life.saturating_mul(if purpose == Purpose::Renewal { MASTER_LIVES } else { 1 })
    }

    /// Makes a pair of tokens. The pair before it goes on working, for requests that are under way, and older ones don't.
    fn issue(&self, session: u64) -> Result<(String, String)> {
        let (token, master, issued) = (random_token()?, random_token()?, Instant::now());
        let tokens = &mut self.open.lock().tokens;
        let latest = tokens.values().filter(|it| it.session == session).map(|it| it.issued).max();
        tokens.retain(|_, it| it.session != session || Some(it.issued) == latest);
        tokens.insert(Digest::of(&token), Token { session, purpose: Purpose::Requests, issued });
        tokens.insert(Digest::of(&master), Token { session, purpose: Purpose::Renewal, issued });
        Ok((token, master))
    }

    pub fn renew(&self, session: &Session) -> Result<Value> {
        let (token, master) = self.issue(session.id)?;
        Ok(json!({
            "sessionToken": token, "validityInSecondsST": self.life(Purpose::Requests).as_secs(),
            "masterToken": master, "validityInSecondsMT": self.life(Purpose::Renewal).as_secs(),
            "sessionId": session.id,
        }))
    }

    pub fn authenticate(&self, token: &str, purpose: Purpose) -> Result<Arc<Session>> {
        let open = self.open.lock();
        let token = open.tokens.get(&Digest::of(token)).filter(|it| it.purpose == purpose);
        let (id, age) = token.map(|it| (it.session, it.issued.elapsed())).ok_or_else(Fault::no_session)?;
        drop(open);
        let session = self.find(id).ok_or_else(Fault::no_session)?;
        if age >= self.life(purpose) {
            let code = if purpose == Purpose::Renewal { fault::LOG_IN_AGAIN } else { fault::RENEW_TOKEN };
            return Err(Fault::of_session(code, "The token has expired."));
        }
        session.touch();
        Ok(session)
    }

    pub fn find(&self, id: u64) -> Option<Arc<Session>> {
        let session = self.open.lock().sessions.get(&id).map(|(session, _)| Arc::clone(session));
        session.filter(|session| !session.has_ended())
    }

    /// Whether a session's thread has yet to roll back and leave.
    pub fn is_alive(&self, id: u64) -> bool {
        self.open.lock().sessions.get(&id).is_some_and(|(_, thread)| !thread.is_finished())
    }

    /// Ends idle sessions, interrupts the queries that must stop, and forgets what has expired.
    pub fn tidy(&self) {
        let mut open = self.open.lock();
        let Open { sessions, tokens, .. } = &mut *open;
        sessions.retain(|_, (_, thread)| !thread.is_finished());
        tokens.retain(|_, token| sessions.contains_key(&token.session));
        for (session, _) in sessions.values() {
            if session.last_request.lock().elapsed() > self.limits.idle {
                session.end();
            }
            session.enforce();
        }
        drop(open);
        self.queries.drop_expired();
    }

    /// Ends every session, and says whether all their threads have left.
    pub fn end_all(&self) -> bool {
        let open = self.open.lock();
        open.sessions.values().for_each(|(session, _)| session.end());
        open.sessions.values().all(|(_, thread)| thread.is_finished())
    }
}

fn set(connection: &mut Connection, name: &str, value: &Value) -> Result<()> {
    let is_drivers_own =
        ["CLIENT_", "PYTHON_", "JS_", "JDBC_", "ODBC_", "GCS_"].iter().any(|it| name.starts_with(it));
    if value.is_null() || (is_drivers_own && !name.ends_with("QUERY_RESULT_FORMAT")) {
        return Ok(());
    }
    if !name.bytes().all(|letter| letter.is_ascii_alphanumeric() || letter == b'_') {
        return Err(Fault::new(
            firndb::code::UNKNOWN_OPTION,
            format!("No session parameter is called {name:?}."),
        ));
    }
    let literal = text_of(value).replace('\\', r"\\").replace('\'', "''");
    connection.execute(&format!("ALTER SESSION SET {name} = '{literal}'"), &[])?;
    Ok(())
}
