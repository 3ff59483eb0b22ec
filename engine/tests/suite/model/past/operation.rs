//! The operations of a history in which time passes, and how often each is drawn.
//!
//! A number that picks a table, a column or a version counts round those that there are, so any list is a valid history.

use std::fmt;

use firndb_format::testing::Choices;

#[derive(Clone)]
pub struct Operation {
    pub step: Step,
    pub table: usize,
    /// The bits say which of the two handles each of its calls uses, in turn.
    pub handles: u8,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Collect,
    /// `gaps` are the numbers of rows to pass before each one that a delete or a merge touches.
    Write {
        kind: Write,
        new_rows: usize,
        gaps: [usize; 3],
    },
    Wait {
        hours: u64,
    },
    SetClockBack,
    /// The levels are the schema, the database, the account and the table.
    ChangeSetting {
        level: usize,
        is_extension: bool,
        days: Option<u32>,
    },
    SwitchFeed,
    ChangeColumns {
        column: usize,
        change: ColumnChange,
        has_fill: bool,
    },
    Restore {
        version: usize,
    },
    CreateStream {
        version: usize,
        append_only: bool,
        initial_rows: bool,
    },
    Consume {
        stream: usize,
    },
    BeginAppend {
        new_rows: usize,
    },
    /// Where clones are off or there are tables enough, this begins an append.
    BeginClone {
        version: usize,
    },
    CommitOpen,
    Drop,
    Undrop,
    Optimize,
    OpenReader,
    CloseReaders,
    Reopen,
    ReopenOther,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    Append,
    Overwrite,
    Delete,
    Merge,
}

/// A change that the column doesn't allow adds a column instead.
#[derive(Clone, Copy, Debug)]
pub enum ColumnChange {
    Add,
    Rename,
    Widen,
    Drop,
}

impl Operation {
    pub fn draw(choices: &mut Choices) -> Self {
        let index = |choices: &mut Choices| choices.below(240);
        let step = match choices.weighted(&[7, 30, 8, 1, 6, 2, 5, 5, 5, 4, 2, 2, 5, 1, 3, 6, 2, 4, 1, 1]) {
            0 => Step::Collect,
            1 => Step::Write {
                kind: [Write::Append, Write::Overwrite, Write::Delete, Write::Merge]
                    [choices.weighted(&[3, 1, 2, 4])],
                new_rows: 1 + choices.below(3),
                gaps: [(); 3].map(|()| choices.weighted(&[9, 6, 4, 3, 2, 1, 1, 1])),
            },
            2 => Step::Wait { hours: choices.one_of(&[1, 7, 13, 25, 49, 24 * 8]) },
            3 => Step::SetClockBack,
            4 => Step::ChangeSetting {
                level: choices.below(4),
                is_extension: choices.chance(0.5),
                days: choices.one_of(&[None, Some(0), Some(0), Some(1), Some(2), Some(10)]),
            },
            5 => Step::SwitchFeed,
            6 => {
                use ColumnChange::*;
                let change = choices.one_of(&[Add, Rename, Widen, Drop]);
                Step::ChangeColumns { column: index(choices), change, has_fill: choices.chance(0.5) }
            }
            7 => Step::Restore { version: index(choices) },
            8 => Step::CreateStream {
                version: index(choices),
                append_only: choices.chance(1.0 / 3.0),
                initial_rows: choices.chance(0.25),
            },
            9 => Step::Consume { stream: choices.below(4) },
            10 => Step::BeginAppend { new_rows: 1 + choices.below(3) },
            11 => Step::BeginClone { version: index(choices) },
            12 => Step::CommitOpen,
            13 => Step::Drop,
            14 => Step::Undrop,
            15 => Step::Optimize,
            16 => Step::OpenReader,
            17 => Step::CloseReaders,
            18 => Step::Reopen,
            _ => Step::ReopenOther,
        };
        Self { step, table: index(choices), handles: choices.below(256) as u8 }
    }
}

/// One line, also in the pretty form of a list.
impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} on table {}, handles {:b}", self.step, self.table, self.handles)
    }
}
