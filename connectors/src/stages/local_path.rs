//! Paths on this machine, as users give them.

use std::path::PathBuf;

use firndb::{Error, Result, code};

use crate::errors::unsupported;

/// The absolute path that a `file://` URL or a plain path means. It is taken as typed, with no escapes.
pub fn local_path(url: &str) -> Result<PathBuf> {
    let is_scheme = |text: &str| text.chars().all(|letter| letter.is_ascii_alphanumeric());
    let path = match url.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) {
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("file") => path,
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("s3") => {
            return Err(unsupported("a bucket's URL in place of a path on this machine"));
        }
        Some((scheme, _)) => {
            return Err(unsupported(format_args!("a URL that starts with {scheme}://")));
        }
        None => url,
    };
    let absolute =
        std::path::absolute(path).ok().filter(|path| path.to_str().is_some_and(|it| !it.contains('\0')));
    absolute.ok_or_else(|| Error::coded(code::BAD_ARGUMENT, format!("'{}' is no path.", url.escape_debug())))
}
