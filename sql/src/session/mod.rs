//! What a connection remembers between statements, and what each statement can ask of it.

mod environment;
pub(crate) mod frames;
pub(crate) mod results;
mod scopes;
pub(crate) mod script;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::timezone::Tz;
use firndb::layer::stage_files;
use firndb::layer::temporary::Owner;
use firndb::{Database, Name, Snapshot, StatementId, Transaction, code};
use firndb_query::Raise;
use firndb_query::binder::Namespace;
use firndb_query::values::{Context, Value};
use parking_lot::Mutex;

pub(crate) use environment::Builtins;
use frames::Frames;
use results::Results;

use crate::execution::Executor;
use crate::objects::tasks::RunContext;
use crate::{Error, Result};

type AfterCommit = Box<dyn FnOnce(&Session) + Send>;

pub(crate) struct Session {
    pub database: Database,
    pub namespace: Namespace,
    /// The variables' values, which are constants, by their names in upper case.
    pub variables: BTreeMap<String, Value>,
    /// The parameters that ALTER SESSION has set and that need no field of their own, by their names.
    pub parameters: BTreeMap<String, String>,
    pub results: Results,
    pub script: script::Script,
    pub executor: Executor,
    reserved: crate::objects::sequences::Reserved,
    /// What the calling program lends to the running statement.
    pub frames: Option<Frames>,
    builtins: &'static Builtins,
    pub id: u64,
    /// Whether the session has ever named a temporary object, and so may have some to drop.
    has_temporaries: AtomicBool,
    /// The ID of the task whose body the session runs.
    pub task: Option<u64>,
    /// What that task knows of its run.
    pub task_run: Option<Arc<RunContext>>,
    zone: (String, Tz),
    /// The transaction that BEGIN started.
    transaction: Option<Transaction>,
    /// What is to be done if that transaction commits.
    after_commit_hooks: Mutex<Vec<AfterCommit>>,
    /// Whether the transaction is the caller's, so that no statement may end it.
    is_lent: bool,
    scope: scopes::Scope,
    notices: Mutex<Vec<String>>,
    /// The ID of the running statement, once it has read or written.
    statement_id: Mutex<Option<StatementId>>,
}

impl Session {
    pub fn new(database: Database, builtins: &'static Builtins) -> Result<Self> {
        let id = rand::random();
        Ok(Self {
            database,
            namespace: Namespace::default(),
            variables: BTreeMap::new(),
            parameters: BTreeMap::new(),
            results: Results::default(),
            script: script::Script::default(),
            executor: Executor::default(),
            reserved: Default::default(),
            frames: None,
            builtins,
            id,
            has_temporaries: AtomicBool::new(false),
            task: None,
            task_run: None,
            zone: ("UTC".into(), "UTC".parse()?),
            transaction: None,
            after_commit_hooks: Mutex::default(),
            is_lent: false,
            scope: scopes::Scope::default(),
            notices: Mutex::default(),
            statement_id: Mutex::default(),
        })
    }

    pub fn set_time_zone(&mut self, name: &str) -> Result<()> {
        let unknown = |_| {
            Error::new(code::BAD_OPTION_VALUE, format!("invalid value [{name}] for parameter 'TIMEZONE'"))
        };
        self.zone = (name.to_owned(), name.parse().map_err(unknown)?);
        Ok(())
    }

    pub fn context(&self) -> Context {
        let (Namespace { database, schema }, (zone_name, zone)) = (self.namespace.clone(), self.zone.clone());
        Context { now: self.database.now(), zone, zone_name, database, schema }
    }

