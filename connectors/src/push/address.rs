//! The URL of a target.

use std::path::{Path, PathBuf};

use firndb::{Error, Result, code};

/// Where a push writes.
pub(super) enum Address {
    /// An absolute path, or the URL of a folder in a bucket.
    Delta(String),
    /// The URL as it was given, which may have a password, and as it is stored.
    #[cfg(feature = "postgres")]
    Postgres { given: String, stored: String },
    /// An absolute path.
    Sqlite(String),
}

impl Address {
    /// No error repeats the URL, since it may have a password.
    pub fn parse(url: &str) -> Result<Self> {
        match url.split_once(':').unwrap_or_default() {
            ("delta", location) => match location.split_once("://") {
                None => absolute(location).map(Self::Delta),
                Some((_, rest)) if rest.split('/').next().is_some_and(|host| host.contains('@')) => {
                    Err(invalid("The URL of a bucket takes no credentials. Put them in the AWS_ variables."))
                }
                Some(_) => Ok(Self::Delta(location.trim_end_matches('/').to_owned())),
            },
            #[cfg(feature = "postgres")]
            ("postgresql" | "postgres", _) => {
                let stored = crate::postgres::Server::parse(url)?.stored_url();
                Ok(Self::Postgres { given: url.to_owned(), stored })
            }
            #[cfg(not(feature = "postgres"))]
            ("postgresql" | "postgres", _) => Err(super::not_built("postgres")),
            ("sqlite", ":memory:") => Err(invalid("A push to SQLite needs a file, as in sqlite:orders.db.")),
            ("sqlite", path) => absolute(path).map(Self::Sqlite),
            _ => Err(invalid("The URL of a target starts with delta:, postgresql:// or sqlite:.")),
        }
    }

    /// The URL in one spelling, whatever the working directory, and without a password.
    pub fn stored(&self) -> String {
        match self {
            Self::Delta(location) => format!("delta:{location}"),
            #[cfg(feature = "postgres")]
            Self::Postgres { stored, .. } => stored.clone(),
            Self::Sqlite(path) => format!("sqlite:{path}"),
        }
    }

    /// The word for the kind of target in a push's default name.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Delta(_) => "delta",
            #[cfg(feature = "postgres")]
            Self::Postgres { .. } => "postgres",
            Self::Sqlite(_) => "sqlite",
        }
    }
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::coded(code::BAD_OPTION_VALUE, message)
}

/// The path with as much of it resolved as exists, so that it is the same before and after the target is created.
fn absolute(path: &str) -> Result<String> {
    let whole = std::path::absolute(path)
        .map_err(|cause| invalid(format!("The target's path {path:?} can't be used: {cause}.")))?;
    let resolve = |start: &Path| Some(start.canonicalize().ok()?.join(whole.strip_prefix(start).ok()?));
    let resolved: PathBuf =
        whole.ancestors().find_map(resolve).as_ref().unwrap_or(&whole).components().collect();
    let text = resolved.into_os_string().into_string();
    text.map_err(|path| invalid(format!("The target's path {path:?} is not UTF-8.")))
}
