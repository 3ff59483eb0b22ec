//! The runner's refreshes of dynamic tables.

use std::sync::Arc;

use firndb::layer::definitions::RefreshTrigger;
use firndb::layer::dynamic_tables;
use firndb::layer::locks::ObjectLock;
use firndb::{Database, ObjectInfo, Snapshot};
use parking_lot::Mutex;

use crate::refresh::{Due, Graph, due_refreshes, refresh_together};
use crate::session::Session;
use crate::statements::event::Event;
use crate::statements::new_session;
use crate::{Error, Result};

type Unreadable = Vec<(ObjectInfo, Error)>;

#[derive(Clone)]
pub(super) struct Refresher {
    database: Database,
    /// Starting a session takes longer than a small refresh, so they are kept.
    idle_sessions: Arc<Mutex<Vec<Session>>>,
}

impl Refresher {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone(), idle_sessions: Arc::default() }
    }

    fn with_session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let idle = self.idle_sessions.lock().pop();
        let mut session = idle.map_or_else(|| new_session(&self.database), Ok)?;
        session.executor.start_statement();
        let outcome = work(&mut session);
        session.take_notices();
        self.idle_sessions.lock().push(session);
        outcome
    }

    /// The graphs that have something to do, and the tables that this build can't read.
    pub fn look(&self, snapshot: &Snapshot) -> Result<(Vec<Due>, Unreadable)> {
        let tables = dynamic_tables::all(snapshot);
        if tables.is_empty() {
            return Ok(Default::default());
        }
        self.with_session(|session| {
            let graph = Graph::of_listed(session, snapshot, tables, |_| true);
            Ok((due_refreshes(&graph), graph.unreadable))
        })
    }

    /// Two refreshes of one table conflict, so the lock only saves the work of trying.
    pub fn refresh(&self, tables: &[u64], _lock: ObjectLock, report: &mut dyn FnMut(Event)) -> Result<()> {
        let all = self.with_session(|session| {
            session.write(|session, transaction| {
                refresh_together(session, transaction, tables, RefreshTrigger::Scheduled)
            })
        })?;
        all.iter().map(Event::of_refresh).for_each(report);
        Ok(())
    }
}
