//! What the collector takes, what it leaves, and when it and compaction run.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use firndb::{Database, ErrorKind, Filter, Holder, ManualClock, ObjectKind, Options, Point, property};

use crate::past::keep_no_past;
use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Too wide for the log.
fn wide(id: i64) -> arrow_array::RecordBatch {
    pairs([(id, format!("w{}", " ".repeat(66 << 10)))])
}

/// `t` has one file, and the streams `s` and `appends`.
fn on_clock(background: bool) -> (Fixture, Arc<ManualClock>) {
    let clock = Arc::new(ManualClock::new(SystemTime::UNIX_EPOCH + 20_000 * DAY));
    let db =
        Fixture::with_options(Options::default().background_maintenance(background).clock(clock.clone()));
    db.create(&wide(1));
    (db, clock)
}

fn partitions(db: &Fixture) -> usize {
    files(db.path(), "partitions").len()
}

fn holders(db: &Database) -> Vec<(Holder, u64)> {
    db.vacuum().unwrap().kept.into_iter().map(|holding| (holding.holder, holding.files)).collect()
}

#[test]
fn vacuum_says_what_holds_each_file() {
    let (db, clock) = on_clock(false);
    let current = (Holder::Table, 1);
    db.commit(|tx| tx.overwrite("t", [wide(2)]));
    assert_eq!(holders(&db), [current.clone(), (Holder::TimeTravel, 1)]);
    db.commit(|tx| tx.drop_stream("appends"));
    clock.advance(2 * DAY);
    let stream = db.now().stream("s").unwrap().name();
    assert_eq!(holders(&db), [current.clone(), (Holder::Streams(vec![stream]), 1)]);
    let (reader, kept) = (db.now(), db.vacuum_dry_run().unwrap().kept[1].bytes);
    assert_eq!(reader.bytes_kept_by(&reader.streams()).unwrap(), [kept]);
    consume(&db, "s");
    assert_eq!(holders(&db), [current.clone(), (Holder::Reader, 1)]);
    drop(reader);
    assert_eq!(holders(&db), [current]);

    db.commit(|tx| tx.clone_object(ObjectKind::Table, "copy", "t", None).and_then(|()| tx.drop_table("t")));
    clock.advance(2 * DAY);
    assert_eq!(holders(&db), [(Holder::Clone(db.now().table("copy").unwrap().name()), 1)]);
    db.commit(|tx| tx.drop_table("copy"));
    assert_eq!(holders(&db), [(Holder::Undrop, 1)]);
    clock.advance(2 * DAY);
    assert_eq!((holders(&db), partitions(&db)), (Vec::new(), 0));
}

#[test]
fn a_dropped_database_comes_back_whole_or_goes_whole() {
    let (db, clock) = on_clock(false);
    db.commit(|tx| tx.overwrite("t", [wide(2)]));
    db.commit(|tx| tx.drop_object(ObjectKind::Database, "MAIN"));
    clock.advance(DAY / 2);
    db.vacuum().unwrap();
    db.commit(|tx| tx.undrop(ObjectKind::Database, "MAIN"));
    assert_eq!(stream(&db.other_handle().snapshot().unwrap(), "s"), "-1w +2w");
    db.commit(|tx| tx.drop_object(ObjectKind::Database, "MAIN"));
    let mut late = db.begin().unwrap();
    late.undrop(ObjectKind::Database, "MAIN").unwrap();
    clock.advance(2 * DAY);
    db.vacuum().unwrap();
    assert_eq!(late.commit().unwrap_err().kind(), ErrorKind::Conflict);
    db.vacuum().unwrap();
    assert_eq!(partitions(&db), 0);
}

#[test]
fn looking_while_the_clock_is_years_ahead_loses_nothing() {
    let (mut db, clock) = on_clock(true);
    db.commit(|tx| tx.overwrite("t", [wide(2)]));
    db.reopen();
    let today = db.now().table("t").unwrap().changed();
    clock.advance(3000 * DAY);
    assert_eq!(db.now().read_stream("s").unwrap_err().kind(), ErrorKind::Stale);
    assert_eq!(db.vacuum_dry_run().unwrap().files_removed, 1);
    db.reopen();
    clock.set(today - 3000 * DAY);
    db.vacuum().unwrap();
    assert_eq!(stream(&db.now(), "s"), "-1w +2w");
    assert_eq!(spell(db.now().table_at("t", Point::version(0)).unwrap().scan()), "1w");
}

#[test]
fn a_file_in_flight_stays_whatever_its_age() {
    let (db, clock) = on_clock(false);
    let mut tx = db.begin().unwrap();
    tx.append("t", [wide(2)]).unwrap();
    clock.advance(3000 * DAY);
    assert_eq!(db.other_handle().vacuum().unwrap().files_removed, 0);
    tx.commit().unwrap();
    assert_eq!(table(&db.now(), "t"), "1w 2w");
}

