//! Listening, and the life of a server.

mod body;
mod routes;

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use firndb::Database;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{Notify, Semaphore};
use tokio_rustls::TlsAcceptor;

use self::body::PATIENCE;
use self::routes::Service;
use crate::options::Options;
use crate::sessions::Sessions;

const MOST_CONNECTIONS: usize = 512;
const HEAD_BYTES: usize = 64 << 10;
/// How many requests of the largest size fit in the memory for requests.
const LARGE_REQUESTS: usize = 4;
const TIDY_INTERVAL: Duration = Duration::from_millis(50);

/// A server that has its address, and answers once it is [run](Self::run).
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    service: Arc<Service>,
    stopper: Stopper,
}

/// Stops a [`Server`], from any thread.
#[derive(Clone, Debug, Default)]
pub struct Stopper(Arc<Notify>);

impl Stopper {
    /// Makes [`Server::run`] cancel all queries, roll all sessions back and return.
    pub fn stop(&self) {
        self.0.notify_one();
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

impl Server {
    /// Takes the address. From then on, all SQL on this handle of the database is confined to the allowed places.
    pub fn bind(database: &Database, options: Options) -> io::Result<Self> {
        let Options { host, port, password, tls, allowed_places, limits } = options;
        if password.is_empty() {
            return Err(invalid("the password can't be empty".to_owned()));
        }
        let cannot = |error: io::Error| {
            io::Error::new(error.kind(), format!("can't listen on {host}:{port}: {error}"))
        };
        let addresses: Vec<_> = (host.as_str(), port).to_socket_addrs().map_err(cannot)?.collect();
        if tls.is_none() && !addresses.iter().all(|address| address.ip().is_loopback()) {
            return Err(invalid(format!(
                "{host} is no loopback address, so it needs a TLS certificate and its key"
            )));
        }
        let tls = tls.map(|(certificate, key)| acceptor(&certificate, &key)).transpose()?;
        firndb_sql::confine(database, &allowed_places).map_err(|error| invalid(error.to_string()))?;
        let listener = TcpListener::bind(&addresses[..]).map_err(cannot)?;
        listener.set_nonblocking(true)?;
        let request_memory = limits.request_bytes.saturating_mul(LARGE_REQUESTS).min(Semaphore::MAX_PERMITS);
        let service = Arc::new(Service {
            sessions: Sessions::new(database.clone(), &password, limits),
            scheme: if tls.is_some() { "https" } else { "http" },
            request_memory: Arc::new(Semaphore::new(request_memory)),
        });
        Ok(Self { address: listener.local_addr()?, listener, tls, service, stopper: Stopper::default() })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address as a URL, such as `http://127.0.0.1:8085`.
    pub fn url(&self) -> String {
        format!("{}://{}", self.service.scheme, self.address)
    }

    /// What stops it.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Answers clients until it is stopped. Pipes, tasks and refreshes need a [`firndb_sql::Runner`] beside it.
    pub fn run(self) -> io::Result<()> {
        let Self { listener, tls, service, stopper, .. } = self;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_name("firn-http").enable_all().build()?;
        let outcome = runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            let (places, mut ticks) = (Arc::new(Semaphore::new(MOST_CONNECTIONS)), tokio::time::interval(TIDY_INTERVAL));
            loop {
                tokio::select! {
                    () = stopper.0.notified() => return Ok(()),
                    _ = ticks.tick() => service.sessions.tidy(),
                    accepted = listener.accept() => match (accepted, Arc::clone(&places).try_acquire_owned()) {
                        (Ok((stream, _)), Ok(place)) => {
                            let serving = connect(stream, tls.clone(), Arc::clone(&service));
                            tokio::spawn(async move { (serving.await, place) });
                        }
                        (Ok(_), Err(_)) => {}
                        // The process may be out of file descriptors for now.
                        (Err(_), _) => tokio::time::sleep(TIDY_INTERVAL).await,
                    },
                }
            }
        });
        drop(runtime);
        while !service.sessions.end_all() {
            std::thread::sleep(Duration::from_millis(5));
        }
        outcome
    }
}

fn acceptor(certificate: &Path, key: &Path) -> io::Result<TlsAcceptor> {
    let unreadable = |file: &Path, error| invalid(format!("can't read {} as PEM: {error}", file.display()));
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| unreadable(certificate, error))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| invalid(format!("can't use the certificate and its key: {error}")))?;
    Ok(Arc::new(config).into())
}

/// A connection that fails is the client's concern alone.
async fn connect(stream: TcpStream, tls: Option<TlsAcceptor>, service: Arc<Service>) {
    _ = stream.set_nodelay(true);
    match tls {
        None => serve(stream, &service).await,
        Some(tls) => {
            if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, tls.accept(stream)).await {
                serve(stream, &service).await;
            }
        }
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, service: &Service) {
    let answer = service_fn(|request| async { Ok::<_, Infallible>(service.answer(request).await) });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(HEAD_BYTES);
    _ = builder.serve_connection(TokioIo::new(stream), answer).await;
}
