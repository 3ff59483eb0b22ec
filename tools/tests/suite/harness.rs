//! A scratch folder in which to run the command.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use arrow::array::RecordBatch;
use firndb::Database;
use tempfile::TempDir;

/// A command whose cloud clients, which look for endpoints and credentials by themselves, reach no server.
pub fn offline(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")) {
        command.env_remove(name);
    }
    // Nothing can listen on port 0.
    command.env("AWS_ENDPOINT_URL", "http://127.0.0.1:0").env("AWS_EC2_METADATA_DISABLED", "true");
    command.env("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true").env("DO_NOT_TRACK", "1");
    command
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The names in the folder, hidden ones too.
    pub fn list(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `firn` with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = offline(env!("CARGO_BIN_EXE_firn"));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str, input: impl AsRef<[u8]>) -> Output {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        // A command that fails early doesn't read its input.
        _ = child.stdin.take().unwrap().write_all(input.as_ref());
        child.wait_with_output().unwrap()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.pipe(line, "")
    }

    #[track_caller]
    pub fn pipe(&self, line: &str, input: impl AsRef<[u8]>) -> String {
        let output = self.run(line, input);
        assert!(output.status.success(), "firn {line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command that must fail with `expected` in its message.
    #[track_caller]
    pub fn refuses(&self, line: &str, input: impl AsRef<[u8]>, expected: &str) {
        let output = self.run(line, input);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(1 | 2)), "firn {line}: {}: {message}", output.status);
        assert!(message.contains(expected), "firn {line}: expected {expected:?} in {message:?}");
    }

    /// The lines of a command's output, sorted, since rows come in no set order.
    #[track_caller]
    pub fn sorted(&self, line: &str) -> Vec<String> {
        let mut lines: Vec<_> = self.ok(line).lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    /// A table of `db` as one batch.
    pub fn table(&self, name: &str) -> RecordBatch {
        let scan = Database::open(self.path("db")).unwrap().snapshot().unwrap().scan(name).unwrap();
        let schema = scan.schema();
        let batches: Vec<_> = scan.into_iter().map(Result::unwrap).collect();
        arrow::compute::concat_batches(&schema, &batches).unwrap()
    }
}

/// What `content` becomes in a new table, as JSON lines.
#[track_caller]
pub fn imported(options: &str, content: impl AsRef<[u8]>) -> String {
    let folder = Folder::new();
    folder.pipe(&format!("import db t - {options}"), content);
    folder.ok("export db t --format json")
}

/// Checks that a new table can't be made of `content`, and that nothing is left of the attempt.
#[track_caller]
pub fn refused(options: &str, content: impl AsRef<[u8]>, expected: &str) {
    let folder = Folder::new();
    folder.refuses(&format!("import db t - {options}"), content, expected);
    assert_eq!(folder.list(), [""; 0]);
}

/// Numbered rows that fill more than the start of a file that its types are first guessed from.
pub fn many_rows(row: impl Fn(usize, &str) -> String) -> String {
    let padding = "x".repeat(1000);
    (0..MANY).map(|number| row(number, &padding)).collect()
}

pub const MANY: usize = 5000;
