//! Every version of every table in full, and the rules of retention applied the slow way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use firndb::testing::internals::Action;

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Values by column number, in rows by `id`. No `id` is used twice, so it stands for the row ID.
pub type Rows = BTreeMap<i64, BTreeMap<i64, i64>>;
/// A row's `id`, and its values in today's columns.
pub type Image = (i64, Vec<Option<i64>>);
/// Days of retention and of extension.
pub type Settings = [Option<u32>; 2];

#[derive(Clone)]
pub struct Column {
    pub number: i64,
    pub name: String,
    pub fill: Option<i64>,
    pub is_wide: bool,
}

#[derive(Clone)]
pub struct Version {
    pub time: SystemTime,
    pub rows: Rows,
    pub updated: BTreeSet<i64>,
    /// The files that left the table in this commit, or while it was the latest.
    pub retired: u64,
}

#[derive(Clone, Default)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    pub versions: Vec<Version>,
    pub settings: Settings,
    pub write_time_since: Option<usize>,
    /// How many versions' changes had expired when a setting last changed.
    pub expired: usize,
    pub dropped: Option<SystemTime>,
    pub is_purged: bool,
    pub definitions: usize,
    pub files: u64,
}

#[derive(Clone)]
pub struct Stream {
    pub name: String,
    pub table: usize,
    pub offset: usize,
    pub append_only: bool,
    pub initial_rows: bool,
    pub was_stale: bool,
}

#[derive(Clone)]
pub struct Oracle {
    pub now: SystemTime,
    /// Those of the schema, the database and the account.
    pub settings: [Settings; 3],
    pub tables: Vec<Table>,
    pub streams: Vec<Stream>,
}

impl Table {
    pub fn latest(&self) -> usize {
        self.versions.len() - 1
    }

    pub fn images(&self, version: usize) -> BTreeMap<i64, Vec<Option<i64>>> {
        let image = |row: &BTreeMap<i64, i64>| {
            self.columns.iter().map(|column| row.get(&column.number).copied().or(column.fill)).collect()
        };
        self.versions[version].rows.iter().map(|(id, row)| (*id, image(row))).collect()
    }

    /// The net changes, in which the rows `also` count as updated even if they are equal.
    pub fn difference(&self, from: Option<usize>, to: usize, also: &BTreeSet<i64>) -> Vec<(Action, Image)> {
        let (old, new) = (from.map(|from| self.images(from)).unwrap_or_default(), self.images(to));
        let mut changes = Vec::new();
        for id in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let mut give = |action, values: &Vec<_>| changes.push((action, (*id, values.clone())));
            match (old.get(id), new.get(id)) {
                (Some(old), Some(new)) if old != new || also.contains(id) => {
                    give(Action::BeforeUpdate, old);
                    give(Action::AfterUpdate, new);
                }
                (Some(old), None) => give(Action::Delete, old),
                (None, Some(new)) => give(Action::Insert, new),
                _ => {}
            }
        }
        changes
    }

    pub fn commit_changes(&self, version: usize) -> Vec<(Action, Image)> {
        self.difference(version.checked_sub(1), version, &self.versions[version].updated)
    }

    /// The rows that were born between two versions. One that a restore brings back is not born again.
    pub fn inserts(&self, from: usize, to: usize) -> Vec<(Action, Image)> {
        let born = |version: usize| {
            let is_new =
                move |id: &i64| self.versions[..version].iter().all(|old| !old.rows.contains_key(id));
            self.commit_changes(version).into_iter().filter(move |(_, (id, _))| is_new(id))
        };
        (from + 1..=to).flat_map(born).collect()
    }
}

impl Oracle {
    fn days(&self, table: &Table, which: usize) -> u32 {
        let mut levels = std::iter::once(&table.settings).chain(&self.settings);
        levels.find_map(|level| level[which]).unwrap_or([1, 14][which])
    }

    fn is_over(&self, table: &Table, time: SystemTime) -> bool {
        time + DAY * self.days(table, 0) <= self.now
    }

    /// The first version whose changes may be read. The rows of the one before it may be too.
    pub fn expired(&self, table: &Table) -> usize {
        table.versions.iter().filter(|version| self.is_over(table, version.time)).count().max(table.expired)
    }

    pub fn is_gone(&self, table: &Table) -> bool {
        table.is_purged || table.dropped.is_some_and(|dropped| self.is_over(table, dropped))
    }

    pub fn first_needed(&self, stream: &Stream) -> Option<usize> {
        let table = &self.tables[stream.table];
        let only_inserts = stream.append_only && !stream.initial_rows;
        (stream.offset + 1..table.versions.len()).find(|version| {
            let changes = if only_inserts {
                table.inserts(version - 1, *version)
            } else {
                table.commit_changes(*version)
            };
            !changes.is_empty()
        })
    }

    pub fn stale_after(&self, stream: &Stream) -> SystemTime {
        let table = &self.tables[stream.table];
        self.first_needed(stream).map_or(self.now, |first| table.versions[first].time)
            + DAY * self.days(table, 0).max(self.days(table, 1))
    }

    pub fn is_stale(&self, stream: &Stream) -> bool {
        stream.was_stale || self.now > self.stale_after(stream)
    }

    pub fn can_read(&self, stream: &Stream) -> bool {
        self.tables[stream.table].dropped.is_none() && !self.is_stale(stream)
    }

    /// What has had its time stays so, whatever the settings become.
    pub fn make_final(&mut self) {
        let before = self.clone();
        for table in &mut self.tables {
            (table.expired, table.is_purged) = (before.expired(table), before.is_gone(table));
        }
        self.streams.iter_mut().for_each(|stream| stream.was_stale = before.is_stale(stream));
    }

    /// How many files the tables need, counting those that clones share once for each.
    pub fn files_needed(&self) -> u64 {
        let of_table = |(index, table): (usize, &Table)| {
            let streams =
                self.streams.iter().filter(|stream| stream.table == index && !self.is_stale(stream));
            let first =
                streams.filter_map(|stream| self.first_needed(stream)).fold(self.expired(table), usize::min);
            table.files + table.versions[first..].iter().map(|version| version.retired).sum::<u64>()
        };
        self.tables.iter().enumerate().filter(|(_, table)| !self.is_gone(table)).map(of_table).sum()
    }
}
