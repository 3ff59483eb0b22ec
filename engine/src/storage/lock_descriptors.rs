//! The descriptors through which this process locks files.
//!
//! A lock lasts while any process has its descriptor, so a forked child would keep the locks of a parent that dies.
//! The set is a bitmap of atomics, because a mutex that another thread held during the fork would never open again.

use std::os::fd::RawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// One bit for each descriptor, up to Linux's usual ceiling of 2²⁰.
static IS_LOCK: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];

fn bit_of(descriptor: RawFd) -> Option<(&'static AtomicU64, u64)> {
    let number = usize::try_from(descriptor).ok()?;
    Some((IS_LOCK.get(number / 64)?, 1 << (number % 64)))
}

pub(super) fn note(descriptor: RawFd) {
    if let Some((word, bit)) = bit_of(descriptor) {
        word.fetch_or(bit, SeqCst);
    }
}

/// Takes a descriptor out of the set. This comes before it is closed, and its number given to another file.
pub(super) fn forget(descriptor: RawFd) {
    if let Some((word, bit)) = bit_of(descriptor) {
        word.fetch_and(!bit, SeqCst);
    }
}

/// The descriptors through which this process holds, or waits for, locks of any database.
///
/// A child that is forked without `exec` should `dup2` `/dev/null` over each, so that the locks end with its parent.
/// The Python package does so by itself.
pub fn lock_descriptors() -> impl Iterator<Item = RawFd> {
    IS_LOCK.iter().zip((0..).step_by(64)).flat_map(|(word, first)| {
        let bits = word.load(SeqCst);
        (0..64 - bits.leading_zeros() as RawFd)
            .filter(move |bit| bits >> bit & 1 == 1)
            .map(move |bit| first + bit)
    })
}
