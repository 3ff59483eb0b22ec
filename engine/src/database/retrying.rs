//! Running a transaction again after each conflict, until it commits.

use std::time::{Duration, Instant};

use super::Database;
use crate::base::code;
use crate::write::Turns;
use crate::{Committed, Error, ErrorKind, Result, Transaction, cancellable};

/// How often a write with no deadline tries. Each conflict means that another transaction committed, so this many in a row
/// is heavy contention and no livelock.
const MOST_ATTEMPTS: u32 = 1000;

/// After this many conflicts, a write takes the [turn](crate::write::Turns) at what it writes.
const CONFLICTS_BEFORE_A_TURN: u32 = 2;

/// A turn lasts this long, and four times as long as an attempt took. It doubles when it doesn't suffice, a few times.
const SHORTEST_TURN: Duration = Duration::from_millis(100);
const MOST_DOUBLINGS: u32 = 4;
const LONGEST_DRAIN: Duration = Duration::from_millis(20);

/// Choices for [`Database::write_with`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WriteOptions {
    deadline: Option<Instant>,
}

impl WriteOptions {
    /// From this moment on, the write neither tries again nor waits for another writer. It fails with
    /// [`ErrorKind::Cancelled`] and the code [`TIMEOUT`](code::TIMEOUT), having written nothing. The closure itself is not
    /// interrupted.
    #[must_use]
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// A [deadline](Self::deadline) this long from now.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.deadline = Instant::now().checked_add(timeout);
        self
    }

    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Runs a step of the write so that its waits end at the deadline.
    fn in_time<T>(&self, step: impl FnOnce() -> T) -> T {
        match self.deadline {
            Some(deadline) => cancellable(move || Instant::now() >= deadline, step),
            None => step(),
        }
    }

    /// The error for a step that failed, which says so if the deadline stopped it.
    fn explain(&self, error: Error) -> Error {
        if !(matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Conflict) && self.is_late()) {
            return error;
        }
        let message = format!("The write's deadline passed. {error}");
        Error::new(ErrorKind::Cancelled, message).with_code(code::TIMEOUT).caused_by(error)
    }
}

impl Database {
    /// Runs `work` in a transaction and commits it. After a conflict it runs `work` again on a new snapshot.
    ///
    /// A write that has lost twice gets its turn: commits that could make it lose again wait for it, in every process. So
    /// a long write finishes beside a stream of short ones.
    pub fn write<T>(&self, work: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        self.write_with(&WriteOptions::default(), work).map(|(outcome, _)| outcome)
    }

    /// Like [`write`](Self::write), with a deadline, an error type of the caller's own, and the commit as a second result.
    pub fn write_with<T, E: From<Error>>(
        &self,
        options: &WriteOptions,
        mut work: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<(T, Committed), E> {
        let (mut turns, mut contested, mut longest) = (Turns::default(), Vec::new(), Duration::ZERO);
        let mut conflicts = 0_u32;
        loop {
            let (start, mut transaction) = (Instant::now(), self.begin()?);
            let outcome = options.in_time(|| work(&mut transaction))?;
            let worked = start.elapsed();
            let error = match options.in_time(|| transaction.commit_contesting(&mut contested)) {
                Ok(committed) => return Ok((outcome, committed)),
                Err(error) => options.explain(error),
            };
            conflicts = conflicts.saturating_add(1);
            if error.kind() != ErrorKind::Conflict
                || (conflicts >= MOST_ATTEMPTS && options.deadline.is_none())
            {
                return Err(error.into());
            }
            if conflicts <= CONFLICTS_BEFORE_A_TURN {
                longest = longest.max(worked);
            }
            match conflicts.checked_sub(CONFLICTS_BEFORE_A_TURN) {
                // A random pause keeps conflicting writers from retrying at the same moment.
                None => std::thread::sleep(Duration::from_micros(self.engine().folder.random()? % 200)),
                Some(turns_lost) => {
                    let allowance = (SHORTEST_TURN + 4 * longest) * (1 << turns_lost.min(MOST_DOUBLINGS));
                    let taken = options.in_time(|| turns.take(self.engine(), &contested, allowance));
                    taken.map_err(|error| options.explain(error))?;
                    // A commit that looked for a turn just before this one began is still on its way.
                    std::thread::sleep(LONGEST_DRAIN.min(longest / 16));
                }
            }
        }
    }
}
