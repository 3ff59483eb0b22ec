//! The calls that Python makes on a scope.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use firndb::{Counts, Evolution, MergeOptions, ObjectKind, StreamOptions, Transaction};
use firndb_sql::{Connection, StreamChanges};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::{Changed, Commit, Rules, Scope};
use crate::database::Handle;
use crate::error::Result;
use crate::input::Input;
use crate::interrupt::{self, CHECK_INTERVAL, released};
use crate::keys::{self, Keys, dict_of, index_kind};
use crate::loose::Destination;
use crate::reports::{Report, column_change, report};
use crate::rows::Rows;
use crate::scanning::{self, Order};
use crate::selection::{Where, borrowed, optional_point, parameters_of, point_of};
use crate::session::{self, Outcome};
use crate::values::{Value, record_of};
use crate::writes::{Note, Target, Write, Written, guessing};

type Any<'py> = Bound<'py, PyAny>;

/// A timeout that is too long for a duration is none.
fn timeout_of(seconds: Option<f64>) -> Option<Duration> {
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok())
}

/// The rows of a feed or a stream, narrowed to some columns if any are given.
macro_rules! rows {
    ($read:expr, $columns:expr) => {{
        let read = match &$columns {
            Some(columns) => $read.columns(&borrowed(columns))?,
            None => $read,
        };
        Rows::repeatable(read.schema(), read)
    }};
}

#[pymethods]
impl Scope {
    #[new]
    fn new(handle: Py<Handle>) -> Self {
        Self { handle, open: None }
    }

    fn begin(&self, py: Python<'_>) -> Result<Self> {
        let transaction = released(py, || Ok(self.handle.get().database()?.begin()?))?;
        Ok(self.within(py, transaction))
    }

    /// Gives the warnings of the transaction's writes.
    fn commit(&self, py: Python<'_>) -> Result<Vec<Note>> {
        released(py, || self.commit_once())
    }

    fn committed(&self) -> Result<Option<Commit>> {
        Ok(self.open()?.committed.get().cloned())
    }

    fn retry(&self, work: Any<'_>, seconds: Option<f64>) -> Result<(Py<PyAny>, Vec<Note>)> {
        self.commit_retrying(work.py(), work.as_unbound(), timeout_of(seconds))
    }

    fn rollback(&self, py: Python<'_>) -> Result<()> {
        let open = self.open()?;
        released(py, || open.transaction.close().and(open.connection.close()))
    }

    #[pyo3(signature = (sql, parameters, frames=None))]
    fn execute(
        &self,
        py: Python<'_>,
        sql: &str,
        parameters: Vec<Any<'_>>,
        frames: Option<Py<PyAny>>,
    ) -> Result<Outcome> {
        let (open, parameters) = (self.open()?, parameters_of(&parameters)?);
        let run = |transaction: &mut Option<Transaction>, connection: &mut Option<Connection>| {
            if transaction.is_none() {
                return Err(open.transaction.gone());
            }
            let connection = match connection {
                Some(connection) => connection,
                None => connection.insert(self.connect()?),
            };
            session::run_with_frames(connection, frames, |it| {
                it.execute_within(transaction, sql, &parameters)
            })
        };
        released(py, || open.transaction.with_slot(|lent| open.connection.with(|it| run(lent, it))))
    }

    fn create_table(
        &self,
        name: &str,
        data: &Any<'_>,
        keys: Keys,
        favour_size: bool,
        properties: BTreeMap<String, String>,
        typing: (bool, bool),
    ) -> Result<()> {
        let (is_strict, evolve) = typing;
        let input = Input::of(data, &Destination::default())?;
        let (name, mut options) = (&self.name(name), keys.options());
        if favour_size {
            options = options.favour_size(true);
        }
        for (key, value) in &properties {
            options = options.property(key, value);
        }
        if !is_strict && !input.is_schema_alone() {
            options = guessing(options, &input.schema);
        }
        let target = Target { table: name, connect: &|| self.connect() };
        self.write(data.py(), |tx| {
            tx.create_table_with(name, &input.schema, options.clone())?;
            target.write(tx, &Write::Append, &input, Evolution::default().evolve(evolve)).map(drop)
        })
    }

    fn create_stream(
        &self,
        py: Python<'_>,
        name: &str,
        table: &str,
        append_only: bool,
        initial_rows: bool,
        start: Option<Any<'_>>,
    ) -> Result<()> {
        let start = optional_point(start)?;
        self.write(py, |tx| {
            let sql = self.connect()?;
            let mut options = StreamOptions::default().append_only(append_only).initial_rows(initial_rows);
            if let Some(start) = start {
                options = options.start(start);
            }
            Ok(sql.create_stream_with(tx, self.name(name), self.name(table), options)?)
        })
    }

    fn drop_table(&self, py: Python<'_>, name: &str) -> Result<()> {
        self.write(py, |tx| tx.drop_table(self.name(name)))
    }

    fn drop_stream(&self, py: Python<'_>, name: &str) -> Result<()> {
        self.write(py, |tx| tx.drop_stream(self.name(name)))
    }

