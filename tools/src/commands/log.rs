//! `firn log`

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use firndb::{Action, CommitInfo, Snapshot};
use firndb_files::parse_instant;
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::report::{Report, count, printable, time};
use super::{open_to_read, quiet_if_reader_left};

#[derive(clap::Args)]
pub struct Log {
    /// The database's folder
    db: PathBuf,
    /// Show only what was done to this table, under any of its names
    #[arg(long)]
    table: Option<String>,
    /// Start at a commit's number, a time (UTC unless it has an offset), or an age such as 2h
    #[arg(long, value_name = "COMMIT|TIME|AGE", value_parser = parse_since)]
    since: Option<Since>,
    /// Show only the last N of the commits that are there
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Keep running, and show each commit as it is made
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    report: Report,
}

/// The first commit to show.
#[derive(Clone, Copy)]
enum Since {
    Commit(u64),
    Time(SystemTime),
}

fn parse_since(text: &str) -> Result<Since> {
    let ago = |age| SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH);
    let time = || parse_instant(text).or_else(|| humantime::parse_duration(text).ok().map(ago));
    let since = text.parse().ok().map(Since::Commit).or_else(|| time().map(Since::Time));
    since.context("give a commit, such as 12, a time, such as \"2026-01-31 08:00:00\", or an age, such as 2h")
}

impl Since {
    fn includes(self, commit: &CommitInfo) -> bool {
        match self {
            Self::Commit(first) => commit.number >= first,
            Self::Time(first) => commit.time >= first,
        }
    }

    /// How many commits needn't be read. For a time it looks back in growing steps, so that a recent one reads little.
    fn skipped(self, snapshot: &Snapshot) -> Result<u64> {
        if let Self::Commit(first) = self {
            return Ok(first.saturating_sub(1));
        }
        let mut step = 256_u64;
        while let Some(after) = snapshot.commits().checked_sub(step) {
            let mut is_far_enough = false;
            snapshot.read_log(after, |commit| {
                is_far_enough = !self.includes(&commit);
                false
            })?;
            if is_far_enough {
                return Ok(after);
            }
            step = step.saturating_mul(8);
        }
        Ok(0)
    }
}

impl Log {
    pub fn run(self) -> Result<()> {
        quiet_if_reader_left(self.list())
    }

    fn list(&self) -> Result<()> {
        let database = open_to_read(&self.db)?;
        let mut snapshot = database.snapshot()?;
        let table =
            self.table.as_deref().map(|name| snapshot.table(name).map(|table| table.id())).transpose()?;
        let (mut shown, mut last) = (self.since.map_or(Ok(0), |since| since.skipped(&snapshot))?, self.last);
        if let (Some(last), None) = (last, table) {
            shown = shown.max(snapshot.commits().saturating_sub(last as u64));
        }
        // The previous snapshot stays open, so that the collector keeps the commits after it until they are shown.
        let mut _previous;
        loop {
            self.show(&snapshot, shown.min(snapshot.commits()), table, last.take())?;
            if !self.follow {
                return Ok(());
            }
            (shown, _previous) = (snapshot.commits(), None);
            database.wait_for_commit(shown, None)?;
            _previous = Some(std::mem::replace(&mut snapshot, database.snapshot()?));
        }
    }

    /// Writes the wanted commits after the first `after`, or the `last` of them.
    fn show(&self, snapshot: &Snapshot, after: u64, table: Option<u64>, last: Option<usize>) -> Result<()> {
        let write = |commit: &CommitInfo| {
            writeln!(
                io::stdout(),
                "{}",
                if self.report.is_json() { as_json(commit) } else { in_words(commit) }
            )
        };
        let (mut written, mut latest) = (Ok(()), VecDeque::new());
        snapshot.read_log(after, |mut commit| {
            commit.actions.retain(|action| table.is_none_or(|table| table == action.id));
            let is_wanted = self.since.is_none_or(|since| since.includes(&commit))
                && (table.is_none() || !commit.actions.is_empty());
            match last {
                _ if !is_wanted => {}
                None => written = write(&commit),
                Some(last) => {
                    latest.push_back(commit);
                    latest.drain(..latest.len().saturating_sub(last));
                }
            }
            written.is_ok()
        })?;
        written?;
        Ok(latest.iter().try_for_each(write)?)
    }
}

fn as_json(commit: &CommitInfo) -> String {
    let actions = commit.actions.iter().map(|action| {
        json!({
            "kind": action.kind.to_string().to_lowercase(),
            "name": action.name.to_string(),
            "action": action.what,
            "definition": action.definition.as_deref().and_then(|text| serde_json::from_str::<Value>(text).ok()),
            "alterations": action.alterations,
            "version": action.version,
            "inserted": action.counts.inserted,
            "updated": action.counts.updated,
            "deleted": action.counts.deleted,
            "files_added": action.files_added,
            "files_retired": action.files_retired,
        })
    });
    json!({"commit": commit.number, "time": time(commit.time), "actions": actions.collect::<Vec<_>>()})
        .to_string()
}

fn in_words(commit: &CommitInfo) -> String {
    let start = format!("{:>6}  {}  ", commit.number, time(commit.time));
    let actions: Vec<_> = commit.actions.iter().flat_map(describe).collect();
    format!("{start}{}", actions.join(&format!("\n{}", " ".repeat(start.len()))))
}

/// A line for the action, and one for each of its alterations.
fn describe(action: &Action) -> Vec<String> {
    let Action { kind, name, what, counts, .. } = action;
    let rows = [(counts.inserted, "inserted"), (counts.updated, "updated"), (counts.deleted, "deleted")];
    let files = [(action.files_added, "added"), (action.files_retired, "retired")];
    let details: Vec<_> = (action.version.iter().map(|version| format!("version {version}")))
        .chain(rows.iter().filter(|it| it.0 > 0).map(|(rows, how)| format!("{} {how}", HumanCount(*rows))))
        .chain(
            files.iter().filter(|it| it.0 > 0).map(|(files, how)| format!("{} {how}", count(*files, "file"))),
        )
        .collect();
    let details = if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) };
    let definition = action.definition.as_ref().map(|fields| format!(" {fields}")).unwrap_or_default();
    // The account has no name.
    let object = format!("{} {name}", kind.to_string().to_lowercase());
    let first = format!("{}: {what}{details}{definition}", object.trim_end());
    let alterations = action.alterations.iter().map(|alteration| format!("  {alteration}"));
    std::iter::once(first).chain(alterations).map(|line| printable(&line)).collect()
}
