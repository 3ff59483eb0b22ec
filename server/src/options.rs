//! What the operator chooses.

use std::path::PathBuf;
use std::time::Duration;

/// Where a server listens, whom it lets in and what they may reach.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// A name or an address. Any but a loopback one needs `tls`.
    pub host: String,
    /// The port. With 0, the system picks one.
    pub port: u16,
    /// The password of every user.
    pub password: String,
    /// The PEM files of the certificate chain and of its private key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// The folders and bucket URLs that stages and external tables may use.
    pub allowed_places: Vec<String>,
    /// What clients may take.
    pub limits: Limits,
}

impl Options {
    /// Any free port of 127.0.0.1, with no place allowed outside the database.
    pub fn new(password: impl Into<String>) -> Self {
        Self {
            host: "127.0.0.1".to_owned(),
            port: 0,
            password: password.into(),
            tls: None,
            allowed_places: Vec::new(),
            limits: Limits::default(),
        }
    }
}

/// What clients may take of a server.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Open sessions.
    pub sessions: usize,
    /// The bytes of a request's body, both as sent and once it is decompressed.
    pub request_bytes: usize,
    /// The bytes of one uploaded file.
    pub upload_bytes: u64,
    /// The bytes on disk of all results together, and so of any one.
    pub result_bytes: u64,
    /// The memory of one session's sorts, joins and aggregates.
    pub memory_bytes: usize,
    /// How long a session lasts without a request.
    pub idle: Duration,
    /// How long a session's token and the URL of a staged file last. The token that renews it lasts four times as long.
    pub token_life: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            sessions: 128,
            request_bytes: 64 << 20,
            upload_bytes: 5 << 30,
            result_bytes: 16 << 30,
            memory_bytes: 2 << 30,
            idle: Duration::from_secs(3600),
            token_life: Duration::from_secs(3600),
        }
    }
}
