//! Every byte flipped, and every file cut short, deleted and swapped. A read gives the right answer, or an error
//! that names the file.

use std::collections::BTreeSet;
use std::sync::Arc;

use firndb::ErrorKind;
use firndb::layer::storage::{self, Storage};
use firndb::testing::Disk;
use firndb::testing::internals::Image;

use super::ledger::Step::{self, Collect, Consume, Enter, Forget, Maintain};
use super::ledger::{self, FILE_SIZED, LARGE, SMALL};
use super::{Case, ledger_after, options};
use crate::support::scaled;

/// Partitions, a checkpoint, and rows and an unconsumed change in the log after it.
const SMALL_HISTORY: &[Step] = &[Enter(SMALL), Consume, Enter(SMALL), Maintain, Enter(SMALL), Enter(SMALL)];
/// Two segments and two checkpoints, so that files have siblings.
const LONG_HISTORY: &[Step] =
    &[Enter(LARGE), Enter(LARGE), Maintain, Consume, Maintain, Enter(FILE_SIZED), Enter(SMALL)];
/// The start of the log is gone, so that nothing makes up for the checkpoint.
const COLLECTED_HISTORY: &[Step] =
    &[Forget, Enter(LARGE), Enter(LARGE), Consume, Maintain, Collect, Enter(SMALL)];

/// A closed database, and how reads of damaged copies of it have gone.
struct Sweep {
    whole: Image,
    files: Vec<(String, Vec<u8>)>,
    expected: BTreeSet<i64>,
    right: usize,
    refused: usize,
}

impl Sweep {
    fn after(steps: &[Step]) -> Self {
        let (disk, db) = ledger_after(0, steps);
        let expected = ledger::audit(&db).unwrap();
        drop(db);
        let whole = disk.image();
        let disk = whole.lose_unsynced();
        let files = disk.names("").into_iter().map(|name| (name.clone(), disk.read(&name))).collect();
        Self { whole, files, expected, right: 0, refused: 0 }
    }

    /// Damages the files `names` in a copy, and reads all of it, mapped and with plain reads.
    fn read_after(&mut self, what: String, names: &[&str], damage: impl Fn(&Disk)) {
        let (_case, mut is_refused) = (Case(format!("{what} in {names:?}")), false);
        for plain_reads in [false, true] {
            let disk = self.whole.lose_unsynced();
            damage(&disk);
            let db = storage::open(Arc::new(disk), options().plain_reads(plain_reads));
            match db.and_then(|db| ledger::audit(&db)) {
                Ok(found) => assert_eq!(found, self.expected),
                Err(error) => {
                    assert!(
                        matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NewerVersion),
                        "{error:?}"
                    );
                    let message = error.to_string();
                    assert!(names.iter().any(|name| message.contains(&format!("disk/{name}"))), "{message}");
                    is_refused = true;
                }
            }
            // Only partitions are read in two ways.
            if !names.iter().any(|name| name.starts_with("partitions/")) {
                break;
            }
        }
        *if is_refused { &mut self.refused } else { &mut self.right } += 1;
    }

    fn finish(self, what: &str) {
        let Self { right, refused, .. } = self;
        assert!(right > 0 && refused > 0);
        println!("{} {what}: {right} right answers, {refused} errors", right + refused);
    }
}

/// Every place in what a file holds, and some in the zeros that a segment has yet to use.
fn places(bytes: &[u8]) -> impl Iterator<Item = usize> + use<> {
    let used = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| bytes.len().min(last + 64));
    (0..used).step_by(scaled(7, 1)).chain((used..bytes.len()).step_by(scaled(9973, 251)))
}

#[test]
fn each_byte_is_flipped() {
    let mut sweep = Sweep::after(SMALL_HISTORY);
    for (name, bytes) in sweep.files.clone() {
        for at in places(&bytes) {
            let flip = |disk: &Disk| disk.edit(&name, |bytes| bytes[at] ^= 1 << (at % 8));
            sweep.read_after(format!("a flip of byte {at}"), &[&name], flip);
        }
    }
    sweep.finish("flipped bytes");
}

#[test]
fn each_file_is_cut_short_at_each_length() {
    let mut sweep = Sweep::after(SMALL_HISTORY);
    for (name, bytes) in sweep.files.clone() {
        for length in places(&bytes) {
            let cut = |disk: &Disk| disk.replace(&name, bytes[..length].to_vec());
            sweep.read_after(format!("a cut to {length} bytes"), &[&name], cut);
        }
    }
    sweep.finish("truncations");
}

#[test]
fn each_file_is_deleted_halved_and_swapped_with_each_other() {
    for history in [SMALL_HISTORY, LONG_HISTORY, COLLECTED_HISTORY] {
        let mut sweep = Sweep::after(history);
        let files = sweep.files.clone();
        for (nth, (name, bytes)) in files.iter().enumerate() {
            sweep.read_after("a deletion".into(), &[name], |disk| disk.remove(name).unwrap());
            let halve = |disk: &Disk| disk.replace(name, bytes[..bytes.len() / 2].to_vec());
            sweep.read_after("a cut to half".into(), &[name], halve);
            for (other, its_bytes) in &files[..nth] {
                sweep.read_after("a swap".into(), &[name, other], |disk| {
                    disk.replace(name, its_bytes.clone());
                    disk.replace(other, bytes.clone());
                });
            }
        }
        sweep.finish("deleted, halved and swapped files");
    }
}
