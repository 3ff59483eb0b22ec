//! The slow and obvious database: a full copy of each table after each commit.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::rows::{Action, Row};

/// The model's own name for a row, which stands for its row ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serial(pub u64);

pub type Rows = BTreeMap<Serial, Row>;

/// An index into [`Oracle::commits`].
pub type Moment = usize;

/// What one transaction does to one table.
#[derive(Clone, Default)]
pub struct Effect {
    /// The rows that it inserted, as first inserted.
    pub born: Rows,
    /// The rows that it updated or deleted.
    pub touched: BTreeSet<Serial>,
    /// Whether a merge looked rows up.
    pub has_merged: bool,
    /// The keys that merges looked for, beside those in `keys`.
    pub sought: BTreeSet<i64>,
    /// Whether a merge left a row of its source alone.
    pub has_left_rows: bool,
    /// Whether it overwrote, truncated or mirrored, even if that changed nothing.
    pub has_replaced: bool,
    /// The keys of all the rows that it wrote.
    pub keys: BTreeSet<i64>,
    /// The keys of the rows that it deleted.
    pub deleted_keys: BTreeSet<i64>,
    /// Inserted, updated and deleted, summed over its statements.
    pub counts: (u64, u64, u64),
}

impl Effect {
    pub fn is_empty(&self) -> bool {
        self.counts == (0, 0, 0)
    }

    /// Whether this, which committed first, makes `later` conflict.
    fn meets(&self, later: &Self) -> bool {
        let is_at_stake =
            |key| self.keys.contains(key) || (later.has_left_rows && self.deleted_keys.contains(key));
        let shares_keys = later.has_merged && later.keys.iter().chain(&later.sought).any(is_at_stake);
        let changes_decision = (self.has_merged || self.has_replaced) && (later.has_replaced || shares_keys);
        changes_decision || !self.touched.is_disjoint(&later.touched)
    }
}

/// A table as a transaction has it, and what the transaction did to it.
#[derive(Clone, Default)]
pub struct Table {
    pub rows: Rc<Rows>,
    pub version: u64,
    pub effect: Effect,
}

impl Table {
    pub fn insert(&mut self, serial: Serial, row: Row) {
        Rc::make_mut(&mut self.rows).insert(serial, row);
        self.effect.born.insert(serial, row);
        self.effect.keys.insert(row.id);
        self.effect.counts.0 += 1;
    }

    pub fn update(&mut self, serial: Serial, row: Row) {
        Rc::make_mut(&mut self.rows).insert(serial, row);
        self.effect.touched.insert(serial);
        self.effect.keys.insert(row.id);
        self.effect.counts.1 += 1;
    }

    pub fn delete(&mut self, serial: Serial) {
        self.effect.deleted_keys.extend(Rc::make_mut(&mut self.rows).remove(&serial).map(|row| row.id));
        self.effect.touched.insert(serial);
        self.effect.counts.2 += 1;
    }

    fn unwritten(&self) -> Self {
        Self { rows: Rc::clone(&self.rows), version: self.version, effect: Effect::default() }
    }
}

#[derive(Clone, Debug)]
pub struct Stream {
    pub name: String,
    pub table: usize,
    pub append_only: bool,
    pub initial_rows: bool,
    /// The table that its changes are applied to, if they are.
    pub replica: Option<String>,
    pub offset: Moment,
    /// The last commit that moved or made it.
    pub changed: Moment,
}

/// The database after a commit.
#[derive(Clone)]
pub struct Commit {
    pub tables: Vec<Table>,
    pub streams: Vec<Stream>,
}

/// A transaction.
#[derive(Clone)]
pub struct Draft {
    pub start: Moment,
    pub tables: Vec<Table>,
    /// Where each stream that it consumed is to stand.
    pub offsets: BTreeMap<usize, Moment>,
    pub wrote_replica: bool,
}

pub struct Oracle {
    pub commits: Vec<Commit>,
}

impl Oracle {
    pub fn now(&self) -> Moment {
        self.commits.len() - 1
    }

    pub fn begin(&self) -> Draft {
        let tables = self.commits[self.now()].tables.iter().map(Table::unwritten).collect();
        Draft { start: self.now(), tables, offsets: BTreeMap::new(), wrote_replica: false }
    }

