//! Tasks: statements that run on a schedule, after other tasks, or when a stream has data.
//!
//! What a task has done is attached to it, so that a run never rewrites what a user may be altering. Only the holder of a
//! task's lock runs it.

mod graph;
mod graph_run;
mod history;
mod schedule;
mod trigger;

use std::time::{Duration, SystemTime};

use firndb::layer::definitions::{self, Suspension, TaskOptions};
pub(crate) use firndb::layer::definitions::{
    Run, RunSource as Source, RunState as State, SuspensionCause, TaskProgress as Progress,
};
use firndb::{ObjectInfo, Transaction};

pub(crate) use graph::Graph;
pub(crate) use graph_run::{GraphRun, Notes, RunContext};
pub(crate) use history::{cut_off, noted_runs, progress, record_run, runs, save_progress, state_name};
pub(crate) use schedule::Schedule;
pub(crate) use trigger::{Due, holds};

use crate::Result;

const DEFAULT_FAILURES: u64 = 10;
const DEFAULT_TIMEOUT_MS: u64 = 3_600_000;
pub(crate) const LONGEST_TIMEOUT_MS: u64 = 604_800_000;
const DEFAULT_TRIGGER_SECONDS: u64 = 30;

#[derive(Clone)]
pub(crate) struct Task {
    pub object: ObjectInfo,
    pub definition: definitions::Task,
    pub options: TaskOptions,
}

/// Waits are counted from whole milliseconds, since commits nudge a clock that stands still by a microsecond each.
pub(crate) fn to_millisecond(time: SystemTime) -> SystemTime {
    let excess = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().subsec_nanos() % 1_000_000;
    time - Duration::from_nanos(excess.into())
}

impl Task {
    pub fn of(object: &ObjectInfo) -> Result<Self> {
        let options = definitions::attached(object)?.unwrap_or_default();
        Ok(Self { object: object.clone(), definition: definitions::read(object)?, options })
    }

    /// The IDs of the tasks that it follows.
    pub fn after(&self) -> impl Iterator<Item = u64> {
        self.definition.after.iter().map(|id| id.0)
    }

    pub fn id(&self) -> u64 {
        self.object.id()
    }

    pub fn is_started(&self) -> bool {
        self.definition.resumed.is_some()
    }

    pub fn is_root(&self) -> bool {
        self.definition.after.is_empty() && self.options.finalizes.is_none()
    }

    pub fn schedule(&self) -> Option<Schedule> {
        self.definition.schedule.as_ref()?.parse().ok()
    }

    pub fn suspend(&mut self, now: SystemTime, cause: SuspensionCause) {
        if self.definition.resumed.take().is_some() {
            self.definition.suspended = Some(Suspension { time: now, cause });
        }
    }

    pub fn is_suspended_for_failures(&self) -> bool {
        !self.is_started()
            && self.definition.suspended.is_some_and(|it| it.cause == SuspensionCause::Failures)
    }

    /// A run that has yet to start.
    pub fn planned(&self, root: &Self, source: Source, scheduled: SystemTime) -> Run {
        Run {
            state: State::Scheduled,
            source,
            root: root.id(),
            group: 0,
            body: self.definition.body.clone(),
            condition: self.definition.condition.clone(),
            scheduled,
            started: None,
            completed: None,
            statement_id: None,
            error: None,
        }
    }

    pub fn save(&self, transaction: &mut Transaction) -> Result<()> {
        definitions::replace(transaction, &self.object, &self.definition)?;
        if self.options != definitions::attached(&self.object)?.unwrap_or_default() {
            definitions::attach(transaction, &self.object, &self.options)?;
        }
        Ok(())
    }

    /// How many failures in a row suspend its graph, with 0 for no limit.
    pub fn most_failures(&self, root: &Self) -> u64 {
        self.definition.most_failures.or(root.definition.most_failures).unwrap_or(DEFAULT_FAILURES)
    }

    pub fn timeout(&self, root: &Self) -> Duration {
        let millis = self.definition.timeout_ms.or(root.definition.timeout_ms).unwrap_or(DEFAULT_TIMEOUT_MS);
        Duration::from_millis(if millis == 0 { LONGEST_TIMEOUT_MS } else { millis })
    }

    /// How long a triggered task rests before it tries again on the same changes.
    fn trigger_interval(&self) -> Duration {
        Duration::from_secs(self.definition.trigger_seconds.unwrap_or(DEFAULT_TRIGGER_SECONDS))
    }
}
