//! CREATE, ALTER and SHOW of pipes, and SYSTEM$PIPE_STATUS.

mod arrival;
mod load;

use chrono::{DateTime, Utc};
use firndb::{Database, ObjectInfo, ObjectKind, Transaction, code, property};
use firndb_connectors::stages::confinement;
use firndb_query::Raise;
use firndb_query::binder::{Binder, Input, parts_of_text, settings};
use firndb_query::error::cancelled;
use firndb_query::syntax::{PipeCommand, Setting};
use firndb_query::values::Type;
use serde_json::json;
use sqlparser::ast;

pub(crate) use load::{Loader, PipeCopy};

use super::runnable;
use crate::execution::Rows;
use crate::execution::listing::Listing;
use crate::objects::pipes::Pipe;
use crate::session::Session;
use crate::statements::listings::entry::{Entry, OWNER};
use crate::{Error, Result, ScalarValue};

const KIND: ObjectKind = ObjectKind::Pipe;

pub(crate) fn run(session: &mut Session, input: Input, command: &PipeCommand) -> Result<Rows> {
    match command {
        PipeCommand::Create { name, if_taken, settings, copy } => runnable::create(
            session,
            input,
            (KIND, name, *if_taken),
            |session, binder, transaction, object| {
                let mut pipe = Pipe::of(object.clone())?;
                copy.clone_into(&mut pipe.definition.copy);
                let checked = PipeCopy::of(&session.database, &pipe)?.check(transaction);
                checked.map_err(|error| error.within("In the pipe's COPY"))?;
                set(binder, transaction, pipe, settings)
            },
        ),
        PipeCommand::Alter { target, settings } => {
            session.define(|session, transaction| {
                let mut binder = Binder::new(session, transaction, input);
                let Some(object) = runnable::find(&mut binder, target)? else { return Ok(()) };
                set(&mut binder, transaction, Pipe::of(object)?, settings)
            })?;
            Rows::executed()
        }
        PipeCommand::Refresh { target, settings } => {
            session.commit_implicitly()?;
            let mut binder = Binder::new(session, &session.database.snapshot()?, input);
            runnable::find(&mut binder, target)?
                .map_or_else(Rows::executed, |pipe| refresh(session, binder, &pipe, settings))
        }
    }
}

fn unsupported(setting: &Setting) -> Error {
    Error::unsupported(format_args!("PIPE option {}", setting.name)).at(setting.place)
}

fn set(binder: &mut Binder, transaction: &mut Transaction, mut pipe: Pipe, given: &[Setting]) -> Result<()> {
    settings::refuse_repeats(given)?;
    for setting in given {
        match setting.name.as_str() {
            "AUTO_INGEST" => {
                pipe.definition.auto_ingest =
                    setting.value.as_ref().and(Some(settings::flag(binder, setting)?))
            }
            "PIPE_EXECUTION_PAUSED" => pipe.definition.is_paused = settings::flag(binder, setting)?,
            "COMMENT" => {
                let text = settings::text(binder, setting)?;
                transaction.set_property(KIND, pipe.object.name(), property::COMMENT, text.as_deref())?;
            }
            _ => return Err(unsupported(setting)),
        }
    }
    pipe.save(transaction)?;
    Ok(confinement::mark(transaction, &pipe.object)?)
}

