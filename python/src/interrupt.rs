//! Working without the GIL, while Ctrl-C still gets through.
//!
//! Python runs signal handlers only when asked, so long work asks between its steps.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use pyo3::Python;

use crate::error::{Failure, Result};

/// Taking the GIL from a busy thread costs 5 ms, so it isn't done more often than this.
pub(crate) const CHECK_INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    /// When to ask next. It is unset on threads that aren't in a call from Python.
    static DUE: Cell<Option<Instant>> = const { Cell::new(None) };
    static NOTED: RefCell<Option<Failure>> = const { RefCell::new(None) };
}

/// Runs `work` with the GIL released.
pub(crate) fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let outcome = py.detach(|| watched(&mut (Instant::now() + CHECK_INTERVAL), work));
    // An exception that came too late to stop the work is raised after it.
    take_noted().map_or(outcome, Err)
}

/// Runs `work` with [`check`] in force from `due`, which it moves on.
pub(crate) fn watched<T>(due: &mut Instant, work: impl FnOnce() -> T) -> T {
    let outer = DUE.replace(Some(*due));
    let outcome = firndb::cancellable(is_interrupted, work);
    *due = DUE.replace(outer).unwrap_or(*due);
    outcome
}

/// Whether this thread is in a call from Python, and so may take the GIL at any time.
pub(crate) fn is_in_call() -> bool {
    DUE.get().is_some()
}

/// Fails with what a signal handler raises, if it is time to run them.
pub(crate) fn check() -> Result<()> {
    if DUE.get().is_none_or(|due| Instant::now() < due) {
        return Ok(());
    }
    let handled = Python::try_attach(|py| py.check_signals());
    DUE.set(Some(Instant::now() + CHECK_INTERVAL));
    Ok(handled.unwrap_or(Ok(()))?)
}

/// [`check`] for a caller that can't carry the exception, which waits in [`take_noted`].
pub(crate) fn is_interrupted() -> bool {
    check().map_err(|failure| NOTED.set(Some(failure))).is_err()
}

pub(crate) fn take_noted() -> Option<Failure> {
    NOTED.take()
}
