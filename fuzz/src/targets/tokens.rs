//! A stream's token without its checksum, which is used on the kept database, or a statement's ID.

use firndb::{StatementId, Token};

use super::recovery::{drain, open_whole};

/// The token whose text, up to the checksum, is `text`.
pub fn token_of(text: &str) -> Option<Token> {
    let numbers = text.split('-').skip(1).filter_map(|hex| u64::from_str_radix(hex, 16).ok());
    let checksum = xxhash_rust::xxh3::xxh3_64(&Vec::from_iter(numbers.flat_map(u64::to_le_bytes))) as u16;
    let text = format!("{text}-{checksum:04x}");
    let token: Token = text.parse().ok()?;
    assert_eq!(token.to_string(), text);
    Some(token)
}

pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(token) = text.parse::<Token>() {
        assert_eq!(token.to_string(), text);
    }
    if let Ok(statement) = text.parse::<StatementId>() {
        assert!(statement.to_string().eq_ignore_ascii_case(&text));
    }
    let Some(token) = token_of(&text) else { return };
    let folder = tempfile::tempdir().unwrap();
    let db = open_whole(folder.path());
    let _ = db.snapshot().unwrap().read_stream_after(&token).and_then(drain);
    if db.acknowledge(&token).is_ok() {
        let damage = firndb::verify(folder.path()).unwrap().damage;
        assert!(damage.is_empty(), "acknowledging {token} did damage: {damage:?}");
    }
}
