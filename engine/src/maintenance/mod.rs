//! The work that commits leave for later: moving rows out of the log, compaction, checkpoints and collection.
//!
//! A commit only notes what is due. A thread of the handle that made it does the work, one process at a time,
//! and finishes before the handle closes, so that a folder used only by short commands is kept up too.

mod clustering;
mod compaction;
mod failures;
mod handle;
mod plan;
mod scheduler;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use firndb_format::ObjectId;

pub use compaction::Compaction;
pub(crate) use handle::Handle;

use crate::Result;
use crate::engine::Engine;
use crate::state::State;
use crate::storage::{LockWait, Locked, layout};
use failures::{Failures, Task};
use plan::Effort;

/// How much log a handle leaves for the next one to replay: while it runs, and when it closes.
const RUNNING_REPLAY_WEIGHT: u64 = 256 << 10;
const CLOSING_REPLAY_WEIGHT: u64 = 64 << 10;

/// A compaction may run this many rounds on what was written since it began. With no bound, a steady writer would
/// keep it going for ever.
const SPARE_ROUNDS: u32 = 8;

/// The tasks themselves, for whichever thread runs them.
struct Tasks {
    engine: Arc<Engine>,
    failures: Failures,
    /// The replay weight of the last state that is known to be saved, and that state's commit.
    saved_weight: AtomicU64,
    saved_sequence: AtomicU64,
}

impl Tasks {
    fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            failures: Failures::default(),
            saved_weight: AtomicU64::new(0),
            saved_sequence: AtomicU64::new(0),
        }
    }

    /// Waits for the maintenance lock.
    fn lock(&self) -> Result<Locked> {
        let Engine { folder, options, log, .. } = &*self.engine;
        self.engine.refuse_fork()?;
        log.refuse_read_only()?;
        LockWait::new(folder, layout::MAINTENANCE_LOCK, &options.listener).lock()
    }

    /// Notes the outcome of a task that the user asked for, and passes it on.
    fn noted<T>(&self, locked: &Locked, task: Task, outcome: Result<T>) -> Result<T> {
        self.failures.note(&self.engine, Some(locked), task, outcome.as_ref().err());
        outcome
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

    /// Whether enough log has been written since the last checkpoint. A large state is saved less often, so that
    /// checkpoints never cost more than the commits between them.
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
        // All processes find a checkpoint due at about the same time. This one is skipped if another process has just
        // saved one.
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
