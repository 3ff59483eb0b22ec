//! The collector on a disk that fills, and among handles that die.

use firndb::testing::Disk;
use firndb::{Database, ErrorKind, ObjectKind};

use super::open;
use crate::past::keep_no_past;
use crate::support::{pairs, table};

fn wide(id: i64) -> arrow_array::RecordBatch {
    pairs([(id, format!("w{}", " ".repeat(66 << 10)))])
}

/// `t` has one file, and has retired another that nothing needs.
fn with_garbage() -> (Disk, Database) {
    let disk = Disk::new(0);
    let db = open(&disk).unwrap();
    keep_no_past(&db);
    db.write(|tx| tx.create_table("t", &wide(1).schema()).and_then(|()| tx.append("t", [wide(1)]))).unwrap();
    db.write(|tx| tx.overwrite("t", [wide(2)])).unwrap();
    (disk, db)
}

fn partitions(disk: &Disk) -> usize {
    disk.names("partitions/").len()
}

#[test]
fn it_frees_a_full_disk() {
    let (disk, db) = with_garbage();
    db.optimize("t").unwrap();
    db.write(|tx| tx.create_table("filler", &wide(1).schema())).unwrap();
    disk.set_full(true);
    while db.write(|tx| tx.append("filler", [pairs([(1, "a")])])).is_ok() {}
    db.vacuum().unwrap();
    assert_eq!((partitions(&disk), table(&db.snapshot().unwrap(), "t")), (1, "2w".into()));
}

#[test]
fn a_clone_is_refused_if_its_snapshot_had_no_lease() {
    let (disk, db) = with_garbage();
    let cloner = open(&disk).unwrap();
    disk.set_full(true);
    let mut tx = cloner.begin().unwrap();
    disk.set_full(false);
    db.write(|tx| tx.truncate("t")).unwrap();
    db.vacuum().unwrap();
    assert_eq!(partitions(&disk), 0);
    assert_eq!(tx.clone_object(ObjectKind::Table, "copy", "t", None).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn what_a_dead_handle_left_goes() {
    let (disk, db) = with_garbage();
    db.write(|tx| {
        tx.create_table("scratch", &wide(1).schema())?;
        tx.make_temporary(ObjectKind::Table, "scratch")?;
        tx.append("scratch", [wide(3)])
    })
    .unwrap();
    let mut unfinished = db.begin().unwrap();
    unfinished.append("t", [wide(4)]).unwrap();
    // This commit also makes the name of the unfinished file durable.
    db.write(|tx| tx.append("scratch", [wide(5)])).unwrap();
    open(&disk).unwrap().vacuum().unwrap();
    assert!(db.snapshot().unwrap().table("scratch").is_ok());

    let disk = disk.image().lose_unsynced();
    assert!(partitions(&disk) >= 4);
    let dead = "leases/00000000000000aa.lease";
    firndb::layer::storage::Storage::open(&disk, dead, firndb::layer::storage::Access::Create).unwrap();
    let db = open(&disk).unwrap();
    db.vacuum().unwrap();
    assert_eq!((partitions(&disk), disk.names("leases/").len()), (1, 0));
    assert_eq!(table(&db.snapshot().unwrap(), "t"), "2w");
}

#[test]
fn a_power_cut_anywhere_in_a_collection_loses_nothing() {
    let (disk, db) = with_garbage();
    let noise =
        |round: i64| (0..2000_i64).map(|n| format!("{:x}", (n + round).wrapping_pow(9))).collect::<String>();
    db.write(|tx| tx.create_table("filler", &wide(1).schema())).unwrap();
    (0..12)
        .for_each(|round| _ = db.write(|tx| tx.overwrite("filler", [pairs([(1, noise(round))])])).unwrap());
    assert!(disk.names("log/0").len() > 1);
    for (image, seed) in disk.film(|| drop(db.vacuum().unwrap())).iter().zip(0..) {
        let disk = image.cut_power(seed);
        let db = open(&disk).unwrap();
        db.vacuum().unwrap();
        assert_eq!((partitions(&disk), table(&db.snapshot().unwrap(), "t")), (1, "2w".into()));
        assert_eq!(disk.names("log/0").len(), 1);
    }
}
