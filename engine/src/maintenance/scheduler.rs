//! When maintenance runs, and on which thread.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use firndb_format::ObjectId;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::failures::{Task, failed_tasks};
use super::plan::{Effort, may_be_due, slows_opening};
use super::{CLOSING_REPLAY_WEIGHT, Compaction, RUNNING_REPLAY_WEIGHT, Tasks};
use crate::engine::Engine;
use crate::retention::{collect, is_collection_due, is_later_hour};
use crate::state::{State, Table};
use crate::storage::{Locked, layout, try_lock};
use crate::{Collection, Error, MaintenanceFailure, Notice, Result, cancellable};

/// How long to wait before trying again when another process holds the maintenance lock.
const PAUSE_WHEN_BUSY: Duration = Duration::from_millis(20);
/// A task that failed is tried again after a pause, which doubles from the first of these to the second.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(600)];
/// How often an idle handle looks at the clock, and how soon one collection may follow another.
const IDLE_LOOK: Duration = Duration::from_secs(1);

pub(crate) struct Maintainer {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    tasks: Tasks,
    queue: Mutex<Queue>,
    wake: Condvar,
}

#[derive(Default)]
struct Queue {
    due: BTreeSet<Task>,
    /// Tasks that are due, and wait for a pause to end.
    put_off: BTreeSet<Task>,
    has_committed: bool,
    is_closing: bool,
}

/// What came of an attempt at the tasks that were due.
#[derive(Default)]
struct Attempt {
    /// The tasks that have yet to succeed.
    unfinished: BTreeSet<Task>,
    /// Whether another process had the lock, so that nothing was tried.
    was_busy: bool,
    /// Whether the work has set files free.
    makes_collection_due: bool,
}

impl Maintainer {
    pub fn new(engine: Arc<Engine>) -> Self {
        let shared = Shared { tasks: Tasks::new(engine), queue: Mutex::default(), wake: Condvar::new() };
        Self { shared: Arc::new(shared), thread: Mutex::default() }
    }

    /// Notes what a commit that changed these objects has made due.
    pub fn after_commit(&self, before: &State, after: &State, changed: &[ObjectId]) {
        let tasks = &self.shared.tasks;
        if !tasks.engine.options.background {
            return;
        }
        let is_due = |id: &ObjectId| {
            let Some(table) = after.catalog.get(*id).and_then(|object| Table::of(object, after).ok()) else {
                return false;
            };
            may_be_due(
                before.rows(*id).map(Arc::as_ref),
                &table.rows,
                table.definition.clustering().is_some(),
            )
        };
        let mut due: Vec<_> = changed.iter().copied().filter(is_due).map(Task::Compaction).collect();
        if is_collection_due(before, after, changed.iter().copied()) {
            due.push(Task::Collection);
        }
        if tasks.is_checkpoint_due(after, RUNNING_REPLAY_WEIGHT) {
            due.push(Task::Checkpoint);
        }
        let mut queue = self.shared.queue.lock();
        // The first commit starts the thread even if nothing is due, because retention also ends as time passes.
        if std::mem::replace(&mut queue.has_committed, true) && due.is_empty() {
            return;
        }
        if queue.due.is_empty() {
            self.shared.wake.notify_one();
        }
        queue.due.extend(due);
        let mut thread = self.thread.lock();
        if thread.is_none() {
            // Closing cancels this thread's waits for locks. The closing thread then does the work itself, where the
            // user can interrupt it.
            let (shared, watched) = (Arc::clone(&self.shared), Arc::clone(&self.shared));
            let serve = move || cancellable(move || watched.queue.lock().is_closing, || shared.serve());
            // If no thread can be started, the work is done when the handle closes.
            *thread = std::thread::Builder::new().name("firn-maintain".to_owned()).spawn(serve).ok();
        }
    }

