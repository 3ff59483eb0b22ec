//! Random writes, in a form that means something on any table, so that a history still runs with operations left out.
//!
//! A write says which share of the table it touches, and becomes a [`Statement`] on real rows only when its turn comes. The
//! statements keep `id` unique, so that a replica can follow by key. A new key is either one that was never used, or one of a
//! few that only merges insert and compete for.

use std::collections::BTreeMap;
use std::ops::Range;

use firndb_format::testing::Choices;
use rand::seq::SliceRandom;

use super::oracle::Rows;
use super::rows::Row;
use super::statement::{Condition, Statement};

const CONTESTED_KEYS: Range<i64> = -6..0;

/// The most that each of some [`operations`](super::operations) writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Size {
    /// A few rows, which stay in the log.
    Log,
    /// Dozens of rows, wide enough for a file.
    SmallFiles,
    /// Thousands of rows: files with a key index, and runs that need no matching.
    LargeFiles,
}

impl Size {
    /// A number of rows.
    pub(super) fn draw_amount(self, choices: &mut Choices) -> usize {
        let (weights, amounts): (&[u64], &[Range<usize>]) = match self {
            Self::Log => return choices.below(5),
            Self::SmallFiles => (&[1, 1], &[0..5, 20..60]),
            Self::LargeFiles => (&[4, 2, 3], &[0..5, 0..200, 1100..2000]),
        };
        let amounts = &amounts[choices.weighted(weights)];
        amounts.start + choices.below(amounts.len())
    }
}

/// A place from the start to the end of something, in 255ths.
#[derive(Clone, Copy, Debug)]
pub struct Share(u8);

impl Share {
    pub fn draw(choices: &mut Choices) -> Self {
        Self(choices.below(256) as u8)
    }

    /// A number from 0 to `most`.
    pub fn of(self, most: usize) -> usize {
        (usize::from(self.0) * most + 127) / 255
    }
}

/// One choice that stands for the many small ones of a write's rows.
fn draw_seed(choices: &mut Choices) -> u64 {
    choices.below(1 << 16) as u64
}

/// There are few values, so that updates often change nothing, or change it back.
fn draw_value(choices: &mut Choices) -> Option<i64> {
    Some(choices.below(4) as i64).filter(|v| *v > 0)
}

pub fn draw_key(choices: &mut Choices) -> &'static str {
    choices.one_of(&["id", "tag"])
}

/// The values and the order of the rows that a write brings.
#[derive(Clone, Copy, Debug)]
pub struct Values {
    width: usize,
    is_shuffled: bool,
    seed: u64,
}

impl Values {
    fn draw(choices: &mut Choices, size: Size) -> Self {
        let width = match size {
            Size::Log => 1,
            Size::SmallFiles => 3500,
            Size::LargeFiles => 30,
        };
        Self { width, is_shuffled: choices.chance(0.5), seed: draw_seed(choices) }
    }

    fn rows(self, ids: impl IntoIterator<Item = i64>) -> Vec<Row> {
        let random = &mut Choices::seeded(self.seed);
        let row =
            |id| Row { id, v: draw_value(random), width: self.width + usize::from(random.chance(0.125)) };
        self.ordered(ids.into_iter().map(row).collect())
    }

    fn ordered(self, mut rows: Vec<Row>) -> Vec<Row> {
        if self.is_shuffled {
            rows.shuffle(&mut Choices::seeded(!self.seed));
        }
        rows
    }
}

/// Rows with keys that were never used.
#[derive(Clone, Copy, Debug)]
pub struct NewRows {
    count: usize,
    values: Values,
}

impl NewRows {
    pub fn draw(choices: &mut Choices, size: Size) -> Self {
        Self { count: size.draw_amount(choices), values: Values::draw(choices, size) }
    }

    pub fn rows(self, next_key: &mut i64) -> Vec<Row> {
        let first = *next_key;
        *next_key += self.count as i64;
        self.values.rows(first..*next_key)
    }
}

/// Some of a table's rows: neighbours, or scattered by a seed.
#[derive(Clone, Copy, Debug)]
pub struct Subset {
    count: usize,
    start: Share,
    scatter: Option<u64>,
}

impl Subset {
    fn draw(choices: &mut Choices, size: Size) -> Self {
        let (count, start) = (size.draw_amount(choices), Share::draw(choices));
        Self { count, start, scatter: choices.chance(0.5).then(|| draw_seed(choices)) }
    }

    fn of(self, rows: &Rows) -> Vec<Row> {
        let mut rows: Vec<_> = rows.values().copied().collect();
        if let Some(seed) = self.scatter {
            rows.shuffle(&mut Choices::seeded(seed));
        }
        let count = self.count.min(rows.len());
        rows[self.start.of(rows.len() - count)..][..count].to_vec()
    }

