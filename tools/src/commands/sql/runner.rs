//! Runs one statement, and sends its rows, notices and errors where each belongs.

use std::io::{self, Write};

use anyhow::{Result, ensure};

use firndb::Database;
use firndb::code::{self, Code};
use firndb_files::{ResultFormat, ResultOutput, write_json_error};
use firndb_sql::{Connection, ScriptStatement};

use super::screen::Screen;
use crate::advice::{with_flags, worded};
use crate::terminal::warn;

pub struct Runner {
    pub connection: Connection,
    /// A person who has just typed a statement needs no line number to find it.
    pub is_interactive: bool,
    pub screen: Screen,
    pub format: ResultFormat,
    has_written: bool,
    reader_has_left: bool,
}

impl Runner {
    pub fn new(database: &Database, format: ResultFormat) -> Result<Self> {
        let connection = Connection::new(database)?;
        Ok(Self {
            connection,
            is_interactive: false,
            screen: Screen::default(),
            format,
            has_written: false,
            reader_has_left: false,
        })
    }

    /// Returns how many rows the statement gave or changed, or `None` if it failed and was reported. An `Err` means
    /// that the output can't be written.
    pub fn run(&mut self, statement: &ScriptStatement) -> Result<Option<u64>> {
        let line = statement.line();
        ensure!(!self.reader_has_left, "standard output was closed, so the script stopped at line {line}");
        let error = match self.write_result(statement) {
            Ok(rows) => return Ok(Some(rows)),
            Err(error) => error,
        };
        match error.downcast_ref::<io::Error>() {
            // `firn sql ... | head` is no failure, unless statements are left to run.
            Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
                self.reader_has_left = true;
                return Ok(Some(0));
            }
            Some(_) => return Err(error.context(format!("can't write the result of line {line}"))),
            None => {}
        }
        let of_statement = error.downcast_ref::<firndb_sql::Error>();
        let code = of_statement.map_or(code::EXECUTION, firndb_sql::Error::class);
        let message = error.to_string();
        // In JSON, the line's position says which statement failed.
        let is_placed = self.is_interactive
            || self.format == ResultFormat::Json
            || of_statement.is_some_and(|error| error.place().is_some());
        self.report(code, &if is_placed { message } else { format!("line {line}: {message}") })?;
        Ok(None)
    }

    fn write_result(&mut self, statement: &ScriptStatement) -> Result<u64> {
        let rows = self.connection.execute_statement(statement)?;
        for notice in rows.notices() {
            if self.is_interactive {
                warn(format_args!("note: {notice}"));
            } else {
                warn(format_args!("note: line {}: {notice}", statement.line()));
            }
        }
        let follows_another = std::mem::replace(&mut self.has_written, true);
        if follows_another && !self.is_interactive && self.format != ResultFormat::Json {
            writeln!(io::stdout())?;
        }
        let (schema, affected) = (rows.schema(), rows.rows_affected());
        if let Some((width, _)) = self.screen.size {
            return self.screen.lay_out(rows, width).map(|shown| affected.unwrap_or(shown));
        }
        let (mut output, mut written) = (ResultOutput::open(self.format, &schema).map_err(worded)?, 0);
        for batch in rows {
            let batch = batch?;
            output.write(&batch).map_err(worded)?;
            written += batch.num_rows() as u64;
        }
        if let Some(note) = output.note() {
            warn(format_args!("note: {}", note.message(with_flags)));
        }
        output.finish().map_err(worded)?;
        Ok(affected.unwrap_or(written))
    }

    /// Reports a statement that failed.
    pub fn report(&self, code: Code, message: &str) -> Result<()> {
        let code = code.digits();
        match self.format {
            ResultFormat::Json => write_json_error(code, message)?,
            _ => warn(format_args!("error {code}: {message}")),
        }
        Ok(())
    }

    /// Ends the session, and with it any open transaction.
    pub fn close(self) {
        if self.connection.in_transaction() {
            let what = if self.is_interactive { "session" } else { "script" };
            warn(format_args!("note: the {what} ended inside a transaction, which was rolled back"));
        }
    }
}
