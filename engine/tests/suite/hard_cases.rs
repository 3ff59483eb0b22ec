//! Cases that other engines got wrong.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Float64Array, Int64Array, ListArray, RecordBatch, StructArray, UInt64Array};
use arrow_schema::{DataType, Field};
use firndb::{ErrorKind, Filter, Options, RowEdit};

use crate::support::*;

#[test]
fn a_source_with_a_key_twice_fails_and_a_large_clean_one_succeeds() {
    at_every_stage(|db| {
        let twice = db.rows(&[(1, "x"), (7, "g"), (1, "y")]);
        let error = db.step(|tx| Ok(tx.merge("t", &["id"], [&twice]).unwrap_err()));
        assert_eq!(error.code(), Some("100090"));
        assert!(error.to_string().contains("id = 1"), "{error}");
        assert_eq!((table(&db.now(), "t"), stream(&db.now(), "s")), ("1a 2b 3c".into(), String::new()));

        let size = scaled(10_000, 1_200_000);
        let clean = pairs((0..size).map(|id| (id, "new")));
        let batches = || (0..size as usize).step_by(2500).map(|start| clean.slice(start, 2500));
        db.step(|tx| Ok(tx.merge("t", &["id"], batches().chain([clean.slice(9, 1)])).unwrap_err()));
        assert_eq!(tally(db.step(|tx| tx.merge("t", &["id"], batches()))), (size as u64 - 3, 3, 0));
        assert!(ids(db.now().scan("t").unwrap()).into_iter().eq(0..size));
        assert_eq!(count(consume(db, "s")), size as usize + 3);
    });
}

/// A batch with other columns starts a new chunk of the merge, as half a million rows would.
#[test]
fn a_key_twice_is_found_across_the_chunks_of_a_merge() {
    at_every_stage(|db| {
        for (id, v) in [(1, "a"), (1, "x"), (9, "i")] {
            let source = [db.rows(&[(id, v)]), batch([("id", integers([id]))])];
            let mut tx = db.begin().unwrap();
            assert_eq!(tx.merge("t", &["id"], &source).unwrap_err().code(), Some("100090"));
            assert_eq!(tx.mirror("t", &["id"], &source).unwrap_err().code(), Some("100090"));
            assert_eq!(table(&tx, "t"), "1a 2b 3c");
        }
    });
}

#[test]
fn one_merge_updates_deletes_and_inserts() {
    at_every_stage(|db| {
        let before = [1, 2, 3].map(|id| row_id(&db.now(), id));
        let edits = [
            RowEdit::Update(UInt64Array::from(vec![before[0]]), db.rows(&[(1, "x")])),
            RowEdit::Delete(UInt64Array::from(vec![before[1]])),
            RowEdit::Insert(db.rows(&[(9, "i")])),
        ];
        db.step(|tx| tx.edit_rows("t", Some(&["id"]), edits.clone().map(Ok)));
        assert_eq!(row_id(&db.now(), 1), before[0]);
        assert!(!before.contains(&row_id(&db.now(), 9)));
        assert_eq!(stream(&db.now(), "s"), "<1a >1x -2b +9i");
        assert_eq!(stream(&db.now(), "appends"), "+9i");
    });
}

#[test]
fn overwrite_then_delete_everything() {
    at_every_stage(|db| {
        let rows = db.rows(&[(3, "c"), (4, "d")]);
        assert_eq!(tally(db.step(|tx| tx.overwrite("t", [&rows]))), (2, 0, 3));
        assert_eq!(tally(db.step(|tx| tx.delete("t", Filter::all()))), (0, 0, 2));
        assert_eq!(stream(&db.now(), "s"), "-1a -2b -3c");
    });
}

#[test]
fn nested_nulls_are_changes_and_equal_lists_are_not() {
    let rows = |first_list: Option<Vec<Option<i64>>>, has_second_struct: bool| {
        let lists = [first_list, None, Some(vec![Some(1), None])];
        let point = StructArray::new(
            vec![Field::new("x", DataType::Int64, true)].into(),
            vec![Arc::new(Int64Array::new_null(3))],
            Some(vec![true, has_second_struct, true].into()),
        );
        let list: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists));
        let nan = Arc::new(Float64Array::from(vec![f64::NAN; 3]));
        [("list", list), ("point", Arc::new(point)), ("nan", nan)]
    };
    at_every_stage(|db| {
        let base = db.rows(&[(1, "a"), (2, "b"), (3, "c")]);
        let with =
            |nested| batch([("id", base["id"].clone()), ("v", base["v"].clone())].into_iter().chain(nested));
        let (old, new): (RecordBatch, _) = (with(rows(Some(Vec::new()), true)), with(rows(None, false)));
        db.step(|tx| {
            tx.create_table("nested", &old.schema())?;
            tx.append("nested", [&old])?;
            tx.create_stream("changes", "nested")
        });
        assert_eq!(tally(db.begin().unwrap().mirror("nested", &["id"], [&new]).unwrap()), (0, 2, 0));
        db.step(|tx| tx.merge("nested", &["id"], [&new]));
        assert_eq!(stream(&db.now(), "changes"), "<1a >1a <2b >2b");
    });
}

