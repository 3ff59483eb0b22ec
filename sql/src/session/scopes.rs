//! Keeping a procedure's transactions apart from its caller's.

use firndb::Transaction;
use firndb_query::Raise;

use super::{AfterCommit, Session};
use crate::{Error, Result};

/// How the running procedure stands to the transaction that was open when it was called.
#[derive(Default)]
pub(super) enum Scope {
    /// There was none, or no procedure is running.
    #[default]
    Alone,
    /// Its statements are part of that transaction, which it may not end.
    Joined,
    /// That transaction waits while the procedure has one of its own.
    Apart(Box<Waiting>),
}

pub(super) struct Waiting {
    transaction: Option<Transaction>,
    hooks: Vec<AfterCommit>,
    is_lent: bool,
}

impl Session {
    /// Runs a procedure's body. Also tells whether it left a transaction of its own open, which is then rolled back.
    pub fn scoped<T>(&mut self, is_autocommit: bool, body: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let inner = if self.in_transaction() { Scope::Joined } else { Scope::Alone };
        let outer = std::mem::replace(&mut self.scope, inner);
        let outcome = body(self);
        let is_left_open = self.in_transaction()
            && match self.scope {
                // Without AUTOCOMMIT, a change begins a transaction that is the caller's to end.
                Scope::Alone => is_autocommit,
                Scope::Joined => false,
                Scope::Apart(_) => true,
            };
        if is_left_open {
            self.rollback();
        }
        self.rejoin();
        self.scope = outer;
        (outcome, is_left_open)
    }

    /// Sets the caller's transaction aside, so that a procedure can begin its own.
    pub fn part_from_caller(&mut self) {
        if matches!(self.scope, Scope::Joined) {
            self.scope = Scope::Apart(Box::new(Waiting {
                transaction: self.transaction.take(),
                hooks: std::mem::take(self.after_commit_hooks.get_mut()),
                is_lent: std::mem::take(&mut self.is_lent),
            }));
        }
    }

    /// Takes the caller's transaction up again, once the procedure's own has ended.
    pub fn rejoin(&mut self) {
        self.scope = match std::mem::take(&mut self.scope) {
            Scope::Apart(waiting) => {
                (self.transaction, self.is_lent) = (waiting.transaction, waiting.is_lent);
                *self.after_commit_hooks.get_mut() = waiting.hooks;
                Scope::Joined
            }
            other => other,
        };
    }

    /// Fails if the open transaction is not this statement's to end.
    pub fn refuse_ending_others(&self) -> Result<()> {
        let message = match self.scope {
            _ if self.is_lent => {
                "This statement would end the transaction that it was given. Run it outside of it."
            }
            Scope::Joined => {
                "This statement would end the transaction of the procedure's caller. Put BEGIN TRANSACTION before it, or call the \
                 procedure outside a transaction."
            }
            _ => return Ok(()),
        };
        Err(Error::compilation(message))
    }
}
