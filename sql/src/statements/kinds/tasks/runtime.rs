//! The functions by which a task learns of its run, and hands a value to the tasks after it.

use chrono::{DateTime, SecondsFormat, Utc};
use firndb::{Name, code};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Input, parts_of_text};
use firndb_query::values::{Type, Value};
use sqlparser::ast::Expr;

use super::task_listings::shown_id;
use crate::execution::Rows;
use crate::execution::listing::Listing;
use crate::objects::tasks::RunContext;
use crate::session::Session;
use crate::{Error, Result};

const SET_RETURN_VALUE: &str = "SYSTEM$SET_RETURN_VALUE";
const PREDECESSOR_VALUE: &str = "SYSTEM$GET_PREDECESSOR_RETURN_VALUE";
const CONFIG: &str = "SYSTEM$GET_TASK_GRAPH_CONFIG";
const RUNTIME_INFO: &str = "SYSTEM$TASK_RUNTIME_INFO";
const CURRENT_NAME: &str = "SYSTEM$CURRENT_USER_TASK_NAME";
const LONGEST_RETURN_VALUE: usize = 10_000;
const OUTSIDE_A_TASK: &str = "must be called from within a task";

fn refusal(message: String) -> Error {
    Error::new(code::BAD_ARGUMENT, message)
}

fn context<'a>(session: &'a Session, function: &str) -> Result<&'a RunContext> {
    session.task_run.as_deref().ok_or_else(|| refusal(format!("Function {function} {OUTSIDE_A_TASK}.")))
}

/// Whether the error says only that no task is running.
pub(super) fn is_outside_a_task(error: &Error) -> bool {
    error.to_string().contains(OUTSIDE_A_TASK)
}

pub(super) fn set_return_value(session: &Session, input: Input, value: &Expr) -> Result<Rows> {
    let (run, snapshot) = (context(session, SET_RETURN_VALUE)?, session.snapshot()?);
    let value = Binder::new(session, &snapshot, input).constant_as(value, &Type::TEXT)?;
    let value = value.try_as_str().flatten().map(str::to_owned);
    if let Some(bytes) = value.as_ref().map(String::len).filter(|bytes| *bytes > LONGEST_RETURN_VALUE) {
        return Err(refusal(format!(
            "A return value has at most {LONGEST_RETURN_VALUE} bytes, not {bytes}."
        )));
    }
    run.return_value.lock().clone_from(&value);
    Listing::of(&[value]).text(SET_RETURN_VALUE, Clone::clone).rows(session)
}

/// The value of a call, if it is of one of these functions.
pub(crate) fn function(
    session: &Session,
    binder: &Binder,
    name: &str,
    arguments: &[Value],
) -> Result<Option<Value>> {
    match (name, arguments.len()) {
        (PREDECESSOR_VALUE | CONFIG, 0 | 1) | (RUNTIME_INFO, 1) | (CURRENT_NAME, 0) => {}
        (SET_RETURN_VALUE, _) => {
            return Err(refusal(format!("{name} is a statement of its own: write CALL {name}(…).")));
        }
        _ => return Ok(None),
    }
    let run = context(session, name)?;
    let argument = arguments.first().map(|it| binder.folded(name, it, &Type::TEXT)).transpose()?;
    let argument = argument.as_ref().map(|it| it.try_as_str().flatten().unwrap_or_default());
    let text = match name {
        PREDECESSOR_VALUE => predecessor_value(run, argument)?,
        CONFIG => run.config.as_deref().and_then(|config| config_at(config, argument.unwrap_or_default())),
        RUNTIME_INFO => Some(runtime_info(run, argument.unwrap_or_default())?),
        _ => Some(run.task.to_string()),
    };
    Ok(Some(Value::constant(text.as_deref())))
}

fn predecessor_value(run: &RunContext, wanted: Option<&str>) -> Result<Option<String>> {
    let Some(wanted) = wanted else {
        return match &run.predecessors[..] {
            [] => Ok(None),
            [(_, value)] => Ok(value.clone()),
            _ => Err(refusal(format!("Task {} has several predecessors, so name one.", run.task))),
        };
    };
    let parts = parts_of_text(wanted).unwrap_or_default();
    let is_exact = |name: &Name| name.object() == wanted;
    let is_spelled = |name: &Name| !parts.is_empty() && name.parts().ends_with(&parts);
    let mut all = run.predecessors.iter();
    let found =
        all.clone().find(|(name, _)| is_exact(name)).or_else(|| all.find(|(name, _)| is_spelled(name)));
    let missing = || refusal(format!("'{wanted}' is no predecessor of task {}.", run.task));
    Ok(found.ok_or_else(missing)?.1.clone())
}

/// The part of a configuration at a path such as `output.folders[0]`. A string comes without its quotes.
fn config_at(config: &str, path: &str) -> Option<String> {
    if path.is_empty() {
        return Some(config.to_owned());
    }
    let whole: serde_json::Value = serde_json::from_str(config).ok()?;
    let mut steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
    let part = steps.try_fold(&whole, |part, step| match part {
        serde_json::Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => part.get(step.trim_matches(['"', '\''])),
    })?;
    (!part.is_null()).then(|| part.as_str().map_or_else(|| part.to_string(), str::to_owned))
}

fn runtime_info(run: &RunContext, key: &str) -> Result<String> {
    Ok(match key.to_uppercase().as_str() {
        "CURRENT_TASK_NAME" => run.task.to_string(),
        "CURRENT_ROOT_TASK_NAME" => run.root.to_string(),
        "CURRENT_ROOT_TASK_UUID" => shown_id(run.root_id),
        "CURRENT_TASK_GRAPH_RUN_GROUP_ID" => shown_id(run.group),
        "CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP" => {
            DateTime::<Utc>::from(run.scheduled).to_rfc3339_opts(SecondsFormat::Millis, true)
        }
        _ => {
            return Err(refusal(format!(
                "{RUNTIME_INFO} doesn't have '{key}'. It has CURRENT_TASK_NAME, CURRENT_ROOT_TASK_NAME, \
                 CURRENT_ROOT_TASK_UUID, CURRENT_TASK_GRAPH_RUN_GROUP_ID and \
                 CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP."
            )));
        }
    })
}
