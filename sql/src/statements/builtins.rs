//! The views and functions that report on stored objects and on the session's earlier statements.

use datafusion::common::ScalarValue;
use firndb::code;
use firndb_query::Raise;
use firndb_query::binder::{Binder, NamedArguments, Relation};
use firndb_query::values::{Type, Value};

use super::copy;
use super::kinds::dynamic_tables::listings::refresh_history;
use super::kinds::pipes::pipe_status;
use super::kinds::streams::column_changes::column_changes;
use super::kinds::tasks::runtime;
use super::kinds::tasks::task_listings::task_history;
use super::listings::system_views::system_view;
use crate::objects::external_tables;
use crate::session::{Builtins, Session};
use crate::{Error, Result};

pub(super) static BUILTINS: Builtins = Builtins { system_view, table_function, function };

fn table_function(
    session: &Session,
    binder: &mut Binder,
    name: &str,
    arguments: &NamedArguments,
) -> Result<Option<Relation>> {
    let relation = match name {
        "RESULT_SCAN" => result_scan(session, binder, arguments)?,
        "DIRECTORY" => {
            binder.require_present("a directory table")?;
            external_tables::directory_rows(binder, arguments)?
        }
        "COPY_HISTORY" => copy::history(binder, arguments)?,
        "INFER_SCHEMA" => copy::infer_schema(session, binder, arguments)?,
        "TASK_HISTORY" => {
            let rows = task_history(&session.database, binder, arguments)?;
            binder.in_memory(name, &rows.schema(), vec![rows])?
        }
        "DYNAMIC_TABLE_REFRESH_HISTORY" => {
            let rows = refresh_history(binder, arguments)?;
            binder.in_memory(name, &rows.schema(), vec![rows])?
        }
        _ => return Ok(None),
    };
    binder.require_trackable(format_args!("the table function {name}"))?;
    Ok(Some(relation))
}

fn result_scan(session: &Session, binder: &mut Binder, arguments: &NamedArguments) -> Result<Relation> {
    let [(None, statement)] = arguments else {
        return Err(Error::new(code::ARGUMENT_COUNT, "RESULT_SCAN takes a statement's ID"));
    };
    let id = binder.text(statement)?;
    let id = id.parse().ok().and_then(|number| session.results.id(number)).unwrap_or(&id);
    let (schema, batches) = session.results.get(id)?.clone();
    binder.in_memory("RESULT_SCAN", &schema, batches)
}

fn function(
    session: &Session,
    binder: &mut Binder,
    name: &str,
    arguments: &[Value],
) -> Result<Option<Value>> {
    if let Some(value) = runtime::function(session, binder, name, arguments)? {
        return Ok(Some(value));
    }
    let value = match (name, arguments) {
        ("LAST_QUERY_ID", [] | [_]) => {
            let number =
                arguments.first().map(|number| binder.folded(name, number, &Type::INTEGER)).transpose()?;
            let number = if let Some(ScalarValue::Int64(Some(number))) = number { number } else { -1 };
            Value::constant(session.results.id(number))
        }
        ("GET_DDL", [_, _] | [_, _, _]) => super::ddl::get_ddl(session, binder, arguments)?,
        ("SYSTEM$PIPE_STATUS", [pipe]) => {
            let pipe = binder.folded(name, pipe, &Type::TEXT)?;
            let pipe = pipe.try_as_str().flatten().unwrap_or_default();
            Value::constant(pipe_status(&session.database, binder, pipe)?.as_str())
        }
        ("SYSTEM$STREAM_COLUMN_CHANGES", [stream]) => {
            let stream = binder.stream_argument(name, stream)?;
            Value::constant(column_changes(binder, &stream)?.as_str())
        }
        _ => return Ok(None),
    };
    Ok(Some(value))
}