    pub fn run_all(&self) -> Result<()> {
        let tasks = &self.shared.tasks;
        let (locked, log) = (tasks.lock()?, &tasks.engine.log);
        for (table, _) in log.refresh()?.tables() {
            tasks.noted(&locked, Task::Compaction(table), tasks.compact(table, Effort::Full, || true))?;
        }
        let saved = if tasks.is_checkpoint_due(&log.known(), 0) { tasks.checkpoint() } else { Ok(()) };
        tasks.noted(&locked, Task::Checkpoint, saved)?;
        tasks.noted(&locked, Task::Collection, collect(&tasks.engine, false)).map(drop)
    }

    pub fn optimize(&self, table: ObjectId) -> Result<Compaction> {
        let tasks = &self.shared.tasks;
        let locked = tasks.lock()?;
        tasks.noted(&locked, Task::Compaction(table), tasks.compact(table, Effort::Full, || true))
    }

    pub fn vacuum(&self) -> Result<Collection> {
        let tasks = &self.shared.tasks;
        let locked = tasks.lock()?;
        tasks.noted(&locked, Task::Collection, collect(&tasks.engine, false))
    }

    pub fn failure(&self) -> Option<MaintenanceFailure> {
        self.shared.tasks.failures.latest(&self.shared.tasks.engine)
    }

    pub fn own_failure(&self) -> Result<()> {
        self.shared.tasks.engine.refuse_fork()?;
        self.shared.tasks.failures.check_own(&self.shared.tasks.engine)
    }

    /// Stops the thread, and does what is still due. A second call does nothing.
    pub fn finish(&self) {
        self.shared.queue.lock().is_closing = true;
        self.shared.wake.notify_one();
        let thread = self.thread.lock().take();
        if let Some(thread) = thread {
            let _ = thread.join();
        }
        let closing = Queue { is_closing: true, ..Queue::default() };
        let Queue { mut due, put_off, has_committed, .. } =
            std::mem::replace(&mut *self.shared.queue.lock(), closing);
        let tasks = &self.shared.tasks;
        due.extend(put_off);
        if has_committed {
            let state = tasks.engine.log.known();
            let slow = state
                .tables()
                .filter(|(id, rows)| slows_opening(rows) && state.catalog.get_live(*id).is_some());
            due.extend(slow.map(|(table, _)| Task::Compaction(table)));
            due.extend(tasks.is_checkpoint_due(&state, CLOSING_REPLAY_WEIGHT).then_some(Task::Checkpoint));
        }
        // A folder that was moved or replaced is no longer this handle's to look after.
        if !due.is_empty()
            && tasks.engine.folder.check_in_place().is_ok()
            && self.shared.attempt(due, &BTreeSet::new(), Effort::Closing).makes_collection_due
        {
            self.shared.attempt([Task::Collection].into(), &BTreeSet::new(), Effort::Closing);
        }
    }

    /// Forgets the thread without joining it, in a forked child, where it doesn't exist.
    pub fn abandon(&self) {
        std::mem::forget(self.thread.try_lock().and_then(|mut thread| thread.take()));
    }
}

impl Shared {
    fn serve(&self) {
        let engine = &self.tasks.engine;
        let (mut queue, mut looked_at) = (self.queue.lock(), engine.log.known().time);
        let (mut next_collection, mut next_retry) = (Instant::now(), Instant::now());
        let (mut failed, mut retry_pause) = (BTreeSet::new(), RETRY_PAUSES[0]);
        while !queue.is_closing {
            // A task that keeps failing waits, and the others go on.
            let now = Instant::now();
            let mut pausing = if now < next_retry { failed.clone() } else { BTreeSet::new() };
            if now < next_collection {
                pausing.insert(Task::Collection);
            }
            let all = &std::mem::take(&mut queue.due) | &queue.put_off;
            let due = &all - &pausing;
            queue.put_off = &all & &pausing;
            // A folder that was moved away is not this handle's to look after, unless it comes back.
            if due.is_empty() || engine.folder.check_in_place().is_err() {
                queue.put_off = all;
                self.wake.wait_for(&mut queue, IDLE_LOOK);
                let now = engine.now(&engine.log.known());
                if is_later_hour(std::mem::replace(&mut looked_at, now), now) {
                    queue.due.insert(Task::Collection);
                }
                continue;
            }
            let attempt =
                MutexGuard::unlocked(&mut queue, || self.attempt(due.clone(), &pausing, Effort::Due));
            queue.due.extend(&attempt.unfinished);
            if attempt.was_busy {
                self.wake.wait_while_for(&mut queue, |queue| !queue.is_closing, PAUSE_WHEN_BUSY);
                continue;
            }
            if due.contains(&Task::Collection) {
                next_collection = Instant::now() + IDLE_LOOK;
            }
            if attempt.makes_collection_due {
                queue.due.insert(Task::Collection);
            }
            failed = &(&failed - &due) | &attempt.unfinished;
            if !attempt.unfinished.is_empty() {
                next_retry = Instant::now() + retry_pause;
                retry_pause = RETRY_PAUSES[1].min(retry_pause * 2);
            } else if failed.is_empty() {
                retry_pause = RETRY_PAUSES[0];
            }
        }
    }

