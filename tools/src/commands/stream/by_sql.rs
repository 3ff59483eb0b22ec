//! `firn stream` where the source is no table, so that only SQL can work out the rows.

use anyhow::{Context, Result, ensure};
use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use firndb::{
    ACTION_COLUMN, Database, IS_UPDATE_COLUMN, Name, ObjectInfo, ObjectKind, ROW_ID_COLUMN, Snapshot,
    StreamInfo, Token,
};
use firndb_files::output::{Output, Span};
use firndb_sql::{Connection, Rows};

use crate::commands::{OutputOptions, copy};

/// The view, external table or stage of this name, unless a table has the name.
pub fn other_source(snapshot: &Snapshot, name: &str) -> Result<Option<ObjectInfo>> {
    let found = snapshot.find(name)?.or_else(|| snapshot.object(ObjectKind::Stage, name).ok());
    Ok(found.filter(|source| !matches!(source.kind(), ObjectKind::Table | ObjectKind::Stream)))
}

pub fn create(
    database: &Database,
    name: &str,
    source: &ObjectInfo,
    append_only: bool,
    initial_rows: bool,
) -> Result<()> {
    let flags = [
        (append_only, " APPEND_ONLY = TRUE"),
        (initial_rows, " SHOW_INITIAL_ROWS = TRUE"),
        (source.kind() == ObjectKind::ExternalTable, " INSERT_ONLY = TRUE"),
    ];
    let flags: String = flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect();
    let (name, kind) = (quoted(&name.into()), source.kind());
    let sql = format!("CREATE STREAM {name} ON {kind} {}{flags}", quoted(&source.name()));
    Connection::new(database)?.execute(&sql, &[])?;
    Ok(())
}

fn quoted(name: &Name) -> String {
    name.parts().iter().map(|part| format!("\"{}\"", part.replace('"', "\"\""))).collect::<Vec<_>>().join(".")
}

/// A read of such a stream.
pub struct Reader<'a> {
    database: &'a Database,
    connection: Connection,
    stream: Name,
    options: &'a OutputOptions,
    span: Span,
}

impl<'a> Reader<'a> {
    /// `None` if the stream is on a table.
    pub fn new(
        database: &'a Database,
        name: &str,
        options: &'a OutputOptions,
        span: Span,
    ) -> Result<Option<Self>> {
        let stream = database.snapshot()?.stream(name)?;
        if stream.source_kind() == ObjectKind::Table {
            return Ok(None);
        }
        // `follow` goes on with the view's CHANGES, which are worked out in the session's zone.
        let (mut connection, zone) = (Connection::new(database)?, firndb_sql::time_zone_of_stream(&stream));
        connection.execute(&format!("ALTER SESSION SET TIMEZONE = '{}'", zone.replace('\'', "''")), &[])?;
        Ok(Some(Self { database, connection, stream: stream.name(), options, span }))
    }

    /// Writes the changes and leaves the offset.
    pub fn peek(mut self) -> Result<()> {
        if matches!(self.span, Span::Endless) {
            return self.follow();
        }
        let rows = self.select(&quoted(&self.stream))?;
        let mut output = self.options.open(rows.schema(), self.span)?;
        write(rows, &mut output)?;
        output.finish()
    }

