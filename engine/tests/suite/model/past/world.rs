//! The steps of a history, each done to the engine and to the oracle.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_array::{ArrayRef, Int32Array, RecordBatch};
use arrow_schema::{DataType, Field};
use firndb::{
    Clock, Database, ErrorKind, Filter, ManualClock, ObjectKind, Options, Result, Snapshot, StreamOptions,
    Transaction, property,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::check::{self, at, padding};
use super::oracle::{Column, DAY, Oracle, Rows, Stream, Table, Version};
use crate::support::{Fixture, batch, files, integers, texts};

/// What an open transaction will do when it commits.
enum Pending {
    Append { table: usize, definitions: usize, rows: Rows },
    Clone(Table),
}

pub struct World {
    readers: Vec<(Snapshot, Oracle)>,
    writers: Vec<(Transaction, Pending)>,
    other: Database,
    fixture: Fixture,
    clock: Arc<ManualClock>,
    pub random: StdRng,
    oracle: Oracle,
    /// The source of IDs, values and names.
    counter: i64,
    may_clone: bool,
    files_removed: u64,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let now = SystemTime::UNIX_EPOCH + 20_000 * DAY;
        let clock = Arc::new(ManualClock::new(now));
        let fixture =
            Fixture::with_options(Options::default().background_maintenance(false).clock(clock.clone()));
        let mut world = Self {
            readers: Vec::new(),
            writers: Vec::new(),
            other: fixture.other_handle(),
            fixture,
            clock,
            random: StdRng::seed_from_u64(seed),
            oracle: Oracle { now, settings: Default::default(), tables: Vec::new(), streams: Vec::new() },
            counter: 0,
            may_clone: seed.is_multiple_of(2),
            files_removed: 0,
        };
        world.create_table();
        world
    }

    fn below(&mut self, end: usize) -> usize {
        self.random.random_range(0..end)
    }

    fn next(&mut self) -> i64 {
        self.counter += 1;
        self.counter
    }

    /// Either handle.
    fn db(&mut self) -> Database {
        if self.below(2) == 0 { self.other.clone() } else { self.fixture.clone() }
    }

    fn look(&mut self) -> Snapshot {
        let db = self.db();
        let snapshot = db.snapshot().unwrap();
        self.oracle.now = db.now();
        snapshot
    }

    pub fn step(&mut self) {
        self.clock.advance(Duration::from_secs(1));
        self.look();
        let live: Vec<_> =
            (0..self.oracle.tables.len()).filter(|at| self.oracle.tables[*at].dropped.is_none()).collect();
        if live.is_empty() {
            return self.create_table();
        }
        let (table, draw) = (live[self.below(live.len())], self.below(100));
        println!("step {draw} on {}", self.oracle.tables[table].name);
        match draw {
            0..30 => self.write(table),
            30..38 => {
                let hours = [1, 7, 13, 25, 49, 24 * 8][self.below(6)];
                self.clock.advance(Duration::from_secs(3600 * hours));
            }
            38 => self.clock.set(self.clock.now() - DAY / 2),
            39..45 => self.change_setting(table),
            45..47 => self.switch_feed(table),
            47..52 => self.change_columns(table),
            52..57 => self.restore(table),
            57..62 => self.create_stream(table),
            62..66 => self.consume(),
            66..68 if self.may_clone && live.len() < 3 => self.begin_clone(table),
            66..70 => self.begin_append(table),
            70..75 => self.commit_open(),
            75 => self.drop_table(table),
            76..79 => self.undrop(),
            79..85 => {
                let (db, name) = (self.db(), self.oracle.tables[table].name.clone());
                self.counting_files(table, |_| _ = db.optimize(name.as_str()).unwrap());
            }
            85..87 => {
                let snapshot = self.look();
                self.readers.push((snapshot, self.oracle.clone()));
            }
            87..91 => self.close_readers(),
            91 if self.readers.is_empty() && self.writers.is_empty() => self.fixture.reopen(),
            91..93 => self.other = self.fixture.other_handle(),
            _ => self.collect(),
        }
    }

    /// Lets all run out, and gives the number of files that were collected on the way.
    pub fn finish(mut self) -> u64 {
        self.collect();
        self.close_readers();
        while !self.writers.is_empty() {
            self.commit_open();
        }
        self.collect();
        self.clock.advance(200 * DAY);
        self.collect();
        for file in files(self.fixture.path(), "partitions") {
            let hidden = file.with_extension("hidden");
            std::fs::rename(&file, &hidden).unwrap();
            let tables = self.fixture.other_handle().snapshot().unwrap().tables();
            let is_missed = tables.iter().any(|table| table.scan().into_iter().any(|batch| batch.is_err()));
            assert!(is_missed, "nothing needs {}", file.display());
            std::fs::rename(&hidden, &file).unwrap();
        }
        self.files_removed
    }

    fn partition_files(&self) -> u64 {
        files(self.fixture.path(), "partitions").len() as u64
    }

    fn collect(&mut self) {
        self.look();
        let (needed, trial) = (self.oracle.files_needed(), self.db().vacuum_dry_run().unwrap());
        let done = self.db().vacuum().unwrap();
        assert_eq!(
            (trial.files_removed, trial.bytes_freed, &trial.kept),
            (done.files_removed, done.bytes_freed, &done.kept)
        );
        self.files_removed += done.files_removed;
        if self.readers.is_empty() && self.writers.is_empty() {
            let left = self.partition_files();
            assert_eq!(left, done.kept.iter().map(|holding| holding.files).sum::<u64>());
            assert!(
                left == needed || (self.may_clone && left < needed),
                "{left} files for {needed}: {done:?}"
            );
        }
        // A new handle has no file open, and no commit in memory.
        let fresh = self.fixture.other_handle();
        let snapshot = fresh.snapshot().unwrap();
        self.oracle.now = fresh.now();
        check::everything(&snapshot, &self.oracle);
    }

    fn close_readers(&mut self) {
        self.readers.drain(..).for_each(|(snapshot, oracle)| check::everything(&snapshot, &oracle));
    }

    /// A file that `work` wrote, or that the table had, is either in the table afterwards or retired.
    fn counting_files(&mut self, index: usize, work: impl FnOnce(&mut Self)) {
        let before = self.partition_files();
        work(self);
        let (written, snapshot) = (self.partition_files() - before, self.look());
        let table = &mut self.oracle.tables[index];
        let files = snapshot.table(table.name.as_str()).unwrap().files();
        table.versions.last_mut().unwrap().retired += table.files + written - files;
        table.files = files;
    }

    fn add_version(&mut self, index: usize, rows: Rows, updated: BTreeSet<i64>) {
        let snapshot = self.look();
        let table = &mut self.oracle.tables[index];
        let info = snapshot.table(table.name.as_str()).unwrap();
        assert_eq!(info.version(), table.versions.len() as u64);
        assert!(
            info.changed() >= self.clock.now() && table.versions.iter().all(|old| old.time < info.changed())
        );
        table.versions.push(Version { time: info.changed(), rows, updated, retired: 0 });
    }

    fn latest_rows(&self, table: usize) -> Rows {
        self.oracle.tables[table].versions.last().unwrap().rows.clone()
    }

    fn commit<T>(&mut self, table: usize, mut work: impl FnMut(&mut Transaction, &str) -> Result<T>) {
        let name = self.oracle.tables[table].name.clone();
        self.db().write(|tx| work(tx, &name)).unwrap();
    }

    fn redefine(&mut self, table: usize, work: impl FnMut(&mut Transaction, &str) -> Result<()>) {
        self.commit(table, work);
        self.oracle.tables[table].definitions += 1;
        self.add_version(table, self.latest_rows(table), BTreeSet::new());
    }

    fn create_table(&mut self) {
        let (name, table) = (format!("t{}", self.next()), self.oracle.tables.len());
        let columns = vec![Column { number: 0, name: "v".into(), fill: None, is_wide: false }];
        self.oracle.tables.push(Table { name, columns, ..Table::default() });
        let schema = self.new_rows(table).1.schema();
        self.commit(table, |tx, name| tx.create_table(name, &schema));
        self.add_version(table, Rows::new(), BTreeSet::new());
    }

    fn new_rows(&mut self, table: usize) -> (Rows, RecordBatch) {
        let ids: Vec<i64> = (0..=self.below(3)).map(|_| self.next()).collect();
        let columns = &self.oracle.tables[table].columns;
        let value = |id: &i64, column: &Column| id * 1000 + column.number;
        let row = |id| columns.iter().map(|column| (column.number, value(id, column))).collect();
        let values = columns.iter().map(|column| {
            let values = Int32Array::from_iter_values(ids.iter().map(|id| value(id, column) as i32));
            (column.name.as_str(), Arc::new(values) as ArrayRef)
        });
        let own =
            [("id", integers(ids.clone())), ("pad", texts(ids.iter().map(|id| " ".repeat(padding(*id)))))];
        (ids.iter().map(|id| (*id, row(id))).collect(), batch(own.into_iter().chain(values)))
    }

    fn write(&mut self, table: usize) {
        let (mut rows, mut updated) = (self.latest_rows(table), BTreeSet::new());
        let chosen: Vec<i64> = rows.keys().copied().filter(|_| self.below(3) == 0).take(3).collect();
        let ((new, new_batch), kind) = (self.new_rows(table), self.below(10));
        let (column, value) = (self.oracle.tables[table].columns.last().unwrap().clone(), -self.next());
        self.counting_files(table, |world| {
            if kind == 0 {
                world.commit(table, |tx, name| tx.overwrite(name, [&new_batch]));
                rows = new;
            } else if kind < 4 || chosen.is_empty() {
                world.commit(table, |tx, name| tx.append(name, [&new_batch]));
                rows.extend(new);
            } else if kind < 6 {
                world.commit(table, |tx, name| {
                    chosen.iter().try_for_each(|id| tx.delete(name, Filter::eq("id", *id)).map(drop))
                });
                rows.retain(|id, _| !chosen.contains(id));
            } else {
                let values = Arc::new(Int32Array::from_value(value as i32, chosen.len()));
                let source = batch([("id", integers(chosen.clone())), (column.name.as_str(), values)]);
                world.commit(table, |tx, name| tx.merge(name, &["id"], [&source]));
                chosen.iter().for_each(|id| _ = rows.get_mut(id).unwrap().insert(column.number, value));
                updated.extend(chosen);
            }
            world.add_version(table, rows, updated);
        });
    }

    fn change_setting(&mut self, table: usize) {
        let (level, which) = (self.below(4), self.below(2));
        let days = [None, Some(0), Some(0), Some(1), Some(2), Some(10)][self.below(6)];
        let own = &mut self.oracle.tables[table].settings;
        if self.oracle.settings.get(level).unwrap_or(own)[which] == days {
            return;
        }
        self.oracle.make_final();
        self.oracle.settings.get_mut(level).unwrap_or(&mut self.oracle.tables[table].settings)[which] = days;
        let (key, days) =
            ([property::RETENTION_DAYS, property::EXTENSION_DAYS][which], days.map(|n| n.to_string()));
        let holders =
            [(ObjectKind::Schema, "PUBLIC"), (ObjectKind::Database, "MAIN"), (ObjectKind::Account, "")];
        match holders.get(level) {
            Some((kind, name)) => {
                self.commit(table, |tx, _| tx.set_property(*kind, *name, key, days.as_deref()))
            }
            None => self
                .redefine(table, |tx, name| tx.set_property(ObjectKind::Table, name, key, days.as_deref())),
        }
    }

    fn switch_feed(&mut self, index: usize) {
        let table = &mut self.oracle.tables[index];
        table.write_time_since = table.write_time_since.xor(Some(table.versions.len()));
        let value = table.write_time_since.map(|_| "true");
        self.redefine(index, |tx, name| {
            tx.set_property(ObjectKind::Table, name, property::WRITE_TIME_FEED, value)
        });
    }

    fn change_columns(&mut self, table: usize) {
        let (mut columns, number) = (self.oracle.tables[table].columns.clone(), self.next());
        let (chosen, new_name) = (self.below(columns.len()), format!("c{number}"));
        let old_name = columns[chosen].name.clone();
        match self.below(4) {
            0 if columns.len() > 1 => {
                self.redefine(table, |tx, name| tx.drop_column(name, &old_name));
                columns.remove(chosen);
            }
            1 if !columns[chosen].is_wide => {
                self.redefine(table, |tx, name| tx.widen_column(name, &old_name, &DataType::Int64, None));
                columns[chosen].is_wide = true;
            }
            2 => {
                self.redefine(table, |tx, name| tx.rename_column(name, &old_name, &new_name));
                columns[chosen].name = new_name;
            }
            _ => {
                let field = Field::new(&new_name, DataType::Int32, true);
                let fill = (self.below(2) == 0).then_some(number);
                self.redefine(table, |tx, name| tx.add_column(name, &field, fill.map(Into::into)));
                columns.push(Column { number, name: new_name, fill, is_wide: false });
            }
        }
        self.oracle.tables[table].columns = columns;
    }

    /// Mostly a version that may be read. If it may not, `attempt` must be refused.
    fn readable_version(
        &mut self,
        index: usize,
        attempt: impl Fn(&mut Transaction, &str, usize) -> Result<()>,
    ) -> Option<usize> {
        let table = self.oracle.tables[index].clone();
        let oldest = self.oracle.expired(&table).saturating_sub(1);
        let version = (oldest + self.below(table.versions.len() - oldest + 1)).saturating_sub(1);
        if version < oldest {
            let refusal = attempt(&mut self.db().begin().unwrap(), &table.name, version).unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::NotRetained);
        }
        (version >= oldest).then_some(version)
    }

    fn restore(&mut self, index: usize) {
        let restore = |tx: &mut Transaction, name: &str, version| tx.restore(name, at(version)).map(drop);
        let Some(version) = self.readable_version(index, restore) else { return };
        let table = &self.oracle.tables[index];
        let (old, new) = (table.images(version), table.images(table.latest()));
        let differs = |id: &i64| new.get(id).is_some_and(|new| *new != old[id]);
        let (rows, updated) =
            (table.versions[version].rows.clone(), old.keys().copied().filter(differs).collect());
        self.counting_files(index, |world| {
            world.commit(index, |tx, name| restore(tx, name, version));
            if old != new {
                world.add_version(index, rows, updated);
            }
        });
    }

    fn create_stream(&mut self, table: usize) {
        if self.oracle.streams.len() == 4 {
            let oldest = self.oracle.streams.remove(0);
            self.commit(table, |tx, _| tx.drop_stream(oldest.name.as_str()));
            self.look();
        }
        let (name, append_only, initial_rows) =
            (format!("s{}", self.next()), self.below(3) == 0, self.below(4) == 0);
        let options = StreamOptions::default().append_only(append_only).initial_rows(initial_rows);
        let create = |tx: &mut Transaction, source: &str, version| {
            tx.create_stream_with(name.as_str(), source, options.clone().start(at(version)))
        };
        let Some(offset) = self.readable_version(table, create) else { return };
        self.commit(table, |tx, source| create(tx, source, offset));
        self.oracle.streams.push(Stream { name, table, offset, append_only, initial_rows, was_stale: false });
    }

    fn consume(&mut self) {
        let chosen = self.below(4);
        let Some(stream) = self.oracle.streams.get(chosen).cloned() else { return };
        let outcome = self.db().write(|tx| tx.consume(stream.name.as_str()).map(drop));
        let can_read = self.oracle.can_read(&stream);
        assert_eq!(
            outcome.map_err(|error| error.kind()),
            if can_read { Ok(()) } else { Err(ErrorKind::Stale) }
        );
        if can_read {
            let latest = self.oracle.tables[stream.table].latest();
            let offset = if stream.initial_rows { stream.offset } else { latest };
            self.oracle.streams[chosen] = Stream { offset, initial_rows: false, ..stream };
        }
    }

    fn begin_append(&mut self, table: usize) {
        let (mut tx, (rows, batch)) = (self.db().begin().unwrap(), self.new_rows(table));
        tx.append(self.oracle.tables[table].name.as_str(), [&batch]).unwrap();
        let definitions = self.oracle.tables[table].definitions;
        self.writers.push((tx, Pending::Append { table, definitions, rows }));
    }

    fn begin_clone(&mut self, index: usize) {
        let name = format!("t{}", self.next());
        let clone = |tx: &mut Transaction, source: &str, version| {
            tx.clone_object(ObjectKind::Table, name.as_str(), source, Some(at(version)))
        };
        let Some(version) = self.readable_version(index, clone) else { return };
        let (mut tx, source) = (self.db().begin().unwrap(), self.oracle.tables[index].clone());
        clone(&mut tx, &source.name, version).unwrap();
        let (versions, write_time_since) =
            (vec![source.versions[version].clone()], source.write_time_since.map(|_| 0));
        self.writers
            .push((tx, Pending::Clone(Table { name, versions, write_time_since, expired: 0, ..source })));
    }

    fn commit_open(&mut self) {
        let Some((tx, pending)) = self.writers.pop() else { return };
        let outcome = tx.commit().map_err(|error| error.kind());
        let (index, rows) = match pending {
            Pending::Clone(mut table) => {
                let rows = table.versions.remove(0).rows;
                self.oracle.tables.push(table);
                (self.oracle.tables.len() - 1, rows)
            }
            Pending::Append { table: index, definitions, mut rows } => {
                let table = &self.oracle.tables[index];
                if table.dropped.is_some() || table.definitions != definitions {
                    return assert_eq!(outcome, Err(ErrorKind::Conflict));
                }
                rows.extend(self.latest_rows(index));
                (index, rows)
            }
        };
        assert_eq!(outcome, Ok(()));
        self.add_version(index, rows, BTreeSet::new());
        self.oracle.tables[index].files =
            self.look().table(self.oracle.tables[index].name.as_str()).unwrap().files();
    }

    fn drop_table(&mut self, table: usize) {
        self.oracle.tables[table].dropped = Some(self.oracle.now);
        self.commit(table, |tx, name| tx.drop_table(name));
    }

    fn undrop(&mut self) {
        let Some(index) = self.oracle.tables.iter().rposition(|table| table.dropped.is_some()) else {
            return;
        };
        let table = self.oracle.tables[index].clone();
        let outcome = self.db().write(|tx| tx.undrop(ObjectKind::Table, table.name.as_str()));
        if self.oracle.is_gone(&table) {
            return assert_eq!(outcome.unwrap_err().kind(), ErrorKind::NotFound);
        }
        outcome.unwrap();
        self.oracle.tables[index].dropped = None;
    }
}