#[test]
fn an_update_stands_once_when_compaction_commits_first() {
    at_every_stage(|db| {
        let more = db.rows(&[(4, "d")]);
        db.step(|tx| tx.append("t", [&more]));
        let mut tx = db.begin().unwrap();
        set_v(&mut tx, Filter::eq("id", 3), "x").unwrap();
        db.other_handle().maintain().unwrap();
        tx.commit().unwrap();
        for _ in 0..2 {
            assert_eq!(table(&db.now(), "t"), "1a 2b 3x 4d");
            assert_eq!(stream(&db.now(), "s"), "<3c >3x +4d");
            db.maintain().unwrap();
            db.settle();
        }
    });
}

#[test]
fn updates_stand_once_while_compaction_runs() {
    let db = Fixture::with_table(Stage::Log);
    let (compactor, rounds) = (db.other_handle(), scaled(150, 3000));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..rounds {
                let mut tx = db.begin().unwrap();
                set_v(&mut tx, Filter::eq("id", 3), &format!("x{round}")).unwrap();
                tx.commit().unwrap();
                assert_eq!(table(&db.now(), "t"), format!("1a 2b 3x{round}"));
                assert_eq!(stream(&db.now(), "s"), format!("<3c >3x{round}"));
            }
        });
        while !writer.is_finished() {
            compactor.maintain().unwrap();
        }
    });
}

#[test]
fn a_scan_finishes_with_its_rows_after_an_overwrite() {
    at_every_stage(|db| {
        db.step(|tx| tx.append("t", [pairs((4..=70_000).map(|id| (id, "")))]));
        let mut batches = db.now().scan("t").unwrap().into_iter();
        let first = batches.next().unwrap();
        let other = db.other_handle();
        other.write(|tx| tx.overwrite("t", [db.rows(&[(0, "z")])])).unwrap();
        other.maintain().unwrap();
        assert!(ids(std::iter::once(first).chain(batches)).into_iter().eq(1..=70_000));
    });
}

#[test]
fn a_delete_finds_its_row_after_others_insert_and_compact() {
    at_every_stage(|db| {
        let (mut tx, other) = (db.begin().unwrap(), db.other_handle());
        other.write(|tx| tx.append("t", [db.rows(&[(4, "d")])])).unwrap();
        other.maintain().unwrap();
        tx.delete("t", Filter::eq("id", 1)).unwrap();
        tx.commit().unwrap();
        db.settle();
        assert_eq!(table(&db.now(), "t"), "2b 3c 4d");
        assert_eq!(stream(&db.now(), "s"), "-1a +4d");
    });
}

#[test]
fn two_upserts_of_one_new_key_leave_one_row() {
    at_every_stage(|db| {
        let (mut first, mut second) = (db.begin().unwrap(), db.other_handle().begin().unwrap());
        let later = db.rows(&[(9, "y")]);
        first.merge("t", &["id"], [db.rows(&[(9, "x")])]).unwrap();
        second.merge("t", &["id"], [&later]).unwrap();
        first.commit().unwrap();
        db.settle();
        assert_eq!(second.commit().unwrap_err().kind(), ErrorKind::Conflict);
        db.step(|tx| tx.merge("t", &["id"], [&later]));
        assert_eq!(table(&db.now(), "t"), "1a 2b 3c 9y");
    });
}

#[test]
fn overlapping_deletes_conflict_in_either_order() {
    let (one, many) = ((Filter::eq("id", 500), 501), (Filter::ge("id", 500), 1000));
    for ((winner, end), (loser, _)) in [(&one, &many), (&many, &one)] {
        at_every_stage(|db| {
            db.step(|tx| tx.append("t", [pairs((4..1000).map(|id| (id, "")))]));
            consume(db, "s");
            let mut late = db.other_handle().begin().unwrap();
            late.delete("t", loser.clone()).unwrap();
            db.step(|tx| tx.delete("t", winner.clone()));
            assert_eq!(late.commit().unwrap_err().kind(), ErrorKind::Conflict);
            assert!(ids(consume(db, "s")).into_iter().eq(500..*end));
            assert_eq!(db.now().table("t").unwrap().rows(), count(db.now().scan("t").unwrap()) as u64);
        });
    }
}

#[test]
fn small_commits_race_with_flushes() {
    let mut db = Fixture::with_options(Options::default());
    db.create(&pairs([(-1, "")]).slice(0, 0));
    let commits = scaled(1000, 5000);
    std::thread::scope(|scope| {
        let write = |writer: i64| {
            let db = db.other_handle();
            scope.spawn(move || {
                for id in (writer..commits).step_by(2) {
                    db.write(|tx| tx.append("t", [pairs([(id, "")])])).unwrap();
                }
            })
        };
        let writers = [0, 1].map(write);
        while !writers.iter().all(|writer| writer.is_finished()) {
            db.maintain().unwrap();
        }
    });
    db.reopen();
    for found in [ids(db.now().scan("t").unwrap()), ids(consume(&db, "s")), ids(consume(&db, "appends"))] {
        assert!(found.into_iter().eq(0..commits));
    }
}

