//! `firn serve`

use std::env::{self, VarError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use firndb::Database;
use firndb_server::{Options, Server, random_password};
use firndb_sql::{Event, Runner};

use super::signals::on_first_signal;

#[derive(clap::Args)]
pub struct Serve {
    /// The database's folder, which is made if it is missing
    db: PathBuf,
    /// The port to listen on, or 0 for any free one
    #[arg(long, default_value_t = 8085)]
    port: u16,
    /// The address to listen on. Any but a loopback one needs TLS
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// A PEM file with the server's certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// A PEM file with the certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A folder or a bucket's URL that stages and external tables may use. It can be repeated
    #[arg(long, value_name = "PLACE")]
    allow: Vec<String>,
    /// The most sessions that may be open [default: 128]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_sessions: Option<u16>,
    /// How long a session lasts without a request, such as 10m [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    idle_timeout: Option<Duration>,
    /// The memory of each session's sorts, joins and aggregates, in MiB [default: 2048]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    session_memory: Option<u32>,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let (password, is_made) = match env::var("FIRN_PASSWORD") {
            Err(VarError::NotPresent) => (random_password()?, true),
            given => (given.map_err(|_| anyhow!("FIRN_PASSWORD isn't UTF-8"))?, false),
        };
        let mut options = Options::new(&password);
        (options.host, options.port, options.allowed_places) = (self.host, self.port, self.allow);
        options.tls = self.tls_cert.zip(self.tls_key);
        let limits = &mut options.limits;
        limits.sessions = self.max_sessions.map_or(limits.sessions, usize::from);
        limits.idle = self.idle_timeout.unwrap_or(limits.idle);
        limits.memory_bytes =
            self.session_memory.map_or(limits.memory_bytes, |it| (it as usize).saturating_mul(1 << 20));

        let database = Database::open(&self.db)?;
        // Binding confines the handle, so it comes before the runner.
        let server = Server::bind(&database, options)?;
        let runner = Runner::new(&database);
        let (server_stopper, runner_stopper) = (server.stopper(), runner.stopper());
        let stop = move || {
            server_stopper.stop();
            runner_stopper.stop();
        };
        on_first_signal(stop.clone())?;
        say(format_args!("Listening on {}", server.url()));
        if is_made {
            say(format_args!("Password: {password}"));
        }
        // Neither goes on alone, or tasks would stop with nobody the wiser.
        let stop_serving = stop.clone();
        let serving = thread::spawn(move || (server.run(), stop_serving()).0);
        let ran = runner.run(|event: &Event| {
            say(format_args!("{} {event}", humantime::format_rfc3339_millis(event.time)))
        });
        stop();
        serving.join().map_err(|_| anyhow!("the server failed"))??;
        ran.context("the runner of pipes and tasks failed")
    }
}

/// A log that no one reads is no reason to stop.
fn say(line: std::fmt::Arguments) {
    _ = writeln!(io::stdout(), "{line}");
}