    /// Tells the user something that is neither a result nor an error.
    pub fn notice(&self, text: impl Into<String>) {
        let (text, mut notices) = (text.into(), self.notices.lock());
        // A statement that starts over after a conflict says everything again.
        if !notices.contains(&text) {
            notices.push(text);
        }
    }

    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(self.notices.get_mut())
    }

    /// What a statement reads: the open transaction, or else the database as it is now.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = self.present()?;
        self.statement_id.lock().get_or_insert(snapshot.statement_id()?);
        Ok(snapshot)
    }

    fn present(&self) -> Result<Snapshot> {
        match &self.transaction {
            Some(transaction) => Ok(Snapshot::clone(transaction)),
            None => Ok(self.database.snapshot()?),
        }
    }

    /// Ends a statement, and gives its ID. A statement that neither read nor wrote gets the ID of what it would have
    /// read.
    pub fn take_statement_id(&mut self) -> Result<StatementId> {
        self.statement_id.get_mut().take().map_or_else(|| Ok(self.present()?.statement_id()?), Ok)
    }

    /// The session as the owner of its temporary objects.
    pub fn owner(&self) -> Owner {
        Owner::new(self.id)
    }

    /// The name under which to create a temporary object.
    pub fn temporary_name(&self, name: &Name) -> Name {
        self.has_temporaries.store(true, Relaxed);
        self.owner().name(name)
    }

    fn drop_temporaries(&self) -> firndb::Result<()> {
        self.database.write(|transaction| {
            self.owner().drop_all(transaction);
            Ok(())
        })?;
        stage_files::remove_dropped(&self.database)
    }

    pub fn in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    pub fn begin(&mut self) -> Result<()> {
        if self.transaction.is_none() {
            self.transaction = Some(self.database.begin()?);
        }
        Ok(())
    }

    /// Puts the caller's transaction in place of the session's, or when called again gives it back.
    pub fn swap_transaction(&mut self, other: &mut Option<Transaction>) {
        std::mem::swap(&mut self.transaction, other);
        self.is_lent = !self.is_lent;
    }

    pub fn commit_lent(&mut self, transaction: Transaction) -> Result<()> {
        self.transaction = Some(transaction);
        self.commit()
    }

    pub fn commit(&mut self) -> Result<()> {
        self.refuse_ending_others()?;
        let Some(mut transaction) = self.transaction.take() else { return Ok(()) };
        let after_commit_hooks = std::mem::take(self.after_commit_hooks.get_mut());
        *self.statement_id.get_mut() = Some(transaction.next_statement_id()?);
        transaction.commit()?;
        for hook in after_commit_hooks {
            hook(self);
        }
        Ok(())
    }

    pub fn run_after_commit_hooks(&mut self) {
        for hook in std::mem::take(self.after_commit_hooks.get_mut()) {
            hook(self);
        }
    }

    /// Does something once the statement that has just run is committed, which may be now or never.
    pub fn after_commit(&mut self, hook: impl FnOnce(&Self) + Send + 'static) {
        if self.in_transaction() {
            self.after_commit_hooks.get_mut().push(Box::new(hook))
        } else {
            hook(self)
        }
    }

    pub fn rollback(&mut self) {
        self.transaction = None;
        self.after_commit_hooks.get_mut().clear();
    }

    /// Runs a statement in the open transaction, or else in one of its own, again after each conflict.
    pub fn write<T>(&mut self, mut work: impl FnMut(&Self, &mut Transaction) -> Result<T>) -> Result<T> {
        let mut work = |session: &Self, transaction: &mut Transaction| -> Result<T> {
            let outcome = work(session, transaction)?;
            *session.statement_id.lock() = Some(transaction.next_statement_id()?);
            Ok(outcome)
        };
        let Some(mut transaction) = self.transaction.take() else {
            return Ok(self.database.write(|transaction| Ok(work(self, transaction)?))?);
        };
        let outcome = transaction.atomically(|transaction| work(self, transaction));
        self.transaction = Some(transaction);
        outcome
    }

    /// Runs a statement that defines objects. As in Snowflake, an open transaction is committed first.
    pub fn define<T>(&mut self, work: impl FnMut(&Self, &mut Transaction) -> Result<T>) -> Result<T> {
        self.commit_implicitly()?;
        self.write(work)
    }

    /// Commits the open transaction, if there is one, and says so.
    pub fn commit_implicitly(&mut self) -> Result<()> {
        if self.in_transaction() {
            self.commit()?;
            self.notice(
                "This statement committed the open transaction, as statements that define objects do.",
            );
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.rollback();
        if self.has_temporaries.load(Relaxed) {
            // If this fails they stay until the handle closes, as after a crash, and no other session sees them.
            let _ = self.drop_temporaries();
        }
    }
}
