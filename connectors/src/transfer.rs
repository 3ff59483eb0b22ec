//! What pulls and pushes have in common: running until caught up or until stopped, telling of progress, and outlasting an outage.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use firndb::{Error, ErrorKind, Result};

/// After an outage the first pause is this short, and each later one twice as long, up to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(10)];
const STOP_CHECK: Duration = Duration::from_millis(20);

/// How a pull or a push runs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Control {
    /// Whether to go on after catching up, until `stop` is set.
    pub follow: bool,
    /// Without `follow`, how long the other side may be down before the run fails.
    pub patience: Duration,
    /// Ends the run soon after it is set. What has been committed stays.
    pub stop: Arc<AtomicBool>,
    /// Hears of each step, on the thread of the run.
    pub listener: Arc<dyn Fn(&Step) + Send + Sync>,
}

impl Default for Control {
    fn default() -> Self {
        Self {
            follow: false,
            patience: Duration::from_secs(30),
            stop: Arc::default(),
            listener: Arc::new(|_| {}),
        }
    }
}

/// Something that a run has done, or waits for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step {
    /// So many rows of a table have been copied so far, and are yet to be committed.
    Copying {
        /// The table.
        table: String,
        /// The rows.
        rows: u64,
    },
    /// Some changes have been committed.
    Committed {
        /// The rows that they inserted, updated and deleted.
        rows: u64,
        /// How long after the source's commit that was, if it is known.
        lag: Option<Duration>,
    },
    /// The other side is down, and will be tried again.
    Waiting(String),
    /// Something that the user should know.
    Notice(String),
}

/// The other side can't be reached at present, so that trying again may help.
#[derive(Debug)]
struct Outage(String);

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Outage {}

/// An error after which [`Control::retrying`] tries again.
pub fn outage(message: impl Into<String>) -> Error {
    Error::external(Outage(message.into()))
}

/// Whether the error is an [`outage`].
pub fn is_outage(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|source| source.is::<Outage>())
}

impl Control {
    /// Whether the run should end.
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// Tells the listener of a step.
    pub fn tell(&self, step: Step) {
        (self.listener)(&step);
    }

    /// Runs `attempt` again after each outage, until it ends otherwise or the run is stopped. `attempt` sets its argument once it
    /// has got some work done, which makes the next outage a new one.
    pub fn retrying(&self, mut attempt: impl FnMut(&mut bool) -> Result<()>) -> Result<()> {
        let (mut since, mut pause) = (None, PAUSES[0]);
        loop {
            let (stop, mut has_worked) = (Arc::clone(&self.stop), false);
            let error = match firndb::cancellable(move || stop.load(Relaxed), || attempt(&mut has_worked)) {
                Err(error)
                    if self.is_stopped() && (error.kind() == ErrorKind::Cancelled || is_outage(&error)) =>
                {
                    return Ok(());
                }
                Err(error) if is_outage(&error) => error,
                ended => return ended,
            };
            if has_worked {
                (since, pause) = (None, PAUSES[0]);
            }
            if !self.follow && since.get_or_insert_with(Instant::now).elapsed() + pause > self.patience {
                return Err(error);
            }
            self.tell(Step::Waiting(error.to_string()));
            let start = Instant::now();
            while start.elapsed() < pause && !self.is_stopped() {
                std::thread::sleep(STOP_CHECK);
            }
            if self.is_stopped() {
                return Ok(());
            }
            pause = PAUSES[1].min(pause * 2);
        }
    }
}

/// Whether two stored URLs lead to one source or target. PostgreSQL's options, such as `sslmode`, only say how to get there.
pub(crate) fn is_same_place(first: &str, second: &str) -> bool {
    fn place(url: &str) -> &str {
        url.split_once('?').filter(|_| url.starts_with("postgresql://")).map_or(url, |(address, _)| address)
    }
    place(first) == place(second)
}
