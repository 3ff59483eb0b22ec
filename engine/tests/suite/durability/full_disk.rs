//! On a full disk, whatever lets data go still commits, and the space comes back.

use firndb::testing::Disk;
use firndb::{Database, ErrorKind, ObjectKind, Result, Transaction, property};
use rand::prelude::*;

use super::open;
use crate::past::keep_no_past;
use crate::support::{count, pairs};

const FREE_BYTES: usize = 1 << 20;

/// A row that doesn't compress.
fn noise(rng: &mut StdRng, bytes: usize) -> arrow_array::RecordBatch {
    pairs([(1, (0..bytes).map(|_| rng.random_range('!'..='~')).collect::<String>())])
}

/// Fills the disk with rows of `t` that have `row_bytes` each, and then the last corner of the log with those of `small`.
fn filled(row_bytes: usize, set_up: impl Fn(&Database)) -> (Disk, Database) {
    let (disk, mut rng) = (Disk::new(0), StdRng::seed_from_u64(0));
    let db = open(&disk).unwrap();
    let schema = noise(&mut rng, 1).schema();
    db.write(|tx| tx.create_table("t", &schema).and(tx.create_table("small", &schema))).unwrap();
    set_up(&db);
    disk.limit_space(FREE_BYTES);
    for (table, bytes) in [("t", row_bytes), ("small", 1000), ("small", 1)] {
        let full = std::iter::repeat_with(|| db.write(|tx| tx.append(table, [noise(&mut rng, bytes)])))
            .find_map(Result::err);
        assert_eq!(full.unwrap().kind(), ErrorKind::Io);
    }
    disk.limit_space(0);
    // A new process finds the disk as full as the last one left it.
    drop(db);
    let db = open(&disk).unwrap();
    (disk, db)
}

fn assert_frees(disk: &Disk, db: &Database, letting_go: impl Fn(&mut Transaction) -> Result<()>) {
    let (used, small_rows) = (disk.used_bytes(), db.snapshot().unwrap().table("small").unwrap().rows());
    db.write(letting_go).unwrap();
    db.vacuum().unwrap();
    assert!(disk.used_bytes() + FREE_BYTES / 4 < used, "{used} bytes became {}", disk.used_bytes());
    db.write(|tx| tx.append("small", [pairs([(2, "b")])])).unwrap();
    let after_power_cut = open(&disk.image().lose_unsynced()).unwrap();
    assert_eq!(count(after_power_cut.snapshot().unwrap().scan("small").unwrap()) as u64, small_rows + 1);
}

/// Rows that go into files, and rows that stay in the log.
const ROW_BYTES: [usize; 2] = [70 << 10, 10 << 10];

#[test]
fn dropping_a_table_frees_it() {
    for row_bytes in ROW_BYTES {
        let (disk, db) = filled(row_bytes, keep_no_past);
        assert_frees(&disk, &db, |tx| tx.drop_object(ObjectKind::Table, "t"));
    }
}

#[test]
fn truncating_a_table_frees_it() {
    let (disk, db) = filled(ROW_BYTES[0], keep_no_past);
    // The rows of `small` are in the log, so their old images take more than is left of its last segment.
    db.write(|tx| tx.truncate("small")).unwrap();
    assert_frees(&disk, &db, |tx| tx.truncate("t").map(drop));
}

#[test]
fn dropping_a_stream_frees_what_it_held() {
    let (disk, db) = filled(ROW_BYTES[0], |db| {
        keep_no_past(db);
        db.write(|tx| tx.create_stream("s", "t")).unwrap();
    });
    db.write(|tx| tx.truncate("t")).unwrap();
    assert_eq!(db.vacuum().unwrap().files_removed, 0);
    assert_frees(&disk, &db, |tx| tx.drop_object(ObjectKind::Stream, "s"));
}

#[test]
fn lowering_the_retention_frees_the_past() {
    let (disk, db) = filled(ROW_BYTES[0], |_| ());
    db.write(|tx| tx.truncate("t")).unwrap();
    assert_eq!(db.vacuum().unwrap().files_removed, 0);
    assert_frees(&disk, &db, |tx| {
        tx.set_property(ObjectKind::Table, "t", property::RETENTION_DAYS, Some("0"))
    });
}

#[test]
fn a_power_cut_while_the_spare_becomes_a_segment_loses_nothing() {
    let (disk, db) = filled(ROW_BYTES[0], keep_no_past);
    let rows = db.snapshot().unwrap().table("small").unwrap().rows();
    let film = disk.film(|| _ = db.write(|tx| tx.truncate("small")).unwrap());
    assert!(disk.names("log/spare").is_empty());
    let rows_in = |disk: &Disk| open(disk).unwrap().snapshot().unwrap().table("small").unwrap().rows();
    for (image, seed) in film.iter().flat_map(|image| [image; 4]).zip(0..) {
        assert!([0, rows].contains(&rows_in(&image.cut_power(seed))));
    }
    assert_eq!(rows_in(&disk.image().lose_unsynced()), 0);
}
