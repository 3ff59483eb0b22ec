//! An open folder, and what is done to it outside of any transaction.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use firndb::{Database, ManualClock, Name, Notice, Options};
use pyo3::prelude::*;

use crate::error::Result;
use crate::guarded::Guarded;
use crate::interrupt::{is_in_call, released};
use crate::reports::{Report, collection, report};
use crate::session::Session;

#[pyclass(frozen, module = "firndb._native")]
pub(crate) struct Clock(Arc<ManualClock>);

#[pymethods]
impl Clock {
    #[new]
    fn new(start: SystemTime) -> Self {
        Self(Arc::new(ManualClock::new(start)))
    }

    fn now(&self) -> SystemTime {
        firndb::Clock::now(&*self.0)
    }

    fn set(&self, time: SystemTime) {
        self.0.set(time);
    }
}

/// Hands a notice to the logger `firndb`. A background thread writes to standard error instead: if it waited for the GIL
/// while Python shuts down, the handle could never close.
fn log(notice: &Notice) {
    let logged = || {
        Python::try_attach(|py| {
            let logger = py.import("logging")?.call_method1("getLogger", ("firndb",))?;
            logger.call_method1("warning", ("%s", notice.to_string())).map(drop)
        })
    };
    if !(is_in_call() && matches!(logged(), Some(Ok(())))) {
        let _ = writeln!(std::io::stderr(), "firn: {notice}");
    }
}

/// The descriptors of locks, which a forked child must give up.
#[pyfunction]
pub(crate) fn lock_descriptors() -> Vec<i32> {
    firndb::lock_descriptors().collect()
}

#[pyclass(frozen, module = "firndb._native")]
pub(crate) struct Handle {
    database: Guarded<Database>,
    exact_names: bool,
}

impl Handle {
    /// The name that a call's text means.
    pub fn name(&self, text: &str) -> Name {
        if self.exact_names { Name::exact(text) } else { text.into() }
    }

    pub fn database(&self) -> Result<Database> {
        self.database.with(|database| Ok(database.clone()))
    }

    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Database) -> firndb::Result<T> + Send,
    ) -> Result<T> {
        released(py, || Ok(work(&self.database()?)?))
    }
}

#[pymethods]
impl Handle {
    #[new]
    #[allow(clippy::too_many_arguments, reason = "one for each keyword of `firndb.open`")]
    fn new(
        py: Python<'_>,
        folder: PathBuf,
        create: bool,
        read_only: bool,
        plain_reads: bool,
        background_maintenance: bool,
        clock: Option<PyRef<'_, Clock>>,
        bucket: Option<&str>,
        bucket_cache_bytes: Option<u64>,
        exact_names: bool,
    ) -> Result<Self> {
        let mut options = Options::default()
            .create(create)
            .read_only(read_only)
            .plain_reads(plain_reads)
            .background_maintenance(background_maintenance)
            .on_notice(log);
        if let Some(url) = bucket {
            options = options.bucket(url);
        }
        if let Some(bytes) = bucket_cache_bytes {
            options = options.bucket_cache_bytes(bytes);
        }
        if let Some(clock) = clock {
            options = options.clock(Arc::clone(&clock.0) as _);
        }
        let database = released(py, || Ok(Database::open_with(folder, options)?))?;
        Ok(Self { database: Guarded::new(database, "The database is closed"), exact_names })
    }

    /// Closes the database, and returns the failure of its maintenance if there was one.
    fn close(&self, py: Python<'_>) -> Result<Option<String>> {
        let closed = released(py, || Ok(self.database.take_if_own()?.map(Database::close)))?;
        Ok(closed.and_then(std::result::Result::err).map(|failure| failure.to_string()))
    }

    fn maintenance_failure<'py>(&self, py: Python<'py>) -> Result<Option<Report<'py>>> {
        let failure = self.run(py, |database| Ok(database.maintenance_failure()))?;
        failure.map(|failure| report!(py, failure: time, message)).transpose()
    }

    fn session(&self, py: Python<'_>) -> Result<Session> {
        released(py, || Session::new(&self.database()?))
    }

    fn maintain(&self, py: Python<'_>) -> Result<()> {
        self.run(py, Database::maintain)
    }

    fn optimize<'py>(&self, py: Python<'py>, table: &str) -> Result<Report<'py>> {
        let done = self.run(py, |database| database.optimize(self.name(table)))?;
        report!(py, done: partitions_read, files_written, rows, bytes_written)
    }

    fn vacuum<'py>(&self, py: Python<'py>, dry_run: bool) -> Result<Report<'py>> {
        collection(py, &self.run(py, if dry_run { Database::vacuum_dry_run } else { Database::vacuum })?)
    }

    fn backup<'py>(&self, py: Python<'py>, folder: PathBuf) -> Result<Report<'py>> {
        let done = self.run(py, |database| database.backup(folder))?;
        report!(py, done: commits, files_copied, bytes_copied, files_kept, files_removed)
    }

    fn io_stats<'py>(&self, py: Python<'py>) -> Result<Report<'py>> {
        let totals = self.run(py, |database| Ok(database.io_stats()))?;
        report!(py, totals: bytes_read, bytes_written, syncs, partitions_opened, bucket_requests, bucket_bytes_read)
    }
}
