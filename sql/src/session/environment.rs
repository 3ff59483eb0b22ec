//! A session as the binder sees it.

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use firndb::{Name, ObjectInfo, ObjectKind, Snapshot, code};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Environment, FileSource, NamedArguments, Numbers, Relation};
use firndb_query::values::{Context, Value};

use super::Session;
use super::frames::Frame;
use crate::objects::lookup::is_holder;
use crate::objects::{external_tables, file_formats};
use crate::{Error, Result};

type TableFunction = fn(&Session, &mut Binder, &str, &NamedArguments) -> Result<Option<Relation>>;
type Function = fn(&Session, &mut Binder, &str, &[Value]) -> Result<Option<Value>>;

/// The views and functions that report on stored objects. They are built from statements, so `statements` gives them to
/// each session that it starts. Each is the [`Environment`]'s call of the same name.
pub(crate) struct Builtins {
    pub system_view: fn(&Session, &Snapshot, &Name) -> Result<Option<RecordBatch>>,
    pub table_function: TableFunction,
    pub function: Function,
}

impl Environment for Session {
    fn context(&self) -> Context {
        Session::context(self)
    }

    fn notice(&self, text: String) {
        Session::notice(self, text);
    }

    fn variable(&self, name: &str) -> Option<Value> {
        self.variables.get(name).cloned()
    }

    fn script_variable(&self, parts: &[String]) -> Option<Value> {
        self.script.variable(parts).cloned()
    }

    /// A temporary object of this session's hides any other.
    fn find(&self, snapshot: &Snapshot, kind: ObjectKind, name: &Name) -> Result<Option<ObjectInfo>> {
        if !is_holder(kind) {
            return Ok(self.owner().find(snapshot, kind, name)?);
        }
        if let (ObjectKind::Schema, [database, _]) = (kind, name.parts()) {
            snapshot.object(ObjectKind::Database, Name::from_parts([database]))?;
        }
        match snapshot.object(kind, name) {
            Err(error) if error.kind() == firndb::ErrorKind::NotFound => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    fn value_of(&self, plan: LogicalPlan) -> Result<ScalarValue> {
        let batches = self.executor.run(plan)?.collect::<Result<Vec<_>>>()?;
        let batch = batches.first().ok_or_else(|| Error::new(code::INTERNAL, "A constant gave no row"))?;
        Ok(ScalarValue::try_from_array(batch.column(0), 0)?)
    }

    fn run(&self, plan: LogicalPlan) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>>>> {
        Ok(Box::new(self.executor.run(plan)?))
    }

    fn simplified(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        self.executor.simplified(plan)
    }

    fn system_view(&self, snapshot: &Snapshot, name: &Name) -> Result<Option<RecordBatch>> {
        (self.builtins.system_view)(self, snapshot, name)
    }

    fn frame(&self, name: &str) -> Result<Option<Frame>> {
        self.frames.as_ref().map_or(Ok(None), |frames| frames.get(name))
    }

    fn numbers(&self, sequence: &ObjectInfo, fewest: usize) -> Numbers {
        self.reserved.numbers(&self.database, sequence, fewest)
    }

    fn files(&self, binder: &mut Binder, source: FileSource) -> Result<Relation> {
        match source {
            FileSource::ExternalTable(table) => external_tables::table_rows(binder, table),
            FileSource::Stream(stream, source) => external_tables::stream_rows(binder, stream, source),
            FileSource::StagePath(path, options) => file_formats::staged(binder, path, options),
        }
    }

    fn table_function(
        &self,
        binder: &mut Binder,
        name: &str,
        arguments: &NamedArguments,
    ) -> Result<Option<Relation>> {
        (self.builtins.table_function)(self, binder, name, arguments)
    }

    fn function(&self, binder: &mut Binder, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        (self.builtins.function)(self, binder, name, arguments)
    }
}
