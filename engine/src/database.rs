//! The handle to a database's folder.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::engine::Engine;
use crate::maintenance::Maintainer;
use crate::storage::{Folder, LocalStorage, Storage};
use crate::{ErrorKind, IoStats, Options, Result, Snapshot, Transaction};

/// Each conflict means that another transaction committed, so this many in a row is a crowd, not a loop.
const MOST_ATTEMPTS: u32 = 1000;

/// An open database. Clones share one handle, and any number of threads and processes may use one folder.
///
/// When the last clone and the last transaction are gone, it finishes the maintenance that is due.
#[derive(Clone)]
pub struct Database(Arc<Handle>);

struct Handle {
    engine: Arc<Engine>,
    maintainer: Maintainer,
}

impl Database {
    /// Opens the database in `folder`, making one if the folder is missing or empty.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(folder, Options::default())
    }

    /// Opens the database in `folder` as `options` say.
    pub fn open_with(folder: impl AsRef<Path>, options: Options) -> Result<Self> {
        Self::open_on(Arc::new(LocalStorage::new(folder.as_ref())), options)
    }

    #[doc(hidden)]
    pub fn open_on(storage: Arc<dyn Storage>, options: Options) -> Result<Self> {
        let engine = Engine::open(Folder::new(storage), options)?;
        Ok(Self(Arc::new(Handle { maintainer: Maintainer::new(Arc::clone(&engine)), engine })))
    }

    /// The database as it is now, to read. This never waits for a writer.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.engine().pin().map(Snapshot::of)
    }

    /// Starts a transaction.
    pub fn begin(&self) -> Result<Transaction> {
        Transaction::new(self.clone(), self.snapshot()?)
    }

    /// Runs `work` in a transaction and commits it. After a conflict it runs `work` again on a new snapshot.
    pub fn write<T>(&self, mut work: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut attempt = 1;
        loop {
            let mut transaction = self.begin()?;
            let outcome = work(&mut transaction)?;
            match transaction.commit() {
                Err(error) if error.kind() == ErrorKind::Conflict && attempt < MOST_ATTEMPTS => {
                    // Rivals that all try again at once would meet again.
                    let longest = 50 << attempt.min(7);
                    std::thread::sleep(Duration::from_micros(self.engine().folder.random()? % longest));
                    attempt += 1;
                }
                committed => return committed.map(|()| outcome),
            }
        }
    }

    /// Does now, and waits for, what the background thread does when it is due: moves rows out of the log,
    /// folds small and mostly deleted partitions, and saves a checkpoint.
    pub fn maintain(&self) -> Result<()> {
        self.0.maintainer.run_all()
    }

    /// The present by the database's clock, which is never before the last commit that this handle has seen.
    pub fn now(&self) -> SystemTime {
        crate::clock::system_time(self.engine().now(&self.engine().log.known()))
    }

    /// Running totals of this handle's file access.
    pub fn io_stats(&self) -> IoStats {
        self.engine().folder.stats()
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    pub(crate) fn maintainer(&self) -> &Maintainer {
        &self.0.maintainer
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.engine.is_forked() {
            self.maintainer.abandon();
        } else {
            self.maintainer.finish();
            self.engine.log.close();
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Database").field(&self.engine().folder.root()).finish()
    }
}
