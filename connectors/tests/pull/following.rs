//! A pull that keeps running.

use std::sync::atomic::Ordering::Relaxed;

use firndb_connectors::pull::{PullOptions, pull, remove};
use firndb_connectors::transfer::Control;

use crate::fixture::{Fixture, lines, until};
use crate::server::TestServer;

/// Runs `work` beside a pull that follows.
fn following(f: &mut Fixture, work: impl FnOnce(&mut Fixture)) {
    let (db, url, mut control) = (f.db.clone(), f.url.clone(), Control::default());
    control.follow = true;
    let stop = control.stop.clone();
    let run = std::thread::spawn(move || pull(&db, &url, &PullOptions::default(), &control).unwrap());
    work(f);
    stop.store(true, Relaxed);
    run.join().unwrap();
}

#[test]
fn every_snapshot_balances_through_a_crash_of_the_server() {
    let Some(mut server) = TestServer::start() else { return };
    let mut f = Fixture::on(&server, "CREATE TABLE total (id int PRIMARY KEY, n int); INSERT INTO total VALUES (1, 0);
                                      CREATE TABLE entries (n int); ALTER TABLE entries REPLICA IDENTITY FULL");
    let database = f.source("SELECT current_database()").remove(0);
    following(&mut f, |f| {
        for round in 0..3 {
            for _ in 0..150 {
                f.sql("UPDATE total SET n = n + 1; INSERT INTO entries VALUES (1)");
                let snapshot = f.db.snapshot().unwrap();
                if let Ok(entries) = snapshot.table("entries") {
                    assert_eq!(lines(snapshot.scan("total").unwrap()), [format!("1|{}", entries.rows())]);
                }
            }
            if round == 1 {
                server.restart();
                f.client = server.client(&database);
            }
            until(|| {
                f.db.snapshot().unwrap().table("entries").is_ok_and(|it| it.rows() == 150 * (round + 1))
            });
        }
        f.assert_fails("already running");
        assert!(remove(&f.db, &f.url, true).unwrap_err().to_string().contains("already running"));
    });
    f.assert_equal("total");
    assert_eq!(f.stored().1.error, None);
}

#[test]
fn the_slot_moves_on_while_only_other_tables_change() {
    let Some(mut f) = Fixture::new("CREATE TABLE t (id int PRIMARY KEY)") else { return };
    f.pull();
    let copied = f.stored().1;
    following(&mut f, |f| {
        until(|| f.stored().1.position > copied.position);
        let start = f.source("SELECT pg_current_wal_lsn()").remove(0);
        f.sql("SELECT pg_logical_emit_message(true, 'noise', repeat('x', 17000000))");
        let moved = format!(
            "SELECT 1 FROM pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn - '{start}' > 16e6"
        );
        until(|| !f.source(&moved).is_empty());
    });
    assert!(f.stored().1.data_time > copied.data_time);
    assert_eq!(f.pull(), 0);
}
