//! Reading all that the oracle permits, and trying all that it doesn't.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use firndb::testing::internals::{Action, assert_same};
use firndb::{
    ACTION_COLUMN, CHANGE_TYPE_COLUMN, COMMIT_VERSION_COLUMN, ErrorKind, IS_UPDATE_COLUMN, Point, Result,
    Snapshot,
};

use super::oracle::{Image, Oracle, Stream, Table};
use crate::support::collect;

/// Every third row is too wide for the log.
pub fn padding(id: i64) -> usize {
    if id % 3 == 0 { 66 << 10 } else { 3 }
}

fn images(batch: &RecordBatch, table: &Table) -> Vec<Image> {
    let image = |row| {
        let id = batch["id"].as_primitive::<Int64Type>().value(row);
        assert_eq!(batch["pad"].as_string::<i32>().value(row).len(), padding(id));
        let values = table.columns.iter().map(|column| {
            let values = &batch[column.name.as_str()];
            values.is_valid(row).then(|| match column.is_wide {
                true => values.as_primitive::<Int64Type>().value(row),
                false => values.as_primitive::<Int32Type>().value(row).into(),
            })
        });
        (id, values.collect())
    };
    (0..batch.num_rows()).map(image).collect()
}

fn action(batch: &RecordBatch, row: usize) -> Action {
    let word = |column: &str| batch[column].as_string::<i32>().value(row);
    let is_update = batch.column_by_name(IS_UPDATE_COLUMN).map(|column| column.as_boolean().value(row));
    match (word(if is_update.is_some() { ACTION_COLUMN } else { CHANGE_TYPE_COLUMN }), is_update) {
        ("INSERT", Some(false)) | ("insert", None) => Action::Insert,
        ("DELETE", Some(false)) | ("delete", None) => Action::Delete,
        ("DELETE", Some(true)) | ("update_preimage", None) => Action::BeforeUpdate,
        ("INSERT", Some(true)) | ("update_postimage", None) => Action::AfterUpdate,
        other => panic!("{other:?} is no change"),
    }
}

fn changes(batches: impl IntoIterator<Item = Result<RecordBatch>>, table: &Table) -> Vec<(Action, Image)> {
    let of = |batch: &RecordBatch| {
        (0..batch.num_rows()).map(|row| action(batch, row)).zip(images(batch, table)).collect::<Vec<_>>()
    };
    collect(batches).iter().flat_map(of).collect()
}

#[track_caller]
fn assert_refused(outcome: Result<impl Debug>, kind: ErrorKind) {
    assert_eq!(outcome.unwrap_err().kind(), kind);
}

pub fn at(version: usize) -> Point {
    Point::version(version as u64)
}

pub fn everything(snapshot: &Snapshot, oracle: &Oracle) {
    for table in &oracle.tables {
        match table.dropped {
            None => versions(snapshot, table, oracle.expired(table)),
            Some(_) => assert_refused(snapshot.table(table.name.as_str()), ErrorKind::NotFound),
        }
    }
    oracle.streams.iter().for_each(|one| stream(snapshot, oracle, one));
}

fn versions(snapshot: &Snapshot, table: &Table, expired: usize) {
    let (name, oldest, latest) = (table.name.as_str(), expired.saturating_sub(1), table.latest());
    for version in 0..=latest {
        let point = if version % 2 == 0 { at(version) } else { Point::time(table.versions[version].time) };
        if version < oldest {
            assert_refused(snapshot.table_at(name, point), ErrorKind::NotRetained);
            assert_refused(snapshot.changes(name, point, None), ErrorKind::NotRetained);
            assert_refused(snapshot.appends(name, point, None), ErrorKind::NotRetained);
            continue;
        }
        let what = format!("{name} from version {version}");
        let rows = collect(snapshot.table_at(name, point).unwrap().scan());
        let rows = rows.iter().flat_map(|batch| images(batch, table)).collect();
        assert_same(rows, table.images(version).into_iter().collect(), &what);
        let end = latest.min(version + 1 + latest % 5);
        let net = changes(snapshot.changes(name, point, Some(at(end))).unwrap(), table);
        assert_same(net, table.difference(Some(version), end, &BTreeSet::new()), &what);
        let appends = changes(snapshot.appends(name, point, Some(at(end))).unwrap(), table);
        assert_same(appends, table.inserts(version, end), &what);
    }
    assert_refused(snapshot.table_at(name, at(latest + 1)), ErrorKind::NotRetained);
    let history = snapshot.history(name, usize::MAX).unwrap();
    let expected = (oldest..=latest).rev().map(|version| (version as u64, table.versions[version].time));
    assert!(history.iter().map(|info| (info.version, info.time)).eq(expected), "{history:?}");
    feed(snapshot, table, expired.max(table.write_time_since.unwrap_or(0)));
}

/// The oracle knows no modes, so both are held to the same answers.
fn feed(snapshot: &Snapshot, table: &Table, first: usize) {
    let (name, latest) = (table.name.as_str(), table.latest());
    for start in (0..first).chain([latest + 1]) {
        assert_refused(snapshot.feed(name, at(start), None), ErrorKind::NotRetained);
    }
    if first > latest {
        return;
    }
    let mut commits = BTreeMap::<usize, Vec<_>>::new();
    for batch in collect(snapshot.feed(name, at(first), None).unwrap()) {
        let versions = batch[COMMIT_VERSION_COLUMN].as_primitive::<Int64Type>().values();
        for (version, change) in versions.iter().zip(changes([Ok(batch.clone())], table)) {
            commits.entry(*version as usize).or_default().push(change);
        }
    }
    let mut replayed = first.checked_sub(1).map(|before| table.images(before)).unwrap_or_default();
    for version in first..=latest {
        let commit = commits.remove(&version).unwrap_or_default();
        assert_same(
            commit.clone(),
            table.commit_changes(version),
            &format!("the feed of {name} at {version}"),
        );
        for (action, (id, values)) in commit {
            match action {
                Action::Insert | Action::AfterUpdate => assert_eq!(replayed.insert(id, values), None),
                Action::Delete | Action::BeforeUpdate => assert_eq!(replayed.remove(&id), Some(values)),
            }
        }
        assert_eq!(replayed, table.images(version));
    }
    assert!(commits.is_empty());
}

fn stream(snapshot: &Snapshot, oracle: &Oracle, stream: &Stream) {
    let (name, table) = (stream.name.as_str(), &oracle.tables[stream.table]);
    if !oracle.can_read(stream) {
        return assert_refused(snapshot.read_stream(name), ErrorKind::Stale);
    }
    let expected = match (stream.initial_rows, stream.append_only) {
        (true, _) => table.difference(None, stream.offset, &BTreeSet::new()),
        (false, true) => table.inserts(stream.offset, table.latest()),
        (false, false) => table.difference(Some(stream.offset), table.latest(), &BTreeSet::new()),
    };
    let info = snapshot.stream(name).unwrap();
    assert!(info.has_data() || expected.is_empty(), "{name} says that it has no data");
    assert_eq!(info.status().unwrap().stale_after, Some(oracle.stale_after(stream)));
    assert_same(changes(snapshot.read_stream(name).unwrap(), table), expected, name);
}
