//! The threads that encode and decode.
//!
//! They are Firn's own, so that a caller who blocks every thread of rayon's global pool can't stall them.

use std::cell::Cell;
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Result;

thread_local! {
    static SERIAL: Cell<bool> = const { Cell::new(false) };
}

/// The pool of this process: a forked child has none of its parent's threads.
fn pool() -> Option<Arc<ThreadPool>> {
    static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    let (mut slot, process) = (POOL.lock(), std::process::id());
    if slot.as_ref().is_none_or(|(owner, _)| *owner != process) {
        let pool = ThreadPoolBuilder::new().thread_name(|index| format!("firn-{index}")).build().ok()?;
        std::mem::forget(slot.replace((process, Arc::new(pool))));
    }
    slot.as_ref().map(|(_, pool)| Arc::clone(pool))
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
pub(crate) fn map<T: Send, U: Send>(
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

/// While this lives, [`map`] stays on the thread. A rayon worker that waits for a pool runs other tasks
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
