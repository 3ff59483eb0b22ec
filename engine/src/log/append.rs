//! Writing commits.
//!
//! Threads queue their proposals. One of them leads: it takes the folder's write lock, catches up, settles
//! each proposal against the state that the ones before it left, and writes and syncs them all at once.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, TryRecvError, sync_channel};
use std::time::{Duration, Instant};

use firndb_format::log::{
    Address, Commit, Edit, HEADER_BYTES, Link, Payload, SEGMENT_HEADER_BYTES, SegmentId,
};
use firndb_format::{RowId, SegmentNumber, Sequence, Timestamp, TransactionId};
use parking_lot::{Mutex, MutexGuard};

use super::recovery::Unmarked;
use super::scanner::Record;
use super::segment::{self, Segment};
use super::{Log, Tail};
use crate::parallel::StayOnThread;
use crate::state::State;
use crate::storage::OpenFile;
use crate::{Error, ErrorKind, Result, clock};

/// The end of each segment is kept for the collector, which must log before it can free a full disk.
const RESERVE_BYTES: u64 = 8 << 10;

/// A leader waits for others as long as a sync takes, and no longer than this.
const LONGEST_GATHERING: Duration = Duration::from_micros(500);

/// The place that a proposal's commit will have.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub sequence: Sequence,
}

/// What a proposal comes to, once it has seen the latest state. With no edits, nothing is written.
#[derive(Default)]
pub(crate) struct Proposed {
    pub edits: Vec<Edit>,
    pub transaction: TransactionId,
    pub new_row_ids: u64,
    pub may_use_reserve: bool,
}

type Proposal = Box<dyn FnOnce(&State, Slot) -> Result<Proposed> + Send>;
type Reply = SyncSender<Result<Arc<State>>>;

#[derive(Default)]
pub(super) struct Queue {
    waiting: Vec<(Proposal, Reply)>,
    has_leader: bool,
    /// How many threads took part in the last group, or came while it was written.
    crowd: usize,
}

pub(super) struct Writer {
    lock: Arc<OpenFile>,
    /// After a power cut, blocks of a torn write may lie beyond zeros.
    pub may_have_leftovers: bool,
    /// The write or sync that failed. Nothing can be built on the log until it is opened again.
    failure: Option<Error>,
    last_sync: Duration,
}

/// The folder's write lock, held.
pub(super) struct Locked(Arc<OpenFile>);

impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Writer {
    pub fn new(lock: OpenFile) -> Self {
        Self { lock: Arc::new(lock), may_have_leftovers: false, failure: None, last_sync: Duration::ZERO }
    }

    pub fn try_lock(&mut self) -> Result<Option<Locked>> {
        Ok((self.failure.is_none() && self.lock.try_lock()?).then(|| Locked(Arc::clone(&self.lock))))
    }

    fn lock(&mut self) -> Result<Locked> {
        if let Some(failure) = &self.failure {
            let message = format!("The log failed earlier ({failure}). Open the database again to write.");
            return Err(Error::new(ErrorKind::Io, message));
        }
        self.lock.lock().map(|()| Locked(Arc::clone(&self.lock)))
    }

    /// A failed sync is never retried: the system may report success for pages that it has dropped.
    fn write_durably(&mut self, segment: &Segment, bytes: &[u8], offset: u64) -> Result<()> {
        let start = Instant::now();
        let written = segment.file.write_at(bytes, offset).and_then(|()| segment.file.sync());
        self.last_sync = start.elapsed();
        written.inspect_err(|failure| self.failure = Some(failure.clone()))
    }
}

/// Hands the lead on, also if a proposal panics.
struct Leading<'a>(&'a Log);

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        self.0.queue.lock().has_leader = false;
        self.0.turn.notify_all();
    }
}

impl Log {
    pub fn refuse_read_only(&self) -> Result<()> {
        self.writer().map(drop)
    }

    fn writer(&self) -> Result<&Mutex<Writer>> {
        self.writer.as_ref().ok_or_else(|| Error::invalid("The database was opened read-only"))
    }

