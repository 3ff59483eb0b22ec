//! The driver's errors as Firn's, and which of them may pass.

use std::error::Error as _;
use std::io;

use firndb::{Error, code};

use crate::transfer::outage;

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::coded(code::BAD_OPTION_VALUE, message)
}

/// The error "Could not `action`: …". It is an [`outage`] where trying again may help.
pub(crate) fn failure(action: &str, error: &postgres::Error) -> Error {
    let cause = match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => {
            let parts = [Some(refusal.message()), refusal.detail(), refusal.hint()];
            parts.into_iter().flatten().map(|part| part.trim_end_matches('.')).collect::<Vec<_>>().join(". ")
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    };
    let message = format!("Could not {action}: {cause}.{}", certificate_advice(&cause));
    if may_pass(error) { outage(message) } else { Error::external(message) }
}

/// OpenSSL takes two kinds of certificate that rustls refuses, so psql's users don't expect this.
fn certificate_advice(cause: &str) -> &'static str {
    if cause.contains("UnsupportedCertVersion") || cause.contains("CaUsedAsEndEntity") {
        " The server's certificate must be of X.509 version 3, and no authority's own. Issue it with the extensions \
         subjectAltName and basicConstraints=CA:FALSE."
    } else {
        ""
    }
}

fn may_pass(error: &postgres::Error) -> bool {
    if let Some(state) = error.code() {
        return match state.code() {
            // A violation of the protocol would only be repeated.
            "08P01" => false,
            // A failure to serialize, a deadlock, too many connections, and a lock's timeout.
            "40001" | "40P01" | "53300" | "55P03" => true,
            // A shutdown, a crash, a start, and the end of an idle session.
            "57P01" | "57P02" | "57P03" | "57P05" => true,
            other => other.starts_with("08"),
        };
    }
    // A bad certificate and a garbled message are errors of I/O too, but of these kinds.
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    error.is_closed()
        || cause.is_some_and(|cause| {
            use io::ErrorKind::{InvalidData, InvalidInput, Other, PermissionDenied};
            !matches!(cause.kind(), InvalidData | InvalidInput | Other | PermissionDenied)
        })
}
