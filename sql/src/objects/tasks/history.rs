//! What a task has done: its progress, and a hidden table of its latest runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use firndb::layer::definitions::{self, RunError, released};
use firndb::layer::hidden_tables::{self, RELEASED_RUNS, RUNS};
use firndb::{Filter, Name, ObjectInfo, ObjectKind, Snapshot, Transaction, code};
use firndb_query::Raise;
use serde_json::{Value, json};

use super::{Notes, Progress, Run, Source, State};
use crate::objects::hidden_rows::{Columns, Row, read_rows};
use crate::objects::lookup::find_again;
use crate::{Error, Result};

const NUMBER: &str = "number";
/// The property of the first release's table of runs which says that the task's progress is now in an attachment.
const SUPERSEDED: &str = "superseded";
/// The property of a table of runs that has the [`Notes`] of the latest ones: a JSON object, by the runs' numbers.
const NOTES: &str = "firn.notes";
/// The notes are rewritten at each run that has any, so the oldest are dropped beyond this size.
const KEPT_NOTES_BYTES: usize = 32_768;
const KEPT_RUNS: u64 = 1000;
/// Older runs are deleted this many at a time.
const TRIMMED_RUNS: u64 = 100;

/// A state as TASK_HISTORY has it.
pub(crate) fn state_name(state: State) -> &'static str {
    match state {
        State::Scheduled => "SCHEDULED",
        State::Executing => "EXECUTING",
        State::Succeeded => "SUCCEEDED",
        State::Failed => "FAILED",
        State::Suspended => "FAILED_AND_AUTO_SUSPENDED",
        State::Skipped => "SKIPPED",
    }
}

/// Marks a run that was under way when its process ended.
pub(crate) fn cut_off(run: Run) -> Run {
    let message = "The run was cut off: its process ended. What it had not committed was undone.";
    let error = Error::new(code::CANCELLED, message);
    let error = RunError { code: error.code().to_owned(), message: message.to_owned() };
    Run { state: State::Failed, error: Some(error), ..run }
}

fn as_of(snapshot: &Snapshot, task: &ObjectInfo) -> Result<ObjectInfo> {
    find_again(snapshot, task).ok_or_else(|| Error::new(code::NOT_FOUND, format!("{task:?} was dropped.")))
}

pub(crate) fn progress(snapshot: &Snapshot, task: &ObjectInfo) -> Result<Progress> {
    if let Some(progress) = definitions::attached(&as_of(snapshot, task)?)? {
        return Ok(progress);
    }
    let runs = hidden_tables::find(snapshot, task, &RELEASED_RUNS)?;
    let Some(text) = runs.as_ref().and_then(|runs| runs.properties().get(released::PROGRESS)) else {
        return Ok(Progress::default());
    };
    released::progress(text)
        .map_err(|error| Error::new(code::INTERNAL, format!("{task:?} can't be used: {error}")))
}

/// The table in which the task still records its runs as the first release did. It does so until its definition is written,
/// so that merely running it doesn't lock that release out of the database.
fn released_table(snapshot: &Snapshot, task: &ObjectInfo) -> Result<Option<Name>> {
    let task = as_of(snapshot, task)?;
    if !definitions::has_released_form(&task) || definitions::attached::<Progress>(&task)?.is_some() {
        return Ok(None);
    }
    Ok(hidden_tables::find(snapshot, &task, &RELEASED_RUNS)?.map(|table| table.name()))
}

pub(crate) fn save_progress(
    transaction: &mut Transaction,
    task: &ObjectInfo,
    progress: &Progress,
) -> Result<()> {
    match released_table(transaction, task)? {
        Some(table) => {
            let text = released::progress_text(progress);
            transaction.set_property(ObjectKind::Table, table, released::PROGRESS, Some(&text))?;
        }
        None => {
            // A run that still keeps its progress in the old table's property must conflict with this move, or one of the
            // two would be lost.
            if let Some(old) = hidden_tables::find(transaction, task, &RELEASED_RUNS)?
                && !old.properties().contains_key(SUPERSEDED)
            {
                transaction.set_property(ObjectKind::Table, old.name(), SUPERSEDED, Some("true"))?;
            }
            definitions::attach(transaction, task, progress)?;
        }
    }
    Ok(())
}

