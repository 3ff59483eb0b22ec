//! [`Database`]: opening a folder, starting reads and writes, maintenance, and waiting for commits.

mod defaults;
mod retrying;
mod waiting;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

pub use defaults::{DefaultEvaluator, DefaultRequest};
pub use retrying::WriteOptions;

use crate::audit::back_up;
use crate::base::clock;
use crate::engine::Engine;
use crate::maintenance::Handle;
use crate::retention::collect;
use crate::storage::{Folder, LocalStorage, Storage};
use crate::{
    Backup, Collection, Compaction, IoStats, MaintenanceFailure, Name, Options, Result, Snapshot, Transaction,
};

/// An open database. Clones share one handle, and any number of threads and processes may use one folder.
///
/// A handle belongs to the folder that it opened. Once that is moved, removed or replaced, every call fails.
///
/// When the last clone and the last transaction are gone, the handle finishes the maintenance that is due.
#[derive(Clone)]
pub struct Database(Arc<Handle>);

impl Database {
    /// Opens the database in `folder`, making one if the folder is missing or empty.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(folder, Options::default())
    }

    /// Opens the database in `folder` as `options` say.
    pub fn open_with(folder: impl AsRef<Path>, options: Options) -> Result<Self> {
        Self::open_on(Arc::new(LocalStorage::new(folder.as_ref())), options)
    }

    pub(crate) fn open_on(storage: Arc<dyn Storage>, options: Options) -> Result<Self> {
        let engine = Engine::open(Folder::new(storage), options)?;
        Ok(Self(Arc::new(Handle::new(engine))))
    }

    /// The database as it is now, to read. This never waits for a writer.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.engine().pin().map(Snapshot::of)
    }

    /// Starts a transaction.
    pub fn begin(&self) -> Result<Transaction> {
        Transaction::new(Arc::clone(&self.0), self.snapshot()?)
    }

    /// Does now, and waits for, what the background thread does when it is due: moves rows out of the log,
    /// folds small and mostly deleted partitions, saves a checkpoint, and removes the files that nothing needs.
    pub fn maintain(&self) -> Result<()> {
        self.0.maintainer.run_all()
    }

    /// Compacts one table now, and sorts it if it is clustered. Its rows keep their IDs, and no stream or feed shows it.
    pub fn optimize(&self, table: impl Into<Name>) -> Result<Compaction> {
        let table = self.snapshot()?.resolve_table(&table.into())?.object.id;
        self.0.maintainer.optimize(table)
    }

    /// Expires the versions and dropped objects whose retention has ended, and removes the files that nothing needs any
    /// more.
    pub fn vacuum(&self) -> Result<Collection> {
        self.0.maintainer.vacuum()
    }

    /// What [`vacuum`](Self::vacuum) would do now. This changes nothing, and works on a read-only handle.
    pub fn vacuum_dry_run(&self) -> Result<Collection> {
        collect(self.engine(), true)
    }

    /// The latest failure of maintenance that has not succeeded since, whichever process it happened in.
    pub fn maintenance_failure(&self) -> Option<MaintenanceFailure> {
        self.0.maintainer.failure()
    }

    /// Closes the handle, as dropping it does, and reports a failure of its maintenance. No commit is lost either way.
    ///
    /// While a clone or a transaction keeps the handle open, the work that is still due is left to the last of them.
    pub fn close(self) -> Result<()> {
        match Arc::try_unwrap(self.0) {
            Ok(mut handle) => {
                handle.close();
                handle.maintainer.own_failure()
            }
            Err(shared) => shared.maintainer.own_failure(),
        }
    }

    /// The present by the database's clock, which is never before the last commit that this handle has seen.
    pub fn now(&self) -> SystemTime {
        clock::system_time(self.engine().now(&self.engine().log.known()))
    }

    /// The URL at which the database keeps its partitions, unless they are in its folder.
    pub fn bucket(&self) -> Option<&str> {
        self.engine().log.identity.bucket.as_deref()
    }

    /// Running totals of this handle's file access.
    pub fn io_stats(&self) -> IoStats {
        self.engine().folder.stats()
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    /// Copies the database as it is now, with its retained history and its streams, to a new or empty folder, or brings
    /// an earlier backup there up to date. Writers go on meanwhile. Partitions in a bucket are copied into the folder too.
    ///
    /// The files of internal stages are those of the same moment. Statements that change them wait while the last few
    /// are copied.
    ///
    /// What it copies is checked first. It refuses a backup that has been written to. If it is interrupted, run it again.
    pub fn backup(&self, folder: impl AsRef<Path>) -> Result<Backup> {
        back_up(self.engine(), folder.as_ref())
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Database").field(&self.engine().folder.root()).finish()
    }
}
