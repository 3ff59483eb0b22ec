//! A server's address, from a URL and from the variables that libpq reads, and the way to connect to it.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use firndb::{Error, Result};
use postgres::{Client, Config};

use super::errors::{failure, invalid};
use super::password_file;
use super::sql::SESSION_SETTINGS;
use super::tls::{Mode, Tls};
use super::url::{self, escape};
use crate::transfer::outage;

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_CONNECT_SECONDS: u64 = 10;
/// A silent peer is probed after the first time and then as often as the second, so a dead one is noticed in a minute.
const KEEPALIVE_SECONDS: [u64; 2] = [30, 10];
const KEEPALIVE_PROBES: u32 = 3;

/// Each option of a URL, with the variable that stands in for it.
const OPTIONS: [(&str, &str); 10] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("dbname", "PGDATABASE"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("application_name", "PGAPPNAME"),
];

/// A database of a PostgreSQL server, and who connects to it. It prints as its URL without the password.
#[derive(Clone)]
pub(crate) struct Server {
    /// A name, an address, or the folder of a Unix socket.
    host: String,
    port: u16,
    user: String,
    database: String,
    tls: Tls,
    password: Option<String>,
    password_file: Option<PathBuf>,
    /// Zero means no limit.
    connect_seconds: u64,
    application_name: Option<String>,
}

