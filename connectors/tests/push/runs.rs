//! Kills, rivals, outages and following.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use firndb::Database;
use firndb_connectors::transfer::{Control, Step};

use crate::fixture::{Fixture, assert_fails, keyed};

const LONG: Duration = Duration::from_secs(20);

/// Stops a follower when a test ends, even by a panic.
struct Stopper<'a>(&'a Control);

impl Drop for Stopper<'_> {
    fn drop(&mut self) {
        self.0.stop.store(true, Relaxed);
    }
}

#[test]
fn a_delivery_that_was_never_acknowledged_is_not_repeated() {
    let mut f = Fixture::pushed();
    f.merge(&[(4, "d")]);
    f.delete(1);
    // The copy is the database as a kill between the target's commit and its own leaves it.
    let copy = f.folder.path().join("copy");
    f.db.backup(&copy).unwrap();
    let token = f.db.snapshot().unwrap().read_stream("t_to_sqlite_stream").unwrap().token();
    f.push().unwrap();
    assert_eq!(f.query("SELECT token FROM _firn_pushes"), format!("'{token}'"));
    f.db = Database::open(copy).unwrap();
    assert_eq!(f.push().unwrap(), 0);
    assert!(!f.db.has_data("t_to_sqlite_stream").unwrap());
    assert_eq!(f.target(), "2 'b'; 3 'c'; 4 'd'");
}

#[test]
fn rivals_deliver_each_change_once() {
    let f = Fixture::new();
    let rows: u64 = std::thread::scope(|scope| {
        let f = &f;
        let rival = |first: i64| {
            let round = move |id| {
                f.merge(&[(id, "new")]);
                f.push_with(&keyed("id")).unwrap().rows
            };
            scope.spawn(move || (first..first + 10).map(round).sum::<u64>())
        };
        [10, 20, 30].map(rival).map(|rival| rival.join().unwrap()).iter().sum()
    });
    assert_eq!((rows, f.progress().rows, f.query("SELECT count(*) FROM t")), (33, 33, "33".into()));
}

#[test]
fn a_follower_wakes_on_commits_and_outlasts_a_locked_target() {
    let (f, (sender, steps), mut control) = (Fixture::pushed(), mpsc::channel(), Control::default());
    control.follow = true;
    control.listener = Arc::new(move |step| _ = sender.send(step.clone()));
    let committed = || loop {
        if let Step::Committed { rows, .. } = steps.recv_timeout(LONG).unwrap() {
            break rows;
        }
    };
    std::thread::scope(|scope| {
        let (follower, stopper) = (scope.spawn(|| f.run(&keyed("id"), &control)), Stopper(&control));
        f.delete(1);
        assert_eq!(committed(), 1);
        let holder = f.sqlite();
        holder.execute_batch("BEGIN IMMEDIATE").unwrap();
        f.delete(2);
        assert!(matches!(steps.recv_timeout(LONG).unwrap(), Step::Waiting(_)));
        assert!(f.progress().error.unwrap().message.contains("locked"));
        drop(holder);
        assert_eq!(committed(), 1);
        f.db.write(|tx| tx.rename_column("t", "id", "number")).unwrap();
        assert_eq!(committed(), 0);
        drop(stopper);
        assert_eq!(follower.join().unwrap().unwrap().rows, 2);
    });
    assert_eq!((f.query("SELECT number FROM t"), f.progress().error), ("3".into(), None));
}

#[test]
fn a_push_whose_target_is_down_at_first_stays_and_sends_the_latest_rows() {
    let (f, mut control) = (Fixture::new(), Control::default());
    control.patience = Duration::ZERO;
    let holder = f.sqlite();
    holder.execute_batch("CREATE TABLE other (x); BEGIN IMMEDIATE").unwrap();
    assert_fails(f.run(&keyed("id"), &control), &["locked"]);
    drop(holder);
    f.delete(1);
    assert_eq!(f.push().unwrap(), 2);
    assert_eq!(f.target(), "2 'b'; 3 'c'");
}
