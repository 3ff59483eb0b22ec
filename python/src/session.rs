//! A session of SQL.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use firndb::Database;
use firndb::layer::values::as_stored;
use firndb_sql::{Canceller, Connection, Script};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::error::Result;
use crate::guarded::Guarded;
use crate::input::Input;
use crate::interrupt::{self, released};
use crate::loose::Destination;
use crate::rows::Rows;
use crate::selection::parameters_of;

/// The rows, the statement's ID, how many rows it changed, and its notices.
pub(crate) type Outcome = (Rows, String, Option<u64>, Vec<String>);

pub(crate) fn connect(database: &Database) -> Result<Connection> {
    let mut connection = Connection::new(database)?;
    connection.cancel_when(interrupt::is_interrupted);
    Ok(connection)
}

/// Runs a statement that may read the frames which `finder`, a function of a name, gives.
pub(crate) fn run_with_frames(
    connection: &mut Connection,
    finder: Option<Py<PyAny>>,
    run: impl FnOnce(&mut Connection) -> firndb_sql::Result<firndb_sql::Rows>,
) -> Result<Outcome> {
    let Some(finder) = finder else { return Ok(outcome_of(run(connection)?)) };
    // SQL's errors are only text, so Python's own exception goes around them.
    let raised = Arc::new(Mutex::new(None));
    let slot = Arc::clone(&raised);
    let find = move |name: &str| {
        frame_named(&finder, name).map_err(|failure| {
            *slot.lock() = Some(failure);
            firndb::Error::external(format!("The frame {name} can't be read")).into()
        })
    };
    let outcome = firndb_sql::layer::with_frames(connection, find, run);
    outcome.map(outcome_of).map_err(|error| raised.lock().take().unwrap_or_else(|| error.into()))
}

fn frame_named(finder: &Py<PyAny>, name: &str) -> Result<Option<(SchemaRef, Vec<RecordBatch>)>> {
    let input = Python::attach(|py| {
        let data = finder.bind(py).call1((name,))?;
        let destination = Destination { mixes_in_json: true, ..Destination::default() };
        (!data.is_none()).then(|| Input::of(&data, &destination)).transpose()
    })?;
    let Some(input) = input else { return Ok(None) };
    let schema = as_stored(&RecordBatch::new_empty(Arc::clone(&input.schema)))?.schema();
    let batches = input.batches().map(|batch| as_stored(&batch?));
    Ok(Some((schema, batches.collect::<firndb::Result<_>>()?)))
}

fn outcome_of(rows: firndb_sql::Rows) -> Outcome {
    let (id, affected, notices) = (rows.statement_id().into(), rows.rows_affected(), rows.notices().into());
    (Rows::of_statement(rows), id, affected, notices)
}

#[pyclass(frozen, module = "firndb._native")]
pub(crate) struct Session {
    connection: Guarded<Connection>,
    canceller: Canceller,
}

impl Session {
    pub fn new(database: &Database) -> Result<Self> {
        let connection = connect(database)?;
        Ok(Self {
            canceller: connection.canceller(),
            connection: Guarded::new(connection, "The database is closed"),
        })
    }
}

#[pymethods]
impl Session {
    #[pyo3(signature = (sql, parameters, frames=None))]
    fn execute(
        &self,
        py: Python<'_>,
        sql: &str,
        parameters: Vec<Bound<'_, PyAny>>,
        frames: Option<Py<PyAny>>,
    ) -> Result<Outcome> {
        let parameters = parameters_of(&parameters)?;
        released(py, || {
            self.connection.with(|it| run_with_frames(it, frames, |it| it.execute(sql, &parameters)))
        })
    }

    fn execute_many(&self, py: Python<'_>, sql: &str, sets: Vec<Vec<Bound<'_, PyAny>>>) -> Result<Outcome> {
        let sets = sets.iter().map(|set| parameters_of(set)).collect::<Result<Vec<_>>>()?;
        released(py, || self.connection.with(|it| Ok(outcome_of(it.execute_many(sql, &sets)?))))
    }

    /// No rows, with the columns that the statement would give.
    fn describe(&self, py: Python<'_>, sql: &str, parameters: Vec<Bound<'_, PyAny>>) -> Result<Rows> {
        let parameters = parameters_of(&parameters)?;
        let schema = released(py, || self.connection.with(|it| Ok(it.describe(sql, &parameters)?)))?;
        Ok(Rows::once(schema, Box::new(std::iter::empty())))
    }

    fn in_transaction(&self, py: Python<'_>) -> Result<bool> {
        released(py, || self.connection.with(|it| Ok(it.in_transaction())))
    }

    fn cancel(&self) {
        self.canceller.cancel();
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        released(py, || self.connection.close())
    }

    /// Where `sql` has quoted texts, comments and URLs, as offsets in characters.
    #[staticmethod]
    fn enclosures(sql: &str) -> Vec<(usize, usize)> {
        let (mut bytes, mut characters) = (0, 0);
        let mut in_characters = |offset: usize| {
            characters += sql[bytes..offset].chars().count();
            bytes = offset;
            characters
        };
        let ranges = Script::enclosures(sql).into_iter();
        ranges.map(|range| (in_characters(range.start), in_characters(range.end))).collect()
    }

    #[staticmethod]
    fn split(script: String) -> Vec<String> {
        Script::new(script).map(|statement| statement.text().to_owned()).collect()
    }
}
