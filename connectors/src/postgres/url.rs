//! The grammar of libpq's URLs, which is looser than the web's: any part may be missing, and `+` is no space.
//!
//! No error here quotes the URL, since it may hold a password.

use firndb::{Error, Result};

use super::errors::invalid;

/// The parts of a URL under the names of their options, in order. Empty ones are left out.
pub(super) fn options(url: &str) -> Result<Vec<(String, String)>> {
    let rest = ["postgresql://", "postgres://"].into_iter().find_map(|scheme| url.strip_prefix(scheme));
    let rest =
        rest.ok_or_else(|| invalid("A PostgreSQL URL has the form postgresql://USER@HOST:PORT/DATABASE."))?;
    let (credentials, rest) = match rest[..rest.find('/').unwrap_or(rest.len())].rfind('@') {
        Some(at) => (&rest[..at], &rest[at + 1..]),
        None => ("", rest),
    };
    let (user, password) = split(credentials, ':');
    if user.contains('?') {
        return Err(unescaped());
    }
    let (rest, query) = split(rest, '?');
    let (authority, database) = split(rest, '/');
    if database.contains('@') {
        return Err(unescaped());
    }
    let (host, port) = match authority.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        _ if authority.contains(',') => (authority, ""),
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => split(authority, ':'),
    };
    let mut pairs =
        vec![("user", user), ("password", password), ("host", host), ("port", port), ("dbname", database)];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(pair.split_once('=').filter(|(name, _)| !name.contains('@')).ok_or_else(unescaped)?);
    }
    pairs.retain(|(_, value)| !value.is_empty());
    pairs.into_iter().map(|(name, value)| Ok((unescape(name)?, unescape(value)?))).collect()
}

fn split(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

fn unescaped() -> Error {
    invalid(
        "The PostgreSQL URL is malformed. Write options as ?NAME=VALUE&NAME=VALUE. In names and passwords, write \
         % as %25, / as %2F, ? as %3F, & as %26 and @ as %40.",
    )
}

fn unescape(text: &str) -> Result<String> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2).ok_or_else(unescaped)?;
        bytes.extend(hex::decode(digits).map_err(|_| unescaped())?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(unescaped)
}

/// The text as one part of a URL.
pub(super) fn escape(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    escaped.collect()
}