    /// Commits what `proposal` makes of the latest state, and gives the state just after it.
    pub fn commit(
        &self,
        proposal: impl FnOnce(&State, Slot) -> Result<Proposed> + Send + 'static,
    ) -> Result<Arc<State>> {
        let writer = self.writer()?;
        let (reply, outcome) = sync_channel(1);
        let mut queue = self.queue.lock();
        queue.waiting.push((Box::new(proposal), reply));
        loop {
            match outcome.try_recv() {
                Ok(outcome) => return outcome,
                Err(TryRecvError::Disconnected) => {
                    return Err(unknown("The thread writing the log panicked"));
                }
                Err(TryRecvError::Empty) if queue.has_leader => self.turn.wait(&mut queue),
                Err(TryRecvError::Empty) => {
                    queue.has_leader = true;
                    MutexGuard::unlocked(&mut queue, || {
                        let _leading = (Leading(self), StayOnThread::new());
                        self.lead(&mut writer.lock());
                    });
                }
            }
        }
    }

    fn lead(&self, writer: &mut Writer) {
        let arrivals = || std::mem::take(&mut self.queue.lock().waiting);
        let (crowd, patience) = (self.queue.lock().crowd, writer.last_sync.min(LONGEST_GATHERING));
        let mut group = match Group::begin(self, writer) {
            Ok(group) => group,
            Err(error) => {
                return arrivals().into_iter().for_each(|(_, reply)| drop(reply.send(Err(error.clone()))));
            }
        };
        // The threads of the last group are likely on their way back. Without them, two groups would take turns.
        let (start, mut members) = (Instant::now(), 0);
        loop {
            let arrived = arrivals();
            members += arrived.len();
            arrived.into_iter().for_each(|(proposal, reply)| group.add(proposal, reply));
            if members >= crowd || start.elapsed() >= patience {
                break;
            }
            std::thread::yield_now();
        }
        group.flush();
        let mut queue = self.queue.lock();
        queue.crowd = members + queue.waiting.len();
    }
}

fn unknown(cause: impl std::fmt::Display) -> Error {
    let message = format!("{cause}. The commit may or may not stand: open the database again and look.");
    Error::new(ErrorKind::OutcomeUnknown, message)
}

/// Commits that will share one sync.
struct Group<'a> {
    log: &'a Log,
    writer: &'a mut Writer,
    /// Where the buffered records will go.
    segment: Arc<Segment>,
    offset: u64,
    buffer: Vec<u8>,
    durable: Sequence,
    /// The state after the buffered records.
    state: Arc<State>,
    replies: Vec<(Reply, Arc<State>)>,
    _locked: Locked,
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        self.log.tail.lock().leading = false;
    }
}

impl<'a> Group<'a> {
    fn begin(log: &'a Log, writer: &'a mut Writer) -> Result<Self> {
        let locked = writer.lock()?;
        let mut tail = log.tail.lock();
        let end = log.catch_up(&mut tail, Unmarked::Adopt)?;
        if end.has_unmarked {
            log.head.mark(tail.state.sequence);
        }
        tail.leading = true;
        let state = Arc::clone(&tail.state);
        drop(tail);
        let (segment, offset, durable) = (end.segment, end.offset, state.sequence);
        let (buffer, replies) = (Vec::new(), Vec::new());
        let group = Self { log, writer, segment, offset, buffer, durable, state, replies, _locked: locked };
        if durable == Sequence(0) {
            // Whoever made the database may have died before the name of its identity file was durable.
            log.segments.folder.sync_folder("")?;
        }
        if end.is_torn || group.writer.may_have_leftovers {
            let zeros = vec![0; group.segment.remains(offset)?.len()];
            group.writer.write_durably(&group.segment, &zeros, offset)?;
            group.writer.may_have_leftovers = false;
        }
        Ok(group)
    }

    fn add(&mut self, proposal: Proposal, reply: Reply) {
        match self.stage(proposal) {
            Ok(()) => self.replies.push((reply, Arc::clone(&self.state))),
            Err(error) => drop(reply.send(Err(error))),
        }
    }

