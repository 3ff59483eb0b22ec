//! A run of a push: its steps, each of which is one transaction of the target and then one of the database.
//!
//! The target's position is the truth. A step reads the changes after that, so a kill between the two transactions repeats nothing.

use std::time::{Duration, Instant, SystemTime};

use firndb::layer::definitions::{self, RunError, TransferProgress};
use firndb::layer::locks::{self, ObjectLock};
use firndb::{Database, Error, ErrorKind, ObjectInfo, ObjectKind, Result, StreamInfo, Token, code};

use super::address::Address;
use super::columns::{self, SavedLayout};
use super::rows::change_batch;
use super::stored::{Stored, free_stream_name};
use super::target::{ChangeBatch, Delivery, Layout, Outcome, Position, Resync, State, Target, needs_resync};
use super::{PushOptions, StreamRows, Streams};
use crate::transfer::{Control, Step, is_outage, outage};

/// A step ends at the commit that brings it to about this many rows.
const STEP_ROWS: u64 = 250_000;
/// How often a follower with nothing to send looks whether its target is still as it left it.
const IDLE_CHECK: Duration = Duration::from_secs(60);
const LOCK_CHECK: Duration = Duration::from_millis(10);
const LOCK_NOTICE: Duration = Duration::from_secs(2);

pub(super) struct Driver<'a> {
    pub database: &'a Database,
    pub streams: &'a dyn Streams,
    pub address: &'a Address,
    pub options: &'a PushOptions,
    pub control: &'a Control,
    /// The push, as of the latest step.
    pub stored: Stored,
    /// Whether this run created the push, and nothing can have reached the target yet.
    pub is_untried: bool,
    /// Whether this run has finished a step. Only its first is a resync.
    pub has_stepped: bool,
    /// The rows that this run has written.
    pub rows: u64,
}

/// Where a step has left the target.
struct Reached {
    token: Token,
    /// The names of the key's columns.
    key: Vec<String>,
    /// `None` if there was nothing to write.
    rows: Option<u64>,
}