    /// Adds a commit that has yet to change anything.
    pub fn next_commit(&mut self) -> &mut Commit {
        let next = Commit { tables: self.begin().tables, streams: self.commits[self.now()].streams.clone() };
        self.commits.push(next);
        self.commits.last_mut().unwrap()
    }

    /// The commits in `after + 1..=end` that wrote to a table.
    fn writes(&self, table: usize, after: Moment, end: Moment) -> impl Iterator<Item = (Moment, &Effect)> {
        let effects = (after + 1..=end).map(move |at| (at, &self.commits[at].tables[table].effect));
        effects.filter(|(_, effect)| !effect.is_empty())
    }

    /// Commits, or gives false for a conflict.
    pub fn commit(&mut self, draft: Draft) -> bool {
        let Draft { start, tables, mut offsets, wrote_replica } = draft;
        let has_writes = wrote_replica || tables.iter().any(|table| !table.effect.is_empty());
        offsets.retain(|stream, _| {
            let stream = &self.commits[start].streams[*stream];
            has_writes || stream.initial_rows || self.writes(stream.table, stream.offset, start).count() > 0
        });
        if !has_writes && offsets.is_empty() {
            return true;
        }
        let now = self.now();
        let meets_others = |(at, table): (usize, &Table)| {
            self.writes(at, start, now).any(|(_, other)| other.meets(&table.effect))
        };
        if tables.iter().enumerate().any(meets_others)
            || offsets.keys().any(|stream| self.commits[now].streams[*stream].changed > start)
        {
            return false;
        }
        let commit = self.next_commit();
        for (latest, own) in commit.tables.iter_mut().zip(tables).filter(|(_, own)| !own.effect.is_empty()) {
            let rows = Rc::make_mut(&mut latest.rows);
            for serial in own.effect.born.keys().chain(&own.effect.touched) {
                rows.remove(serial);
                rows.extend(own.rows.get_key_value(serial));
            }
            (latest.version, latest.effect) = (latest.version + 1, own.effect);
        }
        for (stream, end) in offsets {
            let stream = &mut commit.streams[stream];
            (stream.offset, stream.initial_rows, stream.changed) = (end, false, now + 1);
        }
        true
    }

    /// Where a read of about `rows` rows ends, for a reader at `at`.
    pub fn end_of_read(&self, stream: &Stream, at: Moment, rows: u64) -> Moment {
        if stream.initial_rows {
            return stream.offset;
        }
        let mut volume = 0;
        let mut writes = self.writes(stream.table, stream.offset, at);
        let reached = writes.find(|(_, Effect { counts: (inserted, updated, deleted), .. })| {
            volume += if stream.append_only { *inserted } else { inserted + 2 * updated + deleted };
            volume >= rows
        });
        reached.filter(|_| writes.next().is_some()).map_or(at, |(end, _)| end)
    }

    /// Whether anything that the stream gives was written, even if it cancels.
    pub fn has_writes_for(&self, stream: &Stream, at: Moment) -> bool {
        self.writes(stream.table, stream.offset, at)
            .any(|(_, effect)| !stream.append_only || effect.counts.0 > 0)
    }

    pub fn rows(&self, table: usize, at: Moment) -> &Rows {
        &self.commits[at].tables[table].rows
    }

    /// What the stream gives up to `end`.
    pub fn changes(&self, stream: &Stream, end: Moment) -> Vec<(Serial, Action, Row)> {
        let (old, new) = (self.rows(stream.table, stream.offset), self.rows(stream.table, end));
        if stream.initial_rows {
            difference(&Rows::new(), old)
        } else if stream.append_only {
            let writes = self.writes(stream.table, stream.offset, end);
            writes.flat_map(|(_, effect)| difference(&Rows::new(), &effect.born)).collect()
        } else {
            difference(old, new)
        }
    }
}

/// Compares two full copies, row by row.
fn difference(old: &Rows, new: &Rows) -> Vec<(Serial, Action, Row)> {
    let mut changes = Vec::new();
    for (serial, before) in old {
        match new.get(serial) {
            None => changes.push((*serial, Action::Delete, *before)),
            Some(after) if after == before => {}
            Some(after) => {
                changes.extend([
                    (*serial, Action::BeforeUpdate, *before),
                    (*serial, Action::AfterUpdate, *after),
                ]);
            }
        }
    }
    let inserted = new.iter().filter(|(serial, _)| !old.contains_key(serial));
    changes.extend(inserted.map(|(serial, row)| (*serial, Action::Insert, *row)));
    changes
}
