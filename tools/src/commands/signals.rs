//! How the commands that run until they are stopped come to an end.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};

use crate::terminal;

/// The exit status that shells give for a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// Calls `stop` on the first SIGINT or SIGTERM. A second one ends the process.
pub fn on_first_signal(stop: impl Fn() + Send + 'static) -> Result<()> {
    let is_stopping = AtomicBool::new(false);
    let on_signal = move || {
        if is_stopping.swap(true, Ordering::Relaxed) {
            std::process::exit(INTERRUPTED);
        }
        terminal::warn("Stopping after the work that is under way. Interrupt again to stop at once.");
        stop();
    };
    ctrlc::set_handler(on_signal).context("can't listen for signals")
}
