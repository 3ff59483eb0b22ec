//! Hard cases of reading the past, and of keeping it.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use firndb::{
    CHANGE_TYPE_COLUMN, COMMIT_VERSION_COLUMN, Database, ErrorKind, Filter, ObjectKind, Point, Snapshot,
    StatementId, property,
};

use crate::support::*;

/// With no retention and no stream, `t` keeps nothing of its past.
pub fn keep_no_past(db: &Database) {
    db.write(|tx| {
        tx.streams().iter().try_for_each(|stream| tx.drop_stream(stream.name()))?;
        tx.set_property(ObjectKind::Account, "", property::RETENTION_DAYS, Some("0"))
    })
    .unwrap();
}

/// The feed of `t`, as in `1 delete 3`: version, kind and `id`.
fn feed(snapshot: &Snapshot, start: u64) -> String {
    let mut rows = Vec::new();
    for batch in collect(snapshot.feed("t", Point::version(start), None).unwrap()) {
        let number = |column: &str, row| batch[column].as_primitive::<Int64Type>().value(row);
        let kinds = batch[CHANGE_TYPE_COLUMN].as_string::<i32>();
        let spell = |row| {
            format!("{} {} {}", number(COMMIT_VERSION_COLUMN, row), kinds.value(row), number("id", row))
        };
        rows.extend((0..batch.num_rows()).map(spell));
    }
    rows.sort();
    rows.join(", ")
}

fn assert_only_current_files(db: &Fixture) {
    assert_eq!(files(db.path(), "partitions").len() as u64, db.now().table("t").unwrap().files());
}

#[test]
fn the_feed_of_an_overwrite_and_a_delete_of_everything() {
    at_every_stage(|db| {
        let rows = db.rows(&[(3, "c"), (4, "d")]);
        db.step(|tx| tx.overwrite("t", [&rows]));
        db.step(|tx| tx.delete("t", Filter::all()));
        let expected = "1 delete 1, 1 delete 2, 1 delete 3, 1 insert 3, 1 insert 4, 2 delete 3, 2 delete 4";
        assert_eq!(feed(&db.now(), 1), expected);
    });
}

#[test]
fn the_feed_has_a_row_once_that_two_writers_deleted() {
    at_every_stage(|db| {
        let mut loser = db.begin().unwrap();
        loser.delete("t", Filter::all()).unwrap();
        db.commit(|tx| tx.delete("t", Filter::eq("id", 2)));
        assert_eq!(loser.commit().unwrap_err().kind(), ErrorKind::Conflict);
        db.settle();
        assert_eq!(feed(&db.now(), 1), "1 delete 2");
    });
}

#[test]
fn a_collected_range_of_the_feed_is_refused_with_the_oldest_version() {
    at_every_stage(|db| {
        db.step(|tx| tx.truncate("t"));
        keep_no_past(db);
        db.vacuum().unwrap();
        db.step(|tx| tx.set_property(ObjectKind::Account, "", property::RETENTION_DAYS, Some("9")));
        let rows = db.rows(&[(4, "d")]);
        db.step(|tx| tx.append("t", [&rows]));
        let error = db.now().feed("t", Point::version(1), None).unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::NotRetained, Some("000707")));
        assert!(error.to_string().contains("versions 2 to 2"), "{error}");
        assert_eq!(feed(&db.now(), 2), "2 insert 4");
    });
}

#[test]
fn a_scan_outlives_a_collection_by_another_handle() {
    at_every_stage(|db| {
        keep_no_past(db);
        let rows = db.rows(&[(4, "d")]);
        db.step(|tx| tx.append("t", [&rows]));
        let (other, unstarted) = (db.other_handle(), db.now().scan("t").unwrap());
        let mut scan = db.now().scan("t").unwrap().into_iter();
        let first = scan.next();
        other.write(|tx| tx.overwrite("t", [&rows])).unwrap();
        other.vacuum().unwrap();
        assert_eq!(spell(first.into_iter().chain(scan)), "1a 2b 3c 4d");
        assert_eq!(spell(unstarted), "1a 2b 3c 4d");
        other.vacuum().unwrap();
        assert_only_current_files(db);
    });
}

#[test]
fn a_delete_finds_its_row_after_others_insert_compact_and_collect() {
    at_every_stage(|db| {
        keep_no_past(db);
        let (mut tx, other) = (db.begin().unwrap(), db.other_handle());
        other.write(|tx| tx.append("t", [db.rows(&[(4, "d")])])).unwrap();
        other.maintain().unwrap();
        tx.delete("t", Filter::eq("id", 1)).unwrap();
        tx.commit().unwrap();
        other.vacuum().unwrap();
        assert_eq!(table(&db.other_handle().snapshot().unwrap(), "t"), "2b 3c 4d");
    });
}

#[test]
fn dropping_an_unread_stream_frees_a_hundred_overwrites() {
    at_every_stage(|db| {
        db.step(|tx| tx.set_property(ObjectKind::Table, "t", property::RETENTION_DAYS, Some("0")));
        for id in 1..=100 {
            db.commit(|tx| tx.overwrite("t", [db.rows(&[(id, "x")])]));
        }
        db.settle();
        db.vacuum().unwrap();
        assert_eq!(stream(&db.now(), "s"), "-1a -2b -3c +100x");
        keep_no_past(db);
        db.vacuum().unwrap();
        assert_only_current_files(db);
        assert_eq!(files(db.path(), "log").len(), 1);
        assert_eq!(table(&db.now(), "t"), "100x");
    });
}

#[test]
fn a_statement_id_is_valid_in_another_handle() {
    at_every_stage(|db| {
        let read = db.now().statement_id().unwrap();
        let wrote = db.step(|tx| tx.delete("t", Filter::eq("id", 1)).and_then(|_| tx.next_statement_id()));
        let mut undone = db.begin().unwrap();
        undone.truncate("t").unwrap();
        let never = undone.next_statement_id().unwrap();
        drop(undone);
        db.step(|tx| tx.delete("t", Filter::eq("id", 2)));
        let other = db.other_handle().snapshot().unwrap();
        let point = |id: StatementId| Point::statement(id.to_string().parse().unwrap());
        let rows = |point| spell(other.table_at("t", point).unwrap().scan());
        assert_eq!(
            [point(read), point(wrote).before(), point(wrote)].map(rows),
            ["1a 2b 3c", "1a 2b 3c", "2b 3c"]
        );
        assert_eq!(other.table_at("t", point(never)).unwrap_err().kind(), ErrorKind::NotRetained);
    });
}

#[test]
fn a_stream_whose_changes_expired_before_it_committed_conflicts() {
    at_every_stage(|db| {
        keep_no_past(db);
        let mut tx = db.begin().unwrap();
        tx.create_stream("late", "t").unwrap();
        db.commit(|tx| tx.truncate("t"));
        db.vacuum().unwrap();
        assert_eq!(tx.commit().unwrap_err().kind(), ErrorKind::Conflict);
    });
}
