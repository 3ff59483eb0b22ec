//! The password and the tokens.

use std::io;

use sha2::{Digest as _, Sha256};

/// What is kept of a secret. The time that it takes to compare two digests says nothing about the secrets.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    pub fn of(secret: &str) -> Self {
        Self(Sha256::digest(secret).into())
    }

    /// Whether this is the secret, in a time that doesn't depend on where they differ.
    pub fn admits(&self, secret: &str) -> bool {
        let pairs = self.0.into_iter().zip(Self::of(secret).0);
        pairs.fold(0, |difference, (own, given)| std::hint::black_box(difference | (own ^ given))) == 0
    }
}

fn random_hex<const BYTES: usize>() -> io::Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}

/// A password of 128 bits from the system's source of randomness.
pub fn random_password() -> io::Result<String> {
    random_hex::<16>()
}

pub(crate) fn random_token() -> io::Result<String> {
    random_hex::<32>()
}

/// Drivers check that a query's ID has the form of a UUID.
pub(crate) fn random_query_id() -> io::Result<String> {
    let digits = random_hex::<16>()?;
    Ok([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-"))
}
