//! Running a root task and those that follow it, and recording each run.
//!
//! A run commits its start before its body begins. So a slot of a schedule is taken once, and a run that is cut off
//! is found by whoever next holds the task's lock. The root's lock is held until its whole graph has run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use firndb::layer::definitions::{Backlog, RunError, SuspensionCause};
use firndb::layer::locks::{self, ObjectLock};
use firndb::{Database, ObjectInfo, Snapshot, code};
use firndb_connectors::stages::confinement::Confined;
use firndb_query::Raise;
use firndb_query::binder::Binder;
use firndb_query::error::cancelled;
use serde_json::json;

use super::body;
use crate::execution::Canceller;
use crate::objects::event_tables::{Level, Outcome};
use crate::objects::lookup::find_again;
use crate::objects::tasks::{
    self, Due, Graph, GraphRun, Notes, Run, RunContext, Source, State, Task, holds, to_millisecond,
};
use crate::session::Session;
use crate::{Error, Result};

const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// Runs tasks in one database, for one caller.
pub(crate) struct Runs<'a> {
    pub database: &'a Database,
    pub canceller: Canceller,
    /// Told of each run that ends.
    pub report: &'a mut dyn FnMut(&Task, &Run),
}

/// EXECUTE TASK. It fails as the first run did that failed and that no retry made good.
pub(crate) fn execute(session: &Session, object: &ObjectInfo, is_retry: bool) -> Result<()> {
    let mut failures: Vec<(u64, Error)> = Vec::new();
    let mut report = |task: &Task, run: &Run| {
        let name = task.object.name();
        failures.retain(|(id, _)| *id != task.id());
        match (&run.error, run.completed) {
            (Some(RunError { message, .. }), Some(_)) => {
                failures
                    .push((task.id(), Error::new(code::EXECUTION, format!("Task {name} failed: {message}"))));
            }
            (Some(_), None) => session.notice(format!("The last run of task {name} was cut off.")),
            _ if run.state == State::Skipped => {
                session.notice(format!("Task {name} was skipped: its WHEN is false."))
            }
            _ => {}
        }
    };
    let database = &session.database;
    let mut runs = Runs { database, canceller: session.executor.canceller.clone(), report: &mut report };
    let _lock = match session.task.is_some() {
        // The lock's holder may be this very task, or a task that waits for it, so waiting could never end.
        true => locks::try_lock(database, object)?.ok_or_else(|| {
            Error::new(
                code::EXECUTION,
                format!("Task {} is running, and a task can't wait for one.", object.name()),
            )
        })?,
        false => runs.wait_for(object)?,
    };
    runs.recover(object)?;
    let graph = Graph::of(&database.snapshot()?);
    let task = graph.require(object)?;
    if !task.is_root() {
        let (name, root) = (object.name(), graph.root_of(task).object.name());
        return Err(Error::compilation(format!(
            "EXECUTE TASK can't be called on the non-root task {name}: call it on {root}."
        )));
    }
    let graph_run = if is_retry {
        last_failed(&database.snapshot()?, &graph, task)?
    } else {
        new_run(task, database.now())
    };
    runs.run_graph(&graph, task, Source::Statement, graph_run)?;
    failures.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
}

fn new_run(root: &Task, scheduled: SystemTime) -> GraphRun {
    let notes = Notes { config: root.options.config.clone(), ..Notes::default() };
    GraphRun { group: rand::random(), scheduled, notes, succeeded: BTreeMap::new() }
}

/// The graph's last run, ready for another attempt. It fails unless a task other than the finalizer failed in that run.
fn last_failed(snapshot: &Snapshot, graph: &Graph, root: &Task) -> Result<GraphRun> {
    let nothing = || {
        Error::compilation(format!("The last run of task {} has no failure to retry.", root.object.name()))
    };
    let of_root = tasks::runs(snapshot, &root.object)?;
    let group = of_root.iter().rfind(|run| run.state != State::Skipped).ok_or_else(nothing)?.group;
    let first = of_root.iter().find(|run| run.group == group).ok_or_else(nothing)?;
    let (mut again, mut has_failure) = (GraphRun { group, ..new_run(root, first.scheduled) }, false);
    again.notes.is_manual_retry = true;
    for task in graph.descent(root).into_iter().filter(|task| task.options.finalizes.is_none()) {
        let runs = tasks::noted_runs(snapshot, &task.object)?;
        let Some((run, notes)) = runs.into_iter().rfind(|(run, _)| run.group == group) else { continue };
        again.notes.earlier_attempts = again.notes.earlier_attempts.max(notes.earlier_attempts + 1);
        has_failure |= run.has_failed();
        if run.state == State::Succeeded {
            again.succeeded.insert(task.id(), notes.return_value);
        }
    }
    if has_failure { Ok(again) } else { Err(nothing()) }
}

