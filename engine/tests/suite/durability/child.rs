//! A real process: the test binary, run again with one ignored test as its body.

use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};

const FOLDER: &str = "FIRN_TEST_CHILD_FOLDER";
const NUMBER: &str = "FIRN_TEST_CHILD_NUMBER";

/// The folder and the number that the parent gave, if this process is a child.
pub fn assignment() -> Option<(PathBuf, u64)> {
    let given = (std::env::var_os(FOLDER)?.into(), std::env::var(NUMBER).ok()?.parse().ok()?);
    println!("\nstarted");
    Some(given)
}

/// Tells the parent something. The marks keep a line that was cut short from counting.
pub fn report(news: impl std::fmt::Display) {
    println!("<{news}>");
}

fn news(line: std::io::Result<String>) -> Option<String> {
    Some(line.unwrap().strip_prefix('<')?.strip_suffix('>')?.to_owned())
}

/// Makes a command that ends with the test binary run the test `body`.
pub fn assign<'a>(command: &'a mut Command, body: &str, folder: &Path, number: u64) -> &'a mut Command {
    command
        .args(["--exact", &format!("durability::{body}"), "--ignored", "--nocapture"])
        .env(FOLDER, folder)
        .env(NUMBER, number.to_string())
}

pub struct Child {
    process: std::process::Child,
    lines: Lines<BufReader<ChildStdout>>,
    reports: Vec<String>,
}

impl Child {
    pub fn start(body: &str, folder: &Path, number: u64) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let mut process = assign(&mut command, body, folder, number).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "started"));
        Self { process, lines, reports: Vec::new() }
    }

    pub fn await_reports(&mut self, count: usize) {
        for _ in 0..count {
            self.reports.push(self.lines.find_map(news).expect("the child failed"));
        }
    }

    /// Gives all that it had reported.
    pub fn kill(mut self) -> Vec<String> {
        self.process.kill().unwrap();
        assert_eq!(self.process.wait().unwrap().code(), None, "the child ended by itself");
        self.reports.extend(self.lines.by_ref().filter_map(news));
        std::mem::take(&mut self.reports)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
