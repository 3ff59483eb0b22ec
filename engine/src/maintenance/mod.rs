//! The work that commits put off: moving rows out of the log, compaction, checkpoints and collection.
//!
//! A commit only notes what is due. A thread of the handle that made it does the work, one process at a time,
//! and finishes before the handle closes, so that a folder used only by short commands is kept up too.

mod compaction;
mod plan;
mod scheduler;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use firndb_format::ObjectId;
use parking_lot::Mutex;

use crate::engine::Engine;
use crate::state::State;
use crate::storage::{Access, OpenFile};
use crate::{Result, layout};
pub use compaction::Compaction;
use plan::Effort;
pub(crate) use scheduler::Maintainer;

/// How much log a handle leaves for the next one to replay: while it runs, and when it closes.
const RUNNING_REPLAY_WEIGHT: u64 = 256 << 10;
const CLOSING_REPLAY_WEIGHT: u64 = 64 << 10;

/// A compaction may run this many rounds on what was written since it began. With no bound, a steady writer would
/// keep it going for ever.
const SPARE_ROUNDS: u32 = 8;

/// The tasks themselves, for whichever thread runs them.
struct Chores {
    engine: Arc<Engine>,
    /// The folder's maintenance lock, opened on first use.
    lock: Mutex<Option<OpenFile>>,
    /// The replay weight of the last state that is known to be saved, and that state's commit.
    saved_weight: AtomicU64,
    saved_sequence: AtomicU64,
}

impl Chores {
    fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            lock: Mutex::default(),
            saved_weight: AtomicU64::new(0),
            saved_sequence: AtomicU64::new(0),
        }
    }

    /// Runs `work` under the maintenance lock. If another process has that and `wait` is false, gives `None`.
    fn exclusively<T>(&self, wait: bool, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        self.engine.refuse_fork()?;
        self.engine.log.refuse_read_only()?;
        let mut slot = self.lock.lock();
        let lock = slot
            .take()
            .map_or_else(|| self.engine.folder.open(layout::MAINTENANCE_LOCK, Access::Create), Ok)?;
        let is_held = if wait { lock.lock().map(|()| true) } else { lock.try_lock() }?;
        let outcome = is_held.then(work).transpose();
        if is_held {
            lock.unlock()?;
        }
        *slot = Some(lock);
        outcome
    }

    /// Runs `work` under the maintenance lock, once that is free.
    fn patiently<T: Default>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.exclusively(true, work).map(Option::unwrap_or_default)
    }

    /// Compacts a table until nothing more is worth it, or `go_on` says to stop.
    fn compact(&self, table: ObjectId, effort: Effort, go_on: impl Fn() -> bool) -> Result<Compaction> {
        let (mut total, mut spare_rounds) = (Compaction::default(), SPARE_ROUNDS);
        let start = self.engine.log.refresh()?;
        while let Some(round) = compaction::compact(&self.engine, table, effort)? {
            round.add_to(&mut total);
            spare_rounds -= u32::from(!start.rows(table).is_some_and(|rows| round.took_from(rows)));
            if spare_rounds == 0 || !go_on() {
                break;
            }
        }
        Ok(total)
    }

    /// A large state is saved less often, so that checkpoints never cost more than the commits between them.
    fn is_checkpoint_due(&self, state: &State, weight: u64) -> bool {
        // A handle that fell far behind starts again from a later checkpoint, and counts from there.
        let is_ours = self.saved_sequence.load(Relaxed) > state.base_sequence.0;
        let unsaved =
            state.replay_weight.saturating_sub(if is_ours { self.saved_weight.load(Relaxed) } else { 0 });
        unsaved >= weight.max(self.engine.log.checkpoints.last_bytes()).max(1)
    }

    fn checkpoint(&self) -> Result<()> {
        let pin = self.engine.pin()?;
        let (state, checkpoints) = (&pin.state, &self.engine.log.checkpoints);
        // Every process sees the same log grow. Whichever comes second finds the work done.
        let known = self.saved_sequence.load(Relaxed).max(state.base_sequence.0);
        let other = checkpoints.hint()?.map(|name| name.sequence.0).filter(|other| *other > known);
        if other.is_none_or(|other| other - known < state.sequence.0.saturating_sub(other)) {
            checkpoints.save(state)?;
        }
        self.saved_weight.store(state.replay_weight, Relaxed);
        self.saved_sequence.store(state.sequence.0, Relaxed);
        Ok(())
    }
}
