//! `firn run`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use firndb_sql::{Event, Runner};
use serde_json::json;

use super::signals::on_first_signal;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Run {
    /// The database's folder
    db: PathBuf,
    /// Do what is due and exit, with status 1 if any of it failed
    #[arg(long)]
    once: bool,
    /// How to write the line for each load, run and refresh
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let runner = Runner::new(&super::open(&self.db)?);
        let stopper = runner.stopper();
        on_first_signal(move || stopper.stop())?;
        let mut has_failed = false;
        let report = |event: &Event| {
            has_failed |= event.error.is_some();
            // The histories keep what happened, so a log that no one reads is no reason to stop.
            let _ = writeln!(io::stdout(), "{}", self.line(event));
        };
        if self.once { runner.run_once(report) } else { runner.run(report) }?;
        Ok(if self.once && has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn line(&self, event: &Event) -> String {
        let time = humantime::format_rfc3339_millis(event.time).to_string();
        let (file, rows) = (&event.file, event.rows);
        match self.format {
            Format::Text => format!("{time} {event}"),
            Format::Json => json!({
                "time": time,
                "kind": event.kind_name(),
                "name": event.name.to_string(),
                "state": event.state,
                "file": file,
                "rows": rows,
                "error": event.error,
                "column_changes": event.column_changes,
                "action": event.action,
            })
            .to_string(),
        }
    }
}
