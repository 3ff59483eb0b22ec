//! What a service asks of its writes: that they finish, say what they did, and fail cleanly.

use std::error::Error as _;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::{DataType, Field, Schema};
use firndb::{Database, Error, ErrorKind, Filter, Name, Point, WriteOptions, cancellable, code, column};

use crate::support::*;

#[test]
fn a_long_write_gets_its_turn_beside_a_steady_short_one() {
    let db = Fixture::with_table(Stage::Log);
    let (other, is_done) = (db.other_handle(), AtomicBool::new(false));
    let mut attempts = 0;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for nth in (0..).take_while(|_| !is_done.load(SeqCst)) {
                other.write(|tx| set_v(tx, Filter::eq("id", 1), &format!("short{nth}"))).unwrap();
            }
        });
        let outcome = db.write_with(&WriteOptions::default().timeout(Duration::from_secs(60)), |tx| {
            attempts += 1;
            // Each attempt lasts until the short writer has committed, unless that is kept waiting.
            db.wait_for_commit(tx.commits(), Some(Duration::from_millis(50)))?;
            set_v(tx, Filter::all(), "long")
        });
        is_done.store(true, SeqCst);
        outcome.unwrap();
    });
    assert!(attempts <= 10, "{attempts}");
    assert!(table(&db.now(), "t").ends_with(" 2long 3long"));
}

#[test]
fn a_turn_whose_holder_stalls_ends_by_itself() {
    let db = Fixture::with_table(Stage::Log);
    let (other, mut attempts) = (db.other_handle(), 0);
    db.commit(|tx| {
        attempts += 1;
        if attempts <= 3 {
            let rival =
                || other.write(|tx| set_v(tx, Filter::eq("id", 1), &format!("rival{attempts}"))).unwrap();
            std::thread::scope(|scope| _ = scope.spawn(rival));
        }
        set_v(tx, Filter::eq("id", 2).or(Filter::eq("id", 1)), "x")
    });
    assert_eq!((attempts, table(&db.now(), "t").as_str()), (4, "1x 2x 3c"));
}

#[test]
fn a_deadline_ends_the_retries_and_keeps_the_conflict_as_its_source() {
    let db = Fixture::with_table(Stage::Log);
    let outcome = db.write_with(&WriteOptions::default().deadline(Instant::now()), |tx| {
        db.commit(|rival| set_v(rival, Filter::eq("id", 1), "rival"));
        set_v(tx, Filter::all(), "late")
    });
    let error: Error = outcome.unwrap_err();
    assert_eq!((error.kind(), error.class()), (ErrorKind::Cancelled, Some(code::TIMEOUT)));
    assert_eq!(error.source().unwrap().downcast_ref::<Error>().unwrap().kind(), ErrorKind::Conflict);
    assert_eq!(table(&db.now(), "t"), "1rival 2b 3c");
}

#[test]
fn a_write_fails_with_the_callers_own_error() {
    #[derive(Debug, PartialEq)]
    enum Refusal {
        SoldOut,
        Store(ErrorKind),
    }
    impl From<Error> for Refusal {
        fn from(error: Error) -> Self {
            Self::Store(error.kind())
        }
    }
    let (db, options) = (Fixture::with_table(Stage::Log), WriteOptions::default());
    let sold_out = db.write_with(&options, |tx| {
        tx.truncate("t").map_err(Refusal::from).and(Err::<(), _>(Refusal::SoldOut))
    });
    let missing = db.write_with(&options, |tx| Ok::<_, Refusal>(tx.truncate("missing")?));
    assert_eq!(
        (sold_out.unwrap_err(), missing.unwrap_err()),
        (Refusal::SoldOut, Refusal::Store(ErrorKind::NotFound))
    );
    assert_eq!(table(&db.now(), "t"), "1a 2b 3c");
}

#[test]
fn a_commit_gives_its_versions_and_its_time() {
    let db = Fixture::with_table(Stage::Log);
    let mut tx = db.begin().unwrap();
    tx.append("t", [pairs([(4, "d")])]).unwrap();
    let committed = tx.commit_returning().unwrap();
    db.commit(|tx| tx.truncate("t"));
    assert_eq!(committed.versions(), [(Name::from("MAIN.PUBLIC.t"), 1)]);
    for point in [Point::version(committed.version("t").unwrap()), Point::time(committed.time().unwrap())] {
        assert_eq!(db.now().table_at("t", point).unwrap().rows(), 4);
    }
    assert_eq!(db.begin().unwrap().commit_returning().unwrap().number(), None);
}

#[test]
fn an_insert_gives_its_identity_values_and_many_take_few_commits() {
    let (db, identity) = (Fixture::empty(), [(column::IDENTITY.to_owned(), "10,5".to_owned())]);
    let id =
        Field::new("id", DataType::Int64, false).with_metadata(std::collections::HashMap::from(identity));
    db.commit(|tx| {
        tx.create_table("t", &Schema::new(vec![id.clone(), Field::new("v", DataType::Utf8, true)]))
    });
    let (mut tx, mut given) = (db.begin().unwrap(), Vec::new());
    for _ in 0..1000 {
        let stored = tx.append_returning("t", [batch([("v", texts(["a", "b"]))])], &["id"]).unwrap();
        given.extend(stored["id"].as_primitive::<Int64Type>().values());
    }
    tx.commit().unwrap();
    assert_eq!((&given[..4], ids(db.now().scan("t").unwrap())), (&[10, 15, 20, 25][..], given.clone()));
    assert!(given.is_sorted_by(|a, b| a < b) && db.now().commits() < 50, "{}", db.now().commits());
}

#[test]
fn a_panic_inside_atomically_undoes_its_work() {
    let db = Fixture::with_table(Stage::Log);
    let mut tx = db.begin().unwrap();
    let work = |tx: &mut firndb::Transaction| -> firndb::Result<()> {
        tx.truncate("t")?;
        panic!("the caller's own fault")
    };
    assert!(catch_unwind(AssertUnwindSafe(|| tx.atomically(work))).is_err());
    tx.commit().unwrap();
    assert_eq!(table(&db.now(), "t"), "1a 2b 3c");
}

#[test]
fn a_wait_for_data_can_be_cancelled() {
    let (db, asked) = (Fixture::with_table(Stage::Log), std::cell::Cell::new(0));
    let outcome = cancellable(move || asked.replace(asked.get() + 1) == 3, || db.wait_for_data("s", None));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn an_error_of_the_system_is_the_source() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Database::open(file.path().join("db")).unwrap_err();
    assert_eq!(
        error.source().unwrap().downcast_ref::<std::io::Error>().unwrap().kind(),
        std::io::ErrorKind::NotADirectory
    );
}

#[test]
fn an_exact_name_finds_no_other_spelling() {
    let (db, rows) = (Fixture::empty(), pairs([(1, "a")]));
    db.commit(|tx| tx.create_table("tenant_aB", &rows.schema()));
    for name in ["tenant_Ab", "public.tenant_aB"] {
        assert_eq!(
            db.write(|tx| tx.append(Name::exact(name), [&rows])).unwrap_err().kind(),
            ErrorKind::NotFound
        );
    }
    db.commit(|tx| tx.append(Name::exact("tenant_aB"), [&rows]));
    assert_eq!(table(&db.now(), "tenant_Ab"), "1a");
}
