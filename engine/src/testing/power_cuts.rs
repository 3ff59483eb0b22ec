//! Running an embedder's code again and again, with the power cut one call later each time.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{fmt, mem};

use parking_lot::Mutex;

use super::disk::{Disk, Fault};
use crate::{Database, Options};

/// What each closure of [`cut_power_at_every_call`] gives, so that `?` works on any error.
pub type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// What the work has told the outside world, such as the orders that it confirmed. Clones share one list, on any thread.
pub struct Acknowledged<T> {
    disk: Disk,
    items: Arc<Mutex<Vec<T>>>,
}

impl<T> Acknowledged<T> {
    /// Adds to the list. After the cut this does nothing, since a machine without power tells nobody anything.
    pub fn push(&self, item: T) {
        let mut items = self.items.lock();
        if !self.disk.is_dead() {
            items.push(item);
        }
    }
}

impl<T> Clone for Acknowledged<T> {
    fn clone(&self) -> Self {
        Self { disk: self.disk.clone(), items: Arc::clone(&self.items) }
    }
}

impl<T: fmt::Debug> fmt::Debug for Acknowledged<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Acknowledged").field(&*self.items.lock()).finish()
    }
}

/// Cuts the power at each call that `work` makes to the disk, and has `check` look at what survives. Gives the number of cuts.
///
/// `setup` runs once, on an empty disk. `work` then runs on a fresh copy of that disk for each cut: at its first call, at its
/// second, and so on, and at last just after its end. It opens the database itself with [`Disk::open`], and may use any options
/// and threads. From the cut on, every call to the disk fails, and `work` must return. Its error or panic is then ignored.
///
/// After each run, what survived is opened with `options`. `check` gets that database, and what `work` had
/// [acknowledged](Acknowledged::push) before the cut. A commit that was under way may stand without having been acknowledged.
///
/// ```
/// use firndb::Options;
/// use firndb::arrow_array::record_batch;
/// use firndb::testing::cut_power_at_every_call;
///
/// let order = |id: i64| record_batch!(("id", Int64, [id])).unwrap();
/// cut_power_at_every_call(
///     Options::default(),
///     |disk| Ok(disk.open(Options::default())?.write(|tx| tx.create_table("orders", &order(0).schema()))?),
///     |disk, confirmed| {
///         let db = disk.open(Options::default())?;
///         for id in 0..3 {
///             db.write(|tx| tx.append("orders", [order(id)]))?;
///             confirmed.push(id);
///         }
///         Ok(())
///     },
///     |db, confirmed| {
///         let stored = db.snapshot()?.table("orders")?.rows() as usize;
///         assert!(stored == confirmed.len() || stored == confirmed.len() + 1);
///         Ok(())
///     },
/// );
/// ```
///
/// # Panics
///
/// If `setup` fails, `work` fails with the power on, what survived can't be opened, or `check` fails. The message names the
/// call at which the power was cut.
#[track_caller]
pub fn cut_power_at_every_call<T>(
    options: Options,
    setup: impl FnOnce(&Disk) -> Outcome,
    mut work: impl FnMut(&Disk, &Acknowledged<T>) -> Outcome,
    mut check: impl FnMut(Database, &[T]) -> Outcome,
) -> usize {
    let prepared = Disk::new(0);
    if let Err(error) = setup(&prepared) {
        panic!("The setup failed: {error}");
    }
    let (start, mut cut) = (prepared.image(), 0);
    loop {
        // Each run draws the same IDs, so work on one thread makes the same calls up to the cut.
        let disk = start.clone().boot(0);
        disk.plan(Fault::Death, move |call, _| call == cut);
        let acknowledged = Acknowledged { disk: disk.clone(), items: Arc::default() };
        let failure = failure_of(|| work(&disk, &acknowledged));
        let was_cut = disk.is_dead();
        let moment = match (was_cut, failure) {
            (true, _) => {
                let call = disk.calls_since(cut).remove(0);
                format!("at call {cut} ({:?} {})", call.op, call.name)
            }
            (false, None) => "after the work".to_owned(),
            (false, Some(failure)) => panic!("The work failed with the power on: {failure}"),
        };
        // The list is taken first, so that all in it had happened by the time of the image, whatever threads still run.
        let items = mem::take(&mut *acknowledged.items.lock());
        let survivor = disk.after_power_cut(cut as u64);
        if let Some(failure) = failure_of(|| check(survivor.open(options.clone())?, &items)) {
            panic!("With the power cut {moment}, and {} acknowledged: {failure}", items.len());
        }
        cut += 1;
        if !was_cut {
            return cut;
        }
    }
}

/// The message of the error or the panic that `run` ends with, if any.
fn failure_of(run: impl FnOnce() -> Outcome) -> Option<String> {
    match catch_unwind(AssertUnwindSafe(run)) {
        Ok(outcome) => outcome.err().map(|error| error.to_string()),
        Err(panic) => Some(message_of(&*panic).to_owned()),
    }
}

fn message_of(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message")
}
