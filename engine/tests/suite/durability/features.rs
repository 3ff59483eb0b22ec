//! A database keeps its format version until a commit needs a feature, and is refused by name if it has an unknown one.

use std::sync::Arc;

use firndb::layer::features::{self, Feature};
use firndb::testing::Disk;
use firndb::{Database, ErrorKind};
use firndb_format::log::{Commit, Definition, Edit, Header, Object, Payload};
use firndb_format::{FileKind, ObjectId, Sequence, Timestamp};

use super::ledger::Step::{Enter, Maintain};
use super::ledger::{LARGE, SMALL, pairs};
use super::{FIRST_SEGMENT, assert_names, first_segment_id, ledger_after, open, records, shown};

fn segment_versions(disk: &Disk) -> Vec<u32> {
    disk.names("log/0").iter().map(|name| FileKind::Segment.version_of(&disk.read(name)).unwrap()).collect()
}

fn commit_with_feature(db: &Database) {
    let mut tx = db.begin().unwrap();
    tx.create_table("loaded", &pairs(&[]).schema()).unwrap();
    features::require(&mut tx, Feature::FileDigests);
    tx.commit().unwrap();
}

#[test]
fn the_commit_that_first_needs_a_feature_starts_the_segments_of_version_2() {
    let (disk, db) = ledger_after(0, &[Enter(SMALL), Maintain]);
    let (other, mut in_flight) = (open(&disk).unwrap(), db.begin().unwrap());
    in_flight.create_table("also_loaded", &pairs(&[]).schema()).unwrap();
    features::require(&mut in_flight, Feature::FileDigests);
    assert_eq!(segment_versions(&disk), [1]);

    for (image, seed) in disk.film(|| commit_with_feature(&db)).iter().zip(0..) {
        let after_cut = image.cut_power(seed);
        let has_table = open(&after_cut).unwrap().snapshot().unwrap().table("loaded").is_ok();
        assert!(!has_table || segment_versions(&after_cut) == [1, 2]);
    }
    in_flight.commit().unwrap();
    assert_eq!(segment_versions(&disk), [1, 2]);
    (1..8).for_each(|id| Enter(LARGE).run(&other, id).unwrap());
    assert_eq!(segment_versions(&disk)[..3], [1, 2, 2]);
    assert_eq!(shown(&open(&disk).unwrap()), Vec::from_iter(0..8));
}

/// Adds a commit as a later release would, which lists a feature of its own.
fn add_unknown_feature(disk: &Disk, list: &str) {
    let (id, last) = (first_segment_id(disk), records(disk).pop().unwrap());
    disk.edit(FIRST_SEGMENT, |bytes| {
        let header = Header::parse(&bytes[last.start..], id, last.start as u64).unwrap();
        let before = header.decode(&bytes[last.clone()], last.start as u64).unwrap();
        let account = Object {
            id: ObjectId(0),
            parent: ObjectId(0),
            name: String::new(),
            created: Timestamp(0),
            dropped: None,
            properties: [(list.to_owned(), "file_digests,telepathy".to_owned())].into(),
            definition: Definition::Account,
        };
        let commit = Commit {
            time: Timestamp(before.time.0 + 1),
            edits: vec![Edit::Put(Arc::new(account))],
            ..before
        };
        let (mut record, sequence) = (Vec::new(), Sequence(header.sequence.0 + 1));
        Payload::of(&commit).unwrap().frame(id, last.end as u64, sequence, header.sequence, &mut record);
        bytes[last.end..][..record.len()].copy_from_slice(&record);
    });
}

#[test]
fn an_unknown_writer_feature_leaves_the_database_readable() {
    let (disk, db) = ledger_after(0, &[Enter(SMALL)]);
    add_unknown_feature(&disk, "firn.writer_features");
    for db in [db, open(&disk).unwrap()] {
        assert_eq!(shown(&db), [0]);
        assert_names(&Enter(SMALL).run(&db, 1).unwrap_err(), ErrorKind::NewerVersion, "telepathy");
        assert_names(&db.vacuum().unwrap_err(), ErrorKind::NewerVersion, "telepathy");
    }
}

#[test]
fn an_unknown_reader_feature_stops_open_handles_and_new_ones() {
    let (disk, db) = ledger_after(0, &[Enter(SMALL)]);
    add_unknown_feature(&disk, "firn.reader_features");
    for refusal in [db.snapshot().unwrap_err(), db.snapshot().unwrap_err(), open(&disk).unwrap_err()] {
        assert_names(&refusal, ErrorKind::NewerVersion, "telepathy");
    }
}