impl Driver<'_> {
    pub fn run(&mut self) -> Result<()> {
        let (control, last_commit) = (self.control, self.database.snapshot()?.commits());
        control.retrying(|has_worked| {
            let outcome = self.attempt(last_commit, has_worked);
            if let Err(error) = &outcome {
                // The run's own error says more than a failure to record it would.
                _ = self.record_failure(error);
            }
            outcome
        })
    }

    fn attempt(&mut self, last_commit: u64, has_worked: &mut bool) -> Result<()> {
        let mut target = super::open(self.address, self.stored.target_table(), self.stored.push.is_plain)?;
        while !self.control.is_stopped() {
            let Some(lock) = self.take_turn()? else { break };
            let (started, before) = (self.database.now(), self.database.snapshot()?);
            self.stored = self.stored.at(&before)?;
            let Some(reached) = self.step(&mut *target)? else { continue };
            (self.is_untried, self.has_stepped, *has_worked) = (false, true, true);
            let end = self.acknowledge(&reached, started)?;
            drop(lock);
            if self.control.follow {
                self.sleep(&reached.token)?;
            } else if reached.rows.is_none() || end >= last_commit {
                break;
            }
        }
        Ok(())
    }

    /// Waits for the step of any other run of this push, which would only make one of the two lose. `None` means stopped.
    fn take_turn(&self) -> Result<Option<ObjectLock>> {
        let mut since = Some(Instant::now());
        while !self.control.is_stopped() {
            if let Some(lock) = locks::try_lock(self.database, &self.stored.object)? {
                return Ok(Some(lock));
            }
            if since.take_if(|since| since.elapsed() > LOCK_NOTICE).is_some() {
                self.control.tell(Step::Notice(format!(
                    "Waiting for another run of push {}.",
                    self.stored.object.name()
                )));
            }
            std::thread::sleep(LOCK_CHECK);
        }
        Ok(None)
    }

    /// Gives `None` if the target has moved meanwhile.
    fn step(&mut self, target: &mut dyn Target) -> Result<Option<Reached>> {
        let (state, shown) = (target.state()?, self.stored.target());
        if self.options.resync && !self.has_stepped {
            self.mend_stream()?;
            let position = match &state {
                State::At(position) | State::ChangedByOthers(position, _) => Some(position),
                State::Missing | State::Foreign => None,
            };
            return self.send_all(target, position, state == State::Missing);
        }
        let cause = match state {
            State::Missing if self.stored.progress.position == 0 => return self.send_all(target, None, true),
            State::Missing => format!("The target, {shown}, is gone"),
            State::Foreign => format!("The target, {shown}, exists, and no push wrote it"),
            State::At(position) | State::ChangedByOthers(position, _)
                if position.push != self.stored.identity() =>
            {
                format!("The target, {shown}, was written by another push")
            }
            State::ChangedByOthers(_, how) => format!("Someone else changed the target, {shown}: {how}"),
            State::At(position) => {
                self.is_untried = false;
                return self.send_changes(target, &position);
            }
        };
        Err(needs_resync(cause))
    }

    /// The push's source and stream, unless one is gone.
    fn input(stored: &Stored) -> Result<(ObjectInfo, StreamInfo)> {
        let lost = |what: String| {
            needs_resync(format!("{what} of push {} was dropped or replaced", stored.object.name()))
        };
        let source = stored.source().ok_or_else(|| lost(format!("The source, {},", stored.source_name())))?;
        let stream = stored.stream().ok_or_else(|| lost("The stream".to_owned()))?;
        Ok((source, stream))
    }

    fn read(&self, stream: &StreamInfo) -> Result<StreamRows> {
        if let Some(problem) = stream.status()?.problem {
            return Err(needs_resync(problem.trim_end_matches(": create it again.")));
        }
        self.streams.read(stream).map_err(|error| match error.kind() {
            ErrorKind::Io | ErrorKind::Corrupt | ErrorKind::NewerVersion | ErrorKind::Cancelled => error,
            _ => needs_resync(error),
        })
    }

    /// Replaces the stream if it can't be read.
    fn mend_stream(&mut self) -> Result<()> {
        if Self::input(&self.stored).and_then(|(_, stream)| self.read(&stream)).is_err() {
            self.database
                .write(|transaction| self.stored.at(transaction)?.renew_stream(transaction, self.streams))?;
            self.stored = self.stored.at(&self.database.snapshot()?)?;
        }
        Ok(())
    }

    fn layout(&self, source: &ObjectInfo, rows: &StreamRows, saved: Option<&SavedLayout>) -> Result<Layout> {
        let layout = columns::layout(source, &rows.schema, &self.stored.push.key, saved)?;
        // A follower compares the key only at its start, since it goes on through a rename of the key's columns.
        let given = &self.options.key;
        if !self.has_stepped
            && !given.is_empty()
            && *given != self.stored.push.key
            && columns::places(&layout.columns, given).ok().as_ref() != Some(&layout.key)
        {
            return Err(self.stored.contradicted(&match columns::key_names(&layout).join(", ").as_str() {
                "" => "has no key".to_owned(),
                names => format!("has the key ({names})"),
            }));
        }
        Ok(layout)
    }

    fn position(&self, source: &ObjectInfo, layout: &Layout, token: Token) -> Result<Position> {
        let columns = SavedLayout::of(source, layout).to_text()?;
        Ok(Position { push: self.stored.identity(), token: token.to_string(), columns })
    }

    fn batches<'a>(
        &'a self,
        layout: &'a Layout,
        rows: StreamRows,
    ) -> impl Iterator<Item = Result<ChangeBatch>> + 'a {
        rows.batches.map(move |batch| match self.control.is_stopped() {
            true => Err(outage("The push was stopped.")),
            false => change_batch(layout, &batch?),
        })
    }

    /// Makes the target equal to the source as it is now.
    fn send_all(
        &self,
        target: &mut dyn Target,
        expected: Option<&Position>,
        is_missing: bool,
    ) -> Result<Option<Reached>> {
        // The rows come from a stream that is never committed. The initial rows of the push's own stream are those of its
        // creation, and could be ones that the target has refused and the user has mended since.
        let mut scratch = self.database.begin()?;
        let (source, stream) = Self::input(&self.stored.at(&scratch)?)?;
        self.read(&stream)?;
        let token = scratch.stream_after(&stream.token()?)?.token()?;
        let name = free_stream_name(&scratch, &stream.name());
        self.streams.create(&mut scratch, &name, &source.name())?;
        // A stream on a view keeps its time zone in a property.
        for (key, value) in stream.properties() {
            scratch.set_property(ObjectKind::Stream, &name, key, Some(value))?;
        }
        let rows = self.streams.read(&scratch.stream(name)?)?;

        let own = expected.filter(|position| position.push == self.stored.identity());
        let layout =
            &self.layout(&source, &rows, own.and_then(|own| SavedLayout::parse(&own.columns)).as_ref())?;
        let next = &self.position(&source, layout, token)?;
        let (table, mut copied) = (source.name().to_string(), 0);
        let mut batches = self.batches(layout, rows).inspect(|batch| {
            copied += batch.as_ref().map_or(0, |batch| batch.kinds.len() as u64);
            self.control.tell(Step::Copying { table: table.clone(), rows: copied });
        });
        let outcome = if is_missing {
            target.deliver(Delivery { expected: None, next, layout, columns: &[], rows: &mut batches })?
        } else {
            target.resync(Resync {
                expected,
                next,
                layout,
                rows: &mut batches.map(|batch| Ok(batch?.rows)),
            })?
        };
        Ok(Reached::by(outcome, token, layout))
    }

    /// The stream from the target's position on.
    fn stream_after(&self, position: &Position) -> Result<(Token, StreamInfo)> {
        let (snapshot, shown) = (self.stored.object.snapshot(), self.stored.target());
        let found = position.token.parse().and_then(|token| Ok((token, snapshot.stream_after(&token)?)));
        match found {
            Ok((_, stream)) if start(&stream) < self.stored.progress.position => Err(needs_resync(format!(
                "The target, {shown}, lacks changes that it once had, as after a restore from its backup"
            ))),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(needs_resync(format!(
                "The target, {shown}, was written from a stream that has been replaced"
            ))),
            Err(error) if error.kind() == ErrorKind::InvalidInput => Err(needs_resync(format!(
                "The target, {shown}, has a position that this database doesn't know, as after a restore of the database from a backup"
            ))),
            found => found,
        }
    }

    /// Sends the next of the changes that the target lacks.
    fn send_changes(&self, target: &mut dyn Target, position: &Position) -> Result<Option<Reached>> {
        let (source, _) = Self::input(&self.stored)?;
        let (token, backlog) = self.stream_after(position)?;
        let damaged =
            || needs_resync(format!("The position in the target, {}, is damaged", self.stored.target()));
        let saved = SavedLayout::parse(&position.columns).ok_or_else(damaged)?;
        let all_rows = self.read(&backlog)?;
        let layout = &self.layout(&source, &all_rows, Some(&saved))?;
        let Some(columns) = &saved.changes_to(layout, &backlog, target)? else {
            return self.send_all(target, Some(position), false);
        };
        if columns.is_empty() && !backlog.has_data() {
            return Ok(Some(Reached { token, key: columns::key_names(layout), rows: None }));
        }
        // An earlier run may have been killed before it did this, and the stream can't let go of those changes until then.
        if start(&backlog) > self.stored.progress.position {
            self.database.acknowledge(&token)?;
        }
        let mut send = |stream: &StreamInfo, rows| {
            let token = stream.token()?;
            let (next, rows) = (&self.position(&source, layout, token)?, &mut self.batches(layout, rows));
            let outcome =
                target.deliver(Delivery { expected: Some(position), next, layout, columns, rows })?;
            Ok(Reached::by(outcome, token, layout))
        };
        let first = backlog.clone().up_to(STEP_ROWS)?;
        if first.end().is_some() {
            match send(&first, self.read(&first)?) {
                // A later commit may have mended what the target refuses, so the whole backlog is tried too.
                Err::<_, Error>(error) if error.kind() == ErrorKind::InvalidInput => {}
                sent => return sent,
            }
        }
        send(&backlog, all_rows)
    }

    /// Moves the stream and records the progress, in one commit. Gives the last commit that the target has.
    fn acknowledge(&mut self, reached: &Reached, started: SystemTime) -> Result<u64> {
        let oldest = self.stored.stream().and_then(|stream| stream.status().ok()?.oldest_pending);
        let rest = self.database.snapshot()?.stream_after(&reached.token)?;
        let (position, rows) = (start(&rest), reached.rows.unwrap_or(0));
        let data_time = Some(rest.status()?.oldest_pending.map_or(started, |next| next.min(started)));
        self.database.write(|transaction| {
            let stored = self.stored.at(transaction)?;
            let old = &stored.progress;
            if reached.rows.is_some() || old.position != position || old.error.is_some() {
                transaction.acknowledge(&reached.token)?;
                let progress =
                    TransferProgress { position, data_time, rows: old.rows + rows, ..Default::default() };
                definitions::attach(transaction, &stored.object, &progress)?;
            }
            stored.follow_renames(transaction, &reached.key)
        })?;
        if reached.rows.is_some() {
            self.rows += rows;
            let lag = oldest.and_then(|oldest| self.database.now().duration_since(oldest).ok());
            self.control.tell(Step::Committed { rows, lag });
        }
        Ok(position)
    }

    /// Sleeps until a commit gives the push something to do or to report.
    fn sleep(&self, token: &Token) -> Result<()> {
        let version = |stored: &Stored| Some(stored.source()?.as_table()?.version());
        let since = Instant::now();
        loop {
            let snapshot = self.database.snapshot()?;
            let stored = self.stored.at(&snapshot)?;
            let is_idle =
                snapshot.stream_after(token).is_ok_and(|rest| !rest.has_data() && rest.offset().is_ok());
            // A change of columns alone gives the stream no data.
            if !is_idle || stored.source().is_none() || version(&stored) != version(&self.stored) {
                return Ok(());
            }
            let (commits, Some(left)) = (snapshot.commits(), IDLE_CHECK.checked_sub(since.elapsed())) else {
                return Ok(());
            };
            drop((snapshot, stored));
            self.database.wait_for_commit(commits, Some(left))?;
        }
    }

    /// A new push that is refused is removed again, so that a mistake leaves no stream behind to keep changes.
    fn record_failure(&mut self, error: &Error) -> Result<()> {
        if self.control.is_stopped() || error.class() == Some(code::BAD_OPTION_VALUE) && !self.is_untried {
            return Ok(());
        }
        self.is_untried &= !is_outage(error);
        let failure =
            RunError { code: error.code().unwrap_or_default().to_owned(), message: error.to_string() };
        self.database.write(|transaction| {
            let stored = self.stored.at(transaction)?;
            if self.is_untried && stored.progress.position == 0 {
                return stored.remove(transaction);
            }
            if stored.progress.error.as_ref() == Some(&failure) {
                return Ok(());
            }
            let progress = TransferProgress { error: Some(failure.clone()), ..stored.progress };
            definitions::attach(transaction, &stored.object, &progress)
        })
    }
}

impl Reached {
    fn by(outcome: Outcome, token: Token, layout: &Layout) -> Option<Self> {
        let Outcome::Written(rows) = outcome else { return None };
        Some(Self { token, key: columns::key_names(layout), rows: Some(rows) })
    }
}

/// The commit after which a stream's read starts.
fn start(stream: &StreamInfo) -> u64 {
    definitions::stream_position(stream).0
}