    /// After the stream's own rows, each round gives the view's changes since the round before.
    fn follow(mut self) -> Result<()> {
        let (mut from, mut output) = (quoted(&self.stream), None);
        let stream = self.database.snapshot()?.stream(&self.stream)?;
        ensure!(
            stream.source_kind() == ObjectKind::View,
            "--follow needs --consume, unless the stream is on a table or a view"
        );
        let information = if stream.is_append_only() { "APPEND_ONLY" } else { "DEFAULT" };
        // Initial rows end at the offset, and not now.
        let mut start =
            stream.has_initial_rows().then(|| format!("STREAM => '{}'", from.replace('\'', "''")));
        let mut seen = self.ends_of_parts(&stream)?;
        drop(stream);
        loop {
            let rows = self.select(&from)?;
            let start = start.take().unwrap_or_else(|| format!("STATEMENT => '{}'", rows.statement_id()));
            let output = match &mut output {
                Some(output) => output,
                empty => empty.insert(self.options.open(rows.schema(), self.span)?),
            };
            write(rows, output).and_then(|()| output.flush())?;
            self.database.wait_for_any_after(&seen)?;
            let snapshot = self.database.snapshot()?;
            for token in &mut seen {
                *token = snapshot.read_stream_after(token)?.token();
            }
            // This fails if the stream has broken meanwhile.
            self.connection.execute(&format!("SELECT 1 FROM {} LIMIT 0", quoted(&self.stream)), &[])?;
            let view = snapshot.stream(&self.stream)?.table().context("the stream's view was dropped")?;
            from = format!("{} CHANGES (INFORMATION => {information}) AT ({start})", quoted(&view));
        }
    }

    fn ends_of_parts(&self, stream: &StreamInfo) -> Result<Vec<Token>> {
        let (snapshot, mut parts) = (self.database.snapshot()?, stream.parts());
        parts.retain(|part| part.source_kind() == ObjectKind::Table);
        parts.iter().map(|part| Ok(snapshot.read_stream(part.name())?.token())).collect()
    }

    /// Writes the changes and then moves the offset.
    pub fn consume(mut self) -> Result<()> {
        let rows = self.begin()?;
        let mut output = self.options.open(rows.schema(), self.span)?;
        if matches!(self.span, Span::Once) {
            return self.commit(write(rows, &mut output).and_then(|()| output.finish()));
        }
        let mut rows = rows;
        loop {
            self.commit(write(rows, &mut output).and_then(|()| output.flush()))?;
            self.database.wait_for_data(&self.stream, None)?;
            rows = self.begin()?;
        }
    }

    fn begin(&mut self) -> Result<Rows> {
        let stream = quoted(&self.stream);
        self.connection.execute("BEGIN", &[])?;
        self.connection.consume_streams_of(&format!("SELECT * FROM {stream}"))?;
        self.select(&stream)
    }

    fn commit(&mut self, written: Result<()>) -> Result<()> {
        written.with_context(|| format!("the changes stay in stream {}", self.stream))?;
        self.connection
            .execute("COMMIT", &[])
            .context("the changes were written, but consuming them failed")?;
        Ok(())
    }

    /// An update's DELETE comes directly before its INSERT.
    fn select(&mut self, from: &str) -> Result<Rows> {
        let sql = format!("SELECT * FROM {from} ORDER BY {ROW_ID_COLUMN}, {ACTION_COLUMN}");
        Ok(self.connection.execute(&sql, &[])?)
    }
}

/// Writes the rows in batches that part no update's two.
fn write(rows: Rows, output: &mut Output) -> Result<()> {
    let schema = rows.schema();
    let mut held = RecordBatch::new_empty(rows.schema());
    let whole = rows.map(|batch| {
        let batch = concat_batches(&schema, [&held, &batch?]).map_err(firndb_sql::Error::from)?;
        let ready = batch.num_rows() - usize::from(ends_inside_update(&batch).unwrap_or(false));
        held = batch.slice(ready, batch.num_rows() - ready);
        Ok(batch.slice(0, ready))
    });
    copy(whole, output, None)?;
    if held.num_rows() > 0 { output.write(&held) } else { Ok(()) }
}

fn ends_inside_update(batch: &RecordBatch) -> Option<bool> {
    let last = batch.num_rows().checked_sub(1)?;
    let action = batch.column_by_name(ACTION_COLUMN)?.as_string_opt::<i32>()?.value(last);
    Some(action == "DELETE" && batch.column_by_name(IS_UPDATE_COLUMN)?.as_boolean_opt()?.value(last))
}
