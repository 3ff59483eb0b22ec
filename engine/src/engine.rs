//! What a database's clones, snapshots and maintenance thread all share.

use std::sync::{Arc, OnceLock};

use firndb_format::{PartitionId, Timestamp};
use parking_lot::Mutex;

use crate::defaults::Evaluator;
use crate::log::Log;
use crate::partitions::{Drafts, Store};
use crate::retention::{OwnLease, Ticket};
use crate::state::State;
use crate::storage::Folder;
use crate::{Error, Options, Result, clock, layout};

pub(crate) struct Engine {
    pub folder: Folder,
    pub options: Options,
    pub log: Log,
    pub store: Arc<Store>,
    pub lease: OwnLease,
    pub evaluator: OnceLock<Evaluator>,
    process: u32,
}

impl Engine {
    pub fn open(folder: Folder, options: Options) -> Result<Arc<Self>> {
        let log = Log::open(&folder, &options)?;
        folder.anchor(layout::IDENTITY)?;
        let store = Arc::new(Store::new(
            folder.clone(),
            log.identity.database,
            log.identity.bucket.as_deref(),
            &options,
        ));
        let lease = OwnLease::new(folder.clone())?;
        Ok(Arc::new(Self {
            folder,
            options,
            log,
            store,
            lease,
            evaluator: OnceLock::new(),
            process: std::process::id(),
        }))
    }

    /// Whether this is a forked copy, which shares its parent's locks and has none of its threads.
    pub fn is_forked(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn refuse_fork(&self) -> Result<()> {
        if self.is_forked() {
            return Err(Error::invalid("This handle was opened before a fork: open the database again"));
        }
        Ok(())
    }

    /// The time by which retention is judged. A clock that steps back changes nothing.
    pub fn now(&self, state: &State) -> Timestamp {
        clock::timestamp(self.options.clock.now()).max(state.time)
    }

    /// Pins the latest state.
    pub fn pin(self: &Arc<Self>) -> Result<Arc<Pin>> {
        self.refuse_fork()?;
        let ticket = self.lease.hold(|| self.log.known().sequence);
        let state = self.log.refresh().inspect_err(|_| self.lease.release(&ticket))?;
        self.lease.narrow(&ticket, state.sequence);
        self.store.close_expired(&state);
        Ok(Arc::new(Pin {
            engine: Arc::clone(self),
            now: self.now(&state),
            state,
            ticket,
            drafts: Mutex::default(),
        }))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if !self.is_forked() {
            self.lease.end();
        }
    }
}

/// A committed state whose files stay on disk while this lives.
pub(crate) struct Pin {
    pub engine: Arc<Engine>,
    pub state: Arc<State>,
    /// When it was pinned. What could be read then can be read for as long as it lives.
    pub now: Timestamp,
    ticket: Ticket,
    /// Files written on top of the state, which go with the pin unless a commit claims them.
    drafts: Mutex<Vec<PartitionId>>,
}

impl Drafts for Pin {
    fn store(&self) -> &Store {
        &self.engine.store
    }

    fn inline_id(&self) -> Result<PartitionId> {
        Ok(self.engine.lease.next_partition())
    }

    fn file_id(&self) -> Result<PartitionId> {
        self.engine.lease.require_published()?;
        let id = self.engine.lease.next_partition();
        self.drafts.lock().push(id);
        Ok(id)
    }
}

impl Pin {
    /// Fails unless the state's files have been safe from the collector all along, so that a commit may name them.
    pub fn require_lease(&self) -> Result<()> {
        self.ticket.published.clone()
    }

    /// What the handle's lease would say without this pin.
    pub fn lease_of_others(&self) -> firndb_format::log::Lease {
        self.engine.lease.without(&self.ticket)
    }

    pub fn has_drafts(&self) -> bool {
        !self.drafts.lock().is_empty()
    }

    /// Hands over to the collector the files that a commit names, or may name.
    pub fn keep_drafts(&self, is_named: impl Fn(PartitionId) -> bool) {
        self.drafts.lock().retain(|id| !is_named(*id));
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if self.engine.is_forked() {
            return;
        }
        // What can't be removed now is an orphan, which the collector will take.
        let _ = self.engine.store.discard(self.drafts.get_mut());
        self.engine.lease.release(&self.ticket);
    }
}
