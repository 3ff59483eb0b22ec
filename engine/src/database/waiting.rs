//! Sleeping until a commit, whichever process makes it. Inside [`cancellable`](crate::cancellable), a sleep can be cut short.

use std::time::{Duration, Instant};

use super::Database;
use crate::catalog::{resolve, stream_of};
use crate::past::has_data;
use crate::storage::{CHECK_INTERVAL, can_be_cancelled, check_cancelled, layout};
use crate::{Name, ObjectKind, Result, Snapshot, StreamInfo, Token};

/// A writer that dies after its sync and before it marks the head file wakes no one, so a waiter also reads the log
/// this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

impl Database {
    /// Sleeps until the database has more than this many [commits](Snapshot::commits), whichever process makes them.
    /// Gives false if `timeout` passes first.
    pub fn wait_for_commit(&self, commits: u64, timeout: Option<Duration>) -> Result<bool> {
        self.engine().refuse_fork()?;
        self.wait_until(timeout, || Ok(self.engine().log.refresh()?.sequence.0 > commits))
    }

    /// Calls `is_ready` now and after each commit, until it gives true or `timeout` has passed.
    pub(crate) fn wait_until(
        &self,
        timeout: Option<Duration>,
        is_ready: impl Fn() -> Result<bool>,
    ) -> Result<bool> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let (mut watch, longest) = (None, if can_be_cancelled() { CHECK_INTERVAL } else { LONGEST_SLEEP });
        loop {
            let left =
                deadline.map_or(LONGEST_SLEEP, |deadline| deadline.saturating_duration_since(Instant::now()));
            let is_ready = is_ready()?;
            if is_ready || left.is_zero() {
                return Ok(is_ready);
            }
            check_cancelled("a commit")?;
            match &mut watch {
                // A commit may have come before the watch began, so `is_ready` is asked again before the first sleep.
                None => watch = Some(self.engine().folder.watch(layout::HEAD)),
                Some(watch) => watch.wait(left.min(longest)),
            }
        }
    }
}

/// Acknowledging reads of streams, and waiting for their changes.
impl Database {
    /// Moves a stream's offset to the end of the read that gave `token`. If it is already there or past it,
    /// nothing happens, so it is safe to repeat.
    pub fn acknowledge(&self, token: &Token) -> Result<()> {
        self.write(|tx| tx.acknowledge(token))
    }

    /// Whether a stream [has data](StreamInfo::has_data) now. While nobody commits, this costs one read of a few bytes.
    pub fn has_data(&self, stream: impl Into<Name>) -> Result<bool> {
        let (engine, name) = (self.engine(), stream.into());
        engine.refuse_fork()?;
        // An answer from memory opens no file, so it needs no lease.
        if let Some(state) = engine.log.caught_up()?
            && let Some(stream) = stream_of(resolve(&state.catalog, ObjectKind::Stream, &name)?)
            && state.rows(stream.source).is_some()
        {
            return Ok(has_data(&stream, &state));
        }
        Ok(self.snapshot()?.stream(name)?.has_data())
    }

    /// Sleeps until a stream [has data](StreamInfo::has_data), whichever process commits it. Gives false if
    /// `timeout` passes first. It fails if the stream can't be read.
    pub fn wait_for_data(&self, stream: impl Into<Name>, timeout: Option<Duration>) -> Result<bool> {
        let name = stream.into();
        self.wait(timeout, |snapshot| snapshot.stream(&name))
    }

    /// Sleeps until there are changes for [`Snapshot::read_stream_after`] to give.
    pub fn wait_for_data_after(&self, token: &Token, timeout: Option<Duration>) -> Result<bool> {
        self.wait(timeout, |snapshot| snapshot.stream_after(token))
    }

    fn wait(
        &self,
        timeout: Option<Duration>,
        find: impl Fn(&Snapshot) -> Result<StreamInfo>,
    ) -> Result<bool> {
        self.wait_until(timeout, || {
            let stream = find(&self.snapshot()?)?;
            stream.offset().map(|_| stream.has_data())
        })
    }
}