impl Runs<'_> {
    /// Does what a task needs, now that the caller has its lock. Another process may just have done it.
    pub fn attend(&mut self, object: &ObjectInfo, _lock: ObjectLock) -> Result<()> {
        self.recover(object)?;
        let snapshot = self.database.snapshot()?;
        let graph = Graph::of(&snapshot);
        let Some(task) = graph.get(object.id()) else { return Ok(()) };
        match task.due(&snapshot, &tasks::progress(&snapshot, &task.object)?, self.database.now()) {
            Due::Now(source, scheduled) => self.run_graph(&graph, task, source, new_run(task, scheduled)),
            Due::At(_) | Due::Idle => Ok(()),
        }
    }

    fn wait_for(&self, task: &ObjectInfo) -> Result<ObjectLock> {
        while !self.canceller.is_cancelled() {
            match locks::try_lock(self.database, task)? {
                Some(lock) => return Ok(lock),
                None => std::thread::sleep(LOCK_RETRY_INTERVAL),
            }
        }
        Err(cancelled())
    }

    /// Records a run that the lock's last holder never ended.
    fn recover(&mut self, task: &ObjectInfo) -> Result<()> {
        let snapshot = self.database.snapshot()?;
        let Some(task) = find_again(&snapshot, task) else { return Ok(()) };
        let running = tasks::progress(&snapshot, &task)?.running;
        running.map_or(Ok(()), |run| self.end(&task, tasks::cut_off(run), &Notes::default(), None, false))
    }

    /// Attempts the graph until nothing fails or the retries are used up, and then runs its finalizer.
    fn run_graph(
        &mut self,
        graph: &Graph,
        root: &Task,
        source: Source,
        mut graph_run: GraphRun,
    ) -> Result<()> {
        let mut has_run = false;
        for retries_left in (0..=root.options.retries).rev() {
            let states = self.attempt(graph, root, source, &mut graph_run, retries_left > 0)?;
            has_run |= states.iter().any(|state| *state != State::Skipped);
            if retries_left == 0 || !states.contains(&State::Failed) || self.canceller.is_cancelled() {
                break;
            }
            graph_run.notes.earlier_attempts += 1;
            graph_run.notes.is_manual_retry = false;
        }
        if let Some(finalizer) = graph.finalizer(root).filter(|finalizer| has_run && finalizer.is_started()) {
            self.run_task(graph, finalizer, source, &mut graph_run, false)?;
        }
        Ok(())
    }

    /// Runs the tasks that have yet to succeed, and gives how each ended. A child runs if it has a predecessor that ran, and
    /// every one that is resumed has succeeded.
    fn attempt(
        &mut self,
        graph: &Graph,
        root: &Task,
        source: Source,
        graph_run: &mut GraphRun,
        has_retry: bool,
    ) -> Result<Vec<State>> {
        let mut states = Vec::new();
        for task in graph.descent(root) {
            let has_succeeded = |task: &Task| graph_run.succeeded.contains_key(&task.id());
            let is_next = task.is_started()
                && task.after().all(|id| graph.get(id).is_some())
                && graph.predecessors(task).any(has_succeeded)
                && graph.predecessors(task).all(|before| has_succeeded(before) || !before.is_started());
            if (task.is_root() || is_next) && !has_succeeded(task) {
                states.extend(self.run_task(graph, task, source, graph_run, has_retry)?);
            }
        }
        Ok(states)
    }

    /// Runs one task, and says how it ended, unless there was no run.
    fn run_task(
        &mut self,
        graph: &Graph,
        task: &Task,
        source: Source,
        graph_run: &mut GraphRun,
        has_retry: bool,
    ) -> Result<Option<State>> {
        let root = graph.root_of(task);
        let lock = (!task.is_root()).then(|| self.wait_for(&task.object)).transpose()?;
        if lock.is_some() {
            self.recover(&task.object)?;
        }
        let is_first = task.is_root() && graph_run.notes.earlier_attempts == 0;
        let scheduled = if is_first { graph_run.scheduled } else { self.database.now() };
        let mut run = Run { group: graph_run.group, ..task.planned(root, source, scheduled) };
        let value_of = |before: &Task| graph_run.succeeded.get(&before.id()).cloned().flatten();
        let context = Arc::new(RunContext {
            task: task.object.name(),
            root: root.object.name(),
            root_id: root.id(),
            group: graph_run.group,
            scheduled: graph_run.scheduled,
            config: graph_run.notes.config.clone(),
            predecessors: graph.predecessors(task).map(|it| (it.object.name(), value_of(it))).collect(),
            return_value: parking_lot::Mutex::default(),
        });
        let _confined = Confined::to(&task.object)?;
        let (mut session, start) = (body::session_for(self.database, task)?, self.database.snapshot()?);
        session.task_run = Some(context.clone());
        let outcome = match holds(&mut Binder::without_statement(&session, &start), task) {
            // A trigger that hasn't fired is no run.
            Ok(false) if is_first && run.source == Source::Trigger => return Ok(None),
            Ok(false) => Ok(State::Skipped),
            Ok(true) => {
                (run.state, run.started) = (State::Executing, Some(self.database.now()));
                if !self.begin(task, &run)? {
                    return Ok(None);
                }
                body::run(session, &run.body, task.timeout(root), &self.canceller, &mut run.statement_id)
                    .map(|()| State::Succeeded)
            }
            Err(error) => Err(error),
        };
        run.error = outcome
            .as_ref()
            .err()
            .map(|error| RunError { code: error.code().to_owned(), message: error.to_string() });
        let state = outcome.unwrap_or(State::Failed);
        (run.state, run.completed) = (state, Some(self.database.now()));
        let notes = Notes { return_value: context.return_value.lock().take(), ..graph_run.notes.clone() };
        self.end(&task.object, run, &notes, Some(&start), has_retry && !self.canceller.is_cancelled())?;
        if state == State::Succeeded {
            graph_run.succeeded.insert(task.id(), notes.return_value);
        }
        Ok(Some(state))
    }

    /// False if the task has been dropped meanwhile.
    fn begin(&self, task: &Task, run: &Run) -> Result<bool> {
        Ok(self.database.write(|transaction| {
            let Some(object) = find_again(transaction, &task.object) else { return Ok(false) };
            let mut progress = tasks::progress(transaction, &object)?;
            progress.running = Some(run.clone());
            progress.served = progress.served.max(run.started.filter(|_| run.source == Source::Schedule));
            tasks::save_progress(transaction, &object, &progress)?;
            Ok(true)
        })?)
    }

    /// `start` is what the run first saw, unless it was cut off. A failure that will be retried doesn't count towards suspension.
    fn end(
        &mut self,
        object: &ObjectInfo,
        run: Run,
        notes: &Notes,
        start: Option<&Snapshot>,
        has_retry: bool,
    ) -> Result<()> {
        let ended = self.database.write(|transaction| {
            let (graph, mut run, now) = (Graph::of(transaction), run.clone(), self.database.now());
            let Some(task) = graph.get(object.id()) else { return Ok(None) };
            let mut progress = tasks::progress(transaction, &task.object)?;
            // Slots that passed while it ran are left out.
            progress.served = progress.served.max(run.completed.filter(|_| run.source == Source::Schedule));
            progress.tried = start.map(|start| Backlog {
                digest: task.backlog_digest(start, transaction),
                time: to_millisecond(now),
            });
            progress.failures = match run.state {
                State::Skipped => progress.failures,
                State::Succeeded => 0,
                _ if has_retry => progress.failures,
                _ => progress.failures.saturating_add(1),
            };
            let mut root = graph.root_of(task).clone();
            if run.has_failed()
                && !has_retry
                && root.is_started()
                && (1..=progress.failures).contains(&task.most_failures(&root))
            {
                run.state = State::Suspended;
                root.suspend(now, SuspensionCause::Failures);
                root.save(transaction)?;
            }
            tasks::record_run(transaction, &task.object, progress, &run, notes)?;
            let level = if run.has_failed() { Level::Error } else { Level::Info };
            let value = json!({ "state": tasks::state_name(run.state), "message": run.error.as_ref().map(|it| &it.message) });
            let woken_by = &root.watched_tables(transaction);
            Outcome { origin: &task.object, time: now, level, value, woken_by }.record(transaction)?;
            Ok(Some((task.clone(), run)))
        })?;
        ended.inspect(|(task, run)| (self.report)(task, run));
        Ok(())
    }
}
