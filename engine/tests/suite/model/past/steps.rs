//! The steps of a history, each done to the engine and to the oracle.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::Int32Array;
use arrow_schema::{DataType, Field};
use firndb::{Clock, ErrorKind, Filter, ObjectKind, Result, StreamOptions, Transaction, property};

use super::check::at;
use super::operation::{ColumnChange, Operation, Step, Write};
use super::oracle::{Column, DAY, Stream, Table};
use super::world::{Pending, World};
use crate::support::{batch, integers};

impl World {
    pub fn apply(&mut self, operation: &Operation) {
        self.handles = operation.handles;
        self.clock.advance(Duration::from_secs(1));
        self.look();
        let live: Vec<_> =
            (0..self.oracle.tables.len()).filter(|at| self.oracle.tables[*at].dropped.is_none()).collect();
        if live.is_empty() {
            return self.create_table();
        }
        let table = live[operation.table % live.len()];
        match operation.step {
            Step::Collect => self.collect(),
            Step::Write { kind, new_rows, gaps } => self.write(table, kind, new_rows, gaps),
            Step::Wait { hours } => self.clock.advance(Duration::from_secs(3600 * hours)),
            Step::SetClockBack => self.clock.set(self.clock.now() - DAY / 2),
            Step::ChangeSetting { level, is_extension, days } => {
                self.change_setting(table, level, is_extension.into(), days);
            }
            Step::SwitchFeed => self.switch_feed(table),
            Step::ChangeColumns { column, change, has_fill } => {
                self.change_columns(table, column, change, has_fill)
            }
            Step::Restore { version } => self.restore(table, version),
            Step::CreateStream { version, append_only, initial_rows } => {
                self.create_stream(table, version, append_only, initial_rows);
            }
            Step::Consume { stream } => self.consume(stream),
            Step::BeginAppend { new_rows } => self.begin_append(table, new_rows),
            Step::BeginClone { version } if self.may_clone && live.len() < 3 => {
                self.begin_clone(table, version)
            }
            Step::BeginClone { .. } => self.begin_append(table, 2),
            Step::CommitOpen => self.commit_open(),
            Step::Drop => self.drop_table(table),
            Step::Undrop => self.undrop(),
            Step::Optimize => {
                let (db, name) = (self.db(), self.oracle.tables[table].name.clone());
                self.counting_files(table, |_| _ = db.optimize(name.as_str()).unwrap());
            }
            Step::OpenReader => {
                let snapshot = self.look();
                self.readers.push((snapshot, self.oracle.clone()));
            }
            Step::CloseReaders => self.close_readers(),
            Step::Reopen if self.readers.is_empty() && self.writers.is_empty() => self.fixture.reopen(),
            Step::Reopen | Step::ReopenOther => self.other = self.fixture.other_handle(),
        }
    }

    fn write(&mut self, table: usize, kind: Write, new_rows: usize, gaps: [usize; 3]) {
        let (mut rows, mut updated) = (self.latest_rows(table), BTreeSet::new());
        let mut ids = rows.keys().copied();
        let chosen: Vec<i64> = gaps.into_iter().map_while(|gap| ids.nth(gap)).collect();
        let (new, new_batch) = self.new_rows(table, new_rows);
        let (column, value) = (self.oracle.tables[table].columns.last().unwrap().clone(), -self.next());
        self.counting_files(table, |world| {
            if kind == Write::Overwrite {
                world.commit(table, |tx, name| tx.overwrite(name, [&new_batch]));
                rows = new;
            } else if kind == Write::Append || chosen.is_empty() {
                world.commit(table, |tx, name| tx.append(name, [&new_batch]));
                rows.extend(new);
            } else if kind == Write::Delete {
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

    fn change_setting(&mut self, table: usize, level: usize, which: usize, days: Option<u32>) {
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

    fn change_columns(&mut self, table: usize, column: usize, change: ColumnChange, has_fill: bool) {
        let (mut columns, number) = (self.oracle.tables[table].columns.clone(), self.next());
        let (chosen, new_name) = (column % columns.len(), format!("c{number}"));
        let old_name = columns[chosen].name.clone();
        match change {
            ColumnChange::Drop if columns.len() > 1 => {
                self.redefine(table, |tx, name| tx.drop_column(name, &old_name));
                columns.remove(chosen);
            }
            ColumnChange::Widen if !columns[chosen].is_wide => {
                self.redefine(table, |tx, name| tx.widen_column(name, &old_name, &DataType::Int64, None));
                columns[chosen].is_wide = true;
            }
            ColumnChange::Rename => {
                self.redefine(table, |tx, name| tx.rename_column(name, &old_name, &new_name));
                columns[chosen].name = new_name;
            }
            _ => {
                let field = Field::new(&new_name, DataType::Int32, true);
                let fill = has_fill.then_some(number);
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
        pick: usize,
        attempt: impl Fn(&mut Transaction, &str, usize) -> Result<()>,
    ) -> Option<usize> {
        let table = self.oracle.tables[index].clone();
        let oldest = self.oracle.expired(&table).saturating_sub(1);
        let version = (oldest + pick % (table.versions.len() - oldest + 1)).saturating_sub(1);
        if version < oldest {
            let refusal = attempt(&mut self.db().begin().unwrap(), &table.name, version).unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::NotRetained);
        }
        (version >= oldest).then_some(version)
    }

    fn restore(&mut self, index: usize, pick: usize) {
        let restore = |tx: &mut Transaction, name: &str, version| tx.restore(name, at(version)).map(drop);
        let Some(version) = self.readable_version(index, pick, restore) else { return };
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

    fn create_stream(&mut self, table: usize, pick: usize, append_only: bool, initial_rows: bool) {
        if self.oracle.streams.len() == 4 {
            let oldest = self.oracle.streams.remove(0);
            self.commit(table, |tx, _| tx.drop_stream(oldest.name.as_str()));
            self.look();
        }
        let name = format!("s{}", self.next());
        let options = StreamOptions::default().append_only(append_only).initial_rows(initial_rows);
        let create = |tx: &mut Transaction, source: &str, version| {
            tx.create_stream_with(name.as_str(), source, options.clone().start(at(version)))
        };
        let Some(offset) = self.readable_version(table, pick, create) else { return };
        self.commit(table, |tx, source| create(tx, source, offset));
        self.oracle.streams.push(Stream { name, table, offset, append_only, initial_rows, was_stale: false });
    }

    fn consume(&mut self, chosen: usize) {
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

    fn begin_append(&mut self, table: usize, new_rows: usize) {
        let (mut tx, (rows, batch)) = (self.db().begin().unwrap(), self.new_rows(table, new_rows));
        tx.append(self.oracle.tables[table].name.as_str(), [&batch]).unwrap();
        let definitions = self.oracle.tables[table].definitions;
        self.writers.push((tx, Pending::Append { table, definitions, rows }));
    }

    fn begin_clone(&mut self, index: usize, pick: usize) {
        let name = format!("t{}", self.next());
        let clone = |tx: &mut Transaction, source: &str, version| {
            tx.clone_object(ObjectKind::Table, name.as_str(), source, Some(at(version)))
        };
        let Some(version) = self.readable_version(index, pick, clone) else { return };
        let (mut tx, source) = (self.db().begin().unwrap(), self.oracle.tables[index].clone());
        clone(&mut tx, &source.name, version).unwrap();
        let (versions, write_time_since) =
            (vec![source.versions[version].clone()], source.write_time_since.map(|_| 0));
        self.writers
            .push((tx, Pending::Clone(Table { name, versions, write_time_since, expired: 0, ..source })));
    }

    pub fn commit_open(&mut self) {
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
