//! A failure of maintenance that no call waited for is told, and stays on record until its task succeeds.

use std::sync::Arc;

use firndb::layer::storage;
use firndb::testing::Disk;
use firndb::{ErrorKind, Notice, ObjectKind};
use parking_lot::Mutex;

use super::{open, open_read_only, options};
use crate::support::pairs;

/// Closes a handle whose table `t` has so many rows in the log that a flush is due, for which the disk has no room.
fn failing() -> (Disk, Vec<String>, firndb::Error) {
    let (disk, told) = (Disk::new(0), Arc::new(Mutex::new(Vec::new())));
    let (db, rows) = (open(&disk).unwrap(), pairs([(1, "a")]));
    db.write(|tx| tx.create_table("t", &rows.schema()).and(tx.create_table("other", &rows.schema())))
        .unwrap();
    (0..256).for_each(|_| _ = db.write(|tx| tx.append("t", [&rows])).unwrap());

    let heard = Arc::clone(&told);
    let listening = options().background_maintenance(true).on_notice(move |notice| {
        assert!(matches!(notice, Notice::MaintenanceFailed(_)));
        heard.lock().push(notice.to_string());
    });
    let db = storage::open(Arc::new(disk.clone()), listening).unwrap();
    disk.set_full(true);
    db.write(|tx| tx.append("t", [&rows])).unwrap();
    let closing = db.close().unwrap_err();
    disk.set_full(false);
    (disk, told.lock().clone(), closing)
}

#[test]
fn it_is_told_once_and_on_closing() {
    let (_, told, closing) = failing();
    assert_eq!(
        told.iter().filter(|told| told.contains("could not compact table MAIN.PUBLIC.")).count(),
        1,
        "{told:?}"
    );
    assert!(
        closing.kind() == ErrorKind::Io && closing.to_string().starts_with("Maintenance could not"),
        "{closing}"
    );
}

#[test]
fn another_process_sees_it_until_that_task_succeeds() {
    let disk = failing().0;
    let (db, monitor) = (open(&disk).unwrap(), open_read_only(&disk).unwrap());
    db.optimize("other").unwrap();
    db.vacuum().unwrap();
    assert!(monitor.maintenance_failure().is_some());
    db.maintain().unwrap();
    assert_eq!(monitor.maintenance_failure(), None);
    db.close().unwrap();
}

#[test]
fn the_next_handle_that_does_maintenance_tries_again() {
    let disk = failing().0;
    let db = storage::open(Arc::new(disk.clone()), options().background_maintenance(true)).unwrap();
    db.write(|tx| tx.drop_object(ObjectKind::Schema, "PUBLIC")).unwrap();
    db.close().unwrap();
    assert_eq!(open(&disk).unwrap().maintenance_failure(), None);
}
