//! Random statements that keep `id` unique, so that a replica can follow by key.
//!
//! A new key is either one that was never used, or one of a few that only merges insert and compete for.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use super::oracle::Rows;
use super::rows::Row;
use super::statement::{Condition, Statement};

const CONTESTED_KEYS: std::ops::Range<i64> = -6..0;

/// The most that a run's statements write.
#[derive(Clone, Copy, Debug)]
pub enum Size {
    /// A few rows, which stay in the log.
    Log,
    /// Dozens of rows, wide enough for a file.
    SmallFiles,
    /// Thousands of rows: files with a key index, and runs that need no matching.
    LargeFiles,
}

pub struct Generator {
    pub random: StdRng,
    size: Size,
    next_key: i64,
}

impl Generator {
    pub fn new(seed: u64, size: Size) -> Self {
        Self { random: StdRng::seed_from_u64(seed), size, next_key: 0 }
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.random.random_range(0..end)
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub fn amount(&mut self) -> usize {
        let size = self.size;
        match size {
            Size::SmallFiles if self.one_in(2) => 20 + self.below(40),
            Size::LargeFiles if self.one_in(3) => 1100 + self.below(900),
            Size::LargeFiles if self.one_in(3) => self.below(200),
            _ => self.below(5),
        }
    }

    /// There are few values, so that updates often change nothing, or change it back.
    fn value(&mut self) -> Option<i64> {
        Some(self.random.random_range(0..4)).filter(|v| *v > 0)
    }

    fn row(&mut self, id: i64) -> Row {
        let width = match self.size {
            Size::Log => 1,
            Size::SmallFiles => 3500,
            Size::LargeFiles => 30,
        };
        Row { id, v: self.value(), width: width + usize::from(self.one_in(8)) }
    }

    pub fn new_rows(&mut self) -> Vec<Row> {
        let first = self.next_key;
        self.next_key += self.amount() as i64;
        let mut rows: Vec<_> = (first..self.next_key).map(|id| self.row(id)).collect();
        self.maybe_shuffle(&mut rows);
        rows
    }

    fn maybe_shuffle(&mut self, rows: &mut [Row]) {
        if self.one_in(2) {
            rows.shuffle(&mut self.random);
        }
    }

    /// Some of the rows: neighbours, or scattered.
    fn some_of(&mut self, rows: &Rows) -> Vec<Row> {
        let mut rows: Vec<_> = rows.values().copied().collect();
        self.maybe_shuffle(&mut rows);
        let amount = self.amount().min(rows.len());
        let start = self.below(rows.len() - amount + 1);
        rows[start..start + amount].to_vec()
    }

    pub fn condition(&mut self, rows: &Rows) -> Condition {
        let some = self.some_of(rows);
        match self.below(12) {
            0 => Condition::ValueIsNull,
            1 => Condition::ValueIsNot(self.random.random_range(1..4)),
            2..7 => Condition::Among(some.iter().map(|row| row.id).collect()),
            _ => {
                let low = some.first().map_or(0, |row| row.id);
                Condition::Between(low, low + some.len() as i64)
            }
        }
    }

    pub fn statement(&mut self, rows: &Rows) -> Statement {
        match self.below(40) {
            0 => Statement::Truncate,
            1 => Statement::Overwrite([self.some_of(rows), self.new_rows()].concat()),
            2..11 => Statement::Append(self.new_rows()),
            11..16 => Statement::Delete(self.condition(rows)),
            16..24 => Statement::Update(self.condition(rows), self.value()),
            24..32 => self.merge(rows, false),
            32..34 => self.merge(rows, true),
            _ => self.edit(rows),
        }
    }

    fn merge(&mut self, rows: &Rows, mirror: bool) -> Statement {
        let mut source = std::collections::BTreeMap::new();
        if mirror {
            source.extend(rows.values().filter(|_| !self.one_in(10)).map(|row| (row.id, *row)));
        }
        let contested: Vec<_> = CONTESTED_KEYS.filter(|_| self.one_in(5)).collect();
        for id in self.some_of(rows).iter().map(|row| row.id).chain(contested) {
            source.insert(id, self.row(id));
        }
        let mut rows: Vec<_> = source.into_values().chain(self.new_rows()).collect();
        self.maybe_shuffle(&mut rows);
        Statement::Merge { key: if self.one_in(2) { "id" } else { "tag" }, rows, mirror }
    }

    /// Deletes some rows and updates others, and deals their keys out again among the updated and new rows.
    fn edit(&mut self, rows: &Rows) -> Statement {
        let mut old: Vec<_> = self.some_of(rows).iter().map(|row| row.id).collect();
        let mut new: Vec<_> = old.iter().map(|id| self.row(*id)).collect();
        self.maybe_shuffle(&mut new);
        let deletes = old.split_off(self.below(old.len() + 1));
        let mut inserts = new.split_off(old.len());
        inserts.truncate(self.below(inserts.len() + 1));
        Statement::Edit { deletes, updates: old.into_iter().zip(new).collect(), inserts }
    }
}