    fn tables(&self, py: Python<'_>) -> Result<Vec<String>> {
        self.read(py, |it| Ok(it.objects(ObjectKind::Table).iter().map(|it| it.name().to_string()).collect()))
    }

    fn streams(&self, py: Python<'_>) -> Result<Vec<String>> {
        self.read(py, |it| Ok(it.streams().iter().map(|stream| stream.name().to_string()).collect()))
    }

    /// A table's version, row count, key and guessed columns.
    fn table(&self, py: Python<'_>, name: &str) -> Result<(u64, u64, Vec<String>, Vec<String>)> {
        self.read(py, |it| {
            it.table(self.name(name)).map(|it| (it.version(), it.rows(), it.key(), it.guessed_columns()))
        })
    }

    fn indexes<'py>(&self, py: Python<'py>, table: &str) -> Result<Vec<Report<'py>>> {
        let indexes = self.read(py, |it| it.table(self.name(table))?.indexes())?;
        indexes.iter().map(|it| report!(py, it: name, columns, bytes; kind = it.kind.to_string())).collect()
    }

    fn create_index(
        &self,
        py: Python<'_>,
        table: &str,
        name: &str,
        kind: &str,
        columns: Vec<String>,
    ) -> Result<()> {
        let kind = index_kind(kind)?;
        self.write(py, |tx| tx.create_index(self.name(table), name, kind, &borrowed(&columns)))
    }

    fn drop_index(&self, py: Python<'_>, table: &str, name: &str) -> Result<()> {
        self.write(py, |tx| tx.drop_index(self.name(table), name))
    }

    fn cluster_by(&self, py: Python<'_>, table: &str, columns: Vec<String>) -> Result<()> {
        self.write(py, |tx| tx.cluster_by(self.name(table), &borrowed(&columns)))
    }

    /// With no `columns`, the values are those of the table's key.
    fn get<'py>(
        &self,
        py: Python<'py>,
        table: &str,
        columns: Option<Vec<String>>,
        values: Vec<Any<'py>>,
    ) -> Result<Option<Bound<'py, PyDict>>> {
        let values = values.iter().map(Value::of).collect::<Result<Vec<_>>>()?;
        let row = self.read(py, |it| keys::get(it, &self.name(table), columns.as_deref(), &values))?;
        row.map(|row| dict_of(py, &row)).transpose()
    }

    fn append_returning(
        &self,
        table: &str,
        data: &Any<'_>,
        columns: Vec<String>,
        rules: Rules,
    ) -> Result<(Option<Rows>, Vec<Note>)> {
        let write = Write::AppendReturning(columns);
        let written = self.written(data.py(), &self.name(table), write, rules, |to| Input::of(data, to))?;
        let (_, notes) = self.changed(table, &written, rules.2);
        Ok((written.returned.map(Rows::of_batch), notes))
    }

    fn append(&self, table: &str, data: &Any<'_>, rules: Rules) -> Result<Changed> {
        self.write_rows(data.py(), table, Write::Append, rules, |to| Input::of(data, to))
    }

    fn overwrite(
        &self,
        table: &str,
        data: &Any<'_>,
        conditions: Option<Any<'_>>,
        parameters: Vec<Any<'_>>,
        rules: Rules,
    ) -> Result<Changed> {
        let write = Write::Overwrite(Where::optional(conditions, &parameters)?);
        self.write_rows(data.py(), table, write, rules, |to| Input::of(data, to))
    }

    fn merge(
        &self,
        table: &str,
        data: &Any<'_>,
        key: Option<Vec<String>>,
        how: (bool, Option<String>, Option<String>),
        rules: Rules,
    ) -> Result<Changed> {
        let (is_mirror, dedup, max_delete) = how;
        let duplicates = dedup.map(|text| text.parse()).transpose()?.unwrap_or_default();
        let mut options = MergeOptions::default().mirror(is_mirror).duplicates(duplicates);
        if let Some(limit) = max_delete {
            options = options.max_delete(limit.parse()?);
        }
        let write = Write::Merge { key, options, duplicates };
        self.write_rows(data.py(), table, write, rules, |to| Input::of(data, to))
    }

    fn apply_changes(
        &self,
        table: &str,
        data: &Any<'_>,
        key: Option<Vec<String>>,
        rules: Rules,
    ) -> Result<Changed> {
        self.write_rows(data.py(), table, Write::ApplyChanges(key), rules, |to| Input::of(data, to))
    }

    fn update(
        &self,
        table: &str,
        values: &Bound<'_, PyDict>,
        conditions: &Any<'_>,
        parameters: Vec<Any<'_>>,
    ) -> Result<Changed> {
        let (row, write) = ([record_of(values, 0)?], Write::Update(Where::of(conditions, &parameters)?));
        self.write_rows(values.py(), table, write, Rules::default(), |to| Input::of_records(&row, to))
    }

    fn delete(&self, table: &str, conditions: &Any<'_>, parameters: Vec<Any<'_>>) -> Result<Changed> {
        let (rows, target) = (
            Where::of(conditions, &parameters)?,
            Target { table: &self.name(table), connect: &|| self.connect() },
        );
        let counts = self.write(conditions.py(), |tx| target.delete(tx, &rows))?;
        Ok(self.changed(table, &Written::of(counts), false))
    }

    fn restore(&self, table: &str, at: &Any<'_>) -> Result<Changed> {
        let point = point_of(at)?;
        let counts = self.write(at.py(), |tx| tx.restore(self.name(table), point))?;
        Ok(self.changed(table, &Written::of(counts), false))
    }

    fn scan(
        &self,
        table: &str,
        columns: Option<Vec<String>>,
        conditions: Option<Any<'_>>,
        parameters: &Any<'_>,
        at: Option<Any<'_>>,
        order: Order,
    ) -> Result<Rows> {
        let (py, parameters) = (parameters.py(), parameters.extract::<Vec<Any<'_>>>()?);
        let (rows, at) = (Where::optional(conditions, &parameters)?, optional_point(at)?);
        let (name, columns) = (&self.name(table), columns.as_deref().map(borrowed));
        self.read(py, |it| {
            let table = at.map_or_else(|| it.table(name), |at| it.table_at(name, at))?;
            Ok(scanning::scan(&table, columns.as_deref(), rows, order, || self.connect())?)
        })
    }

    fn feed(
        &self,
        table: &str,
        start: &Any<'_>,
        end: Option<Any<'_>>,
        columns: Option<Vec<String>>,
    ) -> Result<Rows> {
        let (py, start, end) = (start.py(), point_of(start)?, optional_point(end)?);
        self.read(py, |it| Ok(rows!(it.feed(self.name(table), start, end)?, columns)))
    }

    fn net_changes(
        &self,
        table: &str,
        start: &Any<'_>,
        end: Option<Any<'_>>,
        append_only: bool,
    ) -> Result<Rows> {
        let (py, start, end) = (start.py(), point_of(start)?, optional_point(end)?);
        self.read(py, |it| {
            let changes = if append_only {
                it.appends(self.name(table), start, end)
            } else {
                it.changes(self.name(table), start, end)
            }?;
            Ok(Rows::repeatable(changes.schema(), changes))
        })
    }

    fn history<'py>(&self, py: Python<'py>, table: &str, most: Option<usize>) -> Result<Vec<Report<'py>>> {
        let versions = self.read(py, |it| it.history(self.name(table), most.unwrap_or(usize::MAX)))?;
        let version = |it: firndb::VersionInfo| {
            let Counts { inserted, updated, deleted, .. } = it.counts;
            report!(py, it: version, time, operations, bytes_added, bytes_removed;
                inserted = inserted, updated = updated, deleted = deleted)
        };
        versions.into_iter().map(version).collect()
    }

    /// The changes and their token.
    fn read_stream(
        &self,
        py: Python<'_>,
        stream: &str,
        columns: Option<Vec<String>>,
        most: Option<u64>,
        consume: bool,
    ) -> Result<(Rows, String)> {
        let most = most.unwrap_or(u64::MAX);
        let finish = |changes: StreamChanges| {
            let token = changes.token().to_string();
            Ok((rows!(changes, columns), token))
        };
        match consume {
            true => {
                self.write(py, |tx| finish(self.connect()?.consume_up_to(tx, self.name(stream), most)?))
            }
            false => {
                self.read(py, |it| finish(self.connect()?.read_stream_up_to(it, self.name(stream), most)?))
            }
        }
    }

    fn acknowledge(&self, py: Python<'_>, token: &str) -> Result<()> {
        released(py, || Ok(self.outside("acknowledge a token")?.acknowledge(&token.parse()?)?))
    }

    fn wait(&self, py: Python<'_>, stream: &str, seconds: Option<f64>) -> Result<bool> {
        let deadline = timeout_of(seconds).and_then(|timeout| Instant::now().checked_add(timeout));
        released(py, || {
            loop {
                let left =
                    deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
                let has_data = self
                    .outside("wait for changes")?
                    .wait_for_data(self.name(stream), Some(left.min(CHECK_INTERVAL)))?;
                if has_data || left <= CHECK_INTERVAL {
                    return Ok(has_data);
                }
                interrupt::check()?;
            }
        })
    }

    fn has_data(&self, py: Python<'_>, stream: &str) -> Result<bool> {
        match self.open {
            Some(_) => self.read(py, |it| Ok(it.stream(self.name(stream))?.has_data())),
            None => released(py, || Ok(self.handle.get().database()?.has_data(self.name(stream))?)),
        }
    }

    fn column_changes<'py>(&self, py: Python<'py>, stream: &str) -> Result<Vec<Report<'py>>> {
        let changes = self.read(py, |it| it.stream(self.name(stream))?.column_changes())?;
        changes.iter().map(|change| column_change(py, change)).collect()
    }

    fn stream_status<'py>(&self, py: Python<'py>, stream: &str) -> Result<Report<'py>> {
        let status = self.read(py, |it| it.stream(self.name(stream))?.status())?;
        report!(py, status: pending_rows, oldest_pending, stale_after, problem)
    }
}
