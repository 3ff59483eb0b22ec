//! The operations of a history, and how often each is drawn.

use std::fmt;

use firndb_format::testing::{Choices, drawn_list};
use proptest::strategy::Strategy;

use super::writes::{NewRows, Share, Size, Where, Write, draw_key};
use super::{STREAMS_PER_TABLE, TABLES};

/// Any number of things up to six divides this, so a number below it picks evenly among them.
const ANY_INDEX: usize = 60;

/// One step of a history, for [`Model::apply`](super::Model::apply): a write, a read, a commit, a rollback, the consuming of
/// a stream, maintenance or a reopening. Any list of operations is a valid history.
#[derive(Clone)]
pub struct Operation {
    pub(super) step: Step,
    /// Which of the two handles it uses.
    pub(super) handle: usize,
}

/// `tx` and `token` count round the open transactions and the saved tokens.
#[derive(Clone, Debug)]
pub(super) enum Step {
    Commit {
        tx: usize,
    },
    Begin,
    Write {
        tx: usize,
        table: usize,
        write: Write,
    },
    Fail {
        tx: usize,
        table: usize,
        failure: Failure,
    },
    /// A replica gets each batch in two calls, parted at `cut`.
    Consume {
        tx: usize,
        stream: usize,
        limit: Option<u64>,
        key: &'static str,
        cut: Share,
    },
    ReadInTransaction {
        tx: usize,
        table: usize,
        stream: usize,
        filter: Where,
    },
    RollBack {
        tx: usize,
    },
    ReadWithToken {
        stream: usize,
        limit: Option<u64>,
    },
    Acknowledge {
        token: usize,
    },
    RecreateStream {
        stream: usize,
    },
    Maintain,
    Reopen,
    CheckOldSnapshot,
}

/// A statement that fails late, and must leave nothing.
#[derive(Clone, Debug)]
pub(super) enum Failure {
    BrokenSource(NewRows),
    RepeatedKey(NewRows),
    AfterOtherWork { write: Write, stream: usize },
}

/// Histories of `count` operations, which shrink to the few that a failure needs.
pub fn operations(size: Size, count: usize) -> impl Strategy<Value = Vec<Operation>> {
    drawn_list(count, move |choices| draw_operation(choices, size))
}

/// The generator behind [`operations`], for a fuzzer to give its bytes to.
pub fn draw_operation(choices: &mut Choices, size: Size) -> Operation {
    let index = |choices: &mut Choices| choices.below(ANY_INDEX);
    let table = |choices: &mut Choices| usize::from(choices.chance(0.25));
    let stream = |choices: &mut Choices| choices.below(TABLES.len() * STREAMS_PER_TABLE);
    let limit = |choices: &mut Choices| choices.chance(0.5).then(|| 1 + size.draw_amount(choices) as u64);
    let step = match choices.weighted(&[20, 8, 30, 3, 9, 4, 1, 3, 3, 1, 5, 1, 2]) {
        0 => Step::Commit { tx: index(choices) },
        1 => Step::Begin,
        2 => Step::Write { tx: index(choices), table: table(choices), write: Write::draw(choices, size) },
        3 => Step::Fail {
            tx: index(choices),
            table: table(choices),
            failure: match choices.below(3) {
                0 => Failure::BrokenSource(NewRows::draw(choices, size)),
                1 => Failure::RepeatedKey(NewRows::draw(choices, size)),
                _ => Failure::AfterOtherWork { write: Write::draw(choices, size), stream: stream(choices) },
            },
        },
        4 => Step::Consume {
            tx: index(choices),
            stream: stream(choices),
            limit: limit(choices),
            key: draw_key(choices),
            cut: Share::draw(choices),
        },
        5 => Step::ReadInTransaction {
            tx: index(choices),
            table: table(choices),
            stream: stream(choices),
            filter: Where::draw(choices, size),
        },
        6 => Step::RollBack { tx: index(choices) },
        7 => Step::ReadWithToken { stream: stream(choices), limit: limit(choices) },
        8 => Step::Acknowledge { token: index(choices) },
        9 => Step::RecreateStream { stream: stream(choices) },
        10 => Step::Maintain,
        11 => Step::Reopen,
        _ => Step::CheckOldSnapshot,
    };
    Operation { step, handle: choices.below(2) }
}

/// One line, also in the pretty form in which proptest shows a failing list.
impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} on handle {}", self.step, self.handle)
    }
}