fn refresh(session: &Session, mut binder: Binder, pipe: &ObjectInfo, given: &[Setting]) -> Result<Rows> {
    let pipe = Pipe::of(pipe.clone())?;
    if pipe.definition.is_paused {
        return Err(Error::new(
            code::EXECUTION,
            format!("Pipe {} is paused, so it can't load.", pipe.object.name()),
        ));
    }
    let (mut prefix, mut after) = (String::new(), i64::MIN);
    for setting in given {
        let text = settings::text(&mut binder, setting)?.unwrap_or_default();
        match setting.name.as_str() {
            "PREFIX" => prefix = text,
            "MODIFIED_AFTER" => {
                after =
                    micros(&mut binder, &text).ok_or_else(|| settings::bad_value(setting, text, "a time"))?
            }
            _ => return Err(unsupported(setting)),
        }
    }
    // The prefix goes on from the pipe's own path.
    let (location, _) = PipeCopy::of(&session.database, &pipe)?.source(&binder.snapshot)?;
    let is_under = |path: &str| path.trim_start_matches('/').starts_with(prefix.trim_start_matches('/'));
    let loader = Loader::new(&session.database, &pipe.object, None)?;
    let (mut files, left) = loader.ready_files(&|_| false)?;
    files.retain(|file| {
        file.path.strip_prefix(location.prefix()).is_some_and(is_under)
            && DateTime::<Utc>::from(file.modified).timestamp_micros() > after
    });
    left.iter()
        .for_each(|file| session.notice(format!("{} is still being written, and was left.", file.path)));
    let (mut events, canceller) = (Vec::new(), &session.executor.canceller);
    loader.load(&files, &|| canceller.is_cancelled(), &mut |event| events.push(event))?;
    if canceller.is_cancelled() {
        return Err(cancelled());
    }
    for event in events.iter().filter(|event| event.error.is_some() || !event.column_changes.is_empty()) {
        session.notice(event.to_string());
    }
    Listing::of(&events)
        .text("File", |event| event.file.clone())
        .text("Status", |event| event.state.to_owned())
        .rows(session)
}

fn micros(binder: &mut Binder, time: &str) -> Option<i64> {
    let literal = ast::Expr::value(ast::Value::SingleQuotedString(time.to_owned()));
    match binder.constant_as(&literal, &Type::timestamp_ltz()).ok()? {
        ScalarValue::TimestampMicrosecond(micros, _) => micros,
        _ => None,
    }
}

pub(crate) fn show(session: &Session, entries: &[Entry]) -> Result<Rows> {
    let pipes = entries.iter().map(|entry| Ok((entry, Pipe::of(entry.object.clone())?)));
    Listing::of(&pipes.collect::<Result<Vec<_>>>()?)
        .time("created_on", |(entry, _)| entry.created())
        .text("name", |(entry, _)| entry.name())
        .text("database_name", |(entry, _)| entry.database())
        .text("schema_name", |(entry, _)| entry.schema())
        .text("definition", |(_, pipe)| pipe.definition.copy.clone())
        .same(&["owner"], OWNER)
        .null(&["notification_channel"])
        .text("comment", |(entry, _)| entry.comment().unwrap_or_default())
        .null(&["integration"])
        .text("pattern", |(_, pipe)| pipe.pattern())
        .null(&["error_integration"])
        .same(&["owner_role_type"], "ROLE")
        .null(&["invalid_reason"])
        .same(&["kind"], "STAGE")
        .rows(session)
}

pub(crate) fn pipe_status(database: &Database, binder: &Binder, name: &str) -> Result<String> {
    let snapshot = &binder.snapshot;
    let pipe = Pipe::of(snapshot.object(KIND, binder.namespace.qualify(KIND, parts_of_text(name)?))?)?;
    let pipe_copy = PipeCopy::of(database, &pipe)?;
    let (waiting, fault) = (pipe_copy.waiting(snapshot), pipe_copy.check(snapshot).err());
    let state = match (&waiting, &fault) {
        (Err(error), _) if error.class() == code::NOT_FOUND => "STOPPED_STAGE_DROPPED",
        (_, Some(error)) if error.class() == code::NOT_FOUND => "STOPPED_MISSING_TABLE",
        (_, Some(_)) => "STALLED_COMPILATION_ERROR",
        (Err(_), _) => "STALLED_EXECUTION_ERROR",
        _ if pipe.definition.is_paused => "PAUSED",
        _ => "RUNNING",
    };
    let pending = waiting.as_ref().map_or(0, |(_, files)| files.len());
    let mut status = json!({ "executionState": state, "pendingFileCount": pending });
    if let Some(error) = fault.or(waiting.err()).filter(|_| state != "STOPPED_STAGE_DROPPED") {
        status["error"] = error.to_string().into();
    }
    Ok(status.to_string())
}
