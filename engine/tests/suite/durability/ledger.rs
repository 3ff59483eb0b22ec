//! A workload whose tables check each other.
//!
//! Every commit writes its ID to `journal`. An entry also adds a row to `entries`, and some delete one. A
//! consumption copies the stream on `entries` to `delivered`, where nothing is merged, so that a repeat shows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use firndb::arrow_array::cast::AsArray;
use firndb::arrow_array::types::Int64Type;
use firndb::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use firndb::{ACTION_COLUMN, Changes, Database, Filter, ObjectKind, Result, Snapshot, property};

/// The length of an entry that stays in the log, of one that soon fills a segment, and of one that needs a file.
pub const SMALL: usize = 10;
pub const LARGE: usize = 30_000;
pub const FILE_SIZED: usize = 70_000;

/// What the journal says of a consumption, in place of a length.
const CONSUMPTION: i64 = -1;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Enter(usize),
    Consume,
    Maintain,
    /// Ends the retention of the past, so that the collector has work.
    Forget,
    Compact,
    Collect,
}

impl Step {
    /// Whether the step leaves its ID in the journal.
    pub fn is_journalled(self) -> bool {
        matches!(self, Self::Enter(_) | Self::Consume)
    }

    pub fn run(self, db: &Database, id: i64) -> Result<()> {
        match self {
            Self::Enter(length) => db.write(|tx| {
                tx.append("entries", [entry(id, length)])?;
                if let Some(victim) = victim_of(id) {
                    tx.delete("entries", Filter::eq("id", victim))?;
                }
                tx.append("journal", [pairs(&[(id, length as i64)])]).map(drop)
            }),
            Self::Consume => db.write(|tx| {
                let changes = signed_ids(tx.consume("feed")?)?;
                tx.append("delivered", [pairs(&changes)])?;
                tx.append("journal", [pairs(&[(id, CONSUMPTION)])]).map(drop)
            }),
            Self::Maintain => db.maintain(),
            Self::Forget => {
                db.write(|tx| tx.set_property(ObjectKind::Account, "", property::RETENTION_DAYS, Some("0")))
            }
            Self::Compact => db.optimize("entries").map(drop),
            Self::Collect => db.vacuum().map(drop),
        }
    }
}

fn victim_of(id: i64) -> Option<i64> {
    (id % 4 == 3).then_some(id - 3)
}

fn text(id: i64, length: usize) -> String {
    char::from(b'a' + (id % 26) as u8).to_string().repeat(length)
}

fn entry(id: i64, length: usize) -> RecordBatch {
    let text: ArrayRef = Arc::new(StringArray::from(vec![text(id, length)]));
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![id])) as _), ("text", text)]).unwrap()
}

pub fn pairs(rows: &[(i64, i64)]) -> RecordBatch {
    let (ids, values): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    let [ids, values] = [ids, values].map(|column| Arc::new(Int64Array::from(column)) as ArrayRef);
    RecordBatch::try_from_iter([("id", ids), ("value", values)]).unwrap()
}

fn numbers(batch: &RecordBatch, column: usize) -> Vec<i64> {
    batch.column(column).as_primitive::<Int64Type>().values().to_vec()
}

fn read_pairs(snapshot: &Snapshot, table: &str) -> Result<Vec<(i64, i64)>> {
    let mut rows = Vec::new();
    for batch in snapshot.scan(table)? {
        let batch = batch?;
        rows.extend(numbers(&batch, 0).into_iter().zip(numbers(&batch, 1)));
    }
    Ok(rows)
}

/// Each changed entry, with 1 for an insert and -1 for a delete.
fn signed_ids(changes: Changes) -> Result<Vec<(i64, i64)>> {
    let mut rows = Vec::new();
    for batch in changes {
        let batch = batch?;
        let actions = batch[ACTION_COLUMN].as_string::<i32>().iter();
        let signs = actions.map(|action| if action == Some("INSERT") { 1 } else { -1 });
        rows.extend(numbers(&batch, 0).into_iter().zip(signs));
    }
    Ok(rows)
}

/// Makes the tables and the stream, unless they are there.
pub fn set_up(db: &Database) -> Result<()> {
    db.write(|tx| {
        if tx.find("journal")?.is_none() {
            tx.create_table("journal", &pairs(&[]).schema())?;
            tx.create_table("delivered", &pairs(&[]).schema())?;
            tx.create_table("entries", &entry(0, 0).schema())?;
            tx.create_stream("feed", "entries")?;
        }
        Ok(())
    })
}

/// The IDs of the commits that stand. It panics if one stands in part, or if what was delivered and what the
/// stream still has are not each change exactly once.
pub fn audit(db: &Database) -> Result<BTreeSet<i64>> {
    let snapshot = db.snapshot()?;
    if snapshot.tables().is_empty() {
        return Ok(BTreeSet::new());
    }
    let rows = read_pairs(&snapshot, "journal")?;
    let journal: BTreeMap<_, _> = rows.iter().copied().collect();
    assert_eq!(journal.len(), rows.len(), "a commit stands twice: {rows:?}");

    let mut expected = journal.clone();
    expected.retain(|_, length| *length != CONSUMPTION);
    let victims: Vec<_> = expected.keys().filter_map(|id| victim_of(*id)).collect();
    expected.retain(|id, _| !victims.contains(id));
    let mut entries = Vec::new();
    for batch in snapshot.scan("entries")? {
        let batch = batch?;
        for (id, found) in numbers(&batch, 0).into_iter().zip(batch["text"].as_string::<i32>()) {
            let found = found.unwrap();
            assert!(found == text(id, found.len()), "entry {id} has the wrong text");
            entries.push((id, found.len() as i64));
        }
    }
    entries.sort_unstable();
    assert_eq!(entries, Vec::from_iter(expected.clone()), "a commit stands in part");

    let mut changes = read_pairs(&snapshot, "delivered")?;
    changes.extend(signed_ids(snapshot.read_stream("feed")?)?);
    let distinct: BTreeSet<_> = changes.iter().copied().collect();
    assert_eq!(distinct.len(), changes.len(), "a change was delivered twice: {changes:?}");
    let mut replica = BTreeMap::new();
    changes.iter().for_each(|(id, sign)| *replica.entry(*id).or_insert(0) += sign);
    replica.retain(|_, count| *count != 0);
    assert_eq!(replica, expected.keys().map(|id| (*id, 1)).collect(), "a change was not delivered");
    Ok(journal.into_keys().collect())
}
