//! All that the binder asks of whoever runs the statement.

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use firndb::{Name, ObjectInfo, ObjectKind, Snapshot, StreamInfo};
use sqlparser::ast::{Expr, FunctionArg, Ident};

use super::{Binder, Relation};
use crate::Result;
use crate::values::{Context, Value};

/// A table function's arguments, each with its name if it has one.
pub type NamedArguments<'e> = [(Option<String>, &'e Expr)];

/// Gives so many of a sequence's numbers.
pub type Numbers = Box<dyn Fn(usize) -> Result<Int64Array> + Send + Sync>;

/// What FROM can name whose rows come from files.
#[derive(Clone, Copy)]
pub enum FileSource<'a> {
    /// An external table.
    ExternalTable(&'a ObjectInfo),
    /// A stream, with the stage or external table that it follows.
    Stream(&'a StreamInfo, &'a ObjectInfo),
    /// `@stage/path`, with the options in brackets after it.
    StagePath(&'a Ident, &'a [FunctionArg]),
}

/// The session in which a statement is bound. The binder has no executor, and knows no objects but tables, views and
/// streams. It gets everything else from here.
pub trait Environment {
    /// The time, the time zone and the namespace of a statement that starts now.
    fn context(&self) -> Context;

    /// Tells the user something that is neither a result nor an error.
    fn notice(&self, text: String);

    /// The session variable with this name, in upper case.
    fn variable(&self, name: &str) -> Option<Value>;

    /// The running block's variable with this name, or the field of a loop's row with these two.
    fn script_variable(&self, parts: &[String]) -> Option<Value>;

    /// Whatever has this full name where an object of this kind would have it, as the session sees it.
    fn find(&self, snapshot: &Snapshot, kind: ObjectKind, name: &Name) -> Result<Option<ObjectInfo>>;

    /// The only value of a plan with one row and one column. The shape of a plan can depend on a subquery's value, as
    /// with `AT (TIMESTAMP => (SELECT …))`, so the value is needed before the plan is complete.
    fn value_of(&self, plan: LogicalPlan) -> Result<ScalarValue>;

    /// Starts a plan. The change of a view's aggregates and windows is worked out while the statement is bound.
    fn run(&self, plan: LogicalPlan) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>>>>;

    /// The plan with joins in place of its subqueries, its filters pushed down and its unused columns dropped. It reads no row.
    fn simplified(&self, plan: LogicalPlan) -> Result<LogicalPlan>;

    /// The rows of a view of the system's, if this full name is one's.
    fn system_view(&self, snapshot: &Snapshot, name: &Name) -> Result<Option<RecordBatch>>;

    /// The rows that the calling program has under this name, which no table has.
    fn frame(&self, name: &str) -> Result<Option<(SchemaRef, Vec<RecordBatch>)>>;

    /// A source of a sequence's numbers, which reserves at least `fewest` at a time.
    fn numbers(&self, sequence: &ObjectInfo, fewest: usize) -> Numbers;

    /// Binds a source of rows in files.
    fn files(&self, binder: &mut Binder, source: FileSource) -> Result<Relation>;

    /// Binds a table function about stored objects or earlier statements, if there is one with this name.
    fn table_function(
        &self,
        binder: &mut Binder,
        name: &str,
        arguments: &NamedArguments,
    ) -> Result<Option<Relation>>;

    /// Binds a scalar function about stored objects or earlier statements, if there is one with this name.
    fn function(&self, binder: &mut Binder, name: &str, arguments: &[Value]) -> Result<Option<Value>>;
}
