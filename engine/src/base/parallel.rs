//! The threads that encode and decode.
//!
//! They are Firn's own, so that a caller who blocks every thread of rayon's global pool can't stall them.

use std::cell::Cell;
use std::sync::Arc;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::PerProcess;
use crate::Result;

thread_local! {
    static SERIAL: Cell<bool> = const { Cell::new(false) };
    static PACE: Cell<Pace> = const { Cell::new(Pace::Full) };
}

/// How much of the machine a thread's parallel work takes.
#[derive(Clone, Copy)]
pub(crate) enum Pace {
    Full,
    /// Half of the cores, so that a commit that wakes from its sync finds one free.
    Gentle,
}

impl Pace {
    pub fn here() -> Self {
        PACE.get()
    }

    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        let outer = PACE.replace(self);
        let outcome = work();
        PACE.set(outer);
        outcome
    }
}

/// The pool for this thread's pace, or `None` if its threads can't be started.
fn pool() -> Option<Arc<ThreadPool>> {
    static POOLS: [PerProcess<ThreadPool>; 2] = [const { PerProcess::new() }; 2];
    let pace = Pace::here();
    let make = || {
        // Zero leaves the number to rayon.
        let count = match pace {
            Pace::Full => 0,
            Pace::Gentle => Pace::Full.run(threads).div_ceil(2),
        };
        let builder = ThreadPoolBuilder::new().num_threads(count).start_handler(move |_| PACE.set(pace));
        builder.thread_name(|index| format!("firn-{index}")).build()
    };
    POOLS[pace as usize].get_or_make(make).ok()
}

pub(crate) fn threads() -> usize {
    pool().map_or(1, |pool| pool.current_num_threads())
}

/// Runs `work` where its own use of rayon gets Firn's threads.
pub(crate) fn install<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    match pool() {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// Maps `items` in order, on all cores if the work is `large` enough to pay for waking them.
pub fn map<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    large: bool,
    work: impl Fn(T) -> Result<U> + Send + Sync,
) -> Result<Vec<U>> {
    if !large || SERIAL.get() {
        return items.into_iter().map(work).collect();
    }
    let items: Vec<T> = items.into_iter().collect();
    if items.len() < 2 {
        return items.into_iter().map(work).collect();
    }
    install(|| items.into_par_iter().with_max_len(1).map(work).collect())
}

/// While this guard lives, [`map`] runs on the calling thread. A rayon worker that waits for a pool runs other tasks
/// meanwhile, and one of those could wait for a lock that the worker holds.
pub(crate) struct StayOnThread(bool);

impl StayOnThread {
    pub fn new() -> Self {
        Self(SERIAL.replace(true))
    }
}

impl Drop for StayOnThread {
    fn drop(&mut self) {
        SERIAL.set(self.0);
    }
}
