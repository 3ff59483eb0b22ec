//! What a stream gives, and what it refuses.

use arrow_array::cast::AsArray;
use firndb::{ErrorKind, Filter, ObjectKind, ROW_ID_COLUMN, StreamOptions, Transaction, property};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Write {
    Insert(i64, &'static str),
    Update(i64, &'static str),
    Delete(i64),
    Truncate,
    Overwrite(i64, &'static str),
}

impl Write {
    fn run(self, db: &Fixture, tx: &mut Transaction) {
        match self {
            Self::Insert(id, v) => tx.append("t", [db.rows(&[(id, v)])]),
            Self::Update(id, v) => tx.update("t", Filter::eq("id", id), |_| Ok(db.rows(&[(id, v)]))),
            Self::Delete(id) => tx.delete("t", Filter::eq("id", id)),
            Self::Truncate => tx.truncate("t"),
            Self::Overwrite(id, v) => tx.overwrite("t", [db.rows(&[(id, v)])]),
        }
        .unwrap();
    }
}

/// The writes have the same effect in one commit as in one each.
fn assert_gives(writes: &[Write], standard: &str, append_only: &str) {
    for per_commit in if writes.len() == 1 { vec![1] } else { vec![1, writes.len()] } {
        at_every_stage(|db| {
            for commit in writes.chunks(per_commit) {
                let mut tx = db.begin().unwrap();
                commit.iter().for_each(|write| write.run(db, &mut tx));
                tx.commit().unwrap();
                db.settle();
            }
            let given = ["s", "appends"].map(|name| stream(&db.now(), name));
            assert_eq!(given, [standard, append_only], "{writes:?}, {per_commit} in a commit");
        });
    }
}

#[test]
fn changes_are_netted() {
    use Write::{Delete, Insert, Overwrite, Truncate, Update};
    assert_gives(&[Insert(4, "d")], "+4d", "+4d");
    assert_gives(&[Update(1, "x"), Update(1, "y"), Update(1, "z")], "<1a >1z", "");
    assert_gives(&[Delete(2)], "-2b", "");
    assert_gives(&[Insert(4, "d"), Update(4, "x")], "+4x", "+4d");
    assert_gives(&[Insert(4, "d"), Delete(4)], "", "+4d");
    assert_gives(&[Insert(4, "d"), Truncate], "-1a -2b -3c", "+4d");
    assert_gives(&[Update(1, "x"), Delete(1)], "-1a", "");
    assert_gives(&[Update(1, "a")], "", "");
    assert_gives(&[Update(1, "x"), Update(1, "a")], "", "");
    assert_gives(&[Delete(1), Insert(1, "a")], "+1a -1a", "+1a");
    assert_gives(&[Overwrite(3, "c")], "-1a -2b +3c -3c", "+3c");
}

#[test]
fn equality_is_judged_on_the_whole_row() {
    at_every_stage(|db| {
        let rows = db.rows(&[(1, "x"), (2, "b")]);
        db.step(|tx| tx.merge("t", &["id"], [&rows]));
        let changes = db.now().read_stream("s").unwrap();
        let narrow = changes.clone().columns(&["id"]).unwrap();
        let names: Vec<_> = narrow.schema().fields().iter().map(|field| field.name().clone()).collect();
        assert_eq!(names, ["id", "METADATA$ACTION", "METADATA$ISUPDATE", "METADATA$ROW_ID"]);
        assert_eq!(ids(narrow), [1, 1]);
        assert_eq!(count(changes.columns(&[]).unwrap()), 2);
    });
}

#[test]
fn a_row_has_one_id_of_forty_digits_in_every_stream() {
    at_every_stage(|db| {
        let row = db.rows(&[(4, "d")]);
        db.step(|tx| tx.append("t", [&row]));
        db.step(|tx| set_v(tx, Filter::eq("id", 4), "x"));
        let [standard, appended] = ["s", "appends"].map(|name| {
            let batches = collect(consume(db, name).with_text_row_ids());
            batches[0][ROW_ID_COLUMN].as_string::<i32>().value(0).to_owned()
        });
        assert_eq!((standard.len(), &standard), (40, &appended));
        assert!(standard.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')), "{standard}");
    });
}

#[test]
fn has_data_looks_at_the_log_alone() {
    at_every_stage(|db| {
        let has_data = |db: &Fixture| ["s", "appends"].map(|name| db.now().stream(name).unwrap().has_data());
        db.step(|tx| tx.delete("t", Filter::eq("id", 9)));
        db.step(|tx| tx.set_property(ObjectKind::Table, "t", property::COMMENT, Some("orders")));
        db.maintain().unwrap();
        assert_eq!(has_data(db), [false, false]);
        db.step(|tx| set_v(tx, Filter::eq("id", 1), "x"));
        assert_eq!(has_data(db), [true, false]);
        consume(db, "s");
        let row = db.rows(&[(4, "d")]);
        db.step(|tx| tx.append("t", [&row]));
        db.step(|tx| tx.delete("t", Filter::eq("id", 4)));
        assert_eq!(db.cost(|| assert_eq!(has_data(db), [true, true])).partitions_opened, 0);
        assert_eq!(spell(consume(db, "s")), "");
        assert_eq!(has_data(db), [false, true]);
    });
}

#[test]
fn initial_rows_are_those_at_the_start_and_then_come_the_changes() {
    for (append_only, later) in [(false, "<1a >1x -2b +4d"), (true, "+4d")] {
        at_every_stage(|db| {
            let options = StreamOptions::default().initial_rows(true).append_only(append_only);
            db.step(|tx| tx.create_stream_with("initial", "t", options.clone()));
            db.step(|tx| set_v(tx, Filter::eq("id", 1), "x"));
            let rows = db.rows(&[(1, "x"), (3, "c"), (4, "d")]);
            db.step(|tx| {
                tx.merge("t", &["id"], [rows.slice(2, 1)]).and_then(|_| tx.delete("t", Filter::eq("id", 2)))
            });
            assert_eq!(spell(consume(db, "initial")), "+1a +2b +3c");
            db.settle();
            assert_eq!(spell(consume(db, "initial")), later);
        });
    }
}

#[test]
fn a_stream_follows_its_table_and_not_the_name() {
    at_every_stage(|db| {
        let schema = db.rows(&[]).schema();
        db.step(|tx| tx.delete("t", Filter::eq("id", 1)));
        db.step(|tx| tx.rename(ObjectKind::Table, "t", "u").and_then(|()| tx.create_table("t", &schema)));
        assert_eq!(db.now().stream("s").unwrap().table().unwrap().object(), "u");
        db.step(|tx| tx.swap(ObjectKind::Table, "t", "u"));
        assert_eq!(stream(&db.now(), "s"), "-1a");

        db.step(|tx| tx.drop_table("t").and_then(|()| tx.create_table("t", &schema)));
        let (info, error) = (db.now().stream("s").unwrap(), db.now().read_stream("s").unwrap_err());
        assert_eq!((error.kind(), error.code()), (ErrorKind::Stale, Some("091901")));
        assert!(info.table().is_none() && info.status().unwrap().problem.is_some());
    });
}

#[test]
fn a_stream_turns_change_tracking_on_for_as_long_as_it_lives() {
    let db = Fixture::empty();
    let tracking = || db.now().table("t").unwrap().properties().get(property::CHANGE_TRACKING).cloned();
    let turn_off = |tx: &mut Transaction| {
        tx.set_property(ObjectKind::Table, "t", property::CHANGE_TRACKING, Some("false"))
    };
    db.commit(|tx| tx.create_table("t", &db.rows(&[]).schema()));
    assert_eq!(tracking(), None);
    db.commit(|tx| tx.create_stream("s", "t"));
    assert_eq!(tracking().as_deref(), Some("true"));
    assert_eq!(db.write(turn_off).unwrap_err().kind(), ErrorKind::InvalidInput);
    db.commit(|tx| tx.drop_stream("s").and_then(|()| turn_off(tx)));
    assert_eq!(tracking().as_deref(), Some("false"));
}

#[test]
fn refusals_carry_their_codes() {
    let db = Fixture::with_table(Stage::Log);
    let mut tx = db.begin().unwrap();
    assert_eq!(tx.create_stream("x", "missing").unwrap_err().code(), Some("002003"));
    assert_eq!(tx.create_stream("x", "s").unwrap_err().code(), Some("091063"));
    assert_eq!(tx.truncate("s").unwrap_err().code(), Some("001759"));
    assert_eq!(tx.read_stream("s").unwrap().columns(&["missing"]).unwrap_err().code(), Some("000904"));
    let bad_value = tx.set_property(ObjectKind::Table, "t", property::RETENTION_DAYS, Some("91"));
    assert_eq!(bad_value.unwrap_err().code(), Some("001008"));
}

#[test]
fn stored_old_images_change_no_answer() {
    at_every_stage(|db| {
        db.step(|tx| tx.set_property(ObjectKind::Table, "t", property::WRITE_TIME_FEED, Some("true")));
        db.step(|tx| set_v(tx, Filter::eq("id", 1), "x"));
        db.step(|tx| set_v(tx, Filter::le("id", 2), "y"));
        db.step(|tx| tx.delete("t", Filter::ge("id", 2)));
        assert_eq!(stream(&db.now(), "s"), "<1a >1y -2b -3c");
    });
}
