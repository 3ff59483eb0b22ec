//! Stages and their files.

use std::collections::BTreeSet;
use std::fmt;

use super::{Moment, Row, Table};

/// Every schema has these two stages, each with a directory table and an external table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// Its files are in the database's folder.
    Inbox,
    /// Its URL names a folder outside.
    Landing,
}

impl Place {
    pub const ALL: [Self; 2] = [Self::Inbox, Self::Landing];
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct File {
    /// Its name, without `.csv`.
    pub number: i64,
    /// Stands for its content. No two writes have the same, and each of its rows has it for `V`.
    pub edition: i64,
}

pub type Files = BTreeSet<File>;

impl File {
    pub fn name(self) -> String {
        format!("{}.csv", self.number)
    }

    pub fn rows(self) -> impl Iterator<Item = Row> {
        (0..=self.edition % 3).map(move |nth| vec![(self.edition + nth) % 20, self.edition])
    }

    pub fn text(self) -> String {
        self.rows().map(|row| format!("{};{}\n", row[0], row[1])).collect()
    }
}

/// What the last refreshes found in a stage.
#[derive(Clone)]
pub struct Stage {
    /// Each file's number, size and edition. A file that is written again is an update.
    pub directory: Table,
    /// The numbers and editions of the external table's files. A file that is written again is a new one.
    pub registered: Table,
}

impl Stage {
    pub fn new(now: Moment) -> Self {
        Self { directory: Table::new(now, 1), registered: Table::new(now, 1) }
    }

    pub fn refresh_directory(&mut self, now: Moment, files: &Files) {
        self.directory.delete(now, |row| files.iter().all(|file| file.number != row[0]));
        for file in files {
            self.directory.merge(now, vec![file.number, file.text().len() as i64, file.edition]);
        }
    }

    pub fn refresh_external_table(&mut self, now: Moment, files: &Files) {
        self.registered.delete(now, |row| !files.contains(&File { number: row[0], edition: row[1] }));
        for file in files {
            self.registered.merge(now, vec![file.number, file.edition]);
        }
    }

    /// The rows of the files that were registered after `serial`, unless one has changed or gone since.
    pub fn external_rows(&self, serial: u64, files: &Files) -> Option<Vec<Row>> {
        let mut rows = Vec::new();
        for (id, row) in self.registered.born_after(serial) {
            if self.registered.rows().contains_key(&id) {
                rows.extend(files.get(&File { number: row[0], edition: row[1] })?.rows());
            }
        }
        Some(rows)
    }
}
