//! Comparing what the engine gives with what the oracle has.

use std::collections::HashMap;

use super::oracle::{Moment, Oracle, Rows, Serial, Stream};
use super::rows::{assert_same, changes, collect, from_batch, identified};
use super::statement::Condition;
use super::table_name;
use crate::{Changes, Filter, Snapshot};

/// Learns each row's ID when it is first committed, and holds the engine to it.
#[derive(Default)]
pub struct Checker {
    serials: HashMap<u64, Serial>,
    row_ids: HashMap<Serial, u64>,
}

impl Checker {
    pub fn table(&mut self, snapshot: &Snapshot, oracle: &Oracle, at: Moment, table: usize) {
        let (name, expected) = (table_name(table), &oracle.commits[at].tables[table]);
        let actual = identified(snapshot.scan(name).unwrap().with_row_ids());
        assert_same(actual.iter().map(|(_, row)| row).collect(), expected.rows.values().collect(), name);
        let info = snapshot.table(name).unwrap();
        assert_eq!((info.rows(), info.version()), (expected.rows.len() as u64, expected.version));

        let by_key: HashMap<_, _> = expected.rows.iter().map(|(serial, row)| (row.id, *serial)).collect();
        assert_eq!(by_key.len(), expected.rows.len(), "the model has a key twice");
        for (row_id, row) in actual {
            let serial = by_key[&row.id];
            assert_eq!(*self.row_ids.entry(serial).or_insert(row_id), row_id, "{row:?} changed its ID");
            assert_eq!(*self.serials.entry(row_id).or_insert(serial), serial, "{row:?} has another's ID");
        }
    }

    /// A row that was deleted by the transaction that inserted it has an ID that no scan shows.
    pub fn changes(&self, actual: Changes, oracle: &Oracle, stream: &Stream, end: Moment) {
        let actual = changes(actual)
            .into_iter()
            .map(|(id, action, row)| (self.serials.get(&id).copied(), action, row));
        let seen = |serial| Some(serial).filter(|serial| self.row_ids.contains_key(serial));
        let expected =
            oracle.changes(stream, end).into_iter().map(|(serial, action, row)| (seen(serial), action, row));
        assert_same(actual.collect(), expected.collect(), &format!("{stream:?} up to {end}"));
    }

    pub fn stream(&self, snapshot: &Snapshot, oracle: &Oracle, at: Moment, stream: usize) {
        let stream = &oracle.commits[at].streams[stream];
        let (name, end) = (stream.name.as_str(), oracle.end_of_read(stream, at, u64::MAX));
        self.changes(snapshot.read_stream(name).unwrap(), oracle, stream, end);
        let has_initial_rows = stream.initial_rows && !oracle.rows(stream.table, stream.offset).is_empty();
        let has_data = snapshot.stream(name).unwrap().has_data();
        assert_eq!(has_data, has_initial_rows || oracle.has_writes_for(stream, at), "{stream:?}");
    }

    pub fn everything(&mut self, snapshot: &Snapshot, oracle: &Oracle, at: Moment) {
        let commit = &oracle.commits[at];
        (0..commit.tables.len()).for_each(|table| self.table(snapshot, oracle, at, table));
        for (index, stream) in commit.streams.iter().enumerate() {
            self.stream(snapshot, oracle, at, index);
            replica(snapshot, oracle, stream);
        }
    }
}

/// A replica is its source as of the stream's offset.
pub fn replica(snapshot: &Snapshot, oracle: &Oracle, stream: &Stream) {
    let Some(replica) = &stream.replica else { return };
    let empty = Rows::new();
    scan(
        snapshot,
        replica,
        None,
        if stream.initial_rows { &empty } else { oracle.rows(stream.table, stream.offset) },
    );
}

pub fn scan(snapshot: &Snapshot, table: &str, condition: Option<&Condition>, rows: &Rows) {
    let filter = condition.map_or_else(Filter::all, Condition::filter);
    let actual = collect(snapshot.scan(table).unwrap().filter(filter).unwrap());
    let expected = rows.values().filter(|row| condition.is_none_or(|condition| condition.holds(row)));
    assert_same(actual.iter().flat_map(from_batch).collect(), expected.copied().collect(), table);
}
