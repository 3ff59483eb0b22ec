//! Seeded cases that don't shrink: those that damage a file as they go, or whose values must suit one encoding.

use firndb_format::testing::{Choices, seeds};

/// Runs `case` for each of the [`seeds`], and names the one that fails.
pub fn for_seeds(count: u64, case: impl Fn(&mut Choices)) {
    struct Running(u64);
    impl Drop for Running {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failed with FIRN_SEED={}", self.0);
            }
        }
    }
    for seed in seeds(count) {
        let running = Running(seed);
        case(&mut Choices::seeded(running.0));
    }
}
