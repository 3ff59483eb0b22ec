//! When maintenance runs, and on which thread.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use firndb_format::ObjectId;
use parking_lot::{Condvar, Mutex};

use super::plan::{Effort, may_be_due};
use super::{CLOSING_REPLAY_WEIGHT, Chores, Compaction, RUNNING_REPLAY_WEIGHT};
use crate::engine::Engine;
use crate::retention::{collect, is_collection_due, is_later_hour};
use crate::state::State;
use crate::{Collection, Result};

/// How long to leave work that another process was busy with, and work that failed.
const PAUSE_WHEN_BUSY: Duration = Duration::from_millis(20);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// How often an idle handle looks at the clock, and how soon one collection may follow another.
const IDLE_LOOK: Duration = Duration::from_secs(1);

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
    is_collection_put_off: bool,
    has_committed: bool,
    is_closing: bool,
}

#[derive(Default, PartialEq)]
struct Due {
    tables: BTreeSet<ObjectId>,
    checkpoint: bool,
    collection: bool,
}

impl Due {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn add(&mut self, other: Self) {
        self.tables.extend(other.tables);
        self.checkpoint |= other.checkpoint;
        self.collection |= other.collection;
    }
}

impl Maintainer {
    pub fn new(engine: Arc<Engine>) -> Self {
        let shared = Shared { chores: Chores::new(engine), agenda: Mutex::default(), wake: Condvar::new() };
        Self { shared: Arc::new(shared), thread: Mutex::default() }
    }

    /// Notes what a commit that changed these objects has made due.
    pub fn after_commit(&self, before: &State, after: &State, changed: &[ObjectId]) {
        let chores = &self.shared.chores;
        if !chores.engine.options.background {
            return;
        }
        let is_due = |id: &ObjectId| {
            after.rows(*id).is_some_and(|rows| may_be_due(before.rows(*id).map(Arc::as_ref), rows))
        };
        let due = Due {
            tables: changed.iter().copied().filter(is_due).collect(),
            collection: is_collection_due(before, after, changed.iter().copied()),
            checkpoint: chores.is_checkpoint_due(after, RUNNING_REPLAY_WEIGHT),
        };
        let mut agenda = self.shared.agenda.lock();
        // Even with nothing due, a handle that has committed keeps an eye on the clock.
        if std::mem::replace(&mut agenda.has_committed, true) && due.is_empty() {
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
        chores.patiently(|| {
            let state = chores.engine.log.refresh()?;
            state
                .tables()
                .try_for_each(|(table, _)| chores.compact(table, Effort::Full, || true).map(drop))?;
            if chores.is_checkpoint_due(&chores.engine.log.known(), 0) {
                chores.checkpoint()?;
            }
            collect(&chores.engine, false).map(drop)
        })
    }

    pub fn optimize(&self, table: ObjectId) -> Result<Compaction> {
        self.shared.chores.patiently(|| self.shared.chores.compact(table, Effort::Full, || true))
    }

    pub fn vacuum(&self) -> Result<Collection> {
        self.shared.chores.patiently(|| collect(&self.shared.chores.engine, false))
    }

    /// Stops the thread, and does what is still due.
    pub fn finish(&self) {
        self.shared.agenda.lock().is_closing = true;
        self.shared.wake.notify_one();
        let thread = self.thread.lock().take();
        drop(thread.map(JoinHandle::join));
        let (due, has_committed) = {
            let mut agenda = self.shared.agenda.lock();
            agenda.due.collection |= agenda.is_collection_put_off;
            (std::mem::take(&mut agenda.due), agenda.has_committed)
        };
        let chores = &self.shared.chores;
        if has_committed
            && (!due.is_empty()
                || chores.is_checkpoint_due(&chores.engine.log.known(), CLOSING_REPLAY_WEIGHT))
        {
            // What fails is due again after the next commit.
            if let Ok(Some(true)) = self.shared.run(&due, CLOSING_REPLAY_WEIGHT) {
                let _ = self.shared.run(&Due { collection: true, ..Due::default() }, CLOSING_REPLAY_WEIGHT);
            }
        }
    }

    /// In a forked child, the thread exists only in name.
    pub fn abandon(&self) {
        std::mem::forget(self.thread.try_lock().and_then(|mut thread| thread.take()));
    }
}

impl Shared {
    fn serve(&self) {
        let engine = &self.chores.engine;
        let (mut agenda, mut collected_at) = (self.agenda.lock(), None::<Instant>);
        let mut looked_at = engine.log.known().time;
        while !agenda.is_closing {
            let mut due = std::mem::take(&mut agenda.due);
            if collected_at.is_some_and(|then| then.elapsed() < IDLE_LOOK) {
                agenda.is_collection_put_off |= std::mem::take(&mut due.collection);
            } else {
                due.collection |= std::mem::take(&mut agenda.is_collection_put_off);
            }
            if due.is_empty() {
                self.wake.wait_for(&mut agenda, IDLE_LOOK);
                let now = engine.now(&engine.log.known());
                agenda.due.collection |= is_later_hour(std::mem::replace(&mut looked_at, now), now);
                continue;
            }
            let outcome =
                parking_lot::MutexGuard::unlocked(&mut agenda, || self.run(&due, RUNNING_REPLAY_WEIGHT));
            let pause = match outcome {
                Ok(Some(more)) => {
                    collected_at = due.collection.then(Instant::now).or(collected_at);
                    agenda.due.collection |= more;
                    continue;
                }
                Ok(None) => {
                    agenda.due.add(due);
                    PAUSE_WHEN_BUSY
                }
                Err(_) => PAUSE_AFTER_FAILURE,
            };
            self.wake.wait_while_for(&mut agenda, |agenda| !agenda.is_closing, pause);
        }
    }

    /// Says whether its own work has made a collection due. Gives `None` if another process is at work.
    fn run(&self, due: &Due, replay_weight: u64) -> Result<Option<bool>> {
        let (chores, log) = (&self.chores, &self.chores.engine.log);
        chores.exclusively(false, || {
            let before = log.known();
            // Collecting comes first, since on a full disk the rest can't succeed without it.
            let collected = due.collection.then(|| collect(&chores.engine, false));
            // One table's damaged file mustn't keep the others, or the checkpoint, from being looked after.
            let go_on = || !self.agenda.lock().is_closing;
            let compacted: Vec<_> =
                due.tables.iter().map(|table| chores.compact(*table, Effort::Due, go_on)).collect();
            if chores.is_checkpoint_due(&log.known(), replay_weight) {
                chores.checkpoint()?;
            }
            compacted.into_iter().try_for_each(|compacted| compacted.map(drop))?;
            collected.transpose()?;
            let after = log.known();
            Ok(!due.tables.is_empty() && is_collection_due(&before, &after, due.tables.iter().copied()))
        })
    }
}
