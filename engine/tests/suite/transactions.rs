//! Names, isolation, conflicts and versions.

use arrow_array::UInt64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use firndb::{Database, ErrorKind, Filter, ObjectKind, Options, RowEdit, Transaction, property};

use crate::support::*;

#[test]
fn names_have_three_parts_and_match_in_any_case_if_unambiguous() {
    let db = Fixture::with_table(Stage::Log);
    let schema = db.rows(&[]).schema();
    db.commit(|tx| {
        tx.create_database("sales")?;
        tx.create_schema("sales.raw")?;
        ["sales.public.t", "sales.raw.t", "Twin", "twin"]
            .into_iter()
            .try_for_each(|name| tx.create_table(name, &schema))
    });
    let now = db.now();
    for name in ["t", "T", "public.t", "MAIN.PUBLIC.t"] {
        assert_eq!(table(&now, name), "1a 2b 3c");
    }
    assert_eq!(table(&now, "SALES.PUBLIC.T"), "");
    assert_ne!(now.table("Twin").unwrap().id(), now.table("twin").unwrap().id());
    now.table("TWIN").unwrap_err();
    assert_eq!(now.scan("t").unwrap().columns(&["ID"]).unwrap().schema().field(0).name(), "id");
    assert_eq!(db.write(|tx| tx.create_table("t", &schema)).unwrap_err().kind(), ErrorKind::AlreadyExists);
}

#[test]
fn a_transaction_reads_its_start_and_its_own_writes_and_spans_tables() {
    at_every_stage(|db| {
        let (mut tx, before) = (db.begin().unwrap(), db.now());
        db.commit(|tx| tx.delete("t", Filter::eq("id", 1)));
        tx.append("t", [db.rows(&[(4, "d")])]).unwrap();
        tx.create_table("copy", &db.rows(&[]).schema()).unwrap();
        tx.append("copy", tx.scan("t").unwrap()).unwrap();
        assert_eq!(table(&tx, "t"), "1a 2b 3c 4d");
        assert_eq!(db.now().table("copy").unwrap_err().kind(), ErrorKind::NotFound);
        tx.commit().unwrap();
        db.settle();
        assert_eq!([table(&db.now(), "t"), table(&db.now(), "copy")], ["2b 3c 4d", "1a 2b 3c 4d"]);
        assert_eq!(table(&before, "t"), "1a 2b 3c");
    });
}

#[test]
fn a_failed_statement_undoes_only_itself_and_leaves_no_file() {
    let db = Fixture::with_table(Stage::Partitions);
    let files = || std::fs::read_dir(db.path().join("partitions")).unwrap().count();
    let (before, mut tx) = (files(), db.begin().unwrap());
    tx.delete("t", Filter::eq("id", 1)).unwrap();
    let error = tx.overwrite("t", [Ok(db.rows(&[(4, "d")])), Err("the source broke")]).unwrap_err();
    assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::External, "the source broke"));
    tx.atomically(|tx| tx.append("t", [db.rows(&[(5, "e")])]).and_then(|_| tx.truncate("missing")))
        .unwrap_err();
    tx.commit().unwrap();
    assert_eq!((table(&db.now(), "t").as_str(), files()), ("2b 3c", before));
}

#[test]
fn only_writers_of_one_row_conflict() {
    at_every_stage(|db| {
        let other = db.other_handle();
        let writers = [1, 1, 2].map(|id| {
            let mut tx = other.begin().unwrap();
            set_v(&mut tx, Filter::eq("id", id), "x").unwrap();
            tx.append("t", [db.rows(&[(9, "i")])]).unwrap();
            tx
        });
        let [first, second, third] = writers.map(|tx| tx.commit().inspect(|()| db.settle()));
        let error = first.and(third).and(Ok(second)).unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict);
        assert!(error.to_string().to_lowercase().contains("retry"), "{error}");
        assert_eq!(table(&db.now(), "t"), "1x 2x 3c 9i 9i");
    });
}

fn comment(tx: &mut Transaction) -> firndb::Result<()> {
    tx.set_property(ObjectKind::Table, "t", property::COMMENT, Some("orders"))
}

#[test]
fn a_change_of_property_or_a_drop_conflicts_with_writes_in_flight() {
    for change in [comment, |tx: &mut Transaction| tx.drop_table("t")] {
        let db = Fixture::with_table(Stage::Log);
        let mut writer = db.begin().unwrap();
        writer.append("t", [db.rows(&[(4, "d")])]).unwrap();
        db.commit(change);
        assert_eq!(writer.commit().unwrap_err().kind(), ErrorKind::Conflict);
    }
}

#[test]
fn a_version_is_a_commit_that_changed_something() {
    let db = Fixture::empty();
    let version = || db.now().table("t").unwrap().version();
    db.commit(|tx| tx.create_table("t", &db.rows(&[]).schema()));
    assert_eq!(version(), 0);
    db.commit(|tx| tx.append("t", [db.rows(&[(1, "a")])]).and_then(|_| set_v(tx, Filter::all(), "x")));
    assert_eq!(version(), 1);
    db.commit(|tx| tx.delete("t", Filter::eq("id", 9)));
    db.maintain().unwrap();
    assert_eq!(version(), 1);
    db.commit(comment);
    assert_eq!(version(), 2);
}

#[test]
fn a_row_may_be_deleted_twice_by_a_statement_but_not_updated_twice() {
    at_every_stage(|db| {
        let mut tx = db.begin().unwrap();
        let once = UInt64Array::from(vec![row_id(&tx, 1)]);
        let twice = UInt64Array::from(vec![once.value(0); 2]);
        let (update, delete) = (RowEdit::Update(once.clone(), db.rows(&[(1, "x")])), RowEdit::Delete(once));
        for edits in [
            vec![RowEdit::Update(twice.clone(), db.rows(&[(1, "x"), (1, "y")]))],
            vec![update.clone(), update.clone()],
            vec![update.clone(), delete.clone()],
            vec![delete.clone(), update],
        ] {
            assert_eq!(
                tx.edit_rows("t", None, edits.into_iter().map(Ok)).unwrap_err().code(),
                Some("100090")
            );
        }
        assert_eq!(
            tally(tx.edit_rows("t", None, [RowEdit::Delete(twice), delete].map(Ok)).unwrap()),
            (0, 0, 1)
        );
        assert_eq!(table(&tx, "t"), "2b 3c");
    });
}

#[test]
fn concurrent_increments_all_count() {
    let db = Fixture::with_options(Options::default());
    db.create(&batch([("id", integers([0]))]));
    let (handles, rounds) = ([Database::clone(&db), db.other_handle()], scaled(40, 1000));
    let increment = |tx: &mut Transaction| {
        tx.update("t", Filter::all(), |old| {
            Ok(batch([(
                "id",
                integers(old["id"].as_primitive::<Int64Type>().values().iter().map(|n| n + 1)),
            )]))
        })
    };
    std::thread::scope(|scope| {
        for handle in handles.iter().cycle().take(8) {
            scope.spawn(move || (0..rounds).for_each(|_| _ = handle.write(increment).unwrap()));
        }
    });
    assert_eq!(ids(db.now().scan("t").unwrap()), [8 * rounds]);
}

#[test]
fn handles_cross_threads() {
    fn shared<T: Send + Sync>() {}
    fn sent<T: Send>() {}
    shared::<(Database, firndb::Snapshot, Transaction, firndb::Scan, firndb::Changes, firndb::Error)>();
    sent::<firndb::Batches>();
}