    /// Runs the tasks that are due, and those that failed in any process unless they are `pausing`.
    fn attempt(&self, mut due: BTreeSet<Task>, pausing: &BTreeSet<Task>, effort: Effort) -> Attempt {
        let (tasks, engine) = (&self.tasks, &self.tasks.engine);
        let locked = match try_lock(&engine.folder, layout::MAINTENANCE_LOCK) {
            Ok(Some(locked)) => locked,
            Ok(None) => return Attempt { unfinished: due, was_busy: true, ..Attempt::default() },
            Err(error) => {
                for task in &due {
                    self.note(None, *task, Some(&error));
                }
                return Attempt { unfinished: due, ..Attempt::default() };
            }
        };
        let failed_before = failed_tasks(&locked);
        due.extend(failed_before.iter().chain([&Task::Checkpoint]).filter(|task| !pausing.contains(task)));
        let (before, mut attempt, mut compacted) = (engine.log.known(), Attempt::default(), Vec::new());
        let is_closing = effort == Effort::Closing;
        let replay_weight = if is_closing { CLOSING_REPLAY_WEIGHT } else { RUNNING_REPLAY_WEIGHT };
        // The last checkpoint may still hold the rows that have left the log since.
        let has_flushed = |table: &ObjectId| {
            let is_slow = |state: &State| state.rows(*table).is_some_and(|rows| slows_opening(rows));
            is_closing && is_slow(&before) && !is_slow(&engine.log.known())
        };
        // Collection comes first, since on a full disk the other tasks can't succeed without it. A failed task doesn't
        // stop the loop: one table's damaged file must not keep the other tables from being compacted, or the
        // checkpoint from being saved.
        for task in due {
            let outcome = match task {
                Task::Collection => collect(engine, false).map(drop),
                Task::Compaction(table) => {
                    compacted.push(table);
                    tasks.compact(table, effort, || !self.queue.lock().is_closing).map(drop)
                }
                Task::Checkpoint if tasks.is_checkpoint_due(&engine.log.known(), replay_weight) => {
                    tasks.checkpoint()
                }
                Task::Checkpoint if failed_before.contains(&task) || compacted.iter().any(has_flushed) => {
                    tasks.checkpoint()
                }
                Task::Checkpoint => Ok(()),
            };
            self.note(Some(&locked), task, outcome.as_ref().err());
            if outcome.is_err() {
                attempt.unfinished.insert(task);
            }
        }
        attempt.makes_collection_due =
            !compacted.is_empty() && is_collection_due(&before, &engine.log.known(), compacted.into_iter());
        attempt
    }

    /// Notes the outcome of a task that no call waits for, so that the user hears of a failure.
    fn note(&self, locked: Option<&Locked>, task: Task, error: Option<&Error>) {
        let engine = &self.tasks.engine;
        if let Some(failure) = self.tasks.failures.note(engine, locked, task, error) {
            engine.options.listener.tell(&Notice::MaintenanceFailed(failure));
        }
    }
}
