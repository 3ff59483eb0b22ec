//! Pulls and pushes.
//!
//! A run waits on sockets, where it can't look for signals. So it has a thread of its own, and the caller's thread hears
//! of its steps, runs the signal handlers and tells it when to stop.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use firndb::{Database, Name, ObjectKind};
use firndb_sql::Connection;
use firndb_sql::health::TransferStatus;
use firndb_sql::transfers::{Control, Step, pull, push};
use pyo3::prelude::*;

use crate::database::Handle;
use crate::error::{Failure, Result};
use crate::interrupt::{CHECK_INTERVAL, released};
use crate::reports::{Report, report};

/// As much as a main thread has, since a push of a view plans its query.
const STACK_BYTES: usize = 8 << 20;

/// How the caller wants a run to go.
#[derive(FromPyObject)]
pub(crate) struct Watch {
    follow: bool,
    patience: Option<Duration>,
    /// Takes each step, as a dict.
    hear: Py<PyAny>,
    /// Says whether the run should end.
    is_stopped: Py<PyAny>,
}

impl Watch {
    /// Runs `work`, which gives the transfer's name and its count of rows.
    fn run<'py>(
        &self,
        py: Python<'py>,
        handle: &Handle,
        work: impl FnOnce(&Database, &Control) -> firndb::Result<(Name, u64)> + Send,
    ) -> Result<Report<'py>> {
        let (name, rows) = released(py, || {
            let database = handle.database()?;
            // A channel without room keeps the run from getting ahead of its listener.
            let (sender, steps) = mpsc::sync_channel(0);
            let mut control = Control::default();
            control.follow = self.follow;
            control.patience = self.patience.unwrap_or(control.patience);
            let teller = sender.clone();
            control.listener = Arc::new(move |step: &Step| _ = teller.send(Some(step.clone())));
            let stop = Arc::clone(&control.stop);
            std::thread::scope(|scope| {
                let thread = std::thread::Builder::new().name("firn-transfer".into()).stack_size(STACK_BYTES);
                let run = move || {
                    let outcome = work(&database, &control);
                    _ = sender.send(None);
                    outcome
                };
                let run = thread.spawn_scoped(scope, run).map_err(PyErr::from)?;
                let heard = self.listen(handle, steps, || stop.store(true, Relaxed));
                stop.store(true, Relaxed);
                let outcome = run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                heard?;
                Ok(outcome?)
            })
        })?;
        report!(py, self: ; name = name.to_string(), rows = rows)
    }

    /// Hands on the steps until the run ends, an exception is raised, or the database is closed.
    fn listen(&self, handle: &Handle, steps: Receiver<Option<Step>>, stop: impl Fn()) -> Result<()> {
        loop {
            let step = match steps.recv_timeout(CHECK_INTERVAL) {
                Ok(None) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Ok(step) => step,
                Err(RecvTimeoutError::Timeout) => None,
            };
            handle.database()?;
            let is_stopped = Python::try_attach(|py| -> Result<bool> {
                py.check_signals()?;
                if let Some(step) = &step {
                    self.hear.call1(py, (step_report(py, step)?,))?;
                }
                Ok(self.is_stopped.call0(py)?.is_truthy(py)?)
            });
            if is_stopped.unwrap_or(Ok(true))? {
                stop();
            }
        }
    }
}

fn step_report<'py>(py: Python<'py>, step: &Step) -> Result<Report<'py>> {
    match step {
        Step::Copying { table, rows } => report!(py, step: ; kind = "copying", table = table, rows = rows),
        Step::Committed { rows, lag } => report!(py, step: ; kind = "committed", rows = rows, lag = lag),
        Step::Waiting(cause) => report!(py, step: ; kind = "waiting", message = cause),
        Step::Notice(text) => report!(py, step: ; kind = "notice", message = text),
        other => report!(py, step: ; kind = "other", message = format!("{other:?}")),
    }
}

/// The pulls and pushes of an open folder.
#[pyclass(frozen, module = "firndb._native")]
pub(crate) struct Transfers(Py<Handle>);

#[pymethods]
impl Transfers {
    #[new]
    fn new(handle: Py<Handle>) -> Self {
        Self(handle)
    }

    #[allow(clippy::too_many_arguments, reason = "one for each option of a pull")]
    fn pull<'py>(
        &self,
        py: Python<'py>,
        url: &str,
        tables: Vec<String>,
        name: Option<&str>,
        into: Option<&str>,
        resync: bool,
        watch: Watch,
    ) -> Result<Report<'py>> {
        let (handle, mut options) = (self.0.get(), pull::PullOptions::default());
        options.tables = tables;
        options.name = name.map(|name| handle.name(name));
        options.into = into.map(|schema| handle.name(schema));
        options.resync = resync;
        watch.run(py, handle, |database, control| {
            pull::pull(database, url, &options, control).map(|done| (done.name, done.rows))
        })
    }

    #[allow(clippy::too_many_arguments, reason = "one for each option of a push")]
    fn push<'py>(
        &self,
        py: Python<'py>,
        source: &str,
        url: &str,
        key: Vec<String>,
        name: Option<&str>,
        target_table: Option<String>,
        is_plain: bool,
        resync: bool,
        watch: Watch,
    ) -> Result<Report<'py>> {
        let (handle, mut options) = (self.0.get(), push::PushOptions::default());
        options.key = key;
        options.name = name.map(|name| handle.name(name));
        options.target_table = target_table;
        options.is_plain = is_plain;
        options.resync = resync;
        watch.run(py, handle, |database, control| {
            let done = Connection::new(database)?.push(handle.name(source), url, &options, control)?;
            Ok((done.name, done.rows))
        })
    }

    fn remove_pull(&self, py: Python<'_>, url_or_name: &str, force: bool) -> Result<()> {
        released(py, || Ok(pull::remove(&self.0.get().database()?, url_or_name, force).map(drop)?))
    }

    /// Removes the push of a source to `url`, or without a URL the push of that name.
    fn remove_push(&self, py: Python<'_>, name: &str, url: Option<&str>) -> Result<()> {
        released(py, || {
            let (database, name) = (self.0.get().database()?, self.0.get().name(name));
            match url {
                Some(url) => Ok(push::remove(&database, &name, url).map(drop)?),
                None => Ok(push::remove_named(&database, &name)?),
            }
        })
    }

    fn statuses<'py>(&self, py: Python<'py>, of_pulls: bool) -> Result<Vec<Report<'py>>> {
        let statuses = released(py, || {
            let database = self.0.get().database()?;
            let objects =
                database.snapshot()?.objects(if of_pulls { ObjectKind::Pull } else { ObjectKind::Push });
            let status = |object| TransferStatus::of(object, database.now()).map_err(Failure::from);
            objects.iter().map(status).collect::<Result<Vec<_>>>()
        })?;
        let report = |status: &TransferStatus| {
            let tables: Vec<_> = status.tables.iter().map(Name::to_string).collect();
            report!(py, status: url, rows, lag, error; name = status.name.to_string(), tables = tables)
        };
        statuses.iter().map(report).collect()
    }
}
