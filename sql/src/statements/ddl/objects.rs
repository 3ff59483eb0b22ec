//! The statements that make each kind of object in a schema, other than tables.

use firndb::layer::definitions::{self, FileFormat, NumberSequence, Parameter, Pipe, Routine, Stage, View};
use firndb::{ObjectInfo, ObjectKind, StreamInfo};
use firndb_query::Raise;

use super::spelling::{Writer, clause, format_options, identifier, options, string};
use crate::objects::routines::Overloads;
use crate::objects::stages::directory;
use crate::objects::tasks::Graph;
use crate::objects::{lookup, table_forms};
use crate::{Error, Result};

fn parameters(all: &[Parameter]) -> String {
    let one = |it: &Parameter| {
        format!("{} {}{}", identifier(&it.name), it.data_type, clause("DEFAULT ", it.default.as_ref()))
    };
    format!("({})", all.iter().map(one).collect::<Vec<_>>().join(", "))
}

impl Writer<'_> {
    /// The statements of one object. `graph` has the snapshot's tasks.
    pub fn object(&self, object: &ObjectInfo, graph: &Graph) -> Result<String> {
        if let Some(table) = object.as_table() {
            return self.table(&table, |_| false, &mut Vec::new());
        }
        if let Some(stream) = object.as_stream() {
            return self.stream(&stream);
        }
        let rest = match object.kind() {
            ObjectKind::ExternalTable => return self.external_table(object),
            ObjectKind::Function | ObjectKind::Procedure => {
                let all = Overloads::of(object)?.routines;
                return Ok(all.iter().map(|it| self.routine(object, it)).collect::<Vec<_>>().join("\n"));
            }
            ObjectKind::Database | ObjectKind::Schema => options(object),
            ObjectKind::View => self.view(object)?,
            ObjectKind::Task => self.task(object, graph)?,
            ObjectKind::FileFormat => {
                format_options(&definitions::read::<FileFormat>(object)?.options) + &options(object)
            }
            ObjectKind::Stage => {
                let Stage { url, format } = definitions::read(object)?;
                let directory =
                    clause("DIRECTORY=", directory::is_enabled(object).then_some("(ENABLE=TRUE)"));
                [
                    clause("URL=", url.as_deref().map(string)),
                    directory,
                    self.file_format(format),
                    options(object),
                ]
                .concat()
            }
            ObjectKind::Pipe => {
                let Pipe { copy, auto_ingest, .. } = definitions::read(object)?;
                format!(
                    "{}{}\nas {copy}",
                    clause("AUTO_INGEST=", auto_ingest.map(|it| it.to_string())),
                    options(object)
                )
            }
            ObjectKind::Sequence => {
                let NumberSequence { next, step, is_ordered } = definitions::read(object)?;
                let order = if is_ordered { "order" } else { "noorder" };
                format!(" start with {next} increment by {step} {order}{}", options(object))
            }
            other => return Err(Error::unsupported(format_args!("GET_DDL of a {other}"))),
        };
        Ok(format!("{}{rest};", self.start(&lookup::keyword(object.kind()).to_lowercase(), object)))
    }

    fn view(&self, object: &ObjectInfo) -> Result<String> {
        let View { query, mut columns, column_comments, .. } = definitions::read(object)?;
        if columns.is_empty() && !column_comments.is_empty() {
            let fields = crate::statements::listings::columns::fields(self.session, self.snapshot, object)?;
            columns = fields.iter().map(|field| field.name().clone()).collect();
        }
        let column = |name: &String| {
            identifier(name) + &clause("COMMENT ", column_comments.get(name).map(|it| string(it)))
        };
        let columns: Vec<_> = columns.iter().map(column).collect();
        let columns = clause("", (!columns.is_empty()).then(|| format!("({})", columns.join(", "))));
        Ok(format!("{columns}{}\nas {query}", options(object)))
    }

    fn stream(&self, stream: &StreamInfo) -> Result<String> {
        let source = stream.source().ok_or_else(|| {
            Error::compilation(format!("Stream {} has no DDL, since its source was dropped.", stream.name()))
        })?;
        let mode = match source.kind() {
            ObjectKind::ExternalTable => " INSERT_ONLY=true",
            _ if stream.is_append_only() => " APPEND_ONLY=true",
            _ => "",
        };
        let (kind, name) = (table_forms::phrase(&source).to_lowercase(), self.name(&source.name()));
        Ok(format!("{} on {kind} {name}{mode}{};", self.start("stream", stream), options(stream)))
    }

    fn task(&self, object: &ObjectInfo, graph: &Graph) -> Result<String> {
        let task = graph.require(object)?;
        let (definition, number) = (&task.definition, |value: Option<u64>| value.map(|it| it.to_string()));
        let after: Vec<_> = graph.predecessors(task).map(|it| self.name(&it.object.name())).collect();
        Ok([
            clause("WAREHOUSE=", definition.warehouse.as_deref().map(string)),
            clause("SCHEDULE=", definition.schedule.as_deref().map(string)),
            clause("CONFIG=", task.options.config.as_deref().map(string)),
            clause("TASK_AUTO_RETRY_ATTEMPTS=", number(Some(task.options.retries).filter(|it| *it > 0))),
            clause("SUSPEND_TASK_AFTER_NUM_FAILURES=", number(definition.most_failures)),
            clause("USER_TASK_TIMEOUT_MS=", number(definition.timeout_ms)),
            clause("USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS=", number(definition.trigger_seconds)),
            clause("FINALIZE=", graph.finalized(task).map(|root| self.name(&root.object.name()))),
            options(object),
            clause("AFTER ", (!after.is_empty()).then(|| after.join(", "))),
            clause("WHEN ", definition.condition.as_ref()),
            format!("\nas {}", definition.body),
        ]
        .concat())
    }

    pub fn routine(&self, object: &ObjectInfo, routine: &Routine) -> String {
        let is_procedure = object.kind() == ObjectKind::Procedure;
        let returns =
            routine.returns.clone().unwrap_or_else(|| format!("TABLE {}", parameters(&routine.columns)));
        [
            self.start(&lookup::keyword(object.kind()).to_lowercase(), object),
            format!("{} RETURNS {returns} LANGUAGE SQL", parameters(&routine.parameters)),
            clause("STRICT", routine.is_strict.then_some("")),
            clause("COMMENT=", routine.comment.as_deref().map(string)),
            clause(
                "EXECUTE AS ",
                is_procedure.then_some(if routine.is_as_caller { "CALLER" } else { "OWNER" }),
            ),
            format!("\nas {};", string(&routine.body)),
        ]
        .concat()
    }
}
