//! A byte that picks a piece, a permit or a receipt, and then its body. A piece that decodes is read too.

use std::fmt::Debug;

use firndb_format::log::Identity;
use firndb_format::pieces::{Permit, Piece, Place, Receipt};

use super::recovery::{drain, kept_folder};

const KINDS: [&str; 3] = ["piece", "permit", "receipt"];

/// The input that stands for an encoded message.
pub fn input_of(message: &[u8]) -> Vec<u8> {
    let body = message.iter().position(|byte| *byte == b'\n').unwrap();
    let kind = KINDS.iter().position(|kind| message[..body].ends_with(kind.as_bytes())).unwrap();
    [&[kind as u8], &message[body + 1..message.len() - 4]].concat()
}

fn round_trip<T: PartialEq + Debug>(
    bytes: &[u8],
    decode: fn(&[u8]) -> firndb_format::Result<T>,
    encode: fn(&T) -> Vec<u8>,
) -> Option<T> {
    let message = decode(bytes).ok()?;
    assert_eq!(decode(&encode(&message)).unwrap(), message);
    Some(message)
}

pub fn run(input: &[u8]) {
    decodes(input);
}

/// Runs the input, and says whether it decoded.
pub fn decodes(input: &[u8]) -> bool {
    let Some((kind, body)) = input.split_first() else { return false };
    let kind = KINDS[usize::from(*kind) % KINDS.len()];
    let mut bytes = [format!("Firn {} {kind}\n", env!("CARGO_PKG_VERSION")).as_bytes(), body].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    match kind {
        "piece" => round_trip(&bytes, Piece::decode, Piece::encode).map(read).is_some(),
        "permit" => round_trip(&bytes, Permit::decode, Permit::encode).is_some(),
        _ => round_trip(&bytes, Receipt::decode, Receipt::encode).is_some(),
    }
}

/// Reads from the kept database, whatever folder or bucket the input names.
fn read(piece: Piece) {
    let folder = kept_folder();
    let database = Identity::decode(&std::fs::read(folder.join("database")).unwrap()).unwrap().database;
    let place = Place { database, folder: folder.to_str().unwrap().to_owned(), bucket: None };
    let piece = firndb::pieces::Piece::from_bytes(&Piece { place, ..piece }.encode()).unwrap();
    let _ = piece.read().and_then(drain);
}
