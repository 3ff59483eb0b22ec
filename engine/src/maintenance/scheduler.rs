//! When maintenance runs, and on which thread.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use firndb_format::ObjectId;
use parking_lot::{Condvar, Mutex};

use super::plan::{Effort, may_be_due};
use super::{CLOSING_REPLAY_WEIGHT, Chores, RUNNING_REPLAY_WEIGHT};
use crate::Result;
use crate::engine::Engine;
use crate::state::State;

/// How long to leave work that another process was busy with, and work that failed.
const PAUSE_WHEN_BUSY: Duration = Duration::from_millis(20);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub(crate) struct Maintainer {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    chores: Chores,
    agenda: Mutex<Agenda>,
    wake: Condvar,
}

#[derive(Default)]
struct Agenda {
    due: Due,
    has_committed: bool,
    is_closing: bool,
}

#[derive(Default, PartialEq)]
struct Due {
    tables: BTreeSet<ObjectId>,
    checkpoint: bool,
}

impl Due {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn add(&mut self, other: Self) {
        self.tables.extend(other.tables);
        self.checkpoint |= other.checkpoint;
    }
}

impl Maintainer {
    pub fn new(engine: Arc<Engine>) -> Self {
        let shared = Shared { chores: Chores::new(engine), agenda: Mutex::default(), wake: Condvar::new() };
        Self { shared: Arc::new(shared), thread: Mutex::default() }
    }

    /// Notes what a commit to `tables` has made due.
    pub fn after_commit(&self, before: &State, after: &State, tables: impl Iterator<Item = ObjectId>) {
        let chores = &self.shared.chores;
        if !chores.engine.options.background {
            return;
        }
        let is_due = |id: &ObjectId| {
            after.rows(*id).is_some_and(|rows| may_be_due(before.rows(*id).map(Arc::as_ref), rows))
        };
        let due = Due {
            tables: tables.filter(is_due).collect(),
            checkpoint: chores.is_checkpoint_due(after, RUNNING_REPLAY_WEIGHT),
        };
        let mut agenda = self.shared.agenda.lock();
        agenda.has_committed = true;
        if due.is_empty() {
            return;
        }
        if agenda.due.is_empty() {
            self.shared.wake.notify_one();
        }
        agenda.due.add(due);
        let mut thread = self.thread.lock();
        if thread.is_none() {
            // With no thread to be had, the work waits for the handle to close.
            let shared = Arc::clone(&self.shared);
            *thread = std::thread::Builder::new()
                .name("firn-maintain".to_owned())
                .spawn(move || shared.serve())
                .ok();
        }
    }

    pub fn run_all(&self) -> Result<()> {
        let chores = &self.shared.chores;
        let work = || {
            let state = chores.engine.log.refresh()?;
            state.tables().try_for_each(|(table, _)| chores.compact(table, Effort::Full, || true))?;
            if chores.is_checkpoint_due(&chores.engine.log.known(), 0) { chores.checkpoint() } else { Ok(()) }
        };
        chores.exclusively(true, work).map(drop)
    }

    /// Stops the thread, and does what is still due.
    pub fn finish(&self) {
        self.shared.agenda.lock().is_closing = true;
        self.shared.wake.notify_one();
        let thread = self.thread.lock().take();
        drop(thread.map(JoinHandle::join));
        let (due, has_committed) = {
            let mut agenda = self.shared.agenda.lock();
            (std::mem::take(&mut agenda.due), agenda.has_committed)
        };
        let chores = &self.shared.chores;
        if has_committed
            && (!due.is_empty()
                || chores.is_checkpoint_due(&chores.engine.log.known(), CLOSING_REPLAY_WEIGHT))
        {
            // What fails is due again after the next commit.
            let _ = self.shared.run(&due, CLOSING_REPLAY_WEIGHT);
        }
    }

    /// In a forked child, the thread exists only in name.
    pub fn abandon(&self) {
        std::mem::forget(self.thread.try_lock().and_then(|mut thread| thread.take()));
    }
}

impl Shared {
    fn serve(&self) {
        let mut agenda = self.agenda.lock();
        while !agenda.is_closing {
            let due = std::mem::take(&mut agenda.due);
            if due.is_empty() {
                self.wake.wait(&mut agenda);
                continue;
            }
            let outcome =
                parking_lot::MutexGuard::unlocked(&mut agenda, || self.run(&due, RUNNING_REPLAY_WEIGHT));
            let pause = match outcome {
                Ok(Some(())) => continue,
                Ok(None) => {
                    agenda.due.add(due);
                    PAUSE_WHEN_BUSY
                }
                Err(_) => PAUSE_AFTER_FAILURE,
            };
            self.wake.wait_while_for(&mut agenda, |agenda| !agenda.is_closing, pause);
        }
    }

    /// Gives `None` if another process is at work.
    fn run(&self, due: &Due, replay_weight: u64) -> Result<Option<()>> {
        let chores = &self.chores;
        chores.exclusively(false, || {
            // One table's damaged file mustn't keep the others, or the checkpoint, from being looked after.
            let go_on = || !self.agenda.lock().is_closing;
            let compacted: Vec<_> =
                due.tables.iter().map(|table| chores.compact(*table, Effort::Due, go_on)).collect();
            if chores.is_checkpoint_due(&chores.engine.log.known(), replay_weight) {
                chores.checkpoint()?;
            }
            compacted.into_iter().collect()
        })
    }
}
