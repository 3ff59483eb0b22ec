//! What the tasks in one run of a graph know of that run, and hand to each other.

use std::collections::BTreeMap;
use std::time::SystemTime;

use firndb::Name;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

/// What is kept of a run besides its row in the table of runs.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Notes {
    /// How many attempts the graph's run had before this one.
    pub earlier_attempts: u64,
    /// Whether `EXECUTE TASK … RETRY LAST` started the attempt.
    pub is_manual_retry: bool,
    pub config: Option<String>,
    pub return_value: Option<String>,
}

impl Notes {
    pub(super) fn to_json(&self) -> Value {
        let members = [
            ("earlier_attempts", (self.earlier_attempts > 0).then(|| json!(self.earlier_attempts))),
            ("is_manual_retry", self.is_manual_retry.then(|| json!(true))),
            ("config", self.config.as_deref().map(Value::from)),
            ("return_value", self.return_value.as_deref().map(Value::from)),
        ];
        let given = members.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        Value::Object(given.collect::<Map<_, _>>())
    }

    pub(super) fn from_json(json: &Value) -> Self {
        Self {
            earlier_attempts: json["earlier_attempts"].as_u64().unwrap_or(0),
            is_manual_retry: json["is_manual_retry"] == true,
            config: json["config"].as_str().map(str::to_owned),
            return_value: json["return_value"].as_str().map(str::to_owned),
        }
    }
}

/// One run of a graph, over all of its attempts.
pub(crate) struct GraphRun {
    pub group: u64,
    /// When the root was first due.
    pub scheduled: SystemTime,
    /// What all tasks in the present attempt have in common.
    pub notes: Notes,
    /// The return value of each task that has succeeded, by the task's ID.
    pub succeeded: BTreeMap<u64, Option<String>>,
}

/// The run of a task, as the functions in its body and its WHEN see it.
pub(crate) struct RunContext {
    pub task: Name,
    pub root: Name,
    pub root_id: u64,
    pub group: u64,
    pub scheduled: SystemTime,
    pub config: Option<String>,
    /// The task's predecessors, each with its return value.
    pub predecessors: Vec<(Name, Option<String>)>,
    pub return_value: Mutex<Option<String>>,
}