    fn ids(self, rows: &Rows) -> Vec<i64> {
        self.of(rows).iter().map(|row| row.id).collect()
    }
}

/// What a filter picks.
#[derive(Clone, Copy, Debug)]
pub enum Where {
    ValueIsNull,
    ValueIsNot(i64),
    Among(Subset),
    Between(Subset),
}

impl Where {
    pub fn draw(choices: &mut Choices, size: Size) -> Self {
        match choices.weighted(&[1, 1, 5, 5]) {
            0 => Self::ValueIsNull,
            1 => Self::ValueIsNot(1 + choices.below(3) as i64),
            2 => Self::Among(Subset::draw(choices, size)),
            _ => Self::Between(Subset::draw(choices, size)),
        }
    }

    pub fn condition(self, rows: &Rows) -> Condition {
        match self {
            Self::ValueIsNull => Condition::ValueIsNull,
            Self::ValueIsNot(v) => Condition::ValueIsNot(v),
            Self::Among(subset) => Condition::Among(subset.ids(rows).into_iter().collect()),
            Self::Between(subset) => {
                let ids = subset.ids(rows);
                let low = ids.first().copied().unwrap_or(0);
                Condition::Between(low, low + ids.len() as i64)
            }
        }
    }
}

#[derive(Clone, Debug)]
pub enum Write {
    Append(NewRows),
    Truncate,
    Delete(Where),
    Update(Where, Option<i64>),
    Overwrite {
        kept: Subset,
        new: NewRows,
    },
    /// A mirror's source also has nine in ten of the table's other rows, unchanged.
    Merge {
        mirror: bool,
        key: &'static str,
        changed: Subset,
        values: Values,
        new: NewRows,
        contested: Vec<i64>,
    },
    /// Updates some of the rows and deletes the others, and deals their keys out again among the updated and new rows.
    Edit {
        rows: Subset,
        values: Values,
        updated: Share,
        inserted: Share,
    },
}

impl Write {
    pub fn draw(choices: &mut Choices, size: Size) -> Self {
        match choices.weighted(&[9, 1, 5, 8, 1, 10, 6]) {
            0 => Self::Append(NewRows::draw(choices, size)),
            1 => Self::Truncate,
            2 => Self::Delete(Where::draw(choices, size)),
            3 => Self::Update(Where::draw(choices, size), draw_value(choices)),
            4 => Self::Overwrite { kept: Subset::draw(choices, size), new: NewRows::draw(choices, size) },
            5 => Self::Merge {
                mirror: choices.chance(0.2),
                key: draw_key(choices),
                changed: Subset::draw(choices, size),
                values: Values::draw(choices, size),
                new: NewRows::draw(choices, size),
                contested: CONTESTED_KEYS.filter(|_| choices.chance(0.2)).collect(),
            },
            _ => Self::Edit {
                rows: Subset::draw(choices, size),
                values: Values::draw(choices, size),
                updated: Share::draw(choices),
                inserted: Share::draw(choices),
            },
        }
    }

    /// What the write means on a table with `rows`.
    pub fn statement(&self, rows: &Rows, next_key: &mut i64) -> Statement {
        match *self {
            Self::Append(new) => Statement::Append(new.rows(next_key)),
            Self::Truncate => Statement::Truncate,
            Self::Delete(filter) => Statement::Delete(filter.condition(rows)),
            Self::Update(filter, v) => Statement::Update(filter.condition(rows), v),
            Self::Overwrite { kept, new } => {
                Statement::Overwrite([kept.of(rows), new.rows(next_key)].concat())
            }
            Self::Merge { mirror, key, changed, values, new, ref contested } => {
                let mut random = Choices::seeded(new.values.seed);
                let unchanged = rows.values().copied().filter(|_| mirror && !random.chance(0.1));
                let changed = values.rows(changed.ids(rows).into_iter().chain(contested.iter().copied()));
                let known: BTreeMap<_, _> = unchanged.chain(changed).map(|row| (row.id, row)).collect();
                let source = known.into_values().chain(new.rows(next_key)).collect();
                Statement::Merge { key, rows: values.ordered(source), mirror }
            }
            Self::Edit { rows: subset, values, updated, inserted } => {
                let mut old = subset.ids(rows);
                let mut new = values.rows(old.iter().copied());
                let deletes = old.split_off(updated.of(old.len()));
                let mut inserts = new.split_off(old.len());
                inserts.truncate(inserted.of(inserts.len()));
                Statement::Edit { deletes, updates: old.into_iter().zip(new).collect(), inserts }
            }
        }
    }
}
