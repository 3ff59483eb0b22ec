//! Beginning and committing a transaction, and running a function of Python's as one.

use std::sync::OnceLock;
use std::time::Duration;

use firndb::{Committed, Transaction, WriteOptions};
use firndb_sql::Connection;
use parking_lot::Mutex;
use pyo3::prelude::*;

use super::{Open, Scope};
use crate::error::Result;
use crate::guarded::Guarded;
use crate::interrupt::released;
use crate::writes::Note;

const ENDED: &str = "The transaction has ended";

impl Open {
    /// Follows the commit, and gives the warnings of the transaction's writes. `connection` ran its SQL, if it had any.
    fn finish(&self, committed: &Committed, connection: Option<Connection>) -> Vec<Note> {
        let versions = committed.versions().into_iter().map(|(name, version)| (name.to_string(), version));
        self.committed.get_or_init(|| (committed.number(), committed.time(), versions.collect()));
        if let Some(mut connection) = connection {
            connection.finish_lent();
        }
        std::mem::take(&mut *self.notes.lock())
    }
}

impl Scope {
    pub(super) fn within(&self, py: Python<'_>, transaction: Transaction) -> Self {
        let open = Open {
            transaction: Guarded::new(transaction, ENDED),
            connection: Guarded::new(None, ENDED),
            notes: Mutex::default(),
            committed: OnceLock::new(),
        };
        Self { handle: self.handle.clone_ref(py), open: Some(open) }
    }

    /// Takes the transaction out, to be committed. Later calls on the scope are refused.
    fn end(&self) -> Result<(Transaction, Option<Connection>)> {
        let open = self.open()?;
        let ended = (open.transaction.take()?, open.connection.take()?);
        // A transaction whose database was closed meanwhile must not commit.
        self.handle.get().database()?;
        Ok(ended)
    }

    pub(super) fn commit_once(&self) -> Result<Vec<Note>> {
        let (transaction, connection) = self.end()?;
        Ok(self.open()?.finish(&transaction.commit_returning()?, connection))
    }

    /// Calls `work` with a scope for each attempt, and gives what it gave in the attempt that committed.
    pub(super) fn commit_retrying(
        &self,
        py: Python<'_>,
        work: &Py<PyAny>,
        timeout: Option<Duration>,
    ) -> Result<(Py<PyAny>, Vec<Note>)> {
        let options = timeout.into_iter().fold(WriteOptions::default(), WriteOptions::timeout);
        released(py, || {
            let database = self.outside("run a function as a transaction of its own")?;
            let attempt = |lent: &mut Transaction| -> Result<_> {
                // Python may keep the scope for any time, so the scope owns the transaction, and an empty one stands in.
                let transaction = std::mem::replace(lent, database.begin()?);
                let (outcome, scope) = Python::attach(|py| -> Result<_> {
                    let scope = Py::new(py, self.within(py, transaction))?;
                    Ok((work.call1(py, (&scope,)), scope))
                })?;
                let (ended, outcome) = (scope.get().end(), outcome?);
                let (transaction, connection) = ended?;
                *lent = transaction;
                Ok((outcome, scope, connection))
            };
            let ((outcome, scope, connection), committed) = database.write_with(&options, attempt)?;
            let notes = scope.get().open()?.finish(&committed, connection);
            Ok((outcome, notes))
        })
    }
}