    fn stage(&mut self, proposal: Proposal) -> Result<()> {
        self.check_health()?;
        let sequence = Sequence(self.state.sequence.0 + 1);
        let time = clock::timestamp(self.log.clock.now()).max(Timestamp(self.state.time.0.saturating_add(1)));
        let Proposed { edits, transaction, new_row_ids, may_use_reserve } =
            proposal(&self.state, Slot { sequence })?;
        if edits.is_empty() {
            return Ok(());
        }
        let next_row_id = RowId(self.state.next_row_id.0.saturating_add(new_row_ids));
        let commit = Commit { time, transaction, next_row_id, edits };
        let payload = Payload::of(&commit)?;
        self.make_room(payload.record_bytes() as u64, may_use_reserve)?;

        let address =
            Address { segment: self.segment.id.number, offset: self.offset + self.buffer.len() as u64 };
        let record = Record {
            commit: Arc::new(commit),
            link: Link { sequence, address },
            end: Address { offset: address.offset + payload.record_bytes() as u64, ..address },
            segment: Arc::clone(&self.segment),
        };
        let mut state = (*self.state).clone();
        record.apply_to(&mut state)?;
        self.state = Arc::new(state);
        payload.frame(self.segment.id, address.offset, sequence, self.durable, &mut self.buffer);
        // Later proposals of the group check themselves against this commit before it can be read from disk.
        self.log.recent.lock().push(&record);
        Ok(())
    }

    fn check_health(&self) -> Result<()> {
        self.writer.failure.clone().map_or(Ok(()), Err)
    }

    /// The bytes that a commit may still take in this segment, which always keeps room for a roll record.
    fn room(&self) -> u64 {
        self.segment.length.saturating_sub(self.offset + (self.buffer.len() + HEADER_BYTES) as u64)
    }

    fn make_room(&mut self, bytes: u64, may_use_reserve: bool) -> Result<()> {
        if bytes + RESERVE_BYTES <= self.room() {
            return Ok(());
        }
        self.flush();
        self.check_health()?;
        let next = SegmentId { number: SegmentNumber(self.segment.id.number.0 + 1), ..self.segment.id };
        let needed = SEGMENT_HEADER_BYTES + bytes + RESERVE_BYTES + HEADER_BYTES as u64;
        let length = needed.max(segment::FULL_BYTES.min(self.segment.length * 2));
        match segment::create(&self.log.segments.folder, next, length) {
            Err(_) if may_use_reserve && bytes <= self.room() => return Ok(()),
            created => created?,
        }
        let mut roll = Vec::new();
        Payload::ROLL.frame(
            self.segment.id,
            self.offset,
            Sequence(self.durable.0 + 1),
            self.durable,
            &mut roll,
        );
        self.writer.write_durably(&self.segment, &roll, self.offset)?;
        // From here the log goes on in the new segment, whether or not it opens.
        let opened = self.log.segments.get(next.number);
        self.segment = opened.inspect_err(|failure| self.writer.failure = Some(failure.clone()))?;
        self.offset = SEGMENT_HEADER_BYTES;
        Ok(())
    }

    /// Makes the buffered commits durable, then visible, and only then tells their threads.
    fn flush(&mut self) {
        let written = if self.buffer.is_empty() { Ok(()) } else { self.write_buffer() };
        for (reply, state) in self.replies.drain(..) {
            let _ = reply.send(written.as_ref().map(|()| state).map_err(unknown));
        }
    }

    fn write_buffer(&mut self) -> Result<()> {
        let buffer = std::mem::take(&mut self.buffer);
        self.writer.write_durably(&self.segment, &buffer, self.offset)?;
        self.offset += buffer.len() as u64;
        self.durable = self.state.sequence;
        let (state, segment) = (Arc::clone(&self.state), Arc::clone(&self.segment));
        *self.log.tail.lock() = Tail { state, segment, leading: true };
        self.log.head.mark(self.durable);
        self.log.recent.lock().trim();
        Ok(())
    }
}