impl Server {
    /// Reads a `postgresql://` or `postgres://` URL. The environment gives what it leaves out.
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let mut options: HashMap<_, _> = url::options(url)?.into_iter().collect();
        if let Some(unknown) =
            options.keys().filter(|name| OPTIONS.iter().all(|(known, _)| known != name)).min()
        {
            let known = OPTIONS.map(|(name, _)| name).join(", ");
            return Err(invalid(format!(
                "The PostgreSQL URL has the option '{unknown}', which Firn can't act on. Its options are {known}."
            )));
        }
        for (name, variable) in OPTIONS {
            if let Some(value) = variable_value(variable) {
                options.entry(name.to_owned()).or_insert(value);
            }
        }
        let mut take = |name: &str| options.remove(name);
        let host = take("host").unwrap_or_else(|| "localhost".to_owned());
        if host.contains(',') {
            return Err(invalid("The PostgreSQL URL has several hosts. Give only the primary."));
        }
        let port = match take("port") {
            None => DEFAULT_PORT,
            // The text isn't quoted, since it may be part of a password that wasn't escaped.
            Some(port) => port.parse().ok().filter(|port| *port > 0).ok_or_else(|| {
                invalid("The port of the PostgreSQL URL, or PGPORT, must be a number from 1 to 65535.")
            })?,
        };
        let user =
            take("user").or_else(|| ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(variable_value));
        let user = user.ok_or_else(|| {
            invalid("The PostgreSQL URL names no user. Write postgresql://USER@HOST/DATABASE, or set PGUSER.")
        })?;
        let connect_seconds = match take("connect_timeout") {
            None => DEFAULT_CONNECT_SECONDS,
            Some(text) => text.parse::<u32>().map(u64::from).map_err(|_| {
                invalid("The connect_timeout of the PostgreSQL URL must be a whole number of seconds.")
            })?,
        };
        Ok(Self {
            host,
            port,
            database: take("dbname").unwrap_or_else(|| user.clone()),
            user,
            tls: Tls::new(take("sslmode").as_deref(), take("sslrootcert").as_deref())?,
            password: take("password"),
            password_file: take("passfile").map(std::path::absolute).and_then(std::io::Result::ok),
            connect_seconds,
            application_name: take("application_name"),
        })
    }

    /// The URL in one spelling, with all that the environment added, and without the password.
    pub(crate) fn stored_url(&self) -> String {
        let mut url = format!("{}?sslmode={}", self.address(), self.tls.mode().name());
        let options = [
            ("sslrootcert", self.tls.root_option()),
            ("passfile", self.password_file.as_ref().map(|path| path.display().to_string())),
            (
                "connect_timeout",
                (self.connect_seconds != DEFAULT_CONNECT_SECONDS).then(|| self.connect_seconds.to_string()),
            ),
            ("application_name", self.application_name.clone()),
        ];
        for (name, value) in options {
            if let Some(value) = value {
                let _ = write!(url, "&{name}={}", escape(&value).replace("%2F", "/"));
            }
        }
        url
    }

    /// The URL without the password and the options, for messages.
    pub(crate) fn address(&self) -> String {
        let host = match self.host.parse::<std::net::Ipv6Addr>() {
            Ok(address) => format!("[{address}]"),
            Err(_) => escape(&self.host),
        };
        format!("postgresql://{}@{host}:{}/{}", escape(&self.user), self.port, escape(&self.database))
    }

    /// Opens a session that has the [`SESSION_SETTINGS`].
    pub(crate) fn connect(&self) -> Result<Client> {
        let action = format!("connect to {}", self.address());
        let mut config = Config::new();
        config
            .host(&self.host)
            .port(self.port)
            .user(&self.user)
            .dbname(&self.database)
            .application_name(self.application_name.as_deref().unwrap_or("firn"))
            .keepalives_idle(Duration::from_secs(KEEPALIVE_SECONDS[0]))
            .keepalives_interval(Duration::from_secs(KEEPALIVE_SECONDS[1]))
            .keepalives_retries(KEEPALIVE_PROBES);
        // As in libpq, a Unix socket is never encrypted.
        let tls = if self.is_socket() { Tls::none() } else { self.tls.clone() };
        config.ssl_mode(tls.mode().for_driver());
        let password = self.password();
        if let Some(password) = &password {
            config.password(password);
        }
        let limit = match self.connect_seconds {
            0 => Duration::MAX,
            seconds => {
                config.connect_timeout(Duration::from_secs(seconds));
                Duration::from_secs(seconds)
            }
        };
        // The driver's own limit ends with the TCP handshake, and a server may accept and then say nothing.
        let (sender, receiver) = mpsc::channel();
        let connector = tls.connector()?;
        let open = move || {
            let mut client = config.connect(connector)?;
            client.batch_execute(SESSION_SETTINGS)?;
            Ok::<_, postgres::Error>(client)
        };
        std::thread::Builder::new().spawn(move || drop(sender.send(open()))).map_err(Error::external)?;
        match receiver.recv_timeout(limit) {
            Ok(Ok(client)) => Ok(client),
            Ok(Err(error)) if password.is_none() && asks_for_password(&error) => {
                Err(Error::external(format!(
                    "Could not {action}: the server asks for a password. Set PGPASSWORD, or add a line to ~/.pgpass \
                 or to the file that PGPASSFILE names. That file counts only with the mode 0600."
                )))
            }
            Ok(Err(error)) => Err(failure(&action, &error)),
            Err(_) => Err(outage(format!("Could not {action}: no answer in {} s.", self.connect_seconds))),
        }
    }

    /// The connection string for `pg_walstream`, to which the caller adds `replication=database`. It has the password.
    pub(crate) fn conninfo(&self) -> Result<String> {
        if self.is_socket() {
            return Err(invalid(
                "A pull needs a host's name or address, such as localhost, and not a Unix socket.",
            ));
        }
        let mut options = vec![
            ("host", self.host.clone()),
            ("port", self.port.to_string()),
            ("user", self.user.clone()),
            ("dbname", self.database.clone()),
            ("sslmode", self.tls.mode().name().to_owned()),
            ("connect_timeout", self.connect_seconds.to_string()),
            ("keepalives_idle", KEEPALIVE_SECONDS[0].to_string()),
            ("keepalives_interval", KEEPALIVE_SECONDS[1].to_string()),
            ("keepalives_count", KEEPALIVE_PROBES.to_string()),
        ];
        if matches!(self.tls.mode(), Mode::VerifyCa | Mode::VerifyFull) {
            options.extend(self.tls.root_bundle().map(|path| ("sslrootcert", path.display().to_string())));
        }
        options.extend(self.password().map(|password| ("password", password)));
        // Unlike libpq, that crate doubles a quote and gives a backslash no meaning.
        let pairs = options.iter().map(|(name, value)| format!("{name}='{}'", value.replace('\'', "''")));
        Ok(pairs.collect::<Vec<_>>().join(" "))
    }

    fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    /// The file is read for each connection, so a long run picks up a changed password.
    fn password(&self) -> Option<String> {
        self.password.clone().or_else(|| {
            let path = self.password_file.clone().or_else(|| Some(std::env::home_dir()?.join(".pgpass")))?;
            let port = self.port.to_string();
            let find = |host| password_file::find(&path, [host, &port, &self.database, &self.user]);
            find(&self.host).or_else(|| self.is_socket().then(|| find("localhost"))?)
        })
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.stored_url())
    }
}

fn variable_value(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn asks_for_password(error: &postgres::Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.to_string() == "password missing")
}
