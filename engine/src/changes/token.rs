//! The end of a read of a stream, in a form that can be saved.

use std::fmt;
use std::str::FromStr;

use firndb_format::{DatabaseId, ObjectId, Sequence};

use crate::Error;

/// How far a read of a stream went.
///
/// A consumer that writes to another system saves the token's text in the same transaction as the rows. Then it
/// calls [`Database::acknowledge`](crate::Database::acknowledge), and does so again with the saved token
/// whenever it restarts. No change is then lost or repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token {
    pub(super) database: DatabaseId,
    pub(super) stream: ObjectId,
    pub(super) end: Sequence,
}

impl Token {
    /// A mistyped offset would skip changes in silence, so the text carries a check.
    fn check(self) -> u16 {
        xxhash_rust::xxh3::xxh3_64(
            [self.database.0, self.stream.0, self.end.0].map(u64::to_le_bytes).as_flattened(),
        ) as u16
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "firn1-{}-{}-{:x}-{:04x}", self.database, self.stream, self.end.0, self.check())
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let mut numbers =
                text.strip_prefix("firn1-")?.split('-').map(|hex| u64::from_str_radix(hex, 16).ok());
            let mut next = || numbers.next().flatten();
            let token =
                Self { database: DatabaseId(next()?), stream: ObjectId(next()?), end: Sequence(next()?) };
            (token.to_string() == text).then_some(token)
        };
        parse().ok_or_else(|| Error::invalid(format!("{text:?} is not a stream token, or is damaged")))
    }
}
