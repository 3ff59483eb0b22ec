//! Sleeping until a commit, whichever process makes it.

use std::time::{Duration, Instant};

use crate::{Database, Result, Snapshot, layout};

/// A writer that dies between its sync and its mark wakes no one, so a waiter also looks this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

impl Snapshot {
    /// How many commits the database had by then, those of maintenance included.
    pub fn commits(&self) -> u64 {
        self.pin.state.sequence.0
    }
}

impl Database {
    /// Sleeps until the database has more than this many [commits](Snapshot::commits), whichever process makes them.
    /// Gives false if `timeout` passes first.
    pub fn wait_for_commit(&self, commits: u64, timeout: Option<Duration>) -> Result<bool> {
        self.engine().refuse_fork()?;
        self.wait_until(timeout, || Ok(self.engine().log.refresh()?.sequence.0 > commits))
    }

    /// Asks `is_ready` now, and after each commit.
    pub(crate) fn wait_until(
        &self,
        timeout: Option<Duration>,
        is_ready: impl Fn() -> Result<bool>,
    ) -> Result<bool> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut watch = None;
        loop {
            let left =
                deadline.map_or(LONGEST_SLEEP, |deadline| deadline.saturating_duration_since(Instant::now()));
            let is_ready = is_ready()?;
            if is_ready || left.is_zero() {
                return Ok(is_ready);
            }
            match &mut watch {
                // A commit may have come before the watch began, so the first sleep follows a second look.
                None => watch = Some(self.engine().folder.watch(layout::HEAD)),
                Some(watch) => watch.wait(left.min(LONGEST_SLEEP)),
            }
        }
    }
}
