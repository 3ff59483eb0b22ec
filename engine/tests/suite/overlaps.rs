//! Merges, overwrites and compactions that overlap give what they would one after the other.

use std::sync::Arc;

use arrow_array::Int32Array;
use firndb::{Counts, ErrorKind, Filter, Result, RowEdit, Transaction};

use crate::support::*;

type Statement = fn(&mut Transaction) -> Result<Counts>;

/// Runs both on the same snapshot, commits them in order, and says whether the later stood.
fn both_stand(db: &Fixture, earlier: Statement, later: Statement) -> bool {
    let mut tx = db.other_handle().begin().unwrap();
    later(&mut tx).unwrap();
    db.commit(earlier);
    match tx.commit() {
        Ok(()) => true,
        Err(error) if error.kind() == ErrorKind::Conflict => false,
        Err(error) => panic!("{error}"),
    }
}

fn empty_table() -> Fixture {
    let db = Fixture::empty();
    db.commit(|tx| tx.create_table("t", &pairs([(1, "a")]).schema()));
    db
}

#[test]
fn of_two_that_replace_an_empty_table_one_stands() {
    let first: [Statement; 3] = [
        |tx| tx.overwrite("t", [pairs([(1, "a")])]),
        |tx| tx.mirror("t", &["id"], [pairs([(1, "a")])]),
        |tx| tx.truncate("t").and_then(|_| tx.append("t", [pairs([(1, "a")])])),
    ];
    let second: [Statement; 3] = [
        |tx| tx.overwrite("t", [pairs([(2, "b")])]),
        |tx| tx.mirror("t", &["id"], [pairs([(2, "b")])]),
        |tx| tx.truncate("t").and_then(|_| tx.append("t", [pairs([(2, "b")])])),
    ];
    for earlier in first {
        for later in second {
            let db = empty_table();
            assert!(!both_stand(&db, earlier, later));
            assert_eq!(table(&db.now(), "t"), "1a");
        }
    }
}

#[test]
fn a_merge_and_an_overwrite_never_both_insert_a_key() {
    let (merge, overwrite): (Statement, Statement) =
        (|tx| tx.merge("t", &["id"], [pairs([(1, "m")])]), |tx| tx.overwrite("t", [pairs([(1, "o")])]));
    assert!(!both_stand(&empty_table(), merge, overwrite));
    assert!(!both_stand(&empty_table(), overwrite, merge));
    assert!(both_stand(&empty_table(), overwrite, |tx| tx.merge("t", &["id"], [pairs([(2, "m")])])));
}

#[test]
fn an_append_meets_no_overwrite() {
    let (append, overwrite): (Statement, Statement) =
        (|tx| tx.append("t", [pairs([(1, "a")])]), |tx| tx.overwrite("t", [pairs([(2, "o")])]));
    assert!(both_stand(&empty_table(), append, overwrite));
    assert!(both_stand(&empty_table(), overwrite, append));
}

#[test]
fn a_merge_meets_one_that_gave_a_row_its_key() {
    at_every_stage(|db| {
        let renumber: Statement = |tx| {
            let edit = RowEdit::Update([row_id(tx, 1)].to_vec().into(), batch([("id", integers([9]))]));
            tx.edit_rows("t", Some(&["v"]), [Ok(edit)])
        };
        assert!(!both_stand(db, renumber, |tx| tx.merge("t", &["id"], [pairs([(9, "x")])])));
    });
}

#[test]
fn a_merge_with_no_key_meets_every_merge() {
    let keyless: Statement = |tx| tx.edit_rows("t", Some(&[]), [Ok(RowEdit::Insert(pairs([(1, "a")])))]);
    assert!(!both_stand(&empty_table(), |tx| tx.merge("t", &["id"], [pairs([(2, "b")])]), keyless));
    assert!(both_stand(&empty_table(), |tx| tx.append("t", [pairs([(2, "b")])]), keyless));
}

#[test]
fn a_merge_meets_one_that_changed_a_key_which_it_only_looked_up() {
    // It looks 2, 8 and 9 up, in a narrower type, and inserts only 9.
    let looker: Statement = |tx| {
        let keys = batch([("id", Arc::new(Int32Array::from(vec![2, 8, 9])) as _)]);
        tx.edit_rows(
            "t",
            Some(&["id"]),
            [RowEdit::LookedUp(keys), RowEdit::Insert(pairs([(9, "x")]))].map(Ok),
        )
    };
    let delete_2: Statement =
        |tx| tx.edit_rows("t", Some(&["id"]), [Ok(RowEdit::Delete([row_id(tx, 2)].to_vec().into()))]);
    at_every_stage(|db| {
        assert!(!both_stand(db, |tx| tx.merge("t", &["id"], [pairs([(8, "y")])]), looker));
        assert!(!both_stand(db, delete_2, looker));
        assert!(both_stand(db, |tx| tx.merge("t", &["id"], [pairs([(3, "y"), (7, "y")])]), looker));
    });
}

/// A large partition that is due for a rewrite, and a partition of updated rows of which it will take back only a few.
fn with_strays() -> Fixture {
    let db = Fixture::empty();
    let wide = " ".repeat(1000);
    db.create(&pairs((0..30_000).map(|id| (id, format!("a{wide}")))));
    db.commit(|tx| tx.append("t", [pairs((30_000..30_100).map(|id| (id, "a")))]));
    db.commit(|tx| {
        set_v(
            tx,
            Filter::is_in("id", integers([5, 6, 7].into_iter().chain(30_000..30_100))),
            &format!("b{wide}"),
        )
    });
    db.commit(|tx| tx.delete("t", Filter::ge("id", 100).and(Filter::lt("id", 4000))));
    db
}

#[test]
fn compaction_that_moves_some_rows_of_a_partition_fails_no_commit() {
    let db = with_strays();
    let mut tx = db.begin().unwrap();
    set_v(&mut tx, Filter::is_in("id", integers([5, 30_050])), "c").unwrap();
    tx.delete("t", Filter::eq("id", 6)).unwrap();
    assert!(db.optimize("t").unwrap().files_written > 0);
    tx.commit().unwrap();
    let changed =
        db.now().scan("t").unwrap().filter(Filter::is_in("id", integers([5, 6, 7, 30_050]))).unwrap();
    assert_eq!(spell(changed), "5c 7b 30050c");
}

#[test]
fn a_row_that_was_updated_and_then_moved_still_conflicts() {
    let db = with_strays();
    let mut tx = db.begin().unwrap();
    set_v(&mut tx, Filter::eq("id", 5), "c").unwrap();
    db.commit(|other| set_v(other, Filter::eq("id", 5), "d"));
    db.optimize("t").unwrap();
    assert_eq!(tx.commit().unwrap_err().kind(), ErrorKind::Conflict);
}

#[test]
fn an_overwrite_with_no_rows_counts_in_a_transaction_that_writes_elsewhere() {
    fn fill(tx: &mut Transaction, filled: &str, emptied: &str) -> Result<Counts> {
        tx.truncate(emptied).and_then(|_| tx.overwrite(filled, [pairs([(1, "a")])]))
    }
    let db = empty_table();
    db.commit(|tx| tx.create_table("u", &pairs([(1, "a")]).schema()));
    assert!(!both_stand(&db, |tx| fill(tx, "t", "u"), |tx| fill(tx, "u", "t")));
}
