//! Damage that only one checksum stands in the way of.

use std::path::{Path, PathBuf};

use firndb::{ErrorKind, Token};

use super::ledger::Step::Enter;
use super::ledger::{self, FILE_SIZED};
use super::{assert_names, ledger_after, open};
use crate::support::{Fixture, files, pairs};

#[test]
fn a_partition_that_is_whole_but_not_the_committed_one_is_refused() {
    let disk = ledger_after(0, &[Enter(FILE_SIZED)]).0;
    let name = disk.names("partitions/").remove(0);
    disk.edit(&name, |bytes| {
        bytes[20] ^= 1;
        firndb_format::repair_checksums(bytes);
    });
    let error = ledger::audit(&open(&disk).unwrap()).unwrap_err();
    assert_names(&error, ErrorKind::Corrupt, "not the partition that was committed");
}

/// One partition, and an index of its keys.
fn indexed() -> Fixture {
    let db = Fixture::empty();
    let rows =
        |count: i64| pairs((0..count).map(|n| (n * 7 % 3000, format!("{:x}", n.wrapping_pow(9)).repeat(3))));
    db.create(&rows(0));
    db.commit(|tx| tx.merge("t", &["id"], [rows(3000)]));
    db.begin().unwrap().merge("t", &["id"], [rows(3)]).unwrap();
    db
}

fn flip_in_body(database: &Path, folder: &str) -> PathBuf {
    let [path] = <[_; 1]>::try_from(files(database, folder)).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    path
}

#[test]
fn verify_names_a_damaged_partition_or_key_index() {
    for folder in ["partitions", "indexes"] {
        let db = indexed();
        let damaged = flip_in_body(db.path(), folder);
        let found = firndb::verify(db.path()).unwrap().damage;
        assert_eq!(Vec::from_iter(found.into_iter().map(|damage| damage.file)), [damaged]);
    }
}

#[test]
fn a_backup_does_not_copy_a_damaged_partition() {
    let (db, out) = (indexed(), tempfile::tempdir().unwrap());
    let damaged = flip_in_body(db.path(), "partitions");
    assert_names(&db.backup(out.path()).unwrap_err(), ErrorKind::Corrupt, damaged.to_str().unwrap());
}

#[test]
fn a_token_with_a_mistyped_digit_is_refused() {
    let db = ledger_after(0, &[]).1;
    let text = db.snapshot().unwrap().read_stream("feed").unwrap().token().to_string();
    for (at, digit) in text.char_indices().filter(|(_, digit)| digit.is_ascii_hexdigit()) {
        let mistyped = format!("{}{}{}", &text[..at], if digit == '7' { '8' } else { '7' }, &text[at + 1..]);
        assert_eq!(mistyped.parse::<Token>().unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
