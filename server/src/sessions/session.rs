//! What the requests of one session share with its thread.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, TrySendError};
use std::time::{Duration, Instant};

use firndb::code;
use firndb_sql::Canceller;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::transfers::Tickets;
use crate::fault::{Fault, Result};
use crate::queries::{Queries, Query};
use crate::secrets::Digest;

pub(super) const MOST_WAITING: usize = 64;
/// A driver repeats a request only while it waits for the reply, so long before it has made this many more.
const REMEMBERED_REQUESTS: usize = 10_000;

/// The body of a request to run SQL.
pub(crate) struct Order {
    pub body: Value,
    /// The scheme and the host by which the client reached the server.
    pub origin: String,
    /// The body's share of the memory for requests.
    pub _memory: Option<OwnedSemaphorePermit>,
}

pub(super) type Job = (Arc<Query>, Order);

pub(super) struct Running {
    pub query: Arc<Query>,
    pub start: Instant,
    pub timeout: Option<Duration>,
}

struct Inbox {
    /// It is gone once the session has ended.
    sender: Option<SyncSender<Job>>,
    /// The query of each request.
    requests: HashMap<Digest, String>,
    oldest_first: VecDeque<Digest>,
}

pub(crate) struct Session {
    pub id: u64,
    pub tickets: Tickets,
    pub(super) last_request: Mutex<Instant>,
    pub(super) running: Mutex<Option<Running>>,
    canceller: Canceller,
    inbox: Mutex<Inbox>,
}

impl Session {
    pub(super) fn new(id: u64, canceller: Canceller, sender: SyncSender<Job>) -> Self {
        let inbox = Inbox { sender: Some(sender), requests: HashMap::new(), oldest_first: VecDeque::new() };
        let (last_request, inbox) = (Mutex::new(Instant::now()), Mutex::new(inbox));
        Self { id, tickets: Tickets::default(), last_request, running: Mutex::default(), canceller, inbox }
    }

    pub fn touch(&self) {
        *self.last_request.lock() = Instant::now();
    }

    /// Queues a query, unless this request has been made before. Then it gives that request's query.
    pub fn submit(&self, queries: &Queries, request: Option<&str>, order: Order) -> Result<Arc<Query>> {
        let (mut inbox, request) = (self.inbox.lock(), request.map(Digest::of));
        if let Some(id) = request.and_then(|request| inbox.requests.get(&request)) {
            let message = "This request has run already, and its result is no longer kept.";
            return queries.find(id).ok_or_else(|| Fault::new(code::UNKNOWN_STATEMENT, message));
        }
        let sender = inbox.sender.as_ref().ok_or_else(Fault::no_session)?;
        let query = queries.start((order.body["asyncExec"] != true).then_some(self.id))?;
        if let Err(refusal) = sender.try_send((Arc::clone(&query), order)) {
            let fault = match refusal {
                TrySendError::Full(_) => {
                    Fault::limit(format!("The session has {MOST_WAITING} queries waiting. Let some finish."))
                }
                TrySendError::Disconnected(_) => Fault::no_session(),
            };
            queries.finish(&query, Err(fault.clone()));
            return Err(fault);
        }
        if let Some(request) = request {
            inbox.requests.insert(request, query.id.clone());
            inbox.oldest_first.push_back(request);
            if inbox.oldest_first.len() > REMEMBERED_REQUESTS {
                inbox.oldest_first.pop_front().map(|oldest| inbox.requests.remove(&oldest));
            }
        }
        Ok(query)
    }

    pub fn query_of(&self, request: &str) -> Option<String> {
        self.inbox.lock().requests.get(&Digest::of(request)).cloned()
    }

    /// Has the thread cancel what is left, roll back and leave.
    pub fn end(&self) {
        self.inbox.lock().sender = None;
        self.enforce();
    }

    pub(super) fn has_ended(&self) -> bool {
        self.inbox.lock().sender.is_none()
    }

    /// Interrupts the running query if it must stop. A statement that is only starting misses that, so this is repeated.
    pub(super) fn enforce(&self) {
        let has_ended = self.has_ended();
        if let Some(Running { query, start, timeout }) = &*self.running.lock() {
            if let Some(timeout) = timeout.filter(|timeout| start.elapsed() > *timeout) {
                let message = format!("The statement reached its timeout of {} seconds.", timeout.as_secs());
                _ = query.stop.set(Fault::new(code::TIMEOUT, message));
            } else if has_ended {
                query.cancel();
            }
            if query.stop.get().is_some() {
                self.canceller.cancel();
            }
        }
    }
}