#[test]
fn a_slow_writer_is_not_skipped() {
    at_every_stage(|db| {
        let mut slow = db.other_handle().begin().unwrap();
        slow.append("t", [db.rows(&[(4, "d")])]).unwrap();
        let quick = db.rows(&[(5, "e")]);
        db.step(|tx| tx.append("t", [&quick]));
        assert_eq!(spell(consume(db, "s")), "+5e");
        slow.commit().unwrap();
        db.settle();
        assert_eq!(spell(consume(db, "s")), "+4d");
        assert_eq!(spell(consume(db, "s")), "");
    });
}

#[test]
fn an_upsert_opens_only_the_partition_that_can_hold_its_key() {
    let (mut db, size) = (Fixture::empty(), scaled(10_000, 1_000_000));
    let rows = |nth: i64| pairs((nth * size..(nth + 1) * size).map(|id| (id, "old")));
    db.create(&rows(0));
    (1..20).for_each(|nth| _ = db.commit(|tx| tx.append("t", [rows(nth)])));
    db.reopen();
    let merge = |source: RecordBatch| db.cost(|| _ = db.commit(|tx| tx.merge("t", &["id"], [&source])));
    let one = merge(pairs([(7 * size + 5, "new")]));
    assert!(one.partitions_opened == 1 && one.bytes_read < 64 << 10, "{one:?}");
    let none = merge(rows(0).slice(0, 0));
    let lease_alone = db.cost(|| drop(db.now())).bytes_written;
    assert_eq!((none.partitions_opened, none.bytes_written, none.syncs), (0, lease_alone, 0));
}

#[test]
fn a_row_updated_very_often_costs_no_more_at_the_end() {
    let mut db = Fixture::with_options(Options::default());
    db.create(&pairs([(1, "a"), (2, "b"), (3, "c")]));
    let update = |db: &Fixture, rounds: std::ops::Range<u32>| {
        db.cost(|| {
            rounds.for_each(|n| _ = db.commit(|tx| set_v(tx, Filter::eq("id", 1), &format!("x{n:06}"))))
        })
    };
    let total = scaled(3000, 100_000);
    let (first, middle) = (update(&db, 0..500), update(&db, 500..total - 500));
    let last = update(&db, total - 500..total);
    assert!(last.bytes_read <= 2 * first.bytes_read + (64 << 10), "{first:?}, then {last:?}");
    assert!(last.syncs <= first.syncs + 20, "{first:?}, then {last:?}");

    db.reopen();
    assert!(db.io_stats().bytes_read < 512 << 10, "{:?} after {middle:?}", db.io_stats());
    let oldest = db.cost(|| assert_eq!(spell(db.now().read_stream_up_to("s", 1).unwrap()), "<1a >1x000000"));
    assert!(oldest.bytes_read < 256 << 10, "{oldest:?}");
    assert_eq!(stream(&db.now(), "s"), format!("<1a >1x{:06}", total - 1));
}

#[test]
fn many_small_commits_leave_a_handful_of_files() {
    let mut db = Fixture::with_options(Options::default());
    db.create(&pairs([(0, "old")]));
    let commits = scaled(1400, 3010);
    (1..commits).for_each(|id| _ = db.commit(|tx| tx.append("t", [pairs([(id, "old")])])));
    let sevenths = Filter::is_in("id", integers((0..commits).step_by(7)));
    assert_eq!(db.commit(|tx| set_v(tx, sevenths.clone(), "new")).updated, commits as u64 / 7);
    db.reopen();
    let info = db.now().table("t").unwrap();
    assert!((1..=8).contains(&info.files()), "{} files", info.files());
    assert!(db.now().scan("t").unwrap().estimate().unwrap().partitions < 270);
    assert!(ids(db.now().scan("t").unwrap()).into_iter().eq(0..commits));
}

#[test]
fn a_cast_that_fails_halfway_leaves_the_target_and_the_offset() {
    at_every_stage(|db| {
        let rows = [db.rows(&[(4, "d")]), db.rows(&[(300, "big")])];
        db.step(|tx| {
            tx.create_table(
                "small",
                &arrow_schema::Schema::new(vec![Field::new("id", DataType::Int8, true)]),
            )?;
            tx.append("t", &rows)
        });
        let error = db.step(|tx| {
            let failed = tx.atomically(|tx| {
                let changes = collect(tx.consume("s")?.columns(&["id"])?);
                let rows = changes.iter().flat_map(|all| (0..all.num_rows()).map(|row| all.slice(row, 1)));
                tx.append("small", rows.map(|row| row.project(&[0])))
            });
            Ok(failed.unwrap_err())
        });
        assert!(error.to_string().contains("300"), "{error}");
        assert_eq!(db.now().table("small").unwrap().rows(), 0);
        assert_eq!(stream(&db.now(), "s"), "+4d +300big");
    });
}
