//! Procedures, functions and sequences, and what a task has besides its body and its schedule.

use super::fields::record;
use crate::ObjectId;

record! {
    /// The procedures of one name.
    #[derive(Default)]
    pub struct Procedure {
        /// No two have the same types of parameters.
        pub overloads: Vec<Routine>,
    }
}

record! {
    /// The functions of one name.
    #[derive(Default)]
    pub struct Function {
        /// No two have the same types of parameters.
        pub overloads: Vec<Routine>,
    }
}

record! {
    /// One procedure or function. Types are as SQL spells them.
    #[derive(Default)]
    pub struct Routine {
        /// Its parameters.
        pub parameters: Vec<Parameter>,
        /// The type of its value. Absent if it gives a table.
        pub returns: Option<String>,
        /// The columns of that table. A procedure may leave them open.
        pub columns: Vec<Parameter>,
        /// Its body.
        pub body: String,
        /// Whether it gives NULL, without running, when an argument is NULL.
        pub is_strict: bool,
        /// Whether a procedure runs in its caller's schema and sees the caller's variables.
        pub is_as_caller: bool,
        /// Its comment.
        pub comment: Option<String>,
    }
}

record! {
    /// A parameter of a routine, or a column of its result.
    pub struct Parameter {
        /// Its name.
        pub name: String,
        /// Its type.
        pub data_type: String,
        /// The text of its default.
        pub default: Option<String>,
    }
}

record! {
    /// A source of numbers, none of which it gives twice.
    pub struct NumberSequence {
        /// The first number that it has not reserved.
        pub next: i64,
        /// What each number adds to the one before.
        pub step: i64,
        /// Whether it was created with `ORDER`.
        pub is_ordered: bool,
    }
}

record! {
    /// The options of a task that concern its whole graph. It is attached to the task.
    #[derive(Default)]
    pub struct TaskOptions {
        /// The root after whose every run this task runs.
        pub finalizes: Option<ObjectId>,
        /// How often a failed run of the graph is tried again.
        pub retries: u64,
        /// `CONFIG`, a JSON object.
        pub config: Option<String>,
    }
}
