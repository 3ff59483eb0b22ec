//! What `firn pull` and `firn push` share: their flags for running, their progress, and their end on a signal.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use firndb::Name;
use firndb_sql::transfers::{Control, Step};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::report::printable;
use super::signals::on_first_signal;
use crate::passwords;
use crate::terminal::{rows, say, warn};

/// Where standard error is no terminal, progress gets a line no more often than this.
const LINE_INTERVAL: Duration = Duration::from_secs(10);
const SPINNER_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct RunFlags {
    /// Go on after catching up, until stopped, and outlast any outage
    #[arg(long, conflicts_with = "remove")]
    follow: bool,
    /// Without --follow, wait this long for a server that is down, such as 0s or 5m [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, conflicts_with_all = ["follow", "remove"])]
    patience: Option<Duration>,
}

impl RunFlags {
    /// Runs `work`, which gives the transfer's name and its count of rows, and says what it did.
    pub fn run(&self, verb: &str, work: impl FnOnce(&Control) -> firndb::Result<(Name, u64)>) -> Result<()> {
        let mut control = Control::default();
        control.follow = self.follow;
        control.patience = self.patience.unwrap_or(control.patience);
        let stop = Arc::clone(&control.stop);
        on_first_signal(move || stop.store(true, Relaxed))?;
        let progress = Mutex::new(Progress::new());
        control.listener =
            Arc::new(move |step: &Step| progress.lock().unwrap_or_else(PoisonError::into_inner).show(step));
        let outcome = work(&control);
        let state = if control.is_stopped() { "stopped" } else { "caught up" };
        // The spinner goes with its listener.
        drop(control);
        let (name, count) = outcome?;
        say(printable(&format!("{verb} {name} {state} after {}", rows(count))));
        Ok(())
    }
}

/// Refuses a URL where a name belongs. It would be stored or printed as that name, with any password in it.
pub fn name(text: &str) -> Result<String> {
    ensure!(
        !text.contains("://") && passwords::masked(text).is_none(),
        "this is no place for a URL; see --help for the order of the arguments"
    );
    Ok(text.to_owned())
}

/// [`name`] for the database's folder.
pub fn folder(path: PathBuf) -> Result<PathBuf> {
    name(&path.to_string_lossy()).map(|_| path)
}

/// One line that changes on a terminal, and elsewhere a line now and then.
struct Progress {
    spinner: Option<ProgressBar>,
    last_line: Instant,
    committed: u64,
    /// Why the run waits, if it does. Each new cause is told once.
    outage: Option<String>,
}

impl Progress {
    fn new() -> Self {
        let spinner = io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{spinner} {wide_msg}");
            let spinner = ProgressBar::new_spinner()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
                .with_finish(ProgressFinish::AndClear);
            spinner.enable_steady_tick(SPINNER_INTERVAL);
            spinner
        });
        Self { spinner, last_line: Instant::now(), committed: 0, outage: None }
    }

    fn show(&mut self, step: &Step) {
        match step {
            Step::Copying { table, rows: count } => {
                self.status(&format!("copying {table}: {}", rows(*count)))
            }
            Step::Committed { rows: count, lag } => {
                self.committed += count;
                let behind = lag.map(|lag| format!(", {:.3} s behind", lag.as_secs_f64()));
                self.status(&format!("{} so far{}", rows(self.committed), behind.unwrap_or_default()));
            }
            Step::Waiting(cause) if self.outage.as_ref() != Some(cause) => {
                self.outage = Some(cause.clone());
                self.line(&format!("waiting to try again: {cause}"));
            }
            Step::Notice(text) => self.line(&format!("note: {text}")),
            _ => {}
        }
    }

    fn status(&mut self, text: &str) {
        let is_back = self.outage.take().is_some();
        match &self.spinner {
            Some(spinner) => spinner.set_message(printable(text)),
            None if is_back || self.last_line.elapsed() >= LINE_INTERVAL => self.line(text),
            None => {}
        }
    }

    fn line(&mut self, text: &str) {
        let text = printable(&text.replace('\n', " "));
        self.last_line = Instant::now();
        match &self.spinner {
            Some(spinner) => spinner.suspend(|| warn(text)),
            None => warn(format_args!("{} {text}", humantime::format_rfc3339_seconds(SystemTime::now()))),
        }
    }
}
