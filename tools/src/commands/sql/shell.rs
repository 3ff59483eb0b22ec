//! The shell on a terminal: editing, history, the prompt and Ctrl-C.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context as _, Result};
use firndb::Database;
use firndb_files::ResultFormat;
use firndb_sql::{Connection, Script};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context, Editor, Helper};

use super::completion::complete;
use super::requests::Request;
use super::runner::Runner;
use crate::terminal::{self, warn};

const HISTORY_ENTRIES: usize = 5000;
const GREETING: &str = "End a statement with a semicolon. `help` tells more, and Ctrl-D or `exit` leaves.";

struct Editing(Database);

impl Helper for Editing {}

impl Highlighter for Editing {}

impl Hinter for Editing {
    type Hint = String;
}

impl Validator for Editing {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let mut script = Script::default();
        script.push(context.input());
        script.by_ref().for_each(drop);
        let is_ready = script.is_complete() || Request::of(context.input()).is_some();
        Ok(if is_ready { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Editing {
    type Candidate = String;

    fn complete(&self, text: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        // If the database can't be read, the next statement will say why.
        Ok(self.0.snapshot().map_or((cursor, Vec::new()), |snapshot| complete(&snapshot, text, cursor)))
    }
}

pub fn run(runner: &mut Runner, database: &Database) -> Result<()> {
    runner.is_interactive = true;
    let config = Config::builder()
        .max_history_size(HISTORY_ENTRIES)?
        .history_ignore_space(true)
        .completion_type(CompletionType::List)
        // The prompt stays on the terminal when results go to a file.
        .behavior(Behavior::PreferTerm);
    let mut editor = Editor::<Editing, FileHistory>::with_config(config.build())?;
    editor.set_helper(Some(Editing(database.clone())));
    let mut history = history_file();
    if let Some(file) = &history {
        // The file doesn't exist the first time.
        _ = editor.load_history(file);
    }

    let (canceller, interrupted) = (runner.connection.canceller(), Arc::new(AtomicBool::new(false)));
    let flag = Arc::clone(&interrupted);
    let cancel = move || {
        flag.store(true, Relaxed);
        canceller.cancel();
    };
    ctrlc::set_handler(cancel).context("can't handle Ctrl-C")?;

    warn(format_args!("Firn {}. {GREETING}", env!("CARGO_PKG_VERSION")));
    loop {
        let text = match editor.readline(&prompt(&runner.connection)) {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            text => text.context("can't read from the terminal")?,
        };
        // The window may have been resized since the last statement.
        let size = editor
            .dimensions()
            .filter(|_| runner.format == ResultFormat::Table && io::stdout().is_terminal());
        runner.screen.size = size.map(|(columns, lines)| (columns.into(), lines.into()));
        match Request::of(&text).map(|request| request.answer(&mut runner.screen)) {
            Some(None) => return Ok(()),
            Some(Some(answer)) => warn(answer),
            None => {
                if !may_hold_secret(&text)
                    && editor.add_history_entry(text.trim_end())?
                    && let Some(file) = &history
                    && let Err(error) = editor.append_history(file)
                {
                    warn(format_args!("note: history can't be kept in {}: {error}", file.display()));
                    history = None;
                }
                interrupted.store(false, Relaxed);
                run_entry(runner, text, &interrupted)?;
            }
        }
    }
}

/// Runs what was typed or pasted at one prompt, up to the first failure or Ctrl-C.
fn run_entry(runner: &mut Runner, text: String, interrupted: &AtomicBool) -> Result<()> {
    let mut script = Script::new(text);
    for statement in &mut script {
        let start = Instant::now();
        let Some(rows) = runner.run(&statement)? else { break };
        let seconds = start.elapsed().as_secs_f64();
        runner.screen.show().context("can't write to the terminal")?;
        warn(format_args!("({}, {seconds:.3} s)\n", terminal::rows(rows)));
        if interrupted.load(Relaxed) {
            break;
        }
    }
    if let Some(next) = script.next() {
        let (line, column) = (next.line(), next.column());
        warn(format_args!("note: the statements from line {line}, column {column} on were not run"));
    }
    Ok(())
}

/// `MAIN.PUBLIC> `, with a star while a transaction is open.
fn prompt(connection: &Connection) -> String {
    let (database, schema) = connection.namespace();
    let star = if connection.in_transaction() { "*" } else { "" };
    format!("{database}.{schema}{star}> ").replace(char::is_control, "?")
}

/// Statements with credentials are refused, and must not live on in the history.
fn may_hold_secret(text: &str) -> bool {
    let text = text.to_uppercase();
    let is_url_with_secret =
        |word: &str| word.split_once("S3://").is_some_and(|(_, rest)| rest.contains(['@', '?']));
    let packed: String = text.split_whitespace().collect();
    ["CREDENTIALS=(", "AWS_KEY_ID", "AWS_SECRET_KEY", "AWS_TOKEN"]
        .iter()
        .any(|option| packed.contains(option))
        || text.split_whitespace().any(is_url_with_secret)
}

fn history_file() -> Option<PathBuf> {
    let named = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = named("XDG_STATE_HOME").or_else(|| named("LOCALAPPDATA"));
    let folder = state.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("firn");
    // A failure shows when the first entry is saved.
    _ = fs::create_dir_all(&folder);
    Some(folder.join("history"))
}
