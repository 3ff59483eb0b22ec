//! Real writer processes on a real folder, killed at random moments.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use firndb::{Database, Options};
use rand::prelude::*;

use super::is_long_run;
use super::ledger::{self, FILE_SIZED, LARGE, SMALL, Step};

const FOLDER: &str = "FIRN_TEST_WRITER_FOLDER";
const NUMBER: &str = "FIRN_TEST_WRITER_NUMBER";
const IDS_PER_WRITER: i64 = 100_000;

/// What the other tests here start, by running the test binary again.
#[test]
#[ignore = "the body of a child process"]
fn writer() {
    let (Some(folder), Ok(number)) = (std::env::var_os(FOLDER), std::env::var(NUMBER)) else { return };
    let number: i64 = number.parse().unwrap();
    let mut rng = StdRng::seed_from_u64(number as u64);
    println!("\nstarted");
    let db = Database::open(folder).unwrap();
    ledger::set_up(&db).unwrap();
    for id in number * IDS_PER_WRITER..(number + 1) * IDS_PER_WRITER {
        let step = match rng.random_range(0..12) {
            0 => Step::Maintain,
            1 | 2 => Step::Enter(FILE_SIZED),
            3 | 4 => Step::Enter(LARGE),
            5..8 => Step::Consume,
            _ => Step::Enter(SMALL),
        };
        step.run(&db, id).unwrap();
        if step.is_journalled() {
            println!("committed {id} .");
        }
    }
}

struct Writer {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    acknowledged: BTreeSet<i64>,
}

fn acknowledged_id(line: &str) -> Option<i64> {
    line.strip_prefix("committed ")?.strip_suffix(" .")?.parse().ok()
}

impl Writer {
    fn start(folder: &Path, number: u64) -> Self {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "durability::processes::writer", "--ignored", "--nocapture"])
            .env(FOLDER, folder)
            .env(NUMBER, number.to_string())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "started"));
        Self { child, lines, acknowledged: BTreeSet::new() }
    }

    fn await_commits(&mut self, count: usize) {
        for _ in 0..count {
            let id = self.lines.find_map(|line| acknowledged_id(&line.unwrap()));
            self.acknowledged.insert(id.unwrap_or_else(|| panic!("the writer failed")));
        }
    }

    /// Gives every commit that it had acknowledged.
    fn kill_soon(mut self, rng: &mut StdRng) -> BTreeSet<i64> {
        std::thread::sleep(Duration::from_micros(rng.random_range(0..8000)));
        self.child.kill().unwrap();
        assert_eq!(self.child.wait().unwrap().code(), None, "the writer ended by itself");
        self.acknowledged.extend(self.lines.by_ref().filter_map(|line| acknowledged_id(&line.unwrap())));
        std::mem::take(&mut self.acknowledged)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Checks that all that is owed stands, and owes from now on all that does.
fn settle(db: &Database, owed: &mut BTreeSet<i64>) {
    let found = ledger::audit(db).unwrap();
    assert!(found.is_superset(owed), "lost: {:?}", owed.difference(&found).collect::<Vec<_>>());
    *owed = found;
}

#[test]
fn a_writer_is_killed_200_times() {
    let (folders, kills) = if is_long_run() { (20, 100) } else { (10, 20) };
    for seed in 0..folders {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed));
        let mut owed = BTreeSet::new();
        for kill in 0..kills {
            let mut writer = Writer::start(folder.path(), seed * kills + kill);
            writer.await_commits(if kill == 0 { 0 } else { rng.random_range(0..4) });
            owed.extend(writer.kill_soon(&mut rng));
            // A read-only handle mends nothing, and so leaves the recovery to the next writer.
            let options = Options::default().read_only(!owed.is_empty() && rng.random_bool(0.7));
            settle(&Database::open_with(folder.path(), options).unwrap(), &mut owed);
        }
        assert!(owed.len() as u64 > kills / 2);
    }
}

#[test]
fn several_writers_share_a_folder_and_are_killed_in_turn() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(0));
    // They also race to create the database.
    let mut writers: Vec<_> = (0..3).map(|number| Writer::start(folder.path(), number)).collect();
    writers[0].await_commits(1);
    let (onlooker, mut owed) = (Database::open(folder.path()).unwrap(), BTreeSet::new());
    for number in 3..if is_long_run() { 100 } else { 10 } {
        let mut victim = writers.remove(0);
        victim.await_commits(3);
        writers.push(Writer::start(folder.path(), number));
        owed.extend(victim.kill_soon(&mut rng));
        settle(&onlooker, &mut owed);
    }
    writers.into_iter().for_each(|writer| owed.extend(writer.kill_soon(&mut rng)));
    settle(&onlooker, &mut owed);
    assert_eq!(ledger::audit(&Database::open(folder.path()).unwrap()).unwrap(), owed);
}
