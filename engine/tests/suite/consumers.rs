//! When an offset moves, and the ways of following a stream.

use std::time::Duration;

use firndb::{ErrorKind, Filter, Options, StreamOptions, Token};

use crate::support::*;

fn insert(db: &Fixture, id: i64, v: &str) {
    db.commit(|tx| tx.append("t", [db.rows(&[(id, v)])]));
}

#[test]
fn only_a_commit_moves_an_offset_and_only_its_own() {
    at_every_stage(|db| {
        insert(db, 4, "d");
        db.commit(|tx| tx.read_stream("s").map(count));
        db.begin().unwrap().consume("s").unwrap();
        db.settle();
        assert_eq!(stream(&db.now(), "s"), "+4d");
        db.step(|tx| tx.consume("s").map(drop));
        assert_eq!([stream(&db.now(), "s"), stream(&db.now(), "appends")], ["", "+4d"]);
    });
}

#[test]
fn in_a_transaction_a_stream_ends_at_its_start() {
    at_every_stage(|db| {
        insert(db, 4, "d");
        let mut tx = db.begin().unwrap();
        insert(db, 5, "e");
        tx.append("t", [db.rows(&[(6, "f")])]).unwrap();
        assert_eq!([spell(tx.consume("s").unwrap()), spell(tx.consume("s").unwrap())], ["+4d", "+4d"]);
        tx.commit().unwrap();
        db.settle();
        assert_eq!(stream(&db.now(), "s"), "+5e +6f");
    });
}

#[test]
fn a_new_stream_misses_nothing_that_its_transaction_did_not_see() {
    for writes_first in [false, true] {
        let db = Fixture::with_table(Stage::Log);
        let mut tx = db.begin().unwrap();
        if writes_first {
            tx.append("t", [db.rows(&[(4, "d")])]).unwrap();
        }
        tx.create_stream_with("late", "t", StreamOptions::default().initial_rows(true)).unwrap();
        insert(&db, 5, "e");
        tx.commit().unwrap();
        let delivered = ids(consume(&db, "late").into_iter().chain(consume(&db, "late")));
        assert_eq!(delivered, ids(db.now().scan("t").unwrap()));
    }
}

#[test]
fn rival_consumers_get_each_change_once() {
    let db = Fixture::with_options(Options::default());
    db.create(&db.rows(&[]));
    (0..120).for_each(|id| insert(&db, id, ""));
    let drain = || {
        let handle = db.other_handle();
        let step = || Some(handle.write(|tx| tx.consume_up_to("s", 3).map(ids)).unwrap());
        std::iter::from_fn(step).take_while(|ids| !ids.is_empty()).flatten().collect::<Vec<_>>()
    };
    let mut delivered =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(drain)).map(|t| t.join().unwrap())).concat();
    delivered.sort_unstable();
    assert!(delivered.into_iter().eq(0..120));
}

#[test]
fn a_backlog_drains_in_steps_that_end_on_a_commit() {
    at_every_stage(|db| {
        for first in [10, 20, 30] {
            let rows = db.rows(&[(first, ""), (first + 1, "")]);
            db.step(|tx| tx.append("t", [&rows]));
        }
        assert_eq!(db.now().stream("s").unwrap().status().unwrap().pending_rows, 6);
        assert_eq!(db.step(|tx| tx.consume_up_to("s", 3).map(ids)), [10, 11, 20, 21]);
        assert_eq!(db.step(|tx| tx.consume_up_to("s", 0).map(ids)), [30, 31]);
    });
}

#[test]
fn a_saved_token_resumes_without_loss_or_repeats() {
    at_every_stage(|db| {
        insert(db, 4, "d");
        let saved = db.now().read_stream("s").unwrap().token().to_string();
        insert(db, 5, "e");
        db.settle();
        let token: Token = saved.parse().unwrap();
        assert_eq!(spell(db.now().read_stream_after(&token).unwrap()), "+5e");
        db.acknowledge(&token).unwrap();
        assert_eq!(spell(consume(db, "s")), "+5e");
        db.acknowledge(&token).unwrap();
        assert_eq!(stream(&db.now(), "s"), "");
    });
}

#[test]
fn a_token_is_good_for_its_own_stream_alone() {
    let (db, other) = (Fixture::with_table(Stage::Log), Fixture::with_table(Stage::Log));
    let token = db.now().read_stream("s").unwrap().token();
    assert_eq!(other.acknowledge(&token).unwrap_err().kind(), ErrorKind::InvalidInput);
    format!("{token}0").parse::<Token>().unwrap_err();
    db.commit(|tx| tx.drop_stream("s").and_then(|()| tx.create_stream("s", "t")));
    assert_eq!(db.acknowledge(&token).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_replica_sees_updates_as_updates_and_follows_keys_that_move() {
    at_every_stage(|db| {
        db.step(|tx| {
            tx.create_table("replica", &tx.table("t")?.schema())?;
            tx.append("replica", tx.scan("t")?)?;
            tx.create_stream("downstream", "replica")
        });
        db.step(|tx| set_v(tx, Filter::eq("id", 2), "x"));
        db.step(|tx| tx.delete("t", Filter::eq("id", 3)));
        db.step(|tx| tx.update("t", Filter::eq("id", 1), |_| Ok(batch([("id", integers([3]))]))));
        db.step(|tx| {
            let changes = tx.consume("s")?.with_text_row_ids();
            tx.apply_changes("replica", &["id"], changes)
        });
        assert_eq!(table(&db.now(), "replica"), "2x 3a");
        assert_eq!(stream(&db.now(), "downstream"), "-1a <2b >2x <3c >3a");
    });
}

#[test]
fn a_waiter_wakes_for_another_handle_s_commit() {
    let db = Fixture::with_table(Stage::Log);
    let (other, moment) = (db.other_handle(), Some(Duration::from_millis(20)));
    assert!(!other.wait_for_data("s", moment).unwrap());
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| other.wait_for_data("appends", Some(Duration::from_secs(60))));
        db.commit(|tx| set_v(tx, Filter::all(), "x"));
        assert!(!other.wait_for_data("appends", moment).unwrap() && !waiter.is_finished());
        insert(&db, 4, "d");
        assert!(waiter.join().unwrap().unwrap());
    });
    assert_eq!(other.wait_for_data("missing", None).unwrap_err().kind(), ErrorKind::NotFound);
    db.commit(|tx| tx.drop_table("t"));
    assert_eq!(other.wait_for_data("s", None).unwrap_err().kind(), ErrorKind::Stale);
}
