//! A Delta or Iceberg table that its own Python package writes, beside a database that reads it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::harness::{Folder, offline};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lakes");

/// The checkout's own Python, with the pinned packages. They are installed on first use.
static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let environment = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(".venv");
    let (python, requirements) =
        (environment.join("bin/python"), Path::new(SCRIPTS).join("requirements.txt"));
    fs::create_dir_all(&environment).unwrap();
    // Another run of the tests may be installing too.
    let lock = File::create(environment.join("lakes.lock")).unwrap();
    lock.lock().unwrap();
    let (installed, wanted) = (environment.join("lakes.txt"), fs::read(&requirements).unwrap());
    if !python.exists() || fs::read(&installed).ok().as_ref() != Some(&wanted) {
        succeed(offline("python3").args(["-m", "venv"]).arg(&environment));
        succeed(offline(&python).args(["-m", "pip", "install", "--quiet", "-r"]).arg(requirements));
        fs::write(installed, wanted).unwrap();
    }
    python
});

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// The table is in `stage/table`, and the database has `stage` as `@s`.
pub struct Lake {
    pub folder: Folder,
    format: &'static str,
    writer: Child,
    answers: BufReader<ChildStdout>,
}

impl Lake {
    pub fn new(format: &'static str) -> Self {
        let folder = Folder::new();
        fs::create_dir(folder.path("stage")).unwrap();
        let mut command = offline(&*PYTHON);
        command.arg(Path::new(SCRIPTS).join("writer.py")).arg(format).arg(folder.path("stage/table"));
        let mut writer = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lake = Self { answers: BufReader::new(writer.stdout.take().unwrap()), folder, format, writer };
        lake.sql(&format!("CREATE STAGE s URL = 'file://{}'", lake.folder.path("stage").display()));
        lake
    }

    /// Takes a step of the writer's: its name, then its arguments.
    #[track_caller]
    pub fn write(&mut self, step: Value) -> Value {
        writeln!(self.writer.stdin.as_ref().unwrap(), "{step}").unwrap();
        let mut answer = String::new();
        assert!(
            self.answers.read_line(&mut answer).unwrap() > 0,
            "the {} writer failed at {step}",
            self.format
        );
        serde_json::from_str(&answer).unwrap()
    }

    /// The statement that makes the external table `t`.
    pub fn definition(&self, path: &str) -> String {
        format!("CREATE OR REPLACE EXTERNAL TABLE t LOCATION = @s/{path} TABLE_FORMAT = {}", self.format)
    }

    /// Makes `t`, and the stream `added` on it.
    #[track_caller]
    pub fn attach(&self) {
        self.sql(&self.definition("table"));
        self.sql("CREATE OR REPLACE STREAM added ON EXTERNAL TABLE t INSERT_ONLY = TRUE");
    }

    #[track_caller]
    pub fn refresh(&self) {
        self.sql("ALTER EXTERNAL TABLE t REFRESH");
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        self.folder.pipe("sql db --format csv", statement)
    }

    /// The lines of CSV under the header.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        self.sql(query).lines().skip(1).map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn ids(&self, source: &str) -> Vec<i64> {
        self.rows(&format!("SELECT id FROM {source} ORDER BY id"))
            .iter()
            .map(|id| id.parse().unwrap())
            .collect()
    }

    /// Refreshes the table, and consumes its stream.
    #[track_caller]
    pub fn take_added(&self) -> Vec<i64> {
        self.refresh();
        self.sql("CREATE OR REPLACE TABLE taken AS SELECT id FROM added");
        self.ids("taken")
    }

    #[track_caller]
    pub fn refuses(&self, statement: &str, expected: &str) {
        self.folder.refuses("sql db", statement, expected);
    }
}

impl Drop for Lake {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        _ = self.writer.wait();
    }
}
