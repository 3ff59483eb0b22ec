//! Runs a command and watches its memory, through Linux's `/proc`.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(2);

/// What a process used.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub seconds: f64,
    /// The most megabytes seen that no file backs: what the process can't do without.
    pub anonymous: f64,
    /// The most megabytes resident, with mapped files, which the kernel may take back at any time.
    pub resident: f64,
}

/// Runs `command` to its end, and returns its standard output too.
pub fn run(command: &mut Command) -> Result<(Usage, String)> {
    let start = Instant::now();
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let child = child.with_context(|| format!("can't start {command:?}"))?;
    let (usage, output) = watch_during(child.id(), start, || Ok(child.wait_with_output()?))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok((usage, String::from_utf8(output.stdout)?))
}

/// What this process uses while it does `work`.
pub fn watch_own(work: impl FnOnce() -> Result<()>) -> Result<Usage> {
    Ok(watch_during(std::process::id(), Instant::now(), work)?.0)
}

fn watch_during<T>(process: u32, start: Instant, work: impl FnOnce() -> Result<T>) -> Result<(Usage, T)> {
    ensure!(fs::exists("/proc/self/status")?, "measuring memory needs Linux's /proc");
    let ended = AtomicBool::new(false);
    thread::scope(|scope| {
        let watcher = scope.spawn(|| watch(process, &ended));
        let outcome = work();
        let seconds = start.elapsed().as_secs_f64();
        ended.store(true, Relaxed);
        let peaks = watcher.join().map_err(|_| anyhow!("watching memory failed"))?;
        Ok((Usage { seconds, ..peaks }, outcome?))
    })
}

/// The kernel keeps the peak of resident memory, but not that of its anonymous part, so this samples.
fn watch(process: u32, ended: &AtomicBool) -> Usage {
    let mut peaks = Usage::default();
    while !ended.load(Relaxed) {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        peaks.anonymous = peaks.anonymous.max(megabytes(&status, "RssAnon:").unwrap_or(0.0));
        peaks.resident = peaks.resident.max(megabytes(&status, "VmHWM:").unwrap_or(0.0));
        thread::sleep(SAMPLE_INTERVAL);
    }
    peaks
}

/// A process that has exited no longer has these lines.
fn megabytes(status: &str, name: &str) -> Option<f64> {
    let value = status.lines().find_map(|line| line.strip_prefix(name))?;
    let kibibytes: f64 = value.strip_suffix("kB")?.trim().parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}
