//! A committed state that the collector leaves alone while it is in use.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use firndb_format::{ColumnId, ObjectId, PartitionId, Timestamp};
use parking_lot::Mutex;

use super::Engine;
use super::lease::Ticket;
use crate::Result;
use crate::partitions::{PartitionOwner, Store};
use crate::state::State;

/// A committed state whose files stay on disk while this lives.
pub(crate) struct Pin {
    pub engine: Arc<Engine>,
    pub state: Arc<State>,
    /// When the state was pinned. What was retained then stays readable for as long as the pin lives.
    pub now: Timestamp,
    ticket: Ticket,
    /// The partition files that were written under this pin. Dropping the pin removes those that no commit names.
    uncommitted: Mutex<Vec<PartitionId>>,
    pub reserved_numbers: Mutex<ReservedNumbers>,
}

/// For each identity column, how often a transaction has drawn from it, and the numbers that it has reserved and not used.
type ReservedNumbers = BTreeMap<(ObjectId, ColumnId), (u64, Range<u64>)>;

impl PartitionOwner for Pin {
    fn store(&self) -> &Store {
        &self.engine.store
    }

    fn inline_id(&self) -> Result<PartitionId> {
        Ok(self.engine.lease.next_partition())
    }

    fn file_id(&self) -> Result<PartitionId> {
        self.engine.lease.require_published()?;
        let id = self.engine.lease.next_partition();
        self.uncommitted.lock().push(id);
        Ok(id)
    }
}

impl Pin {
    pub(super) fn latest(engine: &Arc<Engine>) -> Result<Self> {
        let ticket = engine.lease.hold(|| engine.log.known().sequence);
        let state = match engine.log.refresh() {
            Ok(state) => state,
            Err(error) => {
                engine.lease.release(&ticket);
                return Err(error);
            }
        };
        engine.lease.narrow(&ticket, state.sequence);
        engine.store.close_expired(&state);
        Ok(Self {
            engine: Arc::clone(engine),
            now: engine.now(&state),
            state,
            ticket,
            uncommitted: Mutex::default(),
            reserved_numbers: Mutex::default(),
        })
    }

    /// Fails unless the state's files have been safe from the collector all along, so that a commit may name them.
    pub fn require_lease(&self) -> Result<()> {
        self.ticket.published.clone()
    }

    /// What the handle's lease would say without this pin.
    pub fn lease_of_others(&self) -> firndb_format::log::Lease {
        self.engine.lease.without(&self.ticket)
    }

    pub fn has_uncommitted_files(&self) -> bool {
        !self.uncommitted.lock().is_empty()
    }

    /// Keeps the files that a commit names, or may name, from being removed with the pin. From then on they are the
    /// collector's to remove.
    pub fn keep_files(&self, is_named: impl Fn(PartitionId) -> bool) {
        self.uncommitted.lock().retain(|id| !is_named(*id));
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if self.engine.is_forked() {
            return;
        }
        // A file that can't be removed now is an orphan, which the collector will remove later.
        let _ = self.engine.store.discard(self.uncommitted.get_mut());
        self.engine.lease.release(&self.ticket);
    }
}
