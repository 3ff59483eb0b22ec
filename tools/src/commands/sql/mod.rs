//! `firn sql`: runs a script, or a shell.

mod completion;
mod layout;
mod reader;
mod requests;
mod runner;
mod screen;
mod shell;

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use firndb::{Database, ErrorKind, code};
use firndb_files::ResultFormat;

use self::reader::{BadText, Statements};
use self::runner::Runner;

/// The values of `--format`.
#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatArgument {
    /// Aligned columns, for people
    Table,
    /// CSV with a header
    Csv,
    /// One line a statement, with its columns and rows or its error
    Json,
}

impl From<FormatArgument> for ResultFormat {
    fn from(argument: FormatArgument) -> Self {
        match argument {
            FormatArgument::Table => Self::Table,
            FormatArgument::Csv => Self::Csv,
            FormatArgument::Json => Self::Json,
        }
    }
}

#[derive(clap::Args)]
pub struct Sql {
    /// The database's folder, which is created if need be
    #[arg(value_name = "DB")]
    folder: PathBuf,
    /// Run these statements
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true, conflicts_with = "file")]
    command: Option<String>,
    /// Run the statements in this file [default: standard input]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// How to write results
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: FormatArgument,
    /// In CSV, put no apostrophe before a text that a spreadsheet would run as a formula
    #[arg(long)]
    no_formula_guard: bool,
    /// After a statement fails, run the rest. The status is still 1
    #[arg(long)]
    keep_going: bool,
}

impl Sql {
    pub fn run(self) -> Result<ExitCode> {
        let script = self.script()?;
        let is_new = !self.folder.exists();
        let database = self.open()?;
        // A mistyped path would otherwise look like a database that has lost its tables.
        if is_new {
            crate::terminal::warn(format_args!("note: made a new database in {}", self.folder.display()));
        }
        let format = match self.format {
            FormatArgument::Csv if self.no_formula_guard => ResultFormat::UnguardedCsv,
            format => format.into(),
        };
        let mut runner = Runner::new(&database, format)?;
        let succeeded = match script {
            Some(script) => self.run_script(&mut runner, Statements::new(script)),
            None => shell::run(&mut runner, &database).map(|()| true),
        };
        runner.close();
        Ok(if succeeded? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Opens the database. One that can't be written to, as on a read-only mount, still answers queries.
    fn open(&self) -> Result<Database> {
        match Database::open(&self.folder) {
            Err(error) if error.kind() == ErrorKind::Io => {
                let Ok(database) = super::open_to_read(&self.folder) else { return Err(error.into()) };
                crate::terminal::warn(format_args!("note: {error}. The database is open for reading only."));
                Ok(database)
            }
            opened => Ok(opened?),
        }
    }

    /// The script's bytes, or `None` if a person will type the statements.
    fn script(&self) -> Result<Option<Box<dyn Read>>> {
        Ok(match (&self.command, &self.file) {
            (Some(text), _) => Some(Box::new(Cursor::new(text.clone()))),
            (_, Some(path)) if path != Path::new("-") => {
                ensure!(!path.is_dir(), "can't read {}: it is a folder", path.display());
                Some(Box::new(File::open(path).with_context(|| format!("can't read {}", path.display()))?))
            }
            (_, None) if io::stdin().is_terminal() => None,
            _ => Some(Box::new(io::stdin())),
        })
    }

    /// Runs a script, and returns whether every statement succeeded.
    fn run_script(&self, runner: &mut Runner, statements: Statements) -> Result<bool> {
        let mut succeeded = true;
        for statement in statements {
            match statement.map_err(anyhow::Error::downcast::<BadText>) {
                Ok(statement) => succeeded &= runner.run(&statement)?.is_some(),
                Err(bad) => return runner.report(code::SYNTAX, &bad?.to_string()).map(|()| false),
            }
            if !succeeded && !self.keep_going {
                break;
            }
        }
        Ok(succeeded)
    }
}
