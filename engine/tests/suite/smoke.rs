//! The main path, end to end.

use firndb::Filter;

use crate::support::*;

#[test]
fn changes_reach_a_replica() {
    at_every_stage(|db| {
        let (first, source) = (db.rows(&[(1, "a"), (2, "b"), (3, "c")]), db.rows(&[(2, "x"), (4, "d")]));
        db.step(|tx| {
            tx.create_table("replica", &first.schema()).and_then(|()| tx.append("replica", [&first]))
        });
        assert_eq!(tally(db.step(|tx| tx.merge("t", &["id"], [&source]))), (1, 1, 0));
        db.step(|tx| tx.delete("t", Filter::eq("id", 1)));
        assert_eq!(table(&db.now(), "t"), "2x 3c 4d");
        assert_eq!(stream(&db.now(), "s"), "-1a <2b >2x +4d");
        db.step(|tx| {
            let changes = tx.consume("s")?;
            tx.apply_changes("replica", &["id"], changes)
        });
        assert_eq!(table(&db.now(), "replica"), "2x 3c 4d");
        assert_eq!(stream(&db.now(), "s"), "");
    });
}

#[test]
fn a_large_table_takes_scattered_changes() {
    let mut db = Fixture::with_options(firndb::Options::default());
    db.create(&pairs((0..100_000).map(|id| (id, format!("v{id}")))));
    db.commit(|tx| tx.merge("t", &["id"], [pairs((0..110).map(|n| (n * 1000, "new")))]));
    db.reopen();
    assert_eq!(count(db.now().scan("t").unwrap()), 100_010);
    assert_eq!(count(consume(&db, "s")), 210);
    assert_eq!(count(consume(&db, "appends")), 10);
}
