//! Why a request failed, as the protocol says it.

use std::fmt::Display;
use std::io;

use arrow::error::ArrowError;
use firndb::code::{self, Code};
use hyper::StatusCode;
use serde_json::{Value, json};

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// The codes by which drivers tell what to do about a session.
pub(crate) const WRONG_PASSWORD: &str = "390100";
pub(crate) const NO_SESSION: &str = "390104";
pub(crate) const RENEW_TOKEN: &str = "390112";
pub(crate) const LOG_IN_AGAIN: &str = "390114";
pub(crate) const NO_DATABASE: &str = "390201";
pub(crate) const REFUSED: &str = "390400";

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    /// Drivers read the code only under 200, and send a request again after most other statuses.
    pub status: StatusCode,
    pub code: &'static str,
    pub sql_state: &'static str,
    pub message: String,
}

impl Fault {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { sql_state: code.sql_state().as_str(), ..Self::of_session(code.digits(), message) }
    }

    pub fn of_session(code: &'static str, message: impl Into<String>) -> Self {
        Self { status: StatusCode::OK, code, sql_state: "08001", message: message.into() }
    }

    pub fn http(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, ..Self::of_session(REFUSED, message) }
    }

    /// A request that is over one of the server's limits.
    pub fn limit(message: impl Into<String>) -> Self {
        Self { sql_state: "54000", ..Self::of_session(REFUSED, message) }
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(code::INTERNAL, format!("The server failed: {cause}"))
    }

    pub fn no_session() -> Self {
        Self::of_session(NO_SESSION, "The session doesn't exist, or has ended. Log in again.")
    }

    pub fn reply(&self, query_id: Option<&str>) -> Value {
        let data = json!({"errorCode": self.code, "sqlState": self.sql_state, "queryId": query_id});
        json!({"success": false, "code": self.code, "message": self.message, "data": data})
    }
}

pub(crate) fn success(data: Value) -> Value {
    let mut reply = json!({"success": true, "code": null, "message": null});
    reply["data"] = data;
    reply
}

impl From<firndb_sql::Error> for Fault {
    fn from(error: firndb_sql::Error) -> Self {
        Self::new(error.class(), error.to_string())
    }
}

impl From<firndb::Error> for Fault {
    fn from(error: firndb::Error) -> Self {
        firndb_sql::Error::from(error).into()
    }
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        firndb_sql::Error::from(error).into()
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::internal(error)
    }
}