#[test]
fn an_idle_handle_catches_up_after_its_log_was_collected() {
    let db = Fixture::with_table(Stage::Log);
    keep_no_past(&db);
    let (reader, writer) = (db.other_handle(), db.other_handle());
    let noise =
        |round: i64| (0..2000_i64).map(|n| format!("{:x}", (n + round).wrapping_pow(9))).collect::<String>();
    for round in 0..40 {
        db.commit(|tx| tx.overwrite("t", [pairs([(round, noise(round))])]));
        if round % 20 == 19 {
            db.maintain().unwrap();
        }
    }
    let log = files(db.path(), "log");
    assert!(log.len() == 1 && !log[0].ends_with("0000000000000001.log"), "{log:?}");
    assert_eq!(files(db.path(), "checkpoints").len(), 1);
    assert_eq!(ids(reader.snapshot().unwrap().scan("t").unwrap()), [39]);
    writer.write(|tx| tx.append("t", [wide(50)])).unwrap();
    assert_eq!(ids(db.now().scan("t").unwrap()), [39, 50]);
}

#[test]
fn key_indexes_go_with_their_partitions() {
    let db = Fixture::empty();
    db.create(&pairs((0..40_000).map(|id| (id * 7919 % 40_009, "v"))));
    keep_no_past(&db);
    db.commit(|tx| tx.merge("t", &["id"], [pairs([(7919, "x")])]));
    db.vacuum().unwrap();
    assert_eq!(files(db.path(), "indexes").len(), 1);
    db.commit(|tx| tx.truncate("t"));
    db.vacuum().unwrap();
    assert_eq!((files(db.path(), "indexes").len(), partitions(&db)), (0, 0));
}

#[test]
fn short_lived_handles_collect_by_themselves() {
    let (mut db, clock) = on_clock(true);
    db.commit(|tx| tx.drop_stream("s").and_then(|()| tx.drop_stream("appends")));
    for id in 2..20 {
        clock.advance(DAY / 2 + DAY / 10);
        db.commit(|tx| tx.overwrite("t", [wide(id)]));
        db.reopen();
    }
    assert_eq!(partitions(&db), 3);
}

#[test]
fn an_idle_long_lived_handle_collects_by_itself() {
    let (db, clock) = on_clock(true);
    db.commit(|tx| tx.overwrite("t", [wide(2)]));
    assert_eq!(partitions(&db), 2);
    clock.advance(15 * DAY);
    let start = Instant::now();
    while partitions(&db) > 1 && start.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(partitions(&db), 1);
}

#[test]
fn readers_writers_and_collectors_race_with_no_retention() {
    let db = Fixture::with_table(Stage::Partitions);
    db.commit(|tx| tx.drop_stream("appends"));
    db.commit(|tx| tx.set_property(ObjectKind::Table, "t", property::RETENTION_DAYS, Some("0")));
    let is_done = AtomicBool::new(false);
    let until_done = |work: &dyn Fn()| {
        while !is_done.load(Relaxed) {
            work();
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| until_done(&|| db.other_handle().maintain().unwrap()));
        scope.spawn(|| until_done(&|| drop(db.other_handle().vacuum_dry_run().unwrap())));
        scope.spawn(|| {
            until_done(&|| assert_eq!(count(db.other_handle().snapshot().unwrap().scan("t").unwrap()), 3))
        });
        scope.spawn(|| until_done(&|| assert_eq!(count(consume(&db.other_handle(), "s")) % 2, 0)));
        let noise = |round: i64| {
            (0..1000_i64).map(|n| format!("{:x}", (n + round).wrapping_pow(9))).collect::<String>()
        };
        let written = (0..scaled(80, 5000)).try_for_each(|round| {
            db.write(|tx| set_v(tx, Filter::eq("id", round % 3 + 1), &noise(round))).map(drop)
        });
        is_done.store(true, Relaxed);
        written.unwrap();
    });
}

#[test]
fn optimize_ends_under_a_steady_writer() {
    /// Each round asks the time after it takes its snapshot, so a clock that writes never misses one.
    #[derive(Debug)]
    struct Writing(Database, std::path::PathBuf);
    impl firndb::Clock for Writing {
        fn now(&self) -> SystemTime {
            let is_write_lock_free = std::fs::File::open(&self.1).unwrap().try_lock().is_ok();
            if is_write_lock_free {
                self.0.write(|tx| tx.append("t", [pairs([(9, "i")])])).unwrap();
            }
            SystemTime::now()
        }
    }
    let db = Fixture::with_table(Stage::Log);
    let clock = Arc::new(Writing(db.clone(), db.path().join("write.lock")));
    let compactor = Database::open_with(db.path(), Options::default().clock(clock)).unwrap();
    assert!(compactor.optimize("t").unwrap().files_written <= 9);
}

#[test]
fn compaction_keeps_key_ranges_tight() {
    let (db, size) = (Fixture::empty(), 2100);
    let rows = |ids: &mut dyn Iterator<Item = i64>, v: &str| pairs(ids.map(|id| (id, v.repeat(16 << 10))));
    db.create(&rows(&mut (0..size), "a"));
    db.commit(|tx| tx.append("t", [rows(&mut (size..2 * size), "a")]));
    let before = db.now().table("t").unwrap().files();
    db.commit(|tx| tx.merge("t", &["id"], [rows(&mut (0..2 * size).step_by(4), "b")]));
    db.optimize("t").unwrap();
    assert_eq!(db.optimize("t").unwrap().files_written, 0);
    assert_eq!(db.now().table("t").unwrap().files(), before);
    for id in [40, 41, size + 40] {
        let other = db.other_handle();
        let scan = other.snapshot().unwrap().scan("t").unwrap().filter(Filter::eq("id", id)).unwrap();
        assert_eq!((ids(scan), other.io_stats().partitions_opened), (vec![id], 1));
    }
}
