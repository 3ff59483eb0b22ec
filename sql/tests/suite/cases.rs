//! Runs the sqllogictest files in `tests/cases/`, each on a new database whose clock stands at noon UTC on
//! 2026-01-01. `FIRN_CASES=text` runs only those with that text in their path.
//!
//! An error reads `code: message`. A query that starts with `/* names */` also gives its column names, as a first
//! row. These are the runner's own statements:
//!
//! | statement | effect |
//! |---|---|
//! | `@advance N seconds`, `hours` or `days` | moves the clock on |
//! | `@maintain` | runs the database's maintenance |
//! | `@run` | does what `firn run --once` does, and gives each event's object, state, file and rows |
//! | `@notices` | gives the notices of this connection's last statement |
//! | `@write PATH`, then lines | writes those lines as a file, making its folders |
//! | `@read PATH` | gives a file's lines |
//! | `@touch PATH` | gives a file a later time |
//! | `@remove PATH` | removes a file or a folder |
//! | `@copy FROM TO` | copies a file |
//! | `@link TARGET PATH` | makes a symbolic link |
//! | `@files PATH` | gives the files under a folder |
//!
//! Paths are relative to a scratch folder. `{dir}` stands for that folder and `{db}` for the database's, in statements,
//! results and errors.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use firndb::{Database, ManualClock, Options};
use firndb_sql::Connection;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::scratch::Scratch;

const START: Duration = Duration::from_secs(1_767_268_800);

struct Subject {
    connection: Connection,
    database: Database,
    clock: Arc<ManualClock>,
    notices: Vec<String>,
    scratch: Scratch,
}

#[derive(Debug)]
struct Failure(String);

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failure {}

/// Each value as Arrow shows it, with `NULL` and `(empty)` spelled out, and a VARIANT as its JSON.
pub fn spell(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let shown = |c: &ArrayRef| firndb_files::variant::texts(c).map_or(c.clone(), |json| Arc::new(json));
    let arrays: Vec<_> = batch.columns().iter().map(shown).collect();
    let columns: Vec<_> = arrays.iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
    let cell = |text: String| if text.is_empty() { "(empty)".to_owned() } else { text };
    (0..batch.num_rows())
        .map(|row| columns.iter().map(|c| cell(c.value(row).to_string())).collect())
        .collect()
}

impl Subject {
    fn control(&mut self, command: &str) -> Vec<Vec<String>> {
        match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["advance", count, unit] => {
                let units = [("second", 1), ("hour", 3600), ("day", 86_400)];
                let (_, seconds) = units.iter().find(|(name, _)| unit.starts_with(name)).unwrap();
                self.clock.advance(Duration::from_secs(count.parse::<u64>().unwrap() * seconds));
            }
            ["maintain"] => self.database.maintain().unwrap(),
            ["run"] => {
                let mut events = Vec::new();
                let report = |event: &firndb_sql::Event| {
                    let file = event.file.clone().into_iter().chain(event.rows.map(|rows| rows.to_string()));
                    events.push(
                        [event.name.object(), event.state]
                            .map(String::from)
                            .into_iter()
                            .chain(file)
                            .collect(),
                    );
                };
                firndb_sql::Runner::new(&self.database).run_once(report).unwrap();
                return events;
            }
            ["notices"] => return self.notices.iter().map(|notice| vec![notice.clone()]).collect(),
            _ => return self.scratch.run(command),
        }
        Vec::new()
    }

    fn execute(&mut self, sql: &str) -> firndb_sql::Result<Vec<Vec<String>>> {
        let rows = self.connection.execute(sql, &[])?;
        self.notices = rows.notices().to_vec();
        let names = rows.schema().fields().iter().map(|field| field.name().clone()).collect();
        let mut lines = Vec::from_iter(sql.starts_with("/* names */").then_some(names));
        for batch in rows {
            lines.extend(spell(&batch?));
        }
        Ok(lines)
    }
}

impl DB for Subject {
    type Error = Failure;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Failure> {
        let sql = &self.scratch.expand(sql);
        let mut rows = match sql.strip_prefix('@') {
            Some(command) => self.control(command),
            None => {
                self.execute(sql).map_err(|error| Failure(self.scratch.shorten(&format!("{error:?}"))))?
            }
        };
        rows.iter_mut().flatten().for_each(|cell| *cell = self.scratch.shorten(cell));
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)], rows })
    }
}

/// What went wrong in a file, record by record.
fn failures(file: &Path) -> Vec<String> {
    let (folder, clock) =
        (tempfile::tempdir().unwrap(), Arc::new(ManualClock::new(SystemTime::UNIX_EPOCH + START)));
    let options = Options::default().clock(clock.clone()).background_maintenance(false);
    let scratch = Scratch::new(folder.path());
    // Each named connection has a handle of its own, as another process would.
    let mut runner = Runner::new(|| {
        let database = Database::open_with(&scratch.database, options.clone()).unwrap();
        let connection = Connection::new(&database).unwrap();
        std::future::ready(Ok(Subject {
            connection,
            database,
            clock: clock.clone(),
            notices: Vec::new(),
            scratch: scratch.clone(),
        }))
    });
    let records = sqllogictest::parse_file(file).unwrap_or_else(|error| panic!("{error}"));
    records
        .into_iter()
        .filter_map(|record| Some(runner.run(record).err()?.display(false).to_string()))
        .collect()
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => {
            Vec::from_iter(path.extension().is_some_and(|extension| extension == "slt").then_some(path))
        }
    }
}

#[test]
fn every_case_file_passes() {
    let wanted = std::env::var("FIRN_CASES").unwrap_or_default();
    let mut files = files("tests/cases".into());
    files.retain(|file| file.to_string_lossy().contains(&wanted));
    assert!(!files.is_empty(), "there is no such case");
    let failures: Vec<String> = files.iter().flat_map(|file| failures(file)).collect();
    assert!(failures.is_empty(), "{} records failed:\n\n{}", failures.len(), failures.join("\n"));
}
