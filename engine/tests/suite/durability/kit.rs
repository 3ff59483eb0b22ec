//! The test kit's power cuts pass code that is right, and catch code that is wrong.

use std::collections::BTreeSet;

use firndb::testing::{Acknowledged, Disk, Outcome, cut_power_at_every_call};
use firndb::{Database, Options, Result};

use super::{open, options};
use crate::support::{ids, pairs};

fn set_up(disk: &Disk) -> Outcome {
    let schema = pairs([(0, "")]).schema();
    Ok(open(disk)?
        .write(|tx| ["orders", "outbox"].iter().try_for_each(|name| tx.create_table(*name, &schema)))?)
}

fn insert(db: &Database, tables: &[&str], id: i64) -> Result<()> {
    db.write(|tx| tables.iter().try_for_each(|table| tx.append(*table, [pairs([(id, "new")])]).map(drop)))
}

fn check(db: Database, confirmed: &[i64]) -> Outcome {
    let snapshot = db.snapshot()?;
    let orders = ids(snapshot.scan("orders")?);
    assert!(confirmed.iter().all(|id| orders.contains(id)), "a confirmed order is lost");
    assert_eq!(orders, ids(snapshot.scan("outbox")?), "the outbox differs");
    Ok(())
}

#[test]
fn each_call_is_cut_once_and_the_end_too() {
    let (mut calls, mut seen) = (0, BTreeSet::new());
    let work = |disk: &Disk, confirmed: &Acknowledged<i64>| {
        let db = open(disk)?;
        for id in 0..2 {
            insert(&db, &["orders", "outbox"], id)?;
            confirmed.push(id);
        }
        drop(db);
        calls = disk.call_count();
        Ok(())
    };
    let cuts = cut_power_at_every_call(options(), set_up, work, |db, confirmed| {
        seen.insert(confirmed.len());
        check(db, confirmed)
    });
    assert_eq!((cuts, seen), (calls + 1, [0, 1, 2].into()));
}

#[test]
fn work_may_have_its_own_options_handles_and_threads_and_may_panic_at_the_cut() {
    let work = |disk: &Disk, confirmed: &Acknowledged<i64>| {
        let writers = [0, 1, 2].map(|id| {
            let (disk, confirmed) = (disk.clone(), confirmed.clone());
            std::thread::spawn(move || {
                insert(&disk.open(Options::default().plain_reads(id == 0))?, &["orders", "outbox"], id)?;
                confirmed.push(id);
                Result::<()>::Ok(())
            })
        });
        for outcome in writers.map(|writer| writer.join().unwrap()) {
            outcome.unwrap();
        }
        Ok(())
    };
    let mut most_confirmed = 0;
    cut_power_at_every_call(Options::default(), set_up, work, |db, confirmed| {
        most_confirmed = confirmed.len().max(most_confirmed);
        check(db, confirmed)
    });
    assert_eq!(most_confirmed, 3);
}

#[test]
fn what_is_acknowledged_after_the_cut_does_not_count() {
    let work = |disk: &Disk, confirmed: &Acknowledged<i64>| {
        let _ = insert(&open(disk)?, &["orders", "outbox"], 1);
        confirmed.push(1);
        Ok(())
    };
    cut_power_at_every_call(options(), set_up, work, check);
}

#[test]
#[should_panic = "and 1 acknowledged: a confirmed order is lost"]
fn confirming_before_the_commit_is_caught() {
    let work = |disk: &Disk, confirmed: &Acknowledged<i64>| {
        let db = open(disk)?;
        confirmed.push(1);
        Ok(insert(&db, &["orders", "outbox"], 1)?)
    };
    cut_power_at_every_call(options(), set_up, work, check);
}

#[test]
#[should_panic = "the outbox differs"]
fn an_outbox_in_a_commit_of_its_own_is_caught() {
    let work = |disk: &Disk, _: &Acknowledged<i64>| {
        let db = open(disk)?;
        insert(&db, &["orders"], 1)?;
        Ok(insert(&db, &["outbox"], 1)?)
    };
    cut_power_at_every_call(options(), set_up, work, check);
}

#[test]
#[should_panic = "The work failed with the power on"]
fn work_that_fails_by_itself_is_no_pass() {
    cut_power_at_every_call(options(), set_up, |disk, _| Ok(insert(&open(disk)?, &["missing"], 1)?), check);
}
