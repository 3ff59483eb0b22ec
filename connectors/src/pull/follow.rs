//! Reading the log, and deciding when to commit.
//!
//! The server is told only of positions that Firn has committed, even when idle. So a slot that is ahead of the tables always means
//! that they have missed something.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use firndb::{Error, Result, code};
use pg_walstream::{
    LogicalReplicationMessage as Message, LogicalReplicationParser, PgReplicationConnection,
    parse_keepalive_message,
};

use super::receiver::Receiver;
use super::slot;
use super::tables::{Break, Tables};
use crate::transfer::{Control, Step};

/// The least time between commits of changes. Changes after a quiet spell commit at once.
const BATCH_TIME: Duration = Duration::from_millis(250);
/// With no changes, the position commits this often, or sooner if the server's log has grown by `IDLE_BYTES`.
const IDLE_TIME: Duration = Duration::from_secs(60);
const IDLE_BYTES: u64 = 16 << 20;
const SURVEY_INTERVAL: Duration = Duration::from_secs(5);
/// The bytes before the payload of a message of the log: its tag, two positions and a time.
const HEADER: usize = 25;
/// PostgreSQL counts time from the year 2000.
const EPOCH: Duration = Duration::from_secs(946_684_800);

struct Follower<'a> {
    tables: Tables<'a>,
    receiver: Receiver,
    control: &'a Control,
    parser: LogicalReplicationParser,
    /// Every transaction that commits before this has been applied.
    position: u64,
    /// Where the transaction commits that is being received.
    open_commit: Option<u64>,
    /// The source's time of the last transaction that was applied and not yet committed.
    source_time: Option<SystemTime>,
    /// Tables have been copied as of this position, so nothing may commit until the others have reached it too.
    copied_at: u64,
    /// A position that the server had reached at a time.
    mark: (u64, SystemTime),
    committed_at: Option<Instant>,
    /// The server asks to hear from us when it shuts down, and then waits until we have all that it sent.
    is_asked: bool,
    rows: &'a mut u64,
    has_worked: &'a mut bool,
}

/// Applies the slot's changes until the run has caught up or is stopped, and adds the rows that it commits to `rows`.
pub(super) fn follow<'a>(
    mut tables: Tables<'a>,
    connection: PgReplicationConnection,
    control: &'a Control,
    rows: &'a mut u64,
    has_worked: &'a mut bool,
) -> Result<(), Break> {
    tables.survey()?;
    let time = tables.ledger.db().now();
    let mark = (slot::mark_now(&mut tables.client)?, time);
    let (pull, position) = (&tables.ledger.pull, tables.ledger.committed_position);
    let mut follower = Follower {
        receiver: Receiver::start(connection, pull, position)?,
        copied_at: pull.tables.iter().map(|table| table.copied_at).max().unwrap_or(0),
        tables,
        control,
        parser: LogicalReplicationParser::with_protocol_version(1),
        position,
        open_commit: None,
        source_time: None,
        mark,
        committed_at: None,
        is_asked: false,
        rows,
        has_worked,
    };
    follower.run()
}

impl Follower<'_> {
    fn run(&mut self) -> Result<(), Break> {
        let (goal, mut surveyed_at) = ((!self.control.follow).then_some(self.mark.0), Instant::now());
        loop {
            let messages = self.receiver.take()?;
            // A busy server's messages seldom stop between two transactions, so the last commit among them is where we may commit.
            let whole = messages.iter().rposition(ends_transaction).map_or(0, |last| last + 1);
            let whole = whole + messages[whole..].iter().take_while(|it| it.first() == Some(&b'k')).count();
            let mut messages = messages.into_iter();
            for message in messages.by_ref().take(whole) {
                self.read(message)?;
            }
            let is_ending = self.control.is_stopped() || goal.is_some_and(|goal| self.position >= goal);
            if self.open_commit.is_none() && self.position >= self.copied_at {
                self.tables.reach(self.position)?;
                if (is_ending && self.position > self.tables.ledger.committed_position) || self.is_due() {
                    self.commit()?;
                }
                if is_ending {
                    return Ok(());
                }
            }
            if self.control.is_stopped() {
                return Ok(());
            }
            for message in messages {
                self.read(message)?;
            }
            if surveyed_at.elapsed() >= SURVEY_INTERVAL {
                self.tables.survey()?;
                surveyed_at = Instant::now();
            }
        }
    }

    fn read(&mut self, message: Bytes) -> Result<(), Break> {
        let unreadable = |error| {
            Error::coded(code::INTERNAL, format!("PostgreSQL sent a message that can't be read: {error}"))
        };
        if message.first() == Some(&b'k') {
            let keepalive = parse_keepalive_message(&message).map_err(unreadable)?;
            if self.open_commit.is_none() {
                self.position = self.position.max(keepalive.wal_end);
            }
            self.is_asked |= keepalive.reply_requested;
            return Ok(());
        }
        let payload = message.slice(HEADER.min(message.len())..);
        match self.parser.parse_wal_message_bytes(payload).map_err(unreadable)?.message {
            Message::Begin { final_lsn, .. } => self.open_commit = Some(final_lsn),
            Message::Commit { end_lsn, timestamp, .. } => {
                (self.open_commit, self.position) = (None, self.position.max(end_lsn));
                let since_epoch = EPOCH + Duration::from_micros(timestamp.try_into().unwrap_or(0));
                self.source_time = SystemTime::UNIX_EPOCH.checked_add(since_epoch);
            }
            other => {
                // A transaction that we have had counts as older than every copy, so that only its descriptions are heeded.
                let commit = self.open_commit.filter(|commit| *commit >= self.position);
                self.tables.apply(other, commit.unwrap_or(0))?;
            }
        }
        Ok(())
    }

    fn is_due(&self) -> bool {
        let gained = self.position - self.tables.ledger.committed_position;
        let Some(age) = self.committed_at.map(|time| time.elapsed()) else {
            return self.tables.has_changes() || self.position >= self.mark.0;
        };
        let is_wanted = self.tables.has_changes() || gained >= IDLE_BYTES || (self.is_asked && gained > 0);
        age >= if is_wanted { BATCH_TIME } else { IDLE_TIME }
    }

    fn commit(&mut self) -> Result<(), Break> {
        self.tables.write_all()?;
        let (now, end) = (self.tables.ledger.db().now(), slot::log_end(&mut self.tables.client));
        // A server that is shutting down has closed this connection, and still waits for our acknowledgement.
        let latest = end.as_ref().map_or(self.mark, |end| (*end, now));
        let progress = &mut self.tables.ledger.progress;
        let reached =
            [self.mark, latest].into_iter().filter(|(end, _)| *end <= self.position).map(|(_, time)| time);
        progress.data_time = reached.chain(self.source_time).chain(progress.data_time).max();
        (progress.position, progress.bytes_behind) = (self.position, latest.0.saturating_sub(self.position));
        let rows = self.tables.ledger.commit()?;
        self.receiver.acknowledge(self.position);
        if self.position >= self.mark.0 {
            self.mark = latest;
        }
        (self.committed_at, self.is_asked, *self.has_worked) = (Some(Instant::now()), false, true);
        *self.rows += rows;
        let source_time = self.source_time.take();
        if rows > 0 {
            let lag = source_time.map(|time| SystemTime::now().duration_since(time).unwrap_or_default());
            self.control.tell(Step::Committed { rows, lag });
        }
        Ok(end.map(drop)?)
    }
}

fn ends_transaction(message: &Bytes) -> bool {
    message.first() == Some(&b'w') && message.get(HEADER) == Some(&b'C')
}
