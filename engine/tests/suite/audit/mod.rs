//! Checking, copying and rescuing a database.

mod backup;
mod explain;
mod live;
mod salvage;
mod verify;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use firndb::{Database, Options};
use firndb_format::FileKind;
use firndb_format::anatomy::Anatomy;

use crate::support::*;

/// Rows that hardly compress.
fn many(ids: Range<i64>) -> RecordBatch {
    pairs(ids.map(|id| {
        (id, format!("{:032x}", (id as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)))
    }))
}

fn open(folder: &Path) -> Database {
    Database::open_with(folder, Options::default().create(false).background_maintenance(false)).unwrap()
}

fn only_file(database: &Path, folder: &str) -> PathBuf {
    let [file] = files(database, folder).try_into().unwrap();
    file
}

/// Doing it again undoes it.
fn flip(file: &Path, offset: u64) {
    let mut bytes = fs::read(file).unwrap();
    bytes[offset as usize] ^= 0x10;
    fs::write(file, bytes).unwrap();
}

/// The last range of a file whose name ends so.
fn span(file: &Path, name: &str) -> Range<u64> {
    let bytes = fs::read(file).unwrap();
    let spans = Anatomy::of(FileKind::of(&bytes).unwrap(), bytes).spans;
    spans.into_iter().rfind(|span| span.name.ends_with(name)).unwrap().bytes
}
