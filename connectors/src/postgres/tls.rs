//! Encryption, and the checks of a server's certificate that `sslmode` and `sslrootcert` ask for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use firndb::{Error, Result};
use postgres::config::SslMode;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::errors::invalid;

/// The value of `sslrootcert` that means the system's roots.
const SYSTEM: &str = "system";
/// Where Debian's family, Red Hat's and macOS keep the system's roots in one file.
const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/// The values of `sslmode`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Mode {
    const ALL: [Self; 5] = [Self::Disable, Self::Prefer, Self::Require, Self::VerifyCa, Self::VerifyFull];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Disable => "disable",
            Self::Prefer => "prefer",
            Self::Require => "require",
            Self::VerifyCa => "verify-ca",
            Self::VerifyFull => "verify-full",
        }
    }

    pub(super) fn for_driver(self) -> SslMode {
        match self {
            Self::Disable => SslMode::Disable,
            Self::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        }
    }
}

#[derive(Clone)]
pub(super) struct Tls {
    mode: Mode,
    /// The file of trusted certificates. Without one, a mode that verifies trusts the system's.
    root_file: Option<PathBuf>,
}

impl Tls {
    pub(super) fn none() -> Self {
        Self { mode: Mode::Disable, root_file: None }
    }

    pub(super) fn new(sslmode: Option<&str>, sslrootcert: Option<&str>) -> Result<Self> {
        let mode = sslmode.map(|name| {
            Mode::ALL.into_iter().find(|mode| mode.name() == name).ok_or_else(|| {
                invalid(format!(
                    "The sslmode '{name}' isn't one of {}.",
                    Mode::ALL.map(Mode::name).join(", ")
                ))
            })
        });
        let mode = mode.transpose()?;
        let root_file = match sslrootcert {
            Some(SYSTEM) if mode.is_some_and(|mode| mode != Mode::VerifyFull) => {
                return Err(invalid("sslrootcert=system needs sslmode=verify-full."));
            }
            Some(SYSTEM) => return Ok(Self { mode: Mode::VerifyFull, root_file: None }),
            Some(path) => Some(std::path::absolute(path).map_err(Error::external)?),
            None => std::env::home_dir()
                .map(|home| home.join(".postgresql/root.crt"))
                .filter(|path| path.is_file()),
        };
        match (mode.unwrap_or(Mode::Prefer), root_file) {
            (Mode::Disable, _) => Ok(Self::none()),
            // Anyone can get a certificate from a public authority, so only the name in it proves anything.
            (Mode::VerifyCa, None) => Err(invalid(
                "sslmode=verify-ca needs sslrootcert=FILE. To trust the system's roots, use sslmode=verify-full.",
            )),
            // libpq too checks the chain whenever it has a file of roots.
            (Mode::Require, root_file @ Some(_)) => Ok(Self { mode: Mode::VerifyCa, root_file }),
            (mode, root_file) => Ok(Self { mode, root_file }),
        }
    }

    pub(super) fn mode(&self) -> Mode {
        self.mode
    }

    /// The value of `sslrootcert` that gives these roots again.
    pub(super) fn root_option(&self) -> Option<String> {
        let file = self.root_file.as_ref().map(|path| path.display().to_string());
        file.or_else(|| (self.mode == Mode::VerifyFull).then(|| SYSTEM.to_owned()))
    }

    /// The roots as one file, for a client that can't ask the system for its own.
    pub(super) fn root_bundle(&self) -> Option<PathBuf> {
        let chosen = self.root_file.clone().or_else(|| std::env::var_os("SSL_CERT_FILE").map(PathBuf::from));
        chosen.or_else(|| SYSTEM_BUNDLES.into_iter().map(PathBuf::from).find(|path| path.is_file()))
    }

    pub(super) fn connector(&self) -> Result<MakeRustlsConnect> {
        let certificates = match &self.root_file {
            Some(path) => Some(read_certificates(path)?),
            None => (self.mode == Mode::VerifyFull).then(|| rustls_native_certs::load_native_certs().certs),
        };
        let roots = certificates.map(|certificates| {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(certificates);
            store
        });
        let provider = Arc::new(aws_lc_rs::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { roots, checks_name: self.mode == Mode::VerifyFull, algorithms };
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::external)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        Ok(MakeRustlsConnect::new(config))
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let unreadable =
        |cause: String| invalid(format!("Could not read the sslrootcert {}: {cause}.", path.display()));
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>) {
        Ok(certificates) if certificates.is_empty() => {
            Err(unreadable("it has no certificate in PEM form".into()))
        }
        Ok(certificates) => Ok(certificates),
        Err(error) => Err(unreadable(error.to_string())),
    }
}

/// Checks the chain if it has roots, and the host's name if asked to. The handshake's signature is always checked.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
