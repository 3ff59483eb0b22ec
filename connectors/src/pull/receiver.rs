//! The thread that reads the slot, so that the server goes on sending, and hears from us, while a commit is under way.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bytes::Bytes;
use firndb::layer::definitions::Pull;
use firndb::{Error, Result};
use parking_lot::{Condvar, Mutex};
use pg_walstream::{CancellationToken, PgReplicationConnection, ReplicationError};

use super::slot::replication_failure;
use crate::postgres::identifier;

/// The thread stops reading while this much waits to be taken.
const INBOX_BYTES: usize = 16 << 20;
const TICK: Duration = Duration::from_millis(20);
/// The server hears from us this often, well within any sensible `wal_sender_timeout`.
const STATUS_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Inbox {
    messages: Vec<Bytes>,
    bytes: usize,
    failure: Option<ReplicationError>,
    acknowledged: u64,
    is_closed: bool,
}

#[derive(Default)]
struct Shared {
    inbox: Mutex<Inbox>,
    changed: Condvar,
}

pub(super) struct Receiver {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Receiver {
    /// Asks for the transactions that commit at or after `position`.
    pub fn start(mut connection: PgReplicationConnection, pull: &Pull, position: u64) -> Result<Self> {
        let options = [("proto_version", "1"), ("publication_names", &identifier(&pull.publication))];
        connection.start_replication(&pull.slot, position, &options).map_err(replication_failure)?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(Error::external)?;
        let shared = Arc::new(Shared::default());
        shared.inbox.lock().acknowledged = position;
        let theirs = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("firn-pull".to_owned()).spawn(move || {
            if let Err(failure) = runtime.block_on(receive(&mut connection, &theirs)) {
                theirs.inbox.lock().failure = Some(failure);
                theirs.changed.notify_all();
            }
        });
        Ok(Self { shared, thread: Some(thread.map_err(Error::external)?) })
    }

    /// The messages that have come. It waits a moment if there are none.
    pub fn take(&self) -> Result<Vec<Bytes>> {
        let mut inbox = self.shared.inbox.lock();
        if inbox.messages.is_empty() {
            if let Some(failure) = inbox.failure.take() {
                return Err(replication_failure(failure));
            }
            self.shared.changed.wait_for(&mut inbox, TICK);
        }
        inbox.bytes = 0;
        self.shared.changed.notify_all();
        Ok(std::mem::take(&mut inbox.messages))
    }

    /// Lets the server forget its log up to here, which must be durable in Firn.
    pub fn acknowledge(&self, position: u64) {
        self.shared.inbox.lock().acknowledged = position;
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.shared.inbox.lock().is_closed = true;
        self.shared.changed.notify_all();
        if let Some(thread) = self.thread.take() {
            // A panic there has been printed, and the caller already has a result.
            thread.join().ok();
        }
    }
}

async fn receive(connection: &mut PgReplicationConnection, shared: &Shared) -> Result<(), ReplicationError> {
    let (never, mut sent, mut sent_at) = (CancellationToken::new(), 0, Instant::now());
    loop {
        let (position, is_closed, is_full) = {
            let mut inbox = shared.inbox.lock();
            if inbox.bytes >= INBOX_BYTES && !inbox.is_closed {
                shared.changed.wait_for(&mut inbox, TICK);
            }
            (inbox.acknowledged, inbox.is_closed, inbox.bytes >= INBOX_BYTES)
        };
        if position != sent || sent_at.elapsed() >= STATUS_INTERVAL {
            // The reply says how far the server has read, even if none of that was for us.
            connection.send_standby_status_update(position, position, position, !is_closed).await?;
            (sent, sent_at) = (position, Instant::now());
        }
        if is_closed {
            return Ok(());
        }
        if is_full {
            continue;
        }
        // Giving up on this loses nothing: outside a runtime the connection has a thread of its own, and we only wait for its queue.
        let reading = async {
            loop {
                let message = connection.get_copy_data_async(&never).await?;
                let mut inbox = shared.inbox.lock();
                inbox.bytes += message.len() + size_of::<Bytes>();
                inbox.messages.push(message);
                if inbox.bytes >= INBOX_BYTES / 64 {
                    shared.changed.notify_all();
                }
                if inbox.bytes >= INBOX_BYTES {
                    return Ok::<_, ReplicationError>(());
                }
            }
        };
        tokio::time::timeout(TICK, reading).await.unwrap_or(Ok(()))?;
    }
}