/// Adds a run that has ended to the table, and saves the progress.
pub(crate) fn record_run(
    transaction: &mut Transaction,
    task: &ObjectInfo,
    before: Progress,
    run: &Run,
    notes: &Notes,
) -> Result<()> {
    let number = before.ended.saturating_add(1);
    if number > KEPT_RUNS && number.is_multiple_of(TRIMMED_RUNS) {
        for version in [&RELEASED_RUNS, &RUNS] {
            if let Some(table) = hidden_tables::find(transaction, task, version)? {
                transaction.delete(table.name(), Filter::le(NUMBER, number - KEPT_RUNS))?;
            }
        }
    }
    let (table, row) = match released_table(transaction, task)? {
        Some(table) => (table, released_row(number, run)?),
        None => (hidden_tables::ensure(transaction, task, &RUNS)?, row(number, run)?),
    };
    transaction.append(&table, [row])?;
    if *notes != Notes::default() {
        let mut all = notes_in(&*transaction.table(&table)?);
        all.insert(number, notes.to_json());
        let size = |json: &Value| json.to_string().len();
        let mut bytes: usize = all.values().map(size).sum();
        while bytes > KEPT_NOTES_BYTES && all.len() > 1 {
            bytes -= all.pop_first().map_or(0, |(_, oldest)| size(&oldest));
        }
        transaction.set_property(ObjectKind::Table, table, NOTES, Some(&json!(all).to_string()))?;
    }
    save_progress(transaction, task, &Progress { running: None, ended: number, ..before })
}

fn notes_in(table: &ObjectInfo) -> BTreeMap<u64, Value> {
    table.properties().get(NOTES).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// The runs that have ended and are still kept, oldest first.
pub(crate) fn runs(snapshot: &Snapshot, task: &ObjectInfo) -> Result<Vec<Run>> {
    Ok(noted_runs(snapshot, task)?.into_iter().map(|(run, _)| run).collect())
}

/// The same runs, each with its notes.
pub(crate) fn noted_runs(snapshot: &Snapshot, task: &ObjectInfo) -> Result<Vec<(Run, Notes)>> {
    let (mut runs, mut notes) = (Vec::new(), BTreeMap::new());
    if let Some(table) = hidden_tables::find(snapshot, task, &RELEASED_RUNS)? {
        let read = |row: Row| Some((row.number(NUMBER)?, released::run(row.text("run")?).ok()?));
        runs.extend(read_rows(&RELEASED_RUNS, table.scan(), read)?);
        notes.extend(notes_in(&table));
    }
    if let Some(table) = hidden_tables::find(snapshot, task, &RUNS)? {
        runs.extend(read_rows(&RUNS, table.scan(), |row| row.number(NUMBER).zip(run_in(row)))?);
        notes.extend(notes_in(&table));
    }
    runs.sort_by_key(|(number, _)| *number);
    let notes_of = |number| notes.get(&number).map(Notes::from_json).unwrap_or_default();
    Ok(runs.into_iter().map(|(number, run)| (run, notes_of(number))).collect())
}

fn row(number: u64, run: &Run) -> Result<RecordBatch> {
    Columns::of(std::slice::from_ref(run))
        .number(|_| Some(number))
        .code(|run| run.state as u8)
        .code(|run| run.source as u8)
        .number(|run| Some(run.root))
        .number(|run| Some(run.group))
        .text(|run| Some(&run.body))
        .text(|run| run.condition.as_ref())
        .time(|run| Some(run.scheduled))
        .time(|run| run.started)
        .time(|run| run.completed)
        .text(|run| run.statement_id.as_ref())
        .text(|run| Some(&run.error.as_ref()?.code))
        .text(|run| Some(&run.error.as_ref()?.message))
        .batch(&RUNS)
}

fn run_in(row: Row) -> Option<Run> {
    let error = row.string("error_code").zip(row.string("error_message"));
    Some(Run {
        state: State::from_code(row.code("state")?)?,
        source: Source::from_code(row.code("source")?)?,
        root: row.number("root")?,
        group: row.number("group")?,
        body: row.string("body")?,
        condition: row.string("condition"),
        scheduled: row.time("scheduled")?,
        started: row.time("started"),
        completed: row.time("completed"),
        statement_id: row.string("statement_id"),
        error: error.map(|(code, message)| RunError { code, message }),
    })
}

fn released_row(number: u64, run: &Run) -> Result<RecordBatch> {
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from(vec![i64::try_from(number).unwrap_or(i64::MAX)])),
        Arc::new(StringArray::from(vec![released::run_text(run)])),
    ];
    Ok(RecordBatch::try_new(RELEASED_RUNS.schema(), columns)?)
}
