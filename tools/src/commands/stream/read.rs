//! `firn stream read`

use std::fs::File;
use std::io::{BufRead, BufReader, Read as _};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use arrow::datatypes::{Schema, SchemaRef};
use firndb::{Database, ROW_ID_COLUMN, StreamInfo};
use firndb_files::{Format, Output, OutputMode, ReadOptions, ReadPlan, Source, Survey};

use crate::advice::worded;
use crate::commands::{OutputOptions, copy, open, open_to_read, quiet_if_reader_left};
use crate::sql_layer::{Connection, StreamChanges};
use crate::terminal;

const LONGEST_HEADER: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Read {
    /// The database's folder
    db: PathBuf,
    /// The stream's name
    name: String,
    /// Move the stream's offset past the changes, once they are completely written
    #[arg(long)]
    consume: bool,
    /// Keep running, and write each change as it is committed
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    output: OutputOptions,
}

impl Read {
    pub fn run(self) -> Result<()> {
        if self.consume { self.consume() } else { quiet_if_reader_left(self.peek()) }
    }

    /// Writes the changes and leaves the offset.
    fn peek(&self) -> Result<()> {
        let database = open_to_read(&self.db)?;
        let sql = Connection::new(&database)?;
        let snapshot = database.snapshot()?;
        let mut changes = sql.read_stream(&snapshot, self.name.as_str())?.with_text_row_ids();
        note_column_changes(&snapshot.stream(self.name.as_str())?)?;
        drop(snapshot);
        let (mut output, first) = (self.open_output(&changes)?, changes.schema());
        loop {
            let token = changes.token();
            self.check_columns(&first, &changes)?;
            self.write(changes, &mut output)?;
            if !self.follow {
                return output.finish().map_err(worded);
            }
            output.flush().map_err(worded)?;
            database.wait_for_data_after(&token, None)?;
            changes = sql.read_stream_after(&database.snapshot()?, &token)?.with_text_row_ids();
        }
    }

    /// Writes the changes and then moves the offset.
    fn consume(&self) -> Result<()> {
        let database = open(&self.db)?;
        let sql = Connection::new(&database)?;
        if !self.follow {
            return self.consume_once(&database, &sql, |changes| {
                let mut output = self.open_output(&changes)?;
                self.write(changes, &mut output)?;
                output.finish().map_err(worded)
            });
        }
        let changes = sql.read_stream(&database.snapshot()?, self.name.as_str())?.with_text_row_ids();
        let (mut output, first) = (self.open_output(&changes)?, changes.schema());
        drop(changes);
        loop {
            self.consume_once(&database, &sql, |changes| {
                self.check_columns(&first, &changes)?;
                self.write(changes, &mut output)?;
                output.flush().map_err(worded)
            })?;
            database.wait_for_data(self.name.as_str(), None)?;
        }
    }

    fn write(&self, changes: StreamChanges, output: &mut Output) -> Result<()> {
        output.start_read(&self.name, &changes.token().to_string(), SystemTime::now());
        copy(changes, output, None)
    }

    /// Consumes the stream in one transaction. It never starts over after a conflict, since what was written can't be taken back.
    fn consume_once(
        &self,
        database: &Database,
        sql: &Connection,
        write: impl FnOnce(StreamChanges) -> Result<()>,
    ) -> Result<()> {
        let mut transaction = database.begin()?;
        let changes = sql.consume(&mut transaction, self.name.as_str())?.with_text_row_ids();
        note_column_changes(&transaction.stream(self.name.as_str())?)?;
        write(changes).with_context(|| format!("the changes stay in stream {}", self.name))?;
        transaction.commit().context("the changes were written, but consuming them failed")
    }

    /// Only JSON names the columns in each row. Any other output would go on under a header that is no longer true.
    fn check_columns(&self, first: &SchemaRef, changes: &StreamChanges) -> Result<()> {
        let now = changes.schema();
        let can_go_on = match self.output.destination()?.1 {
            Format::Json | Format::Debezium => true,
            Format::Arrow => first.fields() == now.fields(),
            _ => names(first) == names(&now),
        };
        ensure!(
            can_go_on,
            "the columns of stream {} changed; follow it into a new output, or with --format json",
            self.name
        );
        Ok(())
    }

    fn open_output(&self, changes: &StreamChanges) -> Result<Output> {
        if self.follow
            && let (Some(path), Format::Csv) = self.output.destination()?
        {
            check_header(path, &changes.schema())?;
        }
        let mode = if self.follow { OutputMode::Append } else { OutputMode::Replace };
        self.output.open(changes.schema(), mode)
    }
}

fn note_column_changes(stream: &StreamInfo) -> Result<()> {
    for change in stream.column_changes()? {
        terminal::warn(format_args!("note: since the stream's offset, {change}"));
    }
    Ok(())
}

fn names(schema: &Schema) -> Vec<&str> {
    // The guard against formulas may have put a quote before a name in a header.
    schema.fields().iter().map(|field| field.name().trim_start_matches('\'')).collect()
}

/// Refuses to add to a CSV file of changes whose header has other columns.
fn check_header(path: &Path, schema: &Schema) -> Result<()> {
    let mut line = Vec::new();
    if path.is_file() {
        BufReader::new(File::open(path)?.take(LONGEST_HEADER)).read_until(b'\n', &mut line)?;
    }
    if line.trim_ascii_end().ends_with(ROW_ID_COLUMN.as_bytes()) {
        let header = Source::spool("header", line.as_slice()).map_err(worded)?;
        let options = ReadOptions { separator: Some(b','), skip: Some(0), ..ReadOptions::default() };
        let header = ReadPlan::new(&[header], None, &options, Survey::Start).map_err(worded)?.schema();
        ensure!(
            names(&header) == names(schema),
            "{} has changes with other columns; give a new file",
            path.display()
        );
    }
    Ok(())
}
