//! What survives a killed process, a power cut, a failing disk and damaged bytes.

mod bank;
mod checksums;
mod child;
mod collector;
mod costs;
mod crashes;
mod damage;
mod features;
mod full_disk;
mod handles;
mod kit;
mod ledger;
mod locks;
mod maintenance;
mod processes;
mod reading;
mod scratch;
mod simulation;
mod sweeps;
#[cfg(target_os = "linux")]
mod system_calls;

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use firndb::testing::Disk;
use firndb::{Database, Error, ErrorKind, ManualClock, Options, Result};
use firndb_format::SegmentNumber;
use firndb_format::log::{Header, Identity, SEGMENT_HEADER_BYTES, SegmentId};
use ledger::Step;

const FIRST_SEGMENT: &str = "log/0000000000000001.log";
const SECOND_SEGMENT: &str = "log/0000000000000002.log";

fn is_long_run() -> bool {
    crate::support::scaled(false, true)
}

/// With no thread and no real time, a seed gives the same calls each time.
fn options() -> Options {
    Options::default().background_maintenance(false).clock(Arc::new(ManualClock::new(SystemTime::UNIX_EPOCH)))
}

fn open(disk: &Disk) -> Result<Database> {
    disk.open(options())
}

fn open_read_only(disk: &Disk) -> Result<Database> {
    disk.open(options().read_only(true))
}

/// A ledger on a new disk, after `steps`, whose IDs count from 0.
fn ledger_after(seed: u64, steps: &[Step]) -> (Disk, Database) {
    let disk = Disk::new(seed);
    let db = open(&disk).unwrap();
    ledger::set_up(&db).unwrap();
    steps.iter().zip(0..).for_each(|(step, id)| step.run(&db, id).unwrap());
    (disk, db)
}

/// The IDs of the commits that a handle shows, once they have passed the audit.
fn shown(db: &Database) -> Vec<i64> {
    ledger::audit(db).unwrap().into_iter().collect()
}

fn first_segment_id(disk: &Disk) -> SegmentId {
    let database = Identity::decode(&disk.read("database")).unwrap().database;
    SegmentId { database, number: SegmentNumber(1) }
}

/// Where the records of the first segment lie.
fn records(disk: &Disk) -> Vec<Range<usize>> {
    let (id, bytes) = (first_segment_id(disk), disk.read(FIRST_SEGMENT));
    let at =
        |start: usize| Some(start..start + Header::parse(&bytes[start..], id, start as u64)?.record_bytes());
    std::iter::successors(at(SEGMENT_HEADER_BYTES as usize), |record| at(record.end)).collect()
}

/// Says which case was running, if it panics.
struct Case(String);

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed with {}", self.0);
        }
    }
}

#[track_caller]
fn assert_names(error: &Error, kind: ErrorKind, place: &str) {
    assert!(error.kind() == kind && error.to_string().contains(place), "not {kind:?} at {place}: {error:?}");
}
