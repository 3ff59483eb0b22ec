//! What needs an operator's attention, for `firn check`.
//!
//! Each kind of object has a file here, and a line in [`Checkup::all`].

mod dynamic_tables;
mod pipes;
mod streams;
mod tasks;
mod transfers;

use std::time::Duration;

use firndb::{Database, Name, ObjectInfo, Snapshot};

pub use self::transfers::TransferStatus;
use crate::session::Session;
use crate::statements::event::kind_name;
use crate::statements::new_session;
use crate::{Error, Result};

/// Something that has stopped working, or soon will.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// `stream`, `task`, `pipe`, `dynamic table`, `pull`, `push` or `maintenance`.
    pub kind: String,
    /// The object's name. Maintenance has none.
    pub name: Option<Name>,
    /// One word for programs, such as `stale`.
    pub state: &'static str,
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
}

impl Finding {
    fn new(object: &ObjectInfo, state: &'static str, cause: impl ToString, remedy: impl ToString) -> Self {
        Self {
            kind: kind_name(object.kind()),
            name: Some(object.name()),
            state,
            cause: cause.to_string(),
            remedy: remedy.to_string(),
        }
    }

    /// An object that can't be examined is a finding of its own, so that it hides no other.
    fn unchecked(object: &ObjectInfo, error: Error) -> Option<Self> {
        let remedy = match error.kind() {
            firndb::ErrorKind::NewerVersion => "Upgrade Firn.",
            _ => "Run `firn verify` to look for damage.",
        };
        Some(Self::new(object, "unchecked", error, remedy))
    }
}

/// An examination of one snapshot. It commits nothing, and works on a read-only handle.
pub struct Checkup {
    session: Session,
    snapshot: Snapshot,
}

impl Checkup {
    /// Examines the database as it is now.
    pub fn new(database: &Database) -> Result<Self> {
        Ok(Self { session: new_session(database)?, snapshot: database.snapshot()? })
    }

    /// Every finding. A stream is at risk if it goes stale `within` that time, and a pipe is behind if a file has
    /// waited for longer than `pipe_lag`. So is a pull or a push that lags by that much, and a dynamic table that is
    /// that much staler than its own lag.
    pub fn all(&self, within: Duration, pipe_lag: Duration) -> Result<Vec<Finding>> {
        let mut findings = self.streams(within);
        findings
            .retain(|it| it.state == "at_risk" || !it.name.as_ref().is_some_and(|name| self.is_pushed(name)));
        findings.extend(self.tasks()?);
        findings.extend(self.pipes(pipe_lag));
        findings.extend(self.dynamic_tables(pipe_lag));
        findings.extend(self.transfers(pipe_lag));
        findings.extend(self.maintenance());
        Ok(findings)
    }

    fn maintenance(&self) -> Option<Finding> {
        let failure = self.session.database.maintenance_failure()?;
        let ago = self.session.database.now().duration_since(failure.time).unwrap_or_default();
        Some(Finding {
            kind: "maintenance".to_owned(),
            name: None,
            state: "failed",
            cause: format!("It last failed {} ago. {}", shown(ago), failure.message),
            remedy: "Mend the cause. Maintenance tries again after a commit, and OPTIMIZE and VACUUM do so at once."
                .to_owned(),
        })
    }
}

/// A span of time to the second, as in `11h 59m 58s`.
fn shown(span: Duration) -> impl std::fmt::Display {
    humantime::format_duration(Duration::from_secs(span.as_secs()))
}
