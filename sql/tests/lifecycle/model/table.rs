//! A table, as the list of all its versions.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{File, Moment};

/// The columns `K` and `V`, and then those that were added.
pub type Row = Vec<i64>;
/// By row ID.
pub type Rows = BTreeMap<u64, Row>;

/// Stands for NULL, which only a column that a load added has.
pub const NULL: i64 = i64::MIN;

/// A row as the real database's are shown.
pub fn line(row: &[i64]) -> String {
    let shown = |value: &i64| if *value == NULL { "NULL".to_owned() } else { value.to_string() };
    row.iter().map(shown).collect::<Vec<_>>().join(" ")
}

#[derive(Clone)]
pub struct Table {
    /// Tells it from the others of its schema, whatever their names.
    pub id: u64,
    pub retention_days: u32,
    /// The names and defaults of the columns after `K` and `V`.
    pub added_columns: Vec<(String, i64)>,
    /// The columns of its clustering key and of its index `SOUGHT`, as SQL lists them.
    pub cluster_by: Option<&'static str>,
    pub index: Option<&'static str>,
    /// What COPY has loaded.
    pub loaded: BTreeSet<File>,
    /// The first is the table's creation, and each other changed its rows.
    versions: Vec<(Moment, Rc<Rows>)>,
    last_row_id: u64,
}

impl Table {
    pub fn new(now: Moment, retention_days: u32) -> Self {
        Self {
            id: now.serial,
            retention_days,
            added_columns: Vec::new(),
            cluster_by: None,
            index: None,
            loaded: BTreeSet::new(),
            versions: vec![(now, Rc::default())],
            last_row_id: 0,
        }
    }

    /// A clone of it as it was at `serial`. That has no history, and has loaded no files.
    pub fn cloned(&self, serial: u64, now: Moment) -> Self {
        let versions = vec![(now, Rc::new(self.rows_at(serial).clone()))];
        Self { id: now.serial, loaded: BTreeSet::new(), versions, ..self.clone() }
    }

    pub fn forget_history(&mut self) {
        self.versions.drain(..self.versions.len() - 1);
    }

    pub fn rows(&self) -> &Rows {
        self.rows_at(u64::MAX)
    }

    pub fn rows_at(&self, serial: u64) -> &Rows {
        &self.versions.iter().rfind(|(made, _)| made.serial <= serial).unwrap().1
    }

    pub fn lines_at(&self, serial: u64) -> Vec<String> {
        self.rows_at(serial).values().map(|row| line(row)).collect()
    }

    /// Each later version's moment, and whether a row was born in it.
    pub fn versions_after(&self, serial: u64) -> impl Iterator<Item = (Moment, bool)> {
        let mut last_id = 0;
        let versions = self.versions.iter().map(move |(made, rows)| {
            let newest = rows.keys().next_back().map_or(last_id, |id| last_id.max(*id));
            (*made, std::mem::replace(&mut last_id, newest) < newest)
        });
        versions.skip(1).filter(move |(made, _)| made.serial > serial)
    }

    /// The first values of the rows that were born later. One that a restore brings back is not born again.
    pub fn born_after(&self, serial: u64) -> Rows {
        let (mut born, mut last_id) = (Rows::new(), 0);
        for (made, rows) in &self.versions {
            for (id, row) in rows.range(last_id + 1..) {
                last_id = *id;
                if made.serial > serial {
                    born.insert(*id, row.clone());
                }
            }
        }
        born
    }

    fn edit(&mut self, now: Moment, edit: impl FnOnce(&mut Rows)) {
        let mut rows = self.rows().clone();
        edit(&mut rows);
        if rows != *self.rows() {
            self.versions.push((now, Rc::new(rows)));
        }
    }

    /// The added columns that a row lacks get their defaults.
    pub fn insert(&mut self, now: Moment, rows: impl IntoIterator<Item = Row>) {
        let mut new = Rows::new();
        for mut row in rows {
            row.extend(self.added_columns.iter().skip(row.len() - 2).map(|(_, default)| default));
            self.last_row_id += 1;
            new.insert(self.last_row_id, row);
        }
        self.edit(now, |rows| rows.extend(new));
    }

    pub fn update(&mut self, now: Moment, is_chosen: impl Fn(&Row) -> bool, change: impl Fn(&mut Row)) {
        self.edit(now, |rows| rows.values_mut().filter(|row| is_chosen(row)).for_each(change));
    }

    pub fn delete(&mut self, now: Moment, is_chosen: impl Fn(&Row) -> bool) {
        self.edit(now, |rows| rows.retain(|_, row| !is_chosen(row)));
    }

    pub fn overwrite(&mut self, now: Moment, rows: impl IntoIterator<Item = Row>) {
        self.delete(now, |_| true);
        self.insert(now, rows);
    }

    /// Gives the rows that have `new`'s key its values, or inserts it if none has.
    pub fn merge(&mut self, now: Moment, new: Row) {
        if self.rows().values().any(|row| row[0] == new[0]) {
            self.update(now, |row| row[0] == new[0], |row| row[..new.len()].copy_from_slice(&new));
        } else {
            self.insert(now, [new]);
        }
    }

    pub fn restore(&mut self, now: Moment, serial: u64) {
        let old = self.rows_at(serial).clone();
        self.edit(now, |rows| *rows = old);
    }

    pub fn add_column(&mut self, name: String, default: i64) {
        self.added_columns.push((name, default));
        self.reshape(|row| row.push(default));
    }

    pub fn drop_added_column(&mut self, nth: usize) {
        self.added_columns.remove(nth);
        self.reshape(|row| _ = row.remove(2 + nth));
    }

    /// The past has today's columns.
    fn reshape(&mut self, change: impl Fn(&mut Row)) {
        for (_, rows) in &mut self.versions {
            Rc::make_mut(rows).values_mut().for_each(&change);
        }
    }
}
