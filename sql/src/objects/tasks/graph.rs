//! The tasks of a snapshot, and how AFTER ties them together.

use std::collections::BTreeSet;

use firndb::{ObjectInfo, ObjectKind, Snapshot, code};
use firndb_query::Raise;
use firndb_query::binder::Namespace;

use super::Task;
use crate::{Error, Result};

pub(crate) struct Graph {
    /// The tasks, in the order of their names.
    pub tasks: Vec<Task>,
    /// The tasks whose definitions this build can't read, each with the cause. Neither they nor those after them run.
    pub unreadable: Vec<(ObjectInfo, Error)>,
}

impl Graph {
    /// A task that has lost all its predecessors counts as suspended, so that it doesn't start to run by itself.
    pub fn of(snapshot: &Snapshot) -> Self {
        let objects = snapshot.objects(ObjectKind::Task);
        let live: BTreeSet<u64> = objects.iter().map(|object| object.id()).collect();
        let (mut tasks, mut unreadable) = (Vec::new(), Vec::new());
        for object in objects {
            let mut task = match Task::of(&object) {
                Ok(task) => task,
                Err(error) => {
                    unreadable.push((object, error));
                    continue;
                }
            };
            let was_root = task.is_root();
            task.definition.after.retain(|id| live.contains(&id.0));
            task.options.finalizes = task.options.finalizes.filter(|id| live.contains(&id.0));
            if task.is_root() && !was_root {
                task.definition.resumed = None;
            }
            tasks.push(task);
        }
        Self { tasks, unreadable }
    }

    pub fn get(&self, id: u64) -> Option<&Task> {
        self.tasks.iter().find(|task| task.id() == id)
    }

    /// The task that a statement names. It fails if the task can't be read, or is dropped.
    pub fn require(&self, object: &ObjectInfo) -> Result<&Task> {
        if let Some(task) = self.get(object.id()) {
            return Ok(task);
        }
        Task::of(object)?;
        Err(Error::new(
            code::NOT_FOUND,
            format!("Task '{}' does not exist or not authorized.", object.name()),
        ))
    }

    pub fn predecessors<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        task.after().filter_map(|id| self.get(id))
    }

    /// The root that the task is the finalizer of.
    pub fn finalized(&self, task: &Task) -> Option<&Task> {
        self.get(task.options.finalizes?.0)
    }

    pub fn finalizer(&self, root: &Task) -> Option<&Task> {
        self.tasks.iter().find(|task| task.options.finalizes.is_some_and(|id| id.0 == root.id()))
    }

    pub fn root_of<'a>(&'a self, task: &'a Task) -> &'a Task {
        let line =
            std::iter::successors(Some(task), |task| self.predecessors(task).next().or(self.finalized(task)));
        line.take(self.tasks.len()).last().unwrap_or(task)
    }

    /// The task and all that follow it, each after those of its predecessors that are among them. A finalizer is last.
    pub fn descent<'a>(&'a self, start: &'a Task) -> Vec<&'a Task> {
        let mut reached = BTreeSet::from([start.id()]);
        let follows = |task: &Task, ids: &BTreeSet<u64>| task.after().any(|id| ids.contains(&id));
        while let Some(next) =
            self.tasks.iter().find(|task| !reached.contains(&task.id()) && follows(task, &reached))
        {
            reached.insert(next.id());
        }
        let (mut order, mut waiting) = (vec![start], reached);
        waiting.remove(&start.id());
        while let Some(next) =
            self.tasks.iter().find(|task| waiting.contains(&task.id()) && !follows(task, &waiting))
        {
            waiting.remove(&next.id());
            order.push(next);
        }
        order.extend(self.finalizer(start));
        order
    }

    /// A finalizer is tied to one root, and to nothing else.
    fn check_finalizer(&self, changed: &Task) -> Result<()> {
        let name = changed.object.name();
        let refuse = |message: String| Err(Error::compilation(message));
        if let Some(before) = self.predecessors(changed).find(|it| it.options.finalizes.is_some()) {
            return refuse(format!("Task {name} can't run after the finalizer {}.", before.object.name()));
        }
        if !changed.is_root() && self.finalizer(changed).is_some() {
            return refuse(format!("Task {name} has a finalizer, so it must be a root."));
        }
        let Some(root) = self.finalized(changed) else { return Ok(()) };
        let root_name = root.object.name();
        let is_followed = self.tasks.iter().any(|task| task.after().any(|id| id == changed.id()));
        if is_followed || changed.after().next().is_some() || changed.definition.schedule.is_some() {
            return refuse(format!("The finalizer {name} can't have a schedule, a predecessor or a child."));
        }
        if !root.is_root() || Namespace::of(&root_name) != Namespace::of(&name) {
            return refuse(format!(
                "Task {name} can't finalize {root_name}, which is no root in its schema."
            ));
        }
        let is_rival =
            |it: &&Task| it.id() != changed.id() && it.options.finalizes == changed.options.finalizes;
        self.tasks.iter().find(is_rival).map_or(Ok(()), |rival| {
            refuse(format!("Task {root_name} already has the finalizer {}.", rival.object.name()))
        })
    }

    /// Refuses a change to `changed` that has left a cycle, a graph with two roots, or a child with a schedule.
    pub fn check(&self, changed: &Task) -> Result<()> {
        let (name, descent) = (changed.object.name(), self.descent(changed));
        let refuse = |message: String| Err(Error::compilation(message));
        self.check_finalizer(changed)?;
        if !changed.is_root() && changed.definition.schedule.is_some() {
            return refuse(format!("Task {name} cannot have both a schedule and a predecessor."));
        }
        for before in self.predecessors(changed) {
            let other = before.object.name();
            if descent.iter().any(|task| task.id() == before.id()) {
                return refuse(format!("Task {name} can't run after {other}: that would make a cycle."));
            }
            if Namespace::of(&other) != Namespace::of(&name) {
                return refuse(format!("Task {name} can't run after {other}, which is in another schema."));
            }
        }
        for task in descent {
            let root = self.root_of(task);
            let mut roots = self.predecessors(task).map(|before| self.root_of(before));
            if let Some(other) = roots.find(|other| other.id() != root.id()) {
                let [task, root, other] = [task, root, other].map(|task| task.object.name());
                return refuse(format!(
                    "A graph has one root, but {task} would follow both {root} and {other}."
                ));
            }
        }
        Ok(())
    }
}
