//! The log of the database in `fuzz/database/`, which is then opened, read, verified, salvaged and written to.
//!
//! The first byte holds options. Records follow, each after a [`SEPARATOR`]: a byte of flags, and a payload.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_array::RecordBatch;
use firndb::{Database, ManualClock, Options, Point, Result, Snapshot};
use firndb_format::log::{Head, Identity, RecordKind, SegmentId};
use firndb_format::{SegmentNumber, Sequence};

use crate::record::Record;

pub const SEPARATOR: &[u8] = b"\n--\n";
pub const SEGMENT: &str = "log/0000000000000001.log";

// The options.
pub const WITH_CHECKPOINT: u8 = 1;
pub const WITH_HEAD: u8 = 2;
const PLAIN_READS: u8 = 4;

// A record's flags.
const TORN: u8 = 1;
const UNSYNCED: u8 = 2;
const SKIPS_A_NUMBER: u8 = 4;
const ROLL: u8 = 8;

/// All of the database but its log.
pub fn kept_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("database")
}

/// The clock stands far ahead, so that today's date decides nothing.
pub fn options() -> Options {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(5_000_000_000);
    Options::default().background_maintenance(false).clock(Arc::new(ManualClock::new(now)))
}

pub fn run(input: &[u8]) {
    let Some(&choices) = input.first() else { return };
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path().join("damaged");
    lay_out(input, &folder);
    examine(&folder, choices & PLAIN_READS != 0);
}

/// Opens the whole database that the seeds of this target stand for, in `folder`.
pub fn open_whole(folder: &Path) -> Database {
    let seed = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds/recovery/with-checkpoint");
    lay_out(&fs::read(seed).unwrap(), folder);
    Database::open_with(folder, options()).unwrap()
}

/// Verifies, salvages, opens, reads and writes to the database in `folder`. The salvaged copy goes beside it.
pub(super) fn examine(folder: &Path, plain_reads: bool) {
    let salvaged = folder.with_file_name("salvaged");
    let is_whole = firndb::verify(folder).is_ok_and(|found| found.damage.is_empty());
    if firndb::salvage(folder, &salvaged).is_ok() {
        let damage = firndb::verify(&salvaged).unwrap().damage;
        assert!(damage.is_empty(), "the salvaged copy is damaged: {damage:?}");
    }
    let opened = Database::open_with(folder, options().plain_reads(plain_reads));
    let scanned = opened.and_then(|database| {
        let snapshot = database.snapshot()?;
        let scanned = snapshot.tables().iter().try_for_each(|table| drain(table.scan()));
        read_the_past(&snapshot);
        write(&database, &snapshot);
        drop(snapshot);
        let _ = database.maintain();
        scanned
    });
    assert!(scanned.is_ok() || !is_whole, "verify missed this: {scanned:?}");
}

/// Makes the database that `input` stands for in `folder`.
pub fn lay_out(input: &[u8], folder: &Path) {
    let (choices, kept) = (input[0], kept_folder());
    copy_files(&kept, folder);
    copy_files(&kept.join("partitions"), &folder.join("partitions"));
    if choices & WITH_CHECKPOINT != 0 {
        copy_files(&kept.join("checkpoints"), &folder.join("checkpoints"));
    }

    let database = Identity::decode(&fs::read(kept.join("database")).unwrap()).unwrap().database;
    let segment = SegmentId { database, number: SegmentNumber(1) };
    let (mut log, mut sequence) = (segment.header(), 0_u64);
    for (flags, payload) in records(&input[1..]).into_iter().filter_map(<[u8]>::split_first) {
        let has = |flag: u8| flags & flag != 0;
        let synced = if has(UNSYNCED) { 0 } else { sequence };
        sequence += 1 + u64::from(has(SKIPS_A_NUMBER));
        let kind = if has(ROLL) { RecordKind::Roll } else { RecordKind::Commit };
        let record = Record { kind, is_compressed: false, sequence, synced, payload };
        let mut record = record.frame(segment, log.len() as u64);
        if has(TORN) {
            let half = record.len() / 2;
            record[half..].fill(0);
        }
        log.extend(record);
    }
    log.resize(log.len().next_multiple_of(64 << 10), 0);
    fs::create_dir(folder.join("log")).unwrap();
    fs::write(folder.join(SEGMENT), log).unwrap();
    let head = (choices & WITH_HEAD != 0).then(|| Head::durable_slot(database, Sequence(sequence)));
    fs::write(folder.join("head"), head.unwrap_or_default()).unwrap();
}

pub fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(|entry| entry.unwrap()) {
        if entry.file_type().unwrap().is_file() {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

fn records(mut rest: &[u8]) -> Vec<&[u8]> {
    let mut records = Vec::new();
    while let Some(end) = rest.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) {
        records.push(&rest[..end]);
        rest = &rest[end + SEPARATOR.len()..];
    }
    records.push(rest);
    records
}

pub(super) fn drain(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Result<()> {
    for batch in batches {
        batch?.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    }
    Ok(())
}

fn read_the_past(snapshot: &Snapshot) {
    for stream in snapshot.streams() {
        let _ = stream.status();
        let _ = snapshot.read_stream(stream.name()).and_then(drain);
    }
    for table in snapshot.tables() {
        let _ = snapshot.history(table.name(), 10);
        let _ = snapshot.table_at(table.name(), Point::version(1)).and_then(|old| drain(old.scan()));
        let _ = snapshot.feed(table.name(), Point::version(1), None).and_then(drain);
    }
}

fn write(database: &Database, snapshot: &Snapshot) {
    let Ok(mut tx) = database.begin() else { return };
    for stream in snapshot.streams() {
        let _ = tx.consume(stream.name());
    }
    for table in snapshot.tables() {
        let Some(Ok(rows)) = table.scan().into_iter().next() else { continue };
        let _ = tx.append(table.name(), [&rows]);
    }
    let _ = tx.commit();
}
